"""A Kurokesu SCF4 with a stepper lens on its focus axis."""

import re
from collections.abc import Callable

from afsim.emulators.motion import Motion
from afsim.emulators.serial_device import Clock, SerialDevice, WallClock

_MOVE = re.compile(r"G0 B([-+]?\d+)")
_SETTING = re.compile(r"(M232|M234|M235|M240|M243)((?: [A-G]\d+)+)")


class Scf4Emulator(SerialDevice):
    """`drive` is called with the lens's place, in steps from its home sensor, as that changes.

    The step counter starts anywhere, and goes on counting while the lens is against an end stop.
    It is as another program may leave it: in absolute mode, with no motor current and no
    thresholds for its home sensor.
    """

    def __init__(
        self,
        drive: Callable[[float], None] = lambda steps: None,
        *,
        start_steps: int = 300,
        end_stops: tuple[int, int] = (-4000, 4000),
        steps_per_s: float = 20_000.0,
        clock: Clock | None = None,
    ) -> None:
        super().__init__()
        self.steps = start_steps
        self.sensor_works = True
        self._drive, self._end_stops, self._steps_per_s = drive, end_stops, steps_per_s
        self._clock = clock or WallClock()
        self._count = 0
        self._motion = Motion.resting(0)
        self._is_ready = self._is_forced = self._is_lit = self._was_polled = False
        self._is_absolute = True
        self._pending = b""
        self.settings: dict[str, int] = {}
        """By command and letter, such as `M234 B`."""

    @property
    def is_moving(self) -> bool:
        """Whether the motor turns."""
        return self._clock.now_s() < self._motion.end_s

    @property
    def _senses(self) -> bool:
        has_thresholds = 0 < self.settings.get("M232 B", 0) < self.settings.get("M232 F", 0)
        return self._is_lit and self.sensor_works and has_thresholds

    def _is_busy(self) -> bool:
        return self.is_moving

    def _tick(self) -> None:
        count = round(self._motion.position(self._clock.now_s()))
        if count != self._count:
            low, high = self._end_stops
            if self.settings.get("M234 B"):
                self.steps = min(max(self.steps + count - self._count, low), high)
            self._count = count
            self._drive(self.steps)

    def _receive(self, data: bytes) -> None:
        *lines, self._pending = (self._pending + data).split(b"\n")
        for line in (line.decode("latin-1").strip() for line in lines):
            self.commands.append(line)
            if line == "!1" and self._was_polled:  # asking twice running means that it is waiting
                self._clock.skip_to(min(self._motion.end_s, self._clock.now_s() + 1))
            self._was_polled = line == "!1"
            self._tick()
            self._send(self._execute(line).encode() + b"\r\n")

    def _execute(self, line: str) -> str:
        if line == "$S":
            return "EVB.1.3.0, SCF4-M RevB, Kurokesu, emulated"
        if line == "!1":
            sensor = int(self._senses and self.steps >= 0)
            return f"0, {self._count % 65536}, 0, 0, {sensor}, 0, 0, {int(self.is_moving)}, 0"
        if move := _MOVE.fullmatch(line):
            if self._is_ready:
                self._start(int(move[1]) - self._count % 65536 * self._is_absolute)
        elif setting := _SETTING.fullmatch(line):
            self.settings |= {f"{setting[1]} {w[0]}": int(w[1:]) for w in setting[2].split()}
        elif line in ("G90", "G91"):
            self._is_absolute = line == "G90"
        elif line == "$B2":
            self._is_ready = True
        elif line == "M0 B":
            self._motion = Motion.resting(self._count)
        elif line in ("M238", "M239"):
            self._is_lit = line == "M238"
        elif line in ("M231 B", "M230 B", "M230"):
            self._is_forced = line == "M231 B"
        else:
            return "ERROR"
        return "OK"

    def _start(self, steps: int) -> None:
        if self._is_forced:  # it runs until the sensor flips, or for ever
            to_flip = -self.steps - (self.steps >= 0)
            will_flip = self._senses and to_flip * steps > 0
            steps = to_flip if will_flip else steps * 10**7
        self._motion = Motion.at_speed(
            self._count, self._count + steps, self._clock.now_s(), self._steps_per_s
        )
