"""Time of `depth` and `bokeh` at 3 MP beside OpenCV's SGBM, and the commands' memory at 12 MP."""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from afcore.imaging import DualPixelPair, bokeh, depth
from afcore.imaging.planes import Pixels
from afcore.io.pictures import read_pair, write_picture
from afmodels import PairNetwork
from aftools.common.captures import DATA
from trials.costs import cost_of

CANON = DATA / "canon-r6" / "casual" / "iphone" / "003"


def enlarged_canon(size: tuple[int, int]) -> list[Pixels]:
    """We have no large colour pair."""
    views = read_pair(CANON / "l.png", CANON / "r.png")
    return [cv2.resize(view, size, interpolation=cv2.INTER_CUBIC) for view in views]


def cpu_seconds(job: Callable[[], object]) -> float:
    """The median of three runs, after one to warm up."""
    times = []
    for _ in range(4):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return float(np.median(times[1:]))


def in_process(name: str, prepare: Callable[[], DualPixelPair]) -> None:
    pair, network = prepare(), PairNetwork()
    matcher = cv2.StereoSGBM.create(-16, 32, 7, 8 * 49, 32 * 49)
    peer = cpu_seconds(partial(matcher.compute, *map(pair.displayed, pair.grey())))
    jobs: dict[str, Callable[[], object]] = {
        "depth": lambda: depth(prepare()),
        "depth by the network": lambda: depth(prepare(), network),
        "bokeh, with its depth": lambda: bokeh(prepare(), (0.72, 0.7)),
    }
    for label, job in jobs.items():
        seconds = cpu_seconds(job)
        print(f"{name}, {label}: {seconds:.2f} s, {seconds / peer:.1f} times SGBM's", flush=True)


def commands() -> None:
    with tempfile.TemporaryDirectory() as name:
        for side, view in zip("lr", enlarged_canon((4240, 2832)), strict=True):
            write_picture(Path(name) / f"{side}.tif", view)
        for words in ("depth --preview p.jpg", "depth --method network", "bokeh --focus 0.72,0.7"):
            command = [
                sys.executable,
                "-m",
                "aftools",
                *words.split(),
                "l.tif",
                "r.tif",
                "-o",
                "o.tif",
            ]
            cost = cost_of(command, Path(name))
            print(f"12 MP colour, afcore {words}: {cost.cpu_s:.1f} CPU s, {cost.peak_mb:.0f} MB")


def main() -> None:
    cv2.setNumThreads(1)
    raw = read_pair(DATA / "pixel4" / "011_left.png", DATA / "pixel4" / "011_right.png")
    left, right = enlarged_canon((2128, 1416))
    in_process("3 MP raw", lambda: DualPixelPair(raw[0], raw[1], black_level=1024))
    in_process("3 MP colour", lambda: DualPixelPair(left, right))
    commands()


if __name__ == "__main__":
    main()
