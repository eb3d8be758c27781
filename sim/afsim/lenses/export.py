"""Tracing a lens once, into a profile that the simulator and imaging use without a tracer."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats, Split
from afcore.measure.phase import measure_phase
from afcore.optics import BlurLayer, TracedSpread, render_layers
from afcore.profile import CameraProfile
from afcore.profile.keys import FieldMap
from afcore.profile.ray_table import RESPONSE_SLOPE, RayTable
from afsim import textures
from afsim.lenses.aiming import aim, angles_reaching, pupil_points
from afsim.lenses.analysis import at_best_focus, image_height_mm
from afsim.lenses.microlens import Microlens
from afsim.lenses.prescription import Prescription
from afsim.lenses.tracer import trace

_HEIGHTS, _RINGS, _SPOKES = 13, 13, 17
_RIM_SAMPLES = 256
_RESPONSE_SAMPLES = 321
_MAP_CELLS = (7, 9)
_LEAST_RAYS = 8
_CHART_PX = 128
_NEAREST_DIOPTRES, _MOST_MAGNIFICATION = 12.0, 0.1
_INTERCHANGEABLE_MM = 20.0  # sensors with a longer diagonal are not made for one lens
_AIM_DIAGONALS = 8.0
# A prescription says nothing of these, so they stay out of the file.
_NOT_OF_THE_LENS = ("black_level", "latency_frames", "first_frame_shortfall", "hysteresis_dioptres")


@dataclass(frozen=True, kw_only=True)
class DualPixelSensor:
    """What sits behind the lens."""

    pixel_pitch_um: float
    """Of the arrays that afcore will be given, after any binning."""
    size_mm: tuple[float, float] | None = None
    """Width and height. By default its corners lie at the lens's widest field."""
    split: Split = "horizontal"
    microlens: Microlens = field(default_factory=Microlens)
    aim_mm: float | None = None
    """Microlenses are shifted to face the point on the axis this far ahead; infinity is unshifted.

    By default a small sensor's face the lens's own beams, and a large one's eight diagonals ahead.
    """

    def __post_init__(self) -> None:
        check_number("the pixel pitch", self.pixel_pitch_um, 0.3, 1000)
        for side in self.size_mm or ():
            check_number("each side of the sensor", side, 0.01, 1000)
        if self.aim_mm not in (None, math.inf):
            check_number("the microlenses' aim", self.aim_mm, 0.1)


def traced_profile(
    lens: Prescription, sensor: DualPixelSensor, nearest_dioptres: float | None = None
) -> CameraProfile:
    """The profile of that camera, whose whole lens moves to focus from infinity to the nearest.

    By default that is a magnification of 0.1, within 12 dioptres, or past the lens's own object.
    """
    usual = min(_NEAREST_DIOPTRES, 1000 * _MOST_MAGNIFICATION / lens.efl_mm)
    near = nearest_dioptres or round(max(usual, 1.25 * lens.dioptres), 2)
    lens.back_focus_mm(check_number("the nearest focus in dioptres", near, 1e-3))
    table = _ray_table(lens, sensor, near)
    profile = CameraProfile(
        name=lens.name,
        focal_length_mm=table.focal_length_mm,
        f_number=table.f_number,
        pixel_pitch_um=sensor.pixel_pitch_um,
        lens_range=(0.0, near),
        breathing_per_dioptre=_breathing(table),
        split=sensor.split,
        unmeasured=_NOT_OF_THE_LENS,
        traced=table,
    )
    return _with_phase(profile)


def _fitting_size(lens: Prescription) -> tuple[float, float]:
    diagonal = 2 * image_height_mm(lens)
    if diagonal < 0.01:
        raise InputError("the lens has no field off its axis, so give the sensor's size")
    width, height = (3, 2) if diagonal > _INTERCHANGEABLE_MM else (4, 3)
    scale = diagonal / math.hypot(width, height)
    return math.floor(100 * width * scale) / 100, math.floor(100 * height * scale) / 100


def _ray_table(lens: Prescription, sensor: DualPixelSensor, near: float) -> RayTable:
    size_mm = sensor.size_mm or _fitting_size(lens)
    dioptres = lens.dioptres or min(1.0, near / 2)
    lens = at_best_focus(lens, dioptres)
    diagonal = math.hypot(*size_mm)
    heights = np.linspace(0, diagonal / 2, _HEIGHTS)
    used = [row for row in zip(lens.wavelengths_um, lens.wavelength_weights, strict=True) if row[1]]
    wavelengths, weights = zip(*used, strict=True)
    angles = angles_reaching(lens, heights, dioptres)
    mesh = np.stack([_mesh(lens, angle, dioptres, wavelengths) for angle in angles])

    aim_mm = sensor.aim_mm or (
        _AIM_DIAGONALS * diagonal if diagonal > _INTERCHANGEABLE_MM else None
    )
    lean = heights / aim_mm if aim_mm else mesh[:, :, 3, 0, 0].mean(axis=1)
    slopes = np.linspace(-RESPONSE_SLOPE, RESPONSE_SLOPE, _RESPONSE_SAMPLES)
    step = 1e-3 * (dioptres or 1)
    return RayTable(
        focal_length_mm=round(lens.efl_mm, 4),
        f_number=round(lens.f_number, 4),
        sensor_mm=size_mm,
        nearest_dioptres=near,
        depth_mm_per_dioptre=(lens.back_focus_mm(dioptres + step) - lens.back_focus_mm(dioptres))
        / step,
        wavelengths_um=wavelengths,
        wavelength_weights=weights,
        response=tuple(sensor.microlens.shares(slopes)[0].clip(0, 1).round(5).tolist()),
        lean=tuple(lean.round(5).tolist()),
        rings=_RINGS,
        spokes=_SPOKES,
        rays=mesh.astype("<f4").tobytes(),
    )


def _mesh(
    lens: Prescription, angle: float, dioptres: float, wavelengths: tuple[float, ...]
) -> Floats:
    """Rays on rings and spokes that fill half of what vignetting leaves of the pupil."""

    def passing(points: Floats) -> Floats:
        pupil = np.stack([points.real.ravel(), points.imag.ravel()])
        rays = trace(lens, aim(lens, angle, pupil, dioptres), wavelengths)
        return np.asarray(rays.weight[0].all(axis=0).reshape(points.shape))

    spread = np.array([1, 1j]) @ pupil_points(1024)
    through = spread[passing(spread)]
    if len(through) < _LEAST_RAYS:
        raise InputError(
            f"the lens lets no light through at {angle:.1f} degrees; use a smaller sensor"
        )
    middle = 1j * through.imag.mean()
    ways = 1j * np.exp(-1j * np.linspace(0, math.pi, _SPOKES))
    towards = (middle * ways.conj()).real
    to_stop = (np.sqrt(towards**2 + 1 - abs(middle) ** 2) - towards) * ways
    steps = np.arange(1, _RIM_SAMPLES + 1)[:, None] / _RIM_SAMPLES
    open_share = np.logical_and.accumulate(passing(middle + steps * to_stop)).mean(axis=0)

    nodes = (middle + np.linspace(0, 1, _RINGS)[:, None] * open_share * to_stop).ravel()
    rays = trace(lens, aim(lens, angle, np.stack([nodes.real, nodes.imag]), dioptres), wavelengths)
    if not rays.weight.all():
        raise InputError(f"at {angle:.1f} degrees the beam has holes in it; use a smaller sensor")
    values = [rays.x_mm, rays.y_mm - rays.y_mm.mean(), rays.slope_x, rays.slope_y]
    return np.stack(values, axis=2).reshape(len(wavelengths), 4, _RINGS, _SPOKES)


def _breathing(table: RayTable) -> float:
    """The picture grows as the beams, which lean outward, are followed further back."""
    height_mm = math.hypot(*table.sensor_mm) / 2 / (_HEIGHTS - 1) * (node := _HEIGHTS // 2)
    slope = float(table.mesh[node, :, 3, 0, 0].mean())
    return round(table.depth_mm_per_dioptre * slope / height_mm, 6)


def _with_phase(profile: CameraProfile) -> CameraProfile:
    """The profile with the phase gain, offset and imbalance of the kernels over the field."""
    rows, columns = ((2 * np.arange(cells) + 1) / cells - 1 for cells in _MAP_CELLS)
    turn = -1 if profile.split == "vertical" else 1
    spreads = [[TracedSpread(profile, *(x, y)[::turn]) for x in columns] for y in rows]
    offset = partial(_matched_offset, textures.dead_leaves(0, (_CHART_PX, _CHART_PX)))
    properties = [[(s.disparity_per_blur, offset(s), *s.light) for s in row] for row in spreads]
    gains, offsets, left, right = np.transpose(properties, (2, 0, 1))
    centre = TracedSpread(profile)
    if centre.disparity_per_blur < 1e-3:
        raise InputError("with that microlens and F-number the views do not differ")
    return replace(
        profile,
        disparity_per_dioptre=round(centre.disparity_per_blur * profile.blur_px_per_dioptre, 4),
        disparity_offset=round(offset(centre), 3) + 0.0,
        gain_map=_field_map(np.maximum(gains / centre.disparity_per_blur, 1e-3)),
        offset_map=_field_map(offsets - offset(centre)),
        flat_field=_field_map(np.clip(left / right, 1e-3, 1e3)),
    )


def _matched_offset(chart: Floats, spread: TracedSpread) -> float:
    """Disparity at no blur. A matcher follows a flared spot's core, and not its centroid."""
    left, right = render_layers([BlurLayer(chart, 0.0)], spread)
    return float(measure_phase(left, right, (1, 1)).disparity.item())


def _field_map(values: Floats) -> FieldMap:
    return tuple(map(tuple, (values.round(3) + 0.0).tolist()))
