"""A live run: the loop on one thread, and requests from another."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from afcore.control.loop import Step
from afcore.devices import Device
from afcore.errors import DeviceError
from aftools.boards.status import Status
from aftools.live.folder import CaptureFolder
from aftools.live.history import History
from aftools.live.recordings import Recordings
from aftools.live.source import Source
from aftools.live.steering import Steering
from aftools.live.viewfinder import Viewfinder

Result = TypeVar("Result")

_POSTERIOR_BINS = 120


class Session(Device):
    """Call `turn` for as long as it is to run. Other threads read `status`, and use `submit`."""

    def __init__(
        self, source: Source, estimator: str, folder: CaptureFolder, quiet: bool = True
    ) -> None:
        self.source, self.folder = source, folder
        self.steering = Steering(source, estimator)
        self.history = History(source.board.profile.black_level)
        self.recordings = Recordings(source, folder)
        self.status: dict[str, Any] = {}
        """As of the last frame. It is replaced, never changed."""
        self.posterior: dict[str, Any] = {}
        """The same."""
        self._started_s = time.time()
        self._edges = np.linspace(*self.steering.travel, _POSTERIOR_BINS + 1)
        self._counts = Status(source.board, quiet or source.player is not None)
        self._requests: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._unanswered: set[Future[Any]] = set()
        self._lock, self._closed = threading.Lock(), False

        first = source.loop.step()  # it loads the kernels, and shows what the camera has
        self.viewfinder = Viewfinder(source.board)
        self._observe(first)
        source.loop.observers += [self.viewfinder, self._observe]
        if source.pacer:
            source.loop.observers.append(source.pacer)

    def submit(self, action: Callable[[], Result]) -> Future[Result]:
        """Have the loop's thread call `action`. The answer comes when a frame shows its effect."""
        answer: Future[Result] = Future()
        answer.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise DeviceError("the camera has stopped")
            self._unanswered.add(answer)
        self._requests.put((action, answer))
        return answer

    def turn(self) -> None:
        """Run one frame and at most one request, so each request sees the last one's result."""
        if self._requests.empty():
            self.source.loop.step()
            return
        action, answer = self._requests.get()
        try:
            result = action()
        except Exception as error:  # reported to the viewer; a lost camera fails the step too
            answer.set_exception(error)
            self.source.loop.step()
        else:
            self.source.loop.step()
            answer.set_result(result)
        self._unanswered.remove(answer)

    def close(self) -> None:
        """Refuse further requests, and finish any recording."""
        with ExitStack() as stack:
            stack.callback(self.recordings.close)
            stack.callback(self._counts.finish)
            self.viewfinder.close()
            with self._lock:
                self._closed = True
            for answer in self._unanswered:
                if not answer.done():
                    answer.set_exception(DeviceError("the camera has stopped"))

    def _observe(self, step: Step) -> None:
        source, decision, profile = self.source, step.decision, self.source.board.profile
        self.steering.note_frame(step.frame)
        window = self.steering.window_of(decision)
        self.history.add(step, window)
        self.recordings.watch_disk()
        self._counts(step)
        probabilities = None
        if decision.subject is not None:
            probabilities = source.controller.subject_probabilities(self._edges)
        self.posterior = {"edges": self._edges, "probabilities": probabilities}
        self.status = {
            **self._counts.summary(),
            **self.steering.describe(),
            "window": window,
            "tracking": decision.tracking,
            "source": source.kind,
            "camera": source.name,
            "has_optics": profile.has_optics,
            "to_dioptres": (0.0, 1.0) if profile.has_optics else None,
            "tolerance": profile.focus_tolerance,
            "subject": decision.subject,
            "sigma": decision.sigma,
            "defocus": decision.defocus,
            "evidence": decision.evidence,
            "frame_rate": self.history.frame_rate(),
            "scene": source.scene.values if source.scene else None,
            "recording": self.recordings.describe(),
            "slice": None,
            "playback": None,
            "warnings": [],
            "started_s": self._started_s,
            **source.describe(),
        }
