"""What users of other focus stackers have run into, one test for each report."""

import gc
import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from afcore.imaging.fusion import fuse
from afcore.io.pictures import read_picture, write_picture
from afsim import textures
from afsim.focal_stacks import Surface, render_stack
from trials.fusion import worst_corner_px

SHAPE = (240, 320)
MODEL, EXPOSURE_TIME, ORIENTATION, EXIF, WIDTH, HEIGHT = (
    0x110,
    0x829A,
    0x112,
    0x8769,
    0xA002,
    0xA003,
)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def saved(folder, frames, name="{}.png", positions=None):
    folder.mkdir()
    for number, frame in enumerate(frames):
        position = positions and positions[number]
        write_picture(folder / name.format(number), frame, lens_position=position)
    return folder


def from_camera(folder, frames, orientation):
    folder.mkdir()
    exif = Image.Exif()
    exif.update({MODEL: "imx708", ORIENTATION: orientation, 0x100: 4608, 0x101: 2592})
    exif[EXIF] = {EXPOSURE_TIME: 0.02, WIDTH: 4608, HEIGHT: 2592}
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{number}.jpg", exif=exif, icc_profile=PROFILE)
    return folder


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [2, 6])
@pytest.mark.parametrize("brightness", [2, 40])
def test_highlights_leave_no_ring_on_a_ground_that_is_never_sharp(count, brightness, rms):
    points = np.zeros(SHAPE, np.float32)
    for centre in ((60, 60), (200, 80), (120, 180), (260, 170)):
        cv2.circle(points, centre, 2, 1, cv2.FILLED)
    ground = Surface(0.01 * textures.clouds(1, SHAPE), -0.6)
    lamps = Surface(np.full(SHAPE, brightness, np.float32), 1.0, points)
    stack = render_stack([ground, lamps], count, 28, noise=1.5)
    distance = cv2.distanceTransform((points == 0).astype(np.uint8), cv2.DIST_L2, 5)
    ring = (distance > 3) & (distance < 18)
    assert rms(stack.frames[0], stack.frames[-1], ring) > 20
    assert rms(fuse(stack.frames).picture, stack.frames[-1], ring) < 4


@pytest.mark.parametrize("stops", [-1, 1])
@pytest.mark.parametrize("odd", [0, 2])
def test_one_frame_off_by_a_stop_leaves_no_seam(still, stops, odd):
    frames = list(still.frames)
    linear = ((frames[odd] / 255 + 0.055) / 1.055) ** 2.4 * 2.0**stops
    frames[odd] = np.rint(255 * (1.055 * linear ** (1 / 2.4) - 0.055)).clip(0, 255).astype(np.uint8)

    def seam(**options):
        change = fuse(frames, **options).picture.astype(float) - fuse(still.frames).picture
        return np.abs(cv2.blur(change, (25, 25))).max()

    assert seam() < 2.5
    assert seam(even_exposure=False) > 15


def test_far_detail_does_not_shine_through_a_near_part(rms):
    rod = np.zeros(SHAPE, np.float32)
    rod[:, 150:166] = 1
    far = Surface(0.3 * textures.dead_leaves(1, SHAPE, 2), 0.0)
    near = Surface(0.03 * textures.clouds(2, SHAPE, 0.1), 1.0, rod)
    stack = render_stack([far, near], 6, 30, noise=1)
    inside = (slice(None), slice(152, 164))
    assert rms(stack.frames[0], stack.truth(0), inside) > 30
    assert rms(fuse(stack.frames).picture, stack.truth(0), inside) < 4.5


@pytest.mark.parametrize("place", [0, 3, 5])
@pytest.mark.parametrize("kind", ["black", "grey", "noise"])
def test_a_blank_frame_is_named_and_does_no_harm(slope, tmp_path, place, kind, rms):
    frames = slope(breathing=0.03).frames
    level, noise = {"black": (0, 0), "grey": (128, 0), "noise": (90, 1)}[kind]
    blank = np.random.default_rng(0).normal(level, noise, frames[0].shape).astype(np.uint8)
    fused = fuse(saved(tmp_path / "stack", [*frames[:place], blank, *frames[place:]]))
    assert len(fused.names) == 6
    assert [note.split()[0] for note in fused.notes] == [f"{place}.png"]
    assert rms(fused.picture, fuse(frames).picture) < 1.5


def test_a_registered_stack_with_dust_is_left_alone(still, slope):
    dust = np.ones(SHAPE, np.float32)
    for x, y in np.random.default_rng(0).integers(0, 240, (25, 2)).tolist():
        cv2.circle(dust, (x, y), 2, 0.4, cv2.FILLED)
    fused = fuse([(frame * dust).astype(np.uint8) for frame in still.frames])
    assert not any(place.is_moved or place.tone is not None for place in fused.placements)
    moving = slope(breathing=0.04).frames
    assert not any(place.is_moved for place in fuse(moving, align=False).placements)


@pytest.mark.parametrize(
    ("count", "breathing", "shake_px"), [(7, 0.06, 0), (7, -0.03, 9), (2, 0.01, 3), (30, 0.008, 0)]
)
def test_hand_held_motion_is_recovered(slope, count, breathing, shake_px):
    stack = slope(count, (360, 480), breathing=breathing, shake_px=shake_px, noise=2, blur_px=10)
    fused = fuse(stack.frames)
    assert worst_corner_px(fused, stack) < 0.5
    assert 0 < max(place.residual_px for place in fused.placements) < 0.5


@pytest.mark.parametrize("scale", [1, 4, 16])
def test_few_bits_in_sixteen_give_the_same_decisions(slope, scale):
    frames = slope(breathing=0.03).frames
    full, narrow = (
        fuse([f.astype(np.uint16) * s for f in frames], depth=True) for s in (257, scale)
    )
    assert narrow.picture.dtype == np.uint16
    assert np.abs(narrow.depth - full.depth).max() < 0.05
    assert np.percentile(np.abs(narrow.picture / scale - full.picture / 257), 99.9) < 1.5
    assert narrow.picture.max() < 256 * scale


@pytest.mark.parametrize("method", ["select", "pyramid"])
@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_a_sixteen_bit_ramp_survives(tmp_path, method, suffix):
    ramp = np.tile(np.arange(30_000, 30_320, dtype=np.uint16)[None, :, None], (64, 1, 3))
    fuse(saved(tmp_path / "in", [ramp] * 3, "{}" + suffix), method=method).save(
        output := tmp_path / f"out{suffix}"
    )
    assert np.array_equal(read_picture(output), ramp)


@pytest.mark.parametrize("count", [2, 8])
@pytest.mark.parametrize("breathing", [0, 0.05])
def test_plain_areas_are_no_noisier_than_one_frame(count, breathing):
    light = 0.2 * textures.dead_leaves(1, SHAPE)
    light[60:180, 100:220] = 0.01
    stack = render_stack([Surface(light, 0.0)], count, 8, breathing=breathing, noise=3)
    plain = (slice(85, 155), slice(125, 195))
    assert fuse(stack.frames).picture[plain].std() < 1.02 * stack.frames[0][plain].std()


def test_memory_is_the_same_for_8_and_64_frames(slope, tmp_path):
    frames = [cv2.resize(frame, (640, 480)) for frame in slope(8, colour=True).frames]
    few = saved(tmp_path / "few", frames, "{}.jpg")
    (many := tmp_path / "many").mkdir()
    for number in range(64):
        (many / f"{number}.jpg").hardlink_to(few / f"{number // 8}.jpg")
    assert peak_bytes(lambda: fuse(many)) < 1.15 * peak_bytes(lambda: fuse(few))


def test_memory_does_not_grow_from_one_scan_to_the_next(still, tmp_path):
    held = []
    tracemalloc.start()
    try:
        for scan in range(4):
            fuse(saved(tmp_path / f"scan{scan}", still.frames)).save(tmp_path / "out.png")
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[1] < still.frames[0].nbytes


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright_once(still, tmp_path, orientation, rms):
    folder = from_camera(tmp_path / "in", [still.frames[2]] * 2, orientation)
    fuse(folder).save(tmp_path / "out.jpg")
    with Image.open(folder / "0.jpg") as before, Image.open(tmp_path / "out.jpg") as after:
        expected = np.array(ImageOps.exif_transpose(before))
        assert rms(np.array(after), expected) < 2
        assert rms(np.array(ImageOps.exif_transpose(after)), expected) < 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_tags_survive_and_sizes_match_the_pixels(slope, tmp_path, suffix):
    frames = slope(3, colour=True, shake_px=2).frames
    fused = fuse(from_camera(tmp_path / "in", frames, 6), crop=True)
    fused.save(tmp_path / f"out{suffix}")
    with Image.open(tmp_path / f"out{suffix}") as image:
        exif, size = image.getexif(), image.size
        inner = exif.get_ifd(EXIF)
        assert image.info["icc_profile"] == PROFILE
        assert (exif[MODEL], float(inner[EXPOSURE_TIME]), exif[ORIENTATION]) == ("imx708", 0.02, 1)
        assert (inner[WIDTH], inner[HEIGHT]) == size == fused.picture.shape[1::-1]
        assert (exif.get(0x100, size[0]), exif.get(0x101, size[1])) == size
    assert size[0] < len(frames[0]) < size[1]


def test_names_do_not_change_the_result(slope, tmp_path):
    frames = slope(12, breathing=0.04).frames
    expected = fuse(frames).picture
    shuffled = np.random.default_rng(0).permutation(12).tolist()
    for folder in (
        saved(tmp_path / "unpadded", frames, "img_{}.png"),
        saved(tmp_path / "padded", frames, "IMG_{:03}.PNG"),
        saved(tmp_path / "reversed", frames[::-1]),
        saved(tmp_path / "tagged", [frames[n] for n in shuffled], positions=shuffled),
    ):
        assert np.array_equal(fuse(folder).picture, expected), folder.name


def test_frames_taken_at_one_focus_are_reported(still, tmp_path):
    notes = fuse(saved(tmp_path / "in", still.frames[:3], positions=[1.0, 2.5, 2.5])).notes
    assert notes == ("1.png and 2.png have the same lens position",)
    assert fuse([*still.frames, still.frames[-1]]).notes == (
        "frame 4 and frame 5 are the same picture",
    )
