"""The vector kernels check no bounds, so these tests do."""

import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afcore import measure_contrast, measure_phase
from afcore.measure.contrast import ContrastMeter
from afcore.measure.motion import projections
from afcore.measure.phase import PhaseMeter
from afcore.measure.raster import Scratch

SIDES = st.integers(24, 140)


def fenced(pixels, at_end):
    """A copy that lies against a page which it is fatal to read."""
    page = mmap.PAGESIZE
    room = -(-pixels.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
        )
    start = page + (room - pixels.nbytes) * at_end
    copy = memory[start : start + pixels.nbytes].view(pixels.dtype).reshape(pixels.shape)
    copy[:] = pixels
    return copy


def noise(shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(SIDES, SIDES, st.booleans(), st.sampled_from(["horizontal", "vertical"]))
def test_nothing_beside_a_picture_is_read(dtype, height, width, at_end, split):
    plain = noise((height, width), dtype)
    view = fenced(plain, at_end)
    found, expected = (measure_phase(v, v, (2, 3), split=split) for v in (view, plain))
    assert np.array_equal(found.disparity, expected.disparity)
    assert np.array_equal(measure_contrast(view, (2, 3)), measure_contrast(plain, (2, 3)))
    rows, _ = projections([view], Scratch())
    assert np.array_equal(rows, plain.sum(axis=1))


class PoisonedScratch(Scratch):
    """Hands out arrays of NaN, each between margins that must stay as they were."""

    def __init__(self):
        self.margins = []

    def get(self, name, shape, dtype=np.float32):
        whole = np.full(np.prod(shape) + 2048, np.nan if np.dtype(dtype).kind == "f" else 77, dtype)
        self.margins += [(part, part.tobytes()) for part in (whole[:1024], whole[-1024:])]
        return whole[1024:-1024].reshape(shape)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(SIDES, SIDES, st.sampled_from([4, 16, 1024]), st.sampled_from(["horizontal", "vertical"]))
def test_work_arrays_are_not_overrun_and_their_past_does_not_count(height, width, search_px, split):
    left, scratch = noise((height, width)), PoisonedScratch()
    pair = left, np.roll(left, 2), (2, 3), split, search_px, 0, 240
    phase, contrast = PhaseMeter(), ContrastMeter()
    phase._scratch = contrast._scratch = scratch
    assert np.array_equal(phase.correlate(*pair)[0], PhaseMeter().correlate(*pair)[0])
    found, expected = (m.measure((left,), (2, 3), 0, 240) for m in (contrast, ContrastMeter()))
    assert all(np.array_equal(value, vars(expected)[name]) for name, value in vars(found).items())
    assert all(part.tobytes() == before for part, before in scratch.margins)
