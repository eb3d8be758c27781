"""An open bench: what calibration, the rig tests and the `rig` fixture work with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from afcore.calibration.distances import describe_distance
from afcore.calibration.probe import LensProbe
from afcore.calibration.samples import Sampler
from afcore.checks import check_number
from afcore.control.autofocus import Autofocus
from afcore.control.decision import Failure, State
from afcore.control.loop import FocusLoop
from afcore.devices import Camera, Lens
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.measure.estimators import Estimator
from afcore.profile import CameraProfile
from afdrivers.serial import GrblStage
from aftools.rig.judge import EdgeJudge
from aftools.rig.outcomes import Metric
from aftools.rig.prompts import Operator
from aftools.rig.settings import Rig

if TYPE_CHECKING:
    from afdrivers.board import Board
    from aftools.rig.simulation import Simulation

_DEFAULT_DISTANCES = 5
_SPARE_TRAVEL = 0.25  # of the lens's, at its near end: sweeps need room on both sides of focus


class Focusing(NamedTuple):
    """How one search ended."""

    state: State
    frames: int
    position: float
    """The lens's, in dioptres."""
    failure: Failure | None = None


@dataclass(eq=False)
class Bench:
    """Use `open_bench` to get one. It is a calibration `Target`."""

    rig: Rig
    camera: Camera
    lens: Lens
    profile: CameraProfile
    lens_path: str
    stage: GrblStage | None
    operator: Operator
    board: "Board | None" = None
    simulation: "Simulation | None" = None
    estimator: Estimator | None = None

    def __post_init__(self) -> None:
        self.judge = EdgeJudge(self.rig, self.profile.black_level)
        self.probe = LensProbe(self.camera, self.lens, Sampler(self.profile))
        self.subjects: Sequence[float] = self._choose_subjects()
        """The distances to test at, in rising dioptres."""
        self.can_dim = self.rig.light.control != "none"
        self.measurements: list[Metric] = []
        """What `measure` has been given."""
        self._placed: float | None = math.nan
        self._light = math.nan if self.rig.light.control == "spindle" else 1.0

    @property
    def serial_number(self) -> str | None:
        """The module's, if its profile has one or it is simulated."""
        simulated = None if self.simulation is None else self.simulation.serial_number
        return self.profile.serial_number or simulated

    def place(self, dioptres: float | None) -> None:
        """Show the chart at that distance, or with None at any, and return once it is still."""
        if dioptres is not None:
            self.rig.check_reach(dioptres)
        if self.stage is not None and self.rig.stage is not None and dioptres is not None:
            self.stage.move_to(self.rig.stage.position_mm(self.rig.target_mm(dioptres)))
            self._skip_frames(self.rig.stage.settle_frames)
        elif dioptres != self._placed:
            self.operator(self._placing(dioptres))
            if self.simulation is not None and dioptres is not None:
                self.simulation.place_by_hand(dioptres)
        self._placed = dioptres
        if refresh := getattr(self.lens, "refresh", None):
            refresh()  # a coil chip forgets its settings if its supply dips

    def place_at_mm(self, distance_mm: float) -> None:
        """`place` by distance from the sensor, which may be `math.inf`."""
        is_infinite = distance_mm == math.inf
        self.place(0.0 if is_infinite else 1000 / check_number("distance_mm", distance_mm, 1))

    def set_light(self, share: float) -> None:
        """Set a share of the normal light, and wait for the exposure to follow."""
        if check_number("light", share, 0, 1) == self._light:
            return
        if not self.can_dim:
            raise InputError("this bench cannot dim its light: set light.control in the rig file")
        if self.rig.light.control == "spindle" and self.stage is not None:
            self.stage.set_light(share * self.rig.light.level)
        else:
            wording = {0.0: "Turn the light off", 1.0: "Turn the light back up"}
            self.operator(wording.get(share, f"Dim the light to {share:.1%}"))
            if self.simulation is not None:
                self.simulation.light_by_hand(share * self.rig.light.level)
        self._light = share
        self._skip_frames(self.rig.light.settle_frames)

    def loop(self, **options: Any) -> FocusLoop:
        """A fresh loop on this bench. `options` go to `Autofocus`."""
        autofocus = Autofocus(self.profile, **{"estimator": self.estimator, **options})
        if self.board is not None:
            return self.board.loop(autofocus)
        return FocusLoop(self.camera, self.lens, autofocus)

    def focus(self, start: float | None = None, **options: Any) -> Focusing:
        """Run one search, from `start` dioptres if given. `options` go to `Autofocus`."""
        self.probe.settle_at(self.lens.position if start is None else start)
        loop, indices = self.loop(**options), []
        loop.observers.append(lambda step: indices.append(step.frame.index))
        decision = loop.focus().decision
        frames = indices[-1] - indices[0] + 1
        return Focusing(decision.state, frames, self.lens.position, decision.failure)

    def settled_frame(self) -> Frame:
        """A frame that shows the last move. It is valid until the next is read."""
        self.probe.settle_at(self.lens.position)
        return next(self.probe.play([self.lens.position]))

    def mtf50(self) -> float:
        """The chart's edges' sharpness now, in cycles per pixel. NaN if they are lost in blur."""
        return self.judge(self.settled_frame())

    def measure(
        self,
        name: str,
        value: float,
        unit: str = "",
        *,
        low: float | None = None,
        high: float | None = None,
        expected: float | None = None,
    ) -> None:
        """Add a measurement to the reports, and fail the calling test if it is outside its limits.

        Limits under that name in the rig file replace `low` and `high`.
        """
        __tracebackhide__ = True
        low, high, expected = (
            None if each is None else check_number(f"a limit of {name}", each, -1e300, 1e300)
            for each in (low, high, expected)
        )
        metric = self.limited(Metric(str(name), float(value), str(unit), low, high, expected))
        self.measurements.append(metric)
        if not metric.passed:
            raise AssertionError(str(metric))

    def limited(self, metric: Metric) -> Metric:
        """The measurement under any limits that `[tests.limits]` has for it."""
        limits = self.rig.tests.limits.get(metric.name)
        return metric if limits is None else metric._replace(low=limits.low, high=limits.high)

    def _skip_frames(self, count: int) -> None:
        for _ in self.probe.play([self.lens.position] * count):
            pass

    def _placing(self, dioptres: float | None) -> str:
        if dioptres is None:
            return "Hold a detailed, flat chart square to the camera, filling the frame"
        if (target_mm := self.rig.target_mm(dioptres)) == math.inf:
            return "Point the camera at distant detail"
        looks = f" (it will look as at {describe_distance(dioptres)})" * bool(self.rig.collimator)
        return f"Put the chart {target_mm:.0f} mm from the sensor{looks}"

    def _choose_subjects(self) -> list[float]:
        if (distances := self.rig.target.distances_mm) is not None:
            return sorted({1000 / distance for distance in distances})
        far, near = self.lens.limits
        far, near = max(far, 0.0), near - _SPARE_TRAVEL * (near - far)
        if (stage := self.rig.stage) is None:
            return [1000 / round(1000 / each) for each in np.linspace(far, near, 7)[1::2].tolist()]
        reach = sorted(self.rig.dioptres(stage.distance_mm(end)) for end in stage.travel_mm)
        if max(far, reach[0]) >= min(near, reach[1]):
            raise InputError("the lens cannot focus anywhere on the stage's travel")
        spread = np.linspace(max(far, reach[0]), min(near, reach[1]), _DEFAULT_DISTANCES)
        return [float(each) for each in spread]
