import math
from dataclasses import replace

import numpy as np
import pytest

from afcore import Autofocus, CameraProfile, FocusLoop, measure_phase
from afcore.optics import TracedSpread
from afsim import CAMERA_MODULE_3, ModuleSpec, OpticsSpec, Scene, SimulatedModule, textures
from afsim.imager import Imager
from afsim.lenses import aim, analysis, pupil_points, trace
from afsim.lenses.aiming import angles_reaching
from afsim.lenses.export import DualPixelSensor, traced_profile
from afsim.lenses.microlens import Microlens

pytest.importorskip("optiland")

SENSOR = DualPixelSensor(pixel_pitch_um=4, size_mm=(5.6, 4.2), aim_mm=20)


@pytest.fixture(scope="module")
def vignetted(triplet):
    first = replace(triplet.surfaces[0], aperture_mm=1.3)
    return replace(triplet, surfaces=(first, *triplet.surfaces[1:]))


@pytest.fixture(scope="module")
def profile(vignetted):
    return replace(traced_profile(vignetted, SENSOR), black_level=64, white_level=1023)


def test_the_microlens_shares_light_as_rays_thrown_at_it_do():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-0.5, 0.5, (2, 200_000))
    for slope in (-0.3, 0.0, 0.1, 0.5):
        bent = np.where(np.hypot(x, y) < 0.5, slope - x / 1.44, slope)
        lands = x + 0.78 * bent + rng.normal(0, 0.06, len(x))
        counted = [np.mean((side * lands > 0) & (side * lands < 0.3)) for side in (1, -1)]
        assert Microlens().shares(slope) == pytest.approx(counted, abs=0.004)


@pytest.mark.parametrize(("x", "defocus"), [(0, 3), (0, -0.9), (0.9, 3), (-0.6, 1.5)])
def test_kernels_from_the_table_are_those_of_a_fresh_trace_of_that_object(
    vignetted, profile, x, defocus
):
    lens, dioptres = analysis.at_best_focus(vignetted, 1), 1 + defocus
    angle = math.copysign(angles_reaching(lens, [abs(x) * 2.8], dioptres).item(), x)
    rays = trace(lens, aim(lens, angle, pupil_points(4000), dioptres))
    light = Microlens().shares(rays.slope_y - x * 2.8 / 20).reshape(2, -1) * rays.weight.ravel()
    places = rays.y_mm.ravel() / 0.004
    centroids = light @ places / light.sum(axis=1)
    widths = np.sqrt(light @ places**2 / light.sum(axis=1) - centroids**2)

    spread = TracedSpread(profile, x)
    along = spread.kernels(defocus * profile.blur_px_per_dioptre).sum(axis=1)
    steps = np.arange(along.shape[1]) - along.shape[1] // 2
    ours = along @ steps
    assert abs(ours.mean()) < 0.01
    assert np.diff(ours) == pytest.approx(np.diff(centroids), rel=0.04)
    blurred = np.sqrt(widths**2 + 0.5**2 + (0.42 * 0.577 * lens.f_number / 4) ** 2)
    assert np.sqrt(along @ steps**2 - ours**2) == pytest.approx(blurred, rel=0.04)
    assert np.divide(*spread.light) == pytest.approx(np.divide(*light.sum(axis=1)), rel=0.02)


@pytest.mark.parametrize("split", ["horizontal", "vertical"])
def test_the_loop_focuses_through_it_and_the_profile_predicts_its_disparity(vignetted, split):
    profile = traced_profile(vignetted, replace(SENSOR, split=split))
    profile = replace(profile, black_level=64, white_level=1023)
    scene = Scene.flat(textures.dead_leaves(1), 4.0)
    module = SimulatedModule(scene, ModuleSpec(profile=profile), start=3.5)
    frame = module.camera.read()
    found = measure_phase(frame.left, frame.right, (3, 3), split=split, black_level=64)
    assert found.disparity[1, 1] == pytest.approx(
        0.5 * profile.disparity_per_dioptre + profile.disparity_offset, abs=0.08
    )
    module = SimulatedModule(scene, ModuleSpec(profile=profile).random_unit(2), start=9.0)
    step = FocusLoop(module.camera, module.lens, Autofocus(profile)).focus()
    assert step.decision.state == "focused" and abs(module.defocus()) < profile.focus_tolerance


@pytest.mark.parametrize("factor", [0.7, 1.3, -1])
def test_a_units_gain_error_scales_the_traced_disparity(profile, factor):
    point = np.pad(np.ones((1, 1), np.float32), 48)
    imager = Imager(
        ModuleSpec(profile=profile, shape=(97, 97), optics=OpticsSpec(gain_factor=factor))
    )
    along = imager.views(Scene.flat(point, 2.0), 0.0, 0.0).sum(axis=1)
    left, right = along @ np.arange(97) / along.sum(axis=1)
    assert right - left == pytest.approx(2 * factor * profile.disparity_per_dioptre, rel=0.08)


def test_the_file_reads_back_and_leaves_the_rest_of_a_camera_alone(vignetted, tmp_path):
    profile = traced_profile(vignetted, SENSOR)
    profile.save(tmp_path / "lens.toml")
    assert CameraProfile.load(tmp_path / "lens.toml") == profile
    both = CameraProfile.load(tmp_path / "lens.toml", replace(CAMERA_MODULE_3, latency_frames=5))
    assert (both.black_level, both.latency_frames, both.traced) == (64, 5, profile.traced)
