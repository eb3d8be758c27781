"""After a verdict: check it on every frame, follow the subject, and know when it is gone."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from afcore.control.decision import (
    Decision,
    Evidence,
    Failure,
    Mode,
    State,
    Tracking,
)
from afcore.control.depths import LEAST_TILES, Group, pick_subject, rivals
from afcore.control.moment import Moment
from afcore.control.timing import DELAY, FRACTION
from afcore.control.track import Track
from afcore.control.video.approach import Approach
from afcore.control.video.edges import without_blends
from afcore.control.video.pull import Pull
from afcore.control.video.refocus import ContrastFollower
from afcore.control.watch import ContrastWatch

_GONE_S = 0.12  # seeing something farther means that the subject has left, not been hidden
_CUT_PATIENCE = 0.55  # of a passer-by's, for what has filled the ROI all at once
_RETRY_S = 10.0
_DEAD_BAND = 0.4  # of the tolerance
_SLACK = 1.25  # tolerances: a lock that has been proved is kept a little longer than it is given


@dataclass
class Hold:
    """Only continuous mode moves the lens. Auto mode goes idle while its lock is in doubt."""

    held: Decision
    """The verdict, or the last decision that had evidence."""
    track: Track | None
    """None where neither phase nor a range can follow the subject."""
    watch: ContrastWatch
    unsettled_s: float = 0.0
    """How long the evidence has said that something is wrong."""
    rival_s: float = 0.0
    """How long a preferred object has shared the ROI with the subject."""
    unseen_s: float = 0.0
    age_s: float = 0.0
    noise_factor: float = 1.0
    """How much noisier readings have proved than their sigmas say, as a ratio of variances."""
    errors: list[float] = field(default_factory=list)
    """Of the last reading, if any."""
    wild: float | None = None
    """Where the last reading put the subject, if that was far from where it is held to be."""
    window_jumped: bool = False
    approach: Approach | None = None
    follower: ContrastFollower = field(default_factory=ContrastFollower)
    """Leads in continuous mode where there is no phase."""
    hidden_at_once: bool = False
    """Whether the subject went from one frame to the next, with no rival seen beforehand."""

    @property
    def seed(self) -> float | None:
        """Where the next search should look first."""
        return self.held.lens_position if self.held.state is State.FOCUSED else None

    def step(self, now: Moment, *, free: bool) -> Decision | None:
        """Take in a frame. None asks for a new search. The lens moves only if it is `free`."""
        statistics, seconds, profile = now.statistics, now.lens.elapsed_s, now.profile
        seen = statistics.phase is not None or statistics.contrast is not None
        self.age_s, self.unseen_s = self.age_s + seconds, 0.0 if seen else self.unseen_s + seconds
        filming, readings = free and now.settings.mode is Mode.CONTINUOUS, self._readings(now)
        if filming and now.tracking is Tracking.HIDDEN:
            return replace(self.held, state=State.SCANNING, failure=None)
        if filming and self._by_contrast(now):
            jumped = self.window_jumped and not self.watch.looks_as_sharp(statistics)
            self.window_jumped = False
            if self.held.failure:
                self.follower.proved, self.follower.restless = False, True
            decision = self.follower.step(now, self.held, new_subject=jumped)
            self.held = decision or self.held
            return decision
        steerable = (
            filming and bool(self.track and readings) and self.held.evidence is not Evidence.RANGE
        )
        if steerable and (self.window_jumped or self.approach):
            return self._approach(now, readings)
        if self.window_jumped and (self.track or not self.watch.looks_as_sharp(statistics)):
            return None if free else Decision(self.held.lens_position, State.IDLE)
        self.window_jumped = False
        if self.track and (self.track.moving or not self.hidden_at_once):  # a cut is not motion
            acceleration = profile.tuning.subject_acceleration_px / now.camera.blur_px_per_dioptre
            self.track.advance(seconds, acceleration, 0.05 * now.tolerance)
        if self.track and readings and not self._is_noise(now, self.track, readings):
            patience_s = self._follow(now, self.track, readings, free)
        else:
            patience_s = self._watch(now)
        if patience_s is None:
            self.unsettled_s = 0.0
            return self.held
        # Hold on through what may be a passer-by or a bad frame, but stop claiming focus.
        waited, self.unsettled_s = self.unsettled_s > 0, self.unsettled_s + seconds
        if free and waited and self.unsettled_s > patience_s:
            return self._approach(now, readings) if steerable and self.rival_s else None
        if self.held.state is State.FAILED:
            return self.held
        return replace(self.held, state=State.SCANNING if free else State.IDLE)

    def _by_contrast(self, now: Moment) -> bool:
        """Whether contrast is all that there is, and has shown some detail within the limits."""
        alone = self.track is None and now.statistics.phase is None and now.range is None
        failure = self.held.failure
        hopeful = failure is None or (failure is Failure.OUT_OF_FRAMES and self.watch.changed)
        return alone and hopeful and now.statistics.contrast is not None

    def _approach(self, now: Moment, readings: list[Group]) -> Decision | None:
        """Go to the preferred depth, or carry on going there."""
        if self.approach is None or self.window_jumped:
            new = _preferred(now, readings)
            self.approach = Approach(new.value, new.sigma, Pull(now.settings.pull_s))
        approach, position = self.approach, self.approach.step(now, readings)
        self.window_jumped, self.unsettled_s, self.rival_s, self.errors = False, 0.0, 0.0, []
        self.hidden_at_once = False
        self.held = Decision(
            position, State.SCANNING, approach.subject, approach.sigma, evidence=Evidence.PHASE
        )
        if approach.arrived:
            self.track, self.approach = Track.at(approach.subject, approach.sigma), None
            self.watch = ContrastWatch(self.watch.noise)
        return None if approach.lost else self.held

    def _readings(self, now: Moment) -> list[Group]:
        """The depths that the leading source shows, as lens positions."""
        if self.held.evidence is Evidence.RANGE:
            return [Group(*now.sure_range, LEAST_TILES, np.ones(1))] if now.sure_range else []
        position, sigma = now.lens_position()
        depths, phase = now.statistics.depths, now.statistics.phase
        if phase and now.settings.mode is Mode.CONTINUOUS:
            depths = without_blends(depths, phase, now.tolerance)
        found = [now.camera.defocus(depth.value, depth.sigma) for depth in depths]
        return [
            depth._replace(value=position + defocus, sigma=math.hypot(doubt, sigma))
            for depth, (defocus, doubt) in zip(depths, found, strict=True)
        ]

    def _is_noise(self, now: Moment, track: Track, readings: list[Group]) -> bool:
        """Whether phase has lost the subject in a picture that looks as it did.

        That is forgiven until two frames agree on where it is, or while only a few tiles answer.
        """
        best, last, self.wild = readings[0], self.wild, None
        weak = best.junk_probability(best.tiles.size) > 0.1
        for reading in readings[: 1 if weak else None]:
            margin = now.tolerance + 2 * min(reading.sigma, now.tolerance)
            if abs(reading.value - track.position()) < margin:
                return False
        self.wild = best.value
        if last is None:
            news = bool(self.unsettled_s or self.rival_s)
        else:
            news = abs(best.value - last) < 2 * now.tolerance
        change = now.profile.tuning.contrast_change
        return (weak or not news) and self.watch.looks_the_same(now.statistics, change)

    def _follow(self, now: Moment, track: Track, readings: list[Group], free: bool) -> float | None:
        """Returns how long to wait before a new search, or None if all is well."""
        tuning, tolerance, prefer = (
            now.profile.tuning,
            now.tolerance,
            now.settings.prefer,
        )
        inflation = math.sqrt(self.noise_factor)
        junk = tuning.outlier_probability / np.ptp(now.profile.lens_range)
        odds = [track.densities(r.value, r.sigma * inflation).sum() / junk for r in readings]
        best = max(range(len(odds)), key=lambda i: odds[i] * readings[i].support)
        reading, preferred = readings[best], _preferred(now, readings)
        # A stray tile is no proof that a still subject is there.
        stray = reading.support < LEAST_TILES and best > 0 and not track.moving
        order = [preferred, reading] if now.settings.weighted else [reading, preferred]
        displaced = (preferred if _tracked(now) else pick_subject(order, prefer)) is not reading
        outranked, filming = (
            odds[best] < 1 or stray or displaced,
            now.settings.mode is Mode.CONTINUOUS,
        )
        self.hidden_at_once = (
            filming and (odds[best] < 1 or stray) and (self.hidden_at_once or not self.rival_s)
        )

        self.rival_s = self.rival_s + now.lens.elapsed_s if outranked else 0.0
        if odds[best] < 1 or stray:
            crossing_s = tuning.crossing_s * (_CUT_PATIENCE if self.hidden_at_once else 1)
            return crossing_s if stray or preferred.value > track.position() else _GONE_S
        if free and self.rival_s > tuning.crossing_s:
            return 0.0
        self._gauge_noise(reading.value - track.position(), reading.sigma)
        track.update(reading.value, reading.sigma * inflation)

        subject, target = track.position(), self.held.lens_position
        if free and track.moving:
            latency = now.profile.latency_frames + np.dot(now.camera.timing, DELAY + FRACTION)
            target = now.reachable(track.position(latency * now.lens.period_s))
        elif free and abs(subject - target) > max(_DEAD_BAND * tolerance, 2 * track.sigma):
            target = now.reachable(subject)
        if track.moving or abs(target - self.held.lens_position) > tolerance:
            self.watch.restart()
        state, failure = State.FOCUSED, now.limit_failure(subject, _SLACK * tolerance)
        if failure:
            state = State.FAILED
        elif (
            min(
                now.lens_within(subject, _SLACK * tolerance),
                now.lens_within(reading.value, _SLACK * tolerance + 3 * reading.sigma * inflation),
            )
            < 0.75
            or track.sigma > 1.5 * tolerance
        ):
            state = State.SCANNING if free else State.IDLE
        self.held = Decision(
            target, state, subject, track.sigma, failure=failure, evidence=self.held.evidence
        )
        if state is not State.FOCUSED or track.moving:
            return None
        # The picture has the last word: against a range once it shows anything, and against phase
        # once it has gone soft.
        self.watch.observe(now.statistics, tuning.contrast_change)
        if self.held.evidence is Evidence.RANGE:
            bands = now.statistics.bands
            woke = now.statistics.depths or (
                self.watch.changed and not (bands and bands.looks_blank())
            )
            return tuning.crossing_s if woke else None
        return tuning.crossing_s if self.watch.softer else None

    def _gauge_noise(self, error: float, sigma: float) -> None:
        """Noise makes errors jump about from frame to frame, which motion does not."""
        for last in self.errors:
            ratio = min((error - last) ** 2 / 2 / sigma**2, 9 * self.noise_factor)
            self.noise_factor = max(1.0, self.noise_factor + 0.08 * (ratio - self.noise_factor))
        self.errors = [error]

    def _watch(self, now: Moment) -> float | None:
        """As `_follow`, where only a picture that looks as it did can vouch for the verdict."""
        statistics, tuning, failure = now.statistics, now.profile.tuning, self.held.failure
        # Without pixels, a subject that arrives far from focus changes nothing that we can see.
        unseeing = failure is Failure.NO_DETAIL and statistics.bands is None
        if (unseeing or failure is Failure.OUT_OF_FRAMES) and self.age_s > _RETRY_S:
            return 0.0
        if self.held.evidence is Evidence.RANGE:
            return tuning.crossing_s
        if failure is Failure.NO_DETAIL and now.sure_range:
            return 0.0
        if (
            self.unseen_s
        ):  # statistics often skip frames, but a verdict cannot outlive them for long
            return tuning.crossing_s if self.unseen_s > tuning.crossing_s else None
        if statistics.contrast is None:
            return tuning.crossing_s if self.track or statistics.depths else None
        if now.lens_within(self.held.lens_position, now.tolerance) < 0.9:
            return None
        unproved = self.track is not None and not self.watch.frames
        if not unproved:
            self.watch.observe(statistics, tuning.contrast_change)
        return tuning.crossing_s if unproved or self.watch.changed else None


def _tracked(now: Moment) -> bool:
    return now.tracking is Tracking.FOLLOWING and now.tracked_depth is not None


def _preferred(now: Moment, readings: list[Group]) -> Group:
    if _tracked(now):
        return min(readings, key=lambda each: abs(each.value - (now.tracked_depth or 0.0)))
    candidates = rivals(readings, now.profile.tuning.least_subject_share, now.tolerance)
    return pick_subject(candidates, now.settings.prefer)
