from collections import Counter

import numpy as np
import pytest
from scipy import stats

from aftools.evaluation.plan import Problem
from aftools.evaluation.ranking import describe_winner, rank
from aftools.evaluation.scores import Case, Scores, Tally, _count, _keep_worst


def scores_of(**errors_by_method):
    tallies = {
        (Problem.FOCAL_STACK, method): Tally(
            Counter(np.ravel(errors).tolist()),
            by_scene={str(n): (sum(scene), len(scene)) for n, scene in enumerate(errors)},
        )
        for method, errors in errors_by_method.items()
    }
    return Scores(tallies)


def test_the_interval_counts_scenes_and_differences_are_paired():
    hard = np.repeat([[0], [1], [5], [2], [9]], 50, axis=1)
    noisy = hard + np.array([[1], [0], [-1], [2], [-1]])
    ranked = rank(scores_of(worse=hard + 1, best=hard, alike=noisy), Problem.FOCAL_STACK)
    assert [(each.method, each.ties_best) for each in ranked] == [
        ("best", True),
        ("alike", True),
        ("worse", False),
    ]
    assert ranked[0].interval[1] == pytest.approx(
        stats.ttest_1samp(hard[:, 0], 0).confidence_interval().high
    )
    assert "cannot tell it from alike." in describe_winner(Problem.FOCAL_STACK, ranked)
    (alone,) = rank(scores_of(one=hard[:1]), Problem.FOCAL_STACK)
    assert alone.interval is None


def search(state, picked):
    return Case(None, {}, 10, picked, {"state": state, "best": picked, "trace": [0, picked]})


def test_worst_cases_are_real_misses_with_false_locks_first():
    kept = []
    for case in (search("focused", 10), search("failed", 30), search("focused", 14)):
        _keep_worst(kept, [search("focused", 10), case])
    _keep_worst(kept, [search("failed", 10)])
    assert [case.picked for case in kept] == [14, 30, 10]


def test_a_few_successes_are_not_certainty():
    tally = Tally()
    for scene in "ab":
        _count(tally, [search("focused", 10)] * 5, scene)
    (best,) = rank(Scores({(Problem.CLOSED_LOOP, "hybrid"): tally}), Problem.CLOSED_LOOP)
    assert (best.score, *best.interval) == pytest.approx((1, 0.025**0.1, 1))
