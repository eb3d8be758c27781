"""Dioptres to driver codes and back."""

from bisect import bisect_left
from collections.abc import Sequence

from afcore.checks import clamp_number
from afcore.errors import InputError
from afcore.profile import CameraProfile

START_DIOPTRES = 1.0
"""Where a lens goes when it opens: most of a room is passably sharp there."""


class CodeScale:
    """The profile's `code_map`, continued past its ends and cut to the driver's codes.

    Without a map, `lens_range` is spread evenly over all the codes.
    """

    def __init__(self, profile: CameraProfile, lowest: int, highest: int, step: int = 1) -> None:
        far, near = profile.lens_range
        self._points = list(profile.code_map or ((far, lowest), (near, highest)))
        self._inverse = sorted((code, dioptres) for dioptres, code in self._points)
        self._lowest, self._step = lowest, step
        self._most_steps = (highest - lowest) // step
        reach = sorted(self.dioptres(code) for code in (lowest, highest))
        self.limits = (max(far, reach[0]), min(near, reach[1]))
        if self.limits[0] >= self.limits[1]:
            raise InputError(
                f"the profile's code_map puts lens_range outside the codes {lowest} to {highest}"
            )

    def clamp(self, dioptres: float) -> float:
        """The nearest position within the limits."""
        return clamp_number("lens position", dioptres, self.limits)

    def code(self, dioptres: float) -> int:
        """The driver's nearest code."""
        steps = round((interpolate(self._points, dioptres) - self._lowest) / self._step)
        return self._lowest + self._step * min(max(steps, 0), self._most_steps)

    def dioptres(self, code: float) -> float:
        """The position that a code stands for."""
        return interpolate(self._inverse, code)


def interpolate(points: Sequence[tuple[float, float]], x: float) -> float:
    """The broken line through `points`, which rise in x, continued straight past both ends."""
    upper = bisect_left(points, x, 1, len(points) - 1, key=lambda point: point[0])
    (x0, y0), (x1, y1) = points[upper - 1], points[upper]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
