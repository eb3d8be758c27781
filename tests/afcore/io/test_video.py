import cv2
import numpy as np
import pytest

from afcore import InputError
from afcore.io.stack_reader import open_stack

FRAMES = 100


def write_video(path, codec):
    """Frame n has a red bar n + 10 pixels long."""
    writer = cv2.VideoWriter(
        str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 30, (128, 48)
    )
    for number in range(FRAMES):
        frame = np.zeros((48, 128, 3), np.uint8)
        frame[:, : number + 10] = 128, 128, 255
        writer.write(frame)
    writer.release()


@pytest.mark.parametrize("name, codec", [("a.MP4", "mp4v"), ("a.avi", "MJPG"), ("a.mkv", "FFV1")])
def test_frames_come_in_any_order(tmp_path, name, codec):
    write_video(tmp_path / name, codec)
    stack = open_stack(tmp_path)
    assert (len(stack), stack.shape, stack.notes) == (FRAMES, (48, 128), ())
    for number in [99, 0, 0, 1, *np.random.default_rng(0).integers(0, FRAMES, 20).tolist()]:
        assert (stack.slices[number].read(grey=True)[0][24] > 83).sum() == number + 10
    assert stack.slices[50].read()[0][24, 20] == pytest.approx([255, 128, 128], abs=8)


def cut_short(path, codec):
    write_video(path, codec)
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
    return path


def test_a_video_that_cannot_be_opened_gets_one_error(tmp_path, capfd):
    with pytest.raises(InputError, match=r"cannot read .*a\.mp4: it is truncated"):
        open_stack(cut_short(tmp_path / "a.mp4", "mp4v"))
    assert "WARN" not in capfd.readouterr().err


@pytest.mark.parametrize("name, codec", [("a.avi", "MJPG"), ("a.mkv", "FFV1")])
def test_a_video_that_ends_early_is_pointed_out(tmp_path, name, codec):
    stack = open_stack(cut_short(tmp_path / name, codec))
    assert f"ends after {len(stack)} of about {FRAMES} frames" in stack.notes[0]
