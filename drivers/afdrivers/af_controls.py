"""libcamera's autofocus controls and metadata, in terms of calls on `Autofocus`.

The meanings are those of libcamera's `control_ids_core.yaml`. Nothing here knows how the controls
arrive, so the bridge and picamera2 share it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Self

from afcore.checks import check_count, check_number, clamp_number
from afcore.control.decision import Mode, State
from afcore.errors import InputError
from afcore.window import Window

Rectangle = tuple[int, int, int, int]
"""x, y, width and height in unbinned sensor pixels."""
Span = tuple[float, float]
"""Far and near, in dioptres."""

AF_CONTROLS = frozenset(
    {"AfMode", "AfTrigger", "AfPause", "AfMetering", "AfWindows", "AfRange", "AfSpeed"}
    | {"LensPosition"}
)
MAX_WINDOWS = 10

# Each in the order of libcamera's numbers.
_MODES = (Mode.MANUAL, Mode.AUTO, Mode.CONTINUOUS)
_STATES = (State.IDLE, State.SCANNING, State.FOCUSED, State.FAILED)
_CHOICES = {"AfMode": 3, "AfRange": 3, "AfPause": 3, "AfSpeed": 2, "AfMetering": 2, "AfTrigger": 2}
_START, _FAST, _DEFERRED, _RESUME = 0, 1, 1, 2


class PauseState(IntEnum):
    """`AfPauseState`."""

    RUNNING = 0
    PAUSING = 1
    PAUSED = 2


class Ranges(NamedTuple):
    """What each `AfRange` searches."""

    normal: Span
    macro: Span
    full: Span

    @classmethod
    def within(cls, travel: Span, af_block: Mapping[str, Any] | None = None) -> Self:
        """The ranges of a tuning's `rpi.af` block, cut to the lens's travel.

        A range that starts at infinity also gets the travel beyond it, where cold or gravity can
        put infinity. Without a block, the travel is divided as on the Camera Module 3.
        """
        far, near = travel
        given = (af_block or {}).get("ranges", {})
        normal = {"min": 0.0, "max": 0.8 * near} | given.get("normal", {})
        macro = {"min": 0.2 * near, "max": near} | given.get("macro", {})
        full = {"min": far, "max": near} | given.get("full", {})

        def span(ends: Mapping[str, Any]) -> Span:
            low, high = (check_number(f"a range's {end}", ends[end]) for end in ("min", "max"))
            low, high = far if low == 0 else max(low, far), min(high, near)
            return (low, high) if low < high else travel

        return cls(span(normal), span(macro), span(full))


class AfControls:
    """One camera's controls. Its controller must start in manual mode, as libcamera does.

    `send(name, *args)` queues a call on the controller, as `FocusLoop.send` does. Give `observe`
    the state of every decision. `pull_s` is the controller's, which `AfSpeed` Fast sets aside. Not
    thread-safe.
    """

    def __init__(
        self,
        send: Callable[..., None],
        travel: Span,
        ranges: Ranges | None = None,
        pull_s: float = 0.0,
    ) -> None:
        self.mode, self.state, self.pause = Mode.MANUAL, State.IDLE, PauseState.RUNNING
        self.limits = travel
        """No range, and no manual move, passes these."""
        self._send = send
        self._ranges = ranges or Ranges.within(travel)
        self._field: Rectangle = (0, 0, 0, 0)
        self._chosen: dict[str, Any] = {"AfRange": 0, "AfSpeed": 0, "AfMetering": 0}
        self._just_triggered = False
        self._pull_s = pull_s
        self._sent: dict[str, Any] = {"set_pull": pull_s}
        self._default_windows: list[Sequence[float]] = []
        self._aimed: list[Sequence[float]] = []

    @property
    def metadata(self) -> dict[str, int]:
        """`AfState` and `AfPauseState`, as libcamera numbers them."""
        return {"AfState": _STATES.index(self.state), "AfPauseState": int(self.pause)}

    @property
    def af_mode(self) -> int:
        """`mode`, as libcamera numbers it."""
        return _MODES.index(self.mode)

    def set_default_window(self, window: Window | None) -> None:
        """Where to focus unless `AfMetering` asks for windows. None is the centre."""
        self._default_windows = [] if window is None else [window]
        self._configure()

    def set_default_windows(
        self, windows: Iterable[Sequence[float]], frame_index: int | None = None
    ) -> None:
        """The same for several, told to the controller at once, as its own calls take them."""
        self._default_windows = list(windows)
        if not self._chosen["AfMetering"]:
            self._aim(self._default_windows, frame_index)

    def set_pull(self, seconds: float) -> None:
        """Change how long a pull takes at `AfSpeed` Normal."""
        self._pull_s = seconds
        self._configure()

    def set_limits(self, limits: Span) -> None:
        """Change `limits`, at once."""
        self.limits = limits
        self._update("set_limits", limits)
        self._configure()

    def set_field(self, field: Rectangle) -> None:
        """Say which part of the sensor the frames cover. `AfWindows` stay where they are on it."""
        self._field = field
        self._configure()

    def apply(self, controls: Mapping[str, Any]) -> float | None:
        """Act on one request's controls, or on none of them if one is malformed.

        Returns the position, if `LensPosition` was obeyed.
        """
        given = {name: _checked(name, controls[name]) for name in AF_CONTROLS & controls.keys()}
        self._chosen |= given
        if "AfMode" in given:
            self._set_mode(_MODES[given["AfMode"]])
        if "AfTrigger" in given and self.mode is Mode.AUTO:
            self._trigger(given["AfTrigger"] == _START)
        if "AfPause" in given and self.mode is Mode.CONTINUOUS:
            self._set_pause(given["AfPause"])
        self._configure()
        if "LensPosition" not in given or self.mode is not Mode.MANUAL:
            return None
        position = clamp_number("LensPosition", given["LensPosition"], self.limits)
        self._update("set_limits", self.limits)
        self._send("move_to", position)
        return position

    def observe(self, state: State) -> None:
        """Take in the state of a decision that was made after every call sent so far."""
        # picamera2's `autofocus_cycle` hangs unless some frame says that it is scanning.
        just_triggered, self._just_triggered = self._just_triggered, False
        if just_triggered or not self._running:
            return
        # Continuous mode has no idle state: without a verdict, it is still looking.
        looking = state is State.IDLE and self.mode is Mode.CONTINUOUS
        self.state = State.SCANNING if looking else state
        if self.pause is PauseState.PAUSING and self.state is not State.SCANNING:
            self._halt()

    @property
    def _running(self) -> bool:
        """Whether the lens may move, and the state change, without a further control."""
        if self.mode is Mode.CONTINUOUS:
            return self.pause is not PauseState.PAUSED
        return self.state is State.SCANNING

    def _set_mode(self, mode: Mode) -> None:
        if mode is self.mode:
            return
        self._send("set_mode", mode.value)
        if self.pause is PauseState.PAUSED:
            self._send("resume")
        self.mode, self.pause = mode, PauseState.RUNNING
        self.state = State.SCANNING if mode is Mode.CONTINUOUS else State.IDLE

    def _trigger(self, start: bool) -> None:
        if start and self.state is not State.SCANNING:
            self.state, self._just_triggered = State.SCANNING, True
            self._configure()
            self._send("trigger")
        elif not start and self.state is State.SCANNING:
            self.state = State.IDLE
            self._send("cancel")

    def _set_pause(self, pause: int) -> None:
        if pause == _RESUME:
            if self.pause is PauseState.PAUSED:
                self._send("resume")
            self.pause = PauseState.RUNNING
        elif self.pause is not PauseState.PAUSED:
            if pause == _DEFERRED and self.state is State.SCANNING:
                self.pause = PauseState.PAUSING
            else:
                self._halt()

    def _halt(self) -> None:
        self.pause = PauseState.PAUSED
        self._send("pause")

    def _configure(self) -> None:
        """Settings wait until the lens may move, since new limits could move it."""
        if not self._running:
            return
        chosen = self._chosen
        far, near = self._ranges[chosen["AfRange"]]
        far, near = max(far, self.limits[0]), min(near, self.limits[1])
        self._update("set_limits", (far, near) if far < near else self.limits)
        self._update("set_pull", 0.0 if chosen["AfSpeed"] == _FAST else self._pull_s)
        rectangles = chosen.get("AfWindows", ()) if chosen["AfMetering"] else ()
        windows = [*_windows(rectangles, self._field)] or self._default_windows
        if windows != self._aimed:
            self._aim(windows)

    def _aim(self, windows: Sequence[Sequence[float]], frame_index: int | None = None) -> None:
        self._aimed = list(windows)
        if len(windows) > 1:
            self._send("set_windows", self._aimed)
        else:
            window = Window(*windows[0][:4]) if windows else None
            self._send("set_window", window, *[] if frame_index is None else [frame_index])

    def _update(self, call: str, value: Any) -> None:
        if call not in self._sent or self._sent[call] != value:
            self._sent[call] = value
            self._send(call, value)


def _checked(name: str, value: Any) -> Any:
    """A control's plain value. libcamera's bindings have their own enumerations and rectangles."""
    if name == "LensPosition":
        return check_number(name, value)
    if name != "AfWindows":
        return check_count(name, getattr(value, "value", value), 0, _CHOICES[name] - 1)
    try:
        sides = [(r.x, r.y, r.width, r.height) if hasattr(r, "width") else r for r in value]
        return [(int(x), int(y), int(width), int(height)) for x, y, width, height in sides]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"AfWindows must be a list of (x, y, width, height): {value!r}") from None


def _windows(rectangles: Iterable[Rectangle], field: Rectangle) -> list[Window]:
    """The parts of the rectangles that lie in the field, as shares of it."""
    left, top, across, down = field
    windows = []
    for x, y, width, height in rectangles:
        x0, x1 = max(x - left, 0), min(x + width - left, across)
        y0, y1 = max(y - top, 0), min(y + height - top, down)
        if x0 < x1 and y0 < y1:
            windows.append(Window(x0 / across, y0 / down, (x1 - x0) / across, (y1 - y0) / down))
    return windows[:MAX_WINDOWS]
