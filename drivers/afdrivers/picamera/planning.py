"""Choosing the lens path for a libcamera camera, and the tuning that leaves us the only driver."""

from dataclasses import dataclass, replace

from afcore.errors import DeviceError
from afcore.profile import CameraProfile
from afdrivers.bridge.installation import BUILD_COMMAND
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.discovery import SensorModule
from afdrivers.host import Host
from afdrivers.lenses.chips import known_chip
from afdrivers.lenses.ports import AUTO, I2C, LENS_POSITION, V4L2, LensChoice, why_no_i2c
from afdrivers.lenses.scale import CodeScale
from afdrivers.profiles.libcamera import Table, af_block, uses_phase, with_af_block

_UNLIMITED_SLEW = 1000.0
_USUAL_MAX_CODE = 1023


@dataclass(frozen=True)
class Plan:
    """How a camera will be focused."""

    lens: LensChoice
    logs_phase: bool
    note: str | None = None
    """What stands in the way of a quicker path."""


def bind_lens_driver(model: str) -> str:
    """How to get a lens driver for a sensor."""
    overlay = "imx708" if model.startswith("imx708") else model.replace("_", "-")
    return f"if it has a motor, set dtoverlay={overlay},vcm in /boot/firmware/config.txt and reboot"


def no_lens_driver(model: str) -> str:
    """What to say of a sensor without one."""
    return f"no lens driver is bound to the {model}: {bind_lens_driver(model)}"


def can_log_phase(model: str, sensor: SensorModule | None, tuning: Table | None) -> bool:
    """Whether libcamera reads this sensor's phase."""
    if model == "imx519" and sensor and sensor.receiver and sensor.receiver.bridge:
        return False  # not on a Pi 5, even in Arducam's build
    block = af_block(tuning) if tuning else None
    return model in SENSOR_MODELS and block is not None and uses_phase(block)


def plan(
    host: Host, sensor: SensorModule | None, choice: LensChoice, has_phase: bool, has_luma: bool
) -> Plan:
    """The quickest safe path, unless `choice` names one.

    libcamera reads phase only while its autofocus holds the kernel's lens control, so with phase
    the choice is between I2C, which goes round that control, and libcamera's slow queue.
    Through that queue, phase beats the ISP's contrast on a direct path, but not luma.
    """
    lens = sensor.lens if sensor else None
    if choice.path != AUTO:
        in_libcamera = choice.path == LENS_POSITION or (choice.path == I2C and lens is not None)
        return Plan(choice, has_phase and in_libcamera)
    if sensor is None:
        return Plan(replace(choice, path=LENS_POSITION), has_phase)
    if lens is None:
        raise DeviceError(no_lens_driver(sensor.model))
    if not has_phase:
        return Plan(replace(choice, path=V4L2), False)
    if hindrance := why_no_i2c(host, lens):
        path = V4L2 if has_luma else LENS_POSITION
        note = f"focus would be quicker over I2C, but {hindrance}"
        if not has_luma:
            note += f"; or run `{BUILD_COMMAND}`"
        return Plan(replace(choice, path=path), not has_luma, note)
    return Plan(replace(choice, path=I2C), True)


def lens_scale(profile: CameraProfile) -> CodeScale:
    """The codes that libcamera should send for our positions."""
    chip = known_chip(profile.lens_chip)
    return CodeScale(profile, 0, chip.max_code if chip else _USUAL_MAX_CODE)


def retune(tuning: Table, chosen: Plan, profile: CameraProfile, kernel_code: int | None) -> Table:
    """A tuning under which libcamera moves the lens only as we ask, or not at all."""
    block = af_block(tuning) or {}
    if chosen.lens.path == LENS_POSITION:
        scale = lens_scale(profile)
        far, near = scale.limits
        bends = [dioptres for dioptres, _ in profile.code_map or () if far < dioptres < near]
        points = [value for at in (far, *bends, near) for value in (at, scale.code(at))]
        speeds = block.get("speeds") or {"normal": {}}
        speeds = {name: {**speed, "max_slew": _UNLIMITED_SLEW} for name, speed in speeds.items()}
        return with_af_block(tuning, {**block, "map": points, "speeds": speeds})
    if chosen.logs_phase and kernel_code is not None:
        # Every position maps to the code that the kernel has, and it never resends a value.
        return with_af_block(tuning, {**block, "map": [0.0, kernel_code, 15.0, kernel_code]})
    return with_af_block(tuning, None)
