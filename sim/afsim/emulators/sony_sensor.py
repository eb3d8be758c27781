"""A Sony phase-detect sensor behind its kernel driver: pads, controls and embedded data."""

import errno
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from afcore.frame import Frame, PhaseMap, Pixels
from afsim.emulators import timelines
from afsim.emulators.capture import Bytes
from afsim.emulators.linux import Control, EmulatedDevice, os_error
from afsim.module import SimulatedModule
from afsim.spec import Output

EMBEDDED_BYTES = 28800
EXPOSURE, HFLIP, VFLIP = 0x00980911, 0x00980914, 0x00980915

_VBLANK, _HBLANK, _GAIN = 0x009E0901, 0x009E0902, 0x009E0903
_PIXEL_RATE, _ROTATION = 0x009F0902, 0x009A0923
_SENSOR_DATA = 0x7002
# Bus code, packed format and colour filters, by horizontal flip + 2 * vertical flip.
_BAYER = (
    (0x300F, "pRAA", "RGGB"),
    (0x300A, "pgAA", "GRBG"),
    (0x300E, "pGAA", "GBRG"),
    (0x3007, "pBAA", "BGGR"),
)
_RESPONSE = {"R": 0.55, "G": 1.0, "B": 0.65}
_LINE_US = 13.36
_EXPOSURE_MARGIN_LINES = 48
_FULL_CONFIDENCE = 512


def sensor_units(phase: PhaseMap) -> tuple[Pixels, Pixels]:
    """Phase in sixteenths of a pixel, positive when focused too near, and confidence."""
    steps = np.clip(np.rint(-16 * phase.disparity), -1024, 1023).astype(np.int32)
    return steps, np.rint(_FULL_CONFIDENCE * phase.confidence).astype(np.int32)


def phase_line(steps: Pixels, confidence: Pixels) -> Bytes:
    """Two entries of header, then five bytes a cell."""
    entries = np.zeros((2 + steps.size, 5), np.uint8)
    steps, confidence = steps.ravel(), confidence.ravel()
    entries[2:, 0] = confidence >> 3
    entries[2:, 1] = (confidence & 7) << 5 | steps >> 6 & 0x1F
    entries[2:, 2] = (steps & 0x3F) << 2
    entries[2:, 3:] = 0x55
    return entries.ravel()


class PadFormats(EmulatedDevice):
    """A sub-device that takes any format on its pads."""

    def __init__(self) -> None:
        super().__init__()
        self.pads: dict[int, tuple[int, int, int]] = {}

    def g_fmt(self, request: Any) -> None:
        if request.pad not in self.pads:
            raise os_error(errno.EINVAL)
        request.format.code, request.format.width, request.format.height = self.pads[request.pad]

    def s_fmt(self, request: Any) -> None:
        self.pads[request.pad] = (request.format.code, request.format.width, request.format.height)


class SonySensor(PadFormats):
    """Its one mode is the module's small frame, cut from the middle of a binned array.

    It is mounted upside down, as on a Camera Module 3, and exposure changes take two frames.
    """

    def __init__(self, module: SimulatedModule, binning: int, line_alignment: int) -> None:
        super().__init__()
        self.module = module
        module.outputs = Output.IMAGE | Output.PHASE
        self.size = width, height = module.spec.shape[::-1]
        self._timeline = timelines.raw_capture(height * _LINE_US)
        timelines.follow(module, self._timeline)
        self.field = (8, 16, width * binning, height * binning)
        self._line_bytes = -(-(width * 10 // 8) // line_alignment) * line_alignment
        self._settings: deque[tuple[int, int]] = deque(maxlen=2)
        self.controls = {
            _HBLANK: Control(width, width, width),
            _PIXEL_RATE: Control(0, 2**31 - 1, round(2 * width * 1e6 / _LINE_US)),
            _VBLANK: Control(40, 65535, 40, apply=self._limit_exposure),
            EXPOSURE: Control(4, height + 40 - _EXPOSURE_MARGIN_LINES, 4, step=2),
            _GAIN: Control(112, 960, 112),
            _ROTATION: Control(180, 180, 180),
            HFLIP: Control(0, 1, 0),
            VFLIP: Control(0, 1, 0),
        }

    @property
    def pixel_format(self) -> str:
        """The packed format that matches the Bayer order."""
        return self._bayer[1]

    @property
    def sent(self) -> dict[int, tuple[int, int, int]]:
        """The format on each pad."""
        return {0: (self._bayer[0], *self.size), 1: (_SENSOR_DATA, EMBEDDED_BYTES, 1)}

    def g_fmt(self, request: Any) -> None:
        self.pads = self.sent
        super().g_fmt(request)

    s_fmt = g_fmt

    def g_selection(self, request: Any) -> None:
        request.r.left, request.r.top, request.r.width, request.r.height = self.field

    def expose(self) -> Frame:
        """The next frame, under the exposure controls."""
        self._settings.append((self.controls[EXPOSURE].value, self.controls[_GAIN].value))
        lines, code = self._settings[0]
        self.module.exposure_us, self.module.gain = lines * _LINE_US, 1024 / (1024 - code)
        self.module.frame_rate = 1e6 / _LINE_US / (self.size[1] + self.controls[_VBLANK].value)
        timelines.follow(self.module, self._timeline)
        return self.read_out(self.module.camera.read())

    def read_out(self, frame: Frame) -> Frame:
        """The frame in the order that the flips read it. The phase grid turns with it."""
        assert frame.image is not None
        assert frame.phase is not None
        order = tuple(np.s_[:: 1 if self.controls[flip].value else -1] for flip in (VFLIP, HFLIP))
        phase = PhaseMap(frame.phase.disparity[order], frame.phase.confidence[order])
        return replace(frame, image=frame.image[order], phase=phase)

    def mosaic(self, frame: Frame) -> Pixels:
        """The grey frame through the colour filters."""
        assert frame.image is not None
        black = self.module.sensor.black_level
        filters = np.array([_RESPONSE[colour] for colour in self._bayer[2]], np.float32)
        response = np.tile(filters.reshape(2, 2), (self.size[1] // 2, self.size[0] // 2))
        return np.asarray((frame.image - np.float32(black)) * response + (black + 0.5), np.uint16)

    def embedded(self, frame: Frame) -> Bytes:
        """Two lines of registers, the phase line, and filler."""
        assert frame.phase is not None
        data, line = (
            np.full((1, EMBEDDED_BYTES), 0x5A, np.uint8),
            phase_line(*sensor_units(frame.phase)),
        )
        data[0, 2 * self._line_bytes :][: line.size] = line
        return data

    @property
    def _bayer(self) -> tuple[int, str, str]:
        return _BAYER[self.controls[HFLIP].value + 2 * self.controls[VFLIP].value]

    def _limit_exposure(self, blanking: int) -> None:
        self.controls[EXPOSURE].highest = self.size[1] + blanking - _EXPOSURE_MARGIN_LINES
