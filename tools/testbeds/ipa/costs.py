"""What `afcore attach` adds to a program: time to its first frame, memory, and time per frame."""

import os
import re
import statistics
import time
from pathlib import Path

from conditions import CONDITIONS, CONTINUOUS, await_afcore
from pipeline import Camera, Pipeline

_STARTS, _FRAMES = 7, 600
_CONDITION = CONDITIONS[30]


def first_frame_s(attach: tuple[()] | None) -> float:
    """From starting the process until its first frame is answered."""
    module = _CONDITION.module("pisp", seed=0)
    started = time.perf_counter()
    with Pipeline("pisp", attach) as pipeline:
        camera = Camera(pipeline, module)
        _CONDITION.start(camera, AfMode=CONTINUOUS)
        camera.frame()
        return time.perf_counter() - started


def cpu_s(pid: int) -> float:
    """User and system time so far."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    """Print the costs, on the Pi 5's IPA in continuous mode."""
    added = statistics.median(first_frame_s(()) - first_frame_s(None) for _ in range(_STARTS))
    with Pipeline("pisp", attach=()) as pipeline:
        await_afcore(pipeline)
        pid = pipeline.process.pid
        ready_s = cpu_s(pid)
        camera = Camera(pipeline, _CONDITION.module("pisp", seed=0))
        _CONDITION.start(camera, AfMode=CONTINUOUS)
        for _ in range(_FRAMES):
            camera.frame()
        frame_ms = 1000 * (cpu_s(pid) - ready_s) / _FRAMES
        status = Path(f"/proc/{pid}/status").read_text()
    peak, steady = (int(kb) * 1024 / 1e6 for kb in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))
    print(f"attach delays the first frame by {added:.2f} s, and starts in {ready_s:.2f} s of CPU")
    print(f"it holds {steady:.0f} MB ({peak:.0f} at the peak), and takes {frame_ms:.2f} ms a frame")


if __name__ == "__main__":
    main()
