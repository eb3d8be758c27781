"""Calibrating a module as one step of its tests."""

from dataclasses import replace

from afcore.calibration import Evidence, calibrate, gather
from afcore.calibration.results import UnsupportedError
from afcore.profile import CameraProfile
from aftools.rig.bench import Bench
from aftools.rig.outcomes import Findings, Metric

_UNITS = {
    "infinity_dioptres": "D",
    "code_map": "codes",
    "hysteresis_dioptres": "D",
    "disparity_per_dioptre": "px/D",
    "disparity_offset": "px",
    "flat_field": "",
    "shot_noise": "levels",
    "read_noise": "levels",
    "breathing_per_dioptre": "per D",
}


class CalibrationStep:
    """`profile` is the unit's calibration once `run` has succeeded."""

    def __init__(self) -> None:
        self.profile: CameraProfile | None = None

    def run(self, bench: Bench, serial_number: str | None) -> Findings:
        """Fails unless all that firmware needs was measured."""
        evidence = Evidence()
        bench.set_light(1.0)
        gather(evidence, bench.camera, bench.lens, bench.profile, bench)
        start = replace(bench.profile, serial_number=serial_number)
        result = calibrate(evidence, start, lens_path=bench.lens_path)
        has_phase = any(each.phase for sweep in evidence.sweeps for each in sweep.samples)
        needed = ["latency_frames", *["infinity_dioptres"] * bool(bench.subjects)]
        for key in needed + ["disparity_per_dioptre"] * has_phase:
            if key in result.refused:
                raise UnsupportedError(f"{key} could not be measured: {result.refused[key]}")
        self.profile, estimates = result.profile, result.estimates
        metrics = (
            Metric(key, estimates[key].value, _UNITS[key]) for key in _UNITS if key in estimates
        )
        plots = (result.fits[fit].plots[0] for fit in ("Lens map", "Phase") if fit in result.fits)
        notes = (f"{key} is not measured: {why}." for key, why in result.refused.items())
        return Findings(tuple(map(bench.limited, metrics)), tuple(plots), tuple(notes))
