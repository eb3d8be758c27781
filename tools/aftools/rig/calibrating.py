"""One `afcore calibrate` run, on a bench or on files."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afcore.calibration import Calibration, Evidence, calibrate, gather, read_evidence
from afcore.calibration.fitting import KEYS_BY_FIT
from afcore.checks import check_text
from afcore.errors import InputError
from afcore.io.outputs import check_outputs, unused_name
from afcore.io.recording import Recording, is_recording
from afcore.profile import CameraProfile
from afdrivers.profiles import find_profile
from aftools.common.signals import uninterrupted
from aftools.reports.html_report import HtmlReport
from aftools.rig.plots import draw
from aftools.rig.settings import Rig

_DEFAULT_OUTPUT = Path("calibration.toml")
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

    output: Path | None
    report: Path | None
    """Either may be None, for a name that nothing has yet."""
    profile: str | None = None
    serial_number: str | None = None
    tell: Callable[[str], None] = print

    def on_bench(self, rig: Rig) -> dict[str, Any]:
        """Measure a live module. If that is cut short, what it had goes to `.partial` files."""
        from aftools.rig.opening import open_bench
        from aftools.rig.provenance import describe, input_files

        evidence, bench = Evidence(files=set(input_files(rig, self.profile))), None
        try:
            with open_bench(rig, self.profile, serial_number=self.serial_number) as opened:
                self._checked_names(evidence.files, self.serial_number or opened.serial_number)
                bench = opened
                gather(evidence, bench.camera, bench.lens, bench.profile, bench)
        except BaseException:
            if bench is not None:
                with suppress(InputError):  # there may be nothing to keep
                    output = unused_name(_partial(self.output or _DEFAULT_OUTPUT), ".html")
                    report = self.report and unused_name(_partial(self.report))
                    evidence.notes.append("the run was cut short")
                    profile = replace(bench.profile, serial_number=bench.serial_number)
                    job = replace(self, output=output, report=report)
                    job._finish(evidence, profile, describe(bench), bench.lens_path)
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
        recorded = next((Recording(path).profile for path in sources if is_recording(path)), None)
        profile = replace(find_profile(self.profile, recorded), **overrides)
        self._checked_names(inputs, self.serial_number or profile.serial_number)
        if not (self.profile or recorded):  # so that mere defaults never hide a model's values
            unknown = (key for key in ("lens_range", "black_level") if key not in overrides)
            profile = replace(profile, unmeasured=tuple(unknown))
        evidence = read_evidence(sources, profile, subjects, lens_position)
        evidence.files |= set(inputs)
        return self._finish(evidence, profile, {"data": ", ".join(map(str, sources))})

    def _checked_names(
        self, inputs: Collection[Path], serial_number: str | None
    ) -> tuple[Path, Path]:
        """The profile's and the report's."""
        check_text("the serial number", serial_number or "")
        output = self.output or unused_name(_DEFAULT_OUTPUT, ".html")
        check_outputs(output, inputs=inputs, serial_number=serial_number, make_folders=True)
        report = self.report or unused_name(output.with_suffix(".html"))
        check_outputs(output, report, inputs=inputs, serial_number=serial_number, make_folders=True)
        check_outputs(report)  # which is no place for this unit's profile either
        return output, report

    def _finish(
        self,
        evidence: Evidence,
        profile: CameraProfile,
        facts: dict[str, str],
        lens_path: str | None = None,
    ) -> dict[str, Any]:
        if self.serial_number and profile.serial_number not in (None, self.serial_number):
            # What was measured of another unit is merely nominal for this one.
            profile = replace(profile, uncertainty={})
        profile = replace(profile, serial_number=self.serial_number or profile.serial_number)
        with uninterrupted():  # measuring again would take minutes
            result = calibrate(evidence, profile, lens_path=lens_path)
            page = _page(result, evidence, facts)
            output, report = self._checked_names(evidence.files, profile.serial_number)
            result.profile.save(output)
            page.write(report)
        for note in evidence.notes:
            self.tell(f"note: {note}")
        for key, meaning in _MEANINGS.items():
            self.tell(f"{key:<22} {_reading(result, key):<22} {result.refused.get(key, meaning)}")
        self.tell(f"wrote {output} and {report}, from {evidence.frames} frames")
        return {
            "profile": str(output),
            "report": str(report),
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
