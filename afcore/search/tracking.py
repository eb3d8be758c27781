"""Continuous mode between searches: follow the subject, hold still, and know when it is gone."""

from dataclasses import dataclass, field

import numpy as np

from afcore.control.decision import Failure, State
from afcore.measure.contrast import Bands
from afcore.search.contrast_watch import ContrastWatch
from afcore.search.groups import LEAST_TILES, Group, pick_subject
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.phase_trust import PhaseTrust
from afcore.search.ranging import Ranging
from afcore.search.subject_filter import SubjectFilter
from afcore.search.view import View

_GONE_S = 0.12  # seeing something farther means that the subject has left, not been hidden
_RETRY_S = 10.0
_AS_SHARP, _BLURRED = 0.65, 0.4  # of the fineness at the verdict
_DEAD_BAND = 0.4  # of the tolerance
_RANGE_JUMP = 4.0  # tolerances from one reading to the next: more is another object


@dataclass
class Tracking:
    """What follows a verdict in continuous mode."""

    held: Outcome
    """The verdict, or the last outcome that had evidence."""
    by_phase: bool
    watch: ContrastWatch = field(default_factory=ContrastWatch)
    unsettled_s: float = 0.0
    """How long the evidence has said that something is wrong."""
    rival_s: float = 0.0
    """How long a preferred object has shared the window with the subject."""
    age_s: float = 0.0
    evidence_at_s: float = 0.0
    noise_factor: float = 1.0
    """How much noisier readings have proved than their sigmas say, as a ratio of variances."""
    last_error: float | None = None
    fineness: float | None = None
    """How fine the window's detail looked while it was held in focus by contrast."""
    window_jumped: bool = False
    by_range: bool = False

    @property
    def seed(self) -> float | None:
        """Where the next search should look first."""
        return self.held.target if self.held.state is State.FOCUSED else None

    def step(
        self, view: View, subject: SubjectFilter, trust: PhaseTrust, ranging: Ranging
    ) -> Outcome | None:
        """Take in a frame. None asks for a new search."""
        self.age_s += view.lens.elapsed_s
        if view.has_phase or view.contrast is not None:
            self.evidence_at_s = self.age_s
        if self.window_jumped:
            self.window_jumped, self.watch = False, ContrastWatch()
            # Without phase, only a new window that looks as sharp as the old can be left alone.
            if (
                self.by_phase
                or not self.fineness
                or _fineness(view, -1) < _AS_SHARP * self.fineness
            ):
                return None
        if self.by_range:
            return self._follow_range(view, ranging)
        if self.held.failure is Failure.NO_DETAIL and ranging.sure(view):
            return None
        if self.by_phase and view.groups:
            return self._track(view, subject, trust)
        return self._watch(view)

    def _track(self, view: View, subject: SubjectFilter, trust: PhaseTrust) -> Outcome | None:
        lens, profile, tolerance = view.lens, view.profile, view.tolerance
        groups = [g._replace(sigma=g.sigma * self.noise_factor**0.5) for g in view.groups]
        odds = [subject.plausibility(group, lens, profile) for group in groups]
        best = max(range(len(odds)), key=lambda i: odds[i] * groups[i].support)
        reading = view.groups[best]
        preferred = pick_subject(view.candidates, view.settings.prefer, subject.sign)
        before = subject.belief()
        crossing_s = profile.tuning.crossing_s
        # A stray tile is no proof that a still subject is there.
        stray = (
            reading.support < LEAST_TILES and reading is not view.groups[0] and not before.moving
        )
        if odds[best] < 1 or stray:
            self.rival_s += lens.elapsed_s
            nearer = preferred.value / subject.gain > before.position - lens.position
            return self._wait(view, crossing_s if nearer or stray else _GONE_S)

        outranked = pick_subject([reading, preferred], view.settings.prefer, subject.sign)
        self.rival_s = 0.0 if outranked is reading else self.rival_s + lens.elapsed_s
        if self.rival_s > crossing_s:
            return None
        self._gauge_noise(
            reading, lens.position + reading.value / subject.gain - before.position, subject.gain
        )
        subject.update(groups[best], lens)

        now, target = subject.belief(), self.held.target
        if now.moving:
            target = subject.belief(view.latency_s).position
        elif abs(now.position - target) > max(_DEAD_BAND * tolerance, 2 * now.sigma):
            target = now.position
        target = view.reachable(target)
        if now.moving or abs(target - self.held.target) > tolerance:
            self.watch = ContrastWatch()

        outcome = Outcome(target, State.FOCUSED, now.position, now.sigma)
        if abs(now.position - view.reachable(now.position)) > 1.25 * tolerance:
            outcome = outcome._replace(
                state=State.FAILED, failure=limit_failure(target, view.limits)
            )
        elif abs(now.position - lens.position) > 1.25 * tolerance or now.sigma > 1.5 * tolerance:
            outcome = outcome._replace(state=State.SCANNING)
        self.held = outcome
        if outcome.state is State.FOCUSED and not now.moving:
            self.watch.changed(view)
            if trust.looks_soft(view, reading.tiles):
                return self._wait(view, crossing_s)
        self.unsettled_s = 0.0
        return outcome

    def _follow_range(self, view: View, ranging: Ranging) -> Outcome | None:
        """For as long as the picture has nothing better to say."""
        crossing_s, bands = view.profile.tuning.crossing_s, view.contrast
        blank = isinstance(bands, Bands) and bands.looks_blank()
        woke = view.groups or (self.watch.changed(view) and not blank)
        outcome = ranging.propose(view) if ranging.sure(view) else None
        if outcome is None or woke:
            return self._wait(view, crossing_s)
        step = outcome.target - self.held.target
        if abs(step) > _RANGE_JUMP * view.tolerance:
            return self._wait(view, crossing_s if step > 0 else _GONE_S)
        self.held, self.unsettled_s = outcome, 0.0
        return outcome

    def _gauge_noise(self, reading: Group, error: float, gain: float) -> None:
        """Noise makes errors jump about from frame to frame, which motion does not."""
        if self.last_error is not None:
            ratio = (error - self.last_error) ** 2 / 2 / (reading.sigma / gain) ** 2
            change = min(ratio, 9 * self.noise_factor) - self.noise_factor
            self.noise_factor = max(1.0, self.noise_factor + 0.08 * change)
        self.last_error = error

    def _watch(self, view: View) -> Outcome | None:
        crossing_s = view.profile.tuning.crossing_s
        # Without pixels, a subject that arrives far from focus changes nothing that we can see.
        unseeing = self.held.failure is Failure.NO_DETAIL and view.frame.shape is None
        if (unseeing or self.held.failure is Failure.OUT_OF_FRAMES) and self.age_s > _RETRY_S:
            return None
        if view.contrast is None and not view.has_phase:
            # Statistics often skip frames, but a verdict cannot outlive them for long.
            stale = self.age_s - self.evidence_at_s > crossing_s
            return self._wait(view, crossing_s) if stale else self.held
        if self.by_phase:
            # Phase has fallen silent. Only a picture that looks as it did still vouches for focus.
            if view.contrast is None or self.watch.reference is None or self.watch.changed(view):
                return self._wait(view, crossing_s)
        elif not view.lens.stays_within(self.held.target, 1e-9 + view.tolerance / 10):
            return self.held
        elif self.watch.changed(view) or (view.contrast is None and view.groups):
            return self._wait(view, crossing_s)
        elif self.fineness and 0 < _fineness(view, 3) < _BLURRED * self.fineness:
            return self._wait(view, crossing_s)  # all there is to go by while the window drifts
        elif self.fineness is None and self.held.state is State.FOCUSED:
            self.fineness = _fineness(view, -1)
        self.unsettled_s = 0.0
        return self.held

    def _wait(self, view: View, patience_s: float) -> Outcome | None:
        """Hold on through what may be a passer-by or a bad frame, but stop claiming focus."""
        first = self.unsettled_s == 0
        self.unsettled_s += view.lens.elapsed_s
        if self.unsettled_s > patience_s and not first:
            return None
        if self.held.state is State.FAILED:
            return self.held
        return self.held._replace(state=State.SCANNING)


def _fineness(view: View, sigmas: float) -> float:
    """The window's fineness plus so many of its standard errors; 0 without pixels."""
    if not isinstance(bands := view.contrast, Bands):
        return 0.0
    fineness, error = bands.fineness(np.ones(bands.noise.size))
    return max(fineness + sigmas * error, 0.0)
