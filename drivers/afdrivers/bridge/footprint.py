"""Keeping `afcore attach` small. Much of its memory is LLVM's code, needed only at the start."""

import ctypes
import mmap
import sys
from pathlib import Path


def leave_out_blas() -> None:
    """Keep numba from importing SciPy's BLAS, which no kernel of the controller calls.

    `scipy.linalg` cannot be imported afterwards, so this is only for a process of afcore's own.
    """
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]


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
