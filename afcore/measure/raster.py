"""Handing pixels of any type and stride to the kernels, without a copy where possible."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from afcore.frame import Pixels

_CACHE_LINE = 64
_NATIVE = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


class Scratch:
    """Named work arrays that are kept from frame to frame, and only ever grow."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, DTypeLike], NDArray[Any]] = {}

    def get(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array that starts on a cache line, with whatever was left in it."""
        array, size = self._arrays.get((name, dtype)), math.prod(shape)
        if array is None or array.size < size:
            array = np.zeros(size + _CACHE_LINE, dtype)
            array = array[-array.ctypes.data % _CACHE_LINE // array.itemsize :]
            self._arrays[name, dtype] = array
        return array[:size].reshape(shape)


class Raster(NamedTuple):
    """Pixel (y, x) is `flat[y * pitch + x]`: one compiled kernel serves crops and padded rows."""

    flat: NDArray[Any]
    pitch: int
    height: int
    width: int


def as_raster(pixels: Pixels, scratch: Scratch, name: str) -> Raster:
    """View `pixels` as a raster. Other types, and rows that are not contiguous, are copied."""
    height, width = pixels.shape
    item = pixels.itemsize
    row_bytes, column_bytes = pixels.strides
    native = pixels.dtype in _NATIVE
    if not (native and pixels.flags.aligned and column_bytes == item and row_bytes >= 0):
        copy = scratch.get(name, pixels.shape, pixels.dtype if native else np.float32)
        with np.errstate(over="ignore"):
            np.copyto(copy, pixels, casting="unsafe")
        pixels, item, row_bytes = copy, copy.itemsize, width * copy.itemsize
    pitch = row_bytes // item
    flat = as_strided(pixels, ((height - 1) * pitch + width,), (item,), writeable=False)
    return Raster(flat, pitch, height, width)
