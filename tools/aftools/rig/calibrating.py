"""One `afcore calibrate` run, on a bench or on files."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afcore.calibration import Calibration, Evidence, calibrate, gather, read_evidence
from afcore.calibration.fitting import KEYS_BY_FIT
from afcore.errors import InputError
from afcore.io.recording import Recording, is_recording
from afcore.profile import CameraProfile
from afdrivers.profiles import find_profile
from aftools.reports.html_report import HtmlReport
from aftools.rig.outputs import check_outputs
from aftools.rig.plots import draw
from aftools.rig.settings import Rig

_MEANINGS = {
    "infinity_dioptres": "where infinity was sharp, on the old scale (D)",
    "code_map": "the driver's code for infinity",
    "latency_frames": "frames from a command to its picture",
    "first_frame_shortfall": "share of a move left on its first frame",
    "settling_time_ms": "until under 2% of a move is left (ms)",
    "hysteresis_dioptres": "gap between the two directions (D)",
    "disparity_per_dioptre": "gain in the middle (px/D)",
    "disparity_offset": "disparity in focus, in the middle (px)",
    "flat_field": "left over right brightness, in the middle",
    "shot_noise": "variance per level of signal",
    "read_noise": "noise in the dark (levels)",
    "breathing_per_dioptre": "growth of the picture per dioptre",
}


@dataclass(frozen=True)
class Job:
    """Where a calibration goes, and what it is called."""

    output: Path
    report: Path
    profile: str | None = None
    serial_number: str | None = None
    tell: Callable[[str], None] = print

    def on_bench(self, rig: Rig) -> dict[str, Any]:
        """Measure a live module. If that is cut short, what it had goes to `.partial` files."""
        from aftools.rig.opening import open_bench
        from aftools.rig.session import describe, input_files

        evidence, bench = Evidence(files=set(input_files(rig, self.profile))), None
        check_outputs([self.output, self.report], evidence.files)
        try:
            with open_bench(rig, self.profile) as bench:
                gather(evidence, bench.camera, bench.lens, bench.profile, bench)
        except BaseException:
            if bench is not None:
                with suppress(InputError):  # there may be nothing to keep
                    job = replace(self, output=_partial(self.output), report=_partial(self.report))
                    evidence.notes.append("the run was cut short")
                    job._finish(evidence, bench.profile, describe(bench), bench.lens_path)
            raise
        profile = replace(bench.profile, serial_number=bench.serial_number)
        return self._finish(evidence, profile, describe(bench), bench.lens_path)

    def on_files(
        self,
        sources: Sequence[Path],
        subjects: Sequence[float],
        lens_position: float | None,
        overrides: dict[str, Any],
    ) -> dict[str, Any]:
        """Fit recordings or pictures. A recording brings the profile that it was made with."""
        inputs = [*sources, *([Path(self.profile)] if self.profile else [])]
        check_outputs([self.output, self.report], inputs)
        recorded = next((Recording(path).profile for path in sources if is_recording(path)), None)
        profile = replace(find_profile(self.profile, recorded), **overrides)
        if not (self.profile or recorded):  # so that mere defaults never hide a model's values
            unknown = (key for key in ("lens_range", "black_level") if key not in overrides)
            profile = replace(profile, unmeasured=tuple(unknown))
        evidence = read_evidence(sources, profile, subjects, lens_position)
        evidence.files |= set(inputs)
        return self._finish(evidence, profile, {"data": ", ".join(map(str, sources))})

    def _finish(
        self,
        evidence: Evidence,
        profile: CameraProfile,
        facts: dict[str, str],
        lens_path: str | None = None,
    ) -> dict[str, Any]:
        profile = replace(profile, serial_number=self.serial_number or profile.serial_number)
        result = calibrate(evidence, profile, lens_path=lens_path)
        check_outputs([self.output, self.report], evidence.files)
        result.profile.save(self.output)
        _page(result, evidence, facts).write(self.report)
        for note in evidence.notes:
            self.tell(f"note: {note}")
        for key, meaning in _MEANINGS.items():
            self.tell(f"{key:<22} {_reading(result, key):<22} {result.refused.get(key, meaning)}")
        self.tell(f"wrote {self.output} and {self.report}, from {evidence.frames} frames")
        return {
            "profile": str(self.output),
            "report": str(self.report),
            "frames": evidence.frames,
            "measured": {key: each._asdict() for key, each in result.estimates.items()},
            "unmeasured": result.refused,
            "notes": evidence.notes,
        }


def _partial(path: Path) -> Path:
    return path.with_suffix(f".partial{path.suffix}")


def _reading(result: Calibration, key: str) -> str:
    estimate = result.estimates.get(key)
    if estimate is None:
        return "unmeasured"
    decimals = max(0, 1 - math.floor(math.log10(estimate.sigma))) if estimate.sigma > 1e-9 else 0
    return f"{estimate.value:.{decimals}f} +/- {estimate.sigma:.{decimals}f}"


def _page(result: Calibration, evidence: Evidence, facts: dict[str, str]) -> HtmlReport:
    profile = result.profile
    page = HtmlReport(f"Calibration of {profile.serial_number or profile.name or 'a camera'}")
    page.facts({**facts, "frames": evidence.frames})
    for note in evidence.notes:
        page.text(f"Note: {note}.")
    for title, keys in KEYS_BY_FIT.items():
        page.heading(title)
        rows = [
            (
                key,
                _reading(result, key).replace("+/-", "±"),
                result.refused.get(key, _MEANINGS[key]),
            )
            for key in keys
        ]
        page.table(["key", "value and standard error", ""], rows)
        if fit := result.fits.get(title):
            page.figure(draw(fit.plots), "")
    return page
