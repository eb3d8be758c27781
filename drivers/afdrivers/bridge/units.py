"""Working out which camera a connection belongs to, and its profile.

libcamera tells an algorithm its tuning, but not its sensor.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from afcore.profile import CameraProfile
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.discovery import SensorModule
from afdrivers.lenses.chips import known_chip
from afdrivers.profiles import ProfileChoice, at_pitch, find_profile, profile_of_model
from afdrivers.profiles.libcamera import Table, profile_from_tuning

_USUAL_HIGHEST_CODE = 1023


class Unit(NamedTuple):
    """One camera."""

    sensor: SensorModule | None
    """None if it could not be told which of the board's sensors this is."""
    profile: CameraProfile
    af_block: Table
    highest_code: int


def opening_sensor(
    pid: int, sensors: Sequence[SensorModule], taken: Collection[SensorModule | None]
) -> SensorModule | None:
    """The sensor whose IPA a process is starting.

    libcamera opens one sensor, starts its IPA, and goes on to the next. So it is the one that the
    process has open, and that has no connection yet.
    """
    candidates = [sensor for sensor in sensors if sensor.lens and sensor not in taken]
    if len(candidates) == 1:
        return candidates[0]
    held = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                held.add(str(descriptor.readlink()))
    fresh = [sensor for sensor in candidates if sensor.path in held]
    return fresh[0] if len(fresh) == 1 else None


def describe_unit(sensor: SensorModule | None, af_block: Table, choice: ProfileChoice) -> Unit:
    """The model's profile, under the tuning's lens map if that differs, under the user's choice."""
    tuning = {"rpi.af": af_block}
    code_map = profile_from_tuning(tuning).code_map
    if sensor:
        model, chip = sensor.model, sensor.lens.chip if sensor.lens else None
    else:
        alike = (name for name in SENSOR_MODELS if profile_of_model(name).code_map == code_map)
        model, chip = next(alike, "camera"), None
    profile = profile_of_model(model, chip)
    if profile.code_map != code_map:
        profile = profile_from_tuning(tuning, profile)
    profile = find_profile(choice, profile)
    if known := SENSOR_MODELS.get(model):  # phase is in these pixels
        profile = at_pitch(profile, known.cell_um * known.binning)
    if driver := known_chip(profile.lens_chip):
        return Unit(sensor, profile, af_block, driver.max_code)
    mapped = max(round(code) for _, code in code_map or ())
    return Unit(sensor, profile, af_block, max(mapped, _USUAL_HIGHEST_CODE))
