"""The time and memory that a command takes."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from afcore.errors import AfcoreError


class Cost(NamedTuple):
    """Of a whole process."""

    wall_s: float
    cpu_s: float
    peak_mb: float


def cost_of(command: Sequence[object], folder: Path) -> Cost:
    """Run a command in a folder. Its peak is read while it runs: `rusage` would inherit ours."""
    start, peak_kb = time.perf_counter(), 0
    words, quiet = [str(word) for word in command], subprocess.DEVNULL
    with subprocess.Popen(words, cwd=folder, stdout=quiet, stderr=quiet) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = int((status.partition("VmHWM:")[2].split() or [str(peak_kb)])[0])
            time.sleep(0.005)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise AfcoreError(f"{' '.join(words[:4])} ended with status {process.returncode}")
    cpu_s = ended[2].ru_utime + ended[2].ru_stime
    return Cost(time.perf_counter() - start, cpu_s, peak_kb * 1024 / 1e6)
