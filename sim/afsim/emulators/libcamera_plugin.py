"""afcore's libcamera plug-in as the emulated IPA runs it. It waits for every answer."""

import json
import socket
import struct
from contextlib import suppress
from typing import Any

import numpy as np

from afcore.frame import Frame, Pixels
from afsim.emulators.linux import FOCUS_ABSOLUTE, EmulatedDevice
from afsim.emulators.sony_sensor import sensor_units

Table = dict[str, Any]

_REPLY = struct.Struct("=4i4f")
_CONTROLS = ("AfMode", "AfRange", "AfSpeed", "AfMetering", "AfWindows", "AfPause", "AfTrigger")
_CONTINUOUS, _SCANNING, _FAILED = 2, 1, 3


class Plugin:
    """Takes the place of `rpi.af`. If afcore has gone, the lens holds."""

    def __init__(self, path: str, settings: Table, driver: EmulatedDevice) -> None:
        self._control = driver.controls[FOCUS_ABSOLUTE]
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._queued: Table = {}
        self._code: int | None = None
        self._runs = 0
        self.mode = self.state = self.pause_state = 0
        self.position, self.range = 1.0, (0.0, 32.0)
        with suppress(OSError):
            self._socket.connect(path)
        self._exchange({"tuning": _as_text(settings)})

    def start(self, field: tuple[int, int, int, int], lines: int, statistics_inline: bool) -> None:
        """The camera starts in a sensor mode."""
        self._exchange({"mode": [*field, lines, int(statistics_inline)]})
        self._write()

    def take(self, controls: Table) -> None:
        """Keep a request's controls for the next run."""
        for name in (name for name in _CONTROLS if name in controls):
            self._queued[name] = controls[name] if name == "AfWindows" else int(controls[name])
        if "LensPosition" in controls:
            self._queued["LensPosition"] = round(controls["LensPosition"] * 1e6)

    def prepare(
        self, frame: Frame, timing: tuple[int, int, int, int], contrast: Pixels | None
    ) -> None:
        """One run. `timing` is the count of frames, the time, and a frame's line time and lines."""
        assert frame.phase is not None
        self._runs += 1
        frames, arrived_ns, line_ns, lines = timing
        exposure = (round(1000 * (frame.exposure_us or 0)), round(1e6 * (frame.gain or 1)))
        message: Table = {"frame": [self._runs, frames, arrived_ns, *exposure, line_ns, lines, 0]}
        grids = (*sensor_units(frame.phase), contrast)
        for name, grid in zip(("phase", "confidence", "contrast"), grids, strict=True):
            if grid is not None:
                message[name] = [*grid.shape, *grid.astype(np.int64).ravel().tolist()]
        self._exchange(message)
        self._write()

    def close(self) -> None:
        """libcamera ends."""
        self._socket.close()

    def _exchange(self, message: Table) -> None:
        queued, self._queued = self._queued, {}
        try:
            self._socket.send(json.dumps(queued | message).encode())
            reply = _REPLY.unpack(self._socket.recv(_REPLY.size))
        except (OSError, struct.error):
            if self.state == _SCANNING or self.mode == _CONTINUOUS:
                self.state = _FAILED
            return
        self.mode, self.state, self.pause_state, self._code, self.position = reply[:5]
        self.range = reply[5:7]

    def _write(self) -> None:
        if self._code is not None:
            with suppress(OSError):  # libcamera logs it and goes on
                self._control.set(self._code)


def _as_text(node: Any) -> Any:
    """libcamera's parser keeps every scalar as text."""
    if isinstance(node, dict):
        return {key: _as_text(value) for key, value in node.items()}
    return [_as_text(value) for value in node] if isinstance(node, list) else str(node)
