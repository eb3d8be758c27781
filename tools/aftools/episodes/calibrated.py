"""A simulated unit after a calibration that is as good as `afcore calibrate` gets."""

from dataclasses import replace

import numpy as np

from afsim import ModuleSpec

_GAIN_ERROR = 0.01
_INFINITY_ERROR_DIOPTRES = 0.03


def calibrated(spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
    """The same unit, with a profile that tells the truth to within its stated uncertainty."""
    optics, sensor, coil, nominal = spec.optics, spec.sensor, spec.coil, spec.profile
    error = 1 + _GAIN_ERROR * rng.standard_normal()
    gain = (nominal.disparity_per_dioptre or 0) * optics.gain_factor * error
    levels_per_electron = ((nominal.white_level or 0) - nominal.black_level) / sensor.full_well_e
    first, last = optics.imbalance
    profile = replace(
        nominal,
        disparity_per_dioptre=gain,
        gain_uncertainty=2 * _GAIN_ERROR,
        first_frame_shortfall=coil.first_frame_shortfall,
        settling_time_ms=1000 / spec.frame_rate,
        hysteresis_dioptres=coil.backlash_dioptres,
        infinity_dioptres=-coil.offset_dioptres,
        breathing_per_dioptre=optics.breathing,
        shot_noise=levels_per_electron,
        read_noise=levels_per_electron * sensor.read_noise_e,
        flat_field=(tuple(first + (last - first) * (n + 0.5) / 8 for n in range(8)),),
        uncertainty={
            "disparity_per_dioptre": abs(gain) * _GAIN_ERROR,
            "disparity_offset": 0.02,
            "latency_frames": 0.0,
            "first_frame_shortfall": 0.01,
            "infinity_dioptres": _INFINITY_ERROR_DIOPTRES,
        },
    )
    return replace(
        spec,
        profile=profile,
        optics=replace(optics, gain_factor=1 / error),
        coil=replace(coil, offset_dioptres=rng.normal(0, _INFINITY_ERROR_DIOPTRES)),
    )
