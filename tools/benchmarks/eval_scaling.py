"""How `afcore eval` grows with the number of stacks: ten times as many, in time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aftools.evaluation.simulated_sets import Rendering, write_set

FEW = 6
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 11.0, 1.1


def repeat(source: Path, folder: Path, times: int) -> None:
    """A set that links to each of another's scenes several times."""
    folder.mkdir()
    for entry in source.iterdir():
        if entry.is_file():
            (folder / entry.name).symlink_to(entry)
            continue
        (folder / entry.name).mkdir()
        for scene in entry.iterdir():
            for copy in range(times):
                (folder / entry.name / f"{scene.name}_{copy}").symlink_to(scene)


def measure(folder: Path) -> tuple[float, float]:
    """Seconds and the largest process's peak MB, for a whole command with every method."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "aftools", "eval", str(folder)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"afcore eval {folder} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> int:
    """Print both runs and their ratio. Exits 1 if it misses the target."""
    with tempfile.TemporaryDirectory() as scratch:
        few, many = Path(scratch) / "few", Path(scratch) / "many"
        write_set(few, Rendering(shape=(128, 256)), count=FEW, jobs=2)
        repeat(few, many, 10)
        measure(few)  # fills numba's cache
        runs = [measure(few), measure(many)]
    for count, (seconds, megabytes) in zip((FEW, 10 * FEW), runs, strict=True):
        print(f"{count:3} stacks: {seconds:5.1f} s, {megabytes:.0f} MB")
    longer, larger = (second / first for first, second in zip(*runs, strict=True))
    print(f"ten times the stacks: {longer:.1f} times as long, {larger:.2f} times the memory")
    return int(longer > MOST_TIME_RATIO or larger > MOST_MEMORY_RATIO)


if __name__ == "__main__":
    sys.exit(main())
