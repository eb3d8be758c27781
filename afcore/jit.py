"""How afcore compiles a hot loop: on first use, and kept on disk if any cache folder is writable.

numba's disk cache does not notice a change in another file, so a kernel may call only kernels and
constants of its own module.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with leave to reorder arithmetic, which lets sums vectorise.

    NaN and infinity keep their meaning, but reordering defeats `isfinite`: test `abs(x) < inf`.
    """
    return _compile(function, {"reassoc", "contract", "nsz"})


def exact_kernel(function: Function) -> Function:
    """Compile as written, for all that decisions rest on but plain sums.

    Reordered arithmetic can round differently when freshly compiled and when read from the cache,
    which would spoil exact replay.
    """
    return _compile(function, False)


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))
