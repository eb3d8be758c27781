"""What the posterior and the measured curve say at one frame, and what has yet to be seen.

Commands in flight count as samples already taken, so the lens can move on every frame.
"""

import math
from functools import cached_property

import numpy as np

from afcore.control.climb import Climb
from afcore.control.curve import Curve, Visits
from afcore.control.marginal import Marginal, sharp_probability
from afcore.control.moment import Moment
from afcore.control.posterior import Belief
from afcore.control.readings import Sample
from afcore.control.regimes import Phase
from afcore.control.settings import Prefer
from afcore.control.setup import Setup
from afcore.control.subject import looks_focused, stray_share
from afcore.control.sweep import next_stop, sweep_step
from afcore.control.timing import BLEND, STEPPERS
from afcore.frame import Floats

_FLANK_WIDTHS = 0.75  # a contrast curve is steepest about this far from its peak
_PATIENT_SAMPLES = 9  # after so many, a little more risk of a slightly soft frame is allowed
_TIMELY, _IRREGULAR, _CLEAR_TIMING = 0.01, 0.1, 0.9  # probabilities


class Situation:
    """How a search stands at one frame. Positions are in dioptres.

    `samples` are those whose contrast counts. If `climbing`, the measured curve leads its model.
    """

    def __init__(
        self, now: Moment, setup: Setup, samples: list[Sample], belief: Belief, climbing: bool
    ) -> None:
        self.now, self.setup, self.samples, self.belief = now, setup, samples, belief
        self.tuning, self.limits, self.tolerance = now.profile.tuning, now.limits, now.tolerance
        self.step = sweep_step(now)
        self.visits = Visits.of(
            samples, now.lens.path, now.profile.latency_frames, int(belief.timing.argmax())
        )
        self.seen = self.visits.positions[: self.visits.seen]
        self.by_phase = belief.phase_trust > 0.5
        climbing &= belief.phase_responds < 0.5
        timely = belief.timing[0] > _TIMELY  # a climb takes each frame's word for where the lens is
        self.climb = Climb.of(samples, belief.readings, now) if climbing and timely else None
        self.local = (
            climbing and self.curve is not None and self.swept(self.limits, self.visits.ends)
        )
        """Whether the choice is confined to the highest peak that a sweep has met."""
        self.marginal = Marginal(
            belief.joint, setup.grid, self.curve.bracket if self.local and self.curve else None
        )
        self.estimate = self.marginal.estimate(self.tolerance)
        """The subject's position and its sigma."""
        self.place = self._place()
        """Where to land."""
        self.distance = abs(self.seen[-1] - self.place)

    @cached_property
    def curve(self) -> Curve | None:
        """Contrast as it was measured."""
        return Curve.of(self.belief, self.visits)

    @property
    def settled(self) -> bool:
        """Whether the lens is at `place`, and stays there."""
        visits, coming = self.visits, slice(self.visits.seen - 1, None)
        return bool(
            (np.abs(visits.positions[coming] - self.place) + visits.sigmas[coming]).max()
            < self.tolerance
        )

    @property
    def slewing(self) -> bool:
        """Whether the lens is likely to be a stepper that has yet to reach its command."""
        timing, lens = self.belief.timing, self.now.lens
        return bool(timing @ (STEPPERS * (abs(lens.path[2, 1] - lens.resting) > 1e-9)) > 0.5)

    @property
    def timing_is_unclear(self) -> bool:
        """Whether contrast leads, and no one timing explains it."""
        return not self.by_phase and bool(self.belief.timing.max() < _CLEAR_TIMING)

    @property
    def scatter(self) -> float:
        """How far contrast strays from frame to frame, as a share."""
        last = list(self.belief.readings.values())[-3:]
        return math.hypot(
            self.belief.noise,
            max((math.hypot(1.5 * r.sigma, 2 * r.drift) for r in last), default=0),
        )

    def risk(self, tolerances: float) -> float:
        """The probability that this frame, or one in flight, is further than that from focus."""
        reach = tolerances * self.tolerance
        path, before = self.now.lens.path, self.samples[-1].lens[0, 0]
        joint, late = self.marginal.joint, self.belief.late
        return 1 - sharp_probability(joint, late, self.setup.grid, path, before, BLEND, reach)

    @cached_property
    def allowed_risks(self) -> tuple[float, float]:
        """What `focused` may leave beyond one tolerance, and beyond two.

        Phase may be offset, which only contrast can tell. Looking longer seldom settles it.
        """
        belief, least = self.belief, self.tuning.false_lock_probability
        far = least
        if self.by_phase:
            untellable = belief.width > 1.1 * self.step and belief.phase[Phase.STUCK] < least / 4
            share = 1.5 if untellable else 0 if self.unseen_slope(self.visits.seen) else 0.4
            far = max(least, share * self.now.camera.offset_doubt)
        patience = min(max(len(self.samples) / _PATIENT_SAMPLES, 1), 3)
        return (1 - self.tuning.lock_probability) * patience + far - least, far

    def _place(self) -> float:
        place, last = self.now.reachable(self.estimate[0]), self.now.lens.heading_for
        # A small change of estimate is not worth a move.
        return (
            last
            if abs(place - last) < self.tolerance / 5
            and last == self.now.reachable(last)
            and place not in self.limits
            else place
        )

    @property
    def contradicted(self) -> bool:
        """Whether the picture is plainly blurred or was sharper elsewhere, unless phase is sure."""
        bands = self.now.statistics.bands
        if bands and not (self.by_phase or self.now.profile.has_optics) and bands.looks_blurred():
            return True
        # A lamp's blur spills into tiles more and more, where a subject has less on either side.
        chosen = self.setup.subject.tiles is not None and self.belief.phase_responds < 0.5
        if chosen and not (self.curve and self.curve.falls_both_ways):
            return True
        sure = self.belief.phase_trust > 1 - self.tuning.false_lock_probability / 4
        if sure or self.curve is None:
            return False
        # A subject beyond a limit is expected to have been sharper out there.
        beyond = all(x != self.now.reachable(x) for x in (self.curve.best, self.estimate[0]))
        return self.curve.beaten and not beyond

    def unseen_slope(self, visits: int | None) -> int:
        """The side of `place`, -1 or 1, on which the first so many visits have no sample; or 0.

        From one slope, only the model's shape and timing say where a peak of contrast is.
        """
        if self.belief.located:
            return 0
        doubted = self.now.camera.offset_doubt > self.tuning.false_lock_probability
        if self.by_phase and not (doubted and self.belief.width <= 1.1 * self.step):
            return 0  # phase needs them only to check its offset, if contrast can tell
        away, sigmas = self.visits.positions[:visits] - self.place, self.visits.sigmas[:visits]
        rested = (self.visits.slips[:visits] < self.tolerance / 2) & (abs(away) < 3 * self.reach)
        if self.by_phase:  # which shows where the lens is, even as it moves
            rested, sigmas = abs(away) < 3 * self.reach, 0 * sigmas
        heading = 1 if self.now.lens.heading_for > self.place else -1
        for side in (heading, -heading):
            room = side * (self.limits[side > 0] - self.place)
            least = min(1.5 * self.tolerance, room - self.tolerance / 2)
            seen = rested & (side * away - np.minimum(sigmas, room / 4) > least)
            if room > self.tolerance and not seen.any():
                return side
        return 0

    @cached_property
    def must_sweep(self) -> tuple[float, float] | None:
        """The range that could hide the true peak from a false one, or a preferred object."""
        now, subject, (far, near) = self.now, self.setup.subject, self.limits
        if self.belief.phase_responds > 0.5:
            return None
        if not now.profile.has_optics or self.local:
            return self.limits
        if now.statistics.bands is None:
            false_peak = self.belief.irregular > _IRREGULAR
        else:
            close = np.flatnonzero(np.abs(self.seen - self.place) < self.belief.width / 2)[-3:]
            pictures = [bands for i in close if (bands := self.samples[i].statistics.bands)]
            false_peak = bool(pictures) and not any(
                looks_focused(bands, subject, self.tuning.least_fineness) for bands in pictures
            )
        if false_peak:
            return self.limits
        if not self.belief.located and (
            subject.tiles is not None
            or stray_share(self.samples, (self.seen - self.place) / self.reach)
            > self.tuning.least_subject_share
        ):
            return {Prefer.NEAR: (self.place, near), Prefer.FAR: (far, self.place)}.get(
                now.settings.prefer, self.limits
            )
        return None

    def swept(self, span: tuple[float, float] | None, visited: Floats) -> bool:
        """Whether those positions cover the span, if there is one."""
        return span is None or next_stop(span, visited, self.step) is None

    @cached_property
    def reach(self) -> float:
        """How far from the peak its slopes are: further while samples find the top flat."""
        reach = max(_FLANK_WIDTHS * self.belief.width, 2 * self.tolerance)
        if self.by_phase:
            return min(reach, max(0.7 * self.step, 2 * self.tolerance))
        return min(
            max(reach, 0.9 * self.curve.plateau if self.curve else 0),
            max(1.1 * self.step, 2 * self.tolerance),
        )
