"""The simulator as a source: the demo's card before its hedge."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from afcore.checks import check_number
from afcore.control.autofocus import Autofocus
from afcore.control.loop import FocusLoop
from afsim import CAMERA_MODULE_3, ModuleSpec, Scene, SimulatedModule
from aftools.common.options import profile_with
from aftools.demo.card import CARD
from aftools.episodes import Pictures
from aftools.live.pictures import develop
from aftools.live.source import Developed, Pacer, Source, VirtualBoard

SCENE_RANGES = {"distance_m": (0.1, 1.5), "light": (1.0, 3000.0)}
"""Light is in electrons per half pixel."""

_SHAPE = (320, 560)
_HEDGE_M, _CARD_M = 2.0, 0.2


class CardScene:
    """The card's distance and the light, to be changed between frames."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.values = {"distance_m": _CARD_M, "light": 1000.0}
        hedge, card = CARD.scene(np.random.default_rng(1), Pictures(), (0, 0)).layers
        hedge = replace(hedge, dioptres=1 / _HEDGE_M)
        card = replace(card, dioptres=lambda _: 1 / self.values["distance_m"])
        self.module = SimulatedModule(Scene((hedge, card)), spec, light=self.values["light"])

    def change(self, **given: Any) -> None:
        """Take the values if they are all valid."""
        checked = {name: check_number(name, given[name], *SCENE_RANGES[name]) for name in given}
        self.values = self.values | checked
        self.module.light = self.values["light"]


def open_simulator(stack: ExitStack, profile: str | None, settings: dict[str, Any]) -> Source:
    """A dual-pixel module that runs in real time, and drops frames if the loop is late."""
    scene = CardScene(ModuleSpec(profile=profile_with(profile, CAMERA_MODULE_3), shape=_SHAPE))
    module = scene.module

    def drop_frames(late_s: float) -> None:
        if missed := int(late_s * module.frame_rate):
            module.clock.now_ns += (missed + 1) * module.period_ns

    camera = Developed(module.camera, lambda frame: develop(frame, module.profile))
    board = VirtualBoard(camera, stack.enter_context(module.lens), module.profile)
    loop = FocusLoop(camera, board.lens, Autofocus(module.profile, **settings))
    return Source("simulator", module.profile.name, board, loop, Pacer(drop_frames), scene)
