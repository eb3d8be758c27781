"""An ISP's 8-bit luma, made from raw pixels as a webcam or a phone would make it."""

from dataclasses import dataclass

import cv2
import numpy as np

from afcore.checks import check_count, check_number
from afcore.frame import DISPLAY_GAMMA, Floats, Pixels
from afsim.statistics import without_hot_pixels

_DENOISE_DIAMETER_PX = 5
_DENOISE_SIGMA_PX = 1.5
_SHARPEN_SIGMA_PX = 1.0


@dataclass(frozen=True, kw_only=True)
class IspSpec:
    """The steps from raw pixels to luma, in order. Levels are those of 8 bits."""

    gamma: float = DISPLAY_GAMMA
    denoise_levels: float = 8.0
    """The range sigma of a bilateral filter: smaller differences are smoothed. 0 is off."""
    temporal_share: float = 0.5
    """How much of the last frame is kept where nothing has changed."""
    motion_levels: float = 12.0
    """The local change from the last frame at which none of it is kept."""
    sharpening: float = 0.8
    """The amount of an unsharp mask."""
    jpeg_quality: int | None = 85
    """None is no compression."""

    def __post_init__(self) -> None:
        check_number("gamma", self.gamma, 0.1, 10)
        check_number("denoise_levels", self.denoise_levels, 0, 255)
        check_number("temporal_share", self.temporal_share, 0, 0.99)
        check_number("motion_levels", self.motion_levels, 1e-3)
        check_number("sharpening", self.sharpening, 0, 10)
        if self.jpeg_quality is not None:
            check_count("jpeg_quality", self.jpeg_quality, 1, 100)


class Isp:
    """Give it every frame in turn: its temporal denoise remembers the last."""

    def __init__(self, spec: IspSpec, black_level: float, white_level: float) -> None:
        self._spec = spec
        linear = (np.arange(int(white_level) + 1) - black_level) / (white_level - black_level)
        self._curve = np.rint(255 * linear.clip(0, 1) ** (1 / spec.gamma)).astype(np.uint8)
        self._last: Floats | None = None

    def luma(self, raw: Pixels, *, compressed: bool = True) -> Pixels:
        """The uint8 picture of a uint16 one; without `compressed`, as it is before JPEG."""
        spec, toned = self._spec, self._curve.take(without_hot_pixels(raw))
        if spec.denoise_levels:
            toned = cv2.bilateralFilter(
                toned, _DENOISE_DIAMETER_PX, spec.denoise_levels, _DENOISE_SIGMA_PX
            )
        picture = self._averaged(toned.astype(np.float32))
        soft = cv2.GaussianBlur(picture, (5, 5), _SHARPEN_SIGMA_PX)
        luma = cv2.addWeighted(
            picture, 1 + spec.sharpening, soft, -spec.sharpening, 0, dtype=cv2.CV_8U
        )
        if spec.jpeg_quality is None or not compressed:
            return np.asarray(luma)
        jpeg = cv2.imencode(".jpg", luma, [cv2.IMWRITE_JPEG_QUALITY, spec.jpeg_quality])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))

    def _averaged(self, picture: Floats) -> Floats:
        if self._last is not None and self._last.shape == picture.shape:
            change = self._last - picture
            stillness = 1 - np.abs(cv2.blur(change, (3, 3))) / self._spec.motion_levels
            picture += self._spec.temporal_share * np.maximum(stillness, 0) * change
        self._last = picture
        return picture
