"""What searches have shown of this camera. It is the next search's prior, and can be overruled."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from statistics import median
from typing import Any, Self

import numpy as np

from afcore.checks import check_number, check_version
from afcore.control.timing import TIMINGS, timing_prior
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.profile import CameraProfile

_FORMAT_VERSION = 1
_FORGOTTEN = 0.003  # the share of the profile's prior that returns before each search
_LEAST_GAIN_SIGMA = 0.025  # scenes differ by this much
_UNKNOWN_GAIN = (0.9, 0.4)
_BEND_PER_PX = 0.005
_LEAST = {"timing": 0, "phase": -1e6, "phase_sigma": 0, "range_offsets": -1e6}
_SAME_OFFSET = 0.75  # tolerances
_OFFSETS_KEPT = 5
_MOST_RANGE_OFFSET = 5.0  # tolerances: beyond it, picture and range are of different things


@dataclass(frozen=True)
class LearnedCamera:
    """Phase is in dioptres at the profile's gain, so a unit true to its profile has (0, 1, 0)."""

    latency_frames: int
    """The profile's latency, to which `timing` is relative."""
    timing: tuple[float, ...]
    """The probability of each of `TIMINGS`."""
    phase: tuple[float, ...]
    """Offset, gain and bend."""
    phase_sigma: tuple[float, ...]
    knows_sign: bool
    offset_doubt: float
    """The probability that the offset is far from that in `phase`."""
    blur_px_per_dioptre: float
    range_offsets: tuple[float, ...] = (0.0,)
    """Lens less outside range, the last few times that the picture proved focus."""

    @classmethod
    def from_profile(cls, profile: CameraProfile) -> Self:
        """A camera of which only the profile is known."""
        known, scale = profile.disparity_per_dioptre is not None, profile.blur_px_per_dioptre
        gain = (1.0, max(profile.gain_uncertainty, _LEAST_GAIN_SIGMA)) if known else _UNKNOWN_GAIN
        bend = _BEND_PER_PX * scale / (1 if profile.gain_curve is None else 4)
        calibrated = "disparity_offset" in profile.uncertainty
        return cls(
            profile.latency_frames,
            tuple(timing_prior(profile).tolist()),
            (0.0, gain[0], 0.0),
            (profile.focus_tolerance * (0.1 if calibrated else 0.25), gain[1], bend),
            known,
            _unchecked_doubt(0.0, profile),
            scale,
        )

    @property
    def range_offset(self) -> float:
        """What to add to an outside range to get a lens position."""
        return median(self.range_offsets)

    def with_timing(self, posterior: Floats, profile: CameraProfile) -> Self:
        """After a search. Its certainty is tempered, as exposure changes the latency."""
        tempered = np.sqrt(posterior * np.array(self.timing)) * (posterior > 1e-4) + posterior
        timing = (1 - _FORGOTTEN) * tempered / tempered.sum() + _FORGOTTEN * timing_prior(profile)
        return replace(self, latency_frames=profile.latency_frames, timing=tuple(timing.tolist()))

    def with_phase(self, mean: Floats, sigma: Floats, doubt: float, profile: CameraProfile) -> Self:
        """After a lock that phase agreed with. `doubt` is the probability that it was false."""
        least = (profile.focus_tolerance / 10, _LEAST_GAIN_SIGMA * abs(mean[1]), 0.0)
        most = (profile.focus_tolerance / 2, math.inf, math.inf)
        if abs(mean[0] - self.phase[0]) > _SAME_OFFSET * profile.focus_tolerance:
            # A false lock also looks like a new offset, so the next search checks it again.
            doubt = max(doubt, _unchecked_doubt(mean[0], profile))
        return replace(
            self,
            phase=tuple(mean.tolist()),
            phase_sigma=tuple(np.clip(sigma * 1.1, least, most).tolist()),
            knows_sign=self.knows_sign or bool(abs(mean[1]) > 3 * sigma[1]),
            offset_doubt=max(doubt, profile.tuning.false_lock_probability / 4),
        )

    def with_range_offset(self, offset: float, tolerance: float) -> Self:
        """After the picture proved focus that far from an outside range."""
        if abs(offset) > _MOST_RANGE_OFFSET * tolerance:
            return self
        return replace(self, range_offsets=(*self.range_offsets, offset)[-_OFFSETS_KEPT:])

    def aged(self, seconds: float, profile: CameraProfile) -> Self:
        """Some time later, when the light or the temperature may have changed the offset."""
        tuning, most = profile.tuning, _unchecked_doubt(self.phase[0], profile)
        growth = tuning.false_lock_probability * seconds / tuning.trust_s
        return replace(self, offset_doubt=min(self.offset_doubt + growth, most))

    def defocus(self, reading: float, sigma: float) -> tuple[float, float]:
        """The defocus that a reading of phase stands for, and its sigma."""
        offset, gain, bend = self.phase
        gain *= min(max(1 + bend * abs((reading - offset) / gain) / gain, 0.7), 1.4)
        defocus = (reading - offset) / gain
        return defocus, math.hypot(sigma, self.phase_sigma[1] * defocus) / abs(gain)

    def to_table(self) -> dict[str, Any]:
        """As JSON data."""
        table = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return {"version": _FORMAT_VERSION, **table}

    @classmethod
    def from_table(cls, table: Mapping[str, Any], profile: CameraProfile) -> Self:
        """What `to_table` gave in an earlier run, less the trust that has lapsed since."""
        fresh = cls.from_profile(profile)
        try:
            check_version("learned", table["version"], _FORMAT_VERSION)
            numbers = {
                name: tuple(check_number(name, x, least, 1e6) for x in table[name])
                for name, least in _LEAST.items()
            }
            scale = check_number("blur_px_per_dioptre", table["blur_px_per_dioptre"], 1e-9, 1e9)
            same_path, knows_sign = (
                table["latency_frames"] == fresh.latency_frames,
                table["knows_sign"],
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"learned is not what Autofocus.learned gave: {error}") from None
        sizes = [len(numbers[name]) for name in ("phase", "phase_sigma")]
        if sizes != [3, 3] or not (
            numbers["phase"][1] and sum(numbers["timing"]) and numbers["range_offsets"]
        ):
            raise InputError("learned is not what Autofocus.learned gave: its lists do not fit")
        same_path &= len(numbers["timing"]) == len(TIMINGS)  # releases differ in their hypotheses
        timing = np.array(numbers["timing"]) / sum(numbers["timing"]) if same_path else fresh.timing
        return replace(
            fresh,
            timing=tuple((0.8 * np.array(timing) + 0.2 * np.array(fresh.timing)).tolist()),
            phase=numbers["phase"],
            phase_sigma=numbers["phase_sigma"],
            knows_sign=bool(knows_sign),
            offset_doubt=_unchecked_doubt(numbers["phase"][0], profile),
            blur_px_per_dioptre=fresh.blur_px_per_dioptre if profile.has_optics else scale,
            range_offsets=numbers["range_offsets"],
        )


def _unchecked_doubt(offset: float, profile: CameraProfile) -> float:
    """The doubt of an offset that contrast has not confirmed. Calibration vouches only for zero."""
    calibrated = "disparity_offset" in profile.uncertainty
    if calibrated and abs(offset) <= _SAME_OFFSET * profile.focus_tolerance:
        return profile.tuning.false_lock_probability / 4
    return profile.tuning.offset_fault_probability
