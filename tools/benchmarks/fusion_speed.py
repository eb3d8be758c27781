"""Whole-process time and peak memory of `afcore fuse`, beside the enfuse chain's."""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from afcore.imaging.fusion import fuse
from afcore.io.pictures import read_picture, write_picture
from afcore.io.stack_reader import open_stack
from afmodels.stacking.inference import FusionNetwork
from aftools.common.captures import DATA
from trials.costs import Cost, cost_of
from trials.fusion import real_pairs, run_enfuse

METHODS = ("select", "network", "pyramid")


def run_afcore(stack: Path, folder: Path, method: str = "select") -> Cost:
    words = ["-m", "aftools", "fuse", stack.absolute(), "-o", "fused.tif", "--method", method]
    return cost_of([sys.executable, *words], folder)


def show(label: str, cost: Cost, peer: Cost | None = None) -> None:
    line = f"{label:24} {cost.wall_s:6.2f} s {cost.cpu_s:6.2f} CPU s {cost.peak_mb:5.0f} MB"
    if peer:
        wall, cpu = peer.wall_s / cost.wall_s, peer.cpu_s / cost.cpu_s
        line += f"   1/{wall:.1f} of enfuse's time, 1/{cpu:.1f} of its CPU time"
    print(line, flush=True)


def beside_enfuse(name: str) -> None:
    stack = DATA / "sweeps" / name
    with tempfile.TemporaryDirectory() as folder:
        peer = run_enfuse([one.views[0].path for one in open_stack(stack).slices], Path(folder))
        show(f"{name}, enfuse chain", peer)
        for method in METHODS:
            runs = sorted(run_afcore(stack, Path(folder), method) for _ in range(3))
            show(f"{name}, {method}", runs[1], peer)


def time_pairs() -> None:
    pairs = list(real_pairs(DATA / "multi-focus" / "lytro"))
    for method in METHODS:
        options: dict[str, Any] = {"model": FusionNetwork() if method == "network" else None}
        times = []
        for pair in pairs * 2:
            start = np.array([time.perf_counter(), time.process_time()])
            fuse(pair, method=method, **options)
            times.append([time.perf_counter(), time.process_time()] - start)
        wall_ms, cpu_ms = 1e3 * np.median(times, axis=0)
        print(f"520x520 pair, {method}: {wall_ms:.1f} ms, {cpu_ms:.1f} CPU ms, in-process")


def twelve_megapixels() -> None:
    """The pcb frames, enlarged, and visited back and forth to make the stack longer."""
    sources = sorted((DATA / "sweeps" / "pcb").glob("*.jpg"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, source in enumerate(sources):
            write_picture(folder / f"{number}.jpg", cv2.resize(read_picture(source), (4000, 3000)))
        last = len(sources) - 1
        for count, methods in ((8, METHODS), (64, METHODS[:1])):
            (stack := folder / f"stack{count}").mkdir()
            for number in range(count):
                frame = folder / f"{abs((number + last) % (2 * last) - last)}.jpg"
                (stack / f"{number}.jpg").hardlink_to(frame)
            for method in methods:
                show(f"{count} x 12 MP, {method}", run_afcore(stack, folder, method))


if __name__ == "__main__":
    beside_enfuse("pcb")
    beside_enfuse("keyboard")
    time_pairs()
    twelve_megapixels()
