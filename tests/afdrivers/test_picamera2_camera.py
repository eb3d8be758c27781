import pytest

from afcore import Autofocus, DeviceError, InputError, State
from afcore.errors import FrameTimeoutError
from afdrivers import find_profile, open_board


@pytest.mark.parametrize("lens", ["i2c", "v4l2", "lens-position"])
@pytest.mark.parametrize(("generation", "contrast"), [(4, "isp"), (5, "isp"), (5, "luma")])
def test_each_path_focuses(make_pi, focus_board, lens, generation, contrast):
    pi = make_pi(generation)
    with open_board("picamera2", lens, contrast=contrast, host=pi) as board:
        step = focus_board(board)
        assert step.decision.state is State.FOCUSED
        assert abs(pi.module.defocus()) < 0.35
        assert (step.frame.phase is None) == (lens == "v4l2")
        if contrast == "isp":
            assert step.frame.contrast.shape == ((3, 4) if generation == 4 else (8, 8))
        else:
            assert step.frame.image.shape == (72, 128)
            assert (step.frame.image == 255).mean() < 0.01  # the padding is white
    assert not pi.open_files


def test_a_sensor_without_stock_autofocus_uses_the_kernels_control(make_pi, focus_board):
    pi = make_pi(model="imx519")
    with open_board("picamera2", host=pi) as board:
        assert board.lens_path == "v4l2"
        assert focus_board(board).decision.state is State.FOCUSED
        assert abs(pi.module.defocus()) < 0.35


@pytest.mark.parametrize("lens", ["i2c", "v4l2", "lens-position"])
@pytest.mark.parametrize("between_exposures", [True, False])
def test_frames_say_where_the_lens_really_was(make_pi, lens, between_exposures):
    pi = make_pi()
    if between_exposures:
        pi.module.latency_frames = 2
    # On the Pi's own timeline the coil may still ring. A frame's error would be 2 dioptres or more.
    within = 0.3 if between_exposures else 0.5
    with open_board("picamera2", lens, host=pi) as board:
        loop = board.loop(Autofocus(board.profile))
        for count in range(40):
            loop.send("move_to", 1.0 + count * 7 % 5)
            frame = loop.step().frame
            assert count < 2 or abs(frame.lens_position - pi.module.true_focus) < within


def test_lens_position_reaches_past_infinity_without_slewing(make_pi):
    pi = make_pi()
    with open_board("picamera2", "lens-position", host=pi) as board:
        for position, code in ((15.0, 925), (-2.0, 381)):
            board.lens.move(position)
            for _ in range(5):
                board.camera.read()
            assert pi.chip.code == code


def test_a_lost_lens_position_is_sent_again(make_pi):
    pi = make_pi()
    with open_board("picamera2", "lens-position", host=pi) as board:
        picam2 = board.camera.session.picam2
        board.lens.move(6.0)
        picam2.controls = type(picam2.controls)(picam2)
        for _ in range(35):
            board.camera.read()
        assert abs(pi.module.defocus()) < 0.1


def test_time_outs_leave_no_job_behind_and_a_hang_is_restarted(make_pi):
    pi = make_pi()
    with open_board("picamera2", host=pi) as board:
        before = board.camera.read().index
        pi.pipeline.shutter.hung = True
        for _ in range(2):
            with pytest.raises(FrameTimeoutError):
                board.camera.read()
        assert board.camera.read().index > before + 50
        assert board.faults.counts["stall"] == 1


def test_a_power_cycle_under_the_loop_is_undone(make_pi):
    pi = make_pi()
    with open_board("picamera2", host=pi) as board:
        loop = board.loop(Autofocus(board.profile))
        loop.focus()
        pi.chip.power_cycle()
        for _ in range(36):
            loop.step()
        assert abs(pi.module.defocus()) < 0.35


def test_only_one_party_may_claim_a_lens(make_pi):
    pi = make_pi()
    with pi.open("/dev/v4l-subdev1") as other:
        other.lock()
        with pytest.raises(DeviceError, match=r"claim the lens.*another program"):
            open_board("picamera2", host=pi)
    assert not pi.open_files


def test_a_profile_for_the_wrong_chip_writes_nothing(make_pi):
    pi = make_pi(model="imx519")
    with pytest.raises(InputError, match="names a dw9817, but the kernel has a ak7375"):
        open_board("picamera2", "i2c", find_profile("arducam-64mp"), host=pi)
    assert {data[0] for data in pi.chip.writes} == {0x00, 0x02}  # the kernel's own waking


def test_auto_falls_back_and_says_why(make_pi):
    pi = make_pi()
    pi.picamera2 = None
    with open_board(for_pictures=True, host=pi) as board:
        assert board.camera_path == "sensor"
        assert "apt install" in board.notes[0]
    with pytest.raises(DeviceError, match="dtoverlay=imx519,vcm"):
        open_board(host=make_pi(model="imx519", bare_chip="ak7375"))
