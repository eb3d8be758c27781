"""The check on each key of a profile."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from afcore.checks import check_count, check_number, check_pair_of_numbers, check_range, check_text
from afcore.errors import InputError
from afcore.profile.ray_table import RayTable
from afcore.tuning import Tuning

FieldMap = tuple[tuple[float, ...], ...]
"""Rows of values at the centres of a grid that covers the frame evenly."""

MAX_LATENCY_FRAMES = 60
_MAX_FIELD_MAP_SIDE = 256


def _name(name: str, value: Any) -> str:
    """A name may come from a file's, in any encoding."""
    return check_text(
        name, value.encode(errors="replace").decode() if type(value) is str else value
    )


def _size(name: str, value: Any) -> tuple[int, int]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"{name} must be a width and a height, not {value!r}")
    return check_count(name, value[0], 1, 10**6), check_count(name, value[1], 1, 10**6)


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
    return {check_text(name, path): _latency(f"{name}.{path}", n) for path, n in value.items()}


def _keys(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{name} must be a list of keys, not {value!r}")
    return tuple(check_text(name, key) for key in value)


def _uncertainties(name: str, value: Any) -> dict[str, float]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table of keys, not {value!r}")
    return {check_text(name, key): _not_negative(f"{name}.{key}", n) for key, n in value.items()}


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


CHECKS: dict[str, Any] = {
    "name": _name,
    "serial_number": check_text,
    "focal_length_mm": _positive,
    "f_number": _positive,
    "pixel_pitch_um": _positive,
    "picture_size": _size,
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
    "lens_chip": check_text,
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
