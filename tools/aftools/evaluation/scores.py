"""Scoring measured stacks against the truth. Memory grows by a few numbers for each scene."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from afcore.control.decision import State
from aftools.evaluation.measuring import PatchResult, Search, StackResult
from aftools.evaluation.phase_solver import Calibration, Line, UnsignedLine
from aftools.evaluation.plan import MOBILENET_PLAIN, Plan, Problem
from aftools.evaluation.sources import Source
from aftools.evaluation.truth import Truth

WITHIN_SLICES = (0, 1, 2, 4)
SHARP_SLICES = 1
FALSE_LOCK_SLICES = 2

_WORST_CASES = 4
_TRACED_STACKS = 30

Results = Callable[[], Iterable[tuple[Source, StackResult]]]
Task = tuple[Problem, str]


@dataclass
class Tally:
    """One method on one problem."""

    errors: Counter[int] = field(default_factory=Counter)
    """How often it was off by each number of slices."""
    frames: Counter[int] = field(default_factory=Counter)
    """How often each frame, counted from 0, got the verdict."""
    successes: int = 0
    false_locks: int = 0
    by_scene: dict[str, tuple[float, int]] = field(default_factory=dict, compare=False)
    """The total loss, and the count of answers. A loss is an error, or in the loop a miss."""

    def within(self, slices: int) -> float:
        """The share of answers that were off by at most so many slices."""
        return sum(n for error, n in self.errors.items() if error <= slices) / self.errors.total()

    def metrics(self) -> dict[str, float | None]:
        """The paper's metrics, then those that only a closed loop has."""
        count, looped = self.errors.total(), bool(self.frames)
        return {
            "cases": count,
            **{f"within_{slices}": self.within(slices) for slices in WITHIN_SLICES},
            "mae": sum(error * n for error, n in self.errors.items()) / count,
            "rmse": math.sqrt(sum(error**2 * n for error, n in self.errors.items()) / count),
            "success": self.successes / count if looped else None,
            "false_locks": self.false_locks / count if looped else None,
            "frames_median": _quantile(self.frames, 0.5),
            "frames_p90": _quantile(self.frames, 0.9),
        }


@dataclass(frozen=True)
class Case:
    """One patch, kept for the report."""

    source: Source
    measured: PatchResult
    truth: int
    picked: int
    """A method's worst answer."""
    search: Search | None = None
    """The search that gave it, in the closed loop."""

    @property
    def error(self) -> int:
        """In slices."""
        return abs(self.picked - self.truth)

    @property
    def severity(self) -> tuple[bool, bool, int]:
        """A false lock is worst, then any other search without success, then a larger error."""
        if self.search is None:
            return False, False, self.error
        is_focused = self.search["state"] == State.FOCUSED
        is_miss = not is_focused or self.error > SHARP_SLICES
        return is_focused and self.error > FALSE_LOCK_SLICES, is_miss, self.error


@dataclass
class Scores:
    """The outcome of an evaluation."""

    tallies: dict[Task, Tally] = field(default_factory=dict)
    stacks: int = 0
    patches: int = 0
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why, by stack."""
    worst: dict[Task, list[Case]] = field(default_factory=dict)
    """Each task's worst patches, the worst first. An exact answer is never among them."""
    samples: list[Case] = field(default_factory=list)
    """The middle patch of each of the first stacks."""

    def rows(self) -> list[dict[str, Any]]:
        """A row of metrics for each task."""
        return [
            {"problem": str(problem), "method": method, **tally.metrics()}
            for (problem, method), tally in self.tallies.items()
        ]


def score(plan: Plan, results: Results, near_m: float | None, labels: Mapping[str, str]) -> Scores:
    """Label, calibrate and score: a pass over `results()` for each."""
    truth = Truth(results(), near_m, labels)
    calibration = _calibrate(results(), truth)
    scores = Scores(tallies={task: Tally() for task in plan.tasks})
    noted: dict[str, list[str]] = defaultdict(list)
    for source, result in results():
        scores.stacks += 1
        scores.patches += len(result["patches"])
        for note in result["notes"]:
            noted[note].append(source.name)
        for number, measured in enumerate(result["patches"]):
            right = truth.slice_for(source, result, measured)
            for task, picks in _answers(plan, calibration, source, result, measured):
                searches = measured["searches"].get(task[1], ())
                cases = [
                    Case(source, measured, right, pick, search)
                    for pick, search in zip_longest(picks, searches)
                ]
                _count(scores.tallies[task], cases, f"{source.group}/{source.scene}")
                _keep_worst(scores.worst.setdefault(task, []), cases)
            if number == len(result["patches"]) // 2 and len(scores.samples) < _TRACED_STACKS:
                scores.samples.append(Case(source, measured, right, right))

    scores.tallies = {task: tally for task, tally in scores.tallies.items() if tally.errors}
    scores.notes = truth.notes + [
        f"{first}{f' and {len(others)} more' if others else ''}: {note}"
        for note, (first, *others) in noted.items()
    ]
    if calibration.saw_own_scene:
        scores.notes.append("with one scene only, the matchers were calibrated on the scene itself")
    return scores


def _calibrate(results: Iterable[tuple[Source, StackResult]], truth: Truth) -> Calibration:
    calibration = Calibration()
    for source, result in results:
        patches = result["patches"]
        truths = [truth.slice_for(source, result, measured) for measured in patches]
        for matcher in patches[0]["disparity"] if patches else ():
            disparity = np.array([measured["disparity"][matcher] for measured in patches])
            kind = UnsignedLine if matcher == MOBILENET_PLAIN else Line
            line = kind.fit(np.array(result["positions"]), disparity, truths)
            calibration.add(source.group, source.scene, matcher, line)
    return calibration


def _answers(
    plan: Plan, calibration: Calibration, source: Source, result: StackResult, measured: PatchResult
) -> Iterator[tuple[Task, list[int]]]:
    for problem, method in plan.tasks:
        if method in measured["best"]:
            yield (problem, method), [measured["best"][method]]
        elif method in measured["searches"]:
            yield (problem, method), [search["best"] for search in measured["searches"][method]]
        elif method in measured["disparity"]:
            line = calibration.line_for(source.group, source.scene, method)
            curves = (result["positions"], measured["disparity"][method], measured["sigma"][method])
            yield (
                (problem, method),
                line.predict(problem, plan.steps, *map(np.array, curves)).tolist(),
            )


def _count(tally: Tally, cases: list[Case], scene: str) -> None:
    loss, count = tally.by_scene.get(scene, (0.0, 0))
    for case in cases:
        is_false_lock, is_miss, error = case.severity
        tally.errors[error] += 1
        loss += error if case.search is None else is_miss
        if case.search is not None:
            tally.frames[len(case.search["trace"]) - 1] += 1
            tally.successes += not is_miss
            tally.false_locks += is_false_lock
    if cases:
        tally.by_scene[scene] = (loss, count + len(cases))


def _keep_worst(kept: list[Case], cases: list[Case]) -> None:
    worst = max(cases, key=lambda case: case.severity, default=None)
    if worst is not None and any(worst.severity):
        kept.append(worst)
        kept.sort(key=lambda case: case.severity, reverse=True)
        del kept[_WORST_CASES:]


def _quantile(counts: Counter[int], share: float) -> int | None:
    remaining = share * counts.total()
    for value in sorted(counts):
        remaining -= counts[value]
        if remaining <= 0:
            return value
    return None
