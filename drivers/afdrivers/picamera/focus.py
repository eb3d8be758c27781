"""`Focus`: what a picamera2 program sees of afcore."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.decision import Decision, Mode, State
from afcore.control.loop import Control, FocusLoop, Step
from afcore.control.settings import Settings
from afcore.errors import DeviceError, FrameTimeoutError
from afcore.window import WeightedWindow
from afdrivers.picamera.breathing import BreathingCrop
from afdrivers.picamera.engine import Engine

EngineMaker = Callable[[Callable[[Step], None]], Engine]
"""Opens an engine that calls its argument with each turn."""

_AF_MODES = {Mode.MANUAL: 0, Mode.AUTO: 1, Mode.CONTINUOUS: 2}
_FULL_RANGE = 2
# The libcamera control that means the same as a call, in the mode where there is one.
_EQUIVALENTS = {
    ("trigger", Mode.AUTO): {"AfTrigger": 0},
    ("cancel", Mode.AUTO): {"AfTrigger": 1},
    ("pause", Mode.CONTINUOUS): {"AfPause": 0},
    ("resume", Mode.CONTINUOUS): {"AfPause": 2},
    ("trigger", Mode.CONTINUOUS): {"AfPause": 2},
}


class Focus:
    """Focus beside a `Picamera2`. Its methods may be called from any thread, before or after start.

    If the lens fails, focus stops and the camera runs on; `error` and `wait` then say why.
    """

    def __init__(self, make_engine: EngineMaker, **settings: Any) -> None:
        self.decision: Decision | None = None
        """The answer to the last frame."""
        self.observers: list[Callable[[Step], None]] = []
        """Called with each turn, in the camera's thread. They must not keep the frame's image."""
        self.breathing: BreathingCrop | None = None
        """Set by `cancel_breathing`."""
        self._unanswered, self._is_open, self._is_locked = False, True, False
        self.engine = engine = make_engine(self._observe)
        self.lens_path, self.faults = engine.lens_path, engine.faults
        # It takes each call first, so that a bad argument is raised to whoever gave it.
        self._checker = Autofocus(engine.profile, **settings)
        self.limits = self._checker.limits
        """Far and near, as given on opening."""
        self.set_windows(_windows_of(self._checker.settings))
        self.apply({"AfRange": _FULL_RANGE, "AfMode": _AF_MODES[self._checker.settings.mode]})

    @property
    def loop(self) -> FocusLoop | None:
        """There is one by the time that the camera has started."""
        return self.engine.loop

    @property
    def error(self) -> str | None:
        """Why focus has stopped, if it has."""
        return self.engine.error

    @property
    def state(self) -> State:
        """How focus stood at the last frame."""
        if self.error:
            return State.FAILED
        return self.decision.state if self.decision else State.IDLE

    @property
    def mode(self) -> Mode:
        """The mode last asked for."""
        return self.engine.controls.mode

    @property
    def lens_position(self) -> float | None:
        """Where the lens was last told to be, in dioptres."""
        return self.loop.lens.position if self.loop else None

    @property
    def verdict(self) -> State | None:
        """`state`, once every call has been acted on and no search is running."""
        if self.error:
            return State.FAILED
        waiting = self._unanswered or self.decision is None or self.state is State.SCANNING
        unreported = self.mode is Mode.AUTO and self.engine.controls.state is State.SCANNING
        return None if waiting or unreported else self.state

    def wait(self, timeout_s: float = 10.0) -> bool:
        """Wait for a verdict, and return whether it is `focused`. Not for use in a callback."""
        with self.engine.changed:
            if not self.engine.changed.wait_for(
                lambda: self.verdict or not self._is_open, timeout_s
            ):
                if self.state is State.SCANNING and not self._unanswered:
                    return False
                raise FrameTimeoutError(f"no frame in {timeout_s:g} s; is the camera started?")
            if self.error:
                raise DeviceError(self.error)
            return self.verdict is State.FOCUSED

    def apply(self, controls: Mapping[str, Any]) -> None:
        """Act on libcamera's focus controls, with no wait in its queue."""
        with self.engine.changed:
            self.engine.apply(controls)
            self._unanswered = True

    def send(self, name: str, *args: Any) -> None:
        """Have a method of `Autofocus` called before the next frame."""
        engine, checker = self.engine, self._checker
        with engine.changed:
            Control(name, args).apply(checker)
            self._unanswered = True
            self._is_locked = {"lock": True, "unlock": False}.get(name, self._is_locked)
            # These go through libcamera's controls, so that the metadata stays true.
            if name == "set_mode":
                engine.apply({"AfMode": _AF_MODES[checker.settings.mode]})
            elif name == "set_pull":
                engine.controls.set_pull(checker.settings.pull_s)
            elif name == "move_to":
                if any(args[1:]) and not self._is_locked:
                    engine.apply({"AfMode": _AF_MODES[Mode.MANUAL]})
                    engine.controls.set_limits(engine.controls.limits)  # in place of `AfRange`
                    engine.send(name, *args)
                elif not self._is_locked:
                    engine.apply({"AfMode": _AF_MODES[Mode.MANUAL], "LensPosition": args[0]})
            elif name in ("set_window", "set_windows"):
                engine.aim(_windows_of(checker.settings), *args[1:])
                engine.apply({"AfMetering": 0})
            elif name == "set_limits":
                engine.controls.set_limits(checker.limits)
            else:
                engine.apply(_EQUIVALENTS.get((name, self.mode), {}))
                engine.send(name, *args)

    def trigger(self) -> None:
        """Start a search."""
        self.send("trigger")

    def set_mode(self, mode: str) -> None:
        """`auto`, `continuous` or `manual`."""
        self.send("set_mode", mode)

    def set_window(self, window: Sequence[float] | None, frame_index: int | None = None) -> None:
        """x, y, width and height as shares of the picture; None is the centre."""
        self.send("set_window", window, frame_index)

    def set_windows(self, windows: Iterable[Sequence[float]]) -> None:
        """Several windows, each with an optional weight."""
        self.send("set_windows", windows)

    def set_pull(self, seconds: float) -> None:
        """Ease each change of subject over this time, unless `AfSpeed` is Fast."""
        self.send("set_pull", seconds)

    def set_track(self, track: bool) -> None:
        """Have the window follow what is in it."""
        self.send("set_track", track)

    def cancel_breathing(self) -> None:
        """From now on, adjust `ScalerCrop` so that the view keeps its size as the lens moves."""
        self.breathing = self.breathing or BreathingCrop(self.engine)

    def move_to(self, dioptres: float, duration_s: float = 0.0) -> None:
        """Change to manual mode, and put the lens there, easing over that time."""
        self.send("move_to", dioptres, duration_s)

    def close(self) -> None:
        """Let go of whoever waits."""
        with self.engine.changed:
            self._is_open = False
            self.engine.changed.notify_all()

    def _observe(self, step: Step) -> None:
        self.decision, self._unanswered = step.decision, False
        for observer in self.observers:
            observer(step)


def _windows_of(settings: Settings) -> Sequence[WeightedWindow]:
    return [WeightedWindow(*settings.window)] if settings.window else settings.windows
