"""The one place where optiland runs: it intersects each surface and refracts.

Its file readers, glass search, ray aiming and `Optic` are not used, because each can silently
substitute a different lens.
"""

import math
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from afcore.checks import check_extra
from afcore.frame import Floats
from afsim.lenses.prescription import Prescription
from afsim.lenses.rays import Array, Launch, Rays, Shape

_LEAST_CURVATURE = 1e-10  # optiland takes radii, and an infinite one has no gradient
_NEWTON_STEPS = 16
_ON_SURFACE_MM = 1e-7
_APERTURE_SLACK = 1 + 1e-6  # designers set apertures exactly on a ray

_backend_lock = threading.RLock()


def optiland_folder() -> Path:
    """Where optiland is installed, found without the seconds that importing it takes."""
    check_extra("optics", "tracing rays or looking up a glass", "optiland")
    spec = find_spec("optiland")
    assert spec and spec.origin
    return Path(spec.origin).parent


def trace(
    lens: Prescription,
    launch: Launch,
    wavelengths_um: Sequence[float] | None = None,
    shape: Shape | None = None,
    *,
    record: bool = False,
) -> Rays:
    """Follow rays to the sensor, by default at each of the lens's wavelengths.

    `shape` stands in for the lens's own numbers. If it has a first axis of designs, so have the
    rays. If it holds torch tensors, so do the rays, with gradients for the launch as it is.
    """
    wavelengths = lens.wavelengths_um if wavelengths_um is None else wavelengths_um
    shape = Shape.of(lens) if shape is None else shape
    designs = tuple(shape.curvature.shape[:-1])
    fields, count = launch.weight.shape[-2:]
    size = (*designs, fields, len(wavelengths), count)
    start = _flat_start(launch, size)
    indices = np.stack([lens.indices(wavelength) for wavelength in wavelengths], axis=1)
    indices = np.broadcast_to(indices[..., None], (*indices.shape, count))
    indices = np.tile(indices.reshape(len(indices), -1), math.prod(size[:-2]))

    plain = Shape(*(np.array(column.tolist(), float) for column in shape))
    hits = np.zeros((len(lens.surfaces), 6, math.prod(size))) if record else None
    with _optiland("numpy") as backend:
        ends, kept = _follow(backend, lens, plain, start, indices, hits=hits)
    landed = np.zeros((len(ends), math.prod(size)))
    landed[:, kept] = ends
    if not isinstance(shape.curvature, np.ndarray):
        landed = _with_gradients(lens, shape, start, indices, kept)
    arrived = np.zeros(math.prod(size), bool)
    arrived[kept] = True
    x, y, slope_x, slope_y, path = landed.reshape(-1, *size)
    weight = launch.weight[..., None, :] * arrived.reshape(size)
    hits = None if hits is None else (hits * arrived).reshape(-1, 6, *size)
    return Rays(x, y, slope_x, slope_y, path, weight, hits)


def meet_stop(lens: Prescription, launch: Launch) -> Floats:
    """x and y on the stop at the primary wavelength, whatever the apertures. NaN for lost rays."""
    fields, count = launch.weight.shape
    start = _flat_start(launch, (fields, 1, count))
    indices = np.repeat(lens.indices(lens.primary_um)[:, None], fields * count, axis=1)
    with _optiland("numpy") as backend:
        ends, kept = _follow(backend, lens, Shape.of(lens), start, indices, to_stop=True)
    met = np.full((2, fields * count), np.nan)
    met[:, kept] = ends[:2]
    return met.reshape(2, fields, count)


def _flat_start(launch: Launch, size: tuple[int, ...]) -> Floats:
    columns = (*launch.position_mm, *launch.direction, launch.path_mm)
    return np.stack([np.broadcast_to(column[..., None, :], size).ravel() for column in columns])


def _with_gradients(
    lens: Prescription, shape: Shape, start: Floats, indices: Floats, survivors: Array
) -> Array:
    """Retrace only the survivors, as one lost ray would make every gradient NaN."""
    import torch

    shape = Shape(*(torch.as_tensor(column).double() for column in shape))
    with _optiland("torch") as backend:
        tensors = torch.from_numpy(start), torch.from_numpy(indices)
        ends, kept = _follow(backend, lens, shape, *tensors, only=survivors)
    landed = torch.zeros(len(ends), start.shape[1], dtype=torch.float64)
    return landed.index_copy(1, torch.from_numpy(kept), torch.stack(ends))


def _follow(
    backend: Any,
    lens: Prescription,
    shape: Shape,
    start: Array,
    indices: Array,
    *,
    only: Array = None,
    hits: Floats | None = None,
    to_stop: bool = False,
) -> tuple[list[Array], Array]:
    """The ends of the rays that get through, and which rays those are."""
    from optiland.rays import RealRays

    kept = np.arange(start.shape[1]) if only is None else only
    x, y, along_x, along_y, along_z, path = start[:, kept]
    rays = RealRays(x, y, 0 * x, along_x, along_y, along_z, 0 * x, 0 * x)
    rays.opd = path
    index = 1 + 0 * x
    for number, surface in enumerate(lens.surfaces):
        if not len(kept):
            break
        # One design has a number for all of its rays; several have one for each ray.
        many = shape.curvature.ndim > 1
        row = (kept * len(shape.curvature) // start.shape[1], number) if many else number
        geometry = _geometry(backend, shape, row, len(surface.aspheres))
        if not surface.aspheres:
            # optiland looks for a conic ahead, so a ray that is already past it steps back first.
            past = backend.to_numpy((rays.z - geometry.sag(rays.x, rays.y)) / rays.N)
            _advance(rays, backend.array(-2 * np.fmax(past, 0)), index)
        _advance(rays, geometry.distance(rays), index)

        normal = geometry.surface_normal(rays)
        met = rays.L * normal[0] + rays.M * normal[1] + rays.N * normal[2] < 0
        met &= abs(geometry.sag(rays.x, rays.y) - rays.z) < _ON_SURFACE_MM
        if to_stop and number == lens.stop:
            return [rays.x[met], rays.y[met]], kept[met]
        before, index = index, indices[number, kept]
        rays.refract(*normal, before, index)
        met &= rays.N > 0
        if surface.aperture_mm and not to_stop:
            met &= rays.x**2 + rays.y**2 <= (surface.aperture_mm * _APERTURE_SLACK) ** 2
        if hits is not None:
            hits[number][:, kept] = np.nan_to_num([getattr(rays, name) for name in "xyzLMN"])
        rays.z = rays.z - shape.thickness_mm[row]
        if not met.all():
            kept, index = kept[backend.to_numpy(met).astype(bool)], index[met]
            for name in (*"xyzLMN", "opd"):
                setattr(rays, name, getattr(rays, name)[met])
    _advance(rays, -rays.z / rays.N, index)
    return [rays.x, rays.y, rays.L / rays.N, rays.M / rays.N, rays.opd], kept


def _geometry(backend: Any, shape: Shape, row: Any, terms: int) -> Any:
    from optiland.coordinate_system import CoordinateSystem
    from optiland.geometries import StandardGeometry

    curvature = shape.curvature[row]
    if not isinstance(curvature, np.floating):
        flat = abs(curvature) < _LEAST_CURVATURE / 2
        curvature = backend.where(flat, curvature + _LEAST_CURVATURE, curvature)
    place = (CoordinateSystem(), 1 / curvature, shape.conic[row])
    if not terms:
        return StandardGeometry(*place)
    factors = [shape.aspheres[row][..., term] for term in range(terms)]
    return _asphere_type(backend)(*place, max_iter=_NEWTON_STEPS, coefficients=factors)


@cache
def _asphere_type(backend: Any) -> Any:
    """optiland's even asphere, with another first guess for Newton's method.

    Its own is the base conic. On a gull-wing surface that can lie outside the clear aperture, where
    the polynomial has roots that are no part of the lens.
    """
    from optiland.geometries import EvenAsphere, StandardGeometry

    def first_guess(geometry: Any, rays: Any, aperture: None = None) -> Array:
        def radius(distance: Array) -> Array:
            return (rays.x + distance * rays.L) ** 2 + (rays.y + distance * rays.M) ** 2

        best = 0 * rays.z
        for other in (-rays.z / rays.N, StandardGeometry.distance(geometry, rays)):
            best = backend.where(radius(other) < radius(best), other, best)
        for _ in range(2):  # half-way steps, which do not overshoot the rim
            sag = geometry.sag(rays.x + best * rays.L, rays.y + best * rays.M)
            best = (best + (sag - rays.z) / rays.N) / 2
        return best

    # The solver asks the next class in line for its first guess.
    guessing = type("Guessing", (StandardGeometry,), {"distance": first_guess})
    return type("GuidedAsphere", (EvenAsphere, guessing), {})


def _advance(rays: Any, distance: Array, index: Array) -> None:
    rays.x, rays.y = rays.x + distance * rays.L, rays.y + distance * rays.M
    rays.z, rays.opd = rays.z + distance * rays.N, rays.opd + distance * index


@contextmanager
def _optiland(name: str) -> Iterator[Any]:
    """optiland's global back end, for a while, in double precision and off standard output."""
    optiland_folder()
    with (
        _backend_lock,
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
        redirect_stdout(sys.stderr),
    ):
        import optiland.backend

        warnings.simplefilter("ignore")
        backend: Any = optiland.backend
        previous = backend.get_backend()
        backend.set_backend(name)
        precision = backend.get_precision()
        backend.set_precision("float64")
        try:
            yield backend
        finally:
            backend.set_precision(f"float{precision}")
            backend.set_backend(previous)
