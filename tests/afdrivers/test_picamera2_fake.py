"""Keeps the fake honest: every call that reaches it must also fit real picamera2's signature."""

import functools
import importlib
import importlib.util
import inspect
import sys
from unittest import mock

import pytest
from PIL import Image

from afdrivers import open_board, open_picamera2
from afsim.emulators import picamera2, picamera2_captures, picamera2_parts
from afsim.emulators.picamera2_modules import importable

NEEDS_A_BOARD = (
    "libcamera kms pykms prctl av simplejpeg piexif pidng pidng.camdefs pidng.core videodev2 "
    "jsonschema libarchive tqdm"
)
FAKES_OWN = {"deliver"}


@pytest.fixture
def calls(monkeypatch):
    if importlib.util.find_spec("picamera2") is None:
        pytest.skip("needs picamera2's source: pip install --no-deps picamera2")
    stubs = {name: mock.MagicMock() for name in NEEDS_A_BOARD.split()}
    for name, stub in stubs.items():
        monkeypatch.setitem(sys.modules, name, stub)
    with mock.patch("os.path.exists", return_value=False):  # or it opens every video node
        real = importlib.import_module("picamera2")
    pairs = (
        (picamera2.Picamera2, real.Picamera2),
        (picamera2_captures.Captures, real.Picamera2),
        (picamera2_parts.CompletedRequest, real.CompletedRequest),
        (picamera2_parts.Controls, real.Controls),
        (picamera2_parts.MappedArray, real.MappedArray),
        (picamera2_parts.Job, real.job.Job),
    )
    seen = set()

    def checked(method, spec):
        @functools.wraps(method)
        def call(*args, **keywords):
            spec(*args, **keywords)
            seen.add(method.__name__)
            return method(*args, **keywords)

        return call

    for fake, genuine in pairs:
        for name, member in list(vars(fake).items()):
            built_by_us = name == "__init__" and fake.__name__ in ("Picamera2", "MappedArray")
            if (name.startswith("_") and not built_by_us) or name in FAKES_OWN:
                continue
            assert hasattr(genuine, name) or name == "pipeline", f"picamera2 has no {name}"
            if inspect.isfunction(member):
                spec = mock.create_autospec(getattr(genuine, name))
                monkeypatch.setattr(fake, name, checked(member, spec))
    yield seen
    for name in [name for name in sys.modules if name.split(".")[0] == "picamera2"]:
        del sys.modules[name]


def test_the_drivers_use_only_what_picamera2_has(calls, make_pi, focus_board):
    pi = make_pi()
    with open_board("picamera2", "lens-position", host=pi) as board:
        focus_board(board)
        board.camera.picture()
        pi.pipeline.shutter.stalls_due = 2
        focus_board(board)
        board.camera.use_full_size()
    with open_picamera2(contrast="luma", host=pi) as (picam2, _):
        picam2.start()
        assert picam2.autofocus_cycle()
    assert {"__init__", "capture_request", "cancel_all_and_flush", "start_", "release"} <= calls


def test_an_ordinary_program_runs(calls, make_pi, tmp_path):
    pi = make_pi()
    with importable(pi.picamera2):
        from libcamera import controls
        from picamera2 import Picamera2
        from picamera2.encoders import H264Encoder

    with Picamera2() as picam2:
        picam2.start_recording(H264Encoder(bitrate=10**6), str(tmp_path / "clip.h264"))
        assert picam2.autofocus_cycle()
        assert abs(pi.module.defocus()) < 0.35
        assert picam2.capture_metadata()["AfState"] == controls.AfStateEnum.Focused
        picam2.stop_recording()
        picam2.start(picam2.create_preview_configuration({"size": (128, 72)}))
        picam2.switch_mode_and_capture_file(picam2.create_still_configuration(), tmp_path / "a.jpg")
        job = picam2.capture_file(tmp_path / "b.png", wait=False)
        assert "SensorTimestamp" in picam2.wait(job)
    assert [Image.open(tmp_path / name).size for name in ("a.jpg", "b.png")] == [
        (256, 144),
        (128, 72),
    ]
    assert (tmp_path / "clip.h264").read_bytes().count(b"\xff\xd8\xff") > 4
    assert {"start_recording", "switch_mode_and_capture_file", "capture_file"} <= calls


@pytest.mark.parametrize(
    ("light", "controls", "expected"),
    [
        (1000, {}, {"FrameDuration": 33_333}),
        (20_000, {}, {"FrameDuration": 8324}),
        (50, {}, {"FrameDuration": 50_000}),
        (20_000, {"FrameRate": 25}, {"FrameDuration": 40_000}),
        (
            1000,
            {"ExposureTime": 9000, "AnalogueGain": 3.0},
            {"ExposureTime": 9000, "AnalogueGain": 3},
        ),
    ],
)
def test_exposure_and_frame_rate_follow_the_light_and_the_controls(
    make_pi, light, controls, expected
):
    with make_pi(light=light).picamera2.Picamera2() as picam2:
        picam2.start()
        picam2.set_controls(controls)
        picam2.drop_frames(7)
        metadata = picam2.capture_metadata()
    assert {name: metadata[name] for name in expected} == pytest.approx(expected, rel=0.003)
