"""A rotationally symmetric, refracting lens as plain data, and its first-order properties."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.frame import Floats
from afsim.lenses.glass import C_LINE, D_LINE, F_LINE, Glass

FieldType = Literal["angle", "object height", "paraxial image height", "real image height"]

MAX_SURFACES = 200
MAX_ASPHERE_TERMS = 30
MAX_FIELD_DEG = 89.0
LONGEST_MM = 1e6


@dataclass(frozen=True, kw_only=True)
class Surface:
    """One surface, and what lies between it and the next."""

    curvature: float = 0.0
    """One over the radius; positive if the centre lies toward the image."""
    thickness_mm: float = 0.0
    glass: Glass | None = None
    """None is air."""
    conic: float = 0.0
    aspheres: tuple[float, ...] = ()
    """The factors of r^2, r^4 and so on that add to the conic's sag."""
    aperture_mm: float | None = None
    """The radius outside which rays are stopped, if there is one."""

    def __post_init__(self) -> None:
        check_number("curvature", self.curvature, -1e3, 1e3)
        check_number("thickness", self.thickness_mm, -LONGEST_MM, LONGEST_MM)
        check_number("conic", self.conic, -1e40, 1e40)
        check_count("the number of aspheric terms", len(self.aspheres), 0, MAX_ASPHERE_TERMS)
        for factor in self.aspheres:
            check_number("an aspheric term", factor, -1e40, 1e40)
        if self.aperture_mm is not None:
            check_number("aperture", self.aperture_mm, 1e-6, LONGEST_MM)

    def sag(self, radius_mm: ArrayLike) -> Floats:
        """How far the surface lies behind its vertex. NaN beyond the conic's rim."""
        squared = np.square(radius_mm)
        with np.errstate(invalid="ignore"):
            root = np.sqrt(1 - (1 + self.conic) * self.curvature**2 * squared)
        added = np.polyval([*self.aspheres[::-1], 0], squared)
        return np.asarray(self.curvature * squared / (1 + root) + added)


@dataclass(frozen=True, kw_only=True)
class Prescription:
    """Surfaces from the object's side. The last one's thickness reaches the flat sensor."""

    surfaces: tuple[Surface, ...]
    stop: int
    """Which of `surfaces` is the aperture stop, from 0."""
    f_number: float
    """Focal length over entrance pupil diameter. It sets the size of the stop."""
    fields: tuple[float, ...] = (0.0,)
    """In degrees or millimetres, by `field_type`; see `field_angles_deg`."""
    field_type: FieldType = "angle"
    wavelengths_um: tuple[float, ...] = (F_LINE, D_LINE, C_LINE)
    wavelength_weights: tuple[float, ...] = (1.0, 1.0, 1.0)
    primary: int = 1
    """Which of `wavelengths_um` the first-order properties are for."""
    object_mm: float = math.inf
    """How far the object lies before the first surface."""
    name: str = ""

    def __post_init__(self) -> None:
        check_count("the number of surfaces", len(self.surfaces), 1, MAX_SURFACES)
        check_count("the stop", self.stop, 0, len(self.surfaces) - 1)
        check_count("the number of wavelengths", len(self.wavelengths_um), 1, 24)
        check_count("the primary wavelength", self.primary, 0, len(self.wavelengths_um) - 1)
        check_count("the number of fields", len(self.fields), 1, 50)
        for wavelength in self.wavelengths_um:
            self.indices(check_number("a wavelength in um", wavelength, 0.1, 30))
        weights = [check_number("a wavelength's weight", w, 0) for w in self.wavelength_weights]
        if len(weights) != len(self.wavelengths_um) or not any(weights):
            raise InputError("each wavelength needs a weight, and not all may be 0")
        widest = MAX_FIELD_DEG if self.field_type == "angle" else LONGEST_MM
        for field in self.fields:
            check_number(f"a field's {self.field_type}", field, 0, widest)
        if self.object_mm != math.inf:
            check_number("the object's distance", self.object_mm, 0, 1e10)
        elif self.field_type == "object height":
            raise InputError("fields are object heights, but the object is at infinity")
        if not -self._matrix()[1, 0] > 1 / LONGEST_MM:
            raise InputError("the lens is afocal or diverging, so it forms no image on a sensor")
        check_number("the F-number", self.f_number, 0.5, 1000)

    @property
    def primary_um(self) -> float:
        """The primary wavelength."""
        return self.wavelengths_um[self.primary]

    @cached_property
    def efl_mm(self) -> float:
        """The effective focal length."""
        return float(-1 / self._matrix()[1, 0])

    @property
    def pupil_diameter_mm(self) -> float:
        """Of the entrance pupil."""
        return self.efl_mm / self.f_number

    @cached_property
    def pupil_position_mm(self) -> float:
        """How far the entrance pupil lies behind the first surface."""
        height, from_slope = self._matrix(self.stop)[0]
        if abs(height) < 1e-9:
            raise InputError(
                "the stop lies in a focal plane: object-side telecentric lenses are not supported"
            )
        return float(from_slope / height)

    @property
    def dioptres(self) -> float:
        """The object's distance from the entrance pupil, in 1/m."""
        distance_mm = self.object_mm + self.pupil_position_mm
        return (
            1000 / check_number("the object's distance", distance_mm, 1e-6)
            if distance_mm < math.inf
            else 0.0
        )

    @property
    def track_mm(self) -> float:
        """From the first surface to the sensor."""
        return sum(surface.thickness_mm for surface in self.surfaces)

    def indices(self, wavelength_um: float) -> Floats:
        """The refractive index behind each surface."""
        glasses = (surface.glass for surface in self.surfaces)
        return np.array([glass.index(wavelength_um) if glass else 1.0 for glass in glasses])

    def marginal_ray(self, dioptres: float = 0.0, at: int = -1) -> tuple[float, float]:
        """Height and index times slope behind surface `at`, for a height of 1 in the pupil."""
        slope = dioptres / 1000
        height, bent = self._matrix(at) @ [1 - slope * self.pupil_position_mm, slope]
        return float(height), float(bent)

    def back_focus_mm(self, dioptres: float = 0.0) -> float:
        """From the last surface to the paraxial image of an object at that distance."""
        height, bent = self.marginal_ray(dioptres)
        if bent >= 0:
            raise InputError(f"a {self.efl_mm:.4g} mm lens cannot focus at {dioptres:g} dioptres")
        return float(-height * self.indices(self.primary_um)[-1] / bent)

    def with_sensor_at(self, distance_mm: float) -> Self:
        """This lens with the sensor that far behind the last surface."""
        last = replace(self.surfaces[-1], thickness_mm=float(distance_mm))
        return replace(self, surfaces=(*self.surfaces[:-1], last))

    def without_apertures(self) -> Self:
        """This lens with nothing but the stop to limit its rays."""
        return replace(self, surfaces=tuple(replace(s, aperture_mm=None) for s in self.surfaces))

    def _matrix(self, at: int = -1) -> Floats:
        """Takes a paraxial (height, index times slope) from the first surface to behind `at`."""
        matrix: Floats = self._matrices[at]
        return matrix

    @cached_property
    def _matrices(self) -> list[Floats]:
        matrices, matrix, before = [], np.eye(2), 1.0
        for surface, after in zip(self.surfaces, self.indices(self.primary_um), strict=True):
            # An r^2 term bends paraxial rays just as curvature does.
            curvature = surface.curvature + 2 * sum(surface.aspheres[:1])
            matrices.append(np.array([[1, 0], [(before - after) * curvature, 1]]) @ matrix)
            matrix = np.array([[1, surface.thickness_mm / after], [0, 1]]) @ matrices[-1]
            before = after
        return matrices
