"""The simulated scene of the live view, with the values that its sliders change."""

from dataclasses import replace
from typing import Any

import numpy as np

from afcore.checks import check_number
from afsim import ModuleSpec, Scene, SimulatedModule
from aftools.demo.card import CARD
from aftools.episodes import Pictures

SCENE_RANGES = {"distance_m": (0.1, 1.5), "light": (1.0, 3000.0)}
"""Light is in electrons per half pixel."""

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
