"""The phase grid in the embedded data of the IMX708, IMX519 and Arducam 64MP."""

import numpy as np
from numpy.typing import NDArray

from afcore.frame import PhaseMap

PHASE_STEPS_PER_PX = 16

_ROWS, _COLUMNS = 12, 16
_ENTRY_BYTES = 5  # in the 10-bit modes, which are the only ones
_HEADER_BYTES = 2 * _ENTRY_BYTES
_LINE_BYTES = _HEADER_BYTES + _ROWS * _COLUMNS * _ENTRY_BYTES
_LEAST_CONFIDENCE = 16  # where Raspberry Pi's tuning starts to believe a cell
_HALF_CONFIDENCE = 64

_RAW = np.arange(2048, dtype=np.float32)
CONFIDENCE = np.where(_RAW < _LEAST_CONFIDENCE, np.float32(0), _RAW / (_RAW + _HALF_CONFIDENCE))
"""The sensor's 11-bit confidence, on afcore's scale from 0 to 1."""


def phase_line_offset(width: int, line_alignment: int = 1) -> int:
    """The phase line follows two lines of registers, each as long as a row of 10-bit pixels."""
    return 2 * -(-(width * 10 // 8) // line_alignment) * line_alignment


def parse_phase_line(data: NDArray[np.uint8], offset: int, scale: float = 1.0) -> PhaseMap | None:
    """The 12x16 grid, with disparity in the sensor's pixels times `scale`. None if malformed."""
    if data.size < offset + _LINE_BYTES or data[offset] != 0 or data[offset + 1] >= 0x40:
        return None
    # A cell begins with 11 bits of confidence, then 11 bits of signed phase.
    strides = (_COLUMNS * _ENTRY_BYTES, _ENTRY_BYTES)
    words = np.ndarray((_ROWS, _COLUMNS), ">u4", data, offset + _HEADER_BYTES, strides)
    confidence = words >> 21
    disparity = ((words << 11).view(np.int32) >> 21).astype(np.float32)
    disparity *= scale / PHASE_STEPS_PER_PX
    disparity[confidence == 0] = 0
    return PhaseMap(disparity, CONFIDENCE.take(confidence))
