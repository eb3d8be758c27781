"""Stands for the maker's own library. afcore's simulator plays the hardware."""

import errno

from afcore.frame import Pixels
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures

_SUBJECT_DIOPTRES = 5.0
_bench = SimulatedModule(
    Scene.flat(textures.dead_leaves(seed=1), _SUBJECT_DIOPTRES), ModuleSpec(outputs=Output.IMAGE)
)


class ServoLink:
    """Pulses of 1 to 2 ms turn the ring from infinity to 12 dioptres."""

    def set_pulse_us(self, pulse_us: int) -> None:
        _bench.lens.drive(12 * (pulse_us - 1000) / 1000)

    def close(self) -> None:
        pass


def open_servo(port: str) -> ServoLink:
    """The servo on port A or B."""
    if port not in ("A", "B"):
        raise OSError(errno.ENODEV, f"there is no servo port {port}")
    return ServoLink()


class Stream:
    """The camera's frames."""

    def grab(self) -> tuple[int, int, Pixels | None]:
        """The next one's number, time and pixels."""
        frame = _bench.camera.read()
        return frame.index, frame.timestamp_ns, frame.image


def now_ns() -> int:
    """The camera's clock."""
    return _bench.clock.now_ns
