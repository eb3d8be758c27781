"""What a lens does to a point: its spot, its best focus, and the light that is lost on the way."""

import numpy as np
from numpy.typing import ArrayLike

from afcore.errors import InputError
from afcore.frame import Floats
from afsim.lenses.aiming import aim, chief_heights_mm, field_angles_deg, pupil_points
from afsim.lenses.prescription import Prescription
from afsim.lenses.rays import Rays
from afsim.lenses.tracer import trace

_RAYS = 1024


def image_height_mm(lens: Prescription) -> float:
    """Where the chief ray of the lens's widest field lands."""
    return float(chief_heights_mm(lens, field_angles_deg(lens)).max())


def spot_radii_mm(lens: Prescription, field_deg: ArrayLike) -> Floats:
    """The RMS radius about the centroid, over all wavelengths. NaN where no light arrives."""
    rays = trace(lens, aim(lens, field_deg, pupil_points(_RAYS)))
    middle = _mean(lens, rays, rays.y_mm)[:, None, None]
    return np.asarray(np.sqrt(_mean(lens, rays, rays.x_mm**2 + (rays.y_mm - middle) ** 2)))


def at_best_focus(lens: Prescription, dioptres: float) -> Prescription:
    """The lens with its sensor where an object at that distance gives the least spot on axis."""
    lens = lens.with_sensor_at(lens.back_focus_mm(dioptres))
    rays = trace(lens, aim(lens, 0, pupil_points(_RAYS), dioptres))
    if not rays.weight.any():
        raise InputError("the lens lets no light through on its axis")
    outward = _mean(lens, rays, rays.x_mm * rays.slope_x + rays.y_mm * rays.slope_y)
    shift_mm = -outward / _mean(lens, rays, rays.slope_x**2 + rays.slope_y**2)
    return lens.with_sensor_at(lens.surfaces[-1].thickness_mm + shift_mm.item())


def unvignetted_share(lens: Prescription, field_deg: ArrayLike) -> Floats:
    """The share of the light through the stop that the other apertures let by."""
    launch = aim(lens, field_deg, pupil_points(_RAYS))
    passed = trace(lens, launch, [lens.primary_um]).weight[:, 0]
    return np.asarray(passed.sum(axis=1) / launch.weight.sum(axis=1))


def relative_illumination(lens: Prescription, field_deg: ArrayLike) -> Floats:
    """The light on the sensor from an even scene, over that on axis. Glass loses none."""
    angles = np.maximum(np.abs(np.append(0, field_deg)), 1e-2)
    passed = trace(lens, aim(lens, angles, pupil_points(_RAYS)), [lens.primary_um]).weight
    # Distortion spreads the light of a patch of the scene over more of the sensor, or less.
    both = np.concatenate([angles, 0.999 * angles])
    imaged = np.subtract(*chief_heights_mm(lens, both).reshape(2, -1) ** 2)
    seen = np.subtract(*np.tan(np.radians(both)).reshape(2, -1) ** 2)
    with np.errstate(all="ignore"):
        light = passed.sum(axis=(1, 2)) * np.cos(np.radians(angles)) ** 4 * seen / imaged
        return np.asarray(np.nan_to_num(light[1:] / light[0]))


def _mean(lens: Prescription, rays: Rays, values: Floats) -> Floats:
    """For each field, over the light that arrives."""
    weight = rays.weight * np.array(lens.wavelength_weights)[:, None]
    with np.errstate(invalid="ignore"):
        return np.asarray((weight * values).sum(axis=(1, 2)) / weight.sum(axis=(1, 2)))
