import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from afcore.errors import InputError
from afcore.imaging.fusion import fuse
from afcore.io.picture_metadata import Metadata, read_metadata
from afcore.io.pictures import list_pages, read_picture, write_picture
from afsim import textures
from afsim.focal_stacks import Surface, render_stack

GREY = np.zeros((32, 40), np.uint8)


@pytest.mark.parametrize("method", ["select", "pyramid"])
@pytest.mark.parametrize("colour", [False, True])
def test_the_result_is_far_sharper_than_any_frame(slope, rms, method, colour):
    stack = slope(6, colour=colour, breathing=0.04, shake_px=1)
    fused = fuse(stack.frames, method=method)
    best = min(rms(frame, stack.truth(n)) for n, frame in enumerate(stack.frames))
    assert rms(fused.picture, stack.truth(fused.reference)) < best / 2


def test_registered_pixels_are_copied_exactly():
    sharp = (100 * textures.dead_leaves(1)).astype(np.uint8)
    soft = cv2.GaussianBlur(sharp, (0, 0), 3)
    left, right = (
        np.hstack([sharp[:, :150], soft[:, 150:]]),
        np.hstack([soft[:, :150], sharp[:, 150:]]),
    )
    same = fuse([left, right]).picture == sharp
    assert same[:, :135].mean() > 0.999 and same[:, 165:].mean() > 0.999


def test_the_pyramid_keeps_both_layers_of_a_transparent_subject(rms):
    layers = [textures.dead_leaves(seed, smallest_px=1.5) * 60 for seed in (1, 2)]
    frames = [layers[n] + cv2.GaussianBlur(layers[1 - n], (0, 0), 4) for n in range(2)]
    errors = [rms(fuse(frames, method=m).picture, sum(layers)) for m in ("pyramid", "select")]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("breathing", [0.05, -0.05])
def test_the_narrowest_view_is_the_reference_so_borders_are_sharp(slope, rms, breathing):
    stack = slope(breathing=breathing)
    fused = fuse(stack.frames)
    assert fused.reference == (4 if breathing > 0 else 0)
    border = np.ones(fused.picture.shape, bool)
    border[4:-4, 4:-4] = False
    truth = stack.truth(fused.reference)
    assert rms(fused.picture, truth, border) < 1.3 * rms(fused.picture, truth)


def test_borders_come_from_frames_that_reach_them_or_are_cropped(slope, rms):
    stack = slope(breathing=0.08)
    whole, cropped = (fuse(stack.frames, reference=0, crop=c, depth=True) for c in (False, True))
    bottom = slice(-4, None)
    assert rms(whole.picture, stack.truth(0), bottom) <= rms(
        stack.frames[0], stack.truth(0), bottom
    )
    (x, y), (rows, columns) = cropped.origin, cropped.picture.shape
    assert (x, y) == pytest.approx((12, 9), abs=1) and cropped.depth.shape == (rows, columns)
    assert np.array_equal(cropped.picture, whole.picture[y : y + rows, x : x + columns])


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_that_breathes_is_aligned(seed, rms):
    surfaces = [
        Surface(0.2 * textures.dead_leaves(seed + 1), 0.0),
        Surface(0.2 * textures.dead_leaves(seed + 9), 1.0, textures.blob(seed, radius_px=70)),
    ]
    stack = render_stack(surfaces, 2, 10, breathing=0.02, noise=1)
    default, unaligned = (fuse(stack.frames, align=when) for when in ("auto", "never"))
    errors = [rms(one.picture, stack.truth(one.reference)) for one in (default, unaligned)]
    assert errors[0] < errors[1] / 2


def test_depth_is_in_lens_positions_and_finer_than_a_frame(slope, tmp_path):
    stack = slope(7)
    for number, frame in enumerate(stack.frames):
        write_picture(tmp_path / f"{number}.png", frame, lens_position=2 + number / 2)
    fused = fuse(tmp_path, depth=True)
    assert np.median(np.abs(fused.depth - (2 + 3 * stack.nearness))) < 0.08
    fused.save_depth(tmp_path / "depth.tif")
    fused.save_depth(tmp_path / "depth.png")
    assert np.array_equal(read_picture(tmp_path / "depth.tif"), fused.depth)
    assert np.allclose(
        read_picture(tmp_path / "depth.png") / 65535, (fused.depth - 2) / 3, atol=1e-4
    )


def test_white_balance_is_evened_out(slope, rms):
    frames = slope(colour=True).frames
    tinted = [*frames[:-1], (frames[-1] * [1.06, 1, 0.92]).clip(0, 255).round().astype(np.uint8)]
    assert rms(fuse(tinted).picture, fuse(frames).picture) < 1


def test_progress_counts_every_stage_to_its_end(still):
    seen = {}
    fuse(still.frames, progress=lambda stage, done, total: seen.update({stage: total - done}))
    assert seen == {"reading": 0, "aligning": 0, "deciding": 0, "blending": 0}


def test_500_frames(still, rms):
    frames = [still.frames[number // 100][:64, :80] for number in range(500)]
    assert rms(fuse(frames).picture, still.frames[0][:64, :80]) < 6


def test_pages_pairs_and_dual_pixel_stacks_are_read(still, tmp_path):
    expected = fuse(still.frames).picture
    tifffile.imwrite(tmp_path / "pages.tif", np.array(still.frames), photometric="minisblack")
    assert np.array_equal(fuse(tmp_path / "pages.tif").picture, expected)
    (tmp_path / "dp").mkdir()
    for number, frame in enumerate(still.frames):
        for side in ("left", "right"):
            write_picture(tmp_path / "dp" / f"{number}_{side}.png", frame)
    assert np.array_equal(fuse(tmp_path / "dp").picture, expected)
    assert fuse(sorted(tmp_path.glob("dp/0_*"))).names == ("0_left.png", "0_right.png")


@pytest.mark.parametrize("kind", ["uint16", "float32"])
@pytest.mark.parametrize("shape", [(40, 50), (40, 50, 3)])
def test_deep_tiffs_keep_their_tags(tmp_path, kind, shape):
    pixels = np.random.default_rng(0).uniform(0, 60_000, shape).astype(kind)
    tags = Metadata({0x110: "imx477", 0x8769: {0x8827: 200, 0x927C: b"maker"}}, b"profile" * 20)
    for name in ("a1.tif", "a2.tif"):
        write_picture(tmp_path / name, pixels, metadata=tags)
    fuse(tmp_path).save(tmp_path / "out.tif")
    kept = read_metadata(*list_pages(tmp_path / "out.tif"))
    assert (kept.tags[0x110], kept.icc_profile) == ("imx477", tags.icc_profile)
    assert kept.tags[0x8769] == {0x8827: 200, 0xA002: 50, 0xA003: 40}
    assert np.allclose(tifffile.imread(tmp_path / "out.tif"), pixels, rtol=1e-5)


@pytest.mark.parametrize(
    "layout", [{"byteorder": ">"}, {"bigtiff": True}, {"byteorder": ">", "bigtiff": True}]
)
def test_a_tiff_passes_on_its_profile_but_not_its_layout(still, tmp_path, layout):
    pages = np.array(still.frames)
    profile = (34675, "B", 140, b"profile" * 20, False)
    tifffile.imwrite(tmp_path / "in.tif", pages, extratags=[profile], **layout)
    fuse(tmp_path / "in.tif").save(tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert (file.pages.first.tags[34675].value, file.pages.first.description) == (
            b"profile" * 20,
            "",
        )


@given(
    shape=st.tuples(st.integers(8, 140), st.integers(8, 140)),
    channels=st.sampled_from([(), (2,), (3,), (4,)]),
    kind=st.sampled_from(["uint8", "uint16", "float32", "float64", ">u2"]),
    spreads=st.lists(st.sampled_from([0, 1, 100]), min_size=2, max_size=4),
    method=st.sampled_from(["select", "pyramid"]),
)
@pytest.mark.filterwarnings("error")
def test_any_frames_give_a_finite_picture_of_their_shape(shape, channels, kind, spreads, method):
    rng = np.random.default_rng(len(spreads))
    frames = [(rng.random(shape + channels) * spread).astype(kind) for spread in spreads]
    before = [frame.copy() for frame in frames]
    fused = fuse(frames, method=method, depth=True)
    assert fused.picture.shape == frames[0].shape and np.isfinite(fused.picture).all()
    assert fused.picture.dtype.kind == frames[0].dtype.kind
    assert fused.depth.shape == shape and 0 <= fused.depth.min() <= fused.depth.max() < len(frames)
    assert all(map(np.array_equal, frames, before))


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([], {}, "from 2 to 2,000 frames, not 0"),
        ([GREY], {}, "not 1"),
        ([GREY] * 2001, {}, "not 2,001"),
        ([GREY, GREY.T], {}, "frame 1 is 32x40 uint8, but frame 0 is 40x32"),
        ([GREY, GREY.astype("uint16")], {}, "frame 1 is 40x32 uint16"),
        ([np.dstack([GREY] * n) for n in (3, 4)], {}, "frame 1 is 40x32 uint8 colour with alpha"),
        ([GREY.astype(int)] * 2, {}, "int64"),
        ([np.zeros((9, 9, 5), "uint8")] * 2, {}, "not a picture's"),
        ([GREY[:4]] * 2, {}, "each side must be"),
        ([GREY + 0.0, GREY + np.nan], {}, "frame 1 holds values that are not finite"),
        ([GREY] * 2, {"method": "wavelet"}, "select, pyramid, network"),
        ([GREY] * 2, {"method": "network"}, "takes a model"),
        ([GREY] * 2, {"reference": 2}, "reference must be from 0 to 1"),
    ],
)
def test_bad_input_is_named(frames, options, message):
    with pytest.raises(InputError, match=message):
        fuse(frames, **options)
