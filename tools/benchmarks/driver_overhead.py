"""CPU time that the drivers and the loop add to a frame, and the time to parse a phase grid.

The lens moves on every frame. Time inside the emulated kernel, bus and libcamera is taken out, so
a board adds its system calls and the I2C transfer. Exits 1 if a target is missed.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from afcore import CameraProfile, Decision, Frame, State
from afdrivers import open_board
from afdrivers.cameras.embedded import parse_phase_line
from afsim import ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators import coil_chips, linux, picamera2, picamera2_parts
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.sony_sensor import phase_line
from afsim.emulators.video_devices import DualPixelSensor, Webcam

_FRAMES = 2000
_MOST_OVERHEAD_US, _MOST_PARSE_US = 500, 50
_EMULATED = (
    (linux.OpenNode, "ioctl"),
    (linux.OpenNode, "wait"),
    (coil_chips.EmulatedI2cBus, "write"),
    (coil_chips.EmulatedI2cBus, "read_byte"),
    (picamera2.Picamera2, "deliver"),
    (picamera2_parts.CompletedRequest, "make_array"),
)
_SMALL = (216, 384)  # picamera2's pixels are only viewed, so their number does not matter

_PAIR = partial(DualPixelSensor, layout="side-by-side")
_ROWS: dict[str, tuple[Callable[[SimulatedModule], Any], tuple[int, int], dict[str, Any]]] = {
    "sensor 2304x1296, v4l2": (RaspberryPi, (1296, 2304), {"lens": "v4l2"}),
    "sensor 2304x1296, i2c": (RaspberryPi, (1296, 2304), {"lens": "i2c"}),
    "picamera2, phase and luma, i2c": (RaspberryPi, _SMALL, {"camera": "picamera2"}),
    "picamera2, phase and ISP, i2c": (
        RaspberryPi,
        _SMALL,
        {"camera": "picamera2", "contrast": "isp"},
    ),
    "picamera2, phase and luma, lens-position": (RaspberryPi, _SMALL, {"lens": "lens-position"}),
    "webcam YUYV 1280x720": (Webcam, (720, 1280), {}),
    "dual-pixel packed 10-bit, 2 x 1280x720": (_PAIR, (720, 1280), {"layout": "side-by-side"}),
}


class _OneFrame(SimulatedModule):
    """Renders once."""

    _frame: Frame | None = None

    def expose(self, index: int, timestamp_ns: int, frames_on: int = 1) -> Frame:
        self.coil.take_commands(timestamp_ns)
        self._frame = self._frame or super().expose(index, timestamp_ns)
        return Frame(**{**vars(self._frame), "index": index, "timestamp_ns": timestamp_ns})


@dataclass
class _Restless:
    """A controller that measures nothing."""

    profile: CameraProfile

    def trigger(self) -> None:
        pass

    def step(self, frame: Frame) -> Decision:
        return Decision(1.0 + frame.index % 7, State.SCANNING)


@contextmanager
def _clock_without_emulators() -> Iterator[Callable[[], int]]:
    spent_ns = 0

    def untimed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            nonlocal spent_ns
            before_ns, began_ns = spent_ns, time.thread_time_ns()
            try:
                return method(*args)
            finally:
                spent_ns = before_ns + time.thread_time_ns() - began_ns

        return call

    with ExitStack() as patches:
        for owner, name in _EMULATED:
            patches.enter_context(mock.patch.object(owner, name, untimed(getattr(owner, name))))
        yield lambda: time.thread_time_ns() - spent_ns


def _percentiles_us(work: Callable[[], object], clock: Callable[[], int]) -> tuple[float, float]:
    times = []
    for _ in range(_FRAMES + 20):
        began_ns = clock()
        work()
        times.append(clock() - began_ns)
    median, p99 = np.percentile(times[20:], (50, 99)) / 1000
    return median, p99


def overhead_us(row: str) -> tuple[float, float]:
    """The median and the 99th percentile of one row."""
    machine, shape, options = _ROWS[row]
    host = machine(_OneFrame(Scene.flat(textures.dead_leaves(), 1.0), ModuleSpec(shape=shape)))
    with (
        open_board(host=host, measure_latency=False, **options) as board,
        _clock_without_emulators() as clock,
    ):
        frame = host.shutter.expose()
        host.module.frame_rate = 30.0  # that exposure bypassed libcamera, which would keep to this
        for node in host.shutter.nodes:  # encode once too
            node.render = partial(lambda rows, *_: rows, node.render(frame, node.pixel_format))
        return _percentiles_us(board.loop(_Restless(board.profile)).step, clock)


def main() -> int:
    """Print each row as it finishes."""
    rng = np.random.default_rng(0)
    line = phase_line(rng.integers(-1024, 1024, (12, 16)), rng.integers(0, 2048, (12, 16)))
    parse = _percentiles_us(lambda: parse_phase_line(line, 0), time.perf_counter_ns)
    print(f"{'microseconds':42} median     p99")
    print(f"{'parsing a phase grid':42} {parse[0]:6.1f} {parse[1]:7.1f}")
    missed = parse[1] >= _MOST_PARSE_US
    for row in _ROWS:
        median, p99 = overhead_us(row)
        print(f"{row:42} {median:6.0f} {p99:7.0f}", flush=True)
        missed |= p99 >= _MOST_OVERHEAD_US
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
