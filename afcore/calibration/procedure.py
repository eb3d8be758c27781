"""Gathering evidence from a live camera that looks at a flat chart."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Protocol

import numpy as np

from afcore.calibration.distances import describe_distance
from afcore.calibration.evidence import Evidence
from afcore.calibration.noise import noise_levels
from afcore.calibration.probe import LensProbe
from afcore.calibration.results import UnsupportedError
from afcore.calibration.samples import Sampler
from afcore.devices import Camera, Lens
from afcore.profile import CameraProfile

_LEAST_SWEEPS = 3
_LEAST_SLOPE = 0.1
_NOISE_PAIRS = 2


class Target(Protocol):
    """A chart that a stage or a person can put at several distances."""

    @property
    def subjects(self) -> Sequence[float]:
        """The distances on offer, in dioptres. Empty for a chart at one unknown distance."""
        ...

    @property
    def can_dim(self) -> bool:
        """Whether `set_light` works."""
        ...

    def place(self, dioptres: float | None) -> None:
        """Put the chart there, and return once it is still."""
        ...

    def set_light(self, share: float) -> None:
        """Set the light from 0 to 1, and return once the camera has adjusted."""
        ...


def gather(
    evidence: Evidence,
    camera: Camera,
    lens: Lens,
    profile: CameraProfile,
    target: Target,
) -> None:
    """Add lens steps, a sweep at each distance and noise frames to `evidence`."""
    probe = LensProbe(camera, lens, Sampler(profile))
    try:
        first, focus = find_chart(probe, target)
        evidence.steps += probe.record_steps(focus)
        with suppress(UnsupportedError):  # the rough latency must do, so leave a margin for it
            probe.dwell += 2
            probe.adopt_timing(evidence.steps)
        _sweep_distances(evidence, probe, target, first, focus)
        _record_noise(evidence, probe, target, focus)
    finally:
        evidence.frames += probe.frames_read


def find_chart(probe: LensProbe, target: Target) -> tuple[float | None, float]:
    """A distance at which the lens can focus, and roughly the position that does so."""
    subjects: list[float | None] = [*sorted(target.subjects)] or [None]
    # A unit may be off by several dioptres, so it most likely reaches the middle distance.
    for subject in dict.fromkeys([subjects[len(subjects) // 2], subjects[0], subjects[-1]]):
        target.place(subject)
        focus = probe.find_focus()
        if probe.lens.limits[0] < focus < probe.lens.limits[1]:
            return subject, focus
    raise UnsupportedError("the chart is sharpest at an end of the lens's travel: move it")


def _sweep_distances(
    evidence: Evidence, probe: LensProbe, target: Target, first: float | None, focus: float
) -> None:
    """Work outwards from the first distance, then return to it, which shows any drift."""
    others = [subject for subject in sorted(target.subjects) if subject != first]
    further = [subject for subject in others if first is not None and subject < first]
    order = [first, *further[::-1], *others[len(further) :]]
    order += [first] * max(1, _LEAST_SWEEPS - len(order))
    found = {first or 0.0: focus}
    for number, subject in enumerate(order):
        nearest = min(found, key=lambda known: abs(known - (subject or 0.0)))
        slope = np.polyfit([*found], [*found.values()], 1)[0] if len(found) > 1 else 1.0
        slope = max(float(slope), _LEAST_SLOPE)
        expected = found[nearest] + slope * ((subject or 0.0) - nearest)
        if subject is not None and subject != first:
            # This unit may not reach so far, so bring the chart to where it does.
            shift = float(np.clip(expected, *probe.sweepable)) - expected
            if abs(shift / slope) > 0.8 * abs(subject - nearest):
                evidence.notes.append(f"{describe_distance(subject)} is beyond the lens's travel")
                continue
            subject, expected = subject + shift / slope, expected + shift
        target.place(subject)
        is_check = number == len(order) - 1 and len(order) > _LEAST_SWEEPS
        sweep = probe.sweep_through(expected, subject, wide=probe.has_phase and not is_check)
        evidence.sweeps.append(sweep)
        if sweep.focus:
            found[subject or 0.0] = sweep.focus.value
        else:
            where = "" if subject is None else f" at {describe_distance(subject)}"
            evidence.notes.append(f"the sweep{where} shows no peak within the lens's travel")


def _record_noise(evidence: Evidence, probe: LensProbe, target: Target, focus: float) -> None:
    blurred = max(probe.lens.limits, key=lambda end: abs(end - focus))
    probe.settle_at(blurred)

    def record() -> None:
        for _ in range(_NOISE_PAIRS):
            first, second = (deepcopy(frame) for frame in probe.play([blurred] * 2))
            evidence.noise += noise_levels(first, second, probe.sampler.profile)

    record()
    if target.can_dim and evidence.noise:
        target.set_light(0.0)
        record()
        target.set_light(1.0)
