from dataclasses import replace

import numpy as np
import pytest

from afcore.calibration import Evidence, UnsupportedError, calibrate, gather
from afcore.calibration.probe import LensProbe
from afcore.calibration.samples import Sampler
from afcore.profile.field import sample_field_map
from afsim import CoilSpec, ModuleSpec, OpticsSpec, Output, Scene, SimulatedModule, textures

UNIT = ModuleSpec(
    extra_latency_frames=3,
    optics=OpticsSpec(
        gain_factor=-0.8, gain_falloff=0.4, disparity_offset_px=0.2, offset_slope_px=0.15
    ),
    coil=CoilSpec(
        offset_dioptres=-0.6, slope=1.1, backlash_dioptres=0.2, first_frame_shortfall=0.1
    ),
)


class Chart:
    can_dim = True

    def __init__(self, spec=UNIT, subjects=(1.0, 2.5, 4.0, 6.0, 8.0), picture=None):
        self.subjects, self.dioptres = subjects, 3.0
        picture = textures.dead_leaves(5) if picture is None else picture
        self.module = SimulatedModule(Scene.flat(picture, lambda _: self.dioptres), spec, seed=5)

    def place(self, dioptres):
        self.dioptres = dioptres or 3.0

    def set_light(self, share):
        self.module.light = 1000 * share

    def calibrate(self, camera=None):
        module, self.evidence = self.module, Evidence()
        gather(self.evidence, camera or module.camera, module.lens, module.profile, self)
        return calibrate(self.evidence, module.profile, lens_path="i2c")


@pytest.fixture(scope="module")
def calibrated():
    chart = Chart()
    return chart, chart.calibrate()


def test_gain_infinity_and_latency_are_recovered_in_under_600_frames(calibrated):
    chart, result = calibrated
    profile = result.profile
    assert profile.disparity_per_dioptre == pytest.approx(chart.module.true_gain, rel=0.03)
    assert profile.infinity_dioptres == pytest.approx(0.6 / 1.1, abs=0.05)
    assert profile.latency_frames == profile.path_latency_frames["i2c"] == 5
    assert chart.evidence.frames < 600
    assert profile.unmeasured == ()


def test_the_code_map_focuses_where_it_says(calibrated):
    chart, result = calibrated
    for dioptres, code in result.profile.code_map:
        assert chart.module.coil.focus_for((code - 445) / 32) == pytest.approx(dioptres, abs=0.05)
    far, near = result.profile.lens_range
    assert (far, near) == pytest.approx((-0.6, 12.6), abs=0.1)


def test_hysteresis_is_in_the_dioptres_of_the_new_scale():
    steep = replace(UNIT, coil=CoilSpec(slope=1.5, backlash_dioptres=0.2), extra_latency_frames=0)
    profile = Chart(steep, subjects=(1.5, 3.0, 6.0)).calibrate().profile
    assert profile.hysteresis_dioptres == pytest.approx(0.3, abs=0.03)


def test_the_other_values_are_within_their_stated_errors(calibrated):
    chart, result = calibrated
    per_electron = chart.module.sensor.dn_per_electron(1)
    truth = {
        "hysteresis_dioptres": 0.22,
        "first_frame_shortfall": 0.1,
        "settling_time_ms": 23,
        "disparity_offset": 0.2,
        "flat_field": 1.02,
        "shot_noise": per_electron,
        "read_noise": 2 * per_electron,
        "breathing_per_dioptre": 0.0047,
    }
    for key, value in truth.items():
        found = result.estimates[key]
        assert abs(found.value - value) < 4 * found.sigma + 0.02 * value, key
        assert found.sigma < 0.2 * value or key == "settling_time_ms", key


def test_the_field_maps_follow_the_optics(calibrated):
    profile, x = calibrated[1].profile, (np.arange(5) + 0.5) / 2.5 - 1
    assert sample_field_map(profile.gain_map, (1, 5))[0] == pytest.approx(1 - 0.4 * x**2, abs=0.1)
    assert sample_field_map(profile.offset_map, (1, 5))[0] == pytest.approx(0.15 * x, abs=0.04)
    assert sample_field_map(profile.flat_field, (1, 5))[0] == pytest.approx(
        1.02 - 0.06 * x, abs=0.005
    )


def test_a_contrast_only_camera_that_skips_statistics_gets_a_lens_map():
    chart = Chart(replace(UNIT, outputs=Output.CONTRAST, optics=OpticsSpec()), (1.0, 4.0, 7.0))
    read = chart.module.camera.read

    def read_every_other(timeout_s):
        frame = read(timeout_s)
        return replace(frame, contrast=None) if frame.index % 2 else frame

    chart.module.camera.read = read_every_other
    result = chart.calibrate()
    assert result.profile.infinity_dioptres == pytest.approx(0.6 / 1.1, abs=0.05)
    assert {"disparity_per_dioptre", "shot_noise"} <= set(result.profile.unmeasured)


def test_drift_between_sweeps_withholds_the_map():
    class Warming(Chart):
        def place(self, dioptres):
            coil = self.module.coil
            coil.spec = replace(coil.spec, offset_dioptres=coil.spec.offset_dioptres + 0.2)
            super().place(dioptres)

    result = Warming(subjects=(2.0, 4.0, 6.0)).calibrate()
    assert "drifted" in result.refused["code_map"]
    assert result.profile.code_map == UNIT.profile.code_map


def test_wrong_distances_withhold_the_map():
    class Misplaced(Chart):
        def place(self, dioptres):
            super().place(dioptres + 1.5 * (dioptres == 4.0))

    assert "stated distances" in Misplaced().calibrate().refused["code_map"]


def test_a_blank_wall_and_a_dead_lens_are_refused():
    dead = Chart()
    dead.module.lens.move = lambda dioptres: None
    for chart in (Chart(picture=np.ones((200, 260))), dead):
        with pytest.raises(UnsupportedError, match="does not sharpen and blur"):
            chart.calibrate()


@pytest.mark.parametrize("extra_latency", [0, 3, 10])
def test_the_chart_is_found_anywhere_whatever_the_latency(extra_latency):
    coil = CoilSpec(first_frame_shortfall=0.2)
    chart = Chart(ModuleSpec(extra_latency_frames=extra_latency, coil=coil))
    for chart.dioptres in (1.0, 2.9, 4.3, 6.1, 10.5):
        probe = LensProbe(chart.module.camera, chart.module.lens, Sampler(chart.module.profile))
        assert probe.find_focus() == pytest.approx(chart.dioptres, abs=0.3)
        assert probe.latency - chart.module.latency_frames in (0, 1)
