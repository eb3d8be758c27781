"""Recording and replay at 640x480: what recording costs the loop, and replay against real time."""

import math
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore import Autofocus, FocusLoop
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.replay import Replay
from afcore.stack_camera import PERIOD_NS, StackCamera, fit_to_stack
from afsim import ModuleSpec, Scene, SimulatedModule, textures

SHAPE = (480, 640)
FRAMES = 900
TRIGGER_EVERY = 15
TARGET = 10.0
_POSITIONS = np.linspace(2, 8, 31).tolist()


def render_sweep() -> tuple[SimulatedModule, list[tuple[np.ndarray, ...]]]:
    """A stack to record from, since the simulator would take most of the time at this size."""
    module = SimulatedModule(
        Scene.flat(textures.dead_leaves(5, SHAPE), 5.0), ModuleSpec(shape=SHAPE)
    )
    views: list[tuple[np.ndarray, ...]] = []
    for position in _POSITIONS:
        module.lens.move(position)
        frame = [module.camera.read() for _ in range(2)][-1]
        assert frame.left is not None and frame.right is not None
        views.append((frame.left, frame.right))
    return module, views


def record(
    path: Path, module: SimulatedModule, views: list[tuple[np.ndarray, ...]], count: int
) -> float:
    """Record a camera that never rests: its subject sways, and it is retriggered twice a second.

    Returns the median time in ms that the recorder took from the loop.
    """
    profile, positions = fit_to_stack(module.profile, _POSITIONS, measured=True)
    camera = StackCamera(positions, lambda number: views[number][:count])
    loop = FocusLoop(camera, camera.lens, Autofocus(profile, mode="continuous"))
    marks = []
    loop.observers.append(lambda _: marks.append(time.thread_time()))
    with Recorder(path, loop, max_bytes=2**31):
        loop.observers.append(lambda _: marks.append(time.thread_time()))
        for index in range(FRAMES):
            if index % TRIGGER_EVERY == 0:
                loop.send("trigger")
            frame = camera.read()
            shown = views[
                np.clip(camera.shown + round(6 * math.sin(index / 40)), 0, len(views) - 1)
            ]
            pixels = {"left": shown[0], "right": shown[1]} if count == 2 else {"image": shown[0]}
            loop.answer(replace(frame, **pixels))
    return float(1e3 * np.median(np.diff(marks)[::2]))


def main() -> int:
    """Print a line for each kind of frame. Exits 1 if a whole replay misses the target."""
    module, views = render_sweep()
    duration_s, slowest = FRAMES * PERIOD_NS / 1e9, math.inf
    print(f"{duration_s:.0f} s at 30 fps, 640x480 uint16; the target is {TARGET:g}x real time")
    for name, count in (("dual-pixel pairs", 2), ("plain pictures", 1)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "run.mcap"
            cost_ms = record(path, module, views, count)
            started = time.perf_counter()
            exact = Replay(Recording(path)).run().exact
            inside = duration_s / (time.perf_counter() - started)
            started = time.perf_counter()
            command = [sys.executable, "-m", "aftools", "replay", str(path), "--check"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            whole = duration_s / (time.perf_counter() - started)
            print(
                f"{name}: replay {inside:.0f}x in-process, {whole:.0f}x as a whole command, "
                f"{'exact' if exact else 'NOT exact'}; recording takes {cost_ms:.2f} ms a frame "
                f"from the loop and writes {path.stat().st_size / duration_s / 1e6:.0f} MB/s"
            )
            slowest = min(slowest, whole if exact else 0)
    return int(slowest < TARGET)


if __name__ == "__main__":
    sys.exit(main())
