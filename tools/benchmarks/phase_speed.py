"""`measure_phase` and a whole `step` beside OpenCV's matchTemplate. Exits 1 on a miss."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from afcore import Autofocus, FocusLoop, Frame, State, measure_phase
from afcore.frame import Pixels
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures

_GRID, _SEARCH_PX, _TARGET_RATIO = (12, 16), 16, 10
_SEARCHES, _REPEATS = 8, 12
_FULL_HD: tuple[int, int] = (1080, 1920)

_FIRST_DECISION = """
import numpy as np
from afcore import Autofocus, CameraProfile, Frame
view = np.resize(np.arange(1021, dtype=np.uint16), (1080, 1920))
af = Autofocus(CameraProfile(disparity_per_dioptre=1.35), mode="continuous")
af.step(Frame(index=0, timestamp_ns=0, lens_position=1.0, left=view, right=view))
"""


def median_ms(job: Callable[[], object], repeats: int) -> float:
    """The median wall time of a job, after one run to warm it."""
    job()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def opencv_ms(left: Pixels, right: Pixels) -> float:
    """matchTemplate on each tile, not counting the conversion to float, padding or peak finding."""
    height, width = left.shape[0] // _GRID[0], left.shape[1] // _GRID[1]
    padded = np.pad(right, ((0, 0), (_SEARCH_PX, _SEARCH_PX)), "reflect").astype(np.float32)
    floats = left.astype(np.float32)
    pairs = [
        (
            padded[y : y + height, x : x + width + 2 * _SEARCH_PX],
            floats[y : y + height, x : x + width],
        )
        for y in range(0, height * _GRID[0], height)
        for x in range(0, width * _GRID[1], width)
    ]
    return median_ms(lambda: [cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED) for pair in pairs], 9)


def module_of(shape: tuple[int, int], outputs: Output, seed: int) -> SimulatedModule:
    """A random unit looking at a procedural scene."""
    rng = np.random.default_rng(seed)
    scene = Scene.flat(textures.still_life(seed, (540, 960)), rng.uniform(1, 11))
    spec = ModuleSpec(shape=shape, outputs=outputs).random_unit(rng)
    return SimulatedModule(scene, spec, seed, rng.uniform(0, 12))


def step_times_ms(outputs: Output, mode: str) -> list[float]:
    """Closed-loop runs are kept and replayed, so that rendering is not between the steps."""
    times = []
    for seed in range(_SEARCHES if mode == "auto" else 2):
        module = module_of(_FULL_HD, outputs, seed)
        loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode=mode))
        loop.send("trigger")
        frames: list[Frame] = []
        for step in loop:
            frames.append(step.frame)
            if step.decision.state is not State.SCANNING if mode == "auto" else len(frames) == 20:
                break
        af = Autofocus(module.profile, mode=mode)
        af.step(frames[0])
        for _ in range(_REPEATS):
            af.memory = Autofocus(module.profile, mode=mode).memory
            af.trigger()
            for frame in frames:
                started = time.perf_counter()
                af.step(frame)
                times.append(1000 * (time.perf_counter() - started))
    return times


def pair_of(shape: tuple[int, int]) -> tuple[Pixels, Pixels]:
    """A simulated pair of that size."""
    frame = module_of(shape, Output.PAIR, 100).camera.read()
    assert frame.left is not None and frame.right is not None
    return frame.left.copy(), frame.right.copy()


def main() -> None:
    """Print each timing with its ratio to OpenCV's in the same run."""
    cv2.setNumThreads(1)
    ratios = []

    def report(title: str, ours_ms: float, peer_ms: float, is_target: bool = False) -> None:
        print(
            f"{title:44} {ours_ms:7.2f} ms   OpenCV {peer_ms:6.1f} ms   {peer_ms / ours_ms:5.1f}x"
        )
        ratios.extend([peer_ms / ours_ms] * is_target)

    for shape in ((480, 640), (3000, 4000), _FULL_HD):
        left, right = pair_of(shape)
        ours, peer = median_ms(partial(measure_phase, left, right), 60), opencv_ms(left, right)
        report(f"measure_phase {shape[1]}x{shape[0]}", ours, peer, shape == _FULL_HD)
    turned = left.T.copy(), right.T.copy()
    vertical = median_ms(lambda: measure_phase(*turned, _GRID[::-1], split="vertical"), 60)
    report("measure_phase 1080x1920, vertical split", vertical, peer, True)

    for title, outputs, mode in (
        ("pair, searching", Output.PAIR, "auto"),
        ("pair, continuous", Output.PAIR, "continuous"),
        ("plain image, searching", Output.IMAGE, "auto"),
    ):
        median, p99 = np.percentile(step_times_ms(outputs, mode), (50, 99))
        report(f"step, {title}: median", median, peer)
        report(f"step, {title}: p99", p99, peer, outputs is Output.PAIR)

    start_ms = median_ms(
        lambda: subprocess.run([sys.executable, "-c", _FIRST_DECISION], check=True), 5
    )
    print(f"process start to first decision, and exit    {start_ms:7.0f} ms")
    sys.exit(min(ratios) < _TARGET_RATIO or start_ms > 1000)


if __name__ == "__main__":
    main()
