"""The units that a simulated bench is loaded with."""

import re
import zlib
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np

from afcore.profile import CameraProfile
from afdrivers.profiles import ProfileChoice, built_in_model, find_profile
from afsim import CAMERA_MODULE_3, CoilSpec, ModuleSpec, OpticsSpec
from aftools.rig.settings import Fault, SimSettings

FAULTS: list[Fault] = [fault for fault in get_args(Fault) if fault not in ("none", "any")]

_SHAPE = (192, 256)
_SEATING_TILT_DIOPTRES = 0.004  # standard deviation, from one loading to the next


class LoadedUnit(NamedTuple):
    """A unit as it sits on the bench this time."""

    serial_number: str
    spec: ModuleSpec
    noise_seed: int


def simulated_serial(number: int) -> str:
    """The serial number of the unit that this seed makes."""
    return f"SIM-{number:04}"


def loaded_unit(
    sim: SimSettings, choice: ProfileChoice, serial_number: str | None, noise_seed: int
) -> LoadedUnit:
    """The serial number decides the unit, and `noise_seed` its noise and how it is seated."""
    profile = find_profile(choice, CAMERA_MODULE_3)
    serial_number = serial_number or profile.serial_number or simulated_serial(sim.seed)
    if numbered := re.fullmatch(r"SIM-([0-9]{4,10})", serial_number):
        seed = int(numbered[1])
    else:
        seed = zlib.crc32(f"{sim.seed} {serial_number}".encode(errors="replace"))
    rng = np.random.default_rng([seed, 1])
    fault = FAULTS[rng.integers(len(FAULTS))] if sim.fault == "any" else sim.fault
    spec = production_unit(seed, fault if rng.random() < sim.fault_share else "none")
    if noise_seed:
        rng = np.random.default_rng([seed, noise_seed])
        x, y = rng.normal(spec.optics.tilt_dioptres, _SEATING_TILT_DIOPTRES).tolist()
        spec = replace(spec, optics=replace(spec.optics, tilt_dioptres=(x, y)))
        seed = int(rng.integers(2**63))
    return LoadedUnit(serial_number, _as_designed(spec, profile), seed)


def production_unit(seed: int, fault: Fault = "none") -> ModuleSpec:
    """A module within its maker's tolerances, but for any fault."""
    uniform = np.random.default_rng(seed).uniform
    sign = 1 if seed % 2 else -1
    optics = OpticsSpec(
        gain_factor=uniform(0.93, 1.07),
        gain_falloff=uniform(0, 0.2),
        disparity_offset_px=uniform(-0.05, 0.05),
    )
    coil = CoilSpec(
        offset_dioptres=uniform(-0.4, 0.4),
        slope=uniform(0.97, 1.03),
        backlash_dioptres=uniform(0.01, 0.08),
        first_frame_shortfall=uniform(0.02, 0.06),
    )
    if fault == "sticky-coil":
        coil = replace(coil, backlash_dioptres=0.4)
    elif fault == "slow-coil":
        coil = replace(coil, first_frame_shortfall=uniform(0.4, 0.5))
    elif fault == "shifted-infinity":
        coil = replace(coil, offset_dioptres=-uniform(2.0, 2.5))
    elif fault == "dead-lens":
        coil = replace(coil, slope=0.0, offset_dioptres=uniform(0, 3))
    elif fault == "tilted-sensor":
        optics = replace(optics, tilt_dioptres=(0.4 * sign, 0.1))
    elif fault == "swapped-views":
        optics = replace(optics, gain_factor=-optics.gain_factor)
    elif fault == "wrong-gain":
        optics = replace(optics, gain_factor=1 + 0.25 * sign)
    elif fault == "phase-offset":
        optics = replace(optics, disparity_offset_px=sign * uniform(0.5, 0.8))
    extra_latency = int(fault == "extra-latency")
    return ModuleSpec(shape=_SHAPE, optics=optics, coil=coil, extra_latency_frames=extra_latency)


def _as_designed(unit: ModuleSpec, profile: CameraProfile) -> ModuleSpec:
    """The unit as the profile's model, if that is built in or has a ray-traced lens.

    What calibration may have changed in the profile must not change the unit.
    """
    if profile.traced is not None:
        design = replace(
            profile,
            lens_range=(0.0, profile.traced.nearest_dioptres),
            latency_frames=unit.profile.latency_frames,
            disparity_per_dioptre=abs(profile.disparity_per_dioptre or 0) or None,
        )
        return unit.refitted(design)
    if (model := built_in_model(profile)) is None:
        return unit
    design = find_profile(model)
    if not (design.has_optics and design.code_map and design.disparity_per_dioptre):
        return replace(unit, profile=replace(unit.profile, latency_frames=design.latency_frames))
    (far, far_code), *_, (near, near_code) = design.code_map
    gain, codes_per_dioptre = design.disparity_per_dioptre, (near_code - far_code) / (near - far)
    coil = replace(
        unit.coil,
        codes_per_dioptre=codes_per_dioptre,
        infinity_code=far_code - far * codes_per_dioptre,
    )
    optics = replace(unit.optics, gain_factor=unit.optics.gain_factor * float(np.sign(gain)))
    return replace(
        unit, profile=replace(design, disparity_per_dioptre=abs(gain)), optics=optics, coil=coil
    )
