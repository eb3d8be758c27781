import pytest

from benchmarks.real_captures import (
    ancc,
    best_zncc_score,
    canon_captures,
    canon_score,
    curves_score,
    stacks_score,
)


def test_canon_error_is_well_under_that_of_zncc(data):
    captures = canon_captures(data)
    error, right_way = canon_score(captures, ancc)
    assert error <= 0.7 * best_zncc_score(captures)[0]
    assert right_way >= 0.98


@pytest.mark.parametrize("start", [0.0, 0.5, 1.0])
def test_cdaf_finds_the_peaks_of_real_contrast_curves(data, start):
    hits, count, _ = curves_score(data, start, latency_frames=2)
    assert count == 47
    assert hits >= 45


def test_searches_of_real_sweeps_end_on_a_sharp_slice(data):
    sharp, _, frames = stacks_score(data, windows=8)
    assert sharp >= 0.95
    assert frames <= 11
