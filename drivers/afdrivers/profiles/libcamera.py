"""Raspberry Pi's libcamera tuning files: what they say of a lens, and editing their `rpi.af`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.io.small_files import read_small_file
from afcore.profile import CameraProfile

Table = dict[str, Any]

_AF = "rpi.af"
_LOOP_GAIN = 0.35  # the share of the error that a stable tuning corrects each frame
_DEFAULT_MAP = (0.0, 445, 15.0, 925)  # libcamera's, for a block without one
_PHASE_STEPS_PER_PX = 16
_GAIN_UNCERTAINTY = 0.5


def read_tuning(path: PathLike) -> Table:
    """A tuning file's contents."""
    data = read_small_file(path)
    try:
        if not isinstance(tuning := json.loads(data), dict):
            raise ValueError("it holds no table")
        speeds = (af_block(tuning) or {}).get("speeds", {})
        if not all(isinstance(each, dict) for each in (*_algorithms(tuning), *speeds.values())):
            raise ValueError("its algorithms and speeds must be tables")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"cannot read {path} as a libcamera tuning file: {error}") from error
    return tuning


def af_block(tuning: Table) -> Table | None:
    """The autofocus settings, if there are any."""
    return next((dict(entry[_AF]) for entry in _algorithms(tuning) if _AF in entry), None)


def with_af_block(tuning: Table, block: Table | None) -> Table:
    """A copy of `tuning` with other autofocus settings, or with none."""
    others = [entry for entry in _algorithms(tuning) if _AF not in entry]
    algorithms = others if block is None else [*others, {_AF: block}]
    if "algorithms" in tuning:
        return {**tuning, "algorithms": algorithms}
    return {name: settings for entry in algorithms for name, settings in entry.items()}


def uses_phase(block: Table) -> bool:
    """Whether autofocus settings are for a sensor with phase detection."""
    normal = block.get("speeds", {}).get("normal", {})
    return bool(normal.get("pdaf_gain", 1) and normal.get("dropout_frames", 1))


def profile_from_tuning(
    tuning: Table, base: CameraProfile | None = None, source: str = "the tuning"
) -> CameraProfile:
    """`base` with a tuning's lens map and range. Its loop gain gives a rough phase gain."""
    base = base or CameraProfile(name=Path(source).stem)
    try:
        if (block := af_block(tuning)) is None:
            raise InputError(f"it has no {_AF} block, so it says nothing of a lens")
        flat = block.get("map", _DEFAULT_MAP)
        if len(flat) % 2:
            raise InputError("its map must be pairs of dioptres and codes")
        profile = replace(base, code_map=tuple(zip(flat[::2], flat[1::2], strict=True)))
        profile = replace(profile, lens_range=(flat[0], flat[-2]))
        gain = block.get("speeds", {}).get("normal", {}).get("pdaf_gain")
        if base.disparity_per_dioptre is None and gain and uses_phase(block):
            slope = _LOOP_GAIN / check_number("pdaf_gain", gain) / _PHASE_STEPS_PER_PX
            return replace(profile, disparity_per_dioptre=slope, gain_uncertainty=_GAIN_UNCERTAINTY)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source}: its {_AF} block is malformed ({error})") from None
    return profile


def _algorithms(tuning: Table) -> list[Table]:
    """Version 2 lists them; version 1 has them as top-level keys."""
    return list(tuning.get("algorithms", [{name: value} for name, value in tuning.items()]))
