import pytest

from afcore import Autofocus, DeviceError, InputError, State
from afdrivers import open_board
from afsim.emulators.linux import FOCUS_ABSOLUTE, FOCUS_AUTO
from afsim.emulators.video_devices import DualPixelSensor, Webcam


@pytest.fixture
def webcam(make_module):
    return Webcam(make_module(lens_range=(0, 10), latency_frames=4))


@pytest.mark.parametrize("pixel_format", [None, "MJPG"])
def test_a_webcam_focuses_and_gets_its_own_autofocus_back(webcam, focus_board, pixel_format):
    with open_board(host=webcam, pixel_format=pixel_format) as board:
        assert focus_board(board).decision.state is State.FOCUSED
        assert abs(webcam.module.defocus()) < 0.35
        assert not board.profile.has_optics
        assert board.camera.picture().shape == (144, 256, 3)
    assert webcam.node.controls[FOCUS_AUTO].value == 1
    assert not webcam.open_files


@pytest.mark.parametrize("latency", [2, 7])
def test_a_webcams_latency_is_measured_within_the_limits(make_module, focus_board, latency):
    webcam, codes = Webcam(make_module(lens_range=(0, 10))), []
    webcam.module.latency_frames = latency
    control = webcam.node.controls[FOCUS_ABSOLUTE]
    control.apply = lambda code, drive=control.apply: (codes.append(code), drive(code))
    with open_board(host=webcam, limits=(2, 8)) as board:
        assert board.profile.latency_frames == latency
        assert 50 <= min(codes) <= max(codes) <= 200
        assert focus_board(board).decision.state is State.FOCUSED
        assert abs(webcam.module.defocus()) < 0.35


def test_a_known_latency_is_not_measured_and_a_failure_to_measure_is_noted(make_module, tmp_path):
    (tmp_path / "known.toml").write_text("[path_latency_frames]\nv4l2 = 4")
    webcam = Webcam(make_module(light=0.0))
    with open_board(profile=tmp_path / "known.toml", host=webcam) as board:
        assert (board.camera.read().index, board.notes) == (0, [])
    with open_board(host=webcam) as board:
        assert "could not measure" in board.notes[0]


def test_a_webcam_keeps_the_frame_rate_that_it_was_given(webcam):
    webcam.module.frame_rate = 60.0
    open_board(host=webcam, measure_latency=False).close()
    assert webcam.module.frame_rate == 60


def test_hold_keeps_a_webcams_focus(webcam):
    with open_board(host=webcam, hold=True) as board:
        board.lens.move(6.0)
    controls = webcam.node.controls
    assert (controls[FOCUS_AUTO].value, controls[FOCUS_ABSOLUTE].value) == (0, 150)


def test_a_webcam_that_resets_itself_is_taken_back(webcam):
    with open_board(host=webcam) as board:
        loop = board.loop(Autofocus(board.profile))
        loop.send("move_to", 6.0)
        loop.step()
        webcam.node.controls[FOCUS_AUTO].set(1)
        webcam.node.controls[FOCUS_ABSOLUTE].set(0)
        for _ in range(40):
            loop.step()
        assert abs(webcam.module.defocus()) < 0.1


@pytest.mark.parametrize(
    ("pixel_format", "fault"), [("YUYV", "short"), ("YUYV", "flagged"), ("MJPG", "garbled")]
)
def test_damaged_frames_are_skipped(webcam, pixel_format, fault):
    with open_board(host=webcam, pixel_format=pixel_format, measure_latency=False) as board:
        webcam.node.faults_due[fault] = 5
        assert board.camera.read().index == 5
        assert board.faults.counts == {"damaged buffer": 5}


def test_unplugging_is_an_error_and_closing_still_works(webcam):
    with open_board(host=webcam) as board:
        board.camera.read()
        webcam.node.plugged_in = False
        with pytest.raises(DeviceError, match="unplugged"):
            board.camera.read()
        with pytest.raises(DeviceError, match="unplugged"):
            board.lens.move(5)
    assert not webcam.open_files


@pytest.mark.parametrize(
    ("layout", "pixel_format"),
    [
        ("side-by-side", "Y10P"),
        ("interleaved", "Y12P"),
        ("two-nodes", "Y10"),
        ("two-nodes", "Y10P"),
    ],
)
def test_dual_pixel_views_focus_by_phase(make_module, focus_board, layout, pixel_format):
    module = make_module()
    host = DualPixelSensor(module, layout, pixel_format)
    options = {"camera": "/dev/video0,/dev/video1"} if layout == "two-nodes" else {"layout": layout}
    with open_board(profile=module.profile, host=host, **options) as board:
        step = focus_board(board, strategy="pdaf")
    assert step.decision.state is State.FOCUSED
    assert step.frame.left.shape == (144, 256)
    assert abs(module.defocus()) < 0.25


def test_a_view_without_its_partner_is_dropped(make_module):
    host = DualPixelSensor(make_module(), "two-nodes")
    with open_board("/dev/video0,/dev/video1", host=host, measure_latency=False) as board:
        host.devices["/dev/video1"].faults_due["lost"] = 2
        assert board.camera.read().index == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size": (641, 480)}, DeviceError, "nearest it has is YUYV at 256x144"),
        ({"pixel_format": "H264"}, InputError, "unknown pixel format"),
        ({"camera": "/dev/video7"}, DeviceError, "cannot open /dev/video7"),
        ({"camera": "video"}, InputError, "camera must be"),
        ({"camera": "sensor"}, DeviceError, "no sensor 0"),
        ({"lens": "i2c:1:0x00"}, InputError, "0x08 to 0x77"),
        ({"lens": "i2c"}, DeviceError, "give i2c:BUS"),
        ({"lens": "spi"}, InputError, "lens must be"),
        ({"lens": "lens-position"}, InputError, "needs the picamera2 camera"),
        ({"layout": "stacked"}, InputError, "side-by-side"),
    ],
)
def test_bad_settings_say_why_and_leave_nothing_open(webcam, options, error, message):
    with pytest.raises(error, match=message):
        open_board(host=webcam, **options)
    assert not webcam.open_files
    assert webcam.node.controls[FOCUS_AUTO].value == 1
