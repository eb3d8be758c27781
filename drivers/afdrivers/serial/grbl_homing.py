"""Finding the origin of one GRBL axis.

Stock GRBL has one homing command, `$H`, which needs switches on Z, X and Y. A stage with a single
switch is homed by `$HX` where the firmware was built with it, or else on its hard limit.
"""

from contextlib import suppress

from afcore.errors import DeviceError
from afdrivers.serial.grbl_link import AXES, HARD_LIMIT_ALARM, GrblAlarmError, GrblLink, Setting

_HOMING_TIMEOUT_S = 180.0
_SINGLE_AXIS_OPTION = "H"
_SEEK_TRAVELS, _LOCATE_PULL_OFFS = 1.5, 5.0  # how far GRBL's own cycle looks for a switch
_MOST_BOUNCES = 5
_ONE_SWITCH_ADVICE = (
    "for a stage with one switch, set $20=0, $22=0 and $21=1, and it is homed on its hard limit"
)


def can_home(link: GrblLink) -> bool:
    """Whether the controller's settings allow some way of homing."""
    return bool(link.settings.get(Setting.HOMING) or link.settings.get(Setting.HARD_LIMITS))


def find_origin(link: GrblLink, axis: int, travel_mm: tuple[float, float], homing: bool) -> float:
    """Home an axis if asked to. Returns the machine position that GRBL reports for our 0."""
    if not homing and link.settings.get(Setting.HOMING):
        raise DeviceError(f"{link.port.name} has homing enabled ($22=1): set homing = true")
    origin_mm = _home(link, axis, travel_mm) if homing else 0.0
    if (state := link.status().state) != "Idle":
        raise DeviceError(f"{link.port.name} is in the state {state}; clear the cause first")
    return origin_mm


def _home(link: GrblLink, axis: int, travel_mm: tuple[float, float]) -> float:
    if not can_home(link):
        raise DeviceError(
            f"{link.port.name} has homing disabled ($22=0), so its position is unknown: enable it; "
            f"or, {_ONE_SWITCH_ADVICE}; or set homing = false and start with the carriage at 0"
        )
    try:
        if not link.settings.get(Setting.HOMING):
            return _HardLimitHoming(link, axis).run(travel_mm)
        _run_homing_cycle(link, axis)
        return 0.0
    except BaseException:
        with suppress(DeviceError):
            link.reset()  # homing ignores a feed hold
        raise


def _run_homing_cycle(link: GrblLink, axis: int) -> None:
    # Ask first: firmware without `$HX` refuses it, and then stays in its homing state.
    if _SINGLE_AXIS_OPTION in link.build_options():
        link.command(f"$H{AXES[axis]}", _HOMING_TIMEOUT_S)
        return
    try:
        link.command("$H", _HOMING_TIMEOUT_S)
    except GrblAlarmError as alarm:
        raise DeviceError(
            f"{alarm}. This firmware homes Z, then X and Y; {_ONE_SWITCH_ADVICE}"
        ) from alarm


class _HardLimitHoming:
    """GRBL's homing cycle, by its own settings, from ordinary moves.

    The firmware halts the motor as the switch closes, so nothing depends on the host's timing.
    """

    def __init__(self, link: GrblLink, axis: int) -> None:
        self._link, self._axis, settings = link, axis, link.settings
        self._length_mm = settings.get(Setting.TRAVEL + axis, 200.0)
        is_at_low_end = int(settings.get(Setting.HOMING_DIRECTIONS, 0)) >> axis & 1
        self._towards, self._switch_mm = (-1, -self._length_mm) if is_at_low_end else (1, 0.0)
        self._pull_off_mm = settings.get(Setting.PULL_OFF) or 1.0
        self._seek_mm_min = settings.get(Setting.HOMING_SEEK) or 500.0
        self._locate_mm_min = settings.get(Setting.HOMING_FEED) or 25.0

    def run(self, travel_mm: tuple[float, float]) -> float:
        nearest_mm = self._switch_mm - self._towards * self._pull_off_mm
        if any(self._towards * (end - nearest_mm) > 0 for end in travel_mm):
            raise DeviceError(
                f"{self._link.port.name} has its limit switch at {self._switch_mm:g} mm, "
                f"so travel_mm must stop at {nearest_mm:g}"
            )
        self._link.command("$X")
        if not self._is_on_switch():
            reach_mm = max(self._length_mm, *(abs(end - self._switch_mm) for end in travel_mm))
            self._approach(_SEEK_TRAVELS * reach_mm, self._seek_mm_min)
            if not self._is_on_switch():
                raise DeviceError(f"{self._link.port.name} was stopped by another axis's switch")
        self._pull_off()
        self._approach(_LOCATE_PULL_OFFS * self._pull_off_mm, self._locate_mm_min)
        origin_mm = self._here_mm() - self._switch_mm
        self._pull_off()
        return origin_mm

    def _approach(self, distance_mm: float, feed_mm_min: float) -> None:
        if not self._trips_switch(self._here_mm() + self._towards * distance_mm, feed_mm_min):
            raise DeviceError(f"{self._link.port.name} found no limit switch in {distance_mm:g} mm")

    def _pull_off(self) -> None:
        goal_mm = self._here_mm() - self._towards * self._pull_off_mm
        # Any edge raises the alarm, so opening the switch does too.
        tripped = all(self._trips_switch(goal_mm, self._seek_mm_min) for _ in range(_MOST_BOUNCES))
        if tripped or self._is_on_switch():
            raise DeviceError(
                f"{self._link.port.name} cannot get clear of its limit switch: "
                "check the switch, or raise the pull-off ($27)"
            )

    def _trips_switch(self, goal_mm: float, feed_mm_min: float) -> bool:
        link = self._link
        expected_s = link.move_time_s(self._axis, goal_mm - self._here_mm(), feed_mm_min / 60)
        try:
            link.start_move(self._axis, goal_mm, feed_mm_min / 60)
            link.wait_for_motion(expected_s)
        except GrblAlarmError as alarm:
            if alarm.number != HARD_LIMIT_ALARM:
                raise
            link.clear_alarm()
            return True
        return False

    def _here_mm(self) -> float:
        return self._link.status().machine_mm[self._axis]

    def _is_on_switch(self) -> bool:
        return AXES[self._axis] in self._link.status().pins
