"""The real plug-in in this process: with afcore, and with an afcore that misbehaves."""

import json
import math
import socket
import struct
import time

import pytest

from afdrivers.bridge import serve_in_process

pytestmark = pytest.mark.slow

MANUAL, AUTO, CONTINUOUS = range(3)
IDLE, SCANNING, FOCUSED, FAILED = range(4)
RUNNING, PAUSING, PAUSED = range(3)


@pytest.fixture
def server(libcamera):
    with serve_in_process(deadline_ms=30_000, sensors=[]) as server:
        server.ready.wait()
        yield server


@pytest.fixture
def listener(server, monkeypatch, tmp_path_factory):
    """A socket in afcore's place, which the test answers or leaves unanswered."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(tmp_path_factory.mktemp("s") / "s"))
        listener.listen()
        monkeypatch.setenv("AFCORE_BRIDGE_SOCKET", listener.getsockname())
        monkeypatch.setenv("AFCORE_BRIDGE_DEADLINE_MS", "1")
        yield listener


def reply(mode, state, code):
    return struct.pack("=4i4f", mode, state, 0, code, (code - 445) / 32, 0, 15, 1)


@pytest.mark.parametrize("inline", [True, False], ids=["pi5", "pi4"])
@pytest.mark.parametrize("confidence", [300, 0], ids=["phase", "contrast"])
def test_a_trigger_brings_the_lens_to_the_subject(server, stand_in, inline, confidence):
    camera = stand_in.Camera(6.3, inline=inline, confidence=confidence).start(AfMode=AUTO)
    assert camera.run(3)[1:] == (IDLE, RUNNING, 1.5)
    assert camera.frame(AfTrigger=0).state == SCANNING
    last = camera.run(45)
    assert last.state == FOCUSED
    assert camera.lens == pytest.approx(6.3, abs=0.2)
    assert last.lens_position == pytest.approx(camera.lens, abs=1 / 32)


def test_focus_is_found_though_every_answer_is_late(libcamera, stand_in):
    with serve_in_process(deadline_ms=1, sensors=[]) as server:
        server.ready.wait()
        camera = stand_in.Camera(6.3).start(AfMode=CONTINUOUS)
        bridged = server.camera(0)
        while bridged.frames < 40:
            with bridged.changed:  # which keeps afcore from answering
                state = camera.frame().state
                bridged.changed.wait(1)
            time.sleep(0.02)
    assert (state, bridged.late_frames) == (FOCUSED, bridged.frames - 1)
    assert camera.lens == pytest.approx(6.3, abs=0.2)


def test_a_manual_move_leaves_at_once_and_is_reported_from_the_next_frame(server, stand_in):
    camera = stand_in.Camera().start(LensPosition=4.0)
    assert (tuple(camera.limits), camera.lens) == ((-2, 15), 4)
    assert camera.frame(LensPosition=99.0) == (925, IDLE, RUNNING, 4)
    assert camera.frame(LensPosition=math.nan) == (925, IDLE, RUNNING, 15)
    assert camera.frame(LensPosition=-math.inf).code == 445 - 64


def test_pause_range_and_windows_reach_the_controller(server, stand_in):
    windows = {"AfMetering": 1, "AfWindows": [(0, 0, 2304, 1296)]}
    camera = stand_in.Camera(14).start(AfMode=CONTINUOUS, AfRange=1, **windows)
    assert camera.frame(AfPause=1)[1:3] == (SCANNING, PAUSING)
    assert camera.run(30)[1:3] == (FOCUSED, PAUSED)
    assert camera.lens == pytest.approx(14, abs=0.2)
    assert server.camera(0).loop.controller.settings.window == (0, 0, 0.5, 0.5)


def test_two_cameras_focus_apart(server, stand_in):
    cameras = [stand_in.Camera(subject).start(AfMode=CONTINUOUS) for subject in (2, 9)]
    for _ in range(25):
        states = [camera.frame().state for camera in cameras]
    assert states == [FOCUSED, FOCUSED]
    assert [camera.lens for camera in cameras] == pytest.approx([2, 9], abs=0.2)


def test_a_call_from_python_shows_in_libcameras_mode_and_metadata(server, stand_in):
    camera = stand_in.Camera().start()
    server.camera(0).apply({"AfMode": CONTINUOUS})
    assert camera.run(25).state == FOCUSED
    assert camera.frame(AfPause=0).pause_state == PAUSED


def test_libcameras_own_algorithm_returns_afterwards(stand_in):
    with serve_in_process(sensors=[]):
        assert not stand_in.Camera().is_stock
    assert stand_in.Camera().is_stock


def test_without_afcore_the_lens_is_left_alone_and_a_scan_fails(listener, stand_in):
    listener.close()
    camera = stand_in.Camera().start(LensPosition=3.0)
    assert camera.frame()[:2] == (-1, IDLE)
    assert camera.frame(AfMode=AUTO, AfTrigger=0)[:2] == (-1, FAILED)
    assert camera.codes == [480] * 4


def test_when_afcore_dies_the_lens_holds_and_focus_is_no_longer_claimed(server, stand_in):
    camera = stand_in.Camera().start(AfMode=CONTINUOUS)
    code, state, *_ = camera.run(25)
    assert state == FOCUSED
    server.close()
    camera.subject = 2
    assert {camera.frame()[:2] for _ in range(10)} == {(code, FAILED)}


def test_an_error_in_one_camera_stops_only_that_one(server, stand_in, caplog):
    cameras = [stand_in.Camera().start(AfMode=CONTINUOUS) for _ in range(2)]
    broken = server.cameras[0]
    broken.loop.observers.append(lambda step: 1 / 0)
    assert [camera.run(25).state for camera in cameras] == [FAILED, FOCUSED]
    assert "division by zero" in broken.error
    assert "the lens holds" in caplog.text


def test_a_stopped_afcore_gets_one_message_and_then_every_control_in_order(listener, stand_in):
    camera = stand_in.Camera().start(AfMode=AUTO, AfTrigger=0)
    for left in range(3000):  # were each to wait, or to queue, this would never end
        camera.frame(AfWindows=[(left, 0, 9, 9)])
    assert camera.frame()[:2] == (-1, FAILED)
    with listener.accept()[0] as afcore:
        assert list(json.loads(afcore.recv(9999))) == ["tuning"]
        afcore.send(reply(MANUAL, IDLE, 500))
        assert camera.frame()[:2] == (500, SCANNING)  # that answer knew nothing of the trigger
        message = json.loads(afcore.recv(9999))
        assert list(message)[:5] == ["AfMode", "AfTrigger", "mode", "AfWindows", "frame"]
        assert (message["AfWindows"], message["frame"][-1]) == ([[2999, 0, 9, 9]], 1)
        afcore.send(reply(AUTO, FOCUSED, 600))
        assert camera.frame()[:2] == (600, FOCUSED)
        afcore.recv(9999)
        afcore.send(reply(AUTO, FOCUSED, 600))
        assert camera.frame(AfTrigger=0).state == SCANNING


@pytest.mark.parametrize("junk", [b"x", b"x" * 999, reply(AUTO, FOCUSED, -5)], ids=len)
def test_a_malformed_answer_never_reaches_the_lens(listener, stand_in, junk):
    camera = stand_in.Camera().start(AfMode=CONTINUOUS)
    with listener.accept()[0] as afcore:
        afcore.send(junk)
        assert camera.run(3)[:2] == (-1, FAILED)
