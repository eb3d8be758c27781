"""Running the controller over a recording, beside the decisions that were recorded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.decision import Decision, State
from afcore.control.loop import Control
from afcore.errors import InputError
from afcore.io.recorder import describe_controller, describe_platform
from afcore.io.recording import MALFORMED, RecordedStep, Recording
from afcore.io.recording_writer import Snapshot
from afcore.io.snapshots import SnapshotMismatchError, from_plain
from afcore.measure.estimators import Estimator
from afcore.profile import CameraProfile

TOLERANCE_DIOPTRES = 0.01
"""How far lens positions may differ between processors, whose sums round differently."""

_SETTERS = {name: f"set_{name}" for name in ("strategy", "mode", "window", "limits", "track")}
_SETTERS |= {"pull_s": "set_pull", "windows": "set_windows"}


@dataclass(frozen=True)
class Difference:
    """Where a replay first parts from its recording."""

    frame: int
    recorded: Decision
    replayed: Decision


@dataclass
class Comparison:
    """How a replay has gone so far."""

    frames: int = 0
    gaps: int = 0
    skipped: int = 0
    """Frames between the recorded ones that are not in the file."""
    exact: bool = True
    """Whether every field of every decision was the same."""
    largest_error: float = 0.0
    """Between lens positions, before `first_difference`."""
    first_difference: Difference | None = None
    """The first other state, or a position out of tolerance. From there the replay is open-loop:
    its frames still show where the recorded run sent the lens."""
    notes: list[str] = field(default_factory=list)


class Replay:
    """Iterating gives each recorded step with today's decision on it, and fills in `comparison`.

    `profile`, `estimator` and `settings` (`strategy`, `mode`, `window`, `limits`, `prefer`) replace
    the recorded ones for the whole replay. `contrast_measure` is the name of a classical one.
    """

    def __init__(
        self,
        recording: Recording,
        *,
        profile: CameraProfile | None = None,
        estimator: Estimator | None = None,
        contrast_measure: str | None = None,
        **settings: Any,
    ) -> None:
        self.recording = recording
        self.comparison = Comparison()
        self.controller: Autofocus | None = None
        """The one that made the last decision."""
        self._profile, self._estimator, self._settings = profile, estimator, settings
        self._measure = _measure_for(recording.origin, contrast_measure)
        self._overruled = {_SETTERS.get(name) for name in settings}
        self._overruled |= (
            {"set_window", "set_windows"} if {"window", "windows"} & {*settings} else set()
        )

    def __iter__(self) -> Iterator[tuple[RecordedStep, Decision]]:
        self.comparison = Comparison()
        controller: Autofocus | None = None
        for step in self.recording:
            try:
                controller, decision = self._follow(controller, step)
                self._compare(step, decision)
            except InputError:
                raise
            except MALFORMED as error:
                raise InputError(f"cannot replay frame {step.frame.index}: {error}") from error
            self.controller = controller
            yield step, decision
        if controller is None:
            raise InputError(f"{self.recording.path} holds no frames")

    def run(self) -> Comparison:
        """Replay to the end."""
        for _ in self:
            pass
        return self.comparison

    def _follow(
        self, controller: Autofocus | None, step: RecordedStep
    ) -> tuple[Autofocus, Decision]:
        if controller is None or step.skipped:
            controller = self._bridge(controller, step)
        try:
            return controller, self._decide(controller, step)
        except MALFORMED as error:
            if step.before is None:
                raise
            controller = self._afresh(step, f"{type(error).__name__}: {error}")
            return controller, self._decide(controller, step)

    def _bridge(self, controller: Autofocus | None, step: RecordedStep) -> Autofocus:
        """The controller for the first step, or for one after a gap."""
        if controller is not None:
            self.comparison.gaps += 1
            self.comparison.skipped += step.skipped
            if self.comparison.first_difference:  # the recorded state is no longer this run's
                self._apply(controller, step.missed_controls)
                return controller
        before = _snapshot(step)
        restored = self._build(before)
        if controller is None:
            self._note_origin(restored)
        if before.memory is None:
            return self._afresh(step, "")
        try:
            restored.memory = from_plain(before.memory, type(restored.memory), before.arrays)
        except SnapshotMismatchError as error:
            return self._afresh(step, str(error))
        return self._overridden(restored)

    def _afresh(self, step: RecordedStep, misfit: str) -> Autofocus:
        if misfit and not any("afresh" in note for note in self.comparison.notes):
            self.comparison.notes.append(
                f"the controller's saved state does not fit this release ({misfit}), so it starts "
                f"afresh at frame {step.frame.index} and may decide differently"
            )
        controller = self._overridden(self._build(_snapshot(step)))
        if step.decision.state is State.SCANNING and all(
            c.name != "trigger" for c in step.controls
        ):
            controller.trigger()
        return controller

    def _build(self, before: Snapshot) -> Autofocus:
        profile = self._profile or before.profile
        known = {field.name for field in fields(Autofocus(profile).settings)}
        recorded = {k: v for k, v in dict(before.settings or {}).items() if k in known}
        fixed = {k: v for k, v in self._settings.items() if k not in _SETTERS}
        return Autofocus(
            profile, estimator=self._estimator, contrast_measure=self._measure, **recorded | fixed
        )

    def _overridden(self, controller: Autofocus) -> Autofocus:
        for name, value in self._settings.items():
            if name in _SETTERS and value != getattr(controller.settings, name):
                Control(_SETTERS[name], (value,)).apply(controller)
        return controller

    def _apply(self, controller: Autofocus, controls: tuple[Control, ...]) -> None:
        for control in controls:
            if control.name not in self._overruled:
                control.apply(controller)

    def _decide(self, controller: Autofocus, step: RecordedStep) -> Decision:
        self._apply(controller, step.controls)
        return controller.step(step.frame)

    def _compare(self, step: RecordedStep, decision: Decision) -> None:
        comparison, recorded = self.comparison, step.decision
        comparison.frames += 1
        comparison.exact &= _same(decision, recorded)
        error = abs(decision.lens_position - recorded.lens_position)
        if comparison.first_difference is None:
            if error <= TOLERANCE_DIOPTRES and decision.state is recorded.state:
                comparison.largest_error = max(comparison.largest_error, error)
            else:
                comparison.first_difference = Difference(step.frame.index, recorded, decision)

    def _note_origin(self, controller: Autofocus) -> None:
        for name, now in (describe_platform() | describe_controller(controller)).items():
            if (then := self.recording.origin.get(name, now)) != now:
                self.comparison.notes.append(
                    f"recorded with {name.replace('_', ' ')} {then or 'none'}, "
                    f"replayed with {now or 'none'}"
                )


def _snapshot(step: RecordedStep) -> Snapshot:
    if step.before is None:
        raise InputError(f"frame {step.frame.index} follows a gap, but has no saved state")
    return step.before


def _same(decision: Decision, recorded: Decision) -> bool:
    """NaN counts as None, since it is not equal to itself."""
    if recorded.crop is None:  # from a release whose decisions had neither
        decision = replace(decision, window=None, crop=None)
    ours, theirs = ([v if v == v else None for v in vars(d).values()] for d in (decision, recorded))
    return ours == theirs


def _measure_for(origin: Mapping[str, str], chosen: str | None) -> Any:
    recorded = origin.get("contrast_measure")
    if not (chosen or recorded):
        return None
    from afcore.measure.classical import CONTRAST_MEASURES, contrast_measure_named

    return contrast_measure_named(chosen) if chosen else CONTRAST_MEASURES.get(recorded or "")
