"""Handing pixels of any type and stride to the kernels, without a copy where possible."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from afcore import simd
from afcore.frame import Floats, Pixels
from afcore.jit import inline_kernel

RUN = 2 * simd.WIDTH
"""Pixels that a kernel reads at once."""
_CACHE_LINE = 64
_NATIVE = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))


class Scratch:
    """Named work arrays that are kept from frame to frame, and only ever grow."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, DTypeLike], NDArray[Any]] = {}
        self._latest: dict[tuple[str, DTypeLike], NDArray[Any]] = {}

    def get(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An array that starts on a cache line, with whatever was left in it."""
        latest = self._latest.get((name, dtype))
        if latest is not None and latest.shape == shape:
            return latest
        array, size = self._arrays.get((name, dtype)), math.prod(shape)
        if array is None or array.size < size:
            array = np.zeros(size + _CACHE_LINE, dtype)
            array = array[-array.ctypes.data % _CACHE_LINE // array.itemsize :]
            self._arrays[name, dtype] = array
        self._latest[name, dtype] = latest = array[:size].reshape(shape)
        return latest


class Raster(NamedTuple):
    """Pixel (y, x) is `flat[y * pitch + x]`: one compiled kernel serves crops and padded rows."""

    flat: NDArray[Any]
    pitch: int
    height: int
    width: int


def as_raster(pixels: Pixels, scratch: Scratch, name: str) -> Raster:
    """View `pixels` as a raster, in which a `RUN` can be read each way from the first pixel.

    Other types, rows that are not contiguous and pictures smaller than that are copied.
    """
    height, width = pixels.shape
    item = pixels.itemsize
    row_bytes, column_bytes = pixels.strides
    native, small = pixels.dtype in _NATIVE, min(height, width) < RUN
    if small or not (native and pixels.flags.aligned and column_bytes == item and row_bytes >= 0):
        shape = max(height, RUN), max(width, RUN)
        copy = scratch.get(name, shape, pixels.dtype if native else np.float32)
        copy[height:], copy[:, width:] = 0, 0
        with np.errstate(over="ignore"):
            np.copyto(copy[:height, :width], pixels, casting="unsafe")
        pixels = copy
    pitch = pixels.strides[0] // pixels.itemsize
    if pixels.flags.c_contiguous:
        flat = pixels.reshape(-1)
    else:
        flat = as_strided(pixels, ((height - 1) * pitch + width,), (item,))
    flat.flags.writeable = False
    return Raster(flat, pitch, height, width)


@inline_kernel
def run_at(start: int, length: int) -> int:
    """Where to begin a run. The last overlaps the one before, so as to end within `length`."""
    return max(min(start, length - RUN), 0)


@inline_kernel
def load_row(view: Raster, y: int, out: Floats) -> None:
    """Copy a row as floats."""
    for start in range(0, view.width, RUN):
        x = run_at(start, view.width)
        simd.store(out, x, simd.to_floats(simd.load_pixels(view.flat, y * view.pitch + x)))


@inline_kernel
def sum_between(values: Floats, start: int, stop: int) -> float:
    """Of floats that have room for a vector beyond `stop`."""
    total = simd.full(0)
    while start + simd.WIDTH < stop:
        total, start = total + simd.load(values, start), start + simd.WIDTH
    rest = simd.where(simd.leading(stop - start), simd.load(values, start), 0)
    return float(simd.total(total + rest))
