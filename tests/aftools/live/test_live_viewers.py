import gc
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np

from afcore import CameraProfile, Frame
from afsim import VirtualClock
from aftools.live import source, viewfinder
from aftools.live.history import KEPT_FRAMES, History
from aftools.live.pictures import preview
from aftools.live.simulator import open_simulator


def test_a_stalled_viewer_holds_up_no_one_and_nothing_piles_up(live, monkeypatch):
    encoded = []

    def large_jpeg(picture, peaking):  # so that a few fill the stalled connection
        encoded.append(peaking)
        return bytes(1 << 20)

    monkeypatch.setattr(viewfinder, "to_jpeg", large_jpeg)
    with socket.create_connection(("127.0.0.1", live.listener.port)) as stalled:
        stalled.sendall(b"GET /api/stream.mjpg?peaking=1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert stalled.recv(12) == b"HTTP/1.1 200"
        for _ in range(80):
            assert len(live.http.get("/api/picture.jpg").content) == 1 << 20
        assert 0 < encoded.count(True) < 30
        gc.collect()
        assert sum(type(one) is viewfinder.Shot for one in gc.get_objects()) <= 3


def test_viewers_share_one_copy_and_without_them_there_is_none(monkeypatch):
    pixels = np.zeros((32, 32), np.uint8)
    step = SimpleNamespace(frame=Frame(0, 0, image=pixels))
    board = SimpleNamespace(profile=CameraProfile(), camera=SimpleNamespace(picture=lambda: pixels))
    finder = viewfinder.Viewfinder(board)
    waiting = [finder.next_shot() for _ in range(5)]
    waiting[0].cancel()
    finder(step)
    pixels[:] = 9  # the camera takes its buffer back
    shots = [one.result(0) for one in waiting]
    assert all(shot.jpeg(False) is shots[0].jpeg(False) for shot in shots)
    assert not shots[0].frame.image.any()
    monkeypatch.setattr(viewfinder, "deepcopy", None)
    finder(step)


def test_the_stream_is_motion_jpeg(live):
    with live.http.stream("GET", "/api/stream.mjpg") as response:
        assert response.headers["content-type"] == "multipart/x-mixed-replace; boundary=frame"
        data, chunks = b"", response.iter_bytes()
        while data.count(b"--frame\r\n") < 3:
            data += next(chunks)
    head, body = data.split(b"--frame\r\n")[1].split(b"\r\n\r\n", 1)
    assert body.startswith(b"\xff\xd8") and head.endswith(b"Content-Length: %d" % (len(body) - 2))

    asked = []  # once the viewer has gone, nothing is drawn for it
    next_shot = live.session.viewfinder.next_shot
    live.session.viewfinder.next_shot = lambda: asked.append(1) or next_shot()
    live.pass_frames(40)
    assert len(asked) < 10


def test_history_is_bounded():
    history = History(0)
    decision = SimpleNamespace(subject=None, sigma=None, sharpness=None)
    step = SimpleNamespace(frame=Frame(0, 0), decision=decision, decide_ns=0, dropped=0)
    for _ in range(KEPT_FRAMES + 5):
        history.add(step, None)
    assert history.after(0)["number"] == list(range(6, KEPT_FRAMES + 6))


def test_the_simulator_drops_frames_just_when_the_loop_is_late(monkeypatch):
    clock = VirtualClock()
    monkeypatch.setattr(source, "time", clock)
    with ExitStack() as stack:
        simulator = open_simulator(stack, None, {})
        simulator.loop.observers.append(simulator.pacer)
        dropped = []
        for busy_s in (0, 0.03, 0.03, 0.11, 0, 0, 0):
            clock.sleep(busy_s)
            dropped.append(simulator.loop.step().dropped)
    assert dropped == [0, 0, 0, 0, 2, 0, 0]
    assert round(clock.monotonic() * 30) == 8


def test_a_large_pair_is_shown_smaller():
    left = np.full((1080, 3840), 1023, np.uint16)[:, ::2]
    shown = preview([left, left], CameraProfile(black_level=64, white_level=1023))
    assert (shown.shape, shown.dtype, shown.min()) == ((540, 960), np.uint8, 255)
