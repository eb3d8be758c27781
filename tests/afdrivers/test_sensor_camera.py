import numpy as np
import pytest

from afcore import Autofocus, DeviceError, State
from afcore.errors import FrameTimeoutError
from afdrivers import open_board


@pytest.mark.parametrize("generation", [4, 5])
@pytest.mark.parametrize("model", ["imx708", "imx519", "arducam_64mp"])
def test_each_sensor_focuses_by_its_phase_grid(make_pi, focus_board, generation, model):
    pi = make_pi(generation, model, shape=(144, 264))  # lines of 330 bytes, which a Pi 4 pads
    with open_board(host=pi) as board:
        step = focus_board(board, strategy="pdaf")
        assert (board.camera_path, board.lens_path) == ("sensor", "v4l2")
        assert step.frame.phase.shape == (12, 16)
        assert step.decision.state is State.FOCUSED
        assert abs(pi.module.defocus()) < 0.35
        assert not board.faults.counts
    assert not pi.open_files
    assert pi.image_node.buffer_count == pi.embedded_node.buffer_count == 0


@pytest.mark.parametrize("chip", ["dw9714", "dw9807", "dw9817", "dw9719", "dw9768", "ak7375"])
def test_each_chip_closes_the_loop_over_i2c(make_pi, focus_board, tmp_path, chip):
    pi = make_pi(bare_chip=chip)
    codes = pi.chip.max_code / 1023
    profile = tmp_path / "lens.toml"
    profile.write_text(
        f"lens_chip = '{chip}'\ncode_map = [[0, {445 * codes}], [15, {925 * codes}]]"
    )
    with open_board("sensor", "i2c:10", profile, host=pi) as board:
        assert focus_board(board).decision.state is State.FOCUSED
        assert abs(pi.module.defocus()) < 0.3
    assert pi.chip.code == pi.chip.rest_code


@pytest.mark.parametrize(("window", "subject"), [((0, 0, 0.4, 0.4), 6), ((0.6, 0.6, 0.4, 0.4), 3)])
def test_an_upside_down_sensor_is_turned_upright(
    make_pi, focus_board, near_top_left, window, subject
):
    pi = make_pi(subject=near_top_left)
    with open_board(host=pi) as board:
        focus_board(board, window=window)
    assert pi.module.true_focus == pytest.approx(subject, abs=0.4)


@pytest.mark.parametrize("light", [80, 1000, 60_000])
def test_exposure_finds_mid_grey_and_frames_say_what_they_had(make_pi, light):
    pi = make_pi(light=light)
    with open_board(host=pi) as board:
        for _ in range(24):
            frame = board.camera.read()
            assert frame.exposure_us == pytest.approx(pi.module.exposure_us, 1e-3)
            assert frame.gain == pytest.approx(pi.module.gain)
        assert 0.11 < (frame.image.mean() - 64) / 959 < 0.22
        assert pi.module.frame_rate == pytest.approx(30, 0.01)
        colours = board.camera.picture().mean(axis=(0, 1))
        assert np.ptp(colours) < 3


@pytest.mark.parametrize("fault", ["lost", "flagged", "short", "garbled"])
def test_without_sound_phase_lines_contrast_takes_over(make_pi, focus_board, caplog, fault):
    pi = make_pi()
    pi.embedded_node.faults_due[fault] = 10**6
    with open_board(host=pi) as board:
        step = focus_board(board)
    assert step.frame.phase is None
    assert step.decision.state is State.FOCUSED
    assert abs(pi.module.defocus()) < 0.35
    assert board.faults.counts["phase line"] > 10
    assert len(caplog.records) <= 4


def test_a_lost_image_does_not_put_phase_out_of_step(make_pi):
    pi = make_pi()
    with open_board(host=pi) as board:
        board.camera.read()
        pi.image_node.faults_due["lost"] = 2
        board.lens.move(11.0)
        frame = board.camera.read()
    assert frame.index == 3
    assert np.median(frame.phase.disparity) > 1  # of the lens past the subject, not short of it


def test_a_hung_sensor_is_restarted_and_a_dead_one_is_an_error(make_pi):
    pi = make_pi()
    with open_board(host=pi) as board:
        loop = board.loop(Autofocus(board.profile))
        before = loop.step().frame.index
        pi.shutter.hung = True
        assert loop.step().frame.index > before
        pi.shutter.stalls_due, began_s = 10**6, pi.clock.monotonic()
        with pytest.raises(FrameTimeoutError, match="cable"):
            loop.step()
        assert pi.clock.monotonic() - began_s < 4
    assert not pi.open_files


def test_a_camera_that_libcamera_holds_is_left_alone(make_pi):
    pi = make_pi()
    pi.picamera2.Picamera2()
    pi.chip.writes.clear()
    with pytest.raises(DeviceError, match="another"):
        open_board(host=pi)
    assert not pi.chip.writes


@pytest.mark.parametrize("generation", [4, 5])
def test_pixels_are_read_from_cached_buffers_that_are_synced_and_freed(make_pi, generation):
    pi, uncached = make_pi(generation), make_pi(generation)
    uncached.heap.permitted = False
    with open_board(host=pi) as board, open_board(host=uncached) as reference:
        for _ in range(6):  # every buffer is used again
            assert np.array_equal(board.camera.read().image, reference.camera.read().image)
        assert sum(buffer.users for buffer in pi.heap.files.values()) == 4
    assert not any(buffer.users or buffer.is_being_read for buffer in pi.heap.files.values())


@pytest.mark.parametrize("trouble", ["full", "refused"])
def test_a_heap_that_cannot_be_used_costs_only_speed(make_pi, trouble):
    pi = make_pi()
    if trouble == "full":
        pi.heap.size_bytes = 2 * pi.image_node.buffer_bytes
    else:
        pi.image_node.heap = None
    with open_board(host=pi) as board:
        assert board.camera.read().image.any()
        assert board.faults.counts == {"uncached": 1}
        assert not any(buffer.users for buffer in pi.heap.files.values())
