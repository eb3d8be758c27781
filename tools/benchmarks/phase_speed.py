"""`measure_phase` and a whole `step` beside OpenCV's matchTemplate. Exits 1 on a miss."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from afcore import Autofocus, FocusLoop, Frame, State, measure_phase
from afcore.frame import Floats, Pixels
from afcore.io.pictures import read_pair
from afcore.window import WHOLE_FRAME
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures
from aftools.common.captures import DATA
from trials.costs import cost_of

_GRID, _SEARCH_PX, _TARGET_RATIO = (12, 16), 16, 30
_SEARCHES, _REPEATS, _TURNS = 4, 12, 6
_MOST_STATISTICS_MS = 0.5
_FULL_HD: tuple[int, int] = (1080, 1920)

_FIRST_DECISION = """
import numpy as np
from afcore import Autofocus, CameraProfile, Frame
view = np.resize(np.arange(1021, dtype=np.uint16), (1080, 1920))
af = Autofocus(CameraProfile(disparity_per_dioptre=1.35), mode="continuous")
af.step(Frame(index=0, timestamp_ns=0, lens_position=1.0, left=view, right=view))
"""


def cpu_ms(job: Callable[[], object]) -> float:
    """The CPU time of one run."""
    started = time.process_time()
    job()
    return 1000 * (time.process_time() - started)


def opencv_job(left: Pixels, right: Pixels) -> Callable[[], object]:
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
    return lambda: [cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED) for pair in pairs]


def phase_ms(left: Pixels, right: Pixels) -> Floats:
    """[median or least, job]: ours, ours on the pair turned to a vertical split, and OpenCV's.

    They take turns, so that other work on the machine slows all alike.
    """
    turned = left.T.copy(), right.T.copy()
    jobs: tuple[tuple[Callable[[], object], int], ...] = (
        (partial(measure_phase, left, right), 10),
        (partial(measure_phase, *turned, _GRID[::-1], split="vertical"), 10),
        (opencv_job(left, right), 2),
    )
    times: list[list[float]] = [[], [], []]
    for _ in range(_TURNS):
        for (job, repeats), found in zip(jobs, times, strict=True):
            found.extend(cpu_ms(job) for _ in range(repeats))
    return np.array([np.percentile(found, (50, 0)) for found in times]).T


def module_of(shape: tuple[int, int], outputs: Output, seed: int) -> SimulatedModule:
    """A random unit looking at a procedural scene."""
    rng = np.random.default_rng(seed)
    scene = Scene.flat(textures.still_life(seed, (540, 960)), rng.uniform(1, 11))
    spec = ModuleSpec(shape=shape, outputs=outputs).random_unit(rng)
    return SimulatedModule(scene, spec, seed, rng.uniform(0, 12))


def step_times_ms(outputs: Output, mode: str) -> tuple[list[float], list[float]]:
    """With the default window and the whole frame's. Runs are replayed, without their rendering."""
    times: tuple[list[float], list[float]] = [], []
    for seed in range(_SEARCHES if mode == "auto" else 2):
        for window, found in zip((None, WHOLE_FRAME), times, strict=True):
            module = module_of(_FULL_HD, outputs, seed)
            af = Autofocus(module.profile, mode=mode, window=window)
            loop = FocusLoop(module.camera, module.lens, af)
            loop.send("trigger")
            frames: list[Frame] = []
            for step in loop:
                frames.append(step.frame)
                ended = step.decision.state is not State.SCANNING
                if ended if mode == "auto" else len(frames) == 20:
                    break
            for _ in range(_REPEATS):
                af.memory = Autofocus(module.profile, mode=mode).memory
                af.trigger()
                found.extend(cpu_ms(partial(af.step, frame)) for frame in frames)
    return times


def pair_of(shape: tuple[int, int]) -> tuple[Pixels, Pixels]:
    """A simulated pair of that size."""
    frame = module_of(shape, Output.PAIR, 100).camera.read()
    assert frame.left is not None and frame.right is not None
    return frame.left.copy(), frame.right.copy()


def pixel_4_pairs() -> list[tuple[Pixels, Pixels]]:
    """The whole raw pairs of Xin et al. (2021), if they are there."""
    lefts = sorted((DATA / "pixel4").glob("*_left.png"))
    return [read_pair(path, path.with_name(path.name.replace("left", "right"))) for path in lefts]


def main() -> None:
    """Print each timing with its ratio to OpenCV's in the same run."""
    cv2.setNumThreads(1)
    ratios = []

    def report(title: str, ours_ms: float, peer_ms: float, is_target: bool = False) -> None:
        print(
            f"{title:52} {ours_ms:7.2f} ms   OpenCV {peer_ms:6.1f} ms   {peer_ms / ours_ms:5.1f}x"
        )
        ratios.extend([peer_ms / ours_ms] * is_target)

    def report_phase(title: str, pairs: list[tuple[Pixels, Pixels]], is_target: bool) -> float:
        median, least = np.median([phase_ms(*pair) for pair in pairs], axis=0)
        size = "{1}x{0}".format(*pairs[0][0].shape)
        for job, name in enumerate((f"measure_phase, {title} {size}", "  split vertically")):
            report(name, median[job], median[2], is_target)
            report("    the quickest runs", least[job], least[2])
        return float(median[2])

    if real := pixel_4_pairs():
        report_phase("Pixel 4", real, True)
    for shape in ((480, 640), (3000, 4000), _FULL_HD):
        peer = report_phase("simulated", [pair_of(shape)], False)

    for title, outputs, mode in (
        ("pair, searching", Output.PAIR, "auto"),
        ("pair, continuous", Output.PAIR, "continuous"),
        ("plain image, searching", Output.IMAGE, "auto"),
    ):
        usual, whole = step_times_ms(outputs, mode)
        for window, times in (("default window", usual), ("whole frame", whole)):
            median, p99 = np.percentile(times, (50, 99))
            is_target = times is whole and outputs is Output.PAIR
            report(f"step, {title}, {window}: median", median, peer, is_target)
            report("  p99", p99, peer)

    median, p99 = np.percentile(step_times_ms(Output.PHASE | Output.CONTRAST, "auto")[0], (50, 99))
    print(f"step, a Pi's statistics, searching: median {median:.2f} ms, p99 {p99:.2f} ms")

    start = [sys.executable, "-c", _FIRST_DECISION]
    start_s = statistics.median(cost_of(start, Path.cwd()).cpu_s for _ in range(3))
    print(f"process start to first decision, and exit: {start_s:.2f} s")
    sys.exit(min(ratios) < _TARGET_RATIO or start_s > 1 or p99 > _MOST_STATISTICS_MS)


if __name__ == "__main__":
    main()
