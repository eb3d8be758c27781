"""Cancelling focus breathing with the ISP's crop."""

from typing import Any

from afcore.control.video.pull import breathing_crop
from afdrivers.af_controls import Rectangle
from afdrivers.picamera.engine import Engine


class BreathingCrop:
    """Narrows whichever `ScalerCrop` the program has chosen."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._chosen: Rectangle | None = None
        self._sent: Rectangle | None = None
        self._config: Any = None

    def choose(self, crop: Any) -> None:
        """Take the program's own crop, which lasts until the camera is configured again."""
        sides = (crop.x, crop.y, crop.width, crop.height) if hasattr(crop, "width") else crop
        self._chosen, self._sent = sides and tuple(sides), None
        self._config = self._engine.picam2.camera_config

    def take(self, request: Any) -> None:
        """See a completed request, and ask for the crop of a coming one."""
        if self._config is not self._engine.picam2.camera_config:
            self.choose(request.get_metadata().get("ScalerCrop"))
        if self._chosen is None or (loop := self._engine.loop) is None:
            return
        left, top, across, down = self._chosen
        kept = breathing_crop(loop.controller.profile, loop.lens.position)
        width, height = round(kept.width * across), round(kept.height * down)
        crop = (left + (across - width) // 2, top + (down - height) // 2, width, height)
        if crop != self._sent:
            self._sent = crop
            self._engine.picam2.libcamera_controls.set_controls({"ScalerCrop": crop})
