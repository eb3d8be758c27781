"""Keeping `afcore attach` small. Much of its memory is LLVM's code, needed only at the start."""

import ctypes
import mmap
import os
import sys
from importlib import import_module
from pathlib import Path

_M_MMAP_THRESHOLD = -3
_HUGE_PAGES = "NUMPY_MADVISE_HUGEPAGE"


def keep_process_small() -> None:
    """Only for a process of afcore's own, since `scipy.linalg` cannot be imported afterwards."""
    # numba would import SciPy's BLAS, which no kernel of the controller calls.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    # The posterior's arrays are mostly never written. In mappings of their own, and without huge
    # pages, those parts take no memory.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 18)
    if _HUGE_PAGES not in os.environ:  # numpy reads it once, and the user's program must not
        os.environ[_HUGE_PAGES] = "0"
        import_module("numpy")
        del os.environ[_HUGE_PAGES]


def start_numba() -> None:
    """Have numba compile its runtime now, and let those pages go before any kernel loads."""
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    release_compiler()
    rtsys.initialize(cpu_target.target_context)
    release_compiler()


def release_compiler() -> None:
    """Unmap the pages of LLVM's code. They are read-only, and come back from its file if needed."""
    madvise = ctypes.CDLL(None).madvise
    for mapping in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, *_, path = mapping.split()
        if permissions == b"r-xp" and path.endswith(b"/libllvmlite.so"):
            start, end = (int(address, 16) for address in span.split(b"-"))
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
