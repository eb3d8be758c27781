"""The bytes that an IMX708 and a Raspberry Pi's ISP hand to the IPA, for a simulated frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.frame import Floats, PhaseMap
from afsim.emulators.sony_sensor import phase_line, sensor_units

BUFFER_BYTES = 32768
CONTRAST_GRIDS = {"vc4": (3, 4), "pisp": (8, 8)}

Bytes = NDArray[np.uint8]

_FOCUS_VALUE_SCALE = 10.0  # so that the IPA's rounding to whole numbers costs neither side anything
_COLOUR = np.array([0.55, 1.0, 0.6])  # a grey scene by daylight
_PIXELS_PER_REGION = 1000

_VC4_REGION = np.dtype([("counted", "<u4"), ("uncounted", "<u4"), ("sums", "<u8", 3)])
_VC4 = np.dtype(
    [
        ("header", "<u4", 2),
        ("histograms", "<u4", (2, 3, 128)),
        ("awb", _VC4_REGION, 192),
        ("floating", _VC4_REGION, 16),
        ("agc", _VC4_REGION, 16),
        ("focus", [("values", "<u8", 4), ("counts", "<u4", 4)], 12),
    ]
)
_PISP = np.dtype(
    [
        ("awb", [("sums", "<u4", 3), ("counted", "<u4")], 1024 + 4),
        ("row_sums", "<u4", 512),
        ("histogram", "<u4", 1024),
        ("agc", [("sum", "<u8"), ("counted", "<u4"), ("padding", "<u4")], 4),
        ("focus", "<u8", 64 + 4),
    ]
)


def write_embedded(
    buffer: Bytes, width: int, registers: dict[int, int], phase: PhaseMap | None
) -> None:
    """A dump of 16-bit registers, and the phase line. Without `phase`, no cell is confident."""
    tags = [0x0A]
    for address, value in registers.items():
        tags += [0xAA, address >> 8, 0xA5, address & 0xFF, 0x5A, value >> 8, 0x5A, value & 0xFF]
    dump = np.insert(tags, range(4, len(tags), 4), 0x55)  # every fifth byte is padding
    buffer[: dump.size] = dump
    line = phase_line(*sensor_units(phase or PhaseMap(np.zeros((12, 16)), np.zeros((12, 16)))))
    offset = 2 * (width * 10 // 8)
    buffer[offset : offset + line.size] = line


def write_statistics(buffer: Bytes, isp: str, picture: Floats, contrast: Floats) -> None:
    """`picture` runs from 0 to 1."""
    picture = np.clip(picture, 0, 0.999).astype(np.float32)
    focus_values = contrast.ravel().astype(float) * _FOCUS_VALUE_SCALE

    def sums(columns: int, rows: int, white: int) -> Floats:
        means = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA)
        return np.asarray(means.reshape(-1, 1) * _COLOUR * white * _PIXELS_PER_REGION)

    def histogram(bins: int) -> NDArray[np.int64]:
        return np.bincount((picture * bins).astype(np.intp).ravel(), minlength=bins)

    if isp == "vc4":
        statistics = buffer[: _VC4.itemsize].view(_VC4)[0]
        statistics["histograms"][0, 1] = histogram(128)
        for name, grid in (("awb", (16, 12)), ("agc", (4, 4))):
            statistics[name]["sums"] = sums(*grid, white=1 << 13)
            statistics[name]["counted"] = _PIXELS_PER_REGION
        statistics["focus"]["values"][:, 3] = focus_values * 1000
        statistics["focus"]["counts"][:, 3] = _PIXELS_PER_REGION
    else:
        statistics = buffer[: _PISP.itemsize].view(_PISP)[0]
        statistics["histogram"] = histogram(1024)
        statistics["awb"]["sums"][:1024] = sums(32, 32, white=1 << 16)
        statistics["awb"]["counted"] = statistics["agc"]["counted"] = _PIXELS_PER_REGION
        statistics["agc"]["sum"] = sums(1, 1, white=1 << 16)[0, 1]
        statistics["focus"][:64] = focus_values * 2**20
