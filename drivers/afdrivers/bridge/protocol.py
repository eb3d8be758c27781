"""What the plug-in and afcore say to each other. Both ends are built from one copy of afcore.

Each camera has a connection to a `SOCK_SEQPACKET` socket. The plug-in sends one JSON object at a
time, and nothing more until it has a `Reply`. The keys stand in the order of events:

    tuning        the `rpi.af` block, with each scalar as text; first, and only once
    mode          the numbers of a `SensorMode`, at each start of the camera
    AfMode, ...   libcamera's controls by their numbers; `LensPosition` is in microdioptres
    frame         the numbers of a `Timing`, with these grids as rows, columns, then cells:
    phase, confidence, contrast
"""

import json
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from afcore.errors import DeviceError
from afdrivers.af_controls import AF_CONTROLS

MAX_MESSAGE_BYTES = 1 << 16
_REPLY = struct.Struct("=4i4f")

Grid = NDArray[np.int64]


class SensorMode(NamedTuple):
    """The field in unbinned sensor pixels, and how it is read."""

    x: int
    y: int
    width: int
    height: int
    lines: int
    statistics_inline: int
    """1 if a frame's contrast comes with its phase (Pi 5), 0 if it comes a run later (Pi 4)."""


class Timing(NamedTuple):
    """When and how a frame was taken."""

    run: int
    """Counts the frames that the IPA ran its algorithms on, which is at most 30 a second."""
    frames: int
    """Counts all the frames that reached the IPA."""
    arrived_ns: int
    exposure_ns: int
    microgain: int
    line_ns: int
    frame_lines: int
    late: int
    """1 if the answer to the frame before missed its deadline, and reaches the lens only now."""


class Message(NamedTuple):
    """All that has happened since the last reply."""

    tuning: dict[str, Any] | None
    mode: SensorMode | None
    controls: list[tuple[str, Any]]
    timing: Timing | None
    phase: Grid | None
    """In sixteenths of a pixel."""
    confidence: Grid | None
    contrast: Grid | None


class Reply(NamedTuple):
    """How things stand, in libcamera's numbers and in dioptres."""

    mode: int
    state: int
    pause_state: int
    code: int
    position: float
    far: float
    near: float
    start: float

    def pack(self) -> bytes:
        """As `channel.h` reads it."""
        return _REPLY.pack(*self)


def parse(data: bytes) -> Message:
    """Raises `DeviceError` for anything that the plug-in would not send."""
    try:
        fields = json.loads(data)
        controls = [
            (name, value / 1e6 if name == "LensPosition" else value)
            for name, value in fields.items()
            if name in AF_CONTROLS
        ]
        message = Message(
            dict(_with_numbers(fields["tuning"]) or {}) if "tuning" in fields else None,
            SensorMode(*_whole_numbers(fields["mode"])) if "mode" in fields else None,
            controls,
            Timing(*_whole_numbers(fields["frame"])) if "frame" in fields else None,
            _grid(fields, "phase"),
            _grid(fields, "confidence"),
            _grid(fields, "contrast"),
        )
        if np.shape(message.phase) != np.shape(message.confidence):  # type: ignore[arg-type]
            raise ValueError("phase and confidence differ in shape")
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise DeviceError(f"the plug-in sent a malformed message ({error})") from None
    return message


def _whole_numbers(values: Any) -> list[int]:
    return [int(np.int64(value)) for value in values]


def _grid(fields: Mapping[str, Any], key: str) -> Grid | None:
    if key not in fields:
        return None
    rows, columns, *cells = fields[key]
    return np.array(cells, np.int64).reshape(rows, columns) if cells else None


def _with_numbers(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _with_numbers(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_numbers(value) for value in node]
    with suppress(ValueError):
        return float(node)
    return node
