"""What the recorder and the reader agree on. docs/recordings.md describes the file."""

import json
import math
from typing import Any

import numpy as np

from afcore.io.snapshots import Arrays

FORMAT_VERSION = 1
MAGIC = b"\x89MCAP0\r\n"
START_RECORD, END_RECORD = "afcore.start", "afcore.end"
STEP_TOPIC, ARRAYS_TOPIC = "/afcore/step", "/afcore/arrays"
MAX_RECORD_BYTES = 2 << 30

_ALIGNMENT = 64


def to_json(value: Any) -> str:
    """Compact, strict JSON."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def pack_arrays(arrays: Arrays) -> tuple[list[dict[str, Any]], bytes]:
    """A table of where each C-ordered array lies, and their bytes end to end."""
    table, pieces, offset = [], [], 0
    for array in arrays:
        table.append({"dtype": array.dtype.str, "shape": array.shape, "offset": offset})
        padding = -array.nbytes % _ALIGNMENT
        pieces += [array.reshape(-1).view(np.uint8).data, memoryview(bytes(padding))]
        offset += array.nbytes + padding
    return table, b"".join(pieces)


def unpack_arrays(table: list[dict[str, Any]], data: bytes) -> Arrays:
    """The arrays that `pack_arrays` stored."""
    buffer = bytearray(data)  # writable like a camera's, so that the same kernels run
    arrays = []
    for entry in table:
        dtype, shape = np.dtype(entry["dtype"]), entry["shape"]
        if dtype.kind not in "buifc":
            raise ValueError(f"an array holds {dtype}, not numbers")
        arrays.append(
            np.frombuffer(buffer, dtype, math.prod(shape), entry["offset"]).reshape(shape)
        )
    return arrays
