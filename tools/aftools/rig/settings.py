"""The rig file's tables. Each field is a key; docs/rigs.md describes them."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

from afcore.checks import check_count, check_number, check_range
from afcore.errors import InputError
from afcore.window import Window
from aftools.boards.serial_lenses import LensSettings
from aftools.rig.chart import EDGE_WINDOWS

Fault = Literal[
    "none",
    "sticky-coil",
    "tilted-sensor",
    "swapped-views",
    "extra-latency",
    "wrong-gain",
    "phase-offset",
    "slow-coil",
    "shifted-infinity",
    "dead-lens",
    "any",
]
MAX_DISTANCES = 100
_EMULATED_LENSES = ("bus-pirate", "optotune", "scf4")


@dataclass(frozen=True, kw_only=True)
class CameraSettings:
    """`[camera]`."""

    source: str = "auto"
    profile: str | None = None
    layout: str = "single"
    size: tuple[int, int] | None = None
    pixel_format: str | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        if self.gamma is not None:
            check_number("camera.gamma", self.gamma, 0.2, 5)


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    """`[stage]`."""

    port: str
    travel_mm: tuple[float, float]
    sensor_distance_mm: float
    """From the sensor to the target with the stage at 0."""
    direction: Literal["away", "towards"] = "away"
    baud: int = 115200
    axis: Literal["X", "Y", "Z"] = "X"
    feed_mm_min: float = 1500.0
    homing: bool = True
    backlash_mm: float = 0.0
    settle_frames: int = 6

    def __post_init__(self) -> None:
        check_range("stage.travel_mm", self.travel_mm)
        check_number("stage.sensor_distance_mm", self.sensor_distance_mm)
        check_count("stage.settle_frames", self.settle_frames, 0, 1000)

    def distance_mm(self, position_mm: float) -> float:
        """How far the target is from the sensor with the stage there."""
        return self.sensor_distance_mm + position_mm * (1 if self.direction == "away" else -1)

    def position_mm(self, distance_mm: float) -> float:
        """Where the stage must be for that, to the micrometre."""
        along = distance_mm - self.sensor_distance_mm
        return round(along if self.direction == "away" else -along, 3)


@dataclass(frozen=True, kw_only=True)
class TargetSettings:
    """`[target]`."""

    distances_mm: tuple[float, ...] | None = None
    edges: tuple[tuple[float, float, float, float], ...] = EDGE_WINDOWS
    tracking_s: float = 3.0

    def __post_init__(self) -> None:
        check_count("the count of distances_mm", len(self.distances_mm or ()), 0, MAX_DISTANCES)
        for distance in self.distances_mm or ():
            if distance != math.inf:
                check_number("target.distances_mm", distance, 1)
        for edge in self.edges:
            Window.checked(edge)
        check_number("target.tracking_s", self.tracking_s, 0.5, 600)


@dataclass(frozen=True, kw_only=True)
class LightSettings:
    """`[light]`."""

    control: Literal["none", "spindle", "operator"] = "none"
    level: float = 1.0
    low: float = 0.02
    settle_frames: int = 30

    def __post_init__(self) -> None:
        check_number("light.level", self.level, 0.001, 1)
        check_number("light.low", self.low, 0, 1)
        check_count("light.settle_frames", self.settle_frames, 0, 1000)


@dataclass(frozen=True, kw_only=True)
class CollimatorSettings:
    """`[collimator]`: a fixed lens before the camera, which makes a near target look distant."""

    focal_length_mm: float
    sensor_distance_mm: float

    def __post_init__(self) -> None:
        check_number("collimator.focal_length_mm", self.focal_length_mm, 1)
        check_number("collimator.sensor_distance_mm", self.sensor_distance_mm, 0)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """`[limits]`. One left as None follows from the profile's focus tolerance."""

    latency_error_frames: int = 0
    settling_ms: float = 70.0
    hysteresis_dioptres: float | None = None
    tilt_dioptres: float | None = None
    gain_error: float = 0.15
    offset_dioptres: float | None = None
    mtf50: float = 0.15
    focus_frames: int = 40
    repeatability_dioptres: float | None = None
    accuracy_dioptres: float | None = None
    mtf50_share: float = 0.75
    scale_error_dioptres: float = 1.5
    low_light_dioptres: float | None = None
    hunting_dioptres: float | None = None
    tracking_dioptres: float | None = None

    def __post_init__(self) -> None:
        for each in fields(self):
            check_number(f"limits.{each.name}", getattr(self, each.name) or 0, 0)


@dataclass(frozen=True, kw_only=True)
class OwnLimits:
    """One entry of `[tests.limits]`."""

    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        given = [check_number("tests.limits", x) for x in (self.low, self.high) if x is not None]
        if not given or given != sorted(given):
            raise InputError("each of tests.limits needs a low, a high, or a low below its high")


@dataclass(frozen=True, kw_only=True)
class SuiteSettings:
    """`[tests]`."""

    require: tuple[str, ...] | None = None
    """The tests without which a module has not passed. None is all of them."""
    pytest: tuple[str, ...] = ()
    limits: dict[str, OwnLimits] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.require == ():
            raise InputError("tests.require is empty; name a test, or leave it out to require all")


@dataclass(frozen=True, kw_only=True)
class SimSettings:
    """`[sim]`, for a camera whose source is `sim`."""

    seed: int = 0
    fault: Fault = "none"
    fault_share: float = 1.0

    def __post_init__(self) -> None:
        check_number("sim.fault_share", self.fault_share, 0, 1)
        check_count("sim.seed", self.seed, 0, 2**32)


@dataclass(frozen=True, kw_only=True)
class Rig:
    """A whole bench. Distances are from the sensor."""

    name: str = ""
    camera: CameraSettings = field(default_factory=CameraSettings)
    lens: LensSettings = field(default_factory=LensSettings)
    stage: StageSettings | None = None
    target: TargetSettings = field(default_factory=TargetSettings)
    light: LightSettings = field(default_factory=LightSettings)
    collimator: CollimatorSettings | None = None
    limits: Limits = field(default_factory=Limits)
    tests: SuiteSettings = field(default_factory=SuiteSettings)
    sim: SimSettings = field(default_factory=SimSettings)
    path: Path | None = field(default=None, metadata={"is_key": False})

    def __post_init__(self) -> None:
        if self.camera.source == "sim" and self.lens.driver not in ("auto", *_EMULATED_LENSES):
            raise InputError(
                f"a simulated bench has no lens.driver {self.lens.driver!r}; "
                f"it emulates {', '.join(_EMULATED_LENSES)}"
            )
        if self.light.control == "spindle" and self.stage is None:
            raise InputError("light.control is spindle, but there is no [stage]")
        if self.stage is not None:
            obstacle_mm = self.collimator.sensor_distance_mm if self.collimator else 0.0
            if min(map(self.stage.distance_mm, self.stage.travel_mm)) <= obstacle_mm:
                what = "collimator" if self.collimator else "sensor"
                raise InputError(f"stage.travel_mm would carry the target into the {what}")
        for distance in self.target.distances_mm or ():
            self.check_reach(1000 / distance)

    def dioptres(self, target_mm: float) -> float:
        """How near a target at that distance looks."""
        if self.collimator is None:
            return 1000 / target_mm
        focal, lens_at = self.collimator.focal_length_mm, self.collimator.sensor_distance_mm
        gap = target_mm - lens_at
        return 1000 * (focal - gap) / (lens_at * (focal - gap) + gap * focal)

    def target_mm(self, dioptres: float) -> float:
        """Where a target must stand to look that near."""
        if self.collimator is None:
            return 1000 / dioptres if dioptres > 0 else math.inf
        focal, lens_at = self.collimator.focal_length_mm, self.collimator.sensor_distance_mm
        behind = 1000 - dioptres * lens_at
        spread = behind + dioptres * focal
        return lens_at + focal * behind / spread if min(behind, spread) > 0 else math.nan

    def check_reach(self, dioptres: float) -> None:
        """Refuse a distance that the bench cannot show."""
        target_mm = self.target_mm(check_number("the target's dioptres", dioptres))
        if math.isnan(target_mm):
            raise InputError(f"the collimator cannot show a target at {dioptres:g} dioptres")
        if (stage := self.stage) is not None:
            nearest, furthest = sorted(map(stage.distance_mm, stage.travel_mm))
            if not stage.travel_mm[0] <= stage.position_mm(target_mm) <= stage.travel_mm[1]:
                raise InputError(
                    f"the target would be {target_mm:.1f} mm from the sensor, "
                    f"but the stage reaches only from {nearest:g} to {furthest:g} mm"
                )
