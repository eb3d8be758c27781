import numpy as np
import pytest

from afcore.errors import InputError
from afcore.imaging import VideoDeblurrer, deblur
from afcore.optics import Pupil
from afmodels import PairNetwork, VideoNetwork
from afmodels.session import WEIGHTS
from afsim import textures
from trials.clips import Action, error_db, flicker, render_clip


def film(seed, frames, shape=(96, 128)):
    scene = textures.dead_leaves(seed, (300, 700))
    return list(render_clip(scene, Pupil().kernels, Action(10, shake_px=1.5), frames, shape))


def test_the_shipped_network_beats_the_pair_network_across_its_tiles():
    shots, video = film(0, 6, (70, 602)), VideoDeblurrer(model=VideoNetwork())
    ours, shots = [video.step(shot.pair()) for shot in shots][4:], shots[4:]
    stills = [deblur(shot.pair(), model=PairNetwork()) for shot in shots]
    assert error_db(ours, shots) < error_db(stills, shots) - 0.3
    assert flicker(ours, shots) < 0.5 * flicker(stills, shots)


def test_its_state_is_dropped_at_a_cut():
    model, after = VideoNetwork(), film(2, 1)[0].pair()
    video = VideoDeblurrer(model=model)
    for shot in film(1, 3):
        video.step(shot.pair())
    fresh = VideoDeblurrer(model=model).step(after)
    np.testing.assert_allclose(video.step(after), fresh, atol=1e-6)
    assert video.was_cut


def test_another_kind_of_model_is_refused():
    with pytest.raises(InputError, match="a video-1 model is needed"):
        VideoNetwork(WEIGHTS / "pair.onnx")


@pytest.mark.slow
def test_training_gives_the_same_usable_model_each_time(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("onnx")
    from afmodels.training.loop import Schedule
    from afmodels.video.training.run import train

    for name in "ab":
        (tmp_path / name).mkdir()
        train(tmp_path / f"{name}.onnx", tmp_path / name, Schedule(steps=2), clips=2, batch=2)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    video = VideoDeblurrer(model=VideoNetwork(tmp_path / "a.onnx"))
    assert all(np.isfinite(video.step(shot.pair())).all() for shot in film(0, 2))
