"""Where to send the lens, given the posterior: explore, sample both slopes of the peak, then land.

Commands in flight count as samples already taken, so the lens can move on every frame.
"""

import math
from functools import cached_property

import numpy as np

from afcore.control.climb import Climb
from afcore.control.curve import Curve, Visits
from afcore.control.decision import Decision, Evidence, Failure, State
from afcore.control.marginal import Marginal, sharp_probability
from afcore.control.moment import Moment
from afcore.control.posterior import Belief
from afcore.control.readings import Sample
from afcore.control.regimes import Phase
from afcore.control.settings import Prefer
from afcore.control.setup import Setup
from afcore.control.subject import looks_focused, stray_share
from afcore.control.sweep import next_stop, sweep_step
from afcore.control.timing import BLEND, lags
from afcore.frame import Floats

_UNSEEN = 0.15  # exploring goes on while the subject is this likely to be elsewhere
_FLANK_WIDTHS = 0.75  # a contrast curve is steepest about this far from its peak
_DETAIL, _SURE, _IRREGULAR = 0.9, 0.99, 0.1  # probabilities


class Policy:
    """One frame's choice. Positions are in dioptres.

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
        self.climb = Climb.of(samples, belief.readings, now) if climbing else None
        self.local = (
            climbing and self.curve is not None and self._swept(self.limits, self.visits.positions)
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
    def scatter(self) -> float:
        """How far contrast strays from frame to frame, as a share."""
        last = list(self.belief.readings.values())[-3:]
        return math.hypot(
            self.belief.noise,
            max((math.hypot(1.5 * r.sigma, 2 * r.drift) for r in last), default=0),
        )

    def decide(self) -> Decision:
        """The next position, or a verdict."""
        belief = self.belief
        if self.climb:
            return self._climb(self.climb)
        if belief.phase_responds < 0.5 and belief.detail < _DETAIL:
            # Without optics a peak may be of any width, so a blank range is swept twice as finely.
            step = (
                self.step
                if self.now.profile.has_optics
                or not self._swept(self.limits, self.visits.positions)
                else self.step / 2
            )
            if next_stop(self.limits, self.seen, step) is None:
                return Decision(self.place, State.FAILED, failure=Failure.NO_DETAIL)
            stops = self._explore(), next_stop(self.limits, self.visits.positions, step), self.place
            return Decision(next(stop for stop in stops if stop is not None), State.SCANNING)
        state, failure = self._verdict()
        target = self.place
        if state is State.SCANNING:
            target = self._overdriven(
                self._probe_phase() if self.by_phase else self._probe_contrast()
            )
        evidence = Evidence.PHASE if self.by_phase else Evidence.CONTRAST
        return Decision(target, state, *self.estimate, failure=failure, evidence=evidence)

    def risk(self, tolerances: float) -> float:
        """The probability that this frame, or one in flight, is further than that from focus."""
        reach = tolerances * self.tolerance
        sharp = sharp_probability(
            self.marginal.joint, self.setup.grid, self.now.lens.path, BLEND, reach
        )
        before = self.now.lens.path[0, 0, self.belief.timing.argmax()]
        return 1 - sharp * (1 - self.belief.late * bool(abs(before - self.place) > reach))

    def _place(self) -> float:
        place, last = self.now.reachable(self.estimate[0]), self.now.lens.heading_for
        # A small change of estimate is not worth a move.
        return (
            last
            if abs(place - last) < self.tolerance / 5 and last == self.now.reachable(last)
            else place
        )

    def _verdict(self) -> tuple[State, Failure | None]:
        """It must rest on this frame too, and on a source that answers to the lens."""
        belief, tuning, scanning = self.belief, self.tuning, (State.SCANNING, None)
        sources = (
            (belief.phase_outlier, belief.phase_responds),
            (belief.contrast_outlier, belief.detail),
        )
        heard = any(
            outlier is not None and outlier < 0.5 and sure > _SURE for outlier, sure in sources
        )
        here = self.now.lens.path[0, 1, belief.timing.argmax()]
        if abs(here - self.place) > self.tolerance or not heard:
            return scanning
        far, near = self.marginal.below(np.add(self.limits, (-self.tolerance, self.tolerance)))
        if max(far, 1 - near) > tuning.lock_probability:
            verdict = self._at_limit(self.place, self.tolerance)
        elif (
            self.risk(2) < self._allowed_risk
            and self.risk(1)
            < 1 - tuning.lock_probability + self._allowed_risk - tuning.false_lock_probability
        ):
            verdict = State.FOCUSED, None
            if self._one_sided:
                verdict = self._at_limit(self.place, self.tolerance)
        else:
            return scanning
        return (
            scanning
            if self._contradicted or not self._swept(self._must_sweep, self.seen)
            else verdict
        )

    def _at_limit(self, place: float, tolerance: float) -> tuple[State, Failure | None]:
        """For contrast that rises right up to a limit. Without optics, that may yet be focus."""
        bands, profile = self.now.statistics.bands, self.now.profile
        at_end = min(abs(place - end) for end in profile.lens_range) < tolerance / 2
        crisp = (
            not profile.has_optics
            and bands is not None
            and looks_focused(bands, self.setup.subject, 2 * self.tuning.least_fineness)
        )
        if at_end and not self.by_phase and (crisp or not self.tuning.overrun_probability):
            return State.FOCUSED, None
        return State.FAILED, Failure.FAR_LIMIT if sum(
            self.limits
        ) > 2 * place else Failure.NEAR_LIMIT

    def _climb(self, climb: Climb) -> Decision:
        best, pending = self.now.reachable(climb.best), self.now.lens.pending
        target = climb.next_probe(pending, self.limits, self.step)
        verdict: tuple[State, Failure | None] = State.SCANNING, None
        if target is None and climb.confirmed and all(coming == best for coming in pending):
            inside = (
                self.limits[0] + climb.tolerance / 2
                < climb.best
                < self.limits[1] - climb.tolerance / 2
            )
            verdict = (
                (State.FOCUSED, None) if inside else self._at_limit(climb.best, climb.tolerance)
            )
        return Decision(
            best if target is None else target, verdict[0], climb.best, climb.tolerance / 2,
            failure=verdict[1], evidence=Evidence.CONTRAST,
        )  # fmt: skip

    @property
    def _one_sided(self) -> bool:
        """At a limit only one slope shows. It proves nothing by a source that has misled."""
        misled = self.setup.first_phase > 0 if self.by_phase else self.local
        at_limit = min(abs(self.place - limit) for limit in self.limits) < self.tolerance
        return misled and at_limit and self.now.profile.has_optics

    @property
    def _contradicted(self) -> bool:
        """Whether the picture is plainly blurred or was sharper elsewhere, unless phase is sure."""
        bands = self.now.statistics.bands
        if bands and not (self.by_phase or self.now.profile.has_optics) and bands.looks_blurred():
            return True
        sure = self.belief.phase_trust > 1 - self.tuning.false_lock_probability / 4
        return not sure and self.curve is not None and self.curve.beaten

    @cached_property
    def _allowed_risk(self) -> float:
        """Phase may be offset, which only contrast can tell. Looking longer seldom settles it."""
        belief, risk = self.belief, self.tuning.false_lock_probability
        if not self.by_phase:
            return risk
        untellable = belief.width > 1.1 * self.step and belief.phase[Phase.STUCK] < risk / 4
        share = 1.5 if untellable else 0.4 if self._sides(self.seen).all() else 0
        return max(risk, share * self.now.camera.offset_doubt)

    def _probe_phase(self) -> float:
        """Phase is surest in focus. While its offset is in doubt, contrast checks it."""
        if self.estimate[1] > 1.5 * self.step and (stop := self._explore()) is not None:
            return stop
        belief, sides = self.belief, self._sides(self.visits.positions)
        offset = belief.phase[Phase.OFFSET] > self._allowed_risk
        if offset and not sides.all() and (len(self.samples) > 1 or self.distance < self._reach):
            return self._flank(sides, self._reach)
        unproved = 1 - belief.phase_trust > self._allowed_risk or self._contradicted
        if not (self.settled and unproved and self.place == self.now.lens.heading_for):
            return self.place
        # Phase that may only be stuck shows it in a move too small to see.
        depths = self.now.statistics.depths
        slight = depths and not offset and belief.phase[Phase.STUCK] > (1 - belief.phase_trust) / 2
        return self._flank(
            sides, max(0.7 * self.tolerance, 3 * depths[0].sigma) if slight else self._reach
        )

    def _probe_contrast(self) -> float:
        planned, place = self.visits.positions, self.place
        if (
            self.estimate[1] < 2 * self._reach or not self.now.profile.has_optics
        ) and self._must_sweep:
            stop = next_stop(self._must_sweep, planned, self.step)
        else:
            stop = None
        if stop is not None or (not self.local and (stop := self._explore()) is not None):
            return stop
        known = np.where(self.visits.slips < self._reach / 3, planned, place)
        if not (sides := self._sides(known)).all():
            return self._flank(sides, self._reach)
        # The samples in flight will narrow the posterior, as if it were that much more tolerant.
        steady = np.where(self.visits.sigmas < self._reach / 2, planned, place)
        flanks, seen = (
            self._sides(steady, None, 1.7),
            self._sides(steady[: self.visits.seen], None, 1.7),
        )
        gain = math.sqrt(flanks.sum() / seen.sum()) if seen.all() else 3 if flanks.all() else 1
        edges = self.marginal.below(
            place + gain * self.tolerance * np.array([-1.9, -0.9, 0.9, 1.9])
        )
        likely = (
            edges[2] - edges[1] > self.tuning.lock_probability
            and 1 - edges[3] + edges[0] < self._allowed_risk
        )
        landed = np.abs(planned - place).min() < self._reach / 3
        beyond = abs(self.estimate[0] - place) > self.tolerance and self.visits.seen % 4
        return (
            place
            if likely or beyond or (flanks.all() and not landed)
            else self._flank(flanks, self._reach)
        )

    def _explore(self) -> float | None:
        """A likely place that no sample is close to."""
        return self.marginal.unseen(self.visits.positions, self.limits, self.step, _UNSEEN)

    @cached_property
    def _must_sweep(self) -> tuple[float, float] | None:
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
        if (
            subject.tiles is not None
            or stray_share(self.samples, (self.seen - self.place) / self._reach)
            > self.tuning.least_subject_share
        ):
            return {Prefer.NEAR: (self.place, near), Prefer.FAR: (far, self.place)}.get(
                now.settings.prefer, self.limits
            )
        return None

    def _swept(self, span: tuple[float, float] | None, visited: Floats) -> bool:
        return span is None or next_stop(span, visited, self.step) is None

    @cached_property
    def _reach(self) -> float:
        """How far from the peak its slopes are: further while samples find the top flat."""
        reach = max(_FLANK_WIDTHS * self.belief.width, 2 * self.tolerance)
        if self.by_phase:
            return min(reach, max(0.7 * self.step, 2 * self.tolerance))
        return min(
            max(reach, 0.9 * self.curve.plateau if self.curve else 0),
            max(1.1 * self.step, 2 * self.tolerance),
        )

    def _sides(self, visited: Floats, reach: float | None = None, most: float = 2.2) -> Floats:
        """How many visits lie on each slope. At a limit, both points are on the one slope."""
        reach, counts = reach or self._reach, np.zeros(2)
        for side, slope in enumerate(self._slopes(reach)):
            shares = (visited - self.place) / (slope - self.place + 1e-12)
            counts[side] = np.count_nonzero((shares > 0.5) & (shares < most))
        return counts

    def _slopes(self, reach: float) -> tuple[float, float]:
        (far, near), place = self.limits, self.place
        low = place - reach if place - far > reach / 4 else place + 0.5 * reach
        high = place + reach if near - place > reach / 4 else place - 0.5 * reach
        return self.now.reachable(low), self.now.reachable(high)

    def _flank(self, counts: Floats, reach: float) -> float:
        """The slope with fewer samples, or else the nearer one."""
        last = self.now.lens.heading_for
        return min(
            zip(counts, self._slopes(reach), strict=True),
            key=lambda side: (side[0], abs(side[1] - last)),
        )[1]

    def _overdriven(self, target: float) -> float:
        """A slow lens is sent past its target for a frame, so that it arrives in one."""
        start, timing = self.visits.next_start, self.belief.timing
        shares = lags(self.now.profile) + (0 if target == self.place else BLEND / 2)
        lag = float(shares[timing.argmax()] if timing[0] > 0.3 else timing @ shares)
        if lag * abs(target - start) < self.tolerance / 4 or self.estimate[1] > 2 * self.step:
            return target
        return self.now.reachable(start + (target - start) / (1 - lag))
