"""A depth map, and what the camera's profile lets it mean."""

from dataclasses import dataclass

import cv2
import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.imaging.planes import Pixels, Plane
from afcore.profile import CameraProfile
from afcore.profile.keys import FieldMap

_PREVIEW_DIMMING = 90  # of 255
_CLEAR_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class DepthMap:
    """Upright float32 planes of the pair's size."""

    disparity: Plane
    """The right kernel's centroid minus the left's, in pixels along the split. Always finite."""
    confidence: Plane
    """From 0, where disparity was only filled in, to 1."""
    profile: CameraProfile

    @property
    def is_metric(self) -> bool:
        """Whether the profile can turn disparity into distance. If not, depth is relative."""
        return self.profile.has_optics and self.profile.disparity_per_dioptre is not None

    def evened(self) -> Plane:
        """Disparity as the middle of the field would show it, by the profile's maps."""
        profile = self.profile
        disparity = self.disparity - np.float32(profile.disparity_offset)
        if profile.offset_map:
            disparity -= self._over_field(profile.offset_map)
        if profile.gain_map:
            disparity /= self._over_field(profile.gain_map)
        return disparity

    def dioptres(self, lens_position: float) -> Plane:
        """One over the distance in metres, given where the lens was focused, in dioptres."""
        gain = self.profile.disparity_per_dioptre
        if gain is None or not self.is_metric:
            raise InputError(
                "depth is only relative: distances need a profile with focal_length_mm, f_number, "
                "pixel_pitch_um and disparity_per_dioptre"
            )
        focus = check_number("the lens position", lens_position, -100, 1e4)
        # No `gain_curve`: that undoes the bias of plain matching, which the kernel model lacks.
        return self.evened() / np.float32(gain) + np.float32(focus)

    def metres(self, lens_position: float) -> Plane:
        """Distance, which is infinite wherever `dioptres` is not above 0."""
        dioptres = self.dioptres(lens_position)
        return np.divide(1, dioptres, out=np.full_like(dioptres, np.inf), where=dioptres > 0)

    def span(self) -> tuple[float, float]:
        """The least and most `evened` disparity, outliers and guesses aside."""
        disparity, confidence = self.evened()[::4, ::4], self.confidence[::4, ::4]
        low, high = np.percentile(disparity[confidence >= np.median(confidence) / 2], (1, 99))
        return float(low), float(high)

    def nearer_sign(self) -> int:
        """1 if disparity rises as things come nearer, and -1 if it falls.

        Without the profile's gain this is a guess: -1, as on every real camera that we have seen,
        unless that would put the top of the picture clearly in front of its middle.
        """
        if self.profile.disparity_per_dioptre:
            return 1 if self.profile.disparity_per_dioptre > 0 else -1
        rows, columns = self.disparity.shape
        strip = self.disparity[:, columns // 3 : -columns // 3 : 4]
        top, middle = np.mean(strip[: rows // 6]), np.mean(strip[rows // 3 : -rows // 6])
        low, high = self.span()
        return 1 if middle - top > _CLEAR_SHARE * (high - low) else -1

    def preview(self) -> Pixels:
        """8-bit RGB over `span`, dimmer where unsure. Near is red."""
        low, high = self.span()
        shares = np.clip((self.evened() - low) / max(high - low, 0.1), 0, 1)
        if self.nearer_sign() < 0:
            shares = 1 - shares
        colours = cv2.applyColorMap((255 * shares).astype(np.uint8), cv2.COLORMAP_TURBO)
        dimming = cv2.convertScaleAbs(
            self.confidence, None, _PREVIEW_DIMMING, 255 - _PREVIEW_DIMMING
        )
        return cv2.multiply(colours[..., ::-1], cv2.merge([dimming] * 3), scale=1 / 255)

    def _over_field(self, field_map: FieldMap) -> Plane:
        return np.asarray(cv2.resize(np.array(field_map, np.float32), self.disparity.shape[::-1]))
