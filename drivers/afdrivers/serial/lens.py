"""What the lenses with a serial port of their own share."""

from abc import abstractmethod
from contextlib import suppress

from afcore.devices import Lens
from afcore.errors import DeviceError
from afdrivers.lenses.scale import CodeScale
from afdrivers.serial.port import SerialPort


class SerialLens(Lens):
    """Clamps each move, turns it into a code, and parks on closing unless told to hold."""

    scale: CodeScale
    _position: float

    def __init__(self, port: SerialPort, hold: bool, timeout_s: float) -> None:
        self._port, self._hold, self._timeout_s = port, hold, timeout_s

    @property
    def limits(self) -> tuple[float, float]:
        return self.scale.limits

    @property
    def position(self) -> float:
        return self._position

    def move(self, dioptres: float) -> None:
        dioptres = self.scale.clamp(dioptres)
        self._send_code(self.scale.code(dioptres))
        self._position = dioptres

    def close(self) -> None:
        try:
            with suppress(DeviceError):
                if not self._hold:
                    self._park()
        finally:
            self._port.close()

    @abstractmethod
    def _send_code(self, code: int) -> None: ...

    @abstractmethod
    def _park(self) -> None: ...
