"""Which method is best on each problem, and how sure that is.

Patches of one scene succeed and fail together, so the intervals treat scenes as the samples.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from aftools.common.intervals import share_interval
from aftools.evaluation.plan import Problem
from aftools.evaluation.scores import Scores, Tally


class Standing(NamedTuple):
    """One method's place. Its score is success in the closed loop, and otherwise MAE."""

    method: str
    score: float
    interval: tuple[float, float] | None
    """95%. None with one scene."""
    ties_best: bool
    """Whether the 95% interval of its scene-by-scene difference from the best includes zero."""


def rank(scores: Scores, problem: Problem) -> list[Standing]:
    """The methods on one problem, the best first. Fewer frames, then RMSE, break a tie."""
    tallies = {method: tally for (on, method), tally in scores.tallies.items() if on is problem}

    def order(method: str) -> tuple[float, ...]:
        metrics = tallies[method].metrics()
        ties = (metrics[key] or 0 for key in ("false_locks", "frames_median", "rmse"))
        return _mean_loss(tallies[method]), *ties

    standings, methods = [], sorted(tallies, key=order)
    for method in methods:
        tally, best = tallies[method], tallies[methods[0]]
        loss, own, theirs = _mean_loss(tally), _influences(tally), _influences(best)
        reach = _reach(list(own.values()))
        gap = _reach([own.get(scene, 0) - theirs.get(scene, 0) for scene in own | theirs])
        interval = None if reach is None else (max(loss - reach, 0.0), loss + reach)
        ties = gap is None or loss - _mean_loss(best) <= gap
        if problem is Problem.CLOSED_LOOP:
            if interval is not None:  # scenes that agree by luck must not give a width of zero
                low, high = share_interval(tally.successes, tally.errors.total())
                interval = max(min(1 - interval[1], low), 0.0), max(1 - interval[0], high)
            loss = 1 - loss
        standings.append(Standing(method, loss, interval, ties))
    return standings


def rankings(scores: Scores) -> dict[Problem, list[Standing]]:
    """Of each problem that was run."""
    return {problem: ranked for problem in Problem if (ranked := rank(scores, problem))}


def describe_interval(problem: Problem, standing: Standing) -> str:
    """In the style of the problem's score, or nothing."""
    style = ".1%" if problem is Problem.CLOSED_LOOP else ".2f"
    return " to ".join(format(end, style) for end in standing.interval or ())


def describe_winner(problem: Problem, ranked: list[Standing]) -> str:
    """A sentence or two."""
    best, *others = ranked
    is_loop = problem is Problem.CLOSED_LOOP
    score = f"{best.score:.1%} success" if is_loop else f"an MAE of {best.score:.2f} slices"
    text = f"{'Best' if others else 'Alone'} on {problem}: {best.method}, with {score}"
    if best.interval is None:
        return f"{text}. One scene gives no confidence interval."
    text += f" (95% interval {describe_interval(problem, best)})."
    if tied := [each.method for each in others if each.ties_best]:
        more = f" and {len(tied) - 3} more" * (len(tied) > 3)
        return f"{text} These scenes cannot tell it from {', '.join(tied[:3])}{more}."
    return text + " It is clearly ahead of the rest." * bool(others)


def _mean_loss(tally: Tally) -> float:
    return sum(loss for loss, _ in tally.by_scene.values()) / tally.errors.total()


def _influences(tally: Tally) -> dict[str, float]:
    """Each scene's part in the error of the mean loss."""
    mean, total = _mean_loss(tally), tally.errors.total()
    return {scene: (loss - mean * count) / total for scene, (loss, count) in tally.by_scene.items()}


def _reach(influences: list[float]) -> float | None:
    """Half the 95% interval, from the cluster-robust standard error and Student's t."""
    if (scenes := len(influences)) < 2:
        return None
    error = math.sqrt(np.sum(np.square(influences)) * scenes / (scenes - 1))
    return float(stdtrit(scenes - 1, 0.975)) * error
