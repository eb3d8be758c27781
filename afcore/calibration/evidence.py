"""Everything that a calibration rests on, from a bench or from files."""

from dataclasses import dataclass, field
from pathlib import Path

from afcore.calibration.noise import NoiseLevel
from afcore.calibration.step_response import StepResponse
from afcore.calibration.sweeps import Sweep


@dataclass
class Evidence:
    """Measurements are added as they are made, so an interrupted run keeps them."""

    sweeps: list[Sweep] = field(default_factory=list)
    steps: list[StepResponse] = field(default_factory=list)
    noise: list[NoiseLevel] = field(default_factory=list)
    frames: int = 0
    """How many were read."""
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed, for the user."""
    files: set[Path] = field(default_factory=set)
    """What it was read from, which no output may replace."""
    picture_shapes: set[tuple[int, ...]] = field(default_factory=set)
