"""A dual-pixel exposure made ready for depth, bokeh, deblurring and reflection removal."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import DISPLAY_GAMMA, Split
from afcore.imaging.balance import GAIN_CELL_PX, balancing_gains, check_sides, flat_field_gains
from afcore.imaging.offset import estimate_offsets
from afcore.imaging.planes import (
    Pixels,
    Plane,
    enlarged_in_bands,
    in_type,
    move_along_rows,
    shrunk,
    strips,
)
from afcore.io.pictures import describe_pixels, evident_gamma, to_grey
from afcore.profile import CameraProfile
from afcore.profile.field import sample_field_map

MAX_PAIR_PIXELS = 64_000_000
LEAST_SIDE_PX = 32
_CLIP_SHARE = 0.985  # sensors go soft just under the white level
_MOST_VIDEO_LEVELS = 4096  # processed pictures with more levels span all 16 bits
_FAR_OVER_WHITE = 1.5
_LEAST_OFFSET_PX = 0.05  # moving a view by less gains nothing


class DualPixelPair:
    """Two views, grey or RGB, as they were stored, and the way to their linear light.

    Without `gamma`, 8-bit views are processed (2.2), and floats and a sensor's data are linear.
    Other 16-bit views could be either: they are used as they are, and keep their tones.
    `flat` is a pair of an evenly lit sheet, stored like the views. `split`, `black_level` and
    `white_level` overrule the profile's, whose levels are left out if they are too deep for 8-bit
    views.

    Every plane that it hands out is *turned*, so that the split runs along its rows.
    """

    def __init__(
        self,
        left: Pixels,
        right: Pixels,
        profile: CameraProfile | None = None,
        *,
        split: Split | None = None,
        black_level: float | None = None,
        white_level: float | None = None,
        gamma: float | None = None,
        flat: tuple[Pixels, Pixels] | None = None,
    ) -> None:
        self._views = _checked((left, right), "view")
        self.dtype = self._views[0].dtype
        profile = profile or CameraProfile()
        if self.dtype == np.uint8 and (profile.white_level or 0) > 255:
            profile = replace(profile, black_level=0, white_level=None)
        self.profile = replace(
            profile,
            split=profile.split if split is None else split,
            black_level=profile.black_level if black_level is None else black_level,
            white_level=profile.white_level if white_level is None else white_level,
        )
        self.profile.check_shape(self._views[0].shape)
        if gamma is None:
            has_levels = self.profile.black_level or self.profile.white_level
            is_raw = has_levels and self.dtype != np.uint8
            gamma = 1.0 if is_raw else evident_gamma(self._views[0])
        self.knows_gamma = gamma is not None
        self.gamma = check_number("gamma", 1.0 if gamma is None else gamma, 0.2, 5)
        self.channels = self._views[0][0, 0].size
        self.shape: tuple[int, ...] = self._views[0].shape[:2][:: -1 if self.is_vertical else 1]
        """Rows and columns, turned."""
        self.white_level = self._white_level()
        self._gains = self._evening_gains(flat)
        self._is_calibrated = flat is not None or self.profile.flat_field is not None
        self._offsets_px: Plane | None = None

    @property
    def is_vertical(self) -> bool:
        """Whether the views shift up and down."""
        return self.profile.split == "vertical"

    def light(self, channel: int | None = None) -> tuple[Plane, Plane]:
        """Both views in linear light, equally bright, with black at 0 and white near 1.

        All channels, or just the one asked for. Each call makes new arrays.
        """
        return self._light(0, channel), self._light(1, channel)

    def grey(self) -> tuple[Plane, Plane]:
        """The luma of `light`."""
        return to_grey(self._light(0, None)), to_grey(self._light(1, None))

    def combined(self) -> Plane:
        """The ordinary picture: the mean of both views' `light`."""
        total = self._light(0, None)
        for channel in range(self.channels):  # to bound the memory
            np.atleast_3d(total)[..., channel] += self._light(1, channel)
        total *= 0.5
        return total

    def vignetted(self) -> Self:
        """This pair with its views equally bright, but the lens's dark corners left as they are."""
        pair, shading = copy(self), (1 / self._gains[0] + 1 / self._gains[1]) / 2
        pair._gains = [gains * shading for gains in self._gains]
        return pair

    def unbalanced(self) -> Self:
        """This pair with only the gains that were calibrated, and none fitted to its own views."""
        pair = copy(self)
        if not self._is_calibrated:
            pair._gains = [np.ones_like(gains) for gains in self._gains]
        return pair

    def aligned(self) -> Self:
        """This pair less its offsets, so that its views agree wherever they are sharp.

        They are the profile's, or if it has none, those that the sharp parts of the pair show.
        A traced lens's offsets stay: they are its field curvature, which its kernels hold too.
        """
        pair = copy(self)
        if self._offsets_px is None:
            pair._offsets_px = self.offsets_px(self.grey)
        return pair

    def offsets_px(self, views: Callable[[], tuple[Plane, Plane]]) -> Plane | None:
        """The coarse, turned map that `aligned` takes out, if any. It may ask for grey `views`."""
        profile = self.profile
        offsets = sample_field_map(profile.offset_map or ((0.0,),), self._gains[0].shape[:2])
        offsets += profile.disparity_offset
        if profile.traced:
            return None
        if not offsets.any():
            return estimate_offsets(*views())
        if np.abs(offsets).max() < _LEAST_OFFSET_PX:
            return None
        return self.turned(offsets.astype(np.float32))

    def clipped(self) -> NDArray[np.bool_]:
        """Where any channel of either view has reached the white level."""
        black = self.profile.black_level
        over = np.maximum(*self._views) >= black + _CLIP_SHARE * (self.white_level - black)
        return self.turned(over if over.ndim == 2 else over[..., 0] | over[..., 1] | over[..., 2])

    def turned(self, picture: Pixels) -> Pixels:
        """An upright picture with its split along the rows, or such a picture upright again."""
        if not self.is_vertical:
            return picture
        if picture.dtype == np.bool_:
            return self.turned(picture.view(np.uint8)).view(np.bool_)
        return cv2.transpose(picture)

    def stored(self, light: Plane) -> Pixels:
        """Linear light in the views' own type, gamma and levels."""
        black = self.profile.black_level
        shares = light if self.gamma == 1 else cv2.pow(np.maximum(light, 0), 1 / self.gamma)
        return in_type(shares * np.float32(self.white_level - black) + black, self.dtype)

    def displayed(self, light: Plane) -> Pixels:
        """Linear light in 8 bits. Processed views keep their exposure; raw ones are given one."""
        if not self.knows_gamma:
            return in_type(light * np.float32(self.white_level / 257), np.dtype(np.uint8))
        is_raw = self.gamma == 1
        top = max(float(np.percentile(light[::4, ::4], 99.5)), 1e-9) if is_raw else 1.0
        power, picture = 1 / (DISPLAY_GAMMA if is_raw else self.gamma), np.empty_like(light, "u1")
        for rows, _, _ in strips(len(light), 0):  # to bound the memory
            shares = cv2.pow(np.maximum(light[rows], 0), power)
            picture[rows] = cv2.convertScaleAbs(shares, alpha=255 / top**power)
        return picture

    def _light(self, side: int, channel: int | None) -> Plane:
        view, gains = self._views[side], self._gains[side]
        if channel is not None and view.ndim == 3:
            view, gains = view[..., channel], gains[..., channel]
        light = self._linear(self.turned(np.ascontiguousarray(view)))
        for band, gain in enlarged_in_bands(self.turned(np.ascontiguousarray(gains)), self.shape):
            light[:, band] *= gain
        if self._offsets_px is not None:
            move_along_rows(light, self._offsets_px * np.float32(0.5 - side))
        return light

    def _linear(self, stored: Pixels) -> Plane:
        if stored.dtype == np.uint8:
            return np.asarray(cv2.LUT(stored, self._linear(np.arange(256, dtype=np.float32))))
        black = self.profile.black_level
        shares = np.subtract(stored, black, dtype=np.float32)
        shares *= 1 / (self.white_level - black)
        if self.gamma != 1:
            np.power(np.maximum(shares, 0, out=shares), np.float32(self.gamma), out=shares)
        return shares

    def _white_level(self) -> float:
        black, white = self.profile.black_level, self.profile.white_level
        tops = [float(view.max()) for view in self._views]
        if min(tops) <= black:
            name = f"the {'left' if tops[0] <= black else 'right'} view"
            raise InputError(f"{name} holds nothing above the black level of {black:g}")
        if white and np.percentile(self._views[0][::8, ::8], 90) > _FAR_OVER_WHITE * white:
            raise InputError(
                f"the views reach {max(tops):g}, far above the white level of {white:g}; "
                "give their own black and white levels"
            )
        if self.dtype == np.uint16 and self.gamma != 1 and max(tops) >= _MOST_VIDEO_LEVELS:
            return white or 65535.0
        return white or (255.0 if self.dtype == np.uint8 else max(tops))

    def _evening_gains(self, flat: tuple[Pixels, Pixels] | None) -> list[Plane]:
        """Each view's factor over the field, upright, on a coarse grid."""
        left, right = map(self._coarse, self._views)
        if flat is None:
            return balancing_gains(left, right, self.profile.flat_field)
        flat = _checked(flat, "flat field")
        found, needed = describe_pixels(flat[0]), describe_pixels(self._views[0])
        if found != needed:
            raise InputError(f"the flat fields are {found}, but the views are {needed}")
        gains = flat_field_gains(*map(self._coarse, flat))
        check_sides(left, right, gains)
        return gains

    def _coarse(self, stored: Pixels) -> Plane:
        rows, columns = (max(side // GAIN_CELL_PX, 4) for side in stored.shape[:2])
        light = self._linear(shrunk(stored, 4))
        return np.asarray(cv2.resize(light, (columns, rows), interpolation=cv2.INTER_AREA))


def _checked(views: tuple[Pixels, Pixels], what: str) -> tuple[Pixels, Pixels]:
    kept = []
    for side, view in zip(("left", "right"), views, strict=True):
        name = f"the {side} {what}"
        if not isinstance(view, np.ndarray) or view.dtype.kind not in "uif":
            raise InputError(f"{name} must be a numpy array of real numbers")
        if view.ndim < 2 or view.shape[2:] not in ((), (3,)):
            raise InputError(f"{name} must be grey or RGB, but has shape {view.shape}")
        check_size(name, view.shape)
        if view.dtype not in (np.uint8, np.uint16):
            view = view.astype(np.float32, copy=False)
            if not np.isfinite(view).all():
                raise InputError(f"{name} holds values that are not finite")
        kept.append(np.ascontiguousarray(view))
    first, second = map(describe_pixels, kept)
    if first != second:
        raise InputError(f"the left {what} is {first}, but the right is {second}")
    return kept[0], kept[1]


def check_size(name: str, shape: tuple[int, ...]) -> None:
    """Refuse a view that is too small to match, or larger than any dual-pixel sensor's."""
    rows, columns = shape[:2]
    if min(rows, columns) < LEAST_SIDE_PX or rows * columns > MAX_PAIR_PIXELS:
        raise InputError(
            f"{name} is {columns}x{rows}; it needs at least {LEAST_SIDE_PX} pixels a side, "
            f"and at most {MAX_PAIR_PIXELS:,} in all"
        )
