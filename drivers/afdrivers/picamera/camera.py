"""picamera2 as a camera that afcore reads."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from afcore.devices import Camera
from afcore.errors import DeviceError, FrameTimeoutError
from afcore.frame import Frame, Pixels
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.host import Host
from afdrivers.picamera.session import Session
from afdrivers.pixels.encodings import ENCODINGS

_RGB = "BGR888"  # picamera2 names formats by the bits of a word, so this has red first
_FRAME_US = 33_333
_USUAL_SIZE = (1280, 720)
_TIMEOUTS_BEFORE_RESTART = 2
_STILL_TIMEOUT_S = 5.0


class Picamera2Camera(Camera):
    """Configures and starts a session's camera. Whoever opened the session closes it."""

    def __init__(self, session: Session, host: Host, size: tuple[int, int] | None = None) -> None:
        self.session = session
        self._picam2, self._host = session.picam2, host
        self._held = ExitStack()
        self._request: Any = None
        self._timeouts = 0
        self._least_timeout_s = 0.0
        model = SENSOR_MODELS.get(session.model)
        width, height = size or (model.mode if model else _USUAL_SIZE)
        has_isp = "ColorFilterArrangement" in self._picam2.camera_properties
        self._format = _RGB if has_isp else "YUYV"
        main = {"size": (width, height), "format": self._format}
        settings: dict[str, Any] = {"main": main, "raw": None}
        if has_isp:
            settings["lores"] = {"size": (width // 2, height // 2), "format": "YUV420"}
            settings["controls"] = {"FrameDurationLimits": (_FRAME_US, _FRAME_US)}
            if model:  # or a small picture may get a cropped mode
                settings["sensor"] = {"output_size": size or model.mode, "bit_depth": 10}
        self._preview_settings = settings
        self._start(self._picam2.create_preview_configuration(**settings))

    def read(self, timeout_s: float = 1.0) -> Frame:
        try:
            self._release()
        except RuntimeError as error:
            raise DeviceError(f"the camera takes no more requests ({error})") from error
        if not self._picam2.started:
            raise DeviceError("the camera is stopped")
        timeout_s = max(timeout_s, self._least_timeout_s)
        job = self._picam2.capture_request(wait=False)
        try:
            request = job.get_result(timeout_s)
        except TimeoutError:
            self._recover(job)
            raise FrameTimeoutError(
                f"no frame from picamera2 in {timeout_s:g} s; check the camera's cable"
            ) from None
        self._request, self._timeouts = request, 0
        self._held.callback(request.release)
        return self._held.enter_context(self.session.reader.frame(request)) or self.read(timeout_s)

    def picture(self) -> Pixels:
        """The last frame read, in RGB."""
        if self._request is None:
            raise DeviceError("no frame has been read yet")
        picture: Pixels = self._request.make_array("main")
        if encoding := ENCODINGS.get(self._request.config["main"]["format"]):
            import cv2

            return np.asarray(cv2.cvtColor(picture, getattr(cv2, str(encoding.colour))))
        return picture

    def hold_exposure(self, held: bool = True) -> None:
        """Stop following the light and its colour, or start again."""
        offered = self._picam2.camera_controls
        self._picam2.set_controls({n: not held for n in ("AeEnable", "AwbEnable") if n in offered})

    def use_full_size(self) -> None:
        """Change to the sensor's largest pictures, which come slowly and carry no luma."""
        self.close()
        self._least_timeout_s = _STILL_TIMEOUT_S
        self._start(
            self._picam2.create_still_configuration(main={"format": self._format}, raw=None)
        )

    def use_preview_size(self) -> None:
        """Change back from `use_full_size`."""
        self.close()
        self._least_timeout_s = 0.0
        self._start(self._picam2.create_preview_configuration(**self._preview_settings))

    def clock_ns(self) -> int:
        return self._host.clock_ns()

    def close(self) -> None:
        with suppress(RuntimeError):  # a camera that has gone takes nothing back
            self._release()
        if self._picam2.started:
            self._picam2.stop()
            # picamera2 cannot unmap a buffer that an old frame still views. Taken out of its
            # hands, each is unmapped when its last view goes.
            getattr(self._picam2.allocator, "mapped_buffers", {}).clear()

    def _start(self, config: dict[str, Any]) -> None:
        try:
            self._picam2.configure(config)
            self.session.prepare()
            self._picam2.start()
        except (RuntimeError, OSError) as error:
            raise DeviceError(f"picamera2 cannot start the camera: {error}") from error

    def _release(self) -> None:
        self._request = None
        self._held.close()

    def _recover(self, job: Any) -> None:
        self._picam2.cancel_all_and_flush()  # or the job would take the next frame
        with suppress(Exception):  # unless it has just done so
            job.get_result(0).release()
        self._timeouts += 1
        if self._timeouts % _TIMEOUTS_BEFORE_RESTART == 0:
            self.session.faults.note("stall", "the camera stalled, and was restarted")
            config = self._picam2.camera_config
            self.close()
            self._start(config)
