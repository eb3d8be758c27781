"""What a network adds to the posterior: whole likelihoods, for each timing and subject position.

Like the posterior, it is a function of the setup and the samples alone.
"""

import math

import numpy as np

from afcore.control.readings import Contrast, Sample
from afcore.control.setup import Setup
from afcore.control.timing import BLEND
from afcore.frame import Floats
from afcore.measure.estimators import Estimator, two_frames_of
from afcore.profile import CameraProfile

# Powers of the likelihoods, since the filters have read the same frames.
_BLUR_WEIGHT, _PHASE_WEIGHT = 0.8, 0.55
_SHARED = 0.25  # frames at n positions count as n ** (1 - this)
_FAULT = 0.02  # the probability that a network misreads the whole scene,
_FLOOR = 0.02  # and the least likelihood that one frame leaves any position
_STEADY_PX = 3.0  # a frame counts half if its blur is this uncertain
_BLURRED_PX = 6.0  # from which a pair shows the size of its blur
_LEAST_POSITIONS, _ONE_DEPTH = 3, 0.8  # for blur to stand in for a look at both slopes


class LearnedEvidence:
    """Without a network it changes nothing."""

    def __init__(self, profile: CameraProfile, estimator: Estimator | None) -> None:
        self._profile, self._estimator = profile, estimator
        self._setup: Setup | None = None

    def _reset(self, setup: Setup) -> None:
        self._setup, self._count, self._one_depth = setup, 0, 1.0
        self._terms: dict[float, list[Floats]] = {}
        """Log likelihoods, by the command in force."""
        self._plain: dict[float, tuple[float, Sample]] = {}
        """The last plain frame at each command, and its sharpness."""
        self._likelihood: Floats | None = None

    def times(self, other: Floats | None, setup: Setup, samples: list[Sample]) -> Floats | None:
        """The likelihood of `samples` as [timing, cell], times an `other` one."""
        if setup is not self._setup:
            self._reset(setup)
        if setup.subject.tiles is not None or setup.subject.contrast is not Contrast.BANDS:
            return other  # a network reads the whole window
        for index, sample in enumerate(samples[self._count :], self._count):
            if index >= setup.first_phase and (term := self._of_phase(setup, sample)) is not None:
                self._terms.setdefault(sample.told, []).append(term)
            if index >= setup.first_contrast and (term := self._of_blur(setup, sample)) is not None:
                self._terms.setdefault(sample.told, []).append(term)
        self._count = len(samples)
        if not self._terms:
            return other
        # Frames at one position share their errors, and frames at several share some.
        total = sum(np.mean(terms, axis=0) for terms in self._terms.values())
        found = np.exp(total / len(self._terms) ** _SHARED, dtype=float)
        # Each timing is scaled alike, so that it is judged only by agreement with the filters.
        self._likelihood = found / (found @ setup.prior)[:, None]
        trust = (1 - _FAULT) * self._one_depth
        mixed = trust * self._likelihood + (1 - trust)
        return np.asarray(mixed if other is None else mixed * other)

    def locates(self, joint: Floats) -> bool:
        """Whether blur alone shows one depth, within a tolerance of where `joint` has it."""
        if self._setup is None or self._likelihood is None:
            return False
        if len(self._plain) < _LEAST_POSITIONS or self._one_depth < _ONE_DEPTH:
            return False
        cells, own = self._setup.grid[0], joint.sum(axis=1) @ self._likelihood * self._setup.prior
        spread = math.sqrt(own @ (cells - joint.sum(axis=0) @ cells) ** 2)
        return spread < self._profile.focus_tolerance

    def _of_phase(self, setup: Setup, sample: Sample) -> Floats | None:
        """The log likelihood of a pair, so far as it is blurred.

        Close to focus it rests on disparity alone. The filters have read that, and know its offset.
        """
        phase = sample.statistics.phase
        if phase is None or phase.likelihood is None or len(sample.statistics.depths) > 1:
            return None
        defocus, likelihood = phase.likelihood
        mass = likelihood * np.gradient(defocus)
        blurred = mass @ (np.abs(defocus) * self._profile.blur_px_per_dioptre > _BLURRED_PX)
        logarithm = np.log(likelihood / likelihood.max() + _FLOOR)
        found = np.interp(_defocus(setup, sample), defocus, logarithm)
        return np.asarray(_PHASE_WEIGHT * blurred / mass.sum() * self._steadiness(sample) * found)

    def _of_blur(self, setup: Setup, sample: Sample) -> Floats | None:
        """The log likelihood of this frame beside the sharpest one from another position."""
        signature = sample.statistics.signature
        if signature is None or (network := two_frames_of(self._estimator)) is None:
            return None
        others = [seen for told, seen in self._plain.items() if told != sample.told]
        candidates = others or self._plain.values()
        partner = max(candidates, key=lambda seen: seen[0], default=(0, sample))[1]
        self._plain[sample.told] = network.sharpness(signature), sample
        assert partner.statistics.signature is not None
        found, one_depth = network.log_likelihood(
            (partner.statistics.signature, signature),
            (_defocus(setup, partner), _defocus(setup, sample)),
        )
        self._one_depth = min(self._one_depth, one_depth)
        steadiness = np.minimum(self._steadiness(partner), self._steadiness(sample))
        return np.asarray(_BLUR_WEIGHT * steadiness * np.log(np.exp(found) + _FLOOR))

    def _steadiness(self, sample: Sample) -> Floats:
        """[timing, 1]: 1 for a lens at rest in a known place, and less the less that holds."""
        (before, after), (_, sigma), (_, wobble) = sample.lens
        doubt = sigma + wobble + np.sqrt(BLEND * (1 - BLEND)) * np.abs(before - after)
        doubt_px = doubt[:, None] * self._profile.blur_px_per_dioptre
        return np.asarray(1 / (1 + (doubt_px / _STEADY_PX) ** 2))


def _defocus(setup: Setup, sample: Sample) -> Floats:
    """[timing, cell], at the lens's mean position during the exposure."""
    before, after = sample.lens[0]
    return np.asarray(setup.grid[0] - (after + BLEND * (before - after))[:, None], np.float32)
