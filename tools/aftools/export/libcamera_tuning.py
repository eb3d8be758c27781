"""A profile as the autofocus settings of a Raspberry Pi libcamera tuning file."""

import math
from pathlib import Path

from afcore.errors import InputError
from afcore.profile import CameraProfile
from afdrivers.cameras.embedded import PHASE_STEPS_PER_PX
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.lenses.chips import CHIPS
from afdrivers.lenses.scale import CodeScale
from afdrivers.profiles import built_in_model
from afdrivers.profiles.libcamera import Table, af_block, uses_phase, with_af_block

_TUNING_FOLDERS = ("/usr/local/share/libcamera/ipa/rpi", "/usr/share/libcamera/ipa/rpi")
_BOARD_MODEL = Path("/proc/device-tree/compatible")
_BARE_TUNING = {"version": 2.0, "algorithms": []}
_USUAL_RANGES = {"normal": {"min": 0.0, "max": 12.0, "default": 1.0}}
# The share of the defocus to correct each frame at a latency of 2, which does best in
# tools/benchmarks/libcamera_gain.py.
_LOOP_GAIN, _AT_LATENCY = 0.275, 2


def installed_tuning(profile: CameraProfile) -> Path | None:
    """On a Raspberry Pi, the stock tuning of the profile's model, unless several could be meant."""
    from afdrivers.discovery import survey
    from afdrivers.host import Host

    host, model = Host(), built_in_model(profile)
    board = host.read_text(str(_BOARD_MODEL))
    if "raspberrypi" not in board:
        return None
    sensors = {sensor.model for sensor in survey(host).sensors} & SENSOR_MODELS.keys()
    names = [name for name in sensors if SENSOR_MODELS[name].profile == model]
    platform = "pisp" if "bcm2712" in board else "vc4"
    paths = (Path(folder, platform, f"{name}.json") for folder in _TUNING_FOLDERS for name in names)
    return next(filter(Path.is_file, paths), None) if len(names) == 1 else None


def tuning_for(profile: CameraProfile, base: Table | None) -> Table:
    """`base` with the profile's lens map and phase gain. Its other settings stay as they are."""
    if profile.code_map is None:
        raise InputError("a tuning file needs a code_map, which `afcore calibrate --rig` measures")
    tuning = base or _BARE_TUNING
    block = af_block(tuning) or {}
    chip = CHIPS.get(profile.lens_chip or "")
    scale = CodeScale(profile, 0, chip.max_code if chip else 0xFFFF)
    far, near = math.ceil(scale.limits[0] * 1e4) / 1e4, math.floor(scale.limits[1] * 1e4) / 1e4
    bends = [(at, code) for at, code in profile.code_map if far < at < near]
    points = [(far, scale.code(far)), *bends, (near, scale.code(near))]
    try:
        # libcamera bounds manual moves by the map's ends, and automatic ones by the ranges.
        ranges = {
            name: {key: min(max(value, far), near) for key, value in ends.items()}
            for name, ends in (block.get("ranges") or _USUAL_RANGES).items()
        }
    except (AttributeError, TypeError):
        raise InputError("the ranges in the base tuning's rpi.af block are malformed") from None
    speeds = block.get("speeds") or {"normal": {}}
    if profile.disparity_per_dioptre is not None and uses_phase(block):
        speeds = {name: {**each, "pdaf_gain": _pdaf_gain(profile)} for name, each in speeds.items()}
    lens_map = [number for point in points for number in point]
    return with_af_block(tuning, {**block, "ranges": ranges, "speeds": speeds, "map": lens_map})


def _pdaf_gain(profile: CameraProfile) -> float:
    """Dioptres to move for each unit of the sensor's phase, which counts in its binned pixels."""
    gain, model = profile.disparity_per_dioptre or 0.0, built_in_model(profile)
    sensor = next((each for each in SENSOR_MODELS.values() if each.profile == model), None)
    if sensor and profile.pixel_pitch_um:
        gain *= profile.pixel_pitch_um / (sensor.cell_um * sensor.binning)
    # libcamera drives the lens through V4L2, so another path's latency does not apply to it.
    paths = profile.path_latency_frames
    latency = paths.get("v4l2", _AT_LATENCY if paths else profile.latency_frames)
    # An integrator behind a delay of n frames is stable for gains that fall as 1 / (2n - 1).
    loop_gain = _LOOP_GAIN * (2 * _AT_LATENCY - 1) / (2 * max(latency, _AT_LATENCY) - 1)
    return float(f"{loop_gain / (PHASE_STEPS_PER_PX * gain):.5g}")
