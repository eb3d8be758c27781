import numpy as np
import pytest

from afdrivers import open_picamera2


@pytest.fixture(params=["bridge", "v4l2"])
def running(request, make_pi):
    with open_picamera2(lens=request.param, host=make_pi(bridge=True), mode="manual") as both:
        both[0].start()
        both[1].move_to(1.0)
        both[0].drop_frames(8)
        yield both


def test_a_rack_focus_is_eased(running):
    picam2, focus = running
    focus.move_to(7.0, 0.5)
    positions = [picam2.capture_metadata()["LensPosition"] for _ in range(25)]
    assert positions[-1] == pytest.approx(7, abs=0.05)
    assert np.abs(np.diff(positions)).max() < 1.3


def test_breathing_is_cancelled_within_the_programs_own_crop(running):
    picam2, focus = running
    focus.cancel_breathing()
    x, y, width, height = picam2.capture_metadata()["ScalerCrop"]
    picam2.drop_frames(10)
    picam2.set_controls({"ScalerCrop": (x, y, width // 2, height // 2)})
    widths = []
    for position in (0.0, 10.0):
        focus.move_to(position)
        picam2.drop_frames(20)
        widths.append(picam2.capture_metadata()["ScalerCrop"][2])
    assert 0.45 * width < widths[0] < widths[1] <= width // 2
    assert widths[1] / widths[0] == pytest.approx(1.047, abs=0.005)
