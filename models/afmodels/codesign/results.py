"""What a run is asked for, and what it finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from afcore.checks import check_count, check_number
from afcore.frame import Floats
from afmodels.codesign.bench import Bench
from afmodels.codesign.diffraction import Diffraction
from afmodels.codesign.fidelity import Fidelity
from afmodels.codesign.imaging import Optics
from afmodels.codesign.judge import Judge
from afmodels.codesign.limits import Limits
from afmodels.codesign.task import Task
from afsim.lenses import Prescription
from afsim.spec import SensorSpec

CONTENDERS = ("start", "usual", "refocused", "joint", "flawless")
"""The lens as given, the least spot, that at the task's best focus, the co-design, and a lens with
no aberrations at all."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The sensor, the limits, and how hard to try."""

    pixel_um: float | None = None
    """By default the image circle is 4000 pixels across: 8 megapixels."""
    sensor: SensorSpec = field(default_factory=lambda: SensorSpec(hot_pixel_share=0))
    limits: Limits = field(default_factory=Limits)
    effort: float = 1.0
    """Scales every stage, and the time with them."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.pixel_um is not None:
            check_number("the pixel pitch in um", self.pixel_um, 0.3, 500)
        check_number("the effort", self.effort, 0.01, 20)
        check_count("the seed", self.seed, 0, 2**32 - 1)


@dataclass(frozen=True)
class Contender:
    """A lens with its tuned processing, judged on unseen scenes."""

    design: Floats
    lens: Prescription
    optics: Optics
    shares: Floats
    """The processing's settings, as shares of their ranges."""
    focus_um: float
    """How far the sensor was moved from the fixed back focus."""
    errors: Floats
    task: Task
    """For detection, it holds the detector that was trained behind this lens."""


class Gain(NamedTuple):
    """An improvement, in the task's `gain_unit`, with a 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    """The joint design, with the lenses that it is compared with."""

    bench: Bench
    judge: Judge
    contenders: dict[str, Contender]
    spots_um: Floats
    """The RMS spot after each iteration of the usual workflow."""
    round_errors: Floats
    """The error on the tuning scenes, at the start of the co-design and after each round."""
    fidelity: Fidelity

    @property
    def lens(self) -> Prescription:
        """The joint design."""
        return self.contenders["joint"].lens

    @property
    def diffraction(self) -> Diffraction:
        """Whether the least spot is already as sharp as the aperture allows."""
        return Diffraction(float(self.spots_um[-1]), self.judge.camera.f_number)

    def score(self, name: str) -> float:
        """A contender's score, in the task's `unit`."""
        return float(self.judge.task.score(self.contenders[name].errors.mean()))

    def gain(self, over: str = "usual", of: str = "joint") -> Gain:
        """The improvement of one contender over another."""
        return Gain(*self.judge.gain(self.contenders[over].errors, self.contenders[of].errors))
