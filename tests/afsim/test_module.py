import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from afcore import Decision, DeviceError, FocusLoop, InputError, State
from afsim import (
    CAMERA_MODULE_3,
    CoilSpec,
    Layer,
    ModuleSpec,
    OpticsSpec,
    Output,
    Scene,
    SensorSpec,
    SimulatedModule,
    textures,
)

PICTURE = textures.dead_leaves(1)
IDEAL_COIL = CoilSpec(backlash_dioptres=0, first_frame_shortfall=0, ringing=0)
VERTICAL = replace(CAMERA_MODULE_3, split="vertical")


def module(subject=3.0, start=1.0, light=1000, seed=0, picture=PICTURE, **spec):
    spec = ModuleSpec(**{"coil": IDEAL_COIL} | spec)
    return SimulatedModule(Scene.flat(picture, subject), spec, seed, start, light=light)


def spot(defocus, at=(0, 0), focus=0.0, profile=CAMERA_MODULE_3, **optics):
    """The x, y centroids of a spot of light in the left and right views."""
    optics = OpticsSpec(**{"vignetting": 0, "imbalance": (1, 1)} | optics)
    unit = module(profile=profile, optics=optics)
    square = np.ones((4, 4), np.float32)
    layers = Layer(0 * square, 0), Layer(square, focus + defocus, square, at)
    views = unit.imager.views(Scene(layers), focus, 0)
    y, x = np.indices(views.shape[1:]) - (np.array(views.shape[1:])[:, None, None] - 1) / 2
    return np.array([[(view * x).sum(), (view * y).sum()] / view.sum() for view in views])


def disparity(*args, **kwargs):
    left, right = spot(*args, **kwargs)
    return right - left


@pytest.mark.parametrize("defocus", [0.01, -0.037, 0.2, -1, 11])
def test_disparity_is_gain_times_defocus(defocus):
    assert disparity(defocus) == pytest.approx([1.35 * defocus, 0], rel=5e-3, abs=1e-3)


def test_fine_texture_shifts_as_far_as_the_centroid():
    unit = module(optics=OpticsSpec(vignetting=0, imbalance=(1, 1)))
    wave = np.tile(2 + np.sin(np.arange(304) * np.pi / 4), (240, 1))
    left, right = np.fft.rfft(unit.imager.views(Scene.flat(wave, 0.05 / 1.35), 0, 0)[:, 0])[:, 28]
    assert np.angle(left / right) / (np.pi / 4) == pytest.approx(0.05, rel=0.01)


def test_split_direction_and_sign():
    assert disparity(2, profile=VERTICAL) == pytest.approx([0, 2.7], abs=0.01)
    assert disparity(2, gain_factor=-0.5) == pytest.approx([-1.35, 0], abs=0.01)
    assert spot(0, (30, -20), profile=VERTICAL)[0] == pytest.approx([30, -20], abs=0.01)


def test_field_effects():
    side = (0.8 * 111.5, 0)
    assert disparity(1, side, gain_falloff=0.5)[0] == pytest.approx(1.35 * 0.68, abs=0.02)
    assert disparity(0, side, tilt_dioptres=(0.5, 0))[0] == pytest.approx(-0.54, abs=0.02)
    offset = disparity(0, side, disparity_offset_px=0.3, offset_slope_px=0.5)[0]
    assert offset == pytest.approx(0.7, abs=0.05)
    assert spot(0, (80, 0), focus=10)[0, 0] == pytest.approx(80 * 1.047, abs=0.05)
    assert spot(3, side, split_drift=1).mean(axis=0)[0] > side[0] + 0.5
    assert disparity(3, side, cats_eye=0.6)[0] < 0.8 * disparity(3, cats_eye=0.6)[0]


def test_vignetting_and_imbalance():
    optics = OpticsSpec(vignetting=0.4, imbalance=(1.33, 1.11))
    frame = module(picture=np.ones((8, 8)), optics=optics).camera.read()
    left, right = frame.left - 64.0, frame.right - 64.0
    ratios = np.median(left / right, axis=0)
    assert (ratios[0], ratios[-1]) == pytest.approx((1.33, 1.11), abs=0.02)
    both = left + right
    assert np.median(both[:3, :3]) / np.median(both[75:85, 107:117]) == pytest.approx(0.6, abs=0.03)


class Wanderer:
    """Sends the lens somewhere new on every frame."""

    def __init__(self, profile):
        self.profile = profile

    def step(self, frame):
        return Decision(float(frame.index * 5 % 12), State.SCANNING)


@pytest.mark.parametrize("latency", [1, 2, 7])
def test_the_lens_is_where_the_loop_believes_even_when_frames_drop(latency):
    unit = module(shape=(16, 16), profile=replace(CAMERA_MODULE_3, latency_frames=latency))
    loop, dropped = FocusLoop(unit.camera, unit.lens, Wanderer(unit.profile)), 0
    for turn in range(30):
        step = loop.step()
        assert unit.true_focus == step.frame.lens_position
        dropped += step.dropped
        unit.clock.sleep(0.11 if turn % 7 == 3 else 0.01)
    assert dropped == 8


def test_extra_latency_is_not_in_the_profile():
    unit = module(shape=(16, 16), extra_latency_frames=3)
    unit.camera.read()
    unit.lens.move(6)
    assert [unit.camera.read() and unit.true_focus for _ in range(5)] == [1, 1, 1, 1, 6]
    assert unit.profile.latency_frames == 2


def test_a_ringing_lens_smears_the_frame():
    def detail(ringing):
        coil = replace(IDEAL_COIL, ringing=ringing, damping=0.03)
        unit = module(subject=9, coil=coil, exposure_us=19_000)
        unit.camera.read()
        unit.lens.move(9)
        unit.camera.read()
        return np.abs(np.diff(unit.camera.read().left.astype(float))).mean()

    assert detail(1) < 0.85 * detail(0)


def test_a_seed_repeats_exactly_and_noise_is_fresh_each_frame():
    one, same, other = (module(seed=seed).camera for seed in (5, 5, 6))
    first = one.read().left
    assert np.array_equal(first, same.read().left)
    assert not np.array_equal(first, other.read().left)
    assert not np.array_equal(first, one.read().left)


def test_scene_light_and_exposure_can_change_between_frames():
    unit = module(picture=np.ones((8, 8)))
    unit.gain = 1

    def level():
        return np.median(unit.camera.read().left) - 64

    bright = level()
    unit.light /= 2
    unit.exposure_us /= 2
    assert level() == pytest.approx(bright / 4, abs=1)
    unit.scene = Scene.flat(np.zeros((8, 8)), 7)
    assert level() == 0 and unit.defocus() == 6


def test_the_lens_keeps_to_its_limits_unless_driven_by_code_and_parks():
    unit = module(shape=(16, 16))
    with unit.lens as lens, unit.camera:
        lens.move(40)
        assert lens.position == 12
        lens.drive_code(445 + 32 * 14)
        assert lens.position == 14
        with pytest.raises(InputError):
            lens.move(float("nan"))
    assert unit.lens.position == 0
    with pytest.raises(DeviceError):
        unit.camera.read()


@pytest.mark.parametrize("profile", [CAMERA_MODULE_3, VERTICAL])
@pytest.mark.parametrize("defocus", [-6, -0.3, 0.3, 2])
def test_the_sensors_phase_grid_follows_defocus(profile, defocus):
    frame = module(
        7 + defocus, 7, profile=profile, outputs=Output.PHASE | Output.IMAGE
    ).camera.read()
    assert frame.left is None and frame.image.shape == (160, 224) and frame.phase.shape == (12, 16)
    assert (frame.phase.disparity * 16 % 1 == 0).all()
    pooled = np.average(frame.phase.disparity, weights=frame.phase.confidence)
    assert pooled == pytest.approx(1.35 * defocus, rel=0.25)


def test_the_sensors_phase_grid_knows_only_what_its_pixels_show():
    def phase(**scene):
        sensor = SensorSpec(phase_grid=(3, 4))
        return module(outputs=Output.PHASE, sensor=sensor, **scene).camera.read().phase

    assert phase(light=30).confidence.mean() < 0.7 * phase().confidence.mean()
    assert phase(picture=np.ones((8, 8))).confidence.mean() < 0.05
    assert phase(picture=textures.bands()).confidence.mean() < 0.05
    fooled = phase(picture=textures.stripes(10), subject=1.5)
    assert (fooled.confidence * (np.abs(fooled.disparity) > 5)).max() > 0.5


def test_the_isps_contrast_peaks_in_focus():
    frames = [module(5, at, outputs=Output.CONTRAST).camera.read() for at in (2, 4.5, 5, 5.5, 8)]
    assert frames[0].shape is None and frames[0].contrast.shape == (8, 8)
    figures = [frame.contrast.mean() for frame in frames]
    assert np.sign(np.diff(figures)).tolist() == [1, 1, -1, -1]


def test_random_units_differ_but_keep_the_profile():
    units = [ModuleSpec().random_unit(seed) for seed in range(100)]
    assert 0.55 < np.ptp([unit.optics.gain_factor for unit in units]) <= 0.6
    assert 0.9 < np.ptp([unit.coil.offset_dioptres for unit in units]) <= 1
    assert {unit.profile for unit in units} == {CAMERA_MODULE_3}


def test_the_simulator_shares_no_code_with_the_measurement_it_tests():
    script = "import afsim, sys; sys.exit('afcore.measure' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
