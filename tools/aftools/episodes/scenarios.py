"""The rows of the frames-to-focus table."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from afcore.control.decision import Mode, State
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afsim import CAMERA_MODULE_3, ModuleSpec, Output, SensorSpec, SimulatedModule
from aftools.episodes import scenes
from aftools.episodes.pictures import Pictures
from aftools.episodes.scores import Target

BRIGHT_E, DIM_E, DARK_E = 1000.0, 30.0, 5.0

_SENSOR = SensorSpec(contrast_grid=(4, 4))


@dataclass(frozen=True)
class Scenario:
    """A kind of scene and camera. Each seed gives another unit, picture, subject and start."""

    name: str
    title: str
    target: Target
    scene: scenes.SceneMaker = scenes.plain
    light: float = BRIGHT_E
    """Electrons per half pixel."""
    outputs: Output = Output.PAIR
    latency_frames: int = 2
    gain_known: bool = True
    mode: Mode = Mode.AUTO
    wanted: State = State.FOCUSED
    shape: tuple[int, int] = (160, 224)
    window: Window = WHOLE_FRAME
    start: float | None = None
    """Where the lens begins; None is anywhere."""
    profile: CameraProfile | None = None
    """Another camera than the Camera Module 3. The scene and start are spread over its travel."""
    true_distances: bool = False
    """Leave the scene where it is, whatever the camera."""

    @property
    def stretch(self) -> float:
        """The camera's travel over the Camera Module 3's."""
        travel = np.ptp((self.profile or CAMERA_MODULE_3).lens_range)
        return float(travel / np.ptp(CAMERA_MODULE_3.lens_range))

    def module(self, seed: int, pictures: Pictures | None = None) -> SimulatedModule:
        """The camera and scene of one episode."""
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        profile = replace(CAMERA_MODULE_3, latency_frames=self.latency_frames)
        spec = ModuleSpec(profile=profile, shape=self.shape, outputs=self.outputs, sensor=_SENSOR)
        spec = spec.random_unit(rng)
        if not self.gain_known:
            either_sign = spec.optics.gain_factor * float(rng.choice([-1, 1]))
            spec = replace(
                spec,
                profile=replace(profile, disparity_per_dioptre=None),
                optics=replace(spec.optics, gain_factor=either_sign),
            )
        far, near = profile.lens_range
        offset = spec.coil.offset_dioptres
        scene = self.scene(
            rng, pictures or Pictures(), (far + max(offset, 0), near + min(offset, 0))
        )
        noise_seed = int(rng.integers(2**63))
        start = rng.uniform(far, near) if self.start is None else self.start
        if other := self.profile:
            extra_latency = self.latency_frames - CAMERA_MODULE_3.latency_frames
            gain = other.disparity_per_dioptre if self.gain_known else None
            latency = other.latency_frames + extra_latency
            spec = spec.refitted(replace(other, latency_frames=latency, disparity_per_dioptre=gain))
            start = other.lens_range[0] + self.stretch * start
            scene = scene if self.true_distances else scene.moved(other.lens_range[0], self.stretch)
        return SimulatedModule(scene, spec, noise_seed, start, light=self.light)


_GRID = Output.PHASE | Output.IMAGE
_PLAIN = Output.IMAGE

_ROWS = (
    Scenario("bright", "1000 electrons", Target(0.98, 4)),
    Scenario("dim", "30 electrons", Target(0.98, 4), light=DIM_E),
    Scenario("dark", "5 electrons", Target(0.95, 5), light=DARK_E),
    Scenario("unknown-gain", "gain and sign not given", Target(0.98, 6), gain_known=False),
    Scenario("grid", "sensor's phase grid, bright", Target(0.95, 5), outputs=_GRID),
    Scenario("grid-dim", "sensor's phase grid, dim", Target(0.95, 6), light=DIM_E, outputs=_GRID),
    Scenario("no-phase", "no phase, bright", Target(0.98, 11), outputs=_PLAIN),
    Scenario("no-phase-dim", "no phase, dim", Target(0.98, 11), light=DIM_E, outputs=_PLAIN),
    Scenario("isp", "ISP contrast alone, bright", Target(0.98, 14), outputs=Output.CONTRAST),
    Scenario(
        "isp-dim", "ISP contrast alone, dim", Target(0.98, 14), light=DIM_E, outputs=Output.CONTRAST
    ),
    Scenario("edges", "only edges along the split", Target(0.95, 12), scenes.level_edges),
    Scenario("stripes", "stripes of 8-20 px", Target(0.95, 14), scenes.stripes),
    Scenario("two-depths", "two depths: the nearer", Target(0.95, 6), scenes.two_depths),
    Scenario("lamps", "clipped lamps in the dark", Target(0.95, 6), scenes.lamps, light=10.0),
    Scenario("blank", "blank wall: gives up", Target(1.0, 14), scenes.blank, wanted=State.FAILED),
    Scenario("slow", "latency 7, with phase", Target(0.98, 14), latency_frames=7),
    Scenario(
        "slow-no-phase", "latency 7, no phase", Target(0.95, 22), outputs=_PLAIN, latency_frames=7
    ),
    Scenario(
        "swinging", "continuous, swinging", Target(0.95), scenes.swinging, mode=Mode.CONTINUOUS
    ),
    Scenario(
        "still",
        "continuous, still and dim",
        Target(0.995, travel=0.02),
        light=DIM_E,
        mode=Mode.CONTINUOUS,
    ),
)
SCENARIOS = {scenario.name: scenario for scenario in _ROWS}
