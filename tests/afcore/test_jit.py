import os
import subprocess
import sys

KERNELS = """
from afcore.jit import exact_kernel

@exact_kernel
def double(x):
    return 2 * x

@exact_kernel
def caller(x):
    return double(x) + 1
"""

SECOND_RUN = """
from kernels import caller, double
assert double(4) == 8 and double.stats.cache_hits
assert double.overloads[double.signatures[0]].library._shared_module is None
assert caller(4) == 9 and not caller.stats.cache_hits
"""


def test_a_cached_kernel_keeps_no_parsed_code_and_a_new_one_can_still_call_it(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for program in ("import kernels; kernels.double(1)", SECOND_RUN):
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, check=True)
