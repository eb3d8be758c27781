"""Detection in low light, scored by the misses at a fixed rate of false alarms."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.atomic import PathLike
from afmodels.codesign.black_box import OPENCV_ISP, BlackBoxIsp
from afmodels.codesign.detection import roads
from afmodels.codesign.detection.detectors import detector_for
from afmodels.codesign.detection.labelled import LabelledPictures
from afmodels.codesign.detection.matching import Matches, match
from afmodels.codesign.detection.muon import Muon
from afmodels.codesign.detection.network import SmallDetector
from afmodels.codesign.detection.scenes import BORDER_PX, draw_patches, object_table
from afmodels.codesign.detection.weights import load_weights
from afmodels.codesign.isp_task import IspTask, frame_places, psfs_at, settings_near
from afmodels.codesign.task import Scenes, Shots, Stage
from afmodels.training.loop import Schedule, fit

Model = Callable[[int], nn.Module]
"""Makes a detector for that many classes."""

_ROADS, _LEAST_ROADS = (1280, 384, 1024), 12  # for training, tuning and judging
_MOST_PLACES = 64
_AT_ONCE = 32  # patches: more fall out of the cache
_BATCH = 16
_POOL, _EPOCHS = 1024, 4  # exposing and developing a patch costs more than learning from it
_GENTLE_SHARES = (0.1, 0.1, 0.2, 0.4, 0.4, 0.3, 0.3, 0.5)  # of the built-in ISP's ranges
_BUILT_IN_RATE, _OWN_MODEL_RATE = 0.012, 0.001


class Detection(IspTask):
    """The share of objects that a detector misses, at one false alarm for every 20 objects."""

    name, unit = "detection", "% missed"
    patches_to_step, patches_to_tune, patches_to_judge = 8, 1152, 3072
    trials_per_setting, search_share = 5, 0.1
    most_spot_growth = 2.0
    usual_grey_e = 60.0
    border_px = BORDER_PX

    def __init__(
        self,
        grey_e: float | None = None,
        black_box: BlackBoxIsp = OPENCV_ISP,
        *,
        model: Model = SmallDetector,
        pictures: LabelledPictures | None = None,
        weights: PathLike | None = None,
        learning_rate: float | None = None,
    ) -> None:
        """By default, the built-in detector on procedural roads. `weights` are safetensors."""
        super().__init__(grey_e, black_box)
        self.pictures, self.classes = pictures, pictures.classes if pictures else roads.CLASSES
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            try:
                network = model(len(self.classes))
            except Exception as error:
                raise InputError(
                    f"cannot make the model for {len(self.classes)} classes: {error!r}"
                ) from error
            self.detector = detector_for(network, len(self.classes))
        if weights:
            load_weights(network, weights)
        if learning_rate is None:
            is_new = model is SmallDetector and not weights
            learning_rate = _BUILT_IN_RATE if is_new else _OWN_MODEL_RATE
        self.learning_rate = check_number("the learning rate", learning_rate, 1e-7, 1)

    @property
    def network(self) -> nn.Module:
        """The torch model."""
        return self.detector.network

    @property
    def first_shares(self) -> Floats:
        """The ISP's settings to start from.

        A detector never learns detail that denoising has removed, and a search for the settings
        that suit it would then not bring that detail back. So the built-in ISP starts gently.
        """
        is_built_in = self.black_box is OPENCV_ISP
        return np.array(_GENTLE_SHARES) if is_built_in else np.full(len(self.ranges), 0.5)

    def scenes(self, seed: int, effort: float) -> list[Scenes]:
        if self.pictures:
            return [*self.pictures.split(np.random.default_rng([seed, 0]))]
        counts = (max(math.ceil(count * min(effort, 1)), _LEAST_ROADS) for count in _ROADS)
        return [
            roads.draw_roads(np.random.default_rng([seed, 0, part]), count)
            for part, count in enumerate(counts)
        ]

    def shoot(self, stage: Stage, rng: np.random.Generator, count: int) -> Shots:
        """`truth` is a table of objects, as `scenes` describes."""
        fields, azimuths = frame_places(rng, min(count, _MOST_PLACES))
        # All four quadrants, or the detector would learn which way the lens's coma points.
        flips = torch.from_numpy(rng.integers(2, size=(2, len(fields))))
        psfs, light = psfs_at(stage, fields, azimuths * (1 - 2 * flips[0]) + math.pi * flips[1])
        which = np.resize(rng.permutation(len(stage.scenes)), count)
        places = torch.from_numpy(rng.permutation(count) % len(fields))
        raws, objects = [], []
        for first in range(0, count, _AT_ONCE):
            part = slice(first, first + _AT_ONCE)
            patches, seen = draw_patches(stage.scenes, which[part].tolist(), rng)
            raws.append(self.expose(stage, patches, psfs[places[part]], light[places[part]], rng))
            objects += seen
        return Shots(torch.cat(raws), object_table(objects, which.tolist()))

    def loss(self, shots: Shots, shares: Tensor) -> Tensor:
        # The detector sees the real ISP's pictures, and the proxy supplies only their gradient.
        imitated = self.imitate(shots, shares)
        real = self.develop(shots, shares.detach().numpy())
        return self.detector.loss(real + (imitated - imitated.detach()), shots.truth)

    @torch.no_grad()
    def objective(self, shots: Shots, shares: Floats) -> float:
        """The detector's loss, which unlike its misses is smooth in the settings."""
        losses = (
            float(self.detector.loss(self.develop(part, shares), part.truth)) * len(part.raw)
            for part in _parts(shots)
        )
        return sum(losses) / len(shots.raw)

    def matches(self, shots: Shots, shares: Floats) -> Matches:
        """What the detector finds in the real ISP's pictures."""
        parts = [
            match(self.detector.detect(self.develop(part, shares)), part.truth)
            for part in _parts(shots)
        ]
        found = Matches(*map(np.concatenate, zip(*parts, strict=True)))
        if not len(found.object_scores):
            raise InputError("no labelled object is far enough inside its picture to be scored")
        return found

    def errors(self, shots: Shots, shares: Floats, calibration: Shots) -> Floats:
        """For each scene, since patches of one scene are not independent."""
        return self.matches(shots, shares).scene_errors()

    def score(self, error: float) -> float:
        return 100 * error

    def trained(
        self, stage: Stage, shares: Floats, steps: int, pace: float, seed: int, spread: bool = False
    ) -> Self:
        """A copy whose detector has learned from the real ISP's pictures for `steps` more steps.

        `pace` scales the learning rate. With `spread` it learns many settings near `shares`.
        """
        task = self._copy()
        if not any(parameter.requires_grad for parameter in task.network.parameters()):
            return task  # the user froze it
        batches = self._batches(stage, shares, steps, spread, np.random.default_rng(seed))
        schedule = Schedule(steps=steps, learning_rate=pace * self.learning_rate)
        network = task.network
        muon = Muon(network, network.features) if isinstance(network, SmallDetector) else None
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            fit(network, lambda _: task.detector.loss(*next(batches)), schedule, optimiser=muon)
        return task

    def weights(self) -> tuple[Floats, ...]:
        """The network's state, for a checkpoint."""
        return tuple(value.numpy() for value in self.network.state_dict().values())

    def with_weights(self, weights: Sequence[Floats]) -> Self:
        """A copy whose network is in that state."""
        task = self._copy()
        pairs = zip(task.network.state_dict(), map(torch.from_numpy, weights), strict=True)
        task.network.load_state_dict(dict(pairs))
        return task

    def fingerprint(self) -> str:
        """Differs if training would: with another network, other pictures or another rate."""
        frozen = [not parameter.requires_grad for parameter in self.network.parameters()]
        digest = hashlib.sha256(ascii((str(self.network), frozen, self.learning_rate)).encode())
        scenes = self.pictures.scenes if self.pictures else ()
        for array in (*self.weights(), *(array for scene in scenes for array in scene)):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def _copy(self) -> Self:
        task = copy(self)
        task.detector = deepcopy(self.detector)
        return task

    def _batches(
        self, stage: Stage, shares: Floats, steps: int, spread: bool, rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        pools = math.ceil(steps * _BATCH / _POOL / _EPOCHS)
        count = _BATCH * math.ceil(steps / pools / _EPOCHS)
        while True:
            with torch.no_grad():
                shots = self.shoot(stage, rng, count)
            pictures = torch.cat(
                [
                    self.develop(part, settings_near(shares, rng) if spread else shares)
                    for part in _parts(shots)
                ]
            )
            for _ in range(_EPOCHS):
                for chosen in torch.from_numpy(rng.permutation(count)).view(-1, _BATCH):
                    yield pictures[chosen], shots.truth[chosen]


def _parts(shots: Shots) -> Iterator[Shots]:
    return map(Shots, shots.raw.split(_AT_ONCE), shots.truth.split(_AT_ONCE))  # type: ignore[no-untyped-call]
