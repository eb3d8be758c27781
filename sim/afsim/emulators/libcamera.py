"""What libcamera does for each frame on a Raspberry Pi: its lens algorithm, log and statistics."""

import os
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from afcore.frame import Frame, Pixels
from afsim.emulators import timelines
from afsim.emulators.capture import Shutter
from afsim.emulators.libcamera_exposure import ExposureControl
from afsim.emulators.libcamera_plugin import Plugin
from afsim.emulators.linux import FOCUS_ABSOLUTE, EmulatedDevice
from afsim.emulators.sony_sensor import HFLIP, VFLIP, SonySensor, sensor_units
from afsim.statistics import isp_contrast

Table = dict[str, Any]
Rectangle = tuple[int, int, int, int]

_LEAST_RUN_GAP_NS = 30_000_000
_IDLE, _SCANNING, _FOCUSED = range(3)
_AUTO, _SETTLED_DIOPTRES = 1, 0.05
# Controls that are taken and have no effect on a grey, simply developed picture.
_COSMETIC = {
    "Brightness": (-1.0, 1.0, 0.0),
    **dict.fromkeys(("Contrast", "Saturation", "Sharpness"), (0.0, 32.0, 1.0)),
    **dict.fromkeys(("AeExposureMode", "AeMeteringMode", "NoiseReductionMode"), (0, 3, 0)),
    "AwbEnable": (False, True, True),
    "AwbMode": (0, 7, 0),
    "ColourGains": (0.0, 32.0, None),
}
_CONFIDENCE_THRESHOLD, _CONFIDENCE_CLIP = 16, 512
# Key, length, offset, grid, 64-bit words in a cell, the one with the focus value, and its unit.
_STATISTICS = {
    4: ("Bcm2835StatsOutput", 10824, 10248, (3, 4), 6, 3, 1000),
    5: ("PispStatsOutput", 23200, 22656, (8, 8), 1, 0, 1 << 20),
}


def stock_tuning(with_autofocus: bool) -> Table:
    """The parts of a tuning file that the emulator acts on."""
    speeds = {"normal": {"max_slew": 1.5, "pdaf_gain": -0.016, "dropout_frames": 6}}
    ranges = {
        "normal": {"min": 0.0, "max": 12.0, "default": 1.0},
        "macro": {"min": 3.0, "max": 15.0},
    }
    autofocus = [{"rpi.af": {"ranges": ranges, "speeds": speeds, "map": [0.0, 445, 15.0, 925]}}]
    return {"version": 2.0, "algorithms": [{"rpi.agc": {}}, *autofocus * with_autofocus]}


@cache
def _log_file(path: str) -> TextIO:
    return Path(path).open("w", buffering=1)


def _logs_debug(category: str) -> bool:
    """Of the patterns in `LIBCAMERA_LOG_LEVELS`, the last that matches wins."""
    pairs = (pair.rpartition(":") for pair in os.environ.get("LIBCAMERA_LOG_LEVELS", "").split(","))
    levels = [level for name, _, level in pairs if level and fnmatchcase(category, name or "*")]
    return bool(levels) and levels[-1] in ("0", "DEBUG")


class _LensAlgorithm:
    """`rpi.af`. It sets the kernel's control on every run, even in manual mode.

    Outside manual mode it is only a plain integrator: enough to fight over the lens.
    """

    def __init__(self, settings: Table, driver: EmulatedDevice) -> None:
        self._control = driver.controls[FOCUS_ABSOLUTE]
        self._dioptres, self._codes = settings["map"][::2], settings["map"][1::2]
        self._speed = settings["speeds"]["normal"]
        self.range = (self._dioptres[0], self._dioptres[-1])
        self.mode, self.state, self.pause_state = 0, _IDLE, 0
        self.position = self._target = 1.0
        self._step = _SETTLED_DIOPTRES
        self._advance()

    def take(self, controls: Table) -> None:
        if (mode := int(controls.get("AfMode", self.mode))) != self.mode:
            self.mode, self.state = mode, _SCANNING if mode > _AUTO else _IDLE
        if "AfTrigger" in controls and self.mode == _AUTO:
            self.state = _IDLE if controls["AfTrigger"] else _SCANNING
        if "LensPosition" in controls and self.mode == 0:
            self._target = float(np.float32(controls["LensPosition"]))
            self._advance()

    def run(self, phase: float) -> None:
        if self.mode > _AUTO or self.state == _SCANNING:
            step = self._speed.get("pdaf_gain", -0.02) * phase
            is_settled = max(abs(step), abs(self._step)) < _SETTLED_DIOPTRES
            self._target, self._step = self.position + step, step
            self.state = _FOCUSED if is_settled else _SCANNING
        else:
            self._step = _SETTLED_DIOPTRES
        self._advance()

    def _advance(self) -> None:
        slew, target = self._speed["max_slew"], min(max(self._target, self.range[0]), self.range[1])
        self.position = min(max(target, self.position - slew), self.position + slew)
        with suppress(OSError):  # libcamera logs it and goes on
            self._control.set(int(np.interp(self.position, self._dioptres, self._codes)))


class Pipeline:
    """One camera. Its tuning and log are read when libcamera starts, and only then."""

    def __init__(
        self,
        model: str,
        generation: int,
        sensor: SonySensor,
        lens_driver: EmulatedDevice | None,
        media: EmulatedDevice,
        tuning: Table,
    ) -> None:
        self.model, self.sensor, self.stock_tuning = model, sensor, tuning
        self.shutter = Shutter(sensor.module)
        self.exposure = ExposureControl(sensor.module, model)
        self.free_running = False
        """Have a thread deliver frames. Otherwise they come only while someone waits for one."""
        self.has_plugin: Callable[[], bool] = lambda: False
        self.algorithm: _LensAlgorithm | Plugin | None = None
        self._plugin_socket: str | None = None
        self._frames = 0
        self._last_contrast: Pixels | None = None
        self.crop = self.default_crop = sensor.field
        self._generation, self._lens_driver, self._media = generation, lens_driver, media
        self._tuning = tuning
        self._log: TextIO | None = None
        self._settings: Table = {}
        self._last_run_ns: int | None = None

    @property
    def control_ranges(self) -> Table:
        """Least, greatest and default of each control."""
        ranges: Table = {
            "FrameDurationLimits": (self.exposure.shortest_frame_us, 10**8, None),
            "ScalerCrop": ((0, 0, 64, 64), self.sensor.field, self.default_crop),
            "StatsOutputEnable": (False, True, False),
            "AeEnable": (False, True, True),
            "ExposureTime": (26, 10**8, 20_000),
            "ExposureValue": (-8.0, 8.0, 0.0),
            "AnalogueGain": (1.0, 16.0, 1.0),
            **_COSMETIC,
        }
        if self._lens_driver:
            ranges["LensPosition"] = (*(self.algorithm.range if self.algorithm else (0, 32)), 1.0)
            names = ("Mode", "Trigger", "Pause", "Range", "Speed", "Metering", "Windows")
            ranges |= {f"Af{name}": (0, 2, 0) for name in names}
        return ranges

    def load(self, tuning: Table | None) -> None:
        """libcamera starts."""
        self._tuning = tuning or self.stock_tuning
        path = os.environ.get("LIBCAMERA_LOG_FILE")
        self._log = _log_file(path) if path else None
        self._plugin_socket = os.environ.get("AFCORE_BRIDGE_SOCKET") if self.has_plugin() else None

    def acquire(self) -> None:
        """Take the camera for one program."""
        if self._media.locked_by is not None:
            raise RuntimeError("Failed to acquire camera: Device or resource busy")
        self._media.locked_by, self._settings, self.algorithm = self, {}, None
        if self._lens_driver:
            self._lens_driver.opened()
            if self._plugin_socket and (block := self._af_block):
                self.algorithm = Plugin(self._plugin_socket, block, self._lens_driver)

    def release(self) -> None:
        """Let go of the camera."""
        self._media.locked_by = None
        if isinstance(self.algorithm, Plugin):
            self.algorithm.close()
        if self._lens_driver:
            self._lens_driver.closed()

    def configure(self, size: tuple[int, int], transform: Any, mode: tuple[int, int]) -> None:
        """The default crop has the picture's shape. Flips are done by the sensor."""
        x, y, width, height = self.sensor.field
        scale = min(width / size[0], height / size[1])
        across, down = round(size[0] * scale), round(size[1] * scale)
        self.crop = (x + (width - across) // 2, y + (height - down) // 2, across, down)
        self.default_crop, self._last_run_ns, self.shutter.hung = self.crop, None, False
        for control, name in ((HFLIP, "hflip"), (VFLIP, "vflip")):
            self.sensor.controls[control].set(not getattr(transform, name, False))
        self.exposure.choose_mode(mode)
        if self._af_block and self._lens_driver and not self.algorithm:
            self.algorithm = _LensAlgorithm(self._af_block, self._lens_driver)

    def start(self, controls: Table) -> None:
        """The camera starts, with the controls that were waiting."""
        self.take(controls)
        self._last_contrast = None
        if isinstance(self.algorithm, Plugin):
            self.algorithm.start(self.sensor.field, self.sensor.size[1], self._generation == 5)

    def take(self, controls: Table) -> None:
        """Act on the controls of a request."""
        self._settings |= controls
        self.crop = tuple(controls.get("ScalerCrop", self.crop))
        if self.algorithm:
            self.algorithm.take(controls)

    def expose(self, timeout_s: float) -> Frame | None:
        """The sensor's next frame, or None after the time-out."""
        self.exposure.update(self._settings)
        timelines.follow(self.sensor.module, timelines.inside_libcamera(self._readout_us))
        return self.shutter.next_frame(timeout_s)

    def process(self, frame: Frame, controls: Table) -> tuple[Pixels, Table]:
        """The cropped raw picture and the metadata of a request that `frame` completes."""
        self.take(controls)
        frame = self.sensor.read_out(frame)
        assert frame.image is not None
        cropped = frame.image[self._slices(self.crop, frame.image.shape)]
        metadata = {
            "SensorTimestamp": frame.timestamp_ns,
            "FrameDuration": self.sensor.module.period_ns // 1000,
            "ExposureTime": round(frame.exposure_us or 0),
            "AnalogueGain": frame.gain,
            "ScalerCrop": self.crop,
        }
        first, self._frames = self._last_run_ns is None, self._frames + 1
        measured = frame.image if self._generation == 5 else cropped
        if first or frame.timestamp_ns - (self._last_run_ns or 0) >= _LEAST_RUN_GAP_NS:
            self._last_run_ns = frame.timestamp_ns
            if isinstance(self.algorithm, Plugin):
                self._run_plugin(self.algorithm, frame, measured)
            elif self.algorithm:
                self._run_algorithm(self.algorithm, frame)
            if self._settings.get("StatsOutputEnable") and not first:
                metadata |= self._statistics(measured)
        if self.algorithm:
            metadata["LensPosition"] = self.algorithm.position
            metadata |= {
                "AfState": self.algorithm.state,
                "AfPauseState": self.algorithm.pause_state,
            }
        timelines.follow(self.sensor.module, timelines.after_libcamera(self._readout_us))
        return cropped, metadata

    @property
    def _readout_us(self) -> float:
        return min(self.exposure.shortest_frame_us, self.sensor.module.period_ns / 1000)

    @property
    def _af_block(self) -> Table | None:
        return next(
            (each["rpi.af"] for each in self._tuning["algorithms"] if "rpi.af" in each), None
        )

    def _run_plugin(self, plugin: Plugin, frame: Frame, measured: Pixels) -> None:
        """A Pi 4's ISP has not yet seen the frame, so the contrast is that of the run before."""
        contrast: Pixels | None = isp_contrast(measured, _STATISTICS[self._generation][3])
        if self._generation != 5:
            contrast, self._last_contrast = self._last_contrast, contrast
        period_ns = self.sensor.module.period_ns
        readout_ns = round(1000 * self._readout_us)
        line_ns = readout_ns // self.sensor.size[1]
        timing = (
            self._frames,
            frame.timestamp_ns + readout_ns,
            line_ns,
            round(period_ns / line_ns),
        )
        plugin.prepare(frame, timing, contrast)

    def _slices(self, area: Rectangle, shape: tuple[int, ...]) -> tuple[slice, slice]:
        left, top, width, height = self.sensor.field
        rows, columns = (
            (area[1] - top, area[1] - top + area[3]),
            (area[0] - left, area[0] - left + area[2]),
        )
        return (
            slice(*(round(edge * shape[0] / height) for edge in rows)),
            slice(*(round(edge * shape[1] / width) for edge in columns)),
        )

    def _run_algorithm(self, algorithm: _LensAlgorithm, frame: Frame) -> None:
        assert frame.phase is not None
        steps, confidence = sensor_units(frame.phase)
        weights = np.zeros(steps.shape)
        for window in (
            self._settings.get("AfWindows", ()) if self._settings.get("AfMetering") else ()
        ):
            weights[self._slices(window, steps.shape)] += 1
        if not weights.any():
            weights[4:8, 4:12] = 1
        votes = np.minimum(confidence, _CONFIDENCE_CLIP) - _CONFIDENCE_THRESHOLD // 2
        votes = weights * np.where(confidence < _CONFIDENCE_THRESHOLD, 0, votes)
        pooled_confidence = int(votes.sum() / weights.sum())
        phase = float((votes * steps).sum() / votes.sum()) if pooled_confidence else 0.0
        before = algorithm.position
        algorithm.run(phase)
        if self._log and _logs_debug("RPiAf"):
            readout_ns = round(1000 * self._readout_us)
            seconds, nanoseconds = divmod(frame.timestamp_ns + readout_ns, 10**9)
            time = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{nanoseconds:09}"
            move = f"{before:.2f}->{algorithm.position:.2f}"
            self._log.write(
                f"[{time}] [1234] DEBUG RPiAf af.cpp:777 0 sst0->0 stp0->0 ft{move} fs{move} "
                f"cont=0 phase={int(phase)} conf={pooled_confidence}\n"
            )

    def _statistics(self, image: Pixels) -> Table:
        key, length, offset, grid, words, word, unit = _STATISTICS[self._generation]
        cells = np.full((grid[0] * grid[1], words), 7, "<u8")
        cells[:, word] = isp_contrast(image, grid).ravel() * unit
        blob = bytearray(b"\x11" * length)
        blob[offset : offset + cells.nbytes] = cells.tobytes()
        return {key: blob}
