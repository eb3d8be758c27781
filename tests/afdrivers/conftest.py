from dataclasses import replace

import pytest

from afcore import Autofocus
from afsim import CAMERA_MODULE_3, Layer, ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi

SHAPE = (144, 256)


@pytest.fixture
def make_module():
    """A simulated module that looks at a chart, or at a scene."""

    def make(subject=6.0, shape=SHAPE, light=1000.0, **profile):
        if not isinstance(subject, Scene):
            subject = Scene.flat(textures.dead_leaves(seed=3), subject)
        spec = ModuleSpec(profile=replace(CAMERA_MODULE_3, **profile), shape=shape)
        return SimulatedModule(subject, spec, seed=3, light=light)

    return make


@pytest.fixture
def make_pi(make_module):
    """An emulated Raspberry Pi that looks at a chart, or at a scene."""

    def make(generation=5, model="imx708", bare_chip=None, bridge=False, **module):
        return RaspberryPi(
            make_module(**module), generation, model, bare_chip=bare_chip, bridge=bridge
        )

    return make


@pytest.fixture
def near_top_left():
    """The top left quarter is at 6 dioptres, and the rest at 3."""
    front = textures.dead_leaves(seed=4, shape=SHAPE)
    alpha = 0 * front
    alpha[: SHAPE[0] // 2, : SHAPE[1] // 2] = 1
    return Scene((Layer(textures.dead_leaves(seed=5), 3.0), Layer(front, 6.0, alpha)))


@pytest.fixture
def focus_board():
    """Let an open board settle, focus it, and return the turn with the verdict."""

    def focus(board, **settings):
        loop = board.loop(Autofocus(board.profile, **settings))
        for _ in range(10):
            loop.step()
        return loop.focus()

    return focus
