"""What afcore knows about a camera."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from afcore.checks import check_count, check_number, check_pair_of_numbers, check_range
from afcore.errors import InputError
from afcore.frame import Floats, Split
from afcore.io.atomic import PathLike
from afcore.profile.ray_table import RayTable
from afcore.tuning import Tuning

FieldMap = tuple[tuple[float, ...], ...]
"""Rows of values at the centres of a grid that covers the frame evenly."""

MAX_LATENCY_FRAMES = 60
_MAX_FIELD_MAP_SIDE = 256
_NOMINAL_TRAVEL_BLUR_PX = 54.0  # a typical small module, for cameras whose optics are unknown


@dataclass(frozen=True, kw_only=True)
class CameraProfile:
    """A camera model, or one calibrated unit. Pixels are those of the arrays we are given."""

    name: str = ""
    serial_number: str | None = None

    focal_length_mm: float | None = None
    f_number: float | None = None
    pixel_pitch_um: float | None = None

    black_level: float = 0.0
    white_level: float | None = None
    """The value at which pixels clip. If left out, it is read off each frame."""
    shot_noise: float | None = None
    """Variance for each level of signal above black, at unit gain."""
    read_noise: float | None = None
    """Standard deviation in the dark, in levels at unit gain."""
    flat_field: FieldMap | None = None
    """Left over right brightness, over the field."""

    lens_range: tuple[float, float] = (0.0, 12.0)
    """The lens's travel in dioptres. It starts below 0 if the lens can pass nominal infinity."""
    latency_frames: int = 2
    """A command that answers frame k is in force for frame k + this."""
    path_latency_frames: Mapping[str, int] = field(default_factory=dict, hash=False)
    """Latency for each named way of driving the lens; see `for_lens_path`."""
    first_frame_shortfall: float = 0.03
    """The share of a move that is still to go on the first frame after it."""
    settling_time_ms: float | None = None
    """From the first frame that a move is in force for, until under 2% of it is left."""
    hysteresis_dioptres: float = 0.0
    """The gap between where one command lands from below and from above."""
    lens_chip: str | None = None
    code_map: tuple[tuple[float, float], ...] | None = None
    """(dioptres, driver code) points, by rising dioptres."""
    infinity_dioptres: float | None = None
    """Where infinity was sharp before calibration. A calibrated `code_map` allows for it."""
    breathing_per_dioptre: float | None = None
    """The share by which the picture grows as the lens focuses one dioptre nearer."""

    split: Split = "horizontal"
    disparity_per_dioptre: float | None = None
    """Signed, in pixels, near focus. If left out, the loop learns it."""
    gain_uncertainty: float = 0.2
    """Standard deviation of a unit's true gain, as a share of `disparity_per_dioptre`."""
    gain_map: FieldMap | None = None
    """Factors on `disparity_per_dioptre` over the field."""
    gain_curve: tuple[tuple[float, float], ...] | None = None
    """(dioptres of defocus either way, factor on the gain) points; see `straightened`."""
    disparity_offset: float = 0.0
    """Disparity in focus, in pixels."""
    offset_map: FieldMap | None = None
    """Pixels added to `disparity_offset` over the field."""

    unmeasured: tuple[str, ...] = ()
    """The keys that calibration could not measure. Any values that they have are nominal."""
    uncertainty: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The standard error of each key that calibration measured, in that key's unit."""

    tuning: Tuning = field(default_factory=Tuning)

    traced: RayTable | None = None
    """The lens's rays, from `afcore lens export`: for kernels, not for the focus loop."""

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            value = getattr(self, name)
            if value is not None or self.__dataclass_fields__[name].default is not None:
                object.__setattr__(self, name, check(name, value))
        if self.white_level is not None and self.white_level <= self.black_level:
            raise InputError("white_level must be above black_level")
        if self.split not in ("horizontal", "vertical"):
            raise InputError(f"split must be horizontal or vertical, not {self.split!r}")
        for name in ("focal_length_mm", "f_number") if self.traced else ():
            own, traced = getattr(self, name), getattr(self.traced, name)
            if not math.isclose(own or 0, traced, rel_tol=0.01):
                raise InputError(f"{name} is {own}, but the lens was traced at {traced:g}")

    @property
    def has_optics(self) -> bool:
        """Whether positions are real dioptres. If not, never report them as distances."""
        return None not in (self.focal_length_mm, self.f_number, self.pixel_pitch_um)

    @property
    def blur_px_per_dioptre(self) -> float:
        """Growth of the blur circle's diameter; nominal if the optics are unknown."""
        if self.focal_length_mm and self.f_number and self.pixel_pitch_um:
            return self.focal_length_mm**2 / (self.f_number * self.pixel_pitch_um)
        return _NOMINAL_TRAVEL_BLUR_PX / (self.lens_range[1] - self.lens_range[0])

    @property
    def focus_tolerance(self) -> float:
        """The defocus either way that still counts as sharp, in dioptres."""
        return self.tuning.sharp_blur_px / self.blur_px_per_dioptre

    def straightened(self, defocus: ArrayLike) -> Floats:
        """True defocus, given what disparity over the gain says. Blur adds to a matcher's gain."""
        apparent = np.asarray(defocus, float)
        if self.gain_curve is None:
            return apparent
        true, factors = np.array(self.gain_curve).T
        return np.asarray(apparent / np.interp(np.abs(apparent), true * factors, factors))

    def for_lens_path(self, path: str) -> Self:
        """This profile with the latency of one lens path, if it has a figure for it."""
        return replace(self, latency_frames=self.path_latency_frames.get(path, self.latency_frames))

    @staticmethod
    def load(path: PathLike, base: "CameraProfile | None" = None) -> "CameraProfile":
        """Read a TOML profile. With `base`, the file's keys overlay that profile."""
        from afcore.io.profiles import read_profile

        return read_profile(path, base)

    def save(self, path: PathLike) -> None:
        """Write this profile as TOML, atomically."""
        from afcore.io.profiles import write_profile

        write_profile(self, path)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}")
    return value


def _positive(name: str, value: Any) -> float:
    return check_number(name, value, 1e-3, 1e4)


def _not_negative(name: str, value: Any) -> float:
    return check_number(name, value, 0)


def _gain(name: str, value: Any) -> float:
    if abs(check_number(name, value, -1e4, 1e4)) < 1e-6:
        raise InputError(f"{name} cannot be 0; leave it out if it is unknown")
    return float(value)


def _latency(name: str, value: Any) -> int:
    return check_count(name, value, 1, MAX_LATENCY_FRAMES)


def _path_latencies(name: str, value: Any) -> dict[str, int]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table of lens paths, not {value!r}")
    return {_text(name, path): _latency(f"{name}.{path}", n) for path, n in value.items()}


def _keys(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} must be a list of keys, not {value!r}")
    return tuple(_text(name, key) for key in value)


def _uncertainties(name: str, value: Any) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table of keys, not {value!r}")
    return {_text(name, key): _not_negative(f"{name}.{key}", n) for key, n in value.items()}


def _rows(name: str, value: Any) -> list[list[Any]]:
    try:
        return [list(row) for row in value]
    except TypeError:
        raise InputError(f"{name} must be rows of numbers, not {value!r}") from None


def _code_map(name: str, value: Any) -> tuple[tuple[float, float], ...]:
    points = tuple(check_pair_of_numbers(name, row) for row in _rows(name, value))
    steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(points)]
    if not steps or any(dioptres <= 0 or code * steps[0][1] <= 0 for dioptres, code in steps):
        raise InputError(f"{name} needs two or more points, dioptres rising, codes running one way")
    return points


def _gain_curve(name: str, value: Any) -> tuple[tuple[float, float], ...]:
    points = tuple(check_pair_of_numbers(name, row) for row in _rows(name, value))
    rises = all(a[0] < b[0] and a[0] * a[1] < b[0] * b[1] for a, b in pairwise(points))
    if not (points and rises and all(defocus >= 0 and factor > 0 for defocus, factor in points)):
        raise InputError(f"{name} needs positive points, with disparity rising as defocus does")
    return points


def _field_map(name: str, value: Any, least: float = -1e4) -> FieldMap:
    rows = _rows(name, value)
    if len({len(row) for row in rows}) != 1 or not rows[0]:
        raise InputError(f"{name} needs rows of one length")
    if max(len(rows), len(rows[0])) > _MAX_FIELD_MAP_SIDE:
        raise InputError(f"{name} may have at most {_MAX_FIELD_MAP_SIDE} rows and columns")
    return tuple(tuple(check_number(name, cell, least, 1e4) for cell in row) for row in rows)


def _instance(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {value!r}")
    return value


_CHECKS: dict[str, Any] = {
    "name": _text,
    "serial_number": _text,
    "focal_length_mm": _positive,
    "f_number": _positive,
    "pixel_pitch_um": _positive,
    "black_level": _not_negative,
    "white_level": check_number,
    "shot_noise": _not_negative,
    "read_noise": _not_negative,
    "flat_field": lambda name, value: _field_map(name, value, least=1e-3),
    "lens_range": check_range,
    "latency_frames": _latency,
    "path_latency_frames": _path_latencies,
    "first_frame_shortfall": lambda name, value: check_number(name, value, -0.5, 0.9),
    "hysteresis_dioptres": lambda name, value: check_number(name, value, 0, 100),
    "settling_time_ms": _not_negative,
    "lens_chip": _text,
    "code_map": _code_map,
    "infinity_dioptres": check_number,
    "breathing_per_dioptre": lambda name, value: check_number(name, value, -10, 10),
    "disparity_per_dioptre": _gain,
    "gain_uncertainty": lambda name, value: check_number(name, value, 0, 2),
    "gain_map": lambda name, value: _field_map(name, value, least=1e-3),
    "gain_curve": _gain_curve,
    "disparity_offset": check_number,
    "offset_map": _field_map,
    "unmeasured": _keys,
    "uncertainty": _uncertainties,
    "tuning": lambda name, value: _instance(name, value, Tuning),
    "traced": lambda name, value: _instance(name, value, RayTable),
}
