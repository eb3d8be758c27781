import numpy as np
import pytest

from afsim import textures
from afsim.focal_stacks import Surface, render_stack


@pytest.fixture(scope="session")
def slope():
    """Make a stack of a patterned floor that runs from far at the top to near at the bottom."""

    def make(count=5, shape=(240, 320), colour=False, blur_px=12, **options):
        light = 0.2 * textures.dead_leaves(3, shape) * textures.clouds(4, shape, 0.3)
        if colour:
            light = np.dstack([light * textures.clouds(seed, shape, 0.2) for seed in range(3)])
        nearness = np.tile(np.linspace(0, 1, shape[0], dtype=np.float32)[:, None], (1, shape[1]))
        return render_stack([Surface(light, nearness)], count, blur_px, **{"noise": 1} | options)

    return make


@pytest.fixture(scope="session")
def still(slope):
    return slope()


@pytest.fixture(scope="session")
def rms():
    def error(picture, truth, where=(slice(10, -10), slice(10, -10))):
        return float(np.sqrt(np.mean((picture.astype(float) - truth)[where] ** 2)))

    return error
