"""Where to send the lens, given the posterior: explore, sample both slopes of the peak, then land.

Commands in flight count as samples already taken, so the lens can move on every frame.
"""

import math
from functools import cached_property

import numpy as np

from afcore.control.climb import Climb
from afcore.control.curve import Curve, Visits
from afcore.control.decision import Decision, Evidence, Failure, State
from afcore.control.forecast import Outlook, Rivals
from afcore.control.marginal import Marginal, sharp_probability
from afcore.control.moment import Moment
from afcore.control.posterior import Belief
from afcore.control.readings import Sample
from afcore.control.regimes import Phase
from afcore.control.settings import Prefer
from afcore.control.setup import Setup
from afcore.control.subject import looks_focused, stray_share
from afcore.control.sweep import next_stop, sweep_step
from afcore.control.timing import BLEND, FRACTION, STEPPERS, lags
from afcore.frame import Floats

_PROBES = np.array([0, -1.5, 1.5, -3, 3, -5, 5, -8, 8, -13, 13])  # tolerances from the estimate
_TIMELY = 0.01
_UNSEEN = 0.15  # exploring goes on while the subject is this likely to be elsewhere
_FLANK_WIDTHS = 0.75  # a contrast curve is steepest about this far from its peak
_NEARLY_SURE = 1.5  # times the allowed risk: with no more than that to come, the lens lands
_TRAVEL_COST = 0.01  # for each tolerance between a probe and the estimate
_PATIENT_SAMPLES = 9  # after so many, a little more risk of a slightly soft frame is allowed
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
        timely = belief.timing[0] > _TIMELY  # a climb takes each frame's word for where the lens is
        self.climb = Climb.of(samples, belief.readings, now) if climbing and timely else None
        self.local = (
            climbing and self.curve is not None and self._swept(self.limits, self.visits.ends)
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
                if self.now.profile.has_optics or not self._swept(self.limits, self.visits.ends)
                else self.step / 2
            )
            if next_stop(self.limits, self.visits.ends[: self.visits.seen], step) is None:
                return Decision(self.place, State.FAILED, failure=Failure.NO_DETAIL)
            stops = self._explore(), next_stop(self.limits, self.visits.ends, step), self.place
            return Decision(next(stop for stop in stops if stop is not None), State.SCANNING)
        state, failure = self._verdict()
        target = self.place
        if state is State.SCANNING:
            target = self._probe()
        evidence = Evidence.PHASE if self.by_phase else Evidence.CONTRAST
        return Decision(target, state, *self.estimate, failure=failure, evidence=evidence)

    def risk(self, tolerances: float) -> float:
        """The probability that this frame, or one in flight, is further than that from focus."""
        reach = tolerances * self.tolerance
        path, before = self.now.lens.path, self.samples[-1].lens[0, 0]
        joint, late = self.marginal.joint, self.belief.late
        return 1 - sharp_probability(joint, late, self.setup.grid, path, before, BLEND, reach)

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
        # By contrast alone, a lens that trails its commands must have been here a frame earlier.
        frames = slice(0 if self._trailing and not self.by_phase else 1, 2)
        here = self.now.lens.path[0, frames, belief.timing.argmax()]
        if np.abs(here - self.place).max() > self.tolerance or not heard:
            return scanning
        far, near = self.marginal.below(np.add(self.limits, (-self.tolerance, self.tolerance)))
        if max(far, 1 - near) > tuning.lock_probability:
            verdict = self._at_limit(self.place, self.tolerance)
        elif self._phase_objects:
            return scanning
        elif self.risk(2) < self._allowed_risk and self.risk(1) < self._allowed_risks[0]:
            verdict = State.FOCUSED, None
            if self._one_sided:
                verdict = self._at_limit(self.place, self.tolerance)
        else:
            return scanning
        return (
            scanning
            if self._contradicted
            or self._unseen_slope(self.visits.seen)
            or not self._swept(self._must_sweep, self.visits.ends[: self.visits.seen])
            else verdict
        )

    @property
    def _trailing(self) -> bool:
        """Whether moves may run into the exposure, or have come late."""
        slow = self.belief.timing @ ((FRACTION > 0) | (lags(self.now.profile) > 0.1))
        return bool(slow > 0.2 or self.belief.lateness > 1.5 * self.tuning.late_probability)

    @property
    def _phase_objects(self) -> bool:
        """Whether this frame's own phase says that it is soft, as when a small move has stuck."""
        if not (self.by_phase and (reading := self.belief.phase_reading)):
            return False
        defocus, sigma = self.now.camera.defocus(reading.value, reading.sigma)
        return abs(defocus) > self.tolerance + sigma / 2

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
        return State.FAILED, self.now.limit_failure(place, -math.inf)

    def _climb(self, climb: Climb) -> Decision:
        best, pending = self.now.reachable(climb.best), self.now.lens.pending
        target = climb.next_probe(pending, self.limits, self.step)
        verdict: tuple[State, Failure | None] = State.SCANNING, None
        # If moves may run into the exposure, only a frame at rest confirms anything.
        rested = (
            self.belief.timing[0] > _IRREGULAR or self.samples[-2].told == self.samples[-1].told
        )
        if target is None and climb.confirmed and rested and all(x == best for x in pending):
            inside = 0 < climb.values.argmax() < climb.values.size - 1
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
        if sure or self.curve is None:
            return False
        # A subject beyond a limit is expected to have been sharper out there.
        beyond = all(x != self.now.reachable(x) for x in (self.curve.best, self.estimate[0]))
        return self.curve.beaten and not beyond

    @cached_property
    def _allowed_risk(self) -> float:
        """Phase may be offset, which only contrast can tell. Looking longer seldom settles it."""
        belief, risk = self.belief, self.tuning.false_lock_probability
        if not self.by_phase:
            return risk
        untellable = belief.width > 1.1 * self.step and belief.phase[Phase.STUCK] < risk / 4
        share = 1.5 if untellable else 0 if self._unseen_slope(self.visits.seen) else 0.4
        return max(risk, share * self.now.camera.offset_doubt)

    def _probe(self) -> float:
        """Where the most is to be learned, or `place` if the frames in flight should do."""
        place, tolerance = self.place, self.tolerance
        if not self.by_phase and (stop := self._sweep_stop()) is not None:
            return self._overdriven(stop)
        if not self.belief.sources:
            return place
        targets, doubts = self.forecast()
        # Where frames are dropped, a visit in flight may never be seen.
        dropping = (
            self.samples[-1].time_s - self.samples[0].time_s
            > len(self.samples) * self.now.lens.period_s
        )
        if side := self._unseen_slope(self.visits.seen if dropping else None):
            away = side * (targets - place)
            wanted = (away >= min(2.5 * tolerance, away.max())) & (away < 2.5 * self._reach)
            return float(targets[np.where(wanted, doubts, np.inf).argmin()])
        stuck = self.settled and self._contradicted and place == self.now.lens.heading_for
        if doubts[0] < _NEARLY_SURE and not stuck:
            return float(targets[0])
        costs = doubts * (1 + _TRAVEL_COST * np.abs(targets - place) / tolerance)
        costs[0] *= math.inf if stuck else 0.9
        return float(targets[costs.argmin()])

    def _sweep_stop(self) -> float | None:
        """Without phase: a place yet to be seen. A sweep waits until one peak has been located."""
        located = self.estimate[1] < self._reach / 2 and not self._unseen_slope(None)
        span = (
            self._must_sweep if located or self.local or not self.now.profile.has_optics else None
        )
        stop = next_stop(span, self.visits.ends, self.step) if span else None
        return self._explore() if stop is None and not self.local else stop

    def forecast(self) -> tuple[Floats, Floats]:
        """Some commands, the first of which lands, and the doubt that each would leave."""
        now, rivals = self.now, Rivals.of(self.marginal.joint, self.setup.grid)
        targets = np.concatenate([self.place + self.tolerance * _PROBES, rivals.positions[3::5]])
        targets = np.clip(targets, *self.limits)
        targets[0] = self._overdriven(self.place)
        frames = len(self.visits.positions) - self.visits.seen + 2
        paths = now.lens.paths(targets, frames, now.profile)
        times_s = [self.samples[-1].time_s + now.lens.period_s * (n + 1) for n in range(frames)]
        outlooks = [
            Outlook.of(source, paths, times_s, late=now.statistics.contrast_is_late)
            for source in self.belief.sources
        ]
        return targets, rivals.doubts(outlooks, self.limits, self.tolerance, self._allowed_risks)

    @property
    def _allowed_risks(self) -> tuple[float, float]:
        """Beyond one tolerance, and beyond two."""
        tuning, patience = self.tuning, min(max(len(self.samples) / _PATIENT_SAMPLES, 1), 3)
        more = self._allowed_risk - tuning.false_lock_probability
        return (1 - tuning.lock_probability) * patience + more, self._allowed_risk

    def _unseen_slope(self, visits: int | None) -> int:
        """The side of `place`, -1 or 1, on which the first so many visits have no sample; or 0.

        From one slope, only the model's shape and timing say where a peak of contrast is.
        """
        if self.belief.located or (self.by_phase and not self._checks_offset):
            return 0
        away, sigmas = self.visits.positions[:visits] - self.place, self.visits.sigmas[:visits]
        rested = (self.visits.slips[:visits] < self.tolerance / 2) & (abs(away) < 3 * self._reach)
        if self.by_phase:  # which shows where the lens is, even as it moves
            rested, sigmas = abs(away) < 3 * self._reach, 0 * sigmas
        heading = 1 if self.now.lens.heading_for > self.place else -1
        for side in (heading, -heading):
            room = side * (self.limits[side > 0] - self.place)
            least = min(1.5 * self.tolerance, room - self.tolerance / 2)
            seen = rested & (side * away - np.minimum(sigmas, room / 4) > least)
            if room > self.tolerance and not seen.any():
                return side
        return 0

    @property
    def _checks_offset(self) -> bool:
        """Whether phase may be offset, and contrast can tell."""
        doubted = self.now.camera.offset_doubt > self.tuning.false_lock_probability
        return doubted and self.belief.width <= 1.1 * self.step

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
        if not self.belief.located and (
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

    def _overdriven(self, target: float) -> float:
        """A slow lens is sent past its target for a frame, so that it arrives in one."""
        start, timing = self.visits.next_start, self.belief.timing
        shares = lags(self.now.profile)
        shares += 0 if target == self.place else FRACTION / 2 * (1 - shares)
        lag = float(shares[timing.argmax()] if timing[0] > 0.3 else timing @ shares)
        if lag * abs(target - start) < self.tolerance / 4 or self.estimate[1] > 2 * self.step:
            return target
        return self.now.reachable(start + (target - start) / (1 - lag))
