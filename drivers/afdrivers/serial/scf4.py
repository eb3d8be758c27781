"""A stepper-motor lens on a Kurokesu SCF4."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from afcore.checks import check_count
from afcore.errors import DeviceError, InputError
from afcore.profile import CameraProfile
from afdrivers.lenses.scale import START_DIOPTRES, CodeScale
from afdrivers.serial.lens import SerialLens
from afdrivers.serial.port import BAUD, SerialPort

_AXES = ("A", "B", "C")
_COUNTER = 1 << 16  # its step counter wraps
_POLL_S = 0.002
_HOMING_NUDGE = 100  # in forced mode only the sign counts
# What Kurokesu's own programs send after `$B2`, which resets only the motor driver.
_SET_UP = (
    "M243 C6",  # micro-stepping
    "M230",  # moves of a counted length
    "G91",  # relative moves; its demos leave the controller in absolute mode
    "M234 A{run} B{run} C{run} D90",
    "M235 A{idle} B{idle} C{idle}",
    "M240 A{period} B{period} C{period}",
    "M232 A400 B400 C400 E700 F700 G700",  # the home sensors' low and high thresholds
)


class _Motor(NamedTuple):
    steps: int
    sensor: int
    moving: int


class Scf4Lens(SerialLens):
    """Homes as it opens. Codes in the profile's `code_map` are steps from the home sensor.

    Set `reverse_homing` for a lens whose sensor reads 1 below home and 0 above. The currents (0 to
    255) and `step_period` (higher is slower) are in its own units, with Kurokesu's defaults.
    """

    def __init__(
        self,
        port: str,
        profile: CameraProfile,
        *,
        axis: str = "B",
        reverse_homing: bool = False,
        motor_current: int = 190,
        idle_current: int = 120,
        step_period: int = 600,
        start: float = START_DIOPTRES,
        hold: bool = False,
        baud: int = BAUD,
        timeout_s: float = 2.0,
        travel_timeout_s: float = 20.0,
    ) -> None:
        if not isinstance(axis, str) or axis.upper() not in _AXES:
            raise InputError(f"the SCF4's axis must be A, B or C, not {axis!r}")
        if profile.code_map is None:
            raise InputError("an SCF4 lens needs a code_map in the profile, in steps from home")
        self.scale = CodeScale(profile, -_COUNTER // 2, _COUNTER // 2 - 1)
        self._axis, self._travel_timeout_s = axis.upper(), travel_timeout_s
        motors = {
            "run": check_count("motor_current", motor_current, 1, 255),
            "idle": check_count("idle_current", idle_current, 0, 255),
            "period": check_count("step_period", step_period, 1, _COUNTER - 1),
        }
        self._unanswered = 0
        super().__init__(SerialPort(port, "SCF4", baud), hold, timeout_s)
        with self._port.closed_on_failure():
            self.version = self._ask("$S")
            for command in ("$B2", *_SET_UP):
                self._ask(command.format(**motors))
            try:
                self._home(-1 if reverse_homing else 1)
                self.move(start)
                self.wait()
            except BaseException:
                with suppress(DeviceError):
                    self._park()
                raise

    def wait(self) -> None:
        """Return once the motor is still."""
        self._wait_until(lambda motor: not motor.moving, "did not come to rest")

    def _home(self, upwards: int) -> None:
        self._ask("M238")
        self._ask(f"M231 {self._axis}")
        if self._motor().sensor:
            self._run_until_sensor(0, -upwards)
        self._run_until_sensor(1, upwards)  # always from one side, so that backlash cancels
        self._home_count = self._motor().steps
        self._leave_homing()

    def _run_until_sensor(self, wanted: int, direction: int) -> None:
        self._ask(f"G0 {self._axis}{direction * _HOMING_NUDGE}")
        self._wait_until(lambda motor: motor.sensor == wanted, "did not find its home sensor")
        self._halt()

    def _leave_homing(self) -> None:
        self._ask(f"M230 {self._axis}")
        self._ask("M239")

    def _send_code(self, code: int) -> None:
        if (motor := self._motor()).moving:  # moves are relative, so they need a still start
            self._halt()
            motor = self._motor()
        here = (motor.steps - self._home_count + _COUNTER // 2) % _COUNTER - _COUNTER // 2
        if code != here:
            self._ask(f"G0 {self._axis}{code - here}")

    def _park(self) -> None:
        """A stepper keeps its place unpowered, so it need only stop."""
        self._ask(f"M0 {self._axis}")
        self._leave_homing()

    def _halt(self) -> None:
        self._ask(f"M0 {self._axis}")
        self.wait()

    def _wait_until(self, is_done: Callable[[_Motor], bool], failure: str) -> None:
        deadline_s = time.monotonic() + self._travel_timeout_s
        while not is_done(self._motor()):
            if time.monotonic() > deadline_s:
                self._ask(f"M0 {self._axis}")
                raise DeviceError(f"{self._port.name} {failure} in {self._travel_timeout_s:g} s")
            time.sleep(_POLL_S)

    def _motor(self) -> _Motor:
        reply = self._ask("!1")
        try:
            numbers = [int(part) for part in reply.split(",")]
        except ValueError:
            numbers = []
        if len(numbers) != 3 * len(_AXES):
            raise DeviceError(f"{self._port.name} sent the status {reply!r}, not nine numbers")
        return _Motor(*numbers[_AXES.index(self._axis) :: len(_AXES)])

    def _ask(self, command: str) -> str:
        if not self._unanswered:  # a reply that came too late would put every later one out of step
            self._port.take_unread()
        self._port.write(command.encode("ascii") + b"\n")
        self._unanswered += 1
        reply = None
        while self._unanswered:  # more than one if Ctrl-C cut an earlier exchange short
            reply = self._port.read_line(self._timeout_s)
            self._unanswered = 0 if reply is None else self._unanswered - 1
        if reply is None:
            raise DeviceError(f"{self._port.name} did not answer {command!r}")
        if reply.upper().startswith("ERR"):
            raise DeviceError(f"{self._port.name} refused {command!r} ({reply})")
        return reply
