"""Autofocus that runs in picamera2's own thread, on the frames that a program asked for."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.decision import Decision, Mode, State
from afcore.control.loop import Control, Step
from afcore.devices import Camera
from afcore.errors import AfcoreError, DeviceError, FrameTimeoutError
from afcore.frame import Frame
from afdrivers.host import Host
from afdrivers.picamera.session import Session
from afdrivers.profiles import within_travel
from afdrivers.upkeep import BoardLoop

_log = logging.getLogger("afdrivers")


class _Pushed(Camera):
    """The loop's view of a camera whose frames are handed to it."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def read(self, timeout_s: float = 1.0) -> Frame:
        raise DeviceError("this camera is read by picamera2's own thread")

    def clock_ns(self) -> int:
        return self._host.clock_ns()

    def close(self) -> None:
        pass


class Focus:
    """Focus beside a `Picamera2`. Its methods may be called from any thread, before or after start.

    If the lens fails, focus stops and the camera runs on; `error` and `wait` then say why.
    """

    def __init__(self, session: Session, host: Host, **settings: Any) -> None:
        self.lens_path = session.plan.lens.path
        self.faults = session.faults
        self.decision: Decision | None = None
        """The answer to the last frame."""
        self.error: str | None = None
        self.loop: BoardLoop | None = None
        """Made when the camera first starts."""
        self.observers: list[Callable[[Step], None]] = []
        """Called with each turn, in picamera2's thread. They must not keep the frame's image."""
        self._session, self._host = session, host
        # It takes each call first, so that a bad argument is raised to whoever gave it.
        self._checker = Autofocus(session.profile, **settings)
        self.limits = self._checker.limits
        """Far and near, as given on opening."""
        self._settings = settings
        self._early: list[Control] = []
        self._unanswered, self._is_open = False, True
        self._changed = threading.Condition()
        session.aim(self._checker.settings.window)

    @property
    def state(self) -> State:
        """How focus stood at the last frame."""
        if self.error:
            return State.FAILED
        return self.decision.state if self.decision else State.IDLE

    @property
    def mode(self) -> Mode:
        """The mode last asked for."""
        return self._checker.settings.mode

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
        return None if waiting else self.state

    def wait(self, timeout_s: float = 10.0) -> bool:
        """Wait for a verdict, and return whether it is `focused`. Not for use in a callback."""
        with self._changed:
            if not self._changed.wait_for(lambda: self.verdict or not self._is_open, timeout_s):
                if self.state is State.SCANNING and not self._unanswered:
                    return False
                raise FrameTimeoutError(f"no frame in {timeout_s:g} s; is the camera started?")
            if self.error:
                raise DeviceError(self.error)
            return self.verdict is State.FOCUSED

    def send(self, name: str, *args: Any) -> None:
        """Have a method of `Autofocus` called before the next frame."""
        with self._changed:
            control = Control(name, args)
            control.apply(self._checker)
            self._unanswered = True
            if self.loop:
                self.loop.send(name, *args)
            else:
                self._early.append(control)
                self._session.aim(self._checker.settings.window)

    def trigger(self) -> None:
        """Start a search."""
        self.send("trigger")

    def set_mode(self, mode: str) -> None:
        """`auto`, `continuous` or `manual`."""
        self.send("set_mode", mode)

    def set_window(self, window: Sequence[float] | None) -> None:
        """x, y, width and height as shares of the picture; None is the centre."""
        self.send("set_window", window)

    def move_to(self, dioptres: float) -> None:
        """Change to manual mode, and put the lens there."""
        self.send("move_to", dioptres)

    def attach(self) -> None:
        """Take the lens, if this is the camera's first start."""
        with self._changed:
            if self.loop or not self._is_open:
                return
            session, lens = self._session, self._session.open_lens()
            controller = Autofocus(within_travel(session.profile, lens.limits), **self._settings)
            loop = BoardLoop(_Pushed(self._host), lens, controller, session)
            loop.observers = self.observers
            for name, args in self._early:
                loop.send(name, *args)
            self.loop = loop

    def take(self, request: Any) -> None:
        """Answer a completed request. Never raises, since that would end picamera2's thread."""
        with self._changed:
            if self.loop is None or self.error or not self._is_open:
                return
            try:
                with self._session.reader.frame(request) as frame:
                    if frame is not None:
                        self._unanswered = False
                        self.decision = self.loop.answer(frame).decision
            except Exception as error:
                self.error = f"autofocus has stopped: {error}"
                _log.error("%s", self.error, exc_info=not isinstance(error, AfcoreError))
            self._changed.notify_all()

    def close(self) -> None:
        """Stop focusing, once the frame in hand is done."""
        with self._changed:
            self._is_open = False
            self._changed.notify_all()
