"""Tracing lenses for their ray bundles, and for the quantities that the limits apply to."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.codesign.imaging import WAVELENGTHS_UM, Optics
from afsim.lenses import Launch, Prescription, Rays, Shape, aim, pupil_points, trace

JUDGING_RAYS = 2048
"""For each colour and field. Half are traced, and the others mirror them."""

_GREEN = 1
_RIM = np.array([[0.0, 0.0], [1.0, -1.0]])
_APERTURE_EDGE = 0.02  # of its radius: a soft edge lets light change smoothly with the design
_RAYS_AT_ONCE = 16_000  # more fall out of the cache


class Survey(NamedTuple):
    """Each array has a first axis of lenses."""

    rays: Floats
    """Half of each bundle (field, colour, ray, 5), as `imaging` describes."""
    height_mm: Floats
    """Of each field's image."""
    chief_slope: Floats
    radii_mm: Floats
    """How far from the axis light meets each surface."""
    sensitivity: Floats
    """RMS wavefront error, in nm, if every surface is out of place by 1 um RMS each way."""
    lost: Floats
    """How many rays missed a surface, or were reflected."""


def survey(lenses: Sequence[Prescription], angles_deg: Floats, rays: int) -> Survey:
    """Trace lenses that differ only in shape, with `rays` for each field and colour."""
    pupil = np.concatenate([pupil_points(rays)[:, : rays // 2], _RIM], axis=1)
    at_once = max(_RAYS_AT_ONCE // (len(angles_deg) * len(WAVELENGTHS_UM) * pupil.shape[1]), 1)
    parts = [
        _survey(lenses[first : first + at_once], angles_deg, pupil)
        for first in range(0, len(lenses), at_once)
    ]
    return Survey(*map(np.concatenate, zip(*parts, strict=True)))


def traced_optics(lens: Prescription, widest_deg: float, rays: int = JUDGING_RAYS) -> Optics:
    """A lens as the chain sees it, straight from the tracer."""

    @lru_cache(maxsize=2)  # the tuning and the judging each come back to the same fields
    def bundles(fields: tuple[float, ...]) -> Tensor:
        groups = np.array_split(fields, math.ceil(1.5 * len(fields) * rays / _RAYS_AT_ONCE))
        halves = [survey([lens], widest_deg * some, rays).rays[0] for some in groups if len(some)]
        return mirrored(torch.from_numpy(np.concatenate(halves)).float())

    return lambda fields: bundles(tuple(fields))


def tabulated(optics: Optics, count: int) -> Optics:
    """A lens traced once, at `count` fields. Tracing for each training step would be too slow."""
    table = np.linspace(0, 1, count)
    bundles = optics(table)
    return lambda fields: bundles[np.searchsorted(table, fields)]


def mirrored(half: Tensor) -> Tensor:
    """Whole bundles from their halves."""
    signs = torch.tensor([[1.0, 1, 1, 1, 1], [-1, 1, -1, 1, 1]]).repeat(1, half.shape[-2])
    return (half.flatten(-2)[..., None, :] * signs).view(*half.shape[:-2], -1, 5)


def _survey(lenses: Sequence[Prescription], angles_deg: Floats, pupil: Floats) -> Survey:
    launch = Launch.stack([aim(lens, angles_deg, pupil) for lens in lenses])
    shape = Shape(*map(np.stack, zip(*map(Shape.of, lenses), strict=True)))
    lens = lenses[0]
    rays = trace(lens.without_apertures(), launch, WAVELENGTHS_UM, shape, record=True)
    assert rays.hits is not None

    reach_mm = np.hypot(rays.hits[:, 0], rays.hits[:, 1])
    radii_mm, share = reach_mm.max(axis=(2, 3, 4)).T, rays.weight.copy()
    share[..., -_RIM.shape[1] :] = 0
    for n, surface in enumerate(lens.surfaces):
        if surface.aperture_mm and n != lens.stop:
            share *= np.clip((1 - reach_mm[n] / surface.aperture_mm) / _APERTURE_EDGE + 0.5, 0, 1)
            radii_mm[:, n] = np.minimum(radii_mm[:, n], surface.aperture_mm)
    share /= np.maximum(share.sum(-1, keepdims=True), 1e-30)

    height_mm, chief = (
        (share * values)[:, :, _GREEN].sum(-1)[..., None, None]
        for values in (rays.y_mm, rays.slope_y)
    )
    light = share / 2 * _illumination(rays, share, lens.f_number)[..., None]
    columns = 1000 * rays.x_mm, 1000 * (rays.y_mm - height_mm), rays.slope_x, rays.slope_y - chief
    bundles = np.stack([*columns, light], -1) * (rays.weight > 0)[..., None]
    return Survey(
        bundles[..., : -_RIM.shape[1], :],
        height_mm[..., 0, 0],
        chief[..., 0, 0],
        radii_mm,
        _sensitivity(lens, launch, rays.hits, pupil, share[:, :, _GREEN]),
        (rays.weight == 0).sum((1, 2, 3)),
    )


def _illumination(rays: Rays, share: Floats, f_number: float) -> Floats:
    """The area that the cone's direction cosines cover, over that of the nominal cone."""
    length = np.sqrt(1 + rays.slope_x**2 + rays.slope_y**2)
    across, along = rays.slope_x / length, rays.slope_y / length
    along = along - (share * along).sum(-1, keepdims=True)
    spread = np.sqrt((share * across**2).sum(-1) * (share * along**2).sum(-1))
    return np.asarray(16 * f_number**2 * spread)


def _sensitivity(
    lens: Prescription, launch: Launch, hits: Floats, pupil: Floats, share: Floats
) -> Floats:
    """Moving a surface lengthens a ray's path by the move times the ray's change of momentum."""
    indices = lens.indices(WAVELENGTHS_UM[_GREEN]).reshape(-1, 1, 1, 1, 1)
    momenta = hits[:, 3:, :, :, _GREEN] * indices
    paths = np.diff(momenta, axis=0, prepend=launch.direction[None]) * (share > 0)
    # Piston and tilt only move the image. Across the field paths are odd in x, and otherwise even.
    x, y = pupil[0], pupil[1] - (share * pupil[1]).sum(-1, keepdims=True)
    variance = (share * paths**2).sum((0, 1, -1))
    for axes, harmless in ((paths[:, :1], x), (paths[:, 1:], 1), (paths[:, 1:], y)):
        norm = (share * harmless**2).sum(-1) + 1e-30
        variance -= ((share * harmless * axes).sum(-1) ** 2).sum((0, 1)) / norm
    return np.asarray(1000 * np.sqrt(variance.mean(-1)))
