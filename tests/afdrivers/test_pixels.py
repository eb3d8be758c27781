import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import DeviceError, InputError
from afdrivers.cameras.embedded import parse_phase_line, phase_line_offset
from afdrivers.pixels.decoder import Decoder, Layout
from afdrivers.pixels.encodings import Raster
from afsim.emulators.capture import pack
from afsim.emulators.sony_sensor import phase_line


def decode(name, text, width):
    data = np.frombuffer(bytes.fromhex(text), np.uint8)
    return Decoder(Raster(name, width, 1, data.size)).views(data)[0].tolist()


def test_packed_bytes_worked_out_by_hand():
    assert decode("Y10P", "ff 00 01 80 e4" * 4, 16) == [[1020, 1, 6, 515] * 4]
    assert decode("Y12P", "ff 01 a5 00 80 0f" * 4, 16) == [[4085, 26, 15, 2048] * 4]


@given(st.sampled_from([10, 12]), st.integers(4, 40), st.integers(1, 5), st.integers(0, 9))
def test_unpacking_undoes_packing_whatever_the_padding(bits, groups, rows, padding):
    pixels = np.random.default_rng(groups).integers(2**bits, size=(rows, 4 * groups), dtype="u2")
    data = np.pad(pack(pixels, bits), [(0, 0), (0, padding)], constant_values=255)
    raster = Raster(f"Y{bits}P", 4 * groups, rows, data.shape[1])
    assert np.array_equal(Decoder(raster).views(data.ravel())[0], pixels)


@given(st.sampled_from([("pBAA", 1), ("pGAA", 0), ("pgAA", 0), ("pRAA", 1)]), st.integers(4, 40))
def test_packed_bayer_gives_its_green(form, groups):
    pixels = np.random.default_rng(groups).integers(1024, size=(6, 4 * groups), dtype="u2")
    (green,) = Decoder(Raster(form[0], 4 * groups, 6, 5 * groups)).views(pack(pixels, 10).ravel())
    assert np.array_equal(green, pixels[::2, form[1] :: 2])


@pytest.mark.parametrize("layout", [Layout.SIDE_BY_SIDE, Layout.INTERLEAVED])
def test_a_bayer_pair_gives_each_views_green(layout):
    left = np.tile([[1, 500], [400, 2]], (2, 4)).astype("u2")  # BGGR
    both = np.dstack([left, left + 10]).reshape(4, -1)
    data = pack(both if layout is Layout.INTERLEAVED else np.hstack([left, left + 10]), 10)
    views = Decoder(Raster("pBAA", 16, 4, 20), layout).views(data.ravel())
    assert [(view.shape, set(view.flat)) for view in views] == [((2, 4), {500}), ((2, 4), {510})]


def test_luma_is_a_view_of_the_buffer():
    data = np.arange(64, dtype=np.uint8)
    (luma,) = Decoder(Raster("UYVY", 4, 4, 16)).views(data)
    assert luma[1].tolist() == [17, 19, 21, 23]
    assert np.shares_memory(luma, data)


def test_sizes_that_cannot_be_are_refused():
    with pytest.raises(DeviceError, match="too short"):
        Decoder(Raster("Y10P", 64, 4, 79))
    with pytest.raises(DeviceError, match="too few"):
        Decoder(Raster("Y10P", 64, 4, 80)).views(np.zeros(319, np.uint8))
    with pytest.raises(InputError, match="63 pixels wide"):
        Decoder(Raster("GREY", 63, 4, 64), Layout.SIDE_BY_SIDE)


def test_a_phase_cell_worked_out_by_hand():
    line = np.zeros(970, np.uint8)
    line[10 + 5 * 17 :][:3] = 0x19, 0x1F, 0x60  # confidence 200, phase -40
    line[10:13] = 0x00, 0x1F, 0x60  # no confidence
    grid = parse_phase_line(line, 0)
    assert (grid.disparity[1, 1], grid.disparity[0, 0]) == (-2.5, 0)
    assert np.flatnonzero(grid.confidence).tolist() == [17]


@given(st.integers(0, 2**32))
def test_every_phase_survives_and_confidence_keeps_its_order(seed):
    rng = np.random.default_rng(seed)
    steps, confidence = rng.integers(-1024, 1024, (12, 16)), rng.integers(1, 2048, (12, 16))
    grid = parse_phase_line(np.pad(phase_line(steps, confidence), (7, 0)), 7, scale=16)
    assert np.array_equal(grid.disparity, steps)
    assert (np.diff(grid.confidence.ravel()[confidence.argsort(axis=None)]) >= 0).all()


@given(st.binary(max_size=8), st.integers(0, 1200), st.integers(0, 300))
def test_any_bytes_give_a_sound_grid_or_none(start, length, offset):
    data = np.resize(np.frombuffer(start + b"\0\0", np.uint8), length)
    grid = parse_phase_line(data, offset)
    sound = length >= offset + 970 and data[offset] == 0 and data[offset + 1] < 0x40
    assert (grid is not None) == sound
    assert grid is None or 0 <= grid.confidence.min() <= grid.confidence.max() < 1


def test_the_phase_line_moves_with_the_mode():
    assert [phase_line_offset(width) for width in (4608, 2304, 1536)] == [11520, 5760, 3840]
    assert (phase_line_offset(2328), phase_line_offset(2328, 16)) == (5820, 5824)
