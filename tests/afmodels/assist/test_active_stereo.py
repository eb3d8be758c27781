import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import InputError
from afcore.io.pictures import read_pair
from afmodels import ActiveStereo
from afmodels.assist.dual_pixel import DualPixelPrior
from afmodels.assist.tiles import NetworkViews, tiles
from afsim.assist.formation import INDOOR, expose
from afsim.assist.geometry import view_surface


@pytest.fixture(scope="module")
def stereo():
    return ActiveStereo()


def wall(stereo, shape, disparity):
    pattern = stereo.pattern(shape)
    views = view_surface(np.full(shape, 0.4), np.broadcast_to(disparity, shape))
    return *expose(views, pattern, INDOOR, np.random.default_rng(0)), pattern


@pytest.mark.parametrize("shape", [(37, 131), (290, 150)])
@pytest.mark.parametrize("told", [True, False])
def test_a_blank_slanted_wall_is_ranged_at_any_size(stereo, shape, told):
    truth = np.linspace(12, 21, shape[0])[:, None] + np.linspace(0, 3, shape[1])
    left, right, pattern = wall(stereo, shape, truth)
    found = stereo.depth(left, right, pattern if told else None)
    assert found.disparity.shape == shape
    assert found.valid[:, 30:].mean() > 0.85
    assert np.abs(found.disparity - truth)[found.valid].mean() < 0.25


def test_a_wide_picture_shows_no_seam_at_a_disparity_never_trained_on(stereo):
    dots = np.random.default_rng(0).random((32, 1350)) ** 6
    found = stereo.depth(dots[:, :1200], dots[:, 150:])
    assert np.abs(found.disparity[4:-4, 170:-8] - 150).max() < 1
    assert found.valid[:, :140].mean() < 0.02
    assert found.valid[:, 170:].mean() > 0.85


@given(st.integers(16, 5000), st.integers(16, 5000), st.sampled_from([64, 96, 320, 608, 1024]))
def test_tiles_cover_the_picture_once_in_bounded_memory(rows, columns, reach):
    cut = list(tiles((rows, columns), reach))
    for spans, side, step in zip(zip(*cut, strict=True), (rows, columns), (4, 32), strict=True):
        own = sorted({(span.own.start, span.own.stop) for span in spans})
        assert [start for start, _ in own] + [side] == [0] + [stop for _, stop in own]
        assert all((span.seen.stop - span.seen.start) % step == 0 for span in spans)
    area = max((y.seen.stop - y.seen.start) * (x.seen.stop - x.seen.start) for y, x in cut)
    assert area / 16 * reach / 2 < 2_200_000


def test_a_tiles_views_are_that_part_of_the_whole():
    left, right, pattern = np.random.default_rng(0).random((3, 50, 150), np.float32)
    views = NetworkViews(left, right, pattern[1:, :141], 64)
    whole = views.part(slice(0, 52), slice(0, 160))
    assert np.allclose(views.part(slice(16, 52), slice(96, 160)), whole[:, 16:, 96:])
    assert whole[:, :50, 64:214].mean((1, 2)) == pytest.approx(0.25, rel=0.01)


def test_a_search_wider_than_the_picture_does_no_harm(stereo):
    left, right, _ = wall(stereo, (48, 192), 31.0)
    assert stereo.depth(left, right, max_disparity=1024).valid.mean() > 0.7


def test_a_wide_search_keeps_most_of_the_real_pair_valid(data, stereo):
    pair = read_pair(*(data / "active-stereo" / f"{n}1.png" for n in ("left", "right")))
    assert stereo.depth(*(view[200:296] for view in pair), max_disparity=512).valid.mean() > 0.7


def test_a_colour_pictures_shape_is_named(stereo):
    with pytest.raises(InputError, match="must be grey"):
        stereo.pattern((48, 64, 3))


def test_the_pictures_type_and_gain_do_not_matter(stereo):
    left, right, pattern = wall(stereo, (48, 128), 9.3)
    deep = stereo.depth((4000 * left).astype(np.uint16), (900 * right).astype(np.uint16), pattern)
    assert np.median(np.abs(deep.disparity - stereo.depth(left, right, pattern).disparity)) < 0.01


@pytest.mark.parametrize("told", [True, False])
def test_nothing_is_valid_without_a_match(stereo, told):
    *too_near, pattern = wall(stereo, (96, 256), 90.0)
    noise = np.random.default_rng(0).normal(50, 5, (2, 96, 256))
    for left, right in (noise, 0 * noise, 0 * noise + 255, too_near):
        found = stereo.depth(left, right, pattern if told else None, max_disparity=64)
        assert np.isfinite(found.disparity).all()
        assert found.valid.mean() < 0.02


def test_the_wrong_pattern_gives_no_wrong_answer(stereo):
    left, right, pattern = wall(stereo, (96, 192), 20.0)
    found = stereo.depth(left, right, pattern[::-1])
    assert np.mean(found.valid & (np.abs(found.disparity - 20) > 1)) < 0.02


@pytest.mark.parametrize(
    ("left", "options", "cause"),
    [
        (np.ones((32, 33)), {}, "differ in shape"),
        (np.full((32, 32), np.nan), {}, "not finite"),
        (np.ones((32, 32)), {"max_disparity": 10**6}, "max disparity"),
        (np.ones((32, 32)), {"pattern": np.ones(3)}, "the pattern"),
        (np.ones((32, 32)), {"dual_pixel": DualPixelPrior(*np.ones((2, 8, 8)), 1)}, "dual-pixel"),
    ],
)
def test_bad_input_is_named(stereo, left, options, cause):
    with pytest.raises(InputError, match=cause):
        stereo.depth(left, np.ones((32, 32)), **options)


def test_matching_needs_no_torch_and_focusing_no_assist():
    script = (
        "import sys, numpy, afcore, afsim; afcore.Autofocus(afsim.CAMERA_MODULE_3)\n"
        "assert not any('assist' in name for name in sys.modules)\n"
        "from afmodels.assist.active_stereo import ActiveStereo\n"
        "ActiveStereo().depth(*numpy.ones((2, 16, 16))); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
