"""CSI-2 packed pixels. A group holds the high bytes of its pixels, then one byte of low bits.

LLVM finds no NEON for groups of five bytes by itself, so the shuffles are spelt out.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from afcore.jit import kernel

BLOCK_PX = 8


def _emit_block(builder: Any, source: Any, target: Any, bits: int, wanted: range) -> None:
    """Instructions that unpack eight `wanted` pixels of the bytes at `source` to `target`."""
    from llvmlite import ir

    def vector(width: int, values: list[int]) -> Any:
        return ir.Constant(ir.VectorType(ir.IntType(width), BLOCK_PX), values)

    def picked(places: list[int]) -> Any:
        return builder.zext(builder.shuffle_vector(packed, packed, vector(32, places)), pixels)

    spare, pixels = bits - 8, ir.VectorType(ir.IntType(16), BLOCK_PX)
    group_px = 8 // spare
    groups, places = zip(*(divmod(pixel, group_px) for pixel in wanted), strict=True)
    starts = [group * (group_px + 1) for group in groups]
    source = builder.bitcast(source, ir.VectorType(ir.IntType(8), bits * wanted.step).as_pointer())
    packed = builder.load(source, align=1)
    high = picked([start + place for start, place in zip(starts, places, strict=True)])
    # Multiplying lifts each pixel's low bits to the top of the word, which drops its neighbours'.
    lifts = vector(16, [1 << 16 - spare * (place + 1) for place in places])
    low = builder.mul(picked([start + group_px for start in starts]), lifts)
    low = builder.lshr(low, vector(16, [16 - spare] * BLOCK_PX))
    result = builder.or_(builder.shl(high, vector(16, [spare] * BLOCK_PX)), low)
    builder.store(result, builder.bitcast(target, pixels.as_pointer()), align=2)


def _block_unpacker(bits: int, first: int = 0, step: int = 1) -> Any:
    """A function of (bytes, offset, pixels, offset) for kernels to call."""

    def typer(_: Any, data: Any, first_byte: Any, out: Any, first_px: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            source, target = (
                builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
                for kind, array, offset in ((data, *args[:2]), (out, *args[2:]))
            )
            _emit_block(builder, source, target, bits, range(first, step * BLOCK_PX, step))

        return types.void(data, first_byte, out, first_px), generate

    return intrinsic(typer)


def _type_prefetch(_: Any, data: Any, offset: Any) -> Any:
    """Asks for a byte to be brought into the cache. Past the end of the array, it does nothing."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        from llvmlite import ir

        address = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        settings = [ir.IntType(32)(value) for value in (0, 3, 1)]  # to read, soon, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(s.type for s in settings)])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(prefetch, [address, *settings])

    return types.void(data, offset), generate


_prefetch = intrinsic(_type_prefetch)
_block_10, _block_12 = _block_unpacker(10), _block_unpacker(12)
_even_10, _odd_10 = _block_unpacker(10, 0, 2), _block_unpacker(10, 1, 2)


@kernel
def unpack(data: NDArray[np.uint8], stride: int, bits: int, out: NDArray[np.uint16]) -> None:
    """Fill `out` from 10- or 12-bit rows. Both arrays are contiguous, and no bounds are checked.

    The width is a multiple of 4, and at least `BLOCK_PX`.
    """
    rows, width = out.shape
    for y in range(rows):
        for block in range((width + BLOCK_PX - 1) // BLOCK_PX):
            x = min(block * BLOCK_PX, width - BLOCK_PX)  # the last block may overlap
            if bits == 10:
                _block_10(data, y * stride + (x >> 2) * 5, out, y * width + x)
            else:
                _block_12(data, y * stride + (x >> 2) * 6, out, y * width + x)


@kernel
def unpack_alternate(
    data: NDArray[np.uint8], stride: int, first: int, out: NDArray[np.uint16]
) -> None:
    """Like `unpack` at 10 bits, but every other pixel from 0 or 1 on: a Bayer row's green."""
    rows, width = out.shape
    for y in range(rows):
        for block in range((width + BLOCK_PX - 1) // BLOCK_PX):
            x = min(block * BLOCK_PX, width - BLOCK_PX)
            # A frame comes from the sensor uncached, and the CPU does not foresee skipped rows.
            _prefetch(data, (y + 1) * stride + (x >> 1) * 5)
            if first == 0:
                _even_10(data, y * stride + (x >> 1) * 5, out, y * width + x)
            else:
                _odd_10(data, y * stride + (x >> 1) * 5, out, y * width + x)
