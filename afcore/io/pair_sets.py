"""Sets of dual-pixel pairs with their truth, in the layouts of three public ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats, Pixels, Split
from afcore.io.learnaf import is_learnaf
from afcore.io.names import visible_entries
from afcore.io.pictures import read_picture

_MOST_DEPTH = 4
_MOST_DIOPTRES = 5.0  # resizing has blended some distances with the 0 of unknown ones
_SIDES = ("left", "right")


@dataclass(frozen=True)
class PairScene:
    """Where one pair and all that is known of it lie."""

    name: str
    views: tuple[Path, Path]
    depth: Path
    in_metres: bool = False
    """The depth file holds distances, which are scored as dioptres. Otherwise a relative map."""
    confidence: Path | None = None
    sharp: Path | None = None
    flat: tuple[Path, Path] | None = None
    kernels: tuple[Path, Path] | None = None
    is_cropped: bool = False
    """The truth covers the middle of the views at their scale, and not all of them."""
    split: Split | None = None
    black_level: float | None = None

    def files(self) -> list[Path]:
        """Every file that it names."""
        named = (*self.views, self.depth, self.confidence, self.sharp)
        return [*filter(None, named), *(self.flat or ()), *(self.kernels or ())]

    def read_depth(self, shape: tuple[int, ...], least_confidence: float) -> Floats:
        """The truth for views of `shape`, in dioptres or from 0 to 1. NaN is unknown."""
        stored = read_picture(self.depth, grey=True)
        known = stored > 0
        if self.confidence:
            confidence = read_picture(self.confidence, grey=True)
            if confidence.shape != stored.shape:
                raise InputError(f"{self.confidence} is not the size of {self.depth}")
            known = confidence >= least_confidence
        if not self.is_cropped:
            stored, known = (_resized(plane, shape) for plane in (stored, known.view(np.uint8)))
        truth = np.where(known, stored, np.float32(np.nan)).astype(np.float32)
        if self.in_metres:
            truth = {"uint8": 25.5, "uint16": 1000}.get(stored.dtype.name, 1) / truth
            truth[truth > _MOST_DIOPTRES] = np.nan
        elif stored.dtype.kind == "u":
            truth /= np.iinfo(stored.dtype).max
        top, left = middle_origin(shape, truth.shape)
        whole = np.full(shape[:2], np.nan, np.float32)
        whole[top : top + truth.shape[0], left : left + truth.shape[1]] = truth
        return whole


def middle_origin(outer: tuple[int, ...], inner: tuple[int, ...]) -> tuple[int, int]:
    """The first row and column of a truth that lies in the middle of the views."""
    top, left = ((big - small) // 2 for big, small in zip(outer[:2], inner[:2], strict=True))
    if min(top, left) < 0:
        raise InputError("the truth is larger than the views")
    return top, left


def find_pair_scenes(path: Path) -> list[PairScene]:
    """Every pair with a truth at or below `path`, in natural order."""
    return list(_scenes(path, path, _MOST_DEPTH)) if path.is_dir() else []


def _scenes(folder: Path, top: Path, depth: int) -> Iterator[PairScene]:
    below = folder.relative_to(top).parts
    if (folder / "gt_defocus_map").is_dir():
        yield from _xin_scenes(folder, below)
    elif (folder / "left_pd").is_dir():
        yield from _garg_scenes(folder, below)
    elif all((folder / f"{letter}.png").is_file() for letter in "lrd"):
        name = "/".join(below) or folder.resolve().name
        yield PairScene(name, (folder / "l.png", folder / "r.png"), folder / "d.png", True)
    elif depth and not is_learnaf(folder):
        for entry in visible_entries(folder):
            if entry.is_dir():
                yield from _scenes(entry, top, depth - 1)


def _xin_scenes(root: Path, below: tuple[str, ...]) -> Iterator[PairScene]:
    def calibration(pattern: str) -> tuple[Path, Path] | None:
        left, right = (root / "calibration" / pattern.format(side) for side in _SIDES)
        return (left, right) if left.is_file() else None

    for truth in visible_entries(root / "gt_defocus_map"):
        if (name := truth.name.removesuffix("_gt.png")) != truth.name:
            sharp = root / "gt_all_in_focus_im" / truth.name
            yield PairScene(
                "/".join((*below, name)),
                (root / f"{name}_left.png", root / f"{name}_right.png"),
                truth,
                sharp=sharp if sharp.is_file() else None,
                flat=calibration("white_sheet_{}.png"),
                kernels=calibration("blur_kernels_{}.npy"),
                is_cropped=True,
                split="horizontal",
                black_level=1024,
            )


def _garg_scenes(root: Path, below: tuple[str, ...]) -> Iterator[PairScene]:
    for scene in (entry.name for entry in visible_entries(root / "left_pd") if entry.is_dir()):
        left, right = (root / f"{s}_pd" / scene / f"result_{s}Pd_center.png" for s in _SIDES)
        yield PairScene(
            "/".join((*below, scene)),
            (left, right),
            root / "merged_depth" / scene / "result_merged_depth_center.png",
            confidence=root / "merged_conf" / scene / "result_merged_conf_center.exr",
            split="vertical",
        )


def _resized(plane: Pixels, shape: tuple[int, ...]) -> Pixels:
    return cv2.resize(plane, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
