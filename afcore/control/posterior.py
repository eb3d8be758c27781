"""The posterior over the lens's timing and the subject's position, given a search's samples.

It is a function of `Setup` and the samples alone, so it is no part of the controller's memory.
Each sample is taken in once, and all are taken in again whenever the setup changes.
"""

import math
from typing import NamedTuple

import numpy as np

from afcore.control import regimes
from afcore.control.camera import LearnedCamera
from afcore.control.filters import CELLS
from afcore.control.learned import LearnedEvidence
from afcore.control.marginal import Marginal
from afcore.control.readings import Contrast, Sample, contrast_readings, phase_reading
from afcore.control.regimes import Phase
from afcore.control.setup import Setup
from afcore.control.source import Reading, Source
from afcore.frame import Floats
from afcore.measure.estimators import Estimator
from afcore.profile import CameraProfile

_FIRST_SIGMA, _CLEAR_SIGMA = 0.22, 0.15  # of a band's logarithm: to be read at all, and to steer by
_NEGLIGIBLE = 2e-5  # a hypothesis is dropped once the samples have put these odds against it
_LATE_PRIOR_FRAMES = 2
_JUMP_SIGMA = 0.5
_FOREIGN_SIGMA = 0.7
_BANDS_SHARING = 2.0  # a frame's bands all have the same error of the lens's position
_LOG_SPREAD = 6.0  # over which a junk focus value may fall


class Belief(NamedTuple):
    """What the policy needs of the posterior."""

    joint: Floats
    """[timing, cell]."""
    timing: Floats
    """The probability of each."""
    phase: Floats
    """The probability of each regime of phase. All are 0 without a reading."""
    detail: float
    """The probability that contrast answers to the lens."""
    readings: dict[int, Reading]
    """Of the finest clear band, by sample since `first_contrast`. So are the next four."""
    width: float
    """Of its peak, in dioptres; infinite if no band is clear."""
    noise: float
    """Of its logarithm, beyond what each frame shows."""
    irregular: float
    """The probability that its curve is not one plain peak."""
    peaked: bool
    """Whether it is surely highest in focus."""
    phase_reading: Reading | None
    """This frame's."""
    phase_outlier: float | None
    """The probability that this frame's phase is junk. None without a reading."""
    contrast_outlier: float | None
    late: Floats
    """[timing, cell]: the probability that this frame still shows the lens where it was before."""
    lateness: float
    """The probability that a command comes late."""
    sources: list[Source]
    """Those that this frame has a reading for."""
    located: bool
    """Whether a network reads one depth off the blur of plain frames, and the same as `joint`."""

    @property
    def phase_trust(self) -> float:
        """The probability that phase alone can find focus."""
        return float(self.phase[: Phase.OFFSET].sum())

    @property
    def phase_responds(self) -> float:
        """The probability that phase answers to the lens."""
        return float(self.phase[: Phase.UNRELATED].sum())


class Posterior:
    """See the module. One serves every search of a controller."""

    def __init__(self, profile: CameraProfile, estimator: Estimator | None = None) -> None:
        self._learned = LearnedEvidence(profile, estimator)
        self._profile = profile
        self._phase = Source(regimes.phase_regimes(profile, LearnedCamera.from_profile(profile)))
        self._bands = [Source(band) for band in regimes.BAND_REGIMES]
        self._values = [Source(regimes.VALUE_REGIMES)]
        self._setup: Setup | None = None
        self.shown: Marginal | None = None
        """What this frame's search steered by, if any did. It is kept only for display."""

    def _reset(self, setup: Setup) -> None:
        profile, camera = self._profile, setup.camera
        if self._setup is None or camera is not self._setup.camera:
            self._phase_regimes = regimes.phase_regimes(profile, camera)
        self._setup, self._count = setup, 0
        self._floors = _NEGLIGIBLE * np.array(camera.timing)
        self._lateness = np.full(
            (len(camera.timing), CELLS), profile.tuning.late_probability, np.float32
        )
        self._late = self._lateness.copy()
        self._joint = np.outer(camera.timing, setup.prior).astype(np.float32)
        by_bands = setup.subject.contrast is Contrast.BANDS
        sharing = _BANDS_SHARING if by_bands and setup.coarse else 1
        travel = float(np.ptp(profile.lens_range))
        self._phase.reset(self._phase_regimes, (0, 0, 0), 2 * travel, sharing=sharing)
        self._curves = self._bands if by_bands else self._values
        value_width = (
            regimes.VALUE_WIDTH_PX if profile.has_optics else regimes.NOMINAL_HALF_WIDTH_PX / 1.5
        )
        widths = regimes.BAND_WIDTHS_PX if by_bands else (value_width,)
        self._widths = [width / camera.blur_px_per_dioptre for width in widths]
        by_pixels = setup.subject.contrast is not Contrast.VALUE
        values = regimes.PIXEL_VALUE_REGIMES if by_pixels else regimes.VALUE_REGIMES
        for source, width in zip(self._curves, widths, strict=True):
            source.reset(
                source.regimes if by_bands else values,
                [width * dip for dip in regimes.DIP_WIDTHS],
                _LOG_SPREAD,
                camera.blur_px_per_dioptre,
                sharing,
            )
        self._waiting: list[list[Reading]] = [[] for _ in widths]
        self._readings: list[dict[int, Reading]] = [{} for _ in widths]
        self._last: Sample | None = None
        self._best = [-math.inf for _ in widths]

    def belief(self, setup: Setup, samples: list[Sample], likelihood: Floats | None) -> Belief:
        """After all of `samples`, and a `likelihood` for each cell from outside the picture."""
        if setup is not self._setup:
            self._reset(setup)
        for index in range(self._count, len(samples)):
            self._take(setup, samples, index)
        self._count, joint = len(samples), self._joint
        likelihood = self._learned.times(likelihood, setup, samples)
        if likelihood is not None:
            joint = (joint * likelihood).astype(np.float32)
            joint /= joint.sum()

        band: tuple[dict[int, Reading], float, float, float, bool] = {}, math.inf, 0.0, 1.0, False
        blank = 1.0
        for number, (source, readings) in enumerate(zip(self._curves, self._readings, strict=True)):
            if source.readings and not (band[0] and blank < 1e-3):
                shares = source.probabilities(joint)
                blank = min(blank, shares[0])
                if not band[0] and self._is_clear(number, shares[0]):
                    noise, irregular, sign = (shares @ source.traits).tolist()
                    band = readings, self._widths[number], noise, irregular, sign > 0.9
        phase = self._phase.probabilities(joint) if self._phase.readings else np.zeros(len(Phase))
        timing = joint.sum(axis=1, dtype=float)
        heard = self._phase in self._spoke
        curves = [s.outlier for s in self._spoke if s is not self._phase]
        return Belief(
            joint, timing, phase, 1 - float(blank), *band,
            self._phase.last if heard else None, self._phase.outlier if heard else None,
            float(np.mean(sorted(curves)[-2:])) if curves else None,
            self._late, float((self._lateness * joint).sum()), self._spoke,
            self._learned.locates(joint),
        )  # fmt: skip

    def phase_coefficients(self, belief: Belief, regime: int) -> tuple[Floats, Floats]:
        """The posterior mean and sigma of the terms of one regime of phase."""
        return self._phase.coefficients(belief.joint, regime)

    def _is_clear(self, band: int, blank: float) -> bool:
        """Whether a band's highest reading is of detail. Noise is stronger in finer bands."""
        index, best = max(self._readings[band].items(), key=lambda item: item[1].value)
        if len(self._curves) == 1:
            # One frame's sigma may be that of a jolt, or of the breathing in a long move.
            top = [r.sigma for r in self._readings[band].values() if r.value > best.value - 1]
            return min(top) < _CLEAR_SIGMA and (blank < 0.3 or not self._profile.has_optics)
        noise_like = band == 0 and best.value > self._readings[1][index].value
        return best.sigma < _CLEAR_SIGMA and blank < 0.3 and not noise_like

    def _take(self, setup: Setup, samples: list[Sample], index: int) -> None:
        sample = samples[index]
        self._spoke: list[Source] = []
        # A lens that has been late is likely to be so again.
        self._lateness += (self._late - self._lateness) / (_LATE_PRIOR_FRAMES + index)
        self._late = self._lateness.copy()
        if index >= setup.first_phase and (
            reading := phase_reading(sample, setup.subject, self._profile)
        ):
            self._update(self._phase, setup, reading)
        if index < setup.first_contrast:
            return
        first = samples[setup.first_contrast]
        readings = contrast_readings(sample, setup.subject, first, self._last)
        self._last = sample if readings else self._last
        for band, reading in enumerate(readings if setup.coarse else readings[:2]):
            self._readings[band][index - setup.first_contrast] = reading
            if index in setup.foreign:
                reading = reading._replace(sigma=math.hypot(reading.sigma, _FOREIGN_SIGMA))
            source, waiting = self._curves[band], self._waiting[band]
            waiting.append(reading)
            # An upper bound says nothing until some reading has set the height of the curve.
            if (
                source.readings
                or self._readings[band][index - setup.first_contrast].sigma < _FIRST_SIGMA
            ):
                self._best[band] = best = max(self._best[band], reading.value)
                for age, each in enumerate(waiting[::-1]):
                    # After an outlier, the scene itself may have changed for good.
                    drift = math.hypot(each.drift, _JUMP_SIGMA * max(source.outlier - 0.2, 0))
                    each = each._replace(stretch=best - each.value, drift=drift)
                    self._update(source, setup, each, now=not age)
                waiting.clear()

    def _update(self, source: Source, setup: Setup, reading: Reading, *, now: bool = True) -> None:
        """What one reading shows of its frame, that it is late or junk, is the next one's prior."""
        tuning, bands = self._profile.tuning, [s for s in self._spoke if s is not self._phase]
        outlier = max(
            [tuning.outlier_probability, reading.junk] + [band.outlier / 3 for band in bands]
        )
        late = self._late if now else self._lateness.copy()
        source.update(self._joint, self._floors, setup.grid, reading, outlier, late)
        if now:
            self._spoke.append(source)
