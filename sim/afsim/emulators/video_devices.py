"""A USB webcam, and a dual-pixel sensor, each on a machine of its own."""

import errno
from typing import Any

import numpy as np

from afcore.frame import Frame
from afsim.emulators import timelines
from afsim.emulators.capture import Bytes, CaptureNode, Shutter, develop, encode
from afsim.emulators.linux import FOCUS_ABSOLUTE, FOCUS_AUTO, Control, EmulatedHost, os_error
from afsim.module import SimulatedModule
from afsim.spec import Output

_WEBCAM_CODES, _WEBCAM_STEP, _WEBCAM_RATE = 250, 5, 30.0
_SENSOR_CODES, _SENSOR_LINE_US = 1023, 15.0


class _UvcNode(CaptureNode):
    def s_fmt(self, form: Any) -> None:
        super().s_fmt(form)
        self._shutter.module.frame_rate = _WEBCAM_RATE  # uvcvideo goes back to the default

    def g_ctrl(self, request: Any) -> None:
        self._check_state(request)
        super().g_ctrl(request)

    def s_ctrl(self, request: Any) -> None:
        self._check_state(request)
        super().s_ctrl(request)

    def _check_state(self, request: Any) -> None:
        if request.id == FOCUS_ABSOLUTE and self.controls[FOCUS_AUTO].value:
            raise os_error(errno.EILSEQ)  # the camera's "wrong state"


class Webcam(EmulatedHost):
    """A UVC camera at /dev/video0. It refuses a focus position while its own autofocus is on."""

    def __init__(
        self, module: SimulatedModule, formats: tuple[str, ...] = ("YUYV", "MJPG")
    ) -> None:
        super().__init__(module.clock)
        self.module, self.shutter = module, Shutter(module)
        module.outputs = Output.IMAGE
        timelines.follow(module, timelines.WEBCAM)
        names, size = ("uvcvideo", "USB webcam"), module.spec.shape[::-1]
        self.node = _UvcNode(self.shutter, names, formats, size, self._render)
        self.node.controls[FOCUS_ABSOLUTE] = Control(0, _WEBCAM_CODES, 0, _WEBCAM_STEP, self._drive)
        self.node.controls[FOCUS_AUTO] = Control(0, 1, 1)
        self.devices["/dev/video0"] = self.node
        self._drive(0)

    def _drive(self, code: int) -> None:
        far, near = self.module.profile.lens_range
        self.module.lens.drive(far + (near - far) * code / _WEBCAM_CODES)

    def _render(self, frame: Frame, pixel_format: str) -> Bytes:
        assert frame.image is not None
        return encode(develop(frame.image, self.module), pixel_format)


class DualPixelSensor(EmulatedHost):
    """Raw views at /dev/video0, `side-by-side` or `interleaved`, or on `two-nodes`."""

    def __init__(self, module: SimulatedModule, layout: str, pixel_format: str = "Y10P") -> None:
        super().__init__(module.clock)
        self.module, self.shutter = module, Shutter(module)
        module.outputs = Output.PAIR
        height, width = module.spec.shape
        timelines.follow(module, timelines.raw_capture(height * _SENSOR_LINE_US))
        renderers = {
            "side-by-side": [lambda f, form: encode(np.hstack([f.left, f.right]), form)],
            "interleaved": [
                lambda f, form: encode(np.dstack([f.left, f.right]).reshape(height, -1), form)
            ],
            "two-nodes": [
                lambda f, form: encode(f.left, form),
                lambda f, form: encode(f.right, form),
            ],
        }[layout]
        names, size = (
            ("dualpixel", "Dual-pixel sensor"),
            (2 * width // len(renderers), height),
        )
        for number, render in enumerate(renderers):
            node = CaptureNode(self.shutter, names, [pixel_format], size, render)
            self.devices[f"/dev/video{number}"] = node
        self.node = self.shutter.nodes[0]
        self.node.controls[FOCUS_ABSOLUTE] = Control(0, _SENSOR_CODES, 0, 1, module.lens.drive_code)
