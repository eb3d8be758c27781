"""How afcore compiles a hot loop: on first use, and kept on disk if any cache folder is writable.

A kept kernel is compiled again when its own module changes, or `afcore.simd`, or a module from
which its module imports a kernel by name. It must use nothing else, not even a constant.

Loading a kernel that uses numpy's reductions, such as `sum` or `argmax`, makes numba import SciPy,
which takes 0.15 s. Loops do not.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import parse_bitcode
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

after_each_load: list[Callable[[], None]] = []
"""Called whenever a kernel is first needed, once the cache has been read."""


def kernel(function: Function) -> Function:
    """Compile with leave to reorder arithmetic, which lets sums vectorise.

    NaN and infinity keep their meaning, but reordering defeats `isfinite`: test `abs(x) < inf`.
    """
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def exact_kernel(function: Function) -> Function:
    """Compile as written, for all that decisions rest on but plain sums.

    Reordered arithmetic can round differently when freshly compiled and when read from the cache,
    which would spoil exact replay.
    """
    return _compile(function, fastmath=False)


def lean_kernel(function: Function) -> Function:
    """An `exact_kernel` that cannot make arrays, and so counts no references to its slices."""
    return _compile(function, fastmath=False, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """A part of lean kernels that is compiled into each caller. Python cannot call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    compile_ = numba.njit(error_model="numpy", fastmath=False, _nrt=False, **options)
    return cast(Function, compile_(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler and SciPy's BLAS, which loading needs none of.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            loaded = self._load_overload(sig, target_context)
            if loaded is not None:
                _shelve(loaded.library)
            for call in after_each_load:
                call()
            return loaded

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        names = self._py_func.__globals__.values()
        files = {value.py_func.__code__.co_filename for value in names if is_jitted(value)}
        files.add(str(Path(__file__).with_name("simd.py")))
        checksums = sorted(zlib.crc32(Path(file).read_bytes()) for file in files)
        return *super()._index_key(sig, codegen), *checksums


def _shelve(library: Any) -> None:
    """numba keeps a kernel's parsed IR, megabytes of it, in case a caller is compiled later."""
    bitcode, library._shared_module = library._shared_module.as_bitcode(), None
    library._get_module_for_linking = partial(parse_bitcode, bitcode)


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(function)
    return cast(Function, compiled)
