"""CSI-2 packed pixels. A group holds the high bytes of its pixels, then one byte of low bits."""

import numpy as np
from numpy.typing import NDArray

from afcore.jit import kernel


@kernel
def unpack_10(data: NDArray[np.uint8], stride: int, out: NDArray[np.uint16]) -> None:
    """Four pixels from every five bytes. The width of `out` is a multiple of 4."""
    for y in range(out.shape[0]):
        line, pixels = data[y * stride : (y + 1) * stride], out[y].view(np.uint64)
        for group in range(pixels.size):
            at = np.uint64(5 * group)  # unsigned, which spares the check for a negative index
            high = np.uint64(line[at]) | np.uint64(line[at + np.uint64(1)]) << np.uint64(16)
            high |= np.uint64(line[at + np.uint64(2)]) << np.uint64(32)
            high |= np.uint64(line[at + np.uint64(3)]) << np.uint64(48)
            # One multiplication spreads the four pairs of low bits over the four pixels.
            low = np.uint64(line[at + np.uint64(4)]) * np.uint64(0x0000_0400_1000_4001)
            pixels[group] = high << np.uint64(2) | low & np.uint64(0x0003_0003_0003_0003)


@kernel
def unpack_12(data: NDArray[np.uint8], stride: int, out: NDArray[np.uint16]) -> None:
    """Two pixels from every three bytes. The width of `out` is even."""
    for y in range(out.shape[0]):
        line, pixels = data[y * stride : (y + 1) * stride], out[y]
        for group in range(pixels.size // 2):
            low = line[3 * group + 2]
            pixels[2 * group] = line[3 * group] << 4 | low & 15
            pixels[2 * group + 1] = line[3 * group + 1] << 4 | low >> 4
