import cv2
import numpy as np
import pytest

from afcore.imaging import DualPixelPair, deblur
from afcore.imaging.offset import estimate_offsets
from afcore.io.pictures import read_pair
from afcore.optics import BlurLayer, Pupil, render_layers
from afsim import textures

SHAPE = (256, 320)
SCENE = 0.4 * textures.dead_leaves(4, SHAPE)
Y, X = np.indices(SHAPE, np.float32)


def exposed(views, offset_px=0.0, electrons=6000, **options):
    moved = [
        cv2.remap(view, X + way * offset_px, Y, cv2.INTER_LANCZOS4, None, cv2.BORDER_REFLECT)
        for view, way in zip(views, (0.5, -0.5), strict=True)
    ]
    light = np.random.default_rng(0).poisson(np.maximum(moved, 0) * electrons) / electrons
    if options.get("split") == "vertical":
        light = light.swapaxes(1, 2)
    return DualPixelPair(*light.astype(np.float32), white_level=1, **options)


def rendered(blur_px, softness=0.9):
    return render_layers([BlurLayer(SCENE, blur_px)], Pupil(softness=softness))


def error(pair, picture, where=np.s_[8:-8, 8:-8]):
    return np.std((pair.turned(picture) - rendered(0.0)[0])[where])


@pytest.mark.parametrize("offset_px", [0.7, -2.0, 5.0, 1 + X / 200], ids=["0.7", "-2", "5", "tilt"])
@pytest.mark.parametrize("electrons", [1000, 6000])
def test_the_offset_of_sharp_views_is_found(offset_px, electrons):
    found = estimate_offsets(*exposed(rendered(0.0), offset_px, electrons).grey())
    assert np.abs(cv2.resize(found, SHAPE[::-1]) - offset_px)[:, 32:-32].max() < 0.15


@pytest.mark.parametrize("blur_px", [0.0, 6.0, -9.0, 14.0, 24.0])
@pytest.mark.parametrize("softness", [0.15, 0.9, 2.0])
def test_blur_is_not_taken_for_an_offset(blur_px, softness):
    assert estimate_offsets(*exposed(rendered(blur_px, softness)).grey()) is None


@pytest.mark.parametrize(("offset_px", "split"), [(1.0, "horizontal"), (-3.0, "vertical")])
def test_sharp_views_with_an_offset_are_not_sharpened(offset_px, split):
    pair, exact = exposed(rendered(0.0), offset_px, split=split), exposed(rendered(0.0))
    assert error(pair, deblur(pair)) < 1.2 * error(exact, exact.combined())


def test_the_sharp_part_gives_the_offset_for_the_blurred_part():
    views, blurred = np.where(X < 150, rendered(0.0), rendered(10.0)), np.s_[8:-8, 190:-8]
    pair, exact = exposed(views, 2.0), exposed(views)
    assert error(pair, deblur(pair), blurred) < 1.1 * error(exact, deblur(exact), blurred)


def test_a_shift_of_real_sharp_views_is_found(data):
    folder = data / "canon-r6" / "flat" / "001" / "1500" / "f20"
    left, right = read_pair(folder / "l.png", folder / "r.png")
    assert estimate_offsets(*DualPixelPair(left, right).grey()) is None
    found = estimate_offsets(*DualPixelPair(left[:, 2:], right[:, :-2]).grey())
    assert np.abs(found - 2).max() < 0.15
