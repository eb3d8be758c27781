import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afcore import CameraProfile, InputError
from afcore.imaging import DepthMap, DualPixelPair, bokeh, depth
from afcore.optics import BlurLayer, Pupil, render_layers
from afsim import textures

SHAPE = (240, 300)
SHARE = Pupil().disparity_per_blur
GROUND, SUBJECT = (textures.dead_leaves(seed, SHAPE) ** 0.6 for seed in (1, 2))
OUTLINE = textures.blob(1, SHAPE, 70)
OPTICS = {"focal_length_mm": 4.0, "f_number": 2.0, "pixel_pitch_um": 2.0}


def noisy(views, electrons=4000):
    noise = np.random.default_rng(0).standard_normal(views.shape) * np.sqrt(views / electrons)
    return (views + noise).astype(np.float32)


def plane(blur_px, pupil=None):
    return noisy(render_layers([BlurLayer(0.3 * GROUND, blur_px)], pupil or Pupil()))


def two_depths(ground_px, subject_px, ground=0.06, subject=0.6):
    layers = [
        BlurLayer(ground * GROUND, ground_px),
        BlurLayer(subject * SUBJECT, subject_px, OUTLINE),
    ]
    return DualPixelPair(*noisy(render_layers(layers, Pupil())), white_level=4)


def ring(inner_px, outer_px):
    return (textures.blob(1, SHAPE, 70 + outer_px) > 0.5) & (
        textures.blob(1, SHAPE, 70 + inner_px) < 0.5
    )


@pytest.mark.parametrize(
    ("softness", "blur_px"), [(0.6, 1), (0.6, -10), (0.6, 25), (0.01, -10), (2, 25)]
)
def test_disparity_is_the_distance_between_the_kernels(softness, blur_px):
    pupil = Pupil(softness=softness)
    found = depth(DualPixelPair(*plane(blur_px, pupil)))
    assert found.disparity.dtype == found.confidence.dtype == np.float32
    assert np.median(found.disparity) == pytest.approx(blur_px * pupil.disparity_per_blur, rel=0.07)
    assert found.confidence.mean() > 0.5


def test_a_plain_shift_has_the_sign_of_right_minus_left():
    found = depth(DualPixelPair(*noisy(np.stack([GROUND[:, 3:], GROUND[:, :-3]]))))
    assert np.abs(found.disparity - 3).mean() < 0.06


def test_storage_and_split_change_nothing():
    views = plane(8)[:, :-3, :-1]
    expected = depth(DualPixelPair(*views)).disparity
    vertical = depth(DualPixelPair(*views.transpose(0, 2, 1), split="vertical"))
    assert np.abs(vertical.disparity.T - expected).mean() < 0.01

    processed = np.rint(255 * views ** (1 / 2.2)).astype(np.uint8)[..., None].repeat(3, axis=3)
    shading = np.stack([np.linspace(1.3, 0.7, 299), np.linspace(0.6, 1.1, 299)])[:, None]
    raw, flat = (
        (1024 + 9000 * x * shading).astype(np.uint16) for x in (views, np.ones_like(views))
    )
    for pair in (
        DualPixelPair(*processed),
        DualPixelPair(*raw, black_level=1024),
        DualPixelPair(*raw, black_level=1024, flat=tuple(flat)),
    ):
        assert np.abs(depth(pair).disparity - expected).mean() < 0.06


@pytest.mark.parametrize("ground_px", [-12, -36])
def test_depth_follows_an_outline(ground_px):
    found = depth(two_depths(ground_px, 0, ground=0.15)).disparity / (ground_px * SHARE)
    wrong = np.abs(found - (OUTLINE < 0.5)) > 0.3
    assert wrong.mean() < 0.06


@pytest.mark.parametrize(
    "views",
    [
        np.full((2, *SHAPE), 0.3, np.float32),
        noisy(np.full((2, *SHAPE), 0.3)),
        noisy(np.stack([GROUND, SUBJECT])),
        noisy(np.stack([textures.bands(0, SHAPE)] * 2)),
    ],
    ids=["blank", "noise", "unrelated", "level bands"],
)
def test_no_evidence_gives_no_confidence(views):
    found = depth(DualPixelPair(*views))
    assert np.abs(found.disparity).max() < 2
    assert found.confidence.mean() < 0.02


def test_distance_needs_a_profile_and_uses_its_maps():
    with pytest.raises(InputError, match="only relative"):
        depth(DualPixelPair(*plane(8))).metres(1.0)
    profile = CameraProfile(**OPTICS, disparity_per_dioptre=4 * SHARE)
    assert np.median(depth(DualPixelPair(*plane(8), profile)).metres(0.5)) == pytest.approx(
        0.4, rel=0.02
    )

    mapped = CameraProfile(
        **OPTICS,
        disparity_per_dioptre=-2,
        gain_map=[[1, 0.5]],
        disparity_offset=1,
        offset_map=[[0], [1]],
    )
    ones = np.ones((40, 40), np.float32)
    corners = DepthMap(3 * ones, ones, mapped).dioptres(1.5)[::39, ::39]
    assert corners == pytest.approx(np.array([[0.5, -0.5], [1, 0.5]]))
    assert np.isinf(DepthMap(3 * ones, ones, mapped).metres(1.5)[0, -1])


@settings(max_examples=8)
@given(
    st.integers(32, 90),
    st.integers(32, 90),
    st.booleans(),
    st.sampled_from(["horizontal", "vertical"]),
)
def test_any_size_comes_back_whole(rows, columns, colour, split):
    views = plane(6)[:, :rows, :columns]
    views = views[..., None].repeat(3, axis=3) if colour else views
    pair = DualPixelPair(*views, split=split)
    found = depth(pair)
    assert found.disparity.shape == found.preview().shape[:2] == (rows, columns)
    assert 0 <= found.confidence.min() <= found.confidence.max() <= 1
    light = bokeh(pair, (1, 0), 4, depth_map=found)
    assert light.shape == views[0].shape
    assert np.isfinite(found.disparity).all()
    assert np.isfinite(light).all()


@pytest.mark.parametrize(
    ("views", "options", "cause"),
    [
        ((GROUND, GROUND[1:]), {}, "but the right is"),
        ((GROUND[:9], GROUND[:9]), {}, "at least 32"),
        ((GROUND, GROUND * np.nan), {}, "not finite"),
        ((GROUND, "right.png"), {}, "numpy array"),
        ((GROUND, GROUND), {"black_level": 1024}, "above the black level"),
        ((GROUND, GROUND), {"flat": (GROUND.T, GROUND.T)}, "flat fields are 240x300"),
        ((GROUND, GROUND), {"flat": (0 * GROUND, 0 * GROUND)}, "no brighter"),
        ((GROUND, GROUND), {"gamma": 0}, "gamma"),
    ],
)
def test_bad_pairs_are_refused(views, options, cause):
    with pytest.raises(InputError, match=cause):
        DualPixelPair(*views, **options)


def test_stored_undoes_light():
    view = np.rint(200 * GROUND / GROUND.max()).astype(np.uint8)
    pair = DualPixelPair(view, view)
    assert np.array_equal(pair.stored(pair.combined()), view)


@pytest.mark.parametrize("sign", [1, -1])
def test_bokeh_keeps_the_subject_and_casts_no_halo(sign):
    pair = two_depths(-10 * sign, 0)
    before, after = pair.combined(), bokeh(pair, blur_px=24)
    inside = textures.blob(1, SHAPE, 67) > 0.5
    assert np.abs(after - before)[inside].max() < 0.005
    assert after[ring(3, 12)].mean() == pytest.approx(before[ring(3, 12)].mean(), rel=0.05)
    lens, ground = two_depths(-26 * sign, 0).combined(), OUTLINE + ring(0, 3) == 0
    assert (after - lens)[ground].std() < 0.75 * (before - lens)[ground].std()


def test_a_blurred_foreground_spreads_as_through_a_lens():
    pair = two_depths(0, 8)
    before, after = pair.combined(), bokeh(pair, (0.05, 0.05), 30)
    lens = two_depths(0, np.hypot(30, 8)).combined()
    edge = ring(-12, 12)
    assert np.abs(after - lens)[edge].mean() < 0.5 * np.abs(before - lens)[edge].mean()
    assert np.abs(after - before)[OUTLINE + ring(0, 35) == 0].mean() < 1e-4
    assert after.mean() == pytest.approx(before.mean(), rel=0.05)


def test_bokeh_leaves_a_flat_scene_alone():
    pair = DualPixelPair(*plane(0))
    assert np.abs(bokeh(pair) - pair.combined()).mean() < 1e-4


@pytest.mark.parametrize("options", [{"focus": (2, 0)}, {"blur_px": 1e6}, {"nearer_sign": 0}])
def test_bokeh_refuses_absurd_options(options):
    with pytest.raises(InputError):
        bokeh(DualPixelPair(GROUND, GROUND), **options)
