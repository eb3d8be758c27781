"""The frames of a video, by OpenCV's FFmpeg."""

import os
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.io.page import MAX_PAGES, Page

_LEAST_SHARE_OF_DURATION = 0.9
_READ_THROUGH_FRAMES = 30  # quicker than seeking, which starts from a key frame
_SEEK_MARGIN_FRAMES = 2
_UNREADABLE = "it is truncated, damaged or in a codec that is not read"
_LOCK = threading.Lock()


def video_pages(path: Path) -> Iterator[Page]:
    """One page for each frame that decodes, which a header's count does not tell."""
    with _LOCK:
        video = _video(path, path.stat().st_mtime_ns)
    return (
        Page(path, number, video.shape, note=video.note) for number in range(len(video.times_ms))
    )


def video_decode(page: Page, grey: bool) -> NDArray[Any]:
    """A frame as upright RGB."""
    with _LOCK:
        return _video(page.path, page.path.stat().st_mtime_ns).read(page.number or 0)


class _Video:
    """Frames by number. OpenCV seeks by the mean frame rate, so timestamps say where it landed."""

    def __init__(self, path: Path) -> None:
        import cv2

        self._path = path
        self._open()
        stated, rate = map(self._capture.get, (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FPS))
        self.times_ms: list[float] = []
        while stated <= 2 * MAX_PAGES and len(self.times_ms) <= MAX_PAGES and self._capture.grab():
            self.times_ms.append(self._capture.get(cv2.CAP_PROP_POS_MSEC))
        if max(stated / 2, len(self.times_ms)) > MAX_PAGES:
            raise ValueError(f"it is over the limit of {MAX_PAGES:,} frames")
        if not self.times_ms:
            raise ValueError(_UNREADABLE)
        # Trimming on a phone, or a longer sound track, looks the same as truncation from here.
        shown = max(len(self.times_ms), max(self.times_ms) / 1000 * rate + 1)
        self.note = None
        if shown + 2 < _LEAST_SHARE_OF_DURATION * stated:
            found = f"{len(self.times_ms)} of about {stated:.0f} frames"
            self.note = f"{path.name} ends after {found}: it was trimmed, or is truncated"
        self._open()
        rows, columns, _ = self.read(0).shape
        self.shape = rows, columns

    def read(self, number: int) -> NDArray[Any]:
        import cv2

        if not 0 <= number - self._grabbed <= _READ_THROUGH_FRAMES:
            self._seek_before(number)
        while self._grabbed < number and self._capture.grab():
            self._grabbed += 1
        is_read, bgr = self._capture.retrieve()
        if not is_read or self._grabbed != number:
            raise ValueError("it is damaged")
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))

    def _seek_before(self, number: int) -> None:
        import cv2

        margin = _SEEK_MARGIN_FRAMES
        while margin < number:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, self.times_ms[number - margin])
            landed = self._capture.get(cv2.CAP_PROP_POS_MSEC) if self._capture.grab() else -1
            if self.times_ms.count(landed) == 1 and self.times_ms.index(landed) <= number:
                self._grabbed = self.times_ms.index(landed)
                return
            margin *= 8
        self._open()

    def _open(self) -> None:
        import cv2

        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # it would print what we then raise
        name = str(self._path.absolute())  # which FFmpeg cannot take for an address
        if name != name.encode(errors="replace").decode():
            raise ValueError("a video's name must be valid UTF-8")
        logging: Any = getattr(cv2.utils, "logging", cv2)  # where it is depends on the release
        level = logging.getLogLevel()
        logging.setLogLevel(0)
        self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        logging.setLogLevel(level)
        if not self._capture.isOpened():
            raise ValueError(_UNREADABLE)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._grabbed = -1


@lru_cache(maxsize=2)  # a left and a right view
def _video(path: Path, modified_ns: int) -> _Video:
    return _Video(path)
