"""Finding focus: by phase while it makes sense, and by contrast when it is absent or in doubt."""

import math
from dataclasses import dataclass, field

import numpy as np

from afcore.decision import Failure, State
from afcore.search.contrast_search import ContrastSearch
from afcore.search.groups import Group, pick_subject
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.phase_trust import PhaseTrust
from afcore.search.subject_filter import SubjectFilter
from afcore.search.sweep import next_sweep_point, sweep_step
from afcore.search.view import View

_MOST_STRIKES = 3
_MOST_SILENT_FRAMES = 2
_LOCK_CHANCE = 0.9
_PHASE_ROUND_TRIPS = 5


@dataclass
class Acquisition:
    """One search, from trigger to verdict."""

    max_frames: int
    contrast: ContrastSearch = field(default_factory=ContrastSearch)
    frames: int = 0
    phase_frames: int = 0
    """Frames on which phase has led."""
    silent_frames: int = 0
    """Frames since the last reading that should have had one."""
    streak: int = 0
    """Readings in a row that agree."""
    read_at: float = 0.0
    """The lens position of the last reading."""
    strikes: int = 0
    """Times that phase has contradicted itself, or led nowhere."""
    doubted: float | None = None
    """The position that phase locked on, while contrast checks it."""
    phase_stands: bool = False
    """Contrast could not check phase, so its word is taken."""
    visited: list[float] = field(default_factory=list)
    by_phase: bool = False
    depth_spread: float = 0.0
    """From the nearest to the farthest depth on the last frame with phase."""
    awaits_rival: bool = False

    def step(self, view: View, subject: SubjectFilter, trust: PhaseTrust) -> Outcome:
        """Take in a frame."""
        self.frames += 1
        self.contrast.observe(view)
        reading = self._read_phase(view, subject)
        if view.has_phase:
            self.visited.append(view.lens.position)

        outcome = self._follow_phase(view, subject, reading, trust)
        self.by_phase = outcome is not None
        if outcome is None and self.contrast.curve.positions:
            outcome = self._follow_contrast(view, trust)
        outcome = outcome or self._look_for_phase(view)
        if outcome.state is State.SCANNING and self.frames >= self.max_frames:
            best = view.lens.resting if outcome.subject is None else outcome.subject
            return outcome._replace(target=best, state=State.FAILED, failure=Failure.OUT_OF_FRAMES)
        return outcome

    def _pick(self, view: View, subject: SubjectFilter) -> Group:
        """The preferred depth, unless it is a lesser one that the frame before did not show."""
        candidates = view.candidates
        values = [group.value for group in candidates]
        spread, before = max(values) - min(values), self.depth_spread
        self.depth_spread = spread
        preferred = pick_subject(candidates, view.settings.prefer, subject.sign)
        repeats = abs(spread - before) < 0.3 * spread + view.tolerance
        lesser = subject.started and preferred is not candidates[0] and not repeats
        self.awaits_rival = lesser and before == 0
        return candidates[0] if lesser else preferred

    def _read_phase(self, view: View, subject: SubjectFilter) -> Group | None:
        lens, profile = view.lens, view.profile
        if not view.candidates:
            self.streak *= not view.has_phase
            return None
        reading = self._pick(view, subject)
        if (
            subject.started
            and subject.plausibility(reading.value, reading.sigma, lens, profile) > 1
        ):
            subject.update(reading.value, reading.sigma, lens)
            self.streak += 1
        else:
            # Among several depths, turning to another is no fault of the phase.
            self.strikes += subject.started and len(view.candidates) == 1
            subject.start(reading.value, reading.sigma, lens, profile)
            self.streak = 1
        self.silent_frames, self.read_at = 0, lens.position
        return reading

    def _follow_phase(
        self, view: View, subject: SubjectFilter, reading: Group | None, trust: PhaseTrust
    ) -> Outcome | None:
        """None hands the frame to contrast."""
        lens, tolerance = view.lens, view.tolerance
        has_contrast = bool(self.contrast.curve.positions) and not self.phase_stands
        patience = _PHASE_ROUND_TRIPS * view.profile.latency_frames + 6
        worn_out = self.strikes >= _MOST_STRIKES or self.phase_frames > patience
        if not subject.started or (has_contrast and (worn_out or self.doubted is not None)):
            return None
        now = subject.belief()
        target = view.reachable(subject.belief(view.latency_s).position)
        # One reading leads only if phase has a clean record and the lens can reach its subject.
        suspect = self.strikes or abs(now.position - target) > 1.5 * now.sigma + tolerance
        if has_contrast and suspect and not self.by_phase and self.streak < 2:
            return None
        outcome = Outcome(target, State.SCANNING, now.position, now.sigma)
        self.phase_frames += 1
        arrived = abs(view.reachable(now.position) - lens.position) < tolerance
        if reading is None:
            # Phase only gets easier toward focus, so its silence there is telling.
            closer = abs(now.position - lens.position) < abs(now.position - self.read_at) / 2
            self.silent_frames += (arrived or closer) and view.has_phase
            if self.silent_frames < _MOST_SILENT_FRAMES + (now.sigma < tolerance):
                return outcome
            self.strikes += 1
            self.contrast.seed = target
            subject.forget_subject()
            return None

        if arrived and abs(now.position - view.reachable(now.position)) > tolerance + 2 * now.sigma:
            if has_contrast:
                self._doubt(view, target, reading)
                return None
            return outcome._replace(state=State.FAILED, failure=limit_failure(target, view.limits))
        own_error = abs(reading.value / subject.gain) - 2 * reading.sigma / abs(subject.gain)
        sharp = chance_sharp(
            now.position - lens.position, math.hypot(now.sigma, lens.sigma), 0.9 * tolerance
        )
        at_limit = target in view.limits and now.sigma < tolerance / 3
        sharp_enough = sharp > (0.5 if at_limit else _LOCK_CHANCE) and own_error < tolerance
        if self.awaits_rival or not (
            sharp_enough
            and (
                now.moving
                or lens.stays_within(now.position, 0.6 * tolerance)
                or (at_limit and lens.stays_within(target, 0.3 * tolerance))
            )
        ):
            return outcome
        if (
            has_contrast
            and not now.moving
            and trust.doubts(view, self.contrast.curve, reading.tiles)
        ):
            self._doubt(view, target, reading)
            return None
        subject.keep_gain(view.profile)
        return outcome._replace(state=State.FOCUSED)

    def _doubt(self, view: View, position: float, reading: Group) -> None:
        """Have contrast check a position that phase has settled on."""
        self.doubted = position
        if view.frame.image is None and view.frame.left is not None:
            self.contrast = ContrastSearch(one_view=True)
            self.contrast.observe(view)
        self.contrast.seed = position
        self.contrast.tiles = reading.tiles if len(view.candidates) > 1 else None

    def _follow_contrast(self, view: View, trust: PhaseTrust) -> Outcome:
        outcome = self.contrast.propose(view)
        if outcome.state is State.FOCUSED and (
            self.doubted is not None or self.strikes >= _MOST_STRIKES
        ):
            agreed = (
                self.doubted is not None
                and abs(outcome.target - self.doubted) < 1.5 * view.tolerance
            )
            trust.learn(view, agreed, self.contrast.tiles)
        if outcome.failure is Failure.NO_DETAIL and self.doubted is not None and view.candidates:
            self.phase_stands = True
            return Outcome(self.doubted)
        return outcome

    def _look_for_phase(self, view: View) -> Outcome:
        """With no contrast to go by, sweep: phase that blur has erased returns nearer focus."""
        lens, step = view.lens, sweep_step(view)
        if not self.visited:
            return Outcome(lens.resting if lens.target is None else lens.target)
        if next_sweep_point(view.limits, np.array(self.visited), step) is None:
            return Outcome(lens.resting, State.FAILED, failure=Failure.NO_DETAIL)
        planned = np.array(self.visited + lens.pending)
        if self.contrast.seed is not None and self.frames == 1:
            return Outcome(self.contrast.seed)
        point = next_sweep_point(view.limits, planned, step)
        return Outcome(planned[-1] if point is None else point)


def chance_sharp(defocus: float, sigma: float, tolerance: float) -> float:
    """The chance that a defocus, known to `sigma`, is within `tolerance`."""
    scale = sigma * math.sqrt(2) + 1e-12
    return (math.erf((tolerance - defocus) / scale) + math.erf((tolerance + defocus) / scale)) / 2
