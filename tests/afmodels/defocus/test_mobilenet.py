import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import convolve1d

from afcore import AnccDefocus, Autofocus, CameraProfile, FocusLoop, Frame, InputError, State
from afmodels import CascadeDefocus, MobileNetDefocus
from afmodels.defocus.mobilenet import DEFOCUS_WEIGHTS
from afmodels.defocus.spectra import FIT, MATCH, measure_spectra
from afsim import CAMERA_MODULE_3 as PROFILE
from afsim import Layer, ModuleSpec, OpticsSpec, Output, Scene, SimulatedModule, textures

PICTURE = textures.dead_leaves(1)


def shot(defocus, light=1000, picture=PICTURE, lens=6.0, **spec):
    """A frame, and its true defocus."""
    scene = Scene.flat(picture, lens + defocus)
    module = SimulatedModule(scene, ModuleSpec(**spec), start=lens, light=light)
    return module.camera.read(), module.true_subject - module.true_focus


def whole(frame, profile=PROFILE):
    return MobileNetDefocus(profile).estimate(frame, (1, 1)).whole


def test_it_runs_without_torch():
    program = (
        "import sys, numpy, afcore; from afmodels import MobileNetDefocus;"
        "view = numpy.ones((64, 64)); frame = afcore.Frame(0, 0, 1.0, view, view);"
        "MobileNetDefocus(afcore.CameraProfile()).estimate(frame);"
        "assert not {'torch', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert DEFOCUS_WEIGHTS.stat().st_size < 4_000_000


@pytest.mark.parametrize("defocus", [-5.5, -2, -0.3, 0, 0.3, 2, 5.5])
def test_every_tile_reads_the_defocus(defocus):
    frame, truth = shot(defocus)
    found = MobileNetDefocus(PROFILE).estimate(frame, (2, 3))
    assert found.shape == (2, 3)
    assert found.defocus == pytest.approx(np.full((2, 3), truth), rel=0.08, abs=0.05)
    assert found.whole[0] == pytest.approx(truth, rel=0.04, abs=0.03)
    assert found.whole[1] < 0.05 + 0.12 * abs(truth)


@pytest.mark.parametrize(
    "changes",
    [
        {"split": "vertical"},
        {"disparity_per_dioptre": -1.35},
        {"disparity_per_dioptre": 0.45},
        {"pixel_pitch_um": 5.6, "disparity_per_dioptre": 0.6},
    ],
)
def test_one_model_serves_other_cameras(changes):
    profile = replace(PROFILE, **changes)
    frame, truth = shot(3, profile=profile)
    assert whole(frame, profile)[0] == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize("gain_factor", [0.6, 0.7, 1.25])
def test_blur_size_corrects_a_wrong_gain(gain_factor):
    frame, truth = shot(4, optics=OpticsSpec(gain_factor=gain_factor))
    assert AnccDefocus(PROFILE).estimate(frame).whole[0] != pytest.approx(truth, rel=0.1)
    assert whole(frame)[0] == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize("unknown", ["f_number", "disparity_per_dioptre"])
def test_either_optics_or_a_gain_will_do(unknown):
    frame, truth = shot(-4)
    assert whole(frame, replace(PROFILE, **{unknown: None}))[0] == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("offset", [0.4, -2.3])
def test_the_profiles_offset_is_taken_off(offset):
    frame, truth = shot(0.5, optics=OpticsSpec(disparity_offset_px=offset))
    assert whole(frame, replace(PROFILE, disparity_offset=offset))[0] == pytest.approx(
        truth, abs=0.1
    )


@pytest.mark.parametrize("defocus", [0.1, -5.5])
def test_blur_beyond_the_networks_range_is_binned(defocus):
    profile = replace(PROFILE, pixel_pitch_um=0.7, disparity_per_dioptre=5.4)
    picture = textures.dead_leaves(2, (520, 520), 5)
    frame, truth = shot(defocus, picture=picture, profile=profile, shape=(384, 384))
    assert whole(frame, profile)[0] == pytest.approx(truth, rel=0.08, abs=0.02)


def test_a_window_and_its_tiles_see_their_own_depths():
    right_half = np.zeros(textures.SHAPE, np.float32)
    right_half[:, textures.SHAPE[1] // 2 :] = 1
    scene = Scene((Layer(PICTURE, 5.0), Layer(textures.dead_leaves(2), 7.5, right_half)))
    frame, network = SimulatedModule(scene, start=6.0).camera.read(), MobileNetDefocus(PROFILE)
    assert network.estimate(frame, (1, 4)).defocus[0, ::3] == pytest.approx([-1, 1.5], abs=0.15)
    assert network.estimate(frame, (1, 1), (0.7, 0, 0.3, 1)).whole[0] == pytest.approx(
        1.5, abs=0.15
    )
    both = network.distribution(frame, (1, 1))[0, 0]
    for depth in (-1, 1.5):
        assert both.probability[abs(both.defocus - depth) < 0.6].sum() > 0.15


@pytest.mark.parametrize("light", [2, 30, 1000])
def test_a_blank_patch_does_not_know(light):
    frame, _ = shot(0, light, np.ones(textures.SHAPE, np.float32))
    found = MobileNetDefocus(PROFILE).estimate(frame, (2, 2))
    assert np.isinf(found.sigma).all() and np.isinf(found.whole[1])
    assert np.isfinite(found.defocus).all()


def test_a_plain_image_gives_blur_without_its_sign():
    frame, truth = shot(-3, outputs=Output.IMAGE)
    defocus, sigma = whole(frame)
    assert defocus == pytest.approx(-truth, rel=0.2)
    assert abs(defocus - truth) < 2 * sigma
    found = MobileNetDefocus(PROFILE).distribution(frame, (1, 1))
    assert found.probability == pytest.approx(found.probability[..., ::-1])
    assert found.unsigned().summary()[1].item() < 0.7


def test_a_phase_grid_is_left_to_ancc():
    frame, _ = shot(2, outputs=Output.IMAGE | Output.PHASE)
    for build in (MobileNetDefocus, CascadeDefocus):
        assert build(PROFILE).estimate(frame).whole == AnccDefocus(PROFILE).estimate(frame).whole


def test_type_stride_and_scale_do_not_matter():
    frame, _ = shot(1)
    views = (np.asfortranarray((view - 64.0) / 1000) for view in (frame.left, frame.right))
    scaled = replace(PROFILE, black_level=0, white_level=None)
    assert whole(Frame(0, 0, 6.0, *views), scaled)[0] == pytest.approx(whole(frame)[0], abs=0.02)


@given(
    st.tuples(st.integers(24, 150), st.integers(24, 150)),
    st.tuples(st.integers(1, 5), st.integers(1, 5)),
    st.sampled_from([0, 1, -5, 1e-30, 1e30, 3e38, np.nan, np.inf]),
    st.floats(0, 1),
    st.sampled_from([PROFILE, CameraProfile(), replace(PROFILE, lens_range=(0, 90))]),
)
def test_any_pixels_give_a_finite_guess(shape, grid, value, share, profile):
    rng = np.random.default_rng(0)
    views = np.where(rng.random((2, *shape)) <= share, value, 500 * rng.random((2, *shape)))
    found = MobileNetDefocus(profile).estimate(Frame(0, 0, 1.0, *views.astype(np.float32)), grid)
    assert found.shape == grid and np.isfinite(found.defocus).all() and (found.sigma > 0).all()


@pytest.mark.parametrize(
    ("frame", "grid", "cause"),
    [
        (Frame(0, 0), (1, 1), "neither"),
        (Frame(0, 0, image=np.ones((8, 99))), (1, 1), "24 pixels each way"),
        (Frame(0, 0, image=np.ones((64, 64))), (40, 1), "too fine"),
    ],
)
def test_unusable_frames_are_refused(frame, grid, cause):
    with pytest.raises(InputError, match=cause):
        MobileNetDefocus(PROFILE).estimate(frame, grid)


def test_a_wrong_or_damaged_model_is_refused(tmp_path):
    good, path = DEFOCUS_WEIGHTS.read_bytes(), tmp_path / "model.onnx"
    with pytest.raises(InputError, match="no model file"):
        MobileNetDefocus(PROFILE, path)
    middle = len(good) // 2
    for data, cause in [
        (b"", "not an ONNX model"),
        (good[:middle], "damaged"),
        (good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :], "damaged"),
        (good.replace(b"defocus-2", b"defocus-9"), "a defocus-9 model"),
        (good.replace(b"afcore.kind", b"others.kind"), "not one of afcore's"),
    ]:
        path.write_bytes(data)
        with pytest.raises(InputError, match=cause):
            MobileNetDefocus(PROFILE, path)
    path.write_bytes(good)
    assert MobileNetDefocus(PROFILE, path).model_sha256 == MobileNetDefocus(PROFILE).model_sha256


def test_the_cascade_asks_the_network_only_when_noise_rules():
    bright, dark = (shot(4, light, textures.still_life(3))[0] for light in (1000, 3))
    cascade, ancc = CascadeDefocus(PROFILE), AnccDefocus(PROFILE)
    assert cascade.estimate(bright).whole == ancc.estimate(bright).whole
    assert cascade.estimate(bright).likelihood is None
    found = cascade.estimate(dark, (4, 6))
    assert found.whole[1] < ancc.estimate(dark, (4, 6)).whole[1]
    assert found.likelihood[0, found.likelihood[1].argmax()] == pytest.approx(4, abs=1)


@pytest.mark.slow
def test_a_camera_with_a_phase_grid_loads_no_network():
    program = (
        "import sys, numpy, afcore; from afmodels import CascadeDefocus; "
        "one = numpy.ones((64, 64));"
        "profile = afcore.CameraProfile(focal_length_mm=5, f_number=2, pixel_pitch_um=3);"
        "af = afcore.Autofocus(profile, mode='continuous', estimator=CascadeDefocus(profile));"
        "af.step(afcore.Frame(0, 0, 1.0, image=one, phase=afcore.PhaseMap(one, one)));"
        "assert not {'onnxruntime', 'scipy.fft'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("period", [6, 8, 11, 15, 20])
def test_stripes_are_never_given_a_false_depth(period):
    for defocus in (-5, -3.3, -2, 1.2, 2.6, 4.4, 5.8):
        frame, truth = shot(defocus, picture=textures.stripes(period))
        found = MobileNetDefocus(PROFILE).estimate(frame, (2, 3))
        assert (abs(found.defocus - truth) < 3 * found.sigma).all()
        assert abs(found.whole[0] - truth) < 3 * found.whole[1]


@pytest.mark.parametrize("build", [MobileNetDefocus, CascadeDefocus])
def test_the_loop_focuses_with_it(build):
    module = SimulatedModule(
        Scene.flat(PICTURE, 2.0), ModuleSpec().random_unit(1), 1, 9.0, light=10
    )
    controller = Autofocus(PROFILE, "pdaf", window=(0, 0, 1, 1), estimator=build(PROFILE))
    step = FocusLoop(module.camera, module.lens, controller).focus()
    assert step.decision.state is State.FOCUSED and step.frame.index <= 6
    assert abs(module.defocus()) < 0.2


@pytest.mark.parametrize("shift", [-7.4, 0.3, 11.8])
def test_moments_give_the_gap_between_lopsided_kernels(shift):
    # Two bumps, the weaker far out: a matcher follows the stronger, and misses the centroid.
    places = np.arange(-24, 25)
    kernel = sum(w * np.exp(-((places - at * shift) ** 2) / 18) for w, at in ((2, 0.8), (1, -0.1)))
    kernel /= kernel.sum()
    views = [convolve1d(PICTURE.astype(float), k, 1)[:128, 60:188] for k in (kernel[::-1], kernel)]
    facts = measure_spectra(views, [np.s_[0:128, 0:128]], 0, np.inf).facts[0]
    assert facts[FIT] == pytest.approx(shift, abs=0.1)
    assert abs(shift) < 1 or abs(facts[MATCH] - shift) > 0.3


def test_a_model_of_the_first_kind_still_runs(tmp_path):
    torch = pytest.importorskip("torch")
    from afmodels.training.export import export_onnx

    class InFocus(torch.nn.Module):
        def forward(self, features):
            peak = -((torch.arange(221.0) - 110) ** 2) + 0 * features[:, :2, :, 0]
            return torch.log_softmax(peak, dim=2).clamp(min=-30)

    export_onnx(InFocus(), {"features": torch.ones(1, 53, 1, 32)}, tmp_path / "a.onnx", "defocus-1")
    found = MobileNetDefocus(PROFILE, tmp_path / "a.onnx").estimate(shot(2)[0])
    assert found.whole[0] == pytest.approx(0, abs=0.01)
