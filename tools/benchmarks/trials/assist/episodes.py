"""A blank wall in darkness, through the real loop."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from afcore import Autofocus, FocusLoop, Frame, RangeMap
from afcore.assist import RangedCamera
from afcore.control.decision import Mode
from afsim import ModuleSpec, SimulatedModule
from aftools.episodes import Pictures, scenes
from aftools.episodes.runner import play
from aftools.episodes.scores import Episode

MOST_FRAMES = 4

_INFINITY_SIGMA_DIOPTRES = 0.03
"""What calibration leaves of a unit's offset, which no range can reveal."""

MakeRanger = Callable[[SimulatedModule, int], Callable[[Frame], RangeMap | None]]


def dark_wall(make_ranger: MakeRanger, seed: int) -> Episode:
    """One search, with the wall and the lens anywhere in its travel, and no light at all."""
    rng = np.random.default_rng(seed)
    spec = ModuleSpec().random_unit(rng)
    coil = replace(spec.coil, offset_dioptres=rng.normal(0, _INFINITY_SIGMA_DIOPTRES))
    travel = spec.profile.lens_range
    wall = scenes.blank(rng, Pictures(), travel)
    module = SimulatedModule(wall, replace(spec, coil=coil), seed, rng.uniform(*travel), light=0)
    camera = RangedCamera(module.camera, make_ranger(module, seed))
    return play(FocusLoop(camera, module.lens, Autofocus(module.profile)), module, Mode.AUTO, seed)


def is_quick(episode: Episode) -> bool:
    """Whether it was truly focused, and said so within four frames."""
    return episode.succeeded() and episode.verdict_frame <= MOST_FRAMES
