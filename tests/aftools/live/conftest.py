import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from afcore import Autofocus, FocusLoop
from afcore.io.pictures import write_picture
from afcore.io.recorder import Recorder
from afsim import ModuleSpec, Scene, SimulatedModule, textures
from aftools.boards.options import Devices
from aftools.live.folder import CaptureFolder
from aftools.live.opening import open_camera, open_file
from aftools.live.session import Session

NO_DEVICES = Devices("", "auto", None, None, None, None, None, False, None)


@contextmanager
def _serving(folder, path=None, host="127.0.0.1", period_s=0.004, token=None, **devices):
    """A server in this process. Its camera keeps virtual time, so load changes no decision."""
    httpx = pytest.importorskip("httpx")
    pytest.importorskip("starlette")
    pytest.importorskip("uvicorn")
    from aftools.live.api import make_app
    from aftools.live.server import Listener

    with ExitStack() as stack:
        listener = stack.enter_context(Listener(host, 0))
        listener.token = token or listener.token
        if path:
            source, estimator = open_file(path, NO_DEVICES, None, None, {})
        else:
            chosen = NO_DEVICES._replace(**devices or {"camera": "sim"})
            source, estimator = open_camera(stack, chosen, {}), "ancc"
        source.pacer = lambda step: time.sleep(period_s)
        session = Session(source, estimator, CaptureFolder(folder))
        stack.enter_context(listener.serving(make_app(session)))
        stop = threading.Event()

        def run():
            with session:
                while not stop.is_set():
                    session.turn()

        thread = threading.Thread(target=run)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        url = f"http://127.0.0.1:{listener.port}"
        http = stack.enter_context(httpx.Client(base_url=url, timeout=300, trust_env=False))

        def post(name, **body):
            response = http.post(f"/api/{name}", json=body)
            assert response.status_code == 200, response.text
            return response.json()

        def until(wanted, frames=300):
            """The first status that `wanted` accepts, within so many frames."""
            last_frame = session.status["frames"] + frames
            while not wanted(status := session.status):
                assert thread.is_alive() and status["frames"] < last_frame, status
                time.sleep(0.005)
            return status

        def focused_at(position, within=0.3):
            return until(
                lambda s: s["state"] == "focused" and abs(s["lens_position"] - position) < within
            )

        def pass_frames(count):
            last_frame = session.status["frames"] + count
            until(lambda status: status["frames"] >= last_frame, count + 1)

        yield SimpleNamespace(
            url=url,
            http=http,
            post=post,
            until=until,
            focused_at=focused_at,
            pass_frames=pass_frames,
            session=session,
            listener=listener,
        )


@pytest.fixture(scope="session")
def serving():
    return _serving


@pytest.fixture
def stack(tmp_path):
    """13 slices, from 1 m to 25 cm. The left half is sharp in number 3, and the right in 9."""
    sharp = np.clip(110 * textures.dead_leaves(shape=(200, 400)), 0, 255)
    folder = tmp_path / "stack"
    folder.mkdir()
    for number in range(13):
        left, right = (
            cv2.GaussianBlur(sharp, (0, 0), 0.4 + 0.6 * abs(number - at)) for at in (3, 9)
        )
        grey = np.hstack([left[:, :200], right[:, 200:]]).astype(np.uint8)
        write_picture(folder / f"{number}.png", np.dstack([grey] * 3))
    rows = (f"{number}.png,{1 / (1 + number / 4):.6f}\n" for number in range(13))
    (folder / "positions.csv").write_text("file,distance_m\n" + "".join(rows))
    return folder


@pytest.fixture
def record(tmp_path):
    """Record a subject at 6 dioptres. `controls` are sent before the frames of those numbers."""

    def make(mode, frames, controls=None):
        scene = Scene.flat(textures.dead_leaves(), 6.0)
        module = SimulatedModule(scene, ModuleSpec(shape=(144, 256)))
        loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode=mode))
        with Recorder(tmp_path / "run.mcap", loop):
            for number in range(frames):
                if control := (controls or {}).get(number):
                    loop.send(*control)
                if number == frames - 2:
                    module.clock.sleep(2.5 / module.frame_rate)  # which drops a frame
                loop.step()
        return tmp_path / "run.mcap"

    return make


@pytest.fixture
def live(tmp_path):
    """The simulator: a card at 5 dioptres, before a hedge at 0.5."""
    with _serving(tmp_path / "captures") as served:
        yield served


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The same, for tests that change nothing."""
    with _serving(tmp_path_factory.mktemp("live") / "captures", period_s=0.015) as served:
        yield served
