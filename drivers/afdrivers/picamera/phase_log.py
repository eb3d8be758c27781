"""The pooled phase that libcamera's autofocus prints in its debug log, its only way out."""

import atexit
import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_FILE, _LEVELS = "LIBCAMERA_LOG_FILE", "LIBCAMERA_LOG_LEVELS"
_AF_DEBUG = "RPiAf:0"
_LINE = re.compile(
    rb"\[(\d{1,9}):(\d\d):(\d\d)\.(\d{9})\].* RPiAf .* phase=(-?\d{1,4}) conf=(\d{1,4})( IR)?\s*"
)
_MOST_KEPT_BYTES = 1 << 20
_MOST_READINGS = 64
_DRAIN_EVERY_S = 0.5


class Reading(NamedTuple):
    """One run of libcamera's algorithm, in the sensor's own units."""

    logged_ns: int
    phase: int
    confidence: int


def parse_line(line: bytes) -> Reading | None:
    """The reading in a line of the log, if it has one."""
    if not (found := _LINE.fullmatch(line)):
        return None
    hours, minutes, seconds, nanoseconds, phase, confidence = map(int, found.groups()[:6])
    return Reading(((hours * 60 + minutes) * 60 + seconds) * 10**9 + nanoseconds, phase, confidence)


class PhaseLog:
    """Takes libcamera's log into a file in memory, which unlike a pipe can never block it.

    Lines other than autofocus debugging go on to where they would have gone.
    """

    def __init__(self) -> None:
        self._descriptor = os.memfd_create("libcamera-log")
        self._destination = os.environ.get(_FILE, "syslog")
        self._read_to = self._freed_to = 0
        self._unfinished = b""
        self._readings: deque[Reading] = deque(maxlen=_MOST_READINGS)
        self._lock = threading.Lock()

    def attached(self) -> AbstractContextManager[None]:
        """libcamera must start inside this block. Programs started later keep their own logs."""
        return _environment(_FILE, f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def verbose(self) -> AbstractContextManager[None]:
        """libcamera's autofocus must first run inside this block."""
        # The first pattern that matches wins before libcamera 0.5, and the last one since.
        levels = filter(None, [_AF_DEBUG, os.environ.get(_LEVELS), _AF_DEBUG])
        return _environment(_LEVELS, ",".join(levels))

    def take(self, after_ns: int, before_ns: int) -> Reading | None:
        """The last reading logged between those times. Earlier ones are dropped."""
        self.drain()
        reading = None
        with self._lock:
            while self._readings and self._readings[0].logged_ns < before_ns:
                reading = self._readings.popleft()
        return reading if reading and reading.logged_ns > after_ns else None

    def forget(self) -> None:
        """Drop the readings of an earlier camera."""
        self.take(0, sys.maxsize)

    def drain(self) -> None:
        """Read what has been logged."""
        with self._lock:
            size = os.fstat(self._descriptor).st_size
            if size < self._read_to and size > 0:  # the log was opened anew
                self._read_to = self._freed_to = 0
            data = os.pread(self._descriptor, max(size - self._read_to, 0), self._read_to)
            self._read_to += len(data)
            if self._read_to - self._freed_to > _MOST_KEPT_BYTES:
                # This frees the memory. libcamera writes on at its own offset, after a hole.
                os.ftruncate(self._descriptor, 0)
                self._freed_to = self._read_to
            *lines, self._unfinished = (self._unfinished + data).replace(b"\0", b"").split(b"\n")
            for line in lines:
                if reading := parse_line(line):
                    self._readings.append(reading)
                elif not (b" RPiAf " in line and b"DEBUG" in line):
                    self._pass_on(line.decode(errors="replace"))

    def _pass_on(self, line: str) -> None:
        with suppress(OSError, ValueError):
            if self._destination == "syslog":
                print(line, file=sys.stderr)
            else:
                with Path(self._destination).open("a") as file:
                    print(line, file=file)


@contextmanager
def _environment(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before


@cache
def process_log() -> PhaseLog:
    """The one log of this process: libcamera opens its log once, and never lets go."""
    log = PhaseLog()

    def keep_draining() -> None:
        while True:
            time.sleep(_DRAIN_EVERY_S)
            log.drain()

    threading.Thread(target=keep_draining, name="libcamera log", daemon=True).start()
    atexit.register(log.drain)
    return log
