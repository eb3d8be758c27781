"""A target stage on one axis of a GRBL 1.1 controller, with a light on its spindle output."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from afcore.checks import check_number, check_range
from afcore.devices import Stage
from afcore.errors import DeviceError, InputError
from afdrivers.serial.grbl_homing import find_origin
from afdrivers.serial.grbl_link import POLL_S, GrblLink, Setting, axis_number
from afdrivers.serial.port import BAUD, SerialPort

_ARRIVAL_TOLERANCE_MM = 0.1
_HOLD = b"!"
_HOLD_POLLS = 15


class GrblStage(Stage):
    """Positions are machine coordinates, which a work offset cannot shift.

    GRBL knows no position when it starts. Either it homes, or, with `homing=False`, the carriage
    must stand at 0 as the port opens. Every move ends going upwards if `backlash_mm` is given.
    """

    def __init__(
        self,
        port: str,
        travel_mm: tuple[float, float],
        *,
        axis: str = "X",
        feed_mm_min: float = 1500.0,
        homing: bool = True,
        backlash_mm: float = 0.0,
        baud: int = BAUD,
        timeout_s: float = 3.0,
        boot_s: float = 2.5,
    ) -> None:
        self._axis = axis_number(axis)
        self._limits_mm = check_range("travel_mm", travel_mm)
        if not homing and not self._limits_mm[0] <= 0 <= self._limits_mm[1]:
            raise InputError("a stage that does not home starts at 0, so travel_mm must include 0")
        self._backlash_mm = check_number("backlash_mm", backlash_mm, 0, 20)
        feed_mm_min = check_number("feed_mm_min", feed_mm_min, 1, 1e5)
        self._light: float | None = None
        self._move: tuple[float, float] | None = None  # its goal, and how long it should take
        self._port = SerialPort(port, "stage", baud)
        with self._port.closed_on_failure():
            self._link = GrblLink(self._port, timeout_s, boot_s)
            top_rate = self._link.settings.get(Setting.TOP_RATE + self._axis) or feed_mm_min
            self.speed_mm_s = min(feed_mm_min, top_rate) / 60
            self._origin_mm = find_origin(self._link, self._axis, self._limits_mm, homing)

    @property
    def limits_mm(self) -> tuple[float, float]:
        return self._limits_mm

    def position_mm(self) -> float:
        """Ask where the carriage is. During a move, ask at most five times a second."""
        with self._stopped_on_failure():
            return self._link.status().machine_mm[self._axis] - self._origin_mm

    def move_to(self, position_mm: float) -> None:
        self._check_travel(position_mm)
        if self._backlash_mm and position_mm < self.position_mm():
            self.start_move(max(position_mm - self._backlash_mm, self._limits_mm[0]))
        self.start_move(position_mm)
        self.wait()

    def start_move(self, position_mm: float, speed_mm_s: float | None = None) -> None:
        """Finish any earlier move, start this one and return at once."""
        self._check_travel(position_mm)
        speed = self.speed_mm_s if speed_mm_s is None else speed_mm_s
        speed = min(check_number("stage speed", speed, 0.01), self.speed_mm_s)
        self.wait()
        with self._stopped_on_failure():
            distance_mm = position_mm - self.position_mm()
            self._move = (position_mm, self._link.move_time_s(self._axis, distance_mm, speed))
            self._link.start_move(self._axis, position_mm + self._origin_mm, speed)

    def wait(self) -> None:
        """Return once the move in progress has arrived."""
        if self._move is None:
            return
        goal_mm, expected_s = self._move
        with self._stopped_on_failure():
            self._link.wait_for_motion(expected_s)
            reached_mm = self.position_mm()
            if abs(reached_mm - goal_mm) > _ARRIVAL_TOLERANCE_MM:  # it may still be moving
                raise DeviceError(
                    f"{self._port.name} stopped at {reached_mm:g} mm, not {goal_mm:g}"
                )
            self._move = None

    def set_light(self, share: float) -> None:
        """Set the spindle's PWM, from 0 (off) to 1."""
        share = check_number("light", share, 0, 1)
        self.wait()  # GRBL would hold the command back until then
        with self._stopped_on_failure():
            self._send_light(share)

    def stop(self) -> None:
        """Brake, then drop the rest of the move. A reset alone would lose the position."""
        if self._move is None:
            return
        self._move = None
        self._port.write(_HOLD)
        try:
            has_halted = self._link.fault is None and self._wait_for_hold()
        except DeviceError:
            has_halted = False
        finally:
            self._link.reset()
        if not has_halted:
            self._link.fault = self._link.fault or "could not be braked, and was reset"
        elif self._light and self._link.fault is None:
            self._send_light(self._light)

    def close(self) -> None:
        try:
            with suppress(DeviceError):
                self.stop()
                if self._light and self._link.fault is None:
                    self._send_light(0.0)
        finally:
            self._port.close()

    def _check_travel(self, position_mm: float) -> None:
        low, high = self._limits_mm
        if not low <= check_number("stage position", position_mm) <= high:
            raise InputError(
                f"stage position {position_mm:g} mm is outside its travel of {low:g} to {high:g} mm"
            )

    def _send_light(self, share: float) -> None:
        full = self._link.settings.get(Setting.FULL_SPINDLE, 1000.0)
        self._light = share
        self._link.command(f"M3 S{share * full:.1f}" if share else "M5")

    def _wait_for_hold(self) -> bool:
        for poll in range(_HOLD_POLLS):
            if self._link.status().state in ("Idle", "Hold:0"):
                return True
            time.sleep(POLL_S if poll else POLL_S / 10)
        return False

    @contextmanager
    def _stopped_on_failure(self) -> Iterator[None]:
        self._link.check_position()
        try:
            yield
        except BaseException:
            with suppress(DeviceError):
                self.stop()
            raise
