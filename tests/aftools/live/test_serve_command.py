import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from afcore import DeviceError, InputError
from afcore.io.recording import Recording
from afsim import ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi
from aftools.boards import emulated
from aftools.cli.application import app
from aftools.cli.commands import serve
from aftools.live import opening
from aftools.live.session import Session

httpx = pytest.importorskip("httpx")
pytest.importorskip("starlette")
pytest.importorskip("uvicorn")

MANUAL = Path(__file__).parents[3] / "docs" / "live-view.md"
COIL_AT_REST = (512 - 445) / 32
WITHOUT_LINUX = "import sys; sys.modules['linuxpy'] = sys.modules['smbus2'] = None; "


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Run the command in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(serve.gc, "freeze", lambda: None)
    return lambda *args: CliRunner().invoke(
        app, ["serve", "--port", "0", *args], catch_exceptions=False
    )


@contextmanager
def started(folder):
    """The simulator in a process of its own, which cannot load the drivers."""
    code = WITHOUT_LINUX + "from aftools.cli import main; main()"
    command = [sys.executable, "-c", code, "serve", "--camera", "sim", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Open"))
            yield process, re.search(r"http://(127\.0\.0\.1:\d+)/ ", line)[1]
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("curl"), reason="no curl")
def test_the_manuals_requests_work_and_a_kill_finishes_the_recording(tmp_path):
    lines = [line for line in MANUAL.read_text().splitlines() if line.startswith("curl")]
    assert len(lines) > 3
    with started(tmp_path) as (process, address):
        for line in lines:
            line = line.replace("localhost:8000", address).replace("curl", "curl -f --noproxy '*'")
            done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, check=True)
            assert "-o" in line or json.loads(done.stdout)
        with httpx.Client(base_url=f"http://{address}", timeout=300, trust_env=False) as http:
            name = http.post("/api/record", json={"on": True}).json()["name"]
            with http.stream("GET", "/api/stream.mjpg"):
                process.send_signal(signal.SIGTERM)
                errors = process.communicate(timeout=300)[1]
    assert (process.returncode, "Traceback" in errors) == (143, False)
    recording = Recording(tmp_path / "captures" / name)
    assert list(recording) and recording.complete


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, DeviceError, RuntimeError])
def test_every_way_out_parks_the_lens_and_finishes_the_recording(run, monkeypatch, tmp_path, error):
    module = SimulatedModule(Scene.flat(textures.dead_leaves(), 6.0), ModuleSpec(shape=(144, 256)))
    pi, turn, focus = RaspberryPi(module), Session.turn, []

    def record_then_fail(session):
        session.submit(session.recordings.start)
        for _ in range(12):
            turn(session)
        focus.append(module.lens.position)
        raise error()

    monkeypatch.setattr(emulated, "emulated_host", lambda board: pi)
    monkeypatch.setattr(Session, "turn", record_then_fail)
    with suppress(error):
        run("--emulate", "pi5")
    assert focus[0] > 5 and not pi.open_files
    assert module.lens.position == pytest.approx(COIL_AT_REST, abs=0.05)
    recording = Recording(next((tmp_path / "captures").iterdir()))
    assert len(list(recording)) == 12 and recording.complete


def test_without_a_camera_it_is_the_simulator_and_says_so(run, monkeypatch, tmp_path):
    def stop(session):
        print(session.status["source"], session.status["mode"], session.status["travel"])
        raise KeyboardInterrupt

    monkeypatch.setattr(opening, "_has_camera", lambda: False)
    monkeypatch.setattr(Session, "turn", stop)
    result = run("--mode", "manual", "--limits", "2,7")
    assert (result.exit_code, "simulator manual (2.0, 7.0)" in result.stdout) == (0, True)
    assert "so this is the simulator" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("missing.mcap",), "no such file"),
        (("missing",), "missing"),
        (("missing", "--camera", "sim"), "camera's place"),
        (("--camera", "sim", "--lens", "i2c"), "no hardware options"),
        (("--camera", "sim", "--mode", "fast"), "--mode must be"),
        (("--camera", "sim", "--estimator", "best"), "--estimator must be"),
        (("--camera", "sim", "--limits", "20,30"), "outside the lens's travel"),
        (("--camera", "sim", "-o", __file__), "no writable folder"),
        (("--stack", "a"), "give its path"),
    ],
)
def test_bad_options(run, args, words):
    with pytest.raises(InputError, match=words):
        run(*args)


def test_a_camera_that_was_asked_for_must_be_there(run, tmp_path):
    with pytest.raises(DeviceError, match="--camera sim"):
        run("--camera", str(tmp_path / "video0"))


def test_a_port_in_use(run):
    with socket.create_server(("127.0.0.1", 0)) as ours, pytest.raises(InputError, match="in use"):
        run("--port", str(ours.getsockname()[1]))


def test_without_the_extra(run, monkeypatch):
    monkeypatch.setattr("afcore.checks.find_spec", lambda name: None)
    with pytest.raises(InputError, match=re.escape('pip install ".[web]"')):
        run()
