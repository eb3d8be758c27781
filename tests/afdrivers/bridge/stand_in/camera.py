"""An ideal Camera Module 3 behind the stand-in IPA. Programs under test import it too."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

MANUAL, AUTO, CONTINUOUS = range(3)
IDLE, SCANNING, FOCUSED, FAILED = range(4)


class Metadata(NamedTuple):
    code: float
    state: float
    pause_state: float
    lens_position: float


class Camera:
    def __init__(self, subject=5.0, *, inline=True, confidence=300):
        self.subject, self.confidence, self.codes = subject, confidence, [480, 480]
        self.rng = np.random.default_rng(0)
        module = Path(os.environ["LIBCAMERA_IPA_MODULE_PATH"], "ipa_rpi_vc4.so")
        self.ipa = ctypes.CDLL(str(module))
        self.ipa.open_camera.restype = ctypes.c_void_p
        self.limits = (ctypes.c_double * 2)()
        self.af = ctypes.c_void_p(self.ipa.open_camera(inline, self.limits))
        self.is_stock = not self.af

    @property
    def lens(self):
        return (self.codes[-1] - 445) / 32

    def close(self):
        self.ipa.close_camera(self.af)

    def set(self, **controls):
        for name, value in controls.items():
            if name == "LensPosition":
                self._write(self.ipa.set_lens_position(self.af, ctypes.c_double(value)))
            elif name == "AfWindows":
                self.ipa.set_windows(self.af, np.array(value, np.int32).ctypes, len(value))
            else:
                self.ipa.set_control(self.af, name.encode(), value)

    def start(self, **controls):
        self.set(**controls)
        self._write(self.ipa.start(self.af))
        self.codes = [self.codes[-1]] * 2
        return self

    def frame(self, **controls):
        """A command is in force two frames later."""
        defocus = self.subject - (self.codes[-2] - 445) / 32
        self.codes.append(self.codes[-1])
        self.set(**controls)
        phase = np.full((12, 16, 2), self.confidence, np.int16)
        phase[..., 1] = np.rint(-16 * 1.35 * defocus + self.rng.normal(0, 0.7, (12, 16)))
        contrast = (2000 + 1e5 / (1 + defocus**2)) * self.rng.normal(1, 0.003, (8, 8))
        out = (ctypes.c_double * 4)()
        grids = phase.ctypes, contrast.astype(np.uint64).ctypes
        self.ipa.frame(self.af, len(self.codes), *grids, out)
        self._write(out[0])
        return Metadata(*out)

    def run(self, frames, **controls):
        return [self.frame(**controls), *(self.frame() for _ in range(frames - 1))][-1]

    def _write(self, code):
        if code >= 0:
            self.codes[-1] = code
