"""No command opens a connection that it was not asked to.

strace lists every attempt, those of compiled libraries and workers too, and fails each one, so
that nothing leaves the machine even if this test does not pass.
"""

import os
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from afcore.io.pictures import write_picture
from afsim import Scene, SimulatedModule, textures

SENDING = "connect,sendto,sendmsg,sendmmsg"
RUN_EACH = """
import builtins, sys
from aftools import cli

def print_and_stop_serving(*words, show=print, **options):
    show(*words, **options)
    if words and "Ctrl-C stops" in str(words[0]):
        raise KeyboardInterrupt

if __name__ == "__main__":
    builtins.print = print_and_stop_serving
    for command in sys.argv[1:]:
        sys.argv = ["afcore", *command.split()]
        try:
            cli.main()
        except SystemExit as done:
            assert done.code in (None, 0, 1), command
"""
COMMANDS = {
    (): [
        "demo --json --estimator mobilenet --record run.mcap",
        "replay run.mcap",
        "replay stacks/a",
        "phase l.png r.png -o phase.png",
        "fuse stacks/a -o fused.png --method network",
        "depth l.png r.png -o depth.tif",
        "bokeh l.png r.png -o bokeh.png",
        "deblur l.png r.png -o sharp.tif",
        "dereflect l.png r.png -o clear.tif",
        "assist depth l.png r.png -o stereo.npz",
        "eval stacks --jobs 2 --patches 1 --problem single-slice --html eval.html",
        "simulate -o set --scenes 1 --size 128x128",
        "run --emulate pi5 --frames 20",
        "capture --emulate pi5 -o photo.jpg",
        "doctor --emulate pi5",
        "hil --rig sim --units 1 --calibrate --export h,bin,json -o lot",
        "yield lot --html yield.html",
        "export camera-module-3 -o module.json",
        "calibrate stacks/a",
        "export calibration.toml -o unit.bin",
        "hil --rig sim --units 2 --test phase_polarity -o lot",
        "yield lot",
    ],
    ("starlette", "uvicorn"): ["serve --camera sim --port 0"],
    ("torch", "onnx", "optiland"): [
        "train -o model.onnx --steps 1 --batch 4 --exposures 12 --patches 1",
        "lens show triplet.zmx",
    ],
}


def attempts(folder, *command):
    """The internet addresses that a command tries, with nothing set for it in the environment."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs strace")
    log = folder / "strace.log"
    tracer = ["strace", "-f", "--seccomp-bpf", "-o", log, "-e", f"trace={SENDING}"]
    tracer += ["-e", f"inject={SENDING}:error=ENETUNREACH"]
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    env["XDG_CACHE_HOME"] = str(folder / "cache")
    done = subprocess.run(
        [*tracer, *command], cwd=folder, env=env, capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return [line for line in log.read_text().splitlines() if "AF_INET" in line]


@pytest.fixture
def inputs(tmp_path):
    module = SimulatedModule(Scene.flat(textures.dead_leaves(1), 3.0))
    for number, position in enumerate(np.linspace(1, 5, 9).tolist()):
        module.lens.move(position)
        frame = [module.camera.read() for _ in range(4)][-1]
        for side, view in (("l", frame.left), ("r", frame.right)):
            write_picture(tmp_path / f"{side}.png", view[:128, :160])
            for stack in "ab":
                (folder := tmp_path / "stacks" / stack).mkdir(parents=True, exist_ok=True)
                write_picture(folder / f"{number}_{side}.png", view, lens_position=position)
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "triplet.zmx", tmp_path)
    (tmp_path / "run_each.py").write_text(RUN_EACH)
    return tmp_path


def test_an_attempt_is_seen_and_stopped(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as own:
        code = f"import socket; assert socket.socket().connect_ex({own.getsockname()})"
        assert len(attempts(tmp_path, sys.executable, "-c", code)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("extras", COMMANDS, ids=lambda extras: "+".join(extras) or "core")
def test_no_command_connects(inputs, extras):
    if not all(map(find_spec, extras)):
        pytest.skip(f"needs {extras}")
    assert attempts(inputs, sys.executable, "run_each.py", *COMMANDS[extras]) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("fuse stacks/a -o a.png --method network", ["telemetry disabled: 1"]),
        ("eval stacks/a --method gradient_energy --jobs 1", []),
    ],
)
def test_onnxruntime_loads_only_for_a_model_and_without_telemetry(inputs, command, printed):
    """Its uploads are batched, so a short run may not show them. A stand-in shows the setting."""
    (inputs / "onnxruntime.py").write_text(
        "import os\n"
        "print('telemetry disabled:', os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True)\n"
        "os._exit(0)\n"
    )
    env = os.environ | {"ORT_DISABLE_TELEMETRY": "0", "XDG_CACHE_HOME": str(inputs / "cache")}
    words = [sys.executable, "run_each.py", command]
    done = subprocess.run(words, cwd=inputs, env=env, capture_output=True, text=True, check=True)
    assert [line for line in done.stdout.splitlines() if "telemetry" in line] == printed
