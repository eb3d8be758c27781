"""Keeping a board's process small. Much of its memory is code that is needed only at the start."""

import atexit
import ctypes
import mmap
import os
import re
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_HUGE_PAGES = "NUMPY_MADVISE_HUGEPAGE"


def keep_process_small() -> None:
    """Set up a process of afcore's own. One that has already imported numpy is left as it is."""
    if "numpy" in sys.modules:
        return
    # A frame's arrays stay on one heap, for all threads, so that no frame faults them in afresh.
    # Larger ones get mappings of their own, without huge pages, in which unwritten parts are free.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 2 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
    libc.mallopt(_M_ARENA_MAX, 1)
    atexit.register(libc.malloc_trim, 0)  # LLVM's destructors would add their pages to the peak
    atexit.register(release_libraries)
    if _HUGE_PAGES not in os.environ:  # numpy reads it once, and the user's program must not
        os.environ[_HUGE_PAGES] = "0"
        import_module("numpy")
        del os.environ[_HUGE_PAGES]


def start_numba() -> None:
    """Have numba compile its runtime now, and let LLVM's pages go after that and each kernel."""
    release_libraries()  # or they would add to the compiler's peak
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    from afcore.jit import after_each_load

    if "scipy.linalg" not in sys.modules:
        # This part of numba would import SciPy's BLAS, which no kernel calls, if it could.
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules["scipy.linalg"]
    release_compiler()
    rtsys.initialize(cpu_target.target_context)
    release_compiler()
    if release_compiler not in after_each_load:
        after_each_load.append(release_compiler)


@cache
def _unchanged_mappings(library: bytes) -> list[range]:
    """Those of a loaded library that are read-only, and still the same as its file."""
    mapping = rb"^(\w+)-(\w+) r-.p .*/%s.*\n(?:[A-Z].*\n)+?Anonymous: +(\d+) kB" % library
    found = re.findall(mapping, Path("/proc/self/smaps").read_bytes(), re.MULTILINE)
    return [range(int(start, 16), int(end, 16)) for start, end, changed in found if changed == b"0"]


def _release(library: bytes) -> None:
    """Unmap a library's code. What is needed again comes back from its file."""
    madvise = ctypes.CDLL(None).madvise
    for pages in _unchanged_mappings(library):
        madvise(ctypes.c_void_p(pages.start), ctypes.c_size_t(len(pages)), mmap.MADV_DONTNEED)


def release_compiler() -> None:
    """Let LLVM's pages go, and the heap that it has finished with."""
    ctypes.CDLL(None).malloc_trim(0)
    _release(rb"libllvmlite\.so")


def release_libraries() -> None:
    """Let go of the pages that large libraries touched as they loaded."""
    _unchanged_mappings.cache_clear()  # more may have been imported
    _release(rb"(?:cv2|numpy|opencv|pydantic_core|libcrypto|onnxruntime)\S*\.so")
