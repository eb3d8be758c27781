"""A user's labelled pictures, as scenes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.atomic import PathLike
from afcore.io.pictures import list_pages, opaque, picture_gamma, read_picture
from afmodels.codesign.detection.labels import read_labels
from afmodels.codesign.detection.scenes import (
    CENTRE,
    COUNTED,
    IGNORED,
    MARGIN_PX,
    PATCH_PX,
    PICTURE_PX,
    SIZE,
    STATE,
    Scene,
)
from afmodels.codesign.scenes import MID_GREY

LEAST_PICTURES = 10
MAX_PIXELS = 400_000_000
"""Of all the scenes together, at six bytes each."""

_USUAL_OBJECT_PX, _USUAL_SHARE = PICTURE_PX / 2, 0.9
_MOST_OBJECTS = 2000  # in one picture
_SPLIT = (0.6, 0.75)
_BRIGHTEST = 100.0  # times white


@dataclass(frozen=True)
class LabelledPictures:
    """Sharp, well-lit pictures with boxes. The chain adds the lens's blur and the low light."""

    classes: tuple[str, ...]
    scenes: tuple[Scene, ...]
    scale: float
    """Sensor pixels for each pixel of the files."""

    @classmethod
    def read(
        cls, folder: PathLike, labels: PathLike | None = None, scale: float | None = None
    ) -> Self:
        """From a folder of pictures, with labels as `read_labels` takes them.

        By default the pictures are shrunk until nine objects in ten are within 32 pixels.
        """
        classes, objects = read_labels(Path(folder), Path(labels) if labels else None)
        _check_enough(sum(_counts(rows) for rows in objects.values()))
        if scale is None:
            sides = [rows[rows[:, STATE] == COUNTED, SIZE].max(axis=1) for rows in objects.values()]
            scale = min(_USUAL_OBJECT_PX / np.quantile(np.concatenate(sides), _USUAL_SHARE), 1)
        scale = check_number("the scale of the pictures", scale, 0.001, 1)
        pixels = sum(
            np.prod(
                np.maximum(scale * np.array(list_pages(path)[0].shape) + 2 * MARGIN_PX, PATCH_PX)
            )
            for path in objects
        )
        if pixels > MAX_PIXELS:
            raise InputError(
                f"the pictures have {pixels / 1e6:.0f} megapixels at a scale of {scale:.2g}, and "
                f"the limit is {MAX_PIXELS / 1e6:.0f}: give fewer, or a smaller --scale"
            )
        # A copy of a picture must not be trained on and also judged on.
        scenes: dict[bytes, Scene] = {}
        for path, rows in objects.items():
            scene = _scene(path, rows, scale)
            key = hashlib.sha256(scene.light.tobytes()).digest()
            if key not in scenes or len(scene.objects) > len(scenes[key].objects):
                scenes[key] = scene
        _check_enough(sum(_counts(scene.objects) for scene in scenes.values()))
        return cls(classes, tuple(scenes.values()), scale)

    def split(self, rng: np.random.Generator) -> list[list[Scene]]:
        """Whole pictures for training, tuning and judging. Each part has some with objects."""
        parts: list[list[Scene]] = [[], [], []]
        for has_objects in (True, False):
            alike = [scene for scene in self.scenes if _counts(scene.objects) == has_objects]
            cuts = [round(share * len(alike)) for share in _SPLIT]
            for part, numbers in zip(
                parts, np.split(rng.permutation(len(alike)), cuts), strict=True
            ):
                part += [alike[number] for number in numbers]
        return parts


def _counts(objects: Floats) -> bool:
    return bool((objects[:, STATE] == COUNTED).any())


def _check_enough(count: int) -> None:
    if count < LEAST_PICTURES:
        raise InputError(
            f"training, tuning and judging need at least {LEAST_PICTURES} different pictures with "
            f"objects of at most {PICTURE_PX} pixels after --scale, not {count}"
        )


def _scene(path: Path, objects: Floats, scale: float) -> Scene:
    if len(objects) > _MOST_OBJECTS:
        raise InputError(f"{path} has {len(objects)} objects; the limit is {_MOST_OBJECTS}")
    light = _linear_rgb(path)
    whole = np.array(light.shape[1::-1])
    size = np.maximum(np.rint(scale * whole), 1).astype(int)
    light = np.asarray(cv2.resize(light, size.tolist(), interpolation=cv2.INTER_AREA))
    # With a margin, the picture's very edge can be seen through the lens.
    right, bottom = np.maximum(PATCH_PX - MARGIN_PX - size, MARGIN_PX)
    light = np.pad(light, [(MARGIN_PX, bottom), (MARGIN_PX, right), (0, 0)], mode="edge")
    objects = objects.copy()
    objects[:, CENTRE] = objects[:, CENTRE] * size / whole + MARGIN_PX
    objects[:, SIZE] *= size / whole
    objects[objects[:, SIZE].max(axis=1) > PICTURE_PX, STATE] = IGNORED
    return Scene(light.astype(np.float16), objects)


def _linear_rgb(path: Path) -> Floats:
    """With white at 1. A linear file has no white of its own, so its mean becomes mid grey."""
    pixels = read_picture(path)
    if not np.isfinite(pixels).all():
        raise InputError(f"{path} has values that are not finite")
    gamma = picture_gamma(path, pixels)
    light = (np.maximum(pixels, 0) / np.float32(opaque(pixels))) ** np.float32(gamma)
    if gamma == 1:
        light *= MID_GREY / max(light.mean(), 1e-30)
    return np.asarray(np.minimum(np.atleast_3d(light), _BRIGHTEST) * np.ones(3, np.float32))
