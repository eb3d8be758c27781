"""The hand, the light, the ISP and the sensor's patterns, each against what physics says."""

import cv2
import numpy as np
import pytest

from afcore import InputError
from afsim import (
    HandSpec,
    IspSpec,
    Layer,
    LightSpec,
    ModuleSpec,
    OpticsSpec,
    Output,
    Scene,
    SensorSpec,
    SimulatedModule,
    textures,
)
from afsim.hand import Hand
from afsim.isp import Isp

EVEN = OpticsSpec(vignetting=0, imbalance=(1, 1), breathing=0)
WALL = np.ones((8, 8), np.float32)
ONLY_GAMMA = {"denoise_levels": 0, "temporal_share": 0, "sharpening": 0, "jpeg_quality": None}


def module(picture=WALL, light=1000, start=0, sensor=None, **spec):
    sensor = sensor or SensorSpec(hot_pixel_share=0)
    spec = ModuleSpec(**{"shape": (64, 64), "optics": EVEN, "sensor": sensor} | spec)
    return SimulatedModule(Scene((Layer(picture, 0.0),)), spec, start=start, light=light)


def signal(unit):
    return unit.camera.read().left - 64.0


def moments(picture):
    """The centroid and the covariance of a spot, as x and y."""
    y, x = np.indices(picture.shape).reshape(2, -1) - (len(picture) - 1) / 2
    weights = picture.ravel()
    return np.average([x, y], 1, weights), np.cov([x, y], aweights=weights, bias=True)


def test_tremor_has_the_stated_speed_and_band():
    times = np.arange(30_000) / 300
    speeds = np.diff(
        Hand(HandSpec(tremor_px_per_s=60), np.random.default_rng(0)).offsets_px(times).T
    )
    assert 300 * np.sqrt((speeds**2).sum(axis=0).mean()) == pytest.approx(60, rel=0.05)
    power = (np.abs(np.fft.rfft(speeds * np.hanning(speeds.shape[1]))) ** 2).sum(axis=0)
    hertz = np.fft.rfftfreq(speeds.shape[1], 1 / 300)
    assert power[(hertz > 0.9) & (hertz < 9.1)].sum() > 0.999 * power.sum()


@pytest.mark.parametrize("pan", [(400, 0), (0, -400), (300, 300)])
def test_a_pan_moves_a_spot_and_smears_it_along_the_way_only(pan):
    spot = np.zeros((200, 200), np.float32)
    spot[99:101, 99:101] = 1
    unit = module(spot, hand=HandSpec(pan_px_per_s=pan))
    shake = unit.hand.shake(0.01, 0.02, 0, 64)
    still, moved = (moments(unit.imager.views(unit.scene, 0, 0, s)[0]) for s in (None, shake))
    assert moved[0] == pytest.approx(0.02 * np.array(pan), abs=0.1)
    assert moved[1] - still[1] == pytest.approx(np.outer(pan, pan) * 0.02**2 / 12, abs=0.3)


@pytest.mark.parametrize(("readout_us", "lean_px"), [(0, 0), (16_000, 6.4)])
def test_a_rolling_shutter_leans_an_upright_line(readout_us, lean_px):
    line = np.zeros((200, 200), np.float32)
    line[:, 84:88] = 1
    unit = module(line, hand=HandSpec(pan_px_per_s=(400, 0)), readout_us=readout_us)
    rows = np.maximum(signal(unit) - 5, 0)
    centres = rows @ np.arange(64) / rows.sum(axis=1)
    assert 64 * np.polyfit(np.arange(64), centres, 1)[0] == pytest.approx(lean_px, abs=0.2)
    assert centres.mean() == pytest.approx(31.5 - 14 + 400 * (1 / 30 + 0.008), abs=0.2)


def test_flicker_beats_with_the_frame_rate_under_a_global_shutter():
    unit = module(lighting=LightSpec(flicker=0.2))
    frames = np.array([signal(unit) for _ in range(12)])
    levels = frames.mean(axis=(1, 2)) / frames.mean()
    assert np.abs(np.fft.rfft(levels))[1:] / 6 == pytest.approx([0, 0, 0, 0.2, 0, 0], abs=0.005)
    assert frames[0].mean(axis=1).std() < 0.01 * frames.mean()


def test_flicker_makes_drifting_bands_under_a_rolling_shutter():
    unit = module(lighting=LightSpec(flicker=0.2), readout_us=20_000)
    first, second = (np.fft.rfft(signal(unit).mean(axis=1)) for _ in range(2))
    assert 2 * abs(first[2] / first[0]) == pytest.approx(0.2, abs=0.005)
    assert np.angle(second[2] / first[2]) == pytest.approx(2 * np.pi / 3, abs=0.02)


def test_a_switched_lamp_is_not_reported_and_splits_an_exposure():
    unit = module(lighting=LightSpec(switch_s=2 / 30 + 0.004, after_switch=1 / 40))
    frames = [unit.camera.read() for _ in range(3)]
    levels = np.array([frame.left.mean() - 64 for frame in frames])
    assert levels / levels[0] == pytest.approx([1, 0.25 + 0.75 / 40, 1 / 40], abs=0.003)
    assert len({(frame.exposure_us, frame.gain) for frame in frames}) == 1


@pytest.mark.parametrize("start", [0.25, 5])
def test_a_settling_exposure_is_reported_truly_and_fits_in_the_frame(start):
    unit = module(light=300, lighting=LightSpec(exposure_start=start))
    frames = [unit.camera.read() for _ in range(30)]
    levels = np.array([frame.left.mean() - 64 for frame in frames])
    reported = np.array([frame.exposure_us * frame.gain for frame in frames])
    assert levels[0] / levels[-1] == pytest.approx(start, rel=0.01)
    assert levels / levels[-1] == pytest.approx(reported / reported[-1], rel=0.01)
    assert max(frame.exposure_us for frame in frames) < 33_334


def test_isp_focus_values_grow_with_the_square_of_the_brightness():
    unit = module(textures.dead_leaves(1), outputs=Output.CONTRAST)
    unit.gain = 1
    dim = unit.camera.read().contrast.mean()
    unit.light *= 2
    assert unit.camera.read().contrast.mean() / dim == pytest.approx(4, rel=0.03)


def test_column_noise_is_fixed_and_the_same_in_both_views():
    unit = module(shape=(128, 128), sensor=SensorSpec(column_spread=0.01, hot_pixel_share=0))
    one, other = (
        view.mean(axis=0) - 64 for view in (unit.camera.read().left, unit.camera.read().right)
    )
    assert np.sqrt(np.cov(one, other)[0, 1]) / one.mean() == pytest.approx(0.01, rel=0.2)
    assert np.corrcoef(one, other)[0, 1] > 0.85


@pytest.mark.parametrize("offset_px", [1, -0.3, 4])
def test_a_disparity_offset_parts_the_views_in_focus(offset_px):
    wave = np.tile(2 + np.sin(np.arange(200) * np.pi / 8), (200, 1))
    unit = module(
        wave, optics=OpticsSpec(vignetting=0, imbalance=(1, 1), disparity_offset_px=offset_px)
    )
    left, right = np.fft.rfft(unit.imager.views(unit.scene, 0, 0)[:, 0, 16:48])[:, 2]
    assert np.angle(left / right) / (np.pi / 8) == pytest.approx(offset_px, abs=0.03)


def test_luma_is_eight_bits_with_a_gamma_and_its_own_profile():
    unit = module(outputs=Output.LUMA)
    frame = unit.camera.read()
    assert frame.image.dtype == np.uint8 and frame.left is None
    assert frame.image.mean() == pytest.approx(255 * (1 / 6) ** (1 / 2.2), abs=1)
    assert (unit.profile.black_level, unit.profile.white_level) == (0, 255)
    with pytest.raises(InputError, match="raw pixels"):
        module(outputs=Output.LUMA | Output.PAIR)


def isp(**steps):
    return Isp(IspSpec(gamma=1, **ONLY_GAMMA | steps), 0, 255)


def edge(seed=0, noise=3.0, right=180):
    clean = np.tile(np.where(np.arange(64) < 32, 60, right), (64, 1))
    return np.rint(clean + np.random.default_rng(seed).normal(0, noise, clean.shape)).astype("u2")


def test_the_denoise_smooths_flat_parts_and_keeps_edges():
    plain, smooth = (isp(denoise_levels=levels).luma(edge()) for levels in (0, 8))
    assert smooth[:, :30].std() < 0.5 * plain[:, :30].std()
    assert smooth[:, 32].mean() - smooth[:, 31].mean() == pytest.approx(120, abs=2)


def test_temporal_denoise_averages_what_is_still_and_follows_what_changes():
    device = isp(temporal_share=0.5)
    first, *_, last = (device.luma(edge(seed)) for seed in range(8))
    assert last[:, :30].std() / first[:, :30].std() == pytest.approx(3**-0.5, abs=0.06)
    assert device.luma(edge(right=100))[:, 34:].mean() == pytest.approx(100, abs=1)


def test_sharpening_overshoots_an_edge():
    row = isp(sharpening=1).luma(edge(noise=0))[0]
    assert (row[0], row[-1]) == (60, 180) and row[31] < 30 and row[32] > 210


def test_jpeg_empties_the_finest_frequencies_of_each_block():
    plain, coded = (isp(jpeg_quality=quality).luma(edge()) for quality in (None, 85))
    finest = [np.abs(cv2.dct(p[:8, :8].astype("f"))[4:, 4:]).mean() for p in (plain, coded)]
    assert finest[1] < 0.25 * finest[0]
