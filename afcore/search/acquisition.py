"""Finding focus: by phase while it makes sense, and by contrast when it is absent or in doubt.

An outside range says where to look first, and has the last word only if the picture has none.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from afcore.control.decision import Failure, State
from afcore.search.contrast_search import ContrastSearch
from afcore.search.groups import Group
from afcore.search.outcome import Outcome
from afcore.search.phase_search import PhaseSearch
from afcore.search.phase_trust import PhaseTrust
from afcore.search.ranging import Ranging
from afcore.search.subject_filter import SubjectFilter
from afcore.search.sweep import next_sweep_point, sweep_step
from afcore.search.view import View

_LONG_CHECK = 8  # samples: contrast that has no verdict by then is faint
_INFINITY_DOUBT = 2.0  # tolerances: how far a unit's dioptres may be from the ranger's


@dataclass
class Acquisition:
    """One search, from trigger to verdict. All evidence is gathered on every frame."""

    max_frames: int
    contrast: ContrastSearch = field(default_factory=ContrastSearch)
    phase: PhaseSearch = field(default_factory=PhaseSearch)
    frames: int = 0
    began_at: float = 0.0
    by_phase: bool = False
    """Whether phase gave, or agreed with, the last outcome."""
    doubted: float | None = None
    """The position that phase settled on, while contrast checks it."""
    unchecked: bool = False
    """Contrast is too faint to improve on phase, whose word is therefore taken."""
    visited: list[float] = field(default_factory=list)
    """Where phase has been looked for."""
    by_range: bool = False
    """Whether the range gave the last outcome."""
    past_range: bool = False
    """The lens has been to the range, and the picture is to judge from there."""
    blank: bool = False
    """The picture has been searched, and has no detail anywhere."""

    def step(
        self, view: View, subject: SubjectFilter, trust: PhaseTrust, ranging: Ranging
    ) -> Outcome:
        """Take in a frame."""
        self.began_at = self.began_at if self.frames else view.lens.resting
        self.frames += 1
        self.contrast.observe(view)
        started = subject.started
        reading = self.phase.observe(view, subject)
        if reading and not started and (position := ranging.position) is not None:
            sigma = math.hypot(ranging.sigma, _INFINITY_DOUBT * view.tolerance)
            subject.locate(position, sigma, view.profile)
        if view.has_phase:
            self.visited.append(view.lens.position)

        outcome = self._follow_phase(view, subject, reading, trust)
        self.by_phase = outcome is not None
        outcome = outcome or self._follow_range(view, ranging)
        self.by_range = outcome is not None and not self.by_phase
        if outcome is None and self.contrast.curve.positions:
            outcome = self._follow_contrast(view, subject, trust)
        outcome = outcome or self._look_for_phase(view)
        if outcome.state is State.FOCUSED and not self.by_range and len(view.candidates) < 2:
            ranging.learn(view, outcome.target)
        if outcome.failure is Failure.NO_DETAIL:
            self.blank = True
            best = view.reachable(self.began_at if ranging.position is None else ranging.position)
            outcome = Outcome(best) if ranging.sure(view) else outcome._replace(target=best)
        if outcome.state is State.SCANNING and self.frames >= self.max_frames:
            best = view.reachable(self.began_at if outcome.subject is None else outcome.subject)
            return outcome._replace(target=best, state=State.FAILED, failure=Failure.OUT_OF_FRAMES)
        return outcome

    def _follow_phase(
        self, view: View, subject: SubjectFilter, reading: Group | None, trust: PhaseTrust
    ) -> Outcome | None:
        """None hands the frame to contrast."""
        if not subject.started:
            return None
        has_contrast = bool(self.contrast.curve.positions) and not self.unchecked
        if has_contrast:
            may_lead = self.by_phase or self.phase.credible(view, subject)
            if self.doubted is not None or self.phase.worn_out(view) or not may_lead:
                return None
        belief = subject.belief()
        outcome = self.phase.propose(view, subject, reading)
        if outcome is None:
            self.contrast.seed = view.reachable(belief.position)
        if outcome is None or reading is None or outcome.state is State.SCANNING:
            return outcome

        # A bracket cannot judge a subject that moves, and wrong phase does not move like one.
        checkable = has_contrast and not belief.moving
        failed = outcome.state is State.FAILED
        if checkable and (failed or trust.doubts(view, self.contrast.curve, reading.tiles)):
            self._doubt(view, outcome.target, reading)
            return None
        if not failed:
            subject.keep_gain(view.profile)
        return outcome

    def _follow_range(self, view: View, ranging: Ranging) -> Outcome | None:
        """None hands the frame to contrast."""
        if not self.blank and (self.past_range or self.doubted is not None):
            return None
        outcome = ranging.propose(view, strictly=True)
        if outcome is None or outcome.state is State.SCANNING:
            return outcome
        if ranging.sure(view) and (self.blank or self.contrast.curve.ends_blank):
            return outcome
        self.past_range, self.contrast.seed = True, outcome.target
        return None

    def _doubt(self, view: View, position: float, reading: Group) -> None:
        """Have contrast check a position that phase has settled on."""
        self.doubted = position
        if view.frame.image is None and view.frame.left is not None:
            self.contrast = ContrastSearch(one_view=True)
            self.contrast.observe(view)
        self.contrast.seed = position
        self.contrast.tiles = reading.tiles if len(view.candidates) > 1 else None

    def _follow_contrast(self, view: View, subject: SubjectFilter, trust: PhaseTrust) -> Outcome:
        outcome, doubted = self.contrast.propose(view), self.doubted
        if outcome.state is State.SCANNING:
            if (
                doubted is not None
                and not trust.refuted
                and self._bears_out(view, outcome, subject)
            ):
                self.unchecked = True
                return Outcome(view.reachable(subject.belief().position))
            return outcome
        if doubted is not None and outcome.failure is Failure.NO_DETAIL and view.candidates:
            self.unchecked = True
            return Outcome(doubted)
        self.by_phase = doubted is not None and abs(outcome.target - doubted) < 1.5 * view.tolerance
        if outcome.state is State.FOCUSED and (doubted is not None or self.phase.discredited):
            trust.learn(view, self.by_phase, self.contrast.tiles)
        return outcome

    def _bears_out(self, view: View, found: Outcome, subject: SubjectFilter) -> bool:
        """Whether contrast, too faint for its own verdict, puts the subject where phase does."""
        if (
            found.subject is None
            or found.sigma is None
            or not subject.started
            or self.phase.strikes
        ):
            return False
        apart = abs(found.subject - subject.belief().position)
        looked = len(self.contrast.curve.positions) >= _LONG_CHECK
        return looked and max(apart, found.sigma) < 2 * view.tolerance

    def _look_for_phase(self, view: View) -> Outcome:
        """With no contrast to go by, sweep: phase that blur has erased returns nearer focus."""
        lens, step = view.lens, sweep_step(view)
        if not self.visited:
            return Outcome(lens.resting if lens.target is None else lens.target)
        if self.contrast.seed is not None and len(self.visited) == 1:
            return Outcome(self.contrast.seed)
        if next_sweep_point(view.limits, np.array(self.visited), step) is None:
            return Outcome(lens.resting, State.FAILED, failure=Failure.NO_DETAIL)
        planned = np.array(self.visited + lens.pending)
        point = next_sweep_point(view.limits, planned, step)
        return Outcome(planned[-1] if point is None else point)
