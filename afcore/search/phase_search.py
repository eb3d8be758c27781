"""PDAF: steer for where the filter puts the subject, and lock once a frame shows it sharp."""

import math
from dataclasses import dataclass

from afcore.control.decision import State
from afcore.search.groups import Group, pick_subject
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.subject_filter import Belief, SubjectFilter
from afcore.search.view import View

_MOST_STRIKES = 3
_MOST_SILENT_FRAMES = 2
_MOST_EARNED_FRAMES = 4
_LOCK_CHANCE, _SURER_CHANCE = 0.9, 0.97
_SURER_TRIES = range(4, 16)  # after which a faint subject would never lock
_PATIENCE_ROUND_TRIPS = 8


@dataclass
class PhaseSearch:
    """One search by phase, and the record of how well phase has behaved in it."""

    led_frames: int = 0
    streak: int = 0
    """Readings in a row that agree."""
    fitting: int = 0
    """Readings that the filter foresaw, since it last started."""
    strikes: int = 0
    """Times that phase has contradicted itself, or led nowhere."""
    silent_frames: int = 0
    """Frames since the last reading that should have had one."""
    read_at: float = 0.0
    """The lens position of the last reading."""
    depth_spread: float = 0.0
    """From the nearest to the farthest depth at the last reading."""
    awaits_rival: bool = False
    """A preferred object has just shown, and the next frame will say if it is real."""

    @property
    def discredited(self) -> bool:
        """Whether phase has gone wrong too often to lead."""
        return self.strikes >= _MOST_STRIKES

    def worn_out(self, view: View) -> bool:
        """Whether phase has had its chance."""
        patience = _PATIENCE_ROUND_TRIPS * view.profile.latency_frames
        # Faint phase that has never contradicted itself is only slow, and contrast would be slower.
        patience = max(patience, 16) * (1 if self.strikes else 2)
        return self.discredited or self.led_frames > patience

    def observe(self, view: View, subject: SubjectFilter) -> Group | None:
        """Take this frame's reading of the subject, if it has one."""
        lens, profile = view.lens, view.profile
        if not view.candidates:
            self.streak = 0 if view.has_phase else self.streak
            return None
        reading = self._pick(view, subject)
        if subject.started and subject.plausibility(reading, lens, profile) > 1:
            subject.update(reading, lens)
            self.fitting += 1
            self.streak += 1
        else:
            # Among several depths, turning to another is no fault of the phase.
            self.strikes += subject.started and len(view.candidates) == 1
            turning = subject.started and len(view.candidates) > 1
            subject.start(reading, lens, profile, subject.sign if turning else 0)
            self.fitting = 0
            self.streak = 1
        self.silent_frames, self.read_at = 0, lens.position
        return reading

    def _pick(self, view: View, subject: SubjectFilter) -> Group:
        """The preferred depth, unless it is a lesser one that the frame before did not show."""
        values = [group.value for group in view.candidates]
        before, self.depth_spread = self.depth_spread, max(values) - min(values)
        repeats = abs(self.depth_spread - before) < 0.3 * self.depth_spread + view.tolerance
        largest = view.candidates[0]
        preferred = pick_subject(view.candidates, view.settings.prefer, subject.sign)
        unconfirmed = subject.started and preferred is not largest and not repeats
        self.awaits_rival = unconfirmed and before == 0
        return largest if unconfirmed else preferred

    def credible(self, view: View, subject: SubjectFilter) -> bool:
        """One reading may lead only if phase has a clean record and its subject is in reach."""
        now = subject.belief()
        reachable = (
            abs(now.position - view.reachable(now.position)) < 1.5 * now.sigma + view.tolerance
        )
        return self.streak >= 2 or (reachable and not self.strikes)

    def propose(self, view: View, subject: SubjectFilter, reading: Group | None) -> Outcome | None:
        """Where to go, or a verdict. None if phase is silent where it should be clearest."""
        lens, tolerance, now = view.lens, view.tolerance, subject.belief()
        target = view.reachable(subject.belief(view.latency_s).position)
        outcome = Outcome(target, State.SCANNING, now.position, now.sigma)
        self.led_frames += 1
        place = view.reachable(now.position)
        arrived = abs(place - lens.position) < tolerance

        if reading is None:
            closer = abs(now.position - lens.position) < abs(now.position - self.read_at) / 2
            self.silent_frames += (arrived or closer) and view.has_phase
            # Faint phase comes and goes, so each reading that fitted earns it another frame.
            if self.silent_frames < _MOST_SILENT_FRAMES + min(self.fitting, _MOST_EARNED_FRAMES):
                return outcome
            self.strikes += 1
            subject.forget_subject()
            return None
        if arrived and abs(now.position - place) > tolerance + 2 * now.sigma:
            return outcome._replace(state=State.FAILED, failure=limit_failure(place, view.limits))
        # The filter alone is hope: this frame's own reading must agree.
        read_sharp = abs(reading.value) - 2 * reading.sigma < tolerance * abs(subject.gain)
        if (
            read_sharp
            and not self.awaits_rival
            and _chance_sharp(view, now) > self._lock_chance(view)
        ):
            return outcome._replace(state=State.FOCUSED)
        return outcome

    def _lock_chance(self, view: View) -> float:
        """Trying again and again would in the end lock by luck, so later tries must be surer."""
        tries = self.led_frames - 2 * view.profile.latency_frames
        return _SURER_CHANCE if tries in _SURER_TRIES else _LOCK_CHANCE


def _chance_sharp(view: View, subject: Belief) -> float:
    """The chance that this frame is sharp, and the commands in flight will leave it so."""
    lens, tolerance = view.lens, view.tolerance
    defocus, place = subject.position - lens.position, view.reachable(subject.position)
    if place != subject.position and lens.stays_within(place, 0.3 * tolerance):
        return float(abs(defocus) < tolerance and subject.sigma < tolerance / 3)  # none is nearer
    scale = math.hypot(subject.sigma, lens.sigma) * math.sqrt(2)
    chance = sum(math.erf((0.9 * tolerance + side * defocus) / scale) for side in (-1, 1)) / 2
    steady = subject.moving or lens.stays_within(subject.position, 0.6 * tolerance)
    return chance if steady else 0.0
