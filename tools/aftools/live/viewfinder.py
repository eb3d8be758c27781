"""Handing frames to any number of viewers, none of whom can hold up the loop."""

import threading
import time
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from afcore.control.loop import Step
from afcore.errors import DeviceError
from afcore.frame import Frame, PhaseMap, Pixels
from afcore.profile import CameraProfile
from aftools.boards.protocols import AnyBoard
from aftools.live.pictures import preview, to_jpeg, views_of

_COLOUR_BUDGET_S = 0.008


@dataclass
class Shot:
    """A copy of one frame, shared by all who waited for it."""

    frame: Frame
    profile: CameraProfile
    colour: Pixels | None
    earlier_phase: PhaseMap | None
    """The sensor's phase grid before this one."""
    _jpegs: dict[bool, bytes] = field(default_factory=dict)

    def jpeg(self, peaking: bool) -> bytes:
        """Encoded once, on the thread that first asks."""
        if peaking not in self._jpegs:
            views = views_of(self.frame) if self.colour is None else [self.colour]
            self._jpegs[peaking] = to_jpeg(preview(views, self.profile), peaking)
        return self._jpegs[peaking]


class Viewfinder:
    """An observer that copies a frame only if someone is waiting for one.

    A viewer asks again when it is ready. Nothing is queued, so a slow one just sees fewer frames.
    """

    def __init__(self, board: AnyBoard) -> None:
        """The camera must have given a frame."""
        self._board = board
        self._lock = threading.Lock()
        self._next: Future[Shot] | None = None
        self._closed = False
        self._in_colour = self._colour_is_cheap()
        self._has_pixels = False
        self._phase: PhaseMap | None = None
        self._earlier_phase: PhaseMap | None = None

    def next_shot(self) -> Future[Shot]:
        """The next frame, when it comes. Safe from any thread."""
        with self._lock:
            if self._closed:
                raise DeviceError("the camera has stopped")
            if self._next is None:
                self._next = Future()
                self._next.set_running_or_notify_cancel()  # so no one viewer can cancel it for all
            return self._next

    def __call__(self, step: Step) -> None:
        frame = step.frame
        if frame.shape is None and self._has_pixels:  # a full-size still, too large to show
            return
        self._has_pixels = frame.shape is not None
        if frame.phase and not (  # a paused recording repeats its frame
            self._phase and np.array_equal(frame.phase.disparity, self._phase.disparity)
        ):
            self._earlier_phase, self._phase = self._phase, deepcopy(frame.phase)
        if self._next is None:
            return
        colour = self._board.camera.picture().copy() if self._in_colour else None
        shot = Shot(deepcopy(frame), self._board.profile, colour, self._earlier_phase)
        with self._lock:
            waiting, self._next = self._next, None
        waiting.set_result(shot)

    def close(self) -> None:
        """End every viewer's wait."""
        with self._lock:
            waiting, self._next, self._closed = self._next, None, True
        if waiting:
            waiting.set_exception(DeviceError("the camera has stopped"))

    def _colour_is_cheap(self) -> bool:
        """Developing raw pixels can take longer than a frame, and only the loop's thread may."""
        for _ in range(2):  # the first time may load a library
            started_s = time.thread_time()
            picture = self._board.camera.picture()
        return picture.ndim == 3 and time.thread_time() - started_s < _COLOUR_BUDGET_S
