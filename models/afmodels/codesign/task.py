"""What a lens is designed for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from afcore.checks import check_number
from afcore.frame import Floats
from afmodels.codesign.black_box import Ranges
from afmodels.codesign.imaging import Camera, Optics
from afmodels.codesign.scenes import draw_scenes

Scenes = Sequence[Any]
"""Of the kind that the task's `scenes` gives."""

_SCENES, _LEAST_SCENES = 150, 8


@dataclass(frozen=True)
class Stage:
    """A camera in front of some scenes."""

    camera: Camera
    optics: Optics
    scenes: Scenes


class Shots(NamedTuple):
    """Raw patches from the sensor, and the ground truth for their processing."""

    raw: Tensor
    truth: Tensor


class Task(ABC):
    """The processing behind the sensor, in a real and a differentiable form, and its score."""

    name: str
    unit: str
    ranges: Ranges
    """The settings of the processing."""

    usual_grey_e: ClassVar[float]
    patches_to_step: ClassVar[int]
    patches_to_tune: ClassVar[int]
    patches_to_judge: ClassVar[int]
    trials_per_setting: ClassVar[int] = 25
    search_share: ClassVar[float] = 1.0
    """Of the tuning patches, for each trial of a search."""
    most_spot_growth: ClassVar[float]
    """How much larger than the least the RMS spot may become for this task's sake."""

    def __init__(self, grey_e: float | None = None) -> None:
        """`grey_e` is the light, as electrons in a mid-grey green pixel in the frame's middle."""
        grey_e = self.usual_grey_e if grey_e is None else grey_e
        self.grey_e = check_number("the electrons at mid grey", grey_e, 1, 1e5)

    def scenes(self, seed: int, effort: float) -> list[Scenes]:
        """Three sets that share nothing: for training, for tuning and for judging."""
        count = max(math.ceil(_SCENES * min(effort, 1)), _LEAST_SCENES)
        return [draw_scenes(np.random.default_rng([seed, 0, part]), count) for part in range(3)]

    @abstractmethod
    def shoot(self, stage: Stage, rng: np.random.Generator, count: int) -> Shots:
        """Expose `count` patches over the frame. Gradients reach the optics."""

    @abstractmethod
    def loss(self, shots: Shots, shares: Tensor) -> Tensor:
        """The differentiable error, with settings as shares of their ranges."""

    @abstractmethod
    def errors(self, shots: Shots, shares: Floats, calibration: Shots) -> Floats:
        """Each patch's error with the real processing, which may be calibrated on other shots."""

    def objective(self, shots: Shots, shares: Floats) -> float:
        """What a search for settings minimises, with the real processing."""
        return float(self.errors(shots, shares, shots).mean())

    def learn(  # noqa: B027
        self,
        shoot: Callable[[np.random.Generator], Shots],
        shares: Floats,
        steps: int,
        checkpoint: Path,
    ) -> None:
        """Fit whatever `loss` needs to act like the real processing near those settings."""

    def score(self, error: float) -> float:
        """A mean error in this task's `unit`."""
        return error

    def gain(self, before: float, after: float) -> float:
        """How much better one mean error is than another, in `gain_unit`."""
        return 100 * (before - after) / max(abs(before), 1e-30)

    @property
    def gain_unit(self) -> str:
        """The unit of an improvement: decibels for a score in decibels, or else per cent."""
        return "dB" if self.unit == "dB" else "%"
