"""A lens as the rays that it sends to the sensor, from which kernels follow without a tracer."""

import base64
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from afcore.checks import (
    check_count,
    check_keys,
    check_number,
    check_pair_of_numbers,
    check_version,
)
from afcore.errors import InputError
from afcore.frame import Floats

FORMAT_VERSION = 1

RESPONSE_SLOPE = 2.0
"""`RayTable.response` runs evenly from minus this to this."""

_MOST_NODES = 256


@dataclass(frozen=True, kw_only=True)
class RayTable:
    """Traced at one focus, for image heights that run evenly from the axis to the corner."""

    focal_length_mm: float
    f_number: float
    sensor_mm: tuple[float, float]
    """Width and height."""
    nearest_dioptres: float
    """The end of the travel as designed, which calibration leaves alone."""
    depth_mm_per_dioptre: float
    """How far back the image moves as the subject comes nearer."""
    wavelengths_um: tuple[float, ...]
    wavelength_weights: tuple[float, ...]
    response: tuple[float, ...]
    """The left view's share of a ray, by its slope against the microlens. The right mirrors it."""
    lean: tuple[float, ...]
    """The outward slope of the microlenses' axis at each height."""
    rings: int
    spokes: int
    rays: bytes
    """Little-endian float32; see `mesh`."""

    def __post_init__(self) -> None:
        for name in ("focal_length_mm", "f_number", "nearest_dioptres", "depth_mm_per_dioptre"):
            check_number(f"traced.{name}", getattr(self, name), 1e-6, 1e6)
        check_pair_of_numbers("traced.sensor_mm", self.sensor_mm)
        for name, fewest, least, most in (
            ("sensor_mm", 2, 1e-3, 1e4),
            ("wavelengths_um", 1, 0.1, 30),
            ("wavelength_weights", 1, 1e-9, 1e12),
            ("response", 2, 0, 1),
            ("lean", 2, -10, 10),
        ):
            values, label = getattr(self, name), f"traced.{name}"
            if not isinstance(values, list | tuple):
                raise InputError(f"{label} must be a list of numbers, not {values!r}")
            check_count(f"the length of {label}", len(values), fewest, 4 * _MOST_NODES)
            object.__setattr__(
                self, name, tuple(check_number(label, v, least, most) for v in values)
            )
        check_count("traced.rings", self.rings, 2, _MOST_NODES)
        check_count("traced.spokes", self.spokes, 3, _MOST_NODES)
        if len(self.wavelength_weights) != len(self.wavelengths_um):
            raise InputError("traced.wavelength_weights must have a weight for each wavelength")
        if len(self.rays) != 4 * math.prod(self._shape) or not (np.abs(self.mesh) < 1e3).all():
            raise InputError("traced.rays is damaged; export the lens again")

    @property
    def mesh(self) -> Floats:
        """Shape (heights, wavelengths, 4, rings, spokes), over half of the light's way through.

        The four are where a ray lands in mm from the spot's middle, sideways and outward, and its
        slopes those ways. Rings run from the beam's middle to its vignetted rim.
        """
        return np.frombuffer(self.rays, "<f4").reshape(self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        return len(self.lean), len(self.wavelengths_um), 4, self.rings, self.spokes

    def to_table(self) -> dict[str, Any]:
        """The `[traced]` table of a profile."""
        rays = base64.b64encode(self.rays).decode()
        return {"version": FORMAT_VERSION, **asdict(self), "rays": rays}

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """The rays that a profile's `[traced]` table holds."""
        keys = [field.name for field in fields(cls)]
        if isinstance(table, Mapping):
            check_version("traced", table.get("version", FORMAT_VERSION), FORMAT_VERSION)
        check_keys(table, ["version", *keys], "traced.")
        if missing := [key for key in keys if key not in table]:
            raise InputError(f"traced.{missing[0]} is missing")
        try:
            rays = base64.b64decode(table["rays"])
        except (TypeError, ValueError):
            rays = b""
        values: dict[str, Any] = {key: table[key] for key in keys} | {"rays": rays}
        return cls(**values)
