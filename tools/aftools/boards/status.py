"""Showing how a running loop stands."""

import shutil
import statistics
import sys
from collections import deque
from typing import Any

from afcore.control.decision import Decision, State
from afcore.control.loop import Step
from afcore.profile import CameraProfile
from aftools.boards.protocols import AnyBoard

_RECENT_FRAMES = 300
_REDRAW_NS = 100_000_000
_BURST_LINES, _LINE_EVERY_NS = 10, 10_000_000_000


def describe_position(dioptres: float, profile: CameraProfile) -> str:
    """A lens position, with its distance if positions are real dioptres."""
    if not profile.has_optics:
        return f"{dioptres:.2f} (nominal)"
    distance = f"{1 / dioptres:.2f} m" if dioptres > 0.01 else "infinity"
    return f"{dioptres:.2f} dioptres ({distance})"


class Status:
    """An observer. A terminal gets one live line; a log gets changes of state, rationed."""

    def __init__(self, board: AnyBoard, quiet: bool = False) -> None:
        self.frames = self.dropped = 0
        self.frames_to_focus: int | None = None
        """Those of the last search that succeeded."""
        self.decision: Decision | None = None
        self._board, self._quiet, self._live = board, quiet, sys.stdout.isatty() and not quiet
        self._stamps: deque[tuple[int, int]] = deque(maxlen=_RECENT_FRAMES)
        self._decide_ns: deque[int] = deque(maxlen=_RECENT_FRAMES)
        self._search_began: int | None = None
        self._shown: State | None = None
        self._next_line_ns: int | None = None

    def __call__(self, step: Step) -> None:
        frame, state = step.frame, step.decision.state
        self.frames, self.dropped = self.frames + 1, self.dropped + step.dropped
        self._stamps.append((frame.index, frame.timestamp_ns))
        self._decide_ns.append(step.decide_ns)
        if state is State.FOCUSED and self.decision is None:
            self.frames_to_focus = 0  # the lens began in focus
        elif state is State.SCANNING and self._search_began is None:
            self._search_began = frame.index
        elif state is not State.SCANNING and self._search_began is not None:
            if state is State.FOCUSED:
                self.frames_to_focus = frame.index - self._search_began
            self._search_began = None
        self.decision = step.decision
        if not self._quiet:
            self._show(state, frame.timestamp_ns)

    def line(self) -> str:
        """State, position and timing."""
        assert self.decision
        summary = self.summary()
        state = f"failed: {self.decision.failure}" if self.decision.failure else self.decision.state
        position = describe_position(self.decision.lens_position, self._board.profile)
        parts = [f"{state:8}", position]
        if self.decision.state is State.FOCUSED and self.frames_to_focus is not None:
            parts.append(f"in {self.frames_to_focus} frames")
        if summary["frame_rate"]:
            parts.append(f"{summary['frame_rate']:.1f} fps")
        parts += [f"{summary['decide_ms']:.1f} ms a frame", f"{self.dropped} dropped"]
        return "  ".join(parts)

    def summary(self) -> dict[str, Any]:
        """The same as data. Rate and time are those of the last 300 frames."""
        board, decision = self._board, self.decision
        rate = None
        if self._stamps and (span_ns := self._stamps[-1][1] - self._stamps[0][1]) > 0:
            rate = 1e9 * (self._stamps[-1][0] - self._stamps[0][0]) / span_ns
        return {
            "camera": board.profile.name,
            "camera_path": board.camera_path,
            "lens_path": board.lens_path,
            "state": decision.state if decision else State.IDLE,
            "failure": decision.failure if decision else None,
            "lens_position": board.lens.position,
            "frames": self.frames,
            "frames_to_focus": self.frames_to_focus,
            "dropped": self.dropped,
            "frame_rate": rate,
            "decide_ms": statistics.median(self._decide_ns or [0]) / 1e6,
            "faults": dict(board.faults.counts),
        }

    def finish(self) -> None:
        """Leave the last state on the screen."""
        if self.decision and not self._quiet:
            print(
                "\r\x1b[K" * self._live + f"after {self.frames} frames: {self.line()}", flush=True
            )

    def _show(self, state: State, now_ns: int) -> None:
        saved_ns = 0 if self._live else _BURST_LINES * _LINE_EVERY_NS
        due_ns = max(self._next_line_ns or -saved_ns, now_ns - saved_ns)
        if now_ns < due_ns:
            return
        if self._live:
            line = self.line()[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", flush=True)
            self._next_line_ns = now_ns + _REDRAW_NS
        elif state is not self._shown:
            print(self.line(), flush=True)
            self._next_line_ns, self._shown = due_ns + _LINE_EVERY_NS, state
