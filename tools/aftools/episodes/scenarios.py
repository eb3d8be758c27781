"""One cell of the frames-to-focus matrix, and the episodes drawn from it."""

import math
import zlib
from dataclasses import dataclass, replace

import numpy as np

from afcore.control.decision import Mode, State
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window
from afsim import CAMERA_MODULE_3, ModuleSpec, Output, Scene, SensorSpec, SimulatedModule
from aftools.episodes import scenes
from aftools.episodes.calibrated import calibrated
from aftools.episodes.pictures import Pictures
from aftools.episodes.scores import Target
from aftools.episodes.troubles import Trouble

_SENSOR = SensorSpec(contrast_grid=(4, 4))


@dataclass(frozen=True)
class Scenario:
    """A kind of scene and camera. Each seed gives another unit, picture, subject and start."""

    name: str
    title: str
    target: Target
    scene: scenes.SceneMaker = scenes.plain
    light: float = 1000.0
    """Electrons per half pixel."""
    outputs: Output = Output.PAIR
    latency_frames: int = 2
    """What the profile says, which is true unless `trouble` changes it."""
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
    trouble: Trouble | None = None
    searches: int = 1
    """One controller makes this many on one unit, each of a new scene. The last is scored."""
    calibrated: bool = False
    """The profile is this unit's own, not its model's."""
    start_within: float = math.inf
    """The lens begins at most this many dioptres from the subject."""

    @property
    def stretch(self) -> float:
        """The camera's travel over the Camera Module 3's."""
        travel = np.ptp((self.profile or CAMERA_MODULE_3).lens_range)
        return float(travel / np.ptp(CAMERA_MODULE_3.lens_range))

    def module(self, seed: int, pictures: Pictures | None = None) -> SimulatedModule:
        """The camera and scene of one episode."""
        rng = self._rng(seed)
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
        if self.calibrated:
            spec = calibrated(spec, rng)
        scene = self._scene(rng, pictures, spec.coil.offset_dioptres)
        noise_seed = int(rng.integers(2**63))
        scene, start = self._spread(scene, self._start(rng, scene))
        if other := self.profile:
            extra_latency = self.latency_frames - CAMERA_MODULE_3.latency_frames
            gain = other.disparity_per_dioptre if self.gain_known else None
            latency = other.latency_frames + extra_latency
            spec = spec.refitted(replace(other, latency_frames=latency, disparity_per_dioptre=gain))
        if self.trouble:
            spec = self.trouble(spec, rng)
        return SimulatedModule(scene, spec, noise_seed, start, light=self.light)

    def later_search(
        self, module: SimulatedModule, seed: int, search: int, pictures: Pictures | None = None
    ) -> tuple[Scene, float]:
        """A new scene and lens start for that episode's module. `search` counts from 0."""
        rng = self._rng(seed, search)
        scene = self._scene(rng, pictures, module.spec.coil.offset_dioptres / self.stretch)
        return self._spread(scene, self._start(rng, scene))

    def _rng(self, *seeds: int) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(self.name.encode()), *seeds])

    def _scene(self, rng: np.random.Generator, pictures: Pictures | None, offset: float) -> Scene:
        far, near = CAMERA_MODULE_3.lens_range
        reach = (far + max(offset, 0), near + min(offset, 0))
        return self.scene(rng, pictures or Pictures(), reach)

    def _start(self, rng: np.random.Generator, scene: Scene) -> float:
        if self.start is not None:
            return self.start
        (far, near), subject = CAMERA_MODULE_3.lens_range, scene.subject_dioptres()
        within = self.start_within
        return rng.uniform(max(far, subject - within), min(near, subject + within))

    def _spread(self, scene: Scene, start: float) -> tuple[Scene, float]:
        """The scene and start over another camera's travel."""
        if self.profile is None:
            return scene, start
        far = self.profile.lens_range[0]
        scene = scene if self.true_distances else scene.moved(far, self.stretch)
        return scene, far + self.stretch * start
