"""Eased lens moves, and the crop that hides what a move does to the field of view."""

from dataclasses import dataclass

from afcore.control.timing import LensModel
from afcore.profile import CameraProfile
from afcore.window import Window

LONGEST_PULL_S = 600.0


@dataclass
class Pull:
    """A move that starts and ends at rest (smoothstep). Its target may change on the way."""

    duration_s: float
    start: float | None = None
    elapsed_s: float = 0.0

    @property
    def done(self) -> bool:
        """Whether the last position given was the target."""
        return self.elapsed_s >= self.duration_s - 1e-6

    def advance(self, lens: LensModel, target: float) -> float:
        """Where to send the lens in answer to this frame."""
        self.start = lens.heading_for if self.start is None else self.start
        self.elapsed_s += lens.elapsed_s
        if self.done:
            return target
        time = self.elapsed_s / self.duration_s
        return self.start + (target - self.start) * time * time * (3 - 2 * time)


def breathing_crop(profile: CameraProfile, position: float) -> Window:
    """The part of a frame taken at `position` that shows the narrowest view the lens has.

    A lens whose breathing has not been measured is taken to move as a whole, like a thin lens.
    """
    growth = profile.breathing_per_dioptre
    if growth is None:
        growth = (profile.focal_length_mm or 0.0) / 1000
    zoom, *ends = (max(1 + growth * each, 0.1) for each in (position, *profile.lens_range))
    side = min(zoom / max(ends), 1.0)
    return Window((1 - side) / 2, (1 - side) / 2, side, side)
