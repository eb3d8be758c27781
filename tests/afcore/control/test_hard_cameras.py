"""Cameras and scenes that the matrix holds to no success rate, but that users have."""

from dataclasses import replace

import pytest

from afcore import Autofocus
from aftools.episodes import MATRIX, Ours, run_row


def without_optics(module, scenario):
    unknown = dict.fromkeys(["focal_length_mm", "f_number", "pixel_pitch_um"])
    return Autofocus(replace(module.profile, disparity_per_dioptre=None, **unknown))


@pytest.mark.parametrize("row", ["latency-1.5", "latency-3"])
def test_a_webcam_without_optics_focuses_whatever_its_timing(row):
    score = run_row(MATRIX[row, "luma"], without_optics, 5)
    assert (score.success, score.false_locks) == (1, 0)


def test_isp_figures_that_blend_two_depths_do_not_focus_between_them():
    assert run_row(MATRIX["two-depths", "isp"], Ours(), 6).false_locks == 0
