"""Cameras and scenes that the matrix holds to no success rate, but that users have."""

from dataclasses import replace

import pytest

from afcore import Autofocus
from aftools.episodes import MATRIX, Ours, run_row
from aftools.episodes.runner import run_episode


def without_optics(module, scenario):
    unknown = dict.fromkeys(["focal_length_mm", "f_number", "pixel_pitch_um"])
    return Autofocus(replace(module.profile, disparity_per_dioptre=None, **unknown))


@pytest.mark.parametrize("row", ["latency-1.5", "latency-3"])
def test_a_webcam_without_optics_focuses_whatever_its_timing(row):
    for seed in range(5):
        episode = run_episode(MATRIX[row, "luma"], without_optics, seed)
        assert episode.states[-1] == "focused"
        assert not episode.false_locks.any()


def test_isp_figures_that_blend_two_depths_do_not_focus_between_them():
    assert run_row(MATRIX["two-depths", "isp"], Ours(), 6).false_locks == 0


def test_lamps_that_swell_with_blur_are_not_taken_for_a_moving_picture():
    episode = run_episode(MATRIX["lamps", "raw"], Ours(), 10)
    assert episode.states[-1] == "focused"
    assert episode.errors[-1] <= episode.sharp_dioptres


@pytest.mark.parametrize("evidence", ["luma", "isp"])
def test_the_blur_of_a_lamp_is_not_taken_for_a_subject(evidence):
    assert run_row(MATRIX["lamps", evidence], Ours(), 8).false_locks == 0
