"""A GRBL 1.1 controller that drives one axis, and a light from its spindle output."""

import re
import time
from collections import deque
from collections.abc import Callable, Mapping

from afsim.emulators.motion import Motion
from afsim.emulators.serial_device import Clock, SerialDevice, WallClock

_BOOT_S = 0.05
_LONGEST_LINE = 79
_SWITCH_HYSTERESIS_MM = 0.2
_OFFSET_EVERY = 10  # status reports
_WORD = re.compile(r"([A-Z])([-+]?(?:\d+\.?\d*|\.\d+))")
_CODES = {"G0", "G1", "G4", "G21", "G53", "G90", "M3", "M5"}
_DEFAULT_SETTINGS = {10: 1, 13: 0, 20: 0, 21: 0, 22: 0, 23: 0, 24: 25, 25: 500, 27: 1, 30: 1000} | {
    first + axis: value
    for first, value in ((110, 6000), (120, 500), (130, 1000))
    for axis in range(3)
}


class GrblEmulator(SerialDevice):
    """The carriage travels from 0 down to `-$130` mm, with its home switch at the end of `$23`.

    `settings` overlay the defaults, which have neither homing nor limits, as GRBL's have not.
    `switches` are the axes that have one: `$H` needs all three, as on stock firmware, and `$HX`
    needs `single_axis_homing`. Until it is homed, GRBL counts from wherever it was switched on.
    `drive` is called with the carriage's position as that changes.
    """

    def __init__(
        self,
        *,
        axis: str = "X",
        settings: Mapping[int, float] | None = None,
        switches: str = "XYZ",
        single_axis_homing: bool = False,
        start_mm: float = 0.0,
        work_offset_mm: float = 0.0,
        resets_on_open: bool = True,
        clock: Clock | None = None,
        on_light: Callable[[float], None] = lambda share: None,
        drive: Callable[[float], None] = lambda position_mm: None,
    ) -> None:
        super().__init__()
        self.settings = {**_DEFAULT_SETTINGS, **(settings or {})}
        self.light = 0.0
        self.switch_mm: float | None = None
        """Where a hard limit switch, or an obstacle, stands."""
        self.jammed = False
        """Set for a controller that takes moves and never finishes them."""
        self._axis, self._offset_mm = axis, work_offset_mm
        self._axis_number = "XYZ".index(axis)
        self._resets_on_open, self._on_light = resets_on_open, on_light
        self._clock = clock or WallClock()
        self._drive, self._driven_mm = drive, start_mm
        self._motion, self._zero_mm = Motion.resting(start_mm), start_mm
        self._switches, self._single_axis_homing = switches, single_axis_homing
        self._towards = -1 if int(self.settings[23]) >> self._axis_number & 1 else 1
        self._home_mm = 0.0 if self._towards > 0 else -self.settings[130 + self._axis_number]
        self._is_on_switch = axis in switches and self._towards * (start_mm - self._home_mm) >= 0
        self._boots_at: float | None = None
        self._is_locked = self._boots_locked
        self._clear()

    def position_mm(self, time_s: float | None = None) -> float:
        """Where the carriage really is, in the coordinates of a homed machine."""
        return self._motion.position(self._clock.now_s() if time_s is None else time_s)

    @property
    def is_moving(self) -> bool:
        """Whether the carriage is in motion."""
        return self._clock.now_s() < self._motion.end_s

    def restart(self) -> None:
        """Reboot, as after a brown-out. Bytes sent meanwhile are lost."""
        with self.lock:
            self._clear()
            self._is_locked, self._zero_mm = self._boots_locked, self.position_mm()
            self._boots_at = time.monotonic() + _BOOT_S

    @property
    def _is_jogging(self) -> bool:
        return self._was_jog and self.is_moving

    @property
    def _boots_locked(self) -> bool:
        return bool(self.settings[22] or (self.settings[21] and self._is_on_switch))

    def _clear(self) -> None:
        self._motion = Motion.resting(self.position_mm())
        self._line = ""
        self._lines: deque[str] = deque()
        self._held_goal: float | None = None
        self._is_dwelling = self._is_mute = self._is_homing = self._was_jog = False
        self._feed = 0.0
        self._reports = 0
        self._set_light(0.0)

    def _opened(self) -> None:
        if self._resets_on_open:
            self.restart()

    def _is_busy(self) -> bool:
        return (
            self._boots_at is not None
            or self._is_dwelling
            or self._is_jogging
            or self.switch_mm is not None
        )

    def _receive(self, data: bytes) -> None:
        for character in data.decode("latin-1") if self._boots_at is None else "":
            if character == "\x18":
                self._soft_reset()
            elif self._is_mute:
                continue
            elif character == "\x85":
                if self._is_jogging:
                    self._motion = Motion.resting(self.position_mm())
            elif character in "?!~":
                self._act_at_once(character)
            elif character in "\r\n":
                self._lines.append(self._line)
                self._line = ""
            else:
                self._line += character
            self._tick()

    def _tick(self) -> None:
        if self._boots_at is not None and time.monotonic() >= self._boots_at:
            self._boots_at = None
            self._greet()
        if self._is_dwelling and self._held_goal is None and not self.jammed:
            self._clock.skip_to(self._motion.end_s)
        self._check_switch()
        if (position_mm := self.position_mm()) != self._driven_mm:
            self._driven_mm = position_mm
            self._drive(position_mm)
        if self._is_dwelling and not (self.is_moving or self.jammed or self._held_goal is not None):
            self._is_dwelling = self._is_homing = False
            self._say("ok")
        while self._lines and not self._is_dwelling:
            line = self._lines[0].replace(" ", "").upper()
            if self.is_moving and self._axis in line:  # one move at a time
                self._clock.skip_to(self._motion.end_s)
                return
            self.commands.append(self._lines.popleft())
            if reply := self._execute(line):
                self._say(reply)

    def _check_switch(self) -> None:
        start, here = self._motion.start, self.position_mm()
        if self.switch_mm is not None and min(start, here) < self.switch_mm < max(start, here):
            self._motion = Motion.resting(self.switch_mm)
            self._halt_with_alarm(1)
        elif self._axis in self._switches:
            edge_mm = self._home_mm - self._towards * _SWITCH_HYSTERESIS_MM * self._is_on_switch
            if (self._towards * (here - edge_mm) >= 0) != self._is_on_switch:
                self._is_on_switch = not self._is_on_switch
                if self.settings[21] and not self._is_homing:  # either edge interrupts
                    self._motion = Motion.resting(edge_mm + (here - edge_mm) * 1e-6)
                    self._halt_with_alarm(1)

    def _act_at_once(self, character: str) -> None:
        if character == "?":
            if self._is_jogging:  # whoever asks is waiting for it
                self._clock.skip_to(self._motion.end_s)
            self._say(self._status())
        elif character == "!" and self.is_moving:
            self.commands.append("!")
            self._held_goal = self._motion.goal
            self._motion = Motion.resting(self.position_mm())
        elif character == "~" and self._held_goal is not None:
            self._start(self._held_goal)
            self._held_goal = None

    def _status(self) -> str:
        state = "Run" if self.is_moving else "Idle" if self._held_goal is None else "Hold:0"
        name, shift = ("MPos", 0.0) if int(self.settings[10]) & 1 else ("WPos", self._offset_mm)
        place = self._coordinates(self.position_mm() - self._zero_mm - shift)
        parts = [f"{name}:{place}", "FS:0,0", *[f"Pn:{self._axis}"] * self._is_on_switch]
        if self._reports % _OFFSET_EVERY == 0:
            parts.append(f"WCO:{self._coordinates(self._offset_mm)}")
        self._reports += 1
        state = "Home" if self._is_homing else "Alarm" if self._is_locked else state
        state = "Jog" if self._is_jogging else state
        return f"<{state}|{'|'.join(parts)}>"

    def _coordinates(self, value_mm: float) -> str:
        values = [value_mm * (axis == self._axis) for axis in "XYZ"]
        return ",".join(f"{v / 25.4:.4f}" if self.settings[13] else f"{v:.3f}" for v in values)

    def _execute(self, line: str) -> str | None:
        if len(line) > _LONGEST_LINE:
            return "error:11"
        if line.startswith("$J="):
            return self._jog(line[3:])
        if line.startswith("$"):
            return self._execute_system(line)
        if line and (self._is_locked or self._is_jogging):
            return "error:9"
        self._was_jog = False
        if _WORD.sub("", line):
            return "error:1"
        words = _WORD.findall(line)
        codes = {f"{letter}{float(number):g}" for letter, number in words if letter in "GM"}
        values = {letter: float(number) for letter, number in words}
        if codes - _CODES:
            return "error:20"
        self._feed = values.get("F", self._feed)
        if codes & {"M3", "M5"}:
            self._set_light(min(values.get("S", 0.0) / self.settings[30], 1.0) * ("M3" in codes))
        if self._axis in values:
            offset_mm = 0.0 if "G53" in codes else self._offset_mm
            return self._execute_move(values[self._axis] + offset_mm, "G0" in codes)
        self._is_dwelling = "G4" in codes
        return None if self._is_dwelling else "ok"

    def _jog(self, line: str) -> str:
        words = _WORD.findall(line)
        values = {letter: float(number) for letter, number in words}
        codes = {f"G{float(number):g}" for letter, number in words if letter == "G"}
        if self._is_locked or (self.is_moving and not self._was_jog):
            return "error:8"
        if codes - {"G21", "G53", "G90"} or "F" not in values:
            return "error:16" if "F" in values else "error:22"
        if self._axis in values:
            goal_mm = values[self._axis] + (0.0 if "G53" in codes else self._offset_mm)
            if self.settings[20] and not -self.settings[130 + self._axis_number] <= goal_mm <= 0:
                return "error:15"
            self._was_jog, self._feed = True, values["F"]
            self._start(goal_mm + self._zero_mm)
        return "ok"

    def _execute_move(self, goal_mm: float, is_rapid: bool) -> str | None:
        if not (self._feed or is_rapid):
            return "error:22"
        if self.settings[20] and not -self.settings[130 + self._axis_number] <= goal_mm <= 0:
            self._halt_with_alarm(2)
            return None
        self._start(goal_mm + self._zero_mm, is_rapid)
        return "ok"

    def _execute_system(self, line: str) -> str | None:
        if line == "$$":
            self._say(*(f"${number}={value:g}" for number, value in sorted(self.settings.items())))
        elif line == "$X":
            self._is_locked = False
        elif line == "$I":
            self._say("[VER:1.1h.20190830:]", f"[OPT:V{'H' * self._single_axis_homing},15,128]")
        elif line.startswith("$H"):
            return self._home(line[2:]) if self.settings[22] else "error:5"
        else:
            return "error:3"
        return "ok"

    def _home(self, axes: str) -> str | None:
        self._is_homing = True  # stock firmware stays so after refusing an axis
        if axes and not (self._single_axis_homing and axes in ("X", "Y", "Z")):
            return "error:3"
        if set(axes or "XYZ") - set(self._switches):
            self._say("ALARM:9")
            self._clear()
            self._is_locked = True
            self._greet()
            return None
        if self._axis in (axes or "XYZ"):
            self._start(self._home_mm - self._towards * self.settings[27], is_rapid=True)
            self._zero_mm = 0.0
        self._is_locked, self._is_dwelling = False, True
        return None

    def _start(self, goal_mm: float, is_rapid: bool = False) -> None:
        top_rate = self.settings[110 + self._axis_number]
        rate = top_rate if is_rapid else min(self._feed or top_rate, top_rate)
        self._motion = Motion.at_speed(self.position_mm(), goal_mm, self._clock.now_s(), rate / 60)

    def _halt_with_alarm(self, number: int) -> None:
        self._clear()
        self._is_locked = self._is_mute = True
        self._say(f"ALARM:{number}", "[MSG:Reset to continue]")

    def _soft_reset(self) -> None:
        self.commands.append("reset")
        if self.is_moving:
            self._is_locked = True
            self._say("ALARM:3")
        self._is_locked |= bool(self.settings[21] and self._is_on_switch)
        self._clear()
        self._greet()

    def _greet(self) -> None:
        self._say("", "Grbl 1.1h ['$' for help]")
        if self._is_locked:
            self._say("[MSG:'$H'|'$X' to unlock]")

    def _set_light(self, share: float) -> None:
        self.light = share
        self._on_light(share)

    def _say(self, *lines: str) -> None:
        self._send("".join(f"{line}\r\n" for line in lines).encode("ascii"))
