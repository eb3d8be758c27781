"""Noticing when pictures contradict the profile that was assumed for them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from afcore import measure_phase
from afcore.errors import InputError
from afcore.frame import Split
from afcore.imaging.split import shifts_only_along
from afcore.io.stack import Stack, Views
from afcore.profile import CameraProfile

_CLEAR_SHIFT_PX = 0.1
_CLEAR_RATIO = 3.0
_TILE_PX = 128


def evident_split(pairs: Sequence[Views], profile: CameraProfile) -> Split:
    """The profile's split, unless these views clearly shift along the other axis."""

    def shift(split: Split) -> float:
        shifts = []
        for left, right in pairs:
            rows, columns = (max(side // _TILE_PX, 1) for side in left.shape)
            phase = measure_phase(
                left, right, (rows, columns), split=split, black_level=profile.black_level
            )
            shifts.append(np.mean(np.abs(phase.disparity) * phase.confidence))
        return float(np.mean(shifts))

    other: Split = "vertical" if profile.split == "horizontal" else "horizontal"
    if shift(other) <= max(_CLEAR_RATIO * shift(profile.split), _CLEAR_SHIFT_PX):
        return profile.split
    return other if any(shifts_only_along(other, *pair) for pair in pairs) else profile.split


def fit_to_views(profile: CameraProfile, shape: tuple[int, ...], notes: list[str]) -> CameraProfile:
    """The profile scaled to views of this shape, and free to be used on patches of them."""
    fitted = profile.for_shape(shape)
    if profile.picture_size and fitted is not profile:
        width, height = profile.picture_size
        notes.append(
            f"the profile was calibrated at {width}x{height}, so it is scaled to "
            f"{shape[1]}x{shape[0]}; that holds for a resized picture, and not for a cropped one"
        )
    return replace(fitted, picture_size=None)


def check_against_stack(
    profile: CameraProfile, stack: Stack, notes: list[str], *, find_split: bool
) -> CameraProfile:
    """Fit the profile's size and any assumed split, and refuse a black level that hides all."""
    if stack.is_dual_pixel:
        profile = fit_to_views(profile, stack.shape, notes)
    if stack.positions_from and not stack.in_dioptres and profile.disparity_per_dioptre:
        notes.append(
            f"the positions in {stack.positions_from} are not dioptres, so they are nominal"
        )
    ends = [one.read(grey=True) for one in (stack.slices[0], stack.slices[-1])]
    if profile.black_level and all(np.percentile(v[0], 90) < profile.black_level for v in ends):
        raise InputError(
            f"{stack.slices[0].views[0]} is darker than the black level of "
            f"{profile.black_level:g}; give the right one with --black-level"
        )
    if (
        find_split
        and stack.is_dual_pixel
        and (split := evident_split(ends, profile)) != profile.split
    ):
        notes.append(f"the views shift along a {split} split, so that is used")
        return replace(profile, split=split)
    return profile
