"""Starting and stopping recordings in the middle of a live run."""

import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from afcore.io.recorder import Recorder
from aftools.common.options import print_notes
from aftools.live.folder import CaptureFolder
from aftools.live.source import Source, UnavailableError

_LEAST_FREE_BYTES = 256 << 20
_LOST = "lost, since it or its folder was removed"


class Recordings:
    """One recording at a time. Its methods belong to the loop's thread."""

    def __init__(self, source: Source, folder: CaptureFolder) -> None:
        self._source, self._folder = source, folder
        self._recorder: Recorder | None = None
        self._finisher = ThreadPoolExecutor(1)
        self._finishing: Future[dict[str, Any]] | None = None
        self._note: str | None = None
        self.finished = 0

    @property
    def active(self) -> bool:
        """Whether frames are being recorded."""
        return self._recorder is not None and self._finishing is None

    @property
    def unfinished(self) -> str | None:
        """The name of a file that is still being written. Safe from any thread."""
        recorder, finishing = self._recorder, self._finishing
        return (
            recorder.summary.path.name
            if recorder and not (finishing and finishing.done())
            else None
        )

    def describe(self) -> dict[str, Any] | None:
        """The recording under way, or else the last one."""
        if self._recorder is None:
            return None
        summary = self._recorder.summary
        return {
            "active": self.active,
            "name": summary.path.name,
            "frames": summary.written,
            "left_out": summary.left_out,
            "problem": summary.error or self._note,
        }

    def start(self) -> None:
        """Record from the next frame."""
        if self._source.kind == "recording":
            raise UnavailableError("this is a recording already")
        if self.unfinished:
            raise UnavailableError(f"{self.unfinished} is still being recorded")
        path = self._folder.new_path(".mcap")
        if self._disk_is_full():
            raise UnavailableError("the disk is nearly full")
        self._recorder, self._finishing, self._note = Recorder(path, self._source.loop), None, None

    def stop(self) -> Future[dict[str, Any]]:
        """Leave the loop now, and wait for the disk on another thread."""
        if not (self._recorder and self.active):
            raise UnavailableError("nothing is being recorded")
        self._finishing = self._finisher.submit(self._finish, self._recorder)
        while self._recorder in self._source.loop.observers:  # leaving is the first thing it does
            time.sleep(0.0005)
        return self._finishing

    def watch_disk(self) -> None:
        """Stop a recording that has failed, or that would fill a board's only disk."""
        if self._recorder and self.active:
            if not self._recorder.summary.path.exists():
                self._note = _LOST
            elif self._disk_is_full():
                self._note = "stopped, since the disk is nearly full"
            if self._note or self._recorder.summary.error:
                self.stop()

    def close(self) -> None:
        """Finish the file."""
        if self.active:
            self.stop()
        self._finisher.shutdown()

    def _finish(self, recorder: Recorder) -> dict[str, Any]:
        recorder.close()
        self.finished += 1
        if not (path := recorder.summary.path).exists():
            print_notes([f"{path} is {_LOST}"])
            raise UnavailableError(f"{path.name} is {_LOST}")
        print_notes([str(recorder.summary)])
        return (self.describe() or {}) | self._folder.describe(path)

    def _disk_is_full(self) -> bool:
        try:
            return shutil.disk_usage(self._folder.path).free < _LEAST_FREE_BYTES
        except OSError:  # the folder has just gone, which the next frame reports
            return False
