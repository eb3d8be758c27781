"""What the camera looks at: pictures at distances, which may move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import cv2
import numpy as np

from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.frame import Floats, Pixels, check_pair, check_pixels
from afsim.hand import Shake

Point = tuple[float, float]
Plane = Literal["picture", "alpha", "relief"]


@dataclass(frozen=True, eq=False)
class Layer:
    """A picture that faces the camera, centred on the axis. Functions take the time in seconds."""

    picture: Floats
    """Linear light, where 1 gives the module's `light`. It is mirrored beyond its edges."""
    dioptres: float | Callable[[float], float]
    alpha: Floats | None = None
    """How much of each pixel it covers, and none beyond its edges. None covers everything."""
    shift_px: Point | Callable[[float], Point] = (0.0, 0.0)
    """Right and down."""
    scale: float = 1.0
    """Sensor pixels per picture pixel, with the lens at infinity."""
    relief: Floats | None = None
    """Dioptres added at each pixel, for dense depth."""

    def __post_init__(self) -> None:
        check_pixels("picture", self.picture)
        check_number("scale", self.scale, 1e-3, 1e3)
        for name in get_args(Plane):
            if (plane := getattr(self, name)) is not None:
                check_pair(self.picture, plane, ("picture", name))
                if not np.isfinite(plane).all():
                    raise InputError(f"a layer's {name} must be finite everywhere")
                object.__setattr__(self, name, np.ascontiguousarray(plane, np.float32))

    def dioptres_at(self, time_s: float) -> float:
        """Its distance then."""
        dioptres = self.dioptres(time_s) if callable(self.dioptres) else self.dioptres
        return check_number("a layer's dioptres", dioptres)

    def shift_at(self, time_s: float) -> Point:
        """Its offset from the axis then."""
        return self.shift_px(time_s) if callable(self.shift_px) else self.shift_px

    def projected(
        self,
        name: Plane,
        shape: tuple[int, int],
        zoom: float,
        time_s: float,
        shake: Shake | None = None,
    ) -> Floats:
        """One of its planes on a centred sensor of that shape, magnified by `zoom`."""
        plane: Floats = getattr(self, name)
        is_alpha = name == "alpha"
        if self.scale < 1:  # it would alias
            size = [max(1, round(n * self.scale)) for n in plane.shape[::-1]]
            plane = np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_AREA))
        to_plane = np.zeros((2, 3))
        for row, (axis, shift) in enumerate(zip((1, 0), self.shift_at(time_s), strict=True)):
            step = plane.shape[axis] / (self.picture.shape[axis] * self.scale * zoom)
            centre = (shape[axis] - 1) / 2 + shift * zoom
            to_plane[row, row], to_plane[row, 2] = step, (plane.shape[axis] - 1) / 2 - step * centre
        if shake:
            skew, middle_row = np.array(shake.skew), (shape[0] - 1) / 2
            unshaken = np.eye(3)
            unshaken[:2, 1] -= skew
            unshaken[:2, 2] = skew * middle_row - shake.shift_px
            to_plane = to_plane @ unshaken
        smooth = cv2.INTER_LINEAR if is_alpha else cv2.INTER_CUBIC
        border = cv2.BORDER_CONSTANT if is_alpha else cv2.BORDER_REFLECT_101
        flags = smooth | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(plane, to_plane, shape[::-1], None, flags, border)
        seen = np.asarray(warped, np.float32)
        return shake.blurred(seen) if shake else seen


@dataclass(frozen=True, eq=False)
class Scene:
    """Layers, listed from far to near."""

    layers: tuple[Layer, ...]
    subject: int = -1
    """Which layer the module's truth refers to; by default the nearest."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        if not self.layers:
            raise InputError("a scene needs at least one layer")
        check_count("subject", self.subject, -len(self.layers), len(self.layers) - 1)

    @classmethod
    def flat(
        cls, picture: Pixels, dioptres: float | Callable[[float], float], *, scale: float = 1.0
    ) -> Self:
        """A chart at one distance. The picture is linear, in any unit: its mean becomes 1."""
        return cls((Layer(unit_mean(picture), dioptres, scale=scale),))

    @classmethod
    def from_depth(
        cls, picture: Pixels, dioptres: Floats, *, layers: int | None = 12, scale: float = 1.0
    ) -> Self:
        """A linear picture with a distance for each pixel; NaN takes the nearest known one.

        It is cut into `layers` depths that hide each other, or with None stays one dense surface.
        The subject is the depth at the median of the middle half.
        """
        check_pair(picture, dioptres, ("picture", "depth map"))
        known = np.isfinite(dioptres)
        if not known.any():
            raise InputError("the depth map has no known depth")
        picture, dioptres = unit_mean(picture), dioptres[_nearest(known)]
        rows, columns = dioptres.shape
        middle = dioptres[rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4]
        subject = float(np.median(middle))
        if layers is None:
            return cls((Layer(picture, subject, scale=scale, relief=dioptres - subject),))

        step = max(float(np.ptp(dioptres)), 1e-6) / check_count("layers", layers, 1, 256)
        levels = np.round((dioptres - subject) / step)
        used = np.unique(np.append(levels, 0)).tolist()
        cut = []
        for level in used:
            # Each layer runs on behind nearer ones, so that a blurred edge has something to reveal.
            source = _nearest(levels <= level)
            alpha = None if level == used[0] else (levels[source] == level).astype(np.float32)
            cut.append(Layer(picture[source], subject + level * step, alpha, scale=scale))
        return cls(tuple(cut), used.index(0))

    def moved(self, far: float, stretch: float) -> Self:
        """This scene with each distance, in dioptres, times `stretch` and plus `far`."""

        def moved(layer: Layer) -> Layer:
            return replace(
                layer,
                dioptres=lambda time_s: far + stretch * layer.dioptres_at(time_s),
                relief=None if layer.relief is None else layer.relief * stretch,
            )

        return replace(self, layers=tuple(map(moved, self.layers)))

    def subject_dioptres(self, time_s: float = 0.0) -> float:
        """The subject's distance then."""
        return self.layers[self.subject].dioptres_at(time_s)


def unit_mean(picture: Pixels) -> Floats:
    """The picture scaled to a mean of 1, unless it is black."""
    check_pixels("picture", picture)
    mean = float(picture.mean())
    return picture.astype(np.float32) / np.float32(mean if mean > 0 else 1)


def _nearest(wanted: Pixels) -> tuple[Pixels, ...]:
    """For each pixel, the index of the nearest one that is wanted."""
    from scipy import ndimage

    return tuple(
        ndimage.distance_transform_edt(~wanted, return_distances=False, return_indices=True)
    )
