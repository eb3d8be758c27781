"""The controller: frames in, lens positions out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from afcore.checks import check_count, check_number, clamp_number
from afcore.control.decision import Decision, Mode, State, Strategy
from afcore.control.settings import Prefer, Settings
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.measure.estimators import Estimator
from afcore.profile import CameraProfile
from afcore.search.acquisition import Acquisition
from afcore.search.contrast_search import ContrastSearch
from afcore.search.contrast_watch import ContrastWatch
from afcore.search.instruments import ContrastMeasure, Instruments
from afcore.search.lens_model import LensModel
from afcore.search.outcome import Outcome
from afcore.search.phase_trust import PhaseTrust
from afcore.search.ranging import Ranging
from afcore.search.subject_filter import SubjectFilter
from afcore.search.tracking import Tracking
from afcore.search.view import View
from afcore.window import Window

_BUDGET_FRAMES, _BUDGET_ROUND_TRIPS = 30, 6
_SAME_SUBJECT_OVERLAP = 0.5


@dataclass
class Memory:
    """All that the controller remembers, as plain data: a copy of it resumes exactly."""

    subject: SubjectFilter
    lens: LensModel = field(default_factory=LensModel)
    trust: PhaseTrust = field(default_factory=PhaseTrust)
    stage: Acquisition | Tracking | None = None
    outcome: Outcome | None = None
    paused: bool = False
    locked: bool = False
    ranging: Ranging = field(default_factory=Ranging)


class Autofocus:
    """Decides where the lens goes. It does no I/O and reads no clock, and is not thread-safe.

    `window` is x, y, width and height as shares of the frame; None is the centre. `limits` narrows
    the lens's travel, in dioptres. `prefer` picks among several depths in the window.
    `contrast_measure` replaces the built-in bands by one figure for the window's pixels.
    """

    def __init__(
        self,
        profile: CameraProfile,
        strategy: Strategy | str = Strategy.HYBRID,
        mode: Mode | str = Mode.AUTO,
        window: Sequence[float] | None = None,
        estimator: Estimator | None = None,
        *,
        limits: Sequence[float] | None = None,
        prefer: Prefer | str = Prefer.NEAR,
        contrast_measure: ContrastMeasure | None = None,
    ) -> None:
        if not isinstance(profile, CameraProfile):
            raise InputError(f"profile must be a CameraProfile, not {type(profile).__name__}")
        if estimator is not None and not hasattr(estimator, "estimate"):
            raise InputError(f"estimator must be an object such as AnccDefocus, not {estimator!r}")
        self.profile, self.estimator, self.contrast_measure = profile, estimator, contrast_measure
        self.settings = Settings()
        self.memory = Memory(SubjectFilter.for_profile(profile))
        self._instruments = Instruments(profile, estimator, contrast_measure)
        self._change(strategy=strategy, window=window, limits=limits, prefer=prefer)
        self.set_mode(mode)

    @property
    def limits(self) -> tuple[float, float]:
        """The far and near positions that no command passes."""
        return self._limits_for(self.settings)

    @property
    def state(self) -> State:
        """How focus stands after the last frame or control."""
        outcome = self.memory.outcome
        if isinstance(self.memory.stage, Acquisition) and not self._frozen:
            return State.SCANNING
        return outcome.state if outcome else State.IDLE

    def step(self, frame: Frame) -> Decision:
        """Take in a frame, and say where to send the lens now."""
        if not isinstance(frame, Frame):
            raise InputError(f"step takes a Frame, not {type(frame).__name__}")
        memory, limits = self.memory, self.limits
        self._instruments.prepare(frame)
        memory.lens.note_frame(frame, self.profile)
        view = View(frame, self.profile, self.settings, limits, memory.lens, self._instruments)
        memory.ranging.observe(view)
        if memory.stage is not None and not self._frozen:
            memory.outcome = self._run_stage(view, memory.stage)
        outcome = memory.outcome or Outcome(memory.lens.resting, State.IDLE)
        return Decision(
            lens_position=memory.lens.send(float(outcome.target), self.profile, limits),
            state=outcome.state,
            subject=outcome.subject,
            sigma=outcome.sigma,
            defocus=view.defocus,
            sharpness=view.sharpness,
            failure=outcome.failure,
        )

    def _run_stage(self, view: View, stage: Acquisition | Tracking) -> Outcome:
        memory = self.memory
        memory.subject.advance(view.lens.elapsed_s, self.profile)
        if isinstance(stage, Tracking):
            if outcome := stage.step(view, memory.subject, memory.trust, memory.ranging):
                return outcome
            stage = self._begin(stage.seed)
        outcome = stage.step(view, memory.subject, memory.trust, memory.ranging)
        if outcome.state is not State.SCANNING:
            continuous = self.settings.mode is Mode.CONTINUOUS
            tracking = Tracking(outcome, stage.by_phase, by_range=stage.by_range)
            memory.stage = tracking if continuous else None
        return outcome

    def trigger(self, seed: float | None = None, max_frames: int | None = None) -> None:
        """Start a search, ending any pause. Ignored in manual mode and while locked.

        `seed` is where to look first, in dioptres. After `max_frames` the search fails.
        """
        if seed is not None:
            seed = clamp_number("seed", seed, self.limits)
        if max_frames is not None:
            check_count("max_frames", max_frames, 1, 100_000)
        if self.settings.mode is not Mode.MANUAL and not self.memory.locked:
            self.memory.paused = False
            self._begin(seed, max_frames)

    def cancel(self) -> None:
        """Stop where the lens is and go idle. Continuous mode starts again on `trigger`."""
        self.memory.stage = None
        self._hold()

    def pause(self) -> None:
        """Hold the lens until `resume` or `trigger`."""
        self.memory.paused = True
        self._freeze()

    def resume(self) -> None:
        """End a pause. Whatever was running starts afresh."""
        if self.memory.paused:
            self.memory.paused = False
            self._restart()

    def lock(self) -> None:
        """Hold the lens until `unlock`, whatever is triggered."""
        self.memory.locked = True
        self._freeze()

    def unlock(self) -> None:
        """End a lock. Whatever was running starts afresh."""
        if self.memory.locked:
            self.memory.locked = False
            self._restart()

    def move_to(self, dioptres: float) -> None:
        """Unless locked, go to manual mode and send the lens there, or to the nearest limit."""
        target = check_number("lens position", dioptres)
        if not self.memory.locked:
            self.set_mode(Mode.MANUAL)
            self.memory.outcome = Outcome(target, State.IDLE)

    def set_mode(self, mode: Mode | str) -> None:
        """Change mode. Continuous starts by itself; the others wait."""
        before = self.settings.mode
        self._change(mode=mode)
        if self.settings.mode is not before:
            self.cancel()
            if self.settings.mode is Mode.CONTINUOUS:
                self._begin()

    def set_strategy(self, strategy: Strategy | str) -> None:
        """Change which evidence is used."""
        if self._change(strategy=strategy):
            self._restart()

    def set_limits(self, limits: Sequence[float] | None) -> None:
        """Keep the lens from far to near, in dioptres; None allows its whole travel."""
        if self._change(limits=limits):
            self._restart()
            target = self.memory.lens.target
            if target is not None and not self.limits[0] <= target <= self.limits[1]:
                self._drop_verdict()

    def set_latency(self, frames: int) -> None:
        """Replace the profile's latency, for example by a measured one."""
        if frames != self.profile.latency_frames:
            self.profile = replace(self.profile, latency_frames=frames)
            self._restart()

    def set_window(self, window: Sequence[float] | None) -> None:
        """Move the window. A small move follows the same subject; a jump asks for a new one."""
        before = self.settings.window or Window.centre()
        if not self._change(window=window):
            return
        stage = self.memory.stage
        jumped = before.overlap(self.settings.window or Window.centre()) < _SAME_SUBJECT_OVERLAP
        if isinstance(stage, Tracking):
            stage.watch = ContrastWatch()  # other pixels have other contrast, in focus or not
            stage.window_jumped |= jumped
        elif jumped:
            self._restart()
        if jumped:
            self.memory.ranging.dioptres = None
            self._drop_verdict()

    @property
    def _frozen(self) -> bool:
        return self.memory.paused or self.memory.locked

    def _limits_for(self, settings: Settings) -> tuple[float, float]:
        far, near = travel = self.profile.lens_range
        if settings.limits:
            far, near = max(far, settings.limits[0]), min(near, settings.limits[1])
        if not far < near:
            raise InputError(f"limits {settings.limits} lie outside the lens's travel, {travel}")
        return far, near

    def _change(self, **changes: Any) -> bool:
        """Apply settings if they are all valid. Returns whether any differed."""
        before, after = self.settings, replace(self.settings, **changes)
        self._limits_for(after)
        self.settings = after
        return after != before

    def _begin(self, seed: float | None = None, max_frames: int | None = None) -> Acquisition:
        budget = max_frames or _BUDGET_FRAMES + _BUDGET_ROUND_TRIPS * self.profile.latency_frames
        self.memory.subject.forget_subject()
        self.memory.stage = stage = Acquisition(budget, ContrastSearch(seed=seed))
        return stage

    def _restart(self) -> None:
        """Search again, if a search or tracking was under way."""
        stage = self.memory.stage
        if isinstance(stage, Tracking):
            self._begin(stage.seed)
        elif stage is not None:
            self._begin(stage.contrast.seed, stage.max_frames)

    def _drop_verdict(self) -> None:
        """A `focused` that no longer describes the window or the lens must not stand."""
        if self.memory.outcome and self.memory.outcome.state is State.FOCUSED:
            self._hold()

    def _freeze(self) -> None:
        outcome = self.memory.outcome
        if isinstance(self.memory.stage, Acquisition) or (
            outcome and outcome.state is State.SCANNING
        ):
            self._hold()

    def _hold(self) -> None:
        target, outcome = self.memory.lens.target, self.memory.outcome
        if outcome is None or outcome.state is not State.IDLE:  # keep a manual move
            self.memory.outcome = None if target is None else Outcome(target, State.IDLE)
