"""The loop, with the upkeep that real devices need between frames."""

from collections.abc import Callable, Iterable
from typing import Any

from afcore.control.loop import Controller, FocusLoop, Step
from afcore.control.timeline import LensTimeline
from afcore.devices import Camera, Lens
from afcore.frame import Frame
from afdrivers.lenses.coded import CodedLens
from afdrivers.lenses.lens_position import LensPositionLens
from afdrivers.picamera.session import Session

_REFRESH_FRAMES = 30
_STEADY_FRAMES = 8
_LEARNED_FRAMES = 1  # the controller finds an error of this size by itself


class _EchoTimeline(LensTimeline):
    """The queue's delay varies with who holds requests, so go by when each command came out."""

    def __init__(self, lens: LensPositionLens, session: Session) -> None:
        super().__init__(lens.position, session.latency_frames)
        self._lens, self._session = lens, session

    def position_at(self, index: int) -> float:
        expected = super().position_at(index)
        echoed = self._lens.written_by(index - self._session.settle_frames)
        return expected if echoed is None else echoed


class BoardLoop(FocusLoop):
    """Restores a lens that lost power, and keeps libcamera's window and our latency up to date."""

    def __init__(
        self,
        camera: Camera,
        lens: Lens,
        controller: Controller,
        session: Session | None = None,
        observers: Iterable[Callable[[Step], None]] = (),
    ) -> None:
        super().__init__(camera, lens, controller, observers=observers)
        self._session = session
        self._refreshed_at = 0
        if session and isinstance(lens, LensPositionLens):
            self.timeline = _EchoTimeline(lens, session)
        if session and (settings := getattr(controller, "settings", None)):
            session.aim(settings.window)
            if settings.windows:
                session.aim_at_heaviest(settings.windows)
        self._latency_frames = session.profile.latency_frames if session else 0
        self._is_first, self._frames_off = True, 0

    def send(self, name: str, *args: Any) -> None:
        if self._session:
            self._session.follow(name, *args)
        super().send(name, *args)

    def answer(self, frame: Frame) -> Step:
        if self._session and hasattr(self.controller, "set_latency"):
            self._follow_latency(self._session.latency_frames)
        step = super().answer(frame)
        if self._session and step.decision.tracking and step.decision.window:
            self._session.aim(step.decision.window)
        if isinstance(self.lens, CodedLens) and frame.index >= self._refreshed_at + _REFRESH_FRAMES:
            self._refreshed_at = frame.index
            self.lens.refresh()
        return step

    def _follow_latency(self, frames: int) -> None:
        """Tell the controller only of large, lasting changes, since that restarts its search."""
        is_far_off = abs(frames - self._latency_frames) > _LEARNED_FRAMES
        self._frames_off = self._frames_off + 1 if is_far_off else 0
        if (self._is_first and frames != self._latency_frames) or self._frames_off > _STEADY_FRAMES:
            self._latency_frames, self._frames_off = frames, 0
            self.send("set_latency", frames)
        self._is_first = False  # the first frame gives the frame rate
