"""A lens that cannot reach all of its profile's range."""

import pytest

from afcore import InputError, Lens, State
from afcore.control.decision import Failure
from afdrivers import open_board, open_picamera2


def short_lens(pi, limits=(0.0, 8.0)):
    class Short(Lens):
        limits, position = (0.0, 0.0), 1.0

        def __init__(self, profile):
            self.limits, self.closed = limits, False
            pi.short_lens = self

        def move(self, dioptres):
            self.position = dioptres
            pi.module.lens.drive(dioptres)

        def close(self):
            self.closed = True

    return Short


def test_a_board_names_the_limit_that_stops_it(make_pi, focus_board):
    pi = make_pi(subject=10.0)
    with open_board(lens=short_lens(pi), host=pi, measure_latency=False) as board:
        assert board.profile.lens_range == (0.0, 8.0)
        assert focus_board(board).decision.failure is Failure.NEAR_LIMIT


def test_picamera2_searches_only_its_travel(make_pi):
    pi = make_pi(subject=7.0)
    with open_picamera2(lens=short_lens(pi), host=pi) as (picam2, focus):
        picam2.start()
        for _ in range(30):
            picam2.deliver()
        assert focus.loop.controller.limits == (0.0, 8.0)
        assert focus.state is State.FOCUSED


def test_one_outside_the_profile_is_refused_and_closed(make_pi):
    pi = make_pi()
    with pytest.raises(InputError, match="outside the profile's lens_range"):
        open_board(lens=short_lens(pi, (100.0, 900.0)), host=pi)
    assert pi.short_lens.closed
    assert not pi.open_files
