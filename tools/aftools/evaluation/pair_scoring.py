"""Depth and deblurring scores of one dual-pixel pair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from afcore import imaging
from afcore.checks import check_number
from afcore.errors import InputError
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Pixels
from afcore.io.pair_sets import PairScene, middle_origin
from afcore.io.pictures import read_picture
from aftools.evaluation.deblur_scores import deblur_score
from aftools.evaluation.depth_scores import depth_scores
from aftools.imaging.pair_files import PairFiles
from aftools.imaging.pair_models import KERNELS, NETWORK, make_model

DEPTH, DEBLUR = PROBLEMS = ("depth", "deblur")

_THUMBNAIL_ROWS = 160


class PairResult(NamedTuple):
    """How one method did on one scene."""

    problem: str
    method: str
    scene: str
    scores: dict[str, float]
    unit: str
    thumbnail: Pixels


@dataclass(frozen=True)
class Trial:
    """What to score, by default all. The options overrule what each set's layout implies."""

    problems: Sequence[str] = ()
    methods: Sequence[str] = ()
    profile: str | None = None
    split: str | None = None
    black_level: float | None = None
    least_confidence: float = 0.98

    def __post_init__(self) -> None:
        if unknown := [name for name in self.problems if name.lower() not in PROBLEMS]:
            raise InputError(f"pairs are scored on {' and '.join(PROBLEMS)}, not {unknown[0]!r}")
        check_number("--least-confidence", self.least_confidence, 0, 1)
        for method in self.methods:
            make_model(method)

    def read(self, scene: PairScene) -> DualPixelPair:
        """The scene's pair."""
        split, black_level = self.split, self.black_level
        if not self.profile:
            split = split or scene.split
            black_level = scene.black_level if black_level is None else black_level
        return PairFiles(*scene.views, scene.flat, self.profile, split, black_level).read()

    def score(self, scene: PairScene) -> list[PairResult] | str:
        """Every result, or else why the scene cannot be scored."""
        try:
            return list(self._results(scene))
        except InputError as error:
            return str(error)

    def _results(self, scene: PairScene) -> Iterator[PairResult]:
        pair, problems = self.read(scene), [name.lower() for name in self.problems or PROBLEMS]
        for method in self.methods or (KERNELS, NETWORK):
            if DEPTH in problems:
                found = imaging.depth(pair, make_model(method))
                truth = scene.read_depth(found.disparity.shape, self.least_confidence)
                scores = depth_scores(found.evened(), truth)._asdict()
                unit = "dioptres" if scene.in_metres else "0-1 map"
                yield PairResult(DEPTH, method, scene.name, scores, unit, _small(found.preview()))
            if DEBLUR in problems and scene.sharp:
                model, sharp = make_model(method), read_picture(scene.sharp)
                measured = None if model else scene.kernels
                kernels = imaging.MeasuredKernels.load(*measured) if measured else None
                pictures = (
                    pair.turned(pair.vignetted().combined()),
                    imaging.deblur(pair, kernels, model),
                )
                origin = middle_origin(pictures[0].shape, sharp.shape)
                before, after = (deblur_score(picture, sharp, origin) for picture in pictures)
                scores = {"input_db": before, "result_db": after, "gain_db": after - before}
                shown = _small(pair.displayed(pictures[1]))
                yield PairResult(DEBLUR, method, scene.name, scores, "dB", shown)


def _small(picture: Pixels) -> Pixels:
    size = max(round(_THUMBNAIL_ROWS * picture.shape[1] / len(picture)), 1), _THUMBNAIL_ROWS
    return np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
