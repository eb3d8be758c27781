import subprocess
import sys

import pytest

RUN = """
import atexit, sys
atexit.register(lambda: print([m for m in sys.modules if m.startswith(("scipy.fft", "scipy.linalg",
    "scipy.ndimage", "scipy.optimize", "scipy.special", "PIL", "torch", "matplotlib"))]))
from aftools.cli import main
main()
"""

RELEASE = """
import numpy as np
from afcore import measure_contrast
from afdrivers import footprint

def compiler_kb():
    blocks = open("/proc/self/smaps").read().split("libllvmlite.so")[1:]
    return sum(int(block.partition("Rss:")[2].split()[0]) for block in blocks)

before = compiler_kb()
footprint.start_numba()
footprint.release_libraries()
assert compiler_kb() < before / 4, (before, compiler_kb())
assert measure_contrast(np.indices((64, 64), np.uint8)[0] // 4 % 2)[0, 0] > 0
import scipy.linalg
"""


@pytest.mark.slow
def test_an_emulated_board_loads_no_large_library_that_it_can_do_without():
    command = [sys.executable, "-c", RUN, "run", "--emulate", "pi5", "--frames", "12"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-1] == "[]"


@pytest.mark.slow
def test_released_code_still_runs_and_scipy_can_still_be_imported():
    subprocess.run([sys.executable, "-c", RELEASE], check=True)
