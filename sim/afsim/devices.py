"""A simulated module's `Camera` and `Lens`."""

from typing import TYPE_CHECKING

from afcore.checks import check_number, clamp_number
from afcore.devices import Camera, Lens
from afcore.errors import DeviceError
from afcore.frame import Frame

if TYPE_CHECKING:
    from afsim.module import SimulatedModule


class SimulatedCamera(Camera):
    """Each read moves the clock to the next frame. Sleeping on the clock drops frames."""

    def __init__(self, module: "SimulatedModule") -> None:
        self._module = module
        self._index, self._timestamp_ns = -1, 0
        self.closed = False

    def read(self, timeout_s: float = 1.0) -> Frame:
        """The newest frame not yet read."""
        if self.closed:
            raise DeviceError("the simulated camera is closed")
        clock, period_ns = self._module.clock, self._module.period_ns
        frames_on = max(1, (clock.now_ns - self._timestamp_ns) // period_ns)
        self._index += frames_on
        self._timestamp_ns += frames_on * period_ns
        clock.now_ns = max(clock.now_ns, self._timestamp_ns)
        return self._module.expose(self._index, self._timestamp_ns, frames_on)

    def clock_ns(self) -> int:
        """The virtual time."""
        return self._module.clock.now_ns

    def close(self) -> None:
        """Refuse further reads."""
        self.closed = True


class SimulatedLens(Lens):
    """Positions are nominal dioptres, as a driver's are."""

    def __init__(self, module: "SimulatedModule", start: float) -> None:
        self._module = module
        self._position = start

    @property
    def limits(self) -> tuple[float, float]:
        """The profile's lens range."""
        return self._module.profile.lens_range

    @property
    def position(self) -> float:
        """Where it was last told to be."""
        return self._position

    def move(self, dioptres: float) -> None:
        """Start a move, within `limits`."""
        self.drive(clamp_number("lens command", dioptres, self.limits))

    def drive(self, dioptres: float) -> None:
        """Start a move that only the mechanical stops limit, as an emulated driver chip would."""
        self._position = check_number("lens command", dioptres)
        self._module.send(dioptres)

    def drive_code(self, code: float) -> None:
        """`drive` by DAC code."""
        coil = self._module.coil.spec
        self.drive((code - coil.infinity_code) / coil.codes_per_dioptre)

    def close(self) -> None:
        """Park at the far limit."""
        self.move(self.limits[0])
