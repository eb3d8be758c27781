"""GRBL 1.1's line protocol: commands, status reports, alarms and resets."""

import math
import re
import time
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from afcore.errors import DeviceError, InputError
from afdrivers.serial.port import SerialPort

AXES = ("X", "Y", "Z")
HARD_LIMIT_ALARM = "1"
POLL_S = 0.2  # GRBL asks for at most five status requests a second
_RESET = b"\x18"
_MM_PER_INCH = 25.4
_SETTING = re.compile(r"\$(\d{1,4})=(\d{1,9}(?:\.\d+)?)")
_ERRORS = {
    "5": "homing is disabled",
    "8": "it is not idle",
    "9": "it is locked by an alarm",
    "11": "the line is too long",
    "15": "the move is past its soft limits",
    "20": "it does not support that command",
    "22": "no feed rate is set",
}
_ALARMS = {
    "1": "a limit switch was hit",
    "2": "the move is past its soft limits",
    "3": "it was reset in motion",
} | dict.fromkeys(("6", "7", "8", "9", "10"), "homing failed")


class Setting(IntEnum):
    """Numbers of `$` settings. The last three are X's, which Y's and Z's follow."""

    REPORT_INCHES = 13
    HARD_LIMITS = 21
    HOMING = 22
    HOMING_DIRECTIONS = 23
    HOMING_FEED = 24
    HOMING_SEEK = 25
    PULL_OFF = 27
    FULL_SPINDLE = 30
    TOP_RATE = 110
    ACCELERATION = 120
    TRAVEL = 130


class GrblAlarmError(DeviceError):
    """The controller raised an alarm, and halted."""

    def __init__(self, message: str, number: str) -> None:
        super().__init__(message)
        self.number = number


class Status(NamedTuple):
    """A status report. Coordinates are in mm, one for each axis."""

    state: str
    machine_mm: tuple[float, ...]
    work_offset_mm: tuple[float, ...]
    pins: str = ""
    """A letter for each input that is triggered; X, Y and Z are the limit switches."""


def parse_status(line: str, work_offset_mm: tuple[float, ...] | None, unit_mm: float) -> Status:
    """Read a `<...>` report. Most reports omit the work offset, so pass the last one seen.

    Raises ValueError if it is garbled, or if the offset is still unknown.
    """
    state, *parts = line.removeprefix("<").removesuffix(">").split("|")
    found = {
        name: tuple(float(value) * unit_mm for value in values.split(","))
        for name, _, values in (part.partition(":") for part in parts)
        if name in ("MPos", "WPos", "WCO")
    }
    offset = found.get("WCO", work_offset_mm)
    position = found.get("MPos", found.get("WPos"))
    if not line.endswith(">") or offset is None or position is None or len(position) < 3:
        raise ValueError(f"incomplete status report {line!r}")
    moved = tuple(value + shift for value, shift in zip(position, offset, strict=True))
    if not all(map(math.isfinite, moved)):
        raise ValueError(f"garbled status report {line!r}")
    pins = "".join(part.removeprefix("Pn:") for part in parts if part.startswith("Pn:"))
    return Status(state, position if "MPos" in found else moved, offset, pins)


def axis_number(axis: str) -> int:
    """0, 1 or 2, for X, Y or Z."""
    if not isinstance(axis, str) or axis.upper() not in AXES:
        raise InputError(f"axis must be X, Y or Z, not {axis!r}")
    return AXES.index(axis.upper())


class GrblLink:
    """One controller. After an alarm or an unexpected reset, `fault` says what happened."""

    def __init__(self, port: SerialPort, timeout_s: float, boot_s: float) -> None:
        self.port, self._timeout_s = port, timeout_s
        self.fault: str | None = None
        self._work_offset_mm: tuple[float, ...] | None = None
        if not self._wait_for_banner(boot_s):  # not every board restarts when its port opens
            self.reset()
        self.settings = {
            int(found[1]): float(found[2])
            for line in self.command("$$")
            if (found := _SETTING.match(line))
        }

    def command(self, line: str, timeout_s: float | None = None) -> list[str]:
        """Send a line and wait for its `ok`. Returns what was printed before that."""
        self.port.write(line.encode("ascii") + b"\n")
        printed: list[str] = []
        for reply in self._replies(timeout_s or self._timeout_s):
            if self._is_ok(reply, line):
                return printed
            printed.append(reply)
        raise DeviceError(f"{self.port.name} did not answer {line!r}")

    def build_options(self) -> str:
        """A letter for each option that the firmware was compiled with."""
        lines = (line for line in self.command("$I") if line.startswith("[OPT:"))
        return "".join(line.removeprefix("[OPT:").partition(",")[0] for line in lines)

    def start_move(self, axis: int, goal_mm: float, speed_mm_s: float) -> None:
        """Queue a move. It is in machine coordinates, so that no work offset can shift it."""
        self.command(f"G21 G90 G53 G1 {AXES[axis]}{goal_mm:.4f} F{speed_mm_s * 60:.1f}")

    def start_jog(self, axis: int, goal_mm: float, speed_mm_s: float) -> None:
        """As `start_move`, but the move can be cancelled without a reset."""
        self.command(f"$J=G21 G90 G53 {AXES[axis]}{goal_mm:.4f} F{speed_mm_s * 60:.1f}")

    def check_position(self) -> None:
        """Raise `DeviceError` after a fault."""
        if self.fault is not None:
            raise DeviceError(
                f"{self.port.name} {self.fault}, so its position is lost: open it again"
            )

    def move_time_s(self, axis: int, distance_mm: float, speed_mm_s: float) -> float:
        """The longest that a move should take, with its ramps."""
        speed = min(speed_mm_s, (self.settings.get(Setting.TOP_RATE + axis) or math.inf) / 60)
        ramps_s = 2 * speed / (self.settings.get(Setting.ACCELERATION + axis) or 10)
        return abs(distance_mm) / speed + ramps_s

    def wait_for_motion(self, expected_s: float) -> None:
        """Return once every queued move has ended, which the `ok` of a move does not mean."""
        timeout_s = 1.5 * expected_s + self._timeout_s
        dwell = "G4 P0.01"
        self.port.write(dwell.encode("ascii") + b"\n")
        heard_s = started_s = time.monotonic()
        while True:
            for reply in self._replies(POLL_S):
                if self._is_ok(reply, dwell):
                    return
                if reply.startswith(("<Alarm", "<Door", "<Sleep")):
                    raise self._faulted(f"halted in the state {reply[1:].partition('|')[0]}")
                heard_s = time.monotonic()
            if time.monotonic() - heard_s > self._timeout_s + POLL_S:
                raise DeviceError(f"{self.port.name} stopped answering during a move")
            if time.monotonic() - started_s > timeout_s:
                raise DeviceError(f"{self.port.name} did not arrive within {timeout_s:.1f} s")
            self.port.write(b"?")

    def status(self) -> Status:
        """Ask where it is."""
        unit_mm = _MM_PER_INCH if self.settings.get(Setting.REPORT_INCHES) else 1.0
        for reply in self._replies(0):  # a late report would pass for the answer
            self._is_ok(reply, "")
        deadline_s = time.monotonic() + self._timeout_s
        while time.monotonic() < deadline_s:
            self.port.write(b"?")
            for reply in self._replies(POLL_S):
                try:
                    status = parse_status(reply, self._work_offset_mm, unit_mm)
                except ValueError:
                    continue
                self._work_offset_mm = status.work_offset_mm
                return status
        raise DeviceError(f"{self.port.name} did not report its position")

    def reset(self) -> None:
        """Empty its queue. In motion this loses the position, and it always stops the spindle."""
        self.port.write(_RESET)
        if not self._wait_for_banner(self._timeout_s):
            raise DeviceError(
                f"{self.port.name} did not greet us as GRBL: check the port and the baud rate"
            )

    def clear_alarm(self) -> None:
        """Go on after a limit alarm. GRBL's count of steps survives, less any that were lost."""
        self.reset()
        self.fault = None
        self.command("$X")

    def _wait_for_banner(self, timeout_s: float) -> bool:
        if self.port.read_through(b"Grbl", timeout_s) is None:
            return False
        version = self.port.read_line(self._timeout_s) or ""
        if version.startswith("0."):
            raise DeviceError(f"{self.port.name} runs GRBL {version.split()[0]}; 1.1 is needed")
        return True

    def _replies(self, timeout_s: float) -> Iterator[str]:
        deadline_s = time.monotonic() + timeout_s
        while (line := self.port.read_line(deadline_s - time.monotonic())) is not None:
            if line.startswith("ALARM:"):
                self.fault = f"raised {line} ({_ALARMS.get(line[6:], 'see its manual')})"
                raise GrblAlarmError(f"{self.port.name} {self.fault}", line[6:])
            if line.startswith("Grbl"):
                raise self._faulted("restarted by itself")
            yield line
            if time.monotonic() > deadline_s + self._timeout_s:  # it babbles
                return

    def _is_ok(self, reply: str, line: str) -> bool:
        if reply.startswith("error:"):
            reason = _ERRORS.get(reply[6:], "see its manual")
            raise DeviceError(f"{self.port.name} refused {line!r} with {reply} ({reason})")
        return reply == "ok"

    def _faulted(self, what: str) -> DeviceError:
        self.fault = what
        return DeviceError(f"{self.port.name} {what}")
