"""`afcore attach` and `afcore bridge build`, as processes, with the real loader."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

AFCORE = [sys.executable, "-m", "aftools"]
STAND_IN = str(Path(__file__).parent / "stand_in")
FOCUS = """
cameras = [Camera(subject).start(AfMode=CONTINUOUS) for subject in (3, 8)]
while [camera.frame().state for camera in cameras] != [FOCUSED] * 2:
    time.sleep(0.03)
print(*(round(camera.lens) for camera in cameras), flush=True)
"""


def program(code):
    imports = f"import signal, sys, time; sys.path.insert(0, {STAND_IN!r}); from camera import *\n"
    return ["--", sys.executable, "-c", imports + code]


def afcore(*arguments, **options):
    command = [*AFCORE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def start(*arguments, **options):
    return subprocess.Popen([*AFCORE, *arguments], stdout=subprocess.PIPE, text=True, **options)


def test_two_cameras_focus_and_each_recording_replays(libcamera, tmp_path):
    done = afcore("attach", "--deadline", 9999, "--record", tmp_path / "a.mcap", *program(FOCUS))
    assert (done.returncode, done.stdout) == (0, "3 8\n"), done.stderr
    for name in ("a.mcap", "a-2.mcap"):
        replayed = afcore("replay", tmp_path / name, "--json")
        assert (replayed.returncode, json.loads(replayed.stdout)["state"]) == (0, "focused")


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -SEGV $$", -signal.SIGSEGV)])
def test_the_programs_streams_and_status_pass_through(libcamera, tmp_path, script, status):
    done = afcore("attach", "--", "sh", "-c", f"cat; {script}", input="frames", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (status, "frames", "")


def test_a_program_that_opens_no_camera_is_pointed_out(libcamera):
    assert "no camera used afcore" in afcore("attach", "--", "true").stderr


COUNT_SIGNALS = """
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := {2, 10, 15})
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != 15:
    print(int(number), flush=True)
sys.exit(3)
"""


def test_each_signal_arrives_once_whether_sent_or_typed(libcamera):
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", *AFCORE, "attach", "--", sys.executable, "-c"]
    command.append("import signal, sys" + COUNT_SIGNALS)
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout.readline() == "ready\n"
        for number in (signal.SIGUSR1, signal.SIGINT):
            running.send_signal(number)
            assert running.stdout.readline() == f"{int(number)}\n"
        os.write(keyboard, b"\x03")
        assert running.stdout.readline() == "2\n"
        running.terminate()
        assert (running.stdout.read(), running.wait()) == ("", 3)
    os.close(keyboard)
    os.close(terminal)


def test_the_camera_outlives_a_killed_afcore(libcamera, tmp_path):
    after = (
        "input(); print({cameras[0].frame()[:2] for _ in range(9)} == {(cameras[0].codes[-9], 3)})"
    )
    options = {"stdin": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with start("attach", "--deadline", "9999", *program(FOCUS + after), **options) as running:
        assert running.stdout.readline() == "3 8\n"
        running.kill()
        running.wait()
        assert running.communicate("\n")[0] == "True\n"


def test_a_changed_libcamera_is_refused_until_the_bridge_is_built_again(own_libcamera):
    with (own_libcamera / "ipa/ipa_rpi_vc4.so").open("ab") as module:
        module.write(b"upgraded")
    which = program("print(Camera().is_stock)")
    refused = afcore("attach", *which)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "libcamera has changed" in refused.stderr
    assert "afcore bridge build" in refused.stderr
    assert "fix: run `afcore bridge build`" in afcore("doctor").stdout
    assert afcore("attach", "--or-stock", *which).stdout == "True\n"
    assert afcore("bridge", "build", "--source", own_libcamera / "source").returncode == 0
    assert afcore("attach", *which).stdout == "False\n"
    assert len(list((own_libcamera / "bridge").iterdir())) == 3


def test_a_libcamera_that_changes_under_a_running_program_gets_no_plugin(own_libcamera):
    module = str(own_libcamera / "ipa/ipa_rpi_vc4.so")
    done = afcore("attach", *program(f"os.utime({module!r}, (9, 9)); print(Camera().is_stock)"))
    assert done.stdout == "True\n"
    assert "libcamera's own autofocus runs" in done.stderr


def test_the_loader_leaves_a_programs_own_library_path_alone(libcamera, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "own.cpp").write_text(
        '#include <dlfcn.h>\nint main() { return !dlopen("x.so", 1); }'
    )
    for build in ("-shared -fPIC -o lib/x.so", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib -o own"):
        subprocess.run(["g++", "own.cpp", *build.split()], cwd=tmp_path, check=True)
    assert afcore("attach", "--", tmp_path / "own").returncode == 0


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--profile", "absent.toml"], "absent.toml"),
        (["--strategy", "luck"], "strategy"),
        (["--deadline", "0"], "deadline"),
        (["--record", "absent/run.mcap"], "absent"),
        (["--record", "video.h264"], "not a recording"),
        (["--", "no-such-program"], "no-such-program"),
    ],
)
def test_bad_input_is_refused_before_the_program_starts(libcamera, tmp_path, options, named):
    (tmp_path / "video.h264").write_text("frames")
    done = afcore("attach", *options, "--", "echo", "started", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert named in done.stderr
