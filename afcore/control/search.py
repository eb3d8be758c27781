"""One search, from trigger to verdict: it keeps the samples, and revises how they are read."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from afcore.control import policy
from afcore.control.camera import LearnedCamera
from afcore.control.curve import slopes
from afcore.control.decision import Decision, Evidence, Failure, State
from afcore.control.depths import Group
from afcore.control.hold import Hold
from afcore.control.moment import Moment
from afcore.control.posterior import Posterior
from afcore.control.readings import Sample, Subject
from afcore.control.regimes import NOMINAL_HALF_WIDTH_PX, Phase
from afcore.control.settings import Prefer
from afcore.control.setup import Setup
from afcore.control.situation import Situation
from afcore.control.subject import (
    contrast_depths,
    possible_depths,
    with_contrast_kind,
    with_preferred_tiles,
)
from afcore.control.track import Track
from afcore.control.verdict import conclude
from afcore.control.watch import ContrastWatch
from afcore.frame import Floats

_MOST_SAMPLES = 96
_MOVING = 0.95  # the probability from which a moving subject is followed, and not sought
_PHASE_STRIKES, _CONTRAST_STRIKES = 2.5, 1.6  # outliers after which the scene must have changed
_LIGHT_SWITCH = 2.0  # the change of brightness from frame to frame that no exposure control makes
_RESCALE = 1.4  # a peak this much narrower or wider than thought is read afresh
_ZOOM_TOLERANCES = 20
_ARRIVED = 0.8  # with nothing to see, only the timing's prior says that the lens has arrived


@dataclass
class Search:
    """Positions are in dioptres."""

    max_frames: int
    seed: float | None = None
    """Where the subject is thought to be."""
    extensible: bool = True
    """Whether a narrow peak or a slow lens earns more frames."""
    tiles: Floats | None = None
    """Where in the ROI the subject was, if this search is for the same one."""
    earned: float = 0
    frames: int = 0
    began_at: float = 0.0
    setup: Setup | None = None
    samples: list[Sample] = field(default_factory=list)
    time_s: float = 0.0
    """Since the first sample."""
    phase_strikes: float = 0.0
    contrast_strikes: float = 0.0
    contradictions: int = 0
    """Frames in a row at the estimate with less contrast than elsewhere. Two discredit the fit."""
    restarted: bool = False
    """Whether the subject has seemed to move once before. A misjudged timing can look the same."""
    blank: bool = False
    """Whether the whole range has been seen, and has no detail anywhere."""
    hold: Hold | None = None
    """What follows the verdict. It takes over early if the subject moves."""
    camera: LearnedCamera | None = None
    """With what this search has shown, once it has a `hold`."""

    def step(self, now: Moment, posterior: Posterior) -> Decision:
        """Take in a frame."""
        self.began_at = self.began_at if self.frames else now.lens.heading_for
        self.frames += 1
        decision = (self.hold and self.hold.step(now, free=True)) or self._seek(now, posterior)
        if decision.state is State.SCANNING and self.frames >= self.max_frames + self.earned:
            failure = Failure.OUT_OF_FRAMES if self.samples else Failure.NO_DETAIL
            decision = replace(decision, state=State.FAILED, failure=failure)
        if decision.failure in (Failure.NO_DETAIL, Failure.OUT_OF_FRAMES):
            guesses = decision.subject, now.range and now.range[0], self.began_at
            best = next(guess for guess in guesses if guess is not None)
            decision = replace(decision, lens_position=now.reachable(best))
            self.hold = Hold(decision, None, ContrastWatch(0.05))
        return decision

    def _seek(self, now: Moment, posterior: Posterior) -> Decision:
        if self.setup is None or self.hold or len(self.samples) >= _MOST_SAMPLES:
            self.setup = replace(
                Setup.over(now.limits, now, self.seed), subject=Subject(self.tiles)
            )
            self.samples, self.hold = [], None
        self.time_s = self.time_s + now.lens.elapsed_s if self.samples else 0.0
        decision = Decision(now.reachable(now.lens.heading_for), State.SCANNING)
        if now.statistics.phase is None and now.statistics.contrast is None:
            return self._by_range(now, decision)
        self.samples.append(Sample.of(now, self.time_s, self.samples[-1] if self.samples else None))
        subject = with_contrast_kind(self.setup.subject, self.samples, now.profile)
        setup = (
            self.setup if subject is self.setup.subject else replace(self.setup, subject=subject)
        )
        situation = self._situation(now, setup, posterior)
        self.setup = self._revised(situation)
        if self.setup is not setup:
            situation = self._situation(now, self.setup, posterior)
        if situation.climb and situation.climb.tolerance < now.tolerance / 4:
            self.earned = self.extensible * self.max_frames
        # A stepper's travel is not the search's fault.
        if self.extensible and situation.slewing:
            self.earned = max(min(self.earned + 0.7, self.max_frames), self.earned)
        decision = policy.decide(situation)
        if decision.subject is None:
            return self._by_range(now, decision)
        posterior.shown = None if situation.climb else situation.marginal
        moving = situation.belief.phase[Phase.MOVING] > _MOVING
        if moving and not self.restarted:
            self.setup, self.restarted = None, True
            return Decision(now.reachable(now.lens.heading_for), State.SCANNING)
        if moving or decision.state is not State.SCANNING:
            self.camera, self.hold = conclude(decision, situation, posterior)
        return decision

    def _situation(self, now: Moment, setup: Setup, posterior: Posterior) -> Situation:
        belief = posterior.belief(setup, self.samples, _range_likelihood(setup, now))
        samples = self.samples[min(setup.first_contrast, len(self.samples) - 1) :]
        climbing = self.contradictions > 1 or not now.profile.has_optics
        return Situation(now._replace(camera=setup.camera), setup, samples, belief, climbing)

    def _revised(self, situation: Situation) -> Setup:
        """The same setup, unless this frame shows that the samples have been misread."""
        now, setup, belief, count = (
            situation.now,
            situation.setup,
            situation.belief,
            len(self.samples),
        )
        if belief.phase_outlier is not None:
            self.phase_strikes = (
                self.phase_strikes * belief.phase_outlier**0.3 + belief.phase_outlier
            )
        elif belief.phase_responds > 0.5 and now.statistics.phase is not None:
            self.phase_strikes += (
                situation.distance < situation.step
            )  # silent where it should be clearest
        if self.phase_strikes > _PHASE_STRIKES:
            self.phase_strikes = 0.0
            return replace(setup, first_phase=count - 2)
        if belief.contrast_outlier is not None and not situation.climb:
            self.contrast_strikes = 0.8 * self.contrast_strikes + belief.contrast_outlier
        switched = self._light_switched(situation)
        if switched or (self.contrast_strikes > _CONTRAST_STRIKES and not situation.local):
            self.contrast_strikes = 0.0
            return replace(setup, first_contrast=count - 1 + switched, foreign=())
        if not setup.coarse and belief.phase_responds < 0.5 and now.statistics.bands:
            return replace(setup, coarse=True)
        if self.tiles is None:
            subject = with_preferred_tiles(setup.subject, now, *self._depths(situation))
            if subject is not setup.subject:
                return replace(setup, subject=subject)
        return setup if situation.climb else self._closer(situation)

    def _light_switched(self, situation: Situation) -> bool:
        """Noise rules the finest detail, and changes with the light in ways that an ISP hides."""
        last = [sample.statistics for sample in situation.samples[-2:]]
        if situation.now.statistics.bands is not None:
            tiles = [each.bands.brightness + 1e-30 for each in last if each.bands]
            if len(tiles) < 2 or tiles[0].size != tiles[1].size:
                return False
            # Blur spreads a lamp's light over some of the tiles. A switch changes nearly all.
            ratios = np.sort(tiles[1] / tiles[0])
            some = ratios.size // 5
            return bool(ratios[some] > _LIGHT_SWITCH or ratios[-1 - some] < 1 / _LIGHT_SWITCH)
        # Stripes can change a focus value as much, so this is believed only once.
        levels = [abs(each.sharpness) for each in last if each.sharpness]
        unexplained = (
            situation.belief.contrast_outlier or 0
        ) > 0.3 and not situation.setup.first_contrast
        return (
            unexplained
            and situation.now.profile.has_optics
            and not situation.local
            and len(levels) > 1
            and max(levels) > _LIGHT_SWITCH**3 * min(levels)
        )

    def _depths(self, situation: Situation) -> tuple[list[list[Group]], int, float]:
        """Recent frames' depths, the sign of a nearer one, and how far two must differ."""
        belief, now = situation.belief, situation.now
        if belief.phase_responds < 0.5:
            if now.settings.prefer is Prefer.LARGEST and not now.profile.has_optics:
                return [], 1, 0.0  # the highest peak is then the sharpest picture
            if not belief.peaked and situation.setup.subject.tiles is None:
                return [], 1, 0.0  # in a valley of lamps, a tile peaks where a disc covers it
            positions = situation.visits.positions[: situation.visits.seen]
            if np.abs(positions[:-1] - positions[-1]).min(initial=math.inf) < now.tolerance:
                return [], 1, 0.0  # a position seen before shows nothing new
            return [contrast_depths(situation.samples, positions, now)], 1, 2 * now.tolerance
        against = belief.phase[Phase.REVERSED] / (belief.phase[: Phase.MOVING].sum() + 1e-30)
        sign = int(math.copysign(1, now.camera.phase[1])) * (
            int(against < 0.1) - int(against > 0.9)
        )
        views = [possible_depths(sample, now.profile, sign) for sample in self.samples[-3:]]
        return views, sign, now.tolerance

    def _closer(self, situation: Situation) -> Setup:
        """With finer cells about the subject and, without optics, the peak's own width."""
        now, setup, (subject, sigma) = situation.now, situation.setup, situation.estimate
        if self.contradictions < 2:
            beaten = (
                not situation.by_phase
                and situation.settled
                and situation.curve
                and situation.curve.beaten
            )
            self.contradictions = self.contradictions + 1 if beaten else 0
        if situation.local and (curve := situation.curve):
            half_width, own = slopes(curve.away * curve.placed, curve.falls, curve.lower)
            indices = zip(situation.belief.readings, own, strict=True)
            foreign = tuple(setup.first_contrast + i for i, is_own in indices if not is_own)
            setup = setup if foreign == setup.foreign else replace(setup, foreign=foreign)
            subject, sigma = curve.best, min(sigma, situation.belief.width)
            scale = NOMINAL_HALF_WIDTH_PX / (half_width or math.inf)
            ratio = scale / now.camera.blur_px_per_dioptre
            if scale and not now.profile.has_optics and not 1 / _RESCALE < ratio < _RESCALE:
                self.earned = self.extensible * self.max_frames
                now = now._replace(camera=replace(now.camera, blur_px_per_dioptre=scale))
                return setup.zoomed(subject, _ZOOM_TOLERANCES * now.tolerance, now, self.seed)
        width = setup.grid[1, np.abs(setup.grid[0] - subject).argmin()]
        reach = max(_ZOOM_TOLERANCES * now.tolerance, 4 * sigma)
        if width > 0.7 * now.tolerance and reach < 25 * width and subject == now.reachable(subject):
            return setup.zoomed(subject, reach, now, self.seed)
        return setup

    def _by_range(self, now: Moment, decision: Decision) -> Decision:
        """While the picture shows nothing, an outside range leads. On a blank one it decides."""
        if now.range is None:
            return decision
        (subject, sigma), bands, tolerance = now.range, now.statistics.bands, now.tolerance
        place = now.reachable(subject)
        self.blank |= decision.failure is Failure.NO_DETAIL
        blank = self.blank or (bands.looks_blank() if bands else now.statistics.contrast is None)
        visited = any(abs(sample.lens[0, 1, 0] - place) < 2 * tolerance for sample in self.samples)
        if not (blank and now.sure_range) and (visited or self.blank):
            return decision
        place = now.lens.heading_for if abs(place - now.lens.heading_for) < tolerance / 2 else place
        decision = Decision(place, State.SCANNING, subject, sigma, evidence=Evidence.RANGE)
        if blank and now.sure_range and now.lens_within(place, 0.7 * tolerance) > _ARRIVED:
            failure = now.limit_failure(subject, tolerance)
            decision = replace(
                decision, state=State.FAILED if failure else State.FOCUSED, failure=failure
            )
            self.hold = Hold(decision, Track.at(subject, sigma), ContrastWatch(0.0))
        return decision


def _range_likelihood(setup: Setup, now: Moment) -> Floats | None:
    """A unit's dioptres may be a couple of tolerances from the ranger's."""
    if now.range is None:
        return None
    sigma, fault = (
        math.hypot(now.range[1], 2 * now.tolerance),
        now.profile.tuning.range_fault_probability,
    )
    density = np.exp(-0.5 * ((setup.grid[0] - now.range[0]) / sigma) ** 2) / (2.5 * sigma)
    return np.asarray((1 - fault) * density + fault / np.ptp(now.profile.lens_range))
