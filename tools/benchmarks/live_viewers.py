"""`afcore serve` on the simulator at 30 fps: alone, then with five viewers, one of them stalled.

Four ask for all that the page does, two with peaking, and the focus jumps every 2 s in both
runs. Exits 1 if a frame is dropped with viewers, or if memory grows. Linux only.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

_LIVE_VIEWERS = 4
_POINTS = ([0.1, 0.5], [0.4, 0.5])
_JUMP_S, _POLL_S = 2.0, 0.1
_MOST_GROWTH_MB = 5.0


def connect(port: int) -> Callable[..., bytes]:
    """A function that makes requests over one connection."""
    connection = HTTPConnection("127.0.0.1", port)

    def request(path: str, body: Any = None) -> bytes:
        connection.request("POST" if body else "GET", f"/api/{path}", body and json.dumps(body))
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.read()!r}")
        return response.read()

    return request


def watch(port: int, peaking: int, stop: threading.Event) -> float:
    """Fetch pictures until told to stop. Returns how many came each second."""
    request, count, began_s = connect(port), 0, time.monotonic()
    while not stop.is_set():
        request(f"picture.jpg?peaking={peaking}")
        count += 1
    return count / (time.monotonic() - began_s)


def poll(port: int, stop: threading.Event) -> None:
    """Fetch the status, the plots' samples and the phase grid."""
    request, after = connect(port), 0
    while not stop.wait(_POLL_S):
        request("status")
        request("phase")
        after = max(json.loads(request(f"history?after={after}"))["number"], default=after)


def measure(port: int, pid: int, seconds: float) -> dict[str, float]:
    """Move the focus to and fro. Memory is the server's, in the last third less the first."""

    def cpu_s() -> float:
        ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    request = connect(port)
    resident_mb: list[float] = []
    first, first_cpu_s, began_s = json.loads(request("status")), cpu_s(), time.monotonic()
    while time.monotonic() < began_s + seconds:
        request("focus", {"point": _POINTS[len(resident_mb) % 2]})
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        resident_mb.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
        time.sleep(_JUMP_S)
    last, third = json.loads(request("status")), max(1, len(resident_mb) // 3)
    return {
        **{name: last[name] - first[name] for name in ("frames", "dropped")},
        "cpu": (cpu_s() - first_cpu_s) / (time.monotonic() - began_s),
        "resident": resident_mb[-1],
        "growth": max(resident_mb[-third:]) - max(resident_mb[:third]),
    }


def with_viewers(port: int, pid: int, seconds: float) -> tuple[dict[str, float], list[float]]:
    """`measure`, and each live viewer's frame rate."""
    stop = threading.Event()
    with socket.socket() as stalled, ThreadPoolExecutor(2 * _LIVE_VIEWERS) as pool:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", port))
        stalled.sendall(b"GET /api/stream.mjpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        watchers = [pool.submit(watch, port, n % 2, stop) for n in range(_LIVE_VIEWERS)]
        pollers = [pool.submit(poll, port, stop) for _ in range(_LIVE_VIEWERS)]
        try:
            metrics = measure(port, pid, seconds)
        finally:
            stop.set()
    for poller in pollers:
        poller.result()
    return metrics, [watcher.result() for watcher in watchers]


def main() -> int:
    """Run both, and print a row for each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="with viewers")
    seconds = parser.parse_args().seconds
    command = [sys.executable, "-m", "aftools", "serve", "--camera", "sim", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r":(\d+)/", line) for line in server.stdout or ())
            port = int(next(filter(None, found))[1])
            alone = measure(port, server.pid, seconds / 4)
            watched, rates = with_viewers(port, server.pid, seconds)
        finally:
            server.terminate()
            server.communicate()
    print("| viewers | frames | dropped | server CPU | resident | growth |\n" + "|---" * 6 + "|")
    for title, row in (("none", alone), ("five, one stalled", watched)):
        print(
            f"| {title} | {row['frames']} | {row['dropped']} | {row['cpu']:.0%} "
            f"| {row['resident']:.0f} MB | {row['growth']:+.1f} MB |"
        )
    print(f"\nthe four live viewers got {min(rates):.1f} to {max(rates):.1f} pictures a second")
    return int(watched["dropped"] > 0 or watched["growth"] > _MOST_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(main())
