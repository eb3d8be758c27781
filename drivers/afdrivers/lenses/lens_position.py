"""libcamera's `LensPosition` control, which waits its turn in the queue of requests."""

from collections import deque
from collections.abc import Callable
from typing import Any

from afcore.checks import clamp_number
from afcore.devices import Lens
from afcore.errors import DeviceError
from afdrivers.faults import FaultLog
from afdrivers.lenses.scale import START_DIOPTRES

_MANUAL = 0
_SAME_DIOPTRES = 1e-3
_OVERDUE_FRAMES = 24
_RECENT_DELAYS = 4


class LensPositionLens(Lens):
    """Follows each command by its echo in the metadata, and repeats one that was lost.

    The kernel's driver parks the lens when libcamera lets go of it.
    """

    def __init__(
        self,
        set_controls: Callable[[dict[str, Any]], None],
        limits: tuple[float, float],
        faults: FaultLog | None = None,
        start: float = START_DIOPTRES,
    ) -> None:
        self._set_controls, self._limits = set_controls, limits
        self._faults = faults or FaultLog()
        self._position = min(max(start, limits[0]), limits[1])
        self._index, self._is_open = 0, True
        self._reported: float | None = None
        self._in_flight: deque[tuple[int, float]] = deque(maxlen=_OVERDUE_FRAMES)
        self._delays: deque[int] = deque(maxlen=_RECENT_DELAYS)
        self._echoes: deque[tuple[int, float]] = deque(maxlen=_OVERDUE_FRAMES)
        self._frames_waited = 0

    @property
    def limits(self) -> tuple[float, float]:
        return self._limits

    @property
    def position(self) -> float:
        return self._position

    @property
    def queue_frames(self) -> int | None:
        """Frames from a command to its echo in the metadata, once one has been seen."""
        return max(self._delays, default=None)

    def move(self, dioptres: float) -> None:
        if not self._is_open:
            raise DeviceError("the lens is closed")
        self._position = clamp_number("lens position", dioptres, self._limits)
        self._in_flight.append((self._index, self._position))
        self._send()

    def restart(self) -> None:
        """Call before the camera starts: stopping drops the commands in the queue."""
        self._in_flight.clear()
        self._delays.clear()
        self._send()

    def observe(self, index: int, reported: float | None) -> None:
        """Take in the `LensPosition` of a frame's metadata."""
        self._index = index
        if reported is None or not self._is_open:
            return
        if reported != self._reported:
            self._reported = reported
            self._echoes.append((index, self._match_echo(index, reported)))
        if abs(reported - self._position) < _SAME_DIOPTRES:
            self._frames_waited = 0
            return
        self._frames_waited += 1
        if self._frames_waited > _OVERDUE_FRAMES:
            self._faults.note("lens command lost", "libcamera missed a lens command; repeating it")
            self._in_flight.clear()
            self._send()

    def written_by(self, index: int) -> float | None:
        """The position that libcamera had written to the lens by that frame, if it has said."""
        return next((position for at, position in reversed(self._echoes) if at <= index), None)

    def close(self) -> None:
        self._is_open = False

    def _match_echo(self, index: int, reported: float) -> float:
        """The command behind a reported position, which has been rounded to 32 bits."""
        for place, (sent_at, position) in enumerate(self._in_flight):
            if abs(position - reported) < _SAME_DIOPTRES:
                self._delays.append(min(index - sent_at, _OVERDUE_FRAMES))
                for _ in range(place + 1):
                    self._in_flight.popleft()
                return position
        return self._position if abs(reported - self._position) < _SAME_DIOPTRES else reported

    def _send(self) -> None:
        self._frames_waited = 0
        self._set_controls({"AfMode": _MANUAL, "LensPosition": self._position})
