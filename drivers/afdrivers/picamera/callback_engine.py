"""Without the bridge: the controller runs in picamera2's thread, on the program's own frames."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.decision import Mode, State
from afcore.control.loop import Control, Step
from afcore.devices import Camera, Device
from afcore.errors import AfcoreError, DeviceError
from afcore.frame import Frame
from afcore.window import WeightedWindow
from afdrivers.af_controls import AfControls, Ranges
from afdrivers.host import Host
from afdrivers.learning import LearnedStore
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


class CallbackEngine(Device):
    """An `Engine`. `settings` are those of `Autofocus`, but for `mode` and `window`."""

    def __init__(
        self, session: Session, host: Host, observer: Callable[[Step], None], **settings: Any
    ) -> None:
        self.picam2, self.faults, self.profile = session.picam2, session.faults, session.profile
        self.lens_path = session.plan.lens.path
        self.changed = threading.Condition()
        self.loop: BoardLoop | None = None
        self.error: str | None = None
        self._session, self._host, self._observer = session, host, observer
        self._settings = settings
        self._early: list[Control] = []
        self._exposed_at: float | None = None
        self._is_open, self._store = True, LearnedStore(None)
        ranges = Ranges.within(self.profile.lens_range, session.af_block)
        self.controls = AfControls(
            self.send, self.profile.lens_range, ranges, settings.get("pull_s", 0.0)
        )
        self.controls.set_limits(Autofocus(self.profile, **settings).limits)

    def apply(self, controls: Mapping[str, Any]) -> None:
        self.controls.apply(controls)

    def send(self, name: str, *args: Any) -> None:
        if self.loop:
            self.loop.send(name, *args)
            return
        if name == "set_limits":  # an earlier one may lie outside the lens's real travel
            self._early = [control for control in self._early if control.name != name]
        self._early.append(Control(name, args))
        self._session.follow(name, *args)

    def aim(self, windows: Sequence[WeightedWindow], frame_index: int | None = None) -> None:
        self.controls.set_default_windows(windows, frame_index)

    def before_start(self) -> None:
        with self.changed:
            self._session.reader.restart(self.picam2)
            self.controls.set_field(self._session.reader.crop)
            self._session.prepare()

    def after_start(self) -> None:
        with self.changed:
            if self.loop or not self._is_open:
                return
            session, lens = self._session, self._session.open_lens()
            profile = within_travel(session.profile, lens.limits)
            unit = (session.place, "picamera2", self.lens_path, session.evidence)
            self._store = LearnedStore(self._host.state_folder(), *unit)
            controller = self._store.autofocus(profile, mode=Mode.MANUAL, **self._settings)
            self.controls.set_limits(within_travel(profile, self.controls.limits).lens_range)
            self.loop = BoardLoop(_Pushed(self._host), lens, controller, session, [self._observer])
            for name, args in sorted(self._early, key=lambda call: call.name != "set_limits"):
                self.loop.send(name, *args)

    def take(self, request: Any) -> None:
        with self.changed:
            if self.loop is None or not self._is_open:
                return
            try:
                if not self.error:
                    self._answer(self.loop, request)
            except Exception as error:  # it would end picamera2's thread
                self.error = f"autofocus has stopped: {error}"
                _log.error("%s", self.error, exc_info=not isinstance(error, AfcoreError))
            if self.error:
                self.controls.observe(State.FAILED)
            self._correct_metadata(request, self.loop)
            self.changed.notify_all()

    def close(self) -> None:
        """Stop focusing, once the frame in hand is done."""
        with self.changed:
            self._is_open = False
        self._store.close()

    def _answer(self, loop: BoardLoop, request: Any) -> None:
        reader = self._session.reader
        with reader.frame(request) as frame:
            if frame is not None:
                self.controls.set_field(reader.crop)
                step = loop.answer(frame)
                self._exposed_at = step.frame.lens_position
                self.controls.observe(step.decision.state)

    def _correct_metadata(self, request: Any, loop: BoardLoop) -> None:
        """libcamera's own algorithm is idle or absent, so what it reports is not true."""
        position = loop.lens.position if self._exposed_at is None else self._exposed_at
        ours = {**self.controls.metadata, "LensPosition": position}
        request.get_metadata = lambda: type(request).get_metadata(request) | ours
