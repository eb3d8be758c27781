"""The default estimator in the closed loop, on a few seeded episodes."""

from dataclasses import replace

import pytest

from aftools.episodes import MATRIX, Ours, Pictures, Target, run_row

DEFAULT = Ours(estimator=None)


@pytest.mark.parametrize("evidence", ["raw", "luma"])
def test_without_phase_a_fifth_search_takes_6_frames(evidence):
    assert not Target(0.95, 6).misses(run_row(MATRIX["fifth", evidence], DEFAULT, 7))


def test_the_network_saves_frames_without_phase():
    alone, helped = (run_row(MATRIX["bright", "luma"], each, 12) for each in (Ours(), DEFAULT))
    assert helped.mean_frames < alone.mean_frames - 0.5 and not helped.false_locks


def test_with_phase_at_2_electrons(data):
    darkest = replace(MATRIX["dark", "pair"], light=2.0)
    pictures = Pictures.in_folder(data / "middlebury")
    assert not Target(0.95).misses(run_row(darkest, DEFAULT, 20, 100_000, pictures))


@pytest.mark.parametrize(("estimator", "evidence"), [("mobilenet", "pair"), ("cascade", "raw")])
def test_no_false_locks_on_stripes(estimator, evidence):
    assert not run_row(MATRIX["stripes", evidence], Ours(estimator=estimator), 8).false_locks
