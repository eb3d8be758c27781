import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import CameraProfile, Frame, InputError
from afmodels import TwoFrameDefocus
from afmodels.defocus import two_frames
from afsim import CAMERA_MODULE_3, Layer, ModuleSpec, Output, Scene, SimulatedModule, textures

PICTURE = textures.dead_leaves(1)


def seen(scene, positions, outputs=Output.IMAGE):
    """The distribution for the second of two frames."""
    frames = []
    for position in positions:
        module = SimulatedModule(scene, ModuleSpec(outputs=outputs), start=position, light=300)
        frames.append(replace(module.camera.read(), lens_position=module.true_focus))
    return TwoFrameDefocus(module.profile).distribution(*frames)


@pytest.mark.parametrize("outputs", [Output.IMAGE, Output.LUMA])
@pytest.mark.parametrize("positions", [(2, 4), (9, 6.5), (4, 7), (7, 5), (5.3, 8)])
def test_two_frames_give_the_size_and_the_sign(positions, outputs):
    defocus, sigma = seen(Scene.flat(PICTURE, 5.0), positions, outputs).summary()
    assert defocus == pytest.approx(5 - positions[1], abs=0.25)
    assert sigma < 0.4


def test_a_soft_subject_is_not_taken_for_a_blurred_one():
    soft = Scene.flat(cv2.GaussianBlur(PICTURE, (0, 0), 2), 5.0)  # like 1.8 dioptres of defocus
    assert seen(soft, (7, 5)).summary()[0] == pytest.approx(0, abs=0.3)


def test_a_blank_wall_does_not_know():
    wall = Scene.flat(np.ones(textures.SHAPE, np.float32), 5.0)
    assert np.isinf(seen(wall, (3, 6)).summary()[1])


def test_two_depths_are_not_given_as_one_between():
    right_half = np.zeros(textures.SHAPE, np.float32)
    right_half[:, textures.SHAPE[1] // 2 :] = 1
    scene = Scene((Layer(PICTURE, 4.0), Layer(textures.dead_leaves(2), 7.0, right_half)))
    assert seen(scene, (4, 7)).summary()[1] > 1


@given(
    st.tuples(st.integers(1, 150), st.integers(1, 150)),
    st.sampled_from([0, 64, -5, 1e-30, 1e30, 3e38, np.nan, np.inf]),
    st.floats(0, 1),
    st.sampled_from([(0, 0, 1, 1), (0.9, 0.9, 0.1, 0.1)]),
)
def test_any_pixels_give_a_distribution(shape, value, share, window):
    rng = np.random.default_rng(0)
    images = np.where(rng.random((2, *shape)) <= share, value, 500 * rng.random((2, *shape)))
    frames = (Frame(0, 0, 2.0 * n, image=each.astype(np.float32)) for n, each in enumerate(images))
    found = TwoFrameDefocus(CAMERA_MODULE_3).distribution(*frames, window)
    assert found.probability.sum() == pytest.approx(1, abs=1e-4)


def test_what_is_missing_is_named():
    with pytest.raises(InputError, match="focal length"):
        TwoFrameDefocus(CameraProfile())
    network, image = TwoFrameDefocus(CAMERA_MODULE_3), np.ones((64, 64))
    with pytest.raises(InputError, match="lens_position"):
        network.distribution(Frame(0, 0, image=image), Frame(1, 1, 2.0, image=image))
    with pytest.raises(InputError, match="need an image"):
        network.distribution(Frame(0, 0, 1.0, image, image), Frame(1, 1, 2.0, image=image))


@pytest.mark.slow
def test_the_likelihood_equals_its_twin_in_training(torch):
    from afmodels.defocus.plain import INPUTS
    from afmodels.defocus.training.two_frames import TwoFrameNetwork, log_density

    torch.manual_seed(0)
    places = torch.rand(50, 2) * two_frames.MOST_LOG_BLUR
    with torch.no_grad():
        answer = TwoFrameNetwork()(torch.randn(1, INPUTS))
    expected = log_density(answer.expand(50, -1), places) + 2 * np.log(two_frames.MOST_LOG_BLUR)
    found = two_frames.log_likelihood(answer[0].numpy(), *two_frames.blur_of(places.numpy().T))
    assert found == pytest.approx(expected.numpy(), abs=0.01)


@pytest.mark.slow
def test_a_tiny_run_learns_and_is_reproducible(torch, afcore_command, tmp_path):
    options = [
        "--network",
        "two-frames",
        "--exposures",
        600,
        "--steps",
        40,
        "--batch",
        64,
        "--json",
    ]
    for name in "ab":
        run = afcore_command("train", "-o", f"{name}.onnx", "--work", name, *options)
        assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["held_out"]["simulated"]["loss"] < 0  # a uniform guess scores 0
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    TwoFrameDefocus(CAMERA_MODULE_3, tmp_path / "a.onnx")

    run = afcore_command("train", "-o", "c.onnx", "--network", "two-frames", "--from", "mobilenet")
    assert run.returncode == 2 and "give no stacks" in run.stderr
