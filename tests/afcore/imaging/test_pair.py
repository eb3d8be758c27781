import tracemalloc

import numpy as np
import pytest

from afcore import CameraProfile, InputError
from afcore.imaging import DualPixelPair
from afsim import textures

SCENE = textures.clouds(0, (96, 1100), 0.3)
TEN_BITS = CameraProfile(black_level=64, white_level=1023)
RAMP = np.linspace(0.7, 1.3, SCENE.shape[1], dtype=np.float32) * np.ones_like(SCENE)
FLAT = RAMP, 2 - RAMP


def test_raw_levels_are_not_applied_to_processed_views():
    view = np.clip(100 * SCENE, 0, 255).astype(np.uint8)
    pair = DualPixelPair(view, view, TEN_BITS)
    np.testing.assert_array_equal(pair.displayed(pair.combined()), view)
    assert DualPixelPair(view, view, TEN_BITS, black_level=16).profile.black_level == 16


def test_views_deeper_than_the_white_level_are_refused():
    view = (1024 + 3000 * SCENE).astype(np.uint16)
    with pytest.raises(InputError, match="far above the white level of 1023"):
        DualPixelPair(view, view, TEN_BITS)


def test_one_black_view_is_refused():
    with pytest.raises(InputError, match="the right view holds nothing"):
        DualPixelPair(SCENE, 0 * SCENE)


def test_flat_fields_even_the_views_unless_they_are_swapped():
    views = [SCENE * sheet for sheet in FLAT]
    for light in DualPixelPair(*views, flat=FLAT, white_level=1).light():
        np.testing.assert_allclose(light, SCENE, rtol=0.01)
    with pytest.raises(InputError, match="swapped"):
        DualPixelPair(*views, flat=FLAT[::-1])


def test_light_and_its_display_make_no_spare_copies():
    view = np.random.default_rng(0).integers(256, size=(1024, 4096, 3), dtype=np.uint16)
    pair = DualPixelPair(view, view, gamma=2)
    tracemalloc.start()
    light = pair.combined()
    pair.displayed(light)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.8 * light.nbytes
