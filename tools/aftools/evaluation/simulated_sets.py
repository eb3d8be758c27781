"""Rendering labelled focal stacks in the Learning to Autofocus layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io import learnaf
from afcore.io.atomic import scratch_path
from afcore.io.names import visible_entries
from afcore.io.rgbd import RgbdFiles, read_rgbd
from afcore.profile import CameraProfile
from afsim import CAMERA_MODULE_3, CoilSpec, Layer, ModuleSpec, Scene, SimulatedModule, textures
from afsim.spec import MAX_SIDE_PX
from aftools.common.workers import core_count, progress, run_jobs

SIMULATED_PROFILE = replace(
    CAMERA_MODULE_3,
    name="simulated phone",
    black_level=learnaf.PUBLIC_PROFILE.black_level,
    white_level=learnaf.PUBLIC_PROFILE.white_level,
    split=learnaf.PUBLIC_PROFILE.split,
    lens_range=learnaf.PUBLIC_PROFILE.lens_range,
)
NEAR_M = 0.1
"""The depth scale has to reach the nearest slice."""

_PROCEDURAL_SCENES = 4
_PROCEDURAL_SHAPE = (256, 384)
_LARGEST_SIDE_PX = 2016
_SPAN_DIOPTRES = (0.8, 3.0)
_LAYER_DIOPTRES = 0.2
# The labels assume that each slice is focused exactly where the layout says.
_IDEAL_COIL = CoilSpec(
    backlash_dioptres=0, first_frame_shortfall=0, ringing=0, codes_per_dioptre=1e4
)


@dataclass(frozen=True, kw_only=True)
class Rendering:
    """How every scene of a set is rendered."""

    profile: CameraProfile = SIMULATED_PROFILE
    shape: tuple[int, int] | None = None
    light: float = 300.0
    true_depth: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("light", self.light, 0.01, 1e6)
        for side in self.shape or ():
            check_count("each side of the size", side, 32, MAX_SIDE_PX)

    @property
    def stretch(self) -> float:
        """True dioptres over the layout's. A traced lens sweeps no nearer than it can focus."""
        near = self.profile.lens_range[1] if self.profile.traced else math.inf
        return min(near / learnaf.POSITIONS[-1], 1.0)


def write_set(
    folder: Path,
    rendering: Rendering,
    photos: Sequence[RgbdFiles] = (),
    count: int | None = None,
    jobs: int | None = None,
) -> int:
    """Write `count` stacks into a new or empty folder, all or nothing. Returns how many."""
    if folder.exists() and (folder.is_file() or visible_entries(folder)):
        raise InputError(f"will not write into {folder}, which is not an empty folder")
    count = count or len(photos) or _PROCEDURAL_SCENES
    scenes = [(number, photos[number % len(photos)] if photos else None) for number in range(count)]
    folder.mkdir(parents=True, exist_ok=True)
    with scratch_path(folder, is_folder=True) as scratch:
        render = partial(_write_stack, scratch, rendering)
        with progress("stacks", count) as advance:
            for _ in run_jobs(render, scenes, min(jobs or core_count(), count)):
                advance()
        learnaf.write_description(scratch, rendering.profile, NEAR_M, rendering.stretch)
        for entry in sorted(scratch.iterdir()):
            entry.rename(folder / entry.name)
    return count


def _write_stack(root: Path, rendering: Rendering, job: tuple[int, RgbdFiles | None]) -> None:
    number, photo = job
    rng = np.random.default_rng([rendering.seed, number])
    if photo:
        scene, known = _photographed(photo, rendering, rng)
    else:
        scene = _procedural(rendering.shape or _PROCEDURAL_SHAPE, rng)
        known = np.ones_like(scene.layers[0].picture)
    rows, columns = known.shape
    positions = np.multiply(learnaf.POSITIONS, rendering.stretch).tolist()
    profile = replace(rendering.profile, lens_range=(positions[0], positions[-1]), latency_frames=1)
    spec = ModuleSpec(profile=profile, shape=(rows, columns), coil=_IDEAL_COIL)
    placed, start = scene.moved(0, rendering.stretch), rendering.stretch
    module = SimulatedModule(placed, spec, int(rng.integers(2**32)), start, light=rendering.light)

    stack = learnaf.LearnafStack(root, f"{number:04}" + (f"_{photo.name}" if photo else ""))
    for slice_number, position in enumerate(positions):
        module.lens.move(position)
        frame = module.camera.read()
        assert frame.left is not None and frame.right is not None
        stack.write_slice(slice_number, (frame.left, frame.right))
    dioptres, confidence = _labels(scene, known, spec.breathing * rendering.stretch)
    stack.write_depth(learnaf.dioptres_to_depth(dioptres, NEAR_M), confidence)


def _depth_range(rng: np.random.Generator) -> tuple[float, float]:
    span = rng.uniform(*_SPAN_DIOPTRES)
    far = rng.uniform(learnaf.POSITIONS[0], learnaf.POSITIONS[-1] - span)
    return far, far + span


def _procedural(shape: tuple[int, int], rng: np.random.Generator) -> Scene:
    """A backdrop with two objects in front of it."""
    layers = []
    for number, dioptres in enumerate(np.linspace(*_depth_range(rng), 3).tolist()):
        alpha = textures.blob(rng, shape, rng.uniform(0.2, 0.35) * min(shape)) if number else None
        x, y = (rng.uniform(-0.3, 0.3, 2) * shape[::-1] * bool(number)).tolist()
        layers.append(Layer(textures.still_life(rng, shape), dioptres, alpha, (x, y)))
    return Scene(tuple(layers))


def _photographed(
    files: RgbdFiles, rendering: Rendering, rng: np.random.Generator
) -> tuple[Scene, Floats]:
    """The scene, and where its depth is known."""
    picture, dioptres, metric = read_rgbd(files)
    if rendering.true_depth and not metric:
        raise InputError(f"--true-depth needs distances, and {files.depth} has only relative ones")
    shrink = min(1, _LARGEST_SIDE_PX / max(picture.shape))
    shape = rendering.shape or tuple(round(side * shrink) for side in picture.shape)
    picture, dioptres = (
        _filling(picture, shape, cv2.INTER_AREA),
        _filling(dioptres, shape, cv2.INTER_NEAREST),
    )
    known = np.isfinite(dioptres)
    if not known.any():
        raise InputError(f"{files.depth} has no known depth")
    if rendering.true_depth:
        dioptres = dioptres / rendering.stretch
    else:
        low, high = np.percentile(dioptres[known], (1, 99))
        dioptres = np.interp(dioptres, (low, max(high, low + 1e-9)), _depth_range(rng))
    dioptres = np.clip(dioptres, 1 / learnaf.FAR_M, 1 / NEAR_M).astype(np.float32)
    layers = math.ceil(np.ptp(dioptres[known]) / _LAYER_DIOPTRES + 1e-6)
    return Scene.from_depth(picture, dioptres, layers=layers), known.astype(np.float32)


def _filling(plane: Floats, shape: tuple[int, ...], interpolation: int) -> Floats:
    """The plane scaled until it covers `shape`, then cropped to it about its middle."""
    scale = max(shape[0] / plane.shape[0], shape[1] / plane.shape[1])
    rows, columns = (round(side * scale) for side in plane.shape)
    top, left = (rows - shape[0]) // 2, (columns - shape[1]) // 2
    scaled = np.asarray(cv2.resize(plane, (columns, rows), interpolation=interpolation), np.float32)
    return scaled[top : top + shape[0], left : left + shape[1]]


def _labels(scene: Scene, known: Floats, breathing: float) -> tuple[Floats, Floats]:
    """The depth of the layers as rendered, each where it appears when in focus, and confidence."""
    rows, columns = known.shape
    dioptres, confidence = np.zeros((2, rows, columns), np.float32)
    for layer in scene.layers:
        view = ((rows, columns), 1 + breathing * layer.dioptres_at(0), 0.0)
        covered = np.s_[:] if layer.alpha is None else layer.projected("alpha", *view) > 0.5
        dioptres[covered] = layer.dioptres_at(0)
        confidence[covered] = Layer(known, 0.0).projected("picture", *view)[covered] > 0.5
    middle = slice(learnaf.DEPTH_SHRINK // 2, None, learnaf.DEPTH_SHRINK)
    return dioptres[middle, middle], confidence[middle, middle]
