"""Launching rays so that they fill the real stop, however the pupil shifts and warps off axis."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from afcore.errors import InputError
from afcore.frame import Floats
from afsim.lenses.prescription import MAX_FIELD_DEG, Prescription
from afsim.lenses.rays import Launch
from afsim.lenses.tracer import meet_stop, trace

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_NEWTON_STEPS = 12
_CLOSE = 1e-6  # in pupil radii
_WIDE_DEG, _STAGE_DEG = 36, 4
# Powers of the stop's x and y in the launch's x and y, which are odd and even in x.
_X_POWERS = np.array([(i, j) for i in (1, 3, 5) for j in range(6 - i)])
_Y_POWERS = np.array([(i, j) for i in (0, 2, 4) for j in range(6 - i)])


def pupil_points(count: int) -> Floats:
    """x and y, of shape (2, count), of points that share the unit disc equally, mirrored in x."""
    half = np.arange(math.ceil(count / 2))
    spiral = np.sqrt((half + 0.5) / len(half)) * np.exp(1j * _GOLDEN_ANGLE * half)
    # Half the angle folds the spiral onto one side, where it is as even as before.
    side = np.abs(spiral) * np.exp(0.5j * np.angle(spiral))
    return np.concatenate([[side.real, side.imag], [-side.real, side.imag]], axis=1)[:, :count]


def aim(
    lens: Prescription, field_deg: ArrayLike, pupil: Floats, dioptres: float | None = None
) -> Launch:
    """Rays from each field through `pupil`: x and y on the stop, in its radii, of shape (2, rays).

    The object is flat, and `dioptres` from the entrance pupil; by default where the lens has it.
    """
    dioptres = lens.dioptres if dioptres is None else dioptres
    angles = np.atleast_1d(np.asarray(field_deg, float))
    if not (np.abs(angles) <= MAX_FIELD_DEG).all():
        raise InputError(f"field angles must be within {MAX_FIELD_DEG:g} degrees")
    guides = np.concatenate([[[0], [0]], 1.02 * pupil_points(64)[:, :32]], axis=1)
    entries = _entries(lens, angles, guides, dioptres)

    points, areas = [], []
    for angle, entry in zip(angles, entries.transpose(1, 0, 2), strict=True):
        found = np.isfinite(entry[0])
        if found.sum() < len(_Y_POWERS) + 2:
            raise InputError(f"no light reaches the stop from a field of {angle:g} degrees")
        x, x_by_x, x_by_y = _fitted(_X_POWERS, guides[:, found], entry[0, found], pupil)
        y, y_by_x, y_by_y = _fitted(_Y_POWERS, guides[:, found], entry[1, found], pupil)
        points.append([x, y])
        areas.append(np.abs(x_by_x * y_by_y - x_by_y * y_by_x) / pupil.shape[1])
    return _launch(lens, angles, np.transpose(points, (1, 0, 2)), dioptres, np.array(areas))


def field_angles_deg(lens: Prescription) -> Floats:
    """The lens's own fields as angles, whichever way it states them."""
    fields = np.array(lens.fields)
    if lens.field_type == "angle":
        return fields
    if lens.field_type == "real image height":
        return angles_reaching(lens, fields)
    per_mm = lens.dioptres / 1000
    if lens.field_type == "paraxial image height":
        per_mm = -lens.marginal_ray(lens.dioptres)[1]
    return np.asarray(np.degrees(np.arctan(fields * per_mm)))


def chief_heights_mm(
    lens: Prescription, field_deg: Floats, dioptres: float | None = None
) -> Floats:
    """Where each field's chief ray lands, whatever the apertures. 0 if it cannot get through."""
    dioptres = lens.dioptres if dioptres is None else dioptres
    entries = _entries(lens, field_deg, np.zeros((2, 1)), dioptres)
    launch = _launch(lens, field_deg, entries, dioptres)
    return np.asarray(
        np.abs(trace(lens.without_apertures(), launch, [lens.primary_um]).y_mm.ravel())
    )


def angles_reaching(
    lens: Prescription, heights_mm: ArrayLike, dioptres: float | None = None
) -> Floats:
    """The field angles whose chief rays land at those heights on the sensor."""
    heights = np.asarray(heights_mm, float)
    # No lens needs a wider angle than an orthographic fisheye does.
    widest = math.degrees(math.asin(min(1.05 * heights.max() / lens.efl_mm + 1e-3, 1)))
    angles = np.linspace(0, min(widest, MAX_FIELD_DEG), 97)
    landed = chief_heights_mm(lens, angles, dioptres)
    rising = np.logical_and.accumulate(np.diff(landed, prepend=-1) > 0)
    if landed[rising][-1] < heights.max():
        raise InputError(
            f"the lens's image reaches {landed[rising][-1]:.4g} mm from the axis, "
            f"not {heights.max():.4g} mm"
        )
    return np.asarray(np.interp(heights, landed[rising], angles[rising]))


def _entries(lens: Prescription, angles: Floats, targets: Floats, dioptres: float) -> Floats:
    """Where in the entrance pupil, in its radii, rays must pass to meet the stop at `targets`."""
    rim = _launch(lens, np.zeros(1), np.array([[[0.0]], [[1.0]]]), 0.0)
    stop_mm = meet_stop(lens, rim)[1].item()
    if not math.isfinite(stop_mm):
        raise InputError(f"the lens cannot pass a beam as wide as f/{lens.f_number:.3g}")
    wanted = np.repeat(targets[:, None], len(angles), axis=1)
    # A wide-angle lens's pupil shifts by many times its size, so follow it out from the axis.
    widest = np.abs(angles).max()
    stages = math.ceil(widest / _STAGE_DEG) if widest > _WIDE_DEG else 0
    middle: Floats = np.zeros((2, len(angles), 1))
    chief = last = middle
    for share in np.linspace(0, 1, stages + 1)[1:]:
        chief, last = _solved(lens, share * angles, 2 * chief - last, middle, dioptres), chief
    return _solved(lens, angles, chief + wanted, wanted * stop_mm, dioptres)


def _solved(
    lens: Prescription, angles: Floats, guess: Floats, wanted_mm: Floats, dioptres: float
) -> Floats:
    """Newton's method for every ray at once. NaN where it finds no way to the stop."""
    nudge = 1e-5
    nudges = nudge * np.array([[0, 1, 0], [0, 0, 1]])[:, None, :, None]
    for _ in range(_NEWTON_STEPS):
        tried = (guess[:, :, None] + nudges).reshape(2, len(angles), -1)
        met = meet_stop(lens, _launch(lens, angles, tried, dioptres)).reshape(2, len(angles), 3, -1)
        (a, c), (b, d) = ((met[:, :, n] - met[:, :, 0]) / nudge for n in (1, 2))
        miss_x, miss_y = wanted_mm - met[:, :, 0]
        with np.errstate(all="ignore"):
            step = np.stack([d * miss_x - b * miss_y, a * miss_y - c * miss_x]) / (a * d - b * c)
        most = 1 + np.abs(guess) / 4
        guess = guess + np.clip(step, -most, most)
        unsettled = np.abs(step).max(axis=0) > math.sqrt(_CLOSE)
        if not unsettled.any():
            break
    return np.where(unsettled, np.nan, guess)


def _launch(
    lens: Prescription, angles: Floats, entries: Floats, dioptres: float, area: Floats | None = None
) -> Launch:
    x, y = entries * lens.pupil_diameter_mm / 2
    tangent, per_mm = np.tan(np.radians(angles))[:, None], dioptres / 1000
    slopes = np.stack([x * per_mm, tangent + y * per_mm, np.ones_like(x)])
    length, back_mm = np.linalg.norm(slopes, axis=0), lens.pupil_position_mm
    # The object's distance less the chief ray's, in a form that holds at infinity too.
    path = (2 * y * tangent + (x**2 + y**2) * per_mm) / (length + np.hypot(1, tangent))
    position = np.stack([x, y]) - back_mm * slopes[:2]
    weight = np.ones_like(x) if area is None else area
    return Launch(position, slopes / length, path - back_mm * length, weight)


def _fitted(powers: NDArray[np.int_], known: Floats, values: Floats, wanted: Floats) -> Floats:
    """A polynomial through `values`, and its slopes by x and by y, at the `wanted` points."""
    factors = np.linalg.lstsq(_monomials(powers, known).T, values, rcond=None)[0]
    lowered = [np.maximum(powers - step, 0) for step in np.eye(2, dtype=int)]
    slopes = [(factors * powers[:, n]) @ _monomials(lowered[n], wanted) for n in range(2)]
    return np.stack([factors @ _monomials(powers, wanted), *slopes])


def _monomials(powers: NDArray[np.int_], points: Floats) -> Floats:
    x, y = (np.vander(axis, 6, increasing=True).T for axis in points)
    return np.asarray(x[powers[:, 0]] * y[powers[:, 1]])
