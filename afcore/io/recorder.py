"""Recording a running loop without holding it up."""

import os
import platform
import warnings
from collections import deque
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

import numpy as np

from afcore.checks import check_number
from afcore.control.decision import State
from afcore.control.loop import Controller, FocusLoop, Step
from afcore.io import recording_format as layout
from afcore.io.atomic import PathLike
from afcore.io.recording_writer import Entry, RecordingWriter, Snapshot
from afcore.io.snapshots import Arrays, to_plain

MAX_BACKLOG_BYTES = 128 << 20
MAX_LEAD_UP_S = 3600.0
_LEAD_UP_SHARE_OF_MEMORY = 0.25
_MOST_MISSED_CONTROLS = 256


@dataclass(frozen=True)
class RecorderSummary:
    """What reached the file, and what did not."""

    path: Path
    written: int
    left_out: int
    """Frames that were wanted, but that the disk or the memory limit had no room for."""
    error: str | None
    moved_aside: Path | None

    @property
    def is_complete(self) -> bool:
        """Whether every frame that was wanted is in the file."""
        return not (self.left_out or self.error)

    def __str__(self) -> str:
        text = f"recorded {self.written} frames to {self.path}"
        if not self.is_complete:
            cause = self.error or "the disk or the memory limit could not keep up"
            text += f"; {self.left_out} were left out ({cause})"
        return text + (f"; the earlier file is now {self.moved_aside}" if self.moved_aside else "")


def describe_platform() -> dict[str, str]:
    """What must match for a replay to be exact."""
    try:
        release = version("afcore")
    except PackageNotFoundError:
        release = "unknown"
    return {"afcore": release, "machine": platform.machine(), "numpy": np.__version__}


def describe_controller(controller: Controller) -> dict[str, str]:
    """The parts of a controller that are code, by name, and its model's hash if it has one."""
    estimator = getattr(controller, "estimator", None)
    measure = getattr(controller, "contrast_measure", None)
    return {
        "controller": type(controller).__name__,
        "estimator": type(estimator).__name__ if estimator else "",
        "model_sha256": getattr(estimator, "model_sha256", ""),
        "contrast_measure": getattr(measure, "__name__", "custom") if measure else "",
    }


class Recorder:
    """Records every turn of a loop until it is closed. Send controls through `FocusLoop.send`.

    With `last_s`, frames wait in memory, and only that many seconds before each failure are
    written. So are the last seconds of a run that had no failure, or that ends in an exception.
    """

    def __init__(
        self,
        path: PathLike,
        loop: FocusLoop,
        *,
        last_s: float | None = None,
        max_bytes: int | None = None,
    ) -> None:
        if last_s is not None:
            last_s = check_number("the seconds to keep", last_s, 1e-3, MAX_LEAD_UP_S)
        self._path = path if isinstance(path, Path) else Path(path)
        self._loop, self._last_s = loop, last_s
        self._max_bytes = max_bytes or (_lead_up_limit() if last_s else MAX_BACKLOG_BYTES)
        self._before: Snapshot | None = self._snapshot()
        self._lead_up: deque[Entry] = deque()
        self._lead_up_bytes = 0
        self._crowded_out_ns: deque[int] = deque()
        self._failed = False
        self._wanted = self._queued = self._skipped = 0
        self._missed_controls: deque[Any] = deque(maxlen=_MOST_MISSED_CONTROLS)
        start = {
            "version": str(layout.FORMAT_VERSION),
            **describe_platform(),
            **describe_controller(loop.controller),
            "profile": layout.to_json(loop.controller.profile.to_table()),
        }
        self._writer = RecordingWriter(self._path, start)
        loop.observers.append(self)

    def __call__(self, step: Step) -> None:
        """Take in one turn. This copies the pixels and never waits."""
        if self._last_s is not None:
            self._hold(self._entry(step), self._last_s)
            failed = step.decision.state is State.FAILED
            if failed and not self._failed:
                self._write_lead_up()
            self._failed = failed
            self._before = self._snapshot()
            return
        self._wanted += 1
        if self._writer.error:
            return
        if self._writer.backlog_bytes < self._max_bytes:
            self._write(self._entry(step))
            self._before = None
        else:
            self._skip(_controls(step))
            self._before = self._snapshot()

    @property
    def summary(self) -> RecorderSummary:
        """The counts so far, which are final after `close`."""
        writer = self._writer
        safe = writer.written if writer.error else self._queued
        return RecorderSummary(
            self._path, writer.written, self._wanted - safe, writer.error, writer.moved_aside
        )

    def close(self, *, interrupted: bool = False) -> None:
        """Leave the loop and finish the file. Harmless when repeated."""
        if self not in self._loop.observers:
            return
        self._loop.observers.remove(self)
        if interrupted or not self._queued:
            self._write_lead_up()
        self._writer.close({"left_out": str(self._wanted - self._queued)})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(interrupted=error_type is not None)
        if not self.summary.is_complete:
            warnings.warn(str(self.summary), RuntimeWarning, stacklevel=2)

    def _snapshot(self) -> Snapshot:
        controller = self._loop.controller
        arrays: Arrays = []
        settings = memory = None
        if hasattr(controller, "settings") and hasattr(controller, "memory"):
            settings = to_plain(controller.settings, arrays)
            memory = to_plain(controller.memory, arrays, exact=True)
        return Snapshot(controller.profile, settings, memory, arrays)

    def _entry(self, step: Step) -> Entry:
        arrays: Arrays = []
        failure = step.decision.failure
        plain = {
            "controls": _controls(step),
            "frame": to_plain(step.frame, arrays),
            # A failure goes by its name, since its value is a sentence that may be reworded.
            "decision": to_plain(step.decision, arrays) | {"failure": failure and failure.name},
            "command": float(self._loop.timeline.last_command),
            "dropped": int(step.dropped),
            "decide_ns": step.decide_ns,
        }
        return Entry(plain, arrays, self._before)

    def _skip(self, controls: list[Any]) -> None:
        self._skipped += 1
        self._missed_controls.extend(controls)

    def _write(self, entry: Entry) -> None:
        if self._skipped:
            entry.gap = {"skipped": self._skipped, "missed_controls": list(self._missed_controls)}
        elif self._queued:
            entry.before = None
        self._skipped = 0
        self._missed_controls.clear()
        self._queued += 1
        if not self._writer.error:
            self._writer.put(entry)

    def _hold(self, entry: Entry, last_s: float) -> None:
        def expired(time_ns: int) -> bool:  # a clock that restarts expires what came before it
            return not 0 <= _time_ns(entry) - time_ns <= last_s * 1e9

        self._lead_up.append(entry)
        self._lead_up_bytes += entry.nbytes
        room = self._max_bytes - (0 if self._writer.error else self._writer.backlog_bytes)
        while self._lead_up and (expired(_time_ns(self._lead_up[0])) or self._lead_up_bytes > room):
            oldest = self._lead_up.popleft()
            self._lead_up_bytes -= oldest.nbytes
            self._crowded_out_ns.append(_time_ns(oldest))
            self._skip(oldest.step["controls"])
        while self._crowded_out_ns and expired(self._crowded_out_ns[0]):
            self._crowded_out_ns.popleft()

    def _write_lead_up(self) -> None:
        self._wanted += len(self._lead_up) + len(self._crowded_out_ns)
        self._crowded_out_ns.clear()
        self._lead_up_bytes = 0
        while self._lead_up:
            self._write(self._lead_up.popleft())


def _controls(step: Step) -> list[Any]:
    return [{"name": name, "args": to_plain(args, [])} for name, args in step.controls]


def _time_ns(entry: Entry) -> int:
    return int(entry.step["frame"]["timestamp_ns"])


def _lead_up_limit() -> int:
    if not hasattr(os, "sysconf"):
        return 8 * MAX_BACKLOG_BYTES
    return int(_LEAD_UP_SHARE_OF_MEMORY * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
