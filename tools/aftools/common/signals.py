"""Putting off Ctrl-C while results are saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOPPING = ("SIGINT", "SIGTERM", "SIGHUP")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A request to stop takes effect after the block. Use it only once devices are at rest."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # no other gets signals
    numbers = [getattr(signal, name) for name in _STOPPING if is_main and hasattr(signal, name)]
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
