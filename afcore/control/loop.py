"""The real-time loop: camera to controller to lens."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from afcore.checks import clamp_number
from afcore.control.decision import Decision, State
from afcore.control.timeline import LensTimeline
from afcore.devices import Camera, Lens
from afcore.errors import EndOfFramesError, FrameTimeoutError, InputError
from afcore.frame import Frame
from afcore.profile import CameraProfile

CONTROLS = frozenset(
    {"trigger", "cancel", "pause", "resume", "lock", "unlock", "move_to"}
    | {"set_mode", "set_strategy", "set_window", "set_limits", "set_latency"}
    | {"set_windows", "set_pull", "set_track"}
)
"""The `Autofocus` methods that a `Control` may name."""


class Controller(Protocol):
    """What the loop needs of `Autofocus`, or of a baseline that stands in for it."""

    @property
    def profile(self) -> CameraProfile: ...

    def trigger(self) -> None: ...

    def step(self, frame: Frame) -> Decision: ...


class Control(NamedTuple):
    """A call on the controller as plain data, so that it can be queued and recorded."""

    name: str
    args: tuple[Any, ...] = ()

    def apply(self, controller: Controller) -> None:
        """Make the call."""
        if self.name not in CONTROLS:
            raise InputError(f"unknown control {self.name!r}")
        getattr(controller, self.name)(*self.args)


@dataclass(frozen=True)
class Step:
    """One turn of the loop. The frame's arrays are valid until the next turn."""

    controls: tuple[Control, ...]
    """What was applied just before this frame."""
    frame: Frame
    decision: Decision
    dropped: int
    """Frames missed since the last turn."""
    decide_ns: int
    """Wall time spent in the controller."""


class FocusLoop:
    """Runs a controller on a camera and a lens. Whoever opened the devices closes them."""

    def __init__(
        self,
        camera: Camera,
        lens: Lens,
        controller: Controller,
        *,
        observers: Iterable[Callable[[Step], None]] = (),
        timeout_s: float = 1.0,
        retries: int = 2,
    ) -> None:
        self.camera, self.lens, self.controller = camera, lens, controller
        self.observers = list(observers)
        self.timeline = LensTimeline(lens.position, controller.profile.latency_frames)
        self._sent = lens.position
        self._timeout_s, self._retries = timeout_s, retries
        self._controls: SimpleQueue[Control] = SimpleQueue()
        self._applied: list[Control] = []
        # A controller that plans for travel which the lens lacks waits for moves that never come.
        far, near = wanted = getattr(controller, "limits", lens.limits)
        reachable = max(far, lens.limits[0]), min(near, lens.limits[1])
        slack = controller.profile.focus_tolerance / 4
        if max(abs(a - b) for a, b in zip(wanted, reachable, strict=True)) > slack:
            self.send("set_limits", reachable)

    def send(self, name: str, *args: Any) -> None:
        """Queue a call on the controller for just before the next frame. Safe from any thread."""
        if name not in CONTROLS:
            raise InputError(f"unknown control {name!r}")
        self._controls.put(Control(name, args))

    def step(self) -> Step:
        """Wait for a frame, decide, and move the lens."""
        return self.answer(self._read())

    def answer(self, frame: Frame) -> Step:
        """Decide on a frame that has just arrived, for callers who own the camera's thread."""
        while not self._controls.empty():
            control = self._controls.get()
            control.apply(self.controller)
            self._applied.append(control)
        self.timeline.latency_frames = self.controller.profile.latency_frames
        dropped = self.timeline.note_frame(frame, self.camera.clock_ns())
        frame = replace(frame, lens_position=self.timeline.position_at(frame.index))

        started_ns = time.perf_counter_ns()
        decision = self.controller.step(frame)
        decide_ns = time.perf_counter_ns() - started_ns
        self._move(decision.lens_position)

        step = Step(tuple(self._applied), frame, decision, dropped, decide_ns)
        self._applied.clear()
        for observer in self.observers:
            observer(step)
        return step

    def __iter__(self) -> Iterator[Step]:
        """Every turn, until a finite camera runs out."""
        try:
            while True:
                yield self.step()
        except EndOfFramesError:
            return

    def focus(self, max_frames: int = 300) -> Step:
        """Trigger a search and return the turn with its verdict, or the last one allowed."""
        self.send("trigger")
        step = self.step()
        for _ in range(max_frames - 1):
            if step.decision.state is not State.SCANNING:
                break
            step = self.step()
        return step

    def _read(self) -> Frame:
        for _ in range(self._retries):
            try:
                return self.camera.read(self._timeout_s)
            except FrameTimeoutError:
                continue
        return self.camera.read(self._timeout_s)

    def _move(self, dioptres: float) -> None:
        dioptres = clamp_number("lens command", dioptres, self.lens.limits)
        if dioptres != self._sent:
            self.lens.move(dioptres)
            self._sent = dioptres
            self.timeline.note_command(self.lens.position, self.camera.clock_ns())
