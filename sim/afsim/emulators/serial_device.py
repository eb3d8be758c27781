"""The far end of a serial cable, on a real pseudo-terminal."""

import os
import random
import select
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from typing import Protocol, Self

_TICK_MS = 2
_PIECE_GAP_S = 5e-5
_KEPT_COMMANDS = 4096


class Clock(Protocol):
    """The time by which emulated motors move."""

    def now_s(self) -> float: ...

    def skip_to(self, time_s: float) -> None:
        """The host can only wait until then, so a virtual clock may jump there."""
        ...


class WallClock:
    """Real time."""

    def now_s(self) -> float:
        return time.monotonic()

    def skip_to(self, time_s: float) -> None:
        pass


class SerialDevice:
    """Answers on the pty named by `port`, from its own thread, while used as a context manager.

    Replies go out in random pieces. Set `silent` for a device that obeys but cannot be heard.
    """

    def __init__(self) -> None:
        self.port = ""
        self.silent = False
        self.commands: deque[str] = deque(maxlen=_KEPT_COMMANDS)
        """What it has been sent, for tests to read."""
        self.lock = threading.RLock()
        self._master: int | None = None
        self._host_is_there = False
        self._pieces = random.Random(0)
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.port = os.ttyname(slave)
        os.close(slave)  # with no one else holding it, a hang-up shows whether the host has it open
        os.set_blocking(self._master, False)
        self._poller = select.poll()
        self._poller.register(self._master, select.POLLIN)
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.catch_up()
        self.unplug()
        self._thread.join()

    def unplug(self) -> None:
        """Pull the cable."""
        with self.lock:
            if self._master is not None:
                os.close(self._master)
                self._master = None

    def catch_up(self) -> None:
        """Act on everything sent so far. A simulation calls this before each frame."""
        with self.lock:
            if self._master is None:
                return
            was_there = self._host_is_there
            self._host_is_there = not any(
                events & select.POLLHUP for _, events in _events_now(self._master)
            )
            if self._host_is_there and not was_there:
                self._opened()
            while data := self._read():
                self._receive(data)
            self._tick()

    def _serve(self) -> None:
        while self._master is not None:
            self.catch_up()
            if self._host_is_there:
                self._poller.poll(_TICK_MS if self._is_busy() else 25 * _TICK_MS)
            else:
                time.sleep(_TICK_MS / 1000)

    def _read(self) -> bytes:
        with suppress(OSError):
            if self._master is not None:
                return os.read(self._master, 4096)
        return b""

    def _send(self, data: bytes) -> None:
        with suppress(OSError):  # nobody is listening
            while data and self._master is not None and not self.silent:
                data = data[os.write(self._master, data[: self._pieces.randint(1, 24)]) :]
                if data:
                    time.sleep(_PIECE_GAP_S)

    def _receive(self, data: bytes) -> None:
        raise NotImplementedError

    def _opened(self) -> None:
        """The host has opened the port."""

    def _tick(self) -> None:
        """Do whatever has fallen due."""

    def _is_busy(self) -> bool:
        """Whether something will fall due unprompted."""
        return False


def _events_now(descriptor: int) -> list[tuple[int, int]]:
    """A descriptor's events, without waiting. One poll object cannot serve two threads."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return poller.poll(0)
