import configparser
import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from importlib.resources import files

import numpy as np
import pytest
from typer.testing import CliRunner

from afcore import DeviceError, InputError
from afcore.io.pictures import list_pages
from afdrivers.host import Host
from afsim import Layer, ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators.bus_pirate import BusPirateEmulator
from afsim.emulators.coil_chips import CHIP_EMULATORS
from afsim.emulators.linux import BRIDGE_READY, FOCUS_ABSOLUTE, EmulatedHost
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.video_devices import Webcam
from aftools.boards import bracket, capturing, emulated
from aftools.boards.diagnosis import diagnose
from aftools.boards.opening import open_from_options
from aftools.boards.options import Devices
from aftools.cli.application import app

SHAPE = (144, 256)


def module_for(scene=None, **spec):
    scene = scene or Scene.flat(textures.dead_leaves(), 6.0)
    return SimulatedModule(scene, ModuleSpec(shape=SHAPE, **spec))


@pytest.fixture
def afcore(monkeypatch, tmp_path):
    """Run a command in this process, on a given machine."""
    monkeypatch.chdir(tmp_path)

    def run(host, *args):
        monkeypatch.setattr(emulated, "emulated_host", lambda board: host)
        return CliRunner().invoke(app, [*args, "--emulate", "pi5"], catch_exceptions=False)

    return run


@pytest.mark.parametrize("board", emulated.BOARDS)
def test_run_focuses_each_emulated_board(board):
    result = CliRunner().invoke(app, ["run", "--emulate", board, "--mode", "auto", "--json"])
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["state"], summary["lens_path"]) == (0, "focused", "v4l2")
    assert 4.8 < summary["lens_position"] < 7.2


def test_run_says_what_it_chose_and_records(afcore):
    result = afcore(RaspberryPi(module_for()), "run", "--frames", "20", "--record", "run.mcap")
    assert "camera path sensor" in result.stderr
    assert "lens path v4l2" in result.stderr
    assert "focused" in result.stdout.splitlines()[-1]
    assert "30.0 fps" in result.stdout
    assert "recorded 20 frames" in result.stderr
    assert CliRunner().invoke(app, ["replay", "run.mcap"]).exit_code == 0


def test_run_succeeds_when_the_lens_starts_in_focus():
    close = ["--limits", "5.95,6.05", "--window", "0.47,0.45,0.06,0.1"]
    args = ["run", "--emulate", "dual-pixel", "--mode", "auto", "--json", *close]
    result = CliRunner().invoke(app, args)
    assert result.exit_code == 0
    assert json.loads(result.stdout)["frames_to_focus"] <= 4, "one move shows that phase answers"


@pytest.mark.parametrize("command", [("run", "--mode", "auto"), ("capture", "-o", "wall.jpg")])
def test_a_blank_wall_exits_1_with_no_picture(afcore, tmp_path, command):
    pi = RaspberryPi(module_for(Scene.flat(np.ones(SHAPE), 4.0)))
    assert afcore(pi, *command).exit_code == 1
    assert not list(tmp_path.iterdir())
    assert not pi.open_files


def test_sigterm_parks_the_lens():
    program = (
        "import atexit, sys\n"
        "from aftools import cli\n"
        "from aftools.boards import emulated\n"
        "pi = emulated.emulated_host('pi5')\n"
        "emulated.emulated_host = lambda board: pi\n"
        "atexit.register(lambda: print(pi.chip.writes[-1].hex(), pi.open_files))\n"
        "sys.argv = ['afcore', 'run', '--camera', 'sim']\n"
        "cli.main()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert "scanning" in process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        output, errors = process.communicate(timeout=300)
    unit = configparser.ConfigParser(strict=False)
    unit.read_string((files("afdrivers") / "system" / "afcore.service").read_text())
    assert process.returncode == int(unit["Service"]["SuccessExitStatus"])
    assert output.splitlines()[-1] == "030200 []"  # code 512, and nothing left open
    assert "Traceback" not in errors


def test_capture_writes_a_sharp_picture_with_its_position(afcore):
    pi = RaspberryPi(module_for())
    summary = json.loads(afcore(pi, "capture", "-o", "photo.PNG", "--json").stdout)
    (page,) = list_pages("photo.PNG")
    assert summary["camera_path"] == "picamera2"
    assert page.lens_position == pytest.approx(summary["files"][0]["lens_position"], abs=1e-3)
    assert abs(pi.module.defocus()) < 0.3


@pytest.mark.parametrize(
    "options", [("--camera", "sensor"), ("--lens", "i2c"), ("--lens", "lens-position")]
)
@pytest.mark.parametrize(
    ("frame_rate", "extra_latency", "write_s"),
    [(30, 0, 0.4), (4, 0, 0.4), (30, 0.5, 0.0), (30, 1, 0.415), (4, 1, 0.37)],
)
def test_a_bracket_keeps_only_settled_frames(
    afcore, monkeypatch, options, frame_rate, extra_latency, write_s
):
    pi, errors = RaspberryPi(module_for(extra_latency_frames=extra_latency)), []
    pi.module.frame_rate = frame_rate

    def write(path, picture, lens_position):
        errors.append(lens_position - pi.module.true_focus)
        pi.clock.sleep(write_s)  # a slow card

    monkeypatch.setattr(capturing, "write_picture", write)
    afcore(pi, "capture", "--range", "2,11", "--step", "3", *options)
    assert len(errors) == 4
    assert max(map(abs, errors)) < 0.06


@pytest.mark.parametrize("camera", ["sensor", "picamera2"])
def test_a_bracket_covers_the_subject_and_not_its_background(afcore, tmp_path, camera):
    lean = np.linspace(-1.5, 1.5, SHAPE[1]) * np.ones((SHAPE[0], 1))
    alpha = (lean < 0.75).astype(float)
    subject = Layer(textures.dead_leaves(1, SHAPE), 8.0, alpha, relief=lean)
    pi = RaspberryPi(module_for(Scene((Layer(textures.dead_leaves(2), 1.0), subject))))
    afcore(pi, "capture", "--bracket", "-o", "stack", "--window", "0,0,1,1", "--camera", camera)
    positions = [list_pages(path)[0].lens_position for path in sorted(tmp_path.glob("stack/*"))]
    assert 6.2 < positions[0] < 7.0
    assert 8.3 < positions[-1] < 9.1
    assert 0.2 < min(np.diff(positions)) <= max(np.diff(positions)) < 0.45
    with pytest.raises(InputError, match="earlier bracket"):
        afcore(pi, "capture", "--bracket", "-o", "stack")


def test_a_coarse_lens_gives_no_duplicate_frames(afcore):
    result = afcore(Webcam(module_for()), "capture", "--range", "5,5.4", "--step", "0.02", "--json")
    positions = [file["lens_position"] for file in json.loads(result.stdout)["files"]]
    assert positions == pytest.approx([5.0, 5.2, 5.4])


def test_plain_tiles_have_no_depth():
    rng, positions = np.random.default_rng(0), np.linspace(0, 12, 40)
    contrast = rng.normal(0, 0.02, (40, 500))
    contrast[:, 0] += 1 / (1 + (positions - 7.1) ** 2)
    assert bracket.peak_positions(positions, contrast) == pytest.approx([7.1], abs=0.15)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("capture", "-o", "photo.bmp"), "name it .jpg"),
        (("capture", "-o", "missing/photo.jpg"), "folder does not exist"),
        (("capture", "--step", "1"), "needs --bracket"),
        (("capture", "--range", "9,3"), "low to high"),
        (("capture", "--range", "0,40"), "within the lens's travel"),
        (("capture", "--range", "0,12", "--step", "0.01"), "limit is 200"),
        (("run", "--limits", "near"), "FAR,NEAR"),
        (("run", "--mode", "manual"), "continuous or auto"),
        (("run", "--lens", "optotune"), "needs a real camera and a port"),
    ],
)
def test_bad_options_are_named(afcore, args, message):
    pi = RaspberryPi(module_for())
    with pytest.raises(InputError, match=message):
        afcore(pi, *args)
    assert not pi.open_files


@pytest.mark.skipif(bool(Host().nodes("video")), reason="this machine has a video node")
def test_doctor_without_a_camera_says_so_and_exits_2(afcore_command):
    result = afcore_command("doctor", "--json")
    assert (result.returncode, result.stderr) == (2, "afcore: no camera found\n")
    assert json.loads(result.stdout)["ready"] is False


def test_doctor_on_a_sound_board_finds_nothing_to_fix_and_moves_nothing(afcore):
    pi = RaspberryPi(module_for())
    assert "fix: run `afcore bridge build`" in afcore(pi, "doctor").stdout
    pi.bridge = BRIDGE_READY
    assert {line.split()[0] for line in afcore(pi, "doctor").stdout.splitlines()} == {"found"}
    assert not pi.chip.writes
    with pytest.raises(DeviceError, match="no camera found"):
        afcore(EmulatedHost(), "doctor")


@pytest.mark.parametrize(
    ("spoil", "fix", "usable"),
    [
        (lambda pi: pi.devices.pop("/dev/i2c-10"), "modprobe i2c-dev", True),
        (lambda pi: setattr(pi.devices["/dev/i2c-10"], "permitted", False), "-aG i2c", True),
        (lambda pi: None, "afcore bridge build", True),
        (lambda pi: setattr(pi.heap, "permitted", False), "-aG video", True),
        (lambda pi: setattr(pi, "picamera2", None), "apt install", True),
        (lambda pi: pi.picamera2.Picamera2(), "fuser", True),
        (lambda pi: setattr(pi.graph, "permitted", False), "-aG video", False),
        (lambda pi: setattr(pi.lens_driver, "permitted", False), "-aG video", False),
    ],
)
def test_doctor_names_the_fix(spoil, fix, usable):
    pi = RaspberryPi(module_for())
    spoil(pi)
    findings, problem = diagnose(pi)
    assert any(fix in (finding.fix or "") for finding in findings)
    assert (problem is None) == usable


def test_doctor_sees_a_headless_opencv_that_hides_the_systems(monkeypatch, tmp_path):
    (tmp_path / "cv2.py").touch()
    pi = RaspberryPi(module_for(), bridge=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert "uninstall opencv-python-headless" in diagnose(pi).findings[-1].fix


def test_doctor_on_cameras_without_a_lens():
    findings, problem = diagnose(RaspberryPi(module_for(), 5, "imx519", bare_chip="ak7375"))
    assert "dtoverlay=imx519,vcm" in findings[-1].fix
    webcam = Webcam(module_for())
    del webcam.node.controls[FOCUS_ABSOLUTE]
    assert problem == diagnose(webcam).problem == "no camera here can be focused yet"


@pytest.mark.parametrize("hold", [False, True])
def test_a_lens_behind_a_bus_pirate_is_closed_before_its_bridge(hold):
    chip, host = CHIP_EMULATORS["dw9807"](), RaspberryPi(module_for())
    with BusPirateEmulator({0x0C: chip}) as pirate, ExitStack() as stack:
        lens = f"bus-pirate:{pirate.port}"
        devices = Devices("auto", lens, None, None, None, None, None, hold, None)
        open_from_options(stack, devices, host=host).lens.move(10)
        moved = chip.code
        stack.close()
        assert (chip.code == moved) == hold
