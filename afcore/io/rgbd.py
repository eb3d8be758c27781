"""Photographs with depth maps."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.names import NaturalKey, fold, natural_key, visible_entries
from afcore.io.pictures import PICTURE_SUFFIXES, read_light, read_picture
from afcore.io.small_files import read_small_file

_DEPTH_WORD = re.compile(r"depth|disp(arity)?|(?<![a-z])d(?![a-z])")
_OTHER_WORD = re.compile(r"rgb|colou?r|image|photo|img|im(?![a-z])|gt(?![a-z])|[^\w]|_")
_MOST_ASPECT_ERROR = 0.03


class RgbdFiles(NamedTuple):
    """One scene."""

    name: str
    photo: Path
    depth: Path


def find_rgbd(paths: Sequence[Path]) -> list[RgbdFiles]:
    """A photo followed by its depth map, or every such pair in some folders and just below them."""
    for path in paths:
        if not path.exists():
            raise InputError(f"cannot read {path}: there is no such file or folder")
    if len(paths) == 2 and all(path.is_file() for path in paths):
        return [RgbdFiles(paths[0].stem, *paths)]
    scenes = []
    for path in paths:
        if not path.is_dir():
            raise InputError(f"give {path} with its depth map and nothing else, or give folders")
        folders = [path, *(entry for entry in visible_entries(path) if entry.is_dir())]
        if not (found := [scene for folder in folders for scene in _pairs_in(folder)]):
            raise InputError(f"{path} has no depth map; name them like `desk_depth.png`")
        scenes += found
    return scenes


def read_rgbd(files: RgbdFiles) -> tuple[Floats, Floats, bool]:
    """Linear grey, nearness at the same size (NaN if unknown), and whether that is in dioptres.

    A float depth map is metres and a 16-bit one millimetres. An 8-bit one is relative, and so is a
    map named `disp...`, in which larger is nearer, unless Middlebury's calib.txt lies beside it.
    """
    import cv2

    photo, depth = read_light(files.photo), read_picture(files.depth, grey=True)
    aspects = [plane.shape[1] / plane.shape[0] for plane in (photo, depth)]
    if abs(aspects[0] / aspects[1] - 1) > _MOST_ASPECT_ERROR:
        raise InputError(
            f"{files.photo} and {files.depth} differ in shape: {photo.shape} and {depth.shape}"
        )
    values = np.where(np.isfinite(depth) & (depth > 0), depth, np.nan).astype(np.float32)
    if "disp" in fold(files.depth.stem):
        nearness, metric = _from_disparity(values, files.depth.with_name("calib.txt"))
    else:
        nearness, metric = (
            (1000 if depth.dtype == np.uint16 else 1) / values,
            depth.dtype != np.uint8,
        )
    nearness = np.asarray(cv2.resize(nearness, photo.shape[::-1], interpolation=cv2.INTER_NEAREST))
    return photo, nearness, metric


def _from_disparity(disparity: Floats, calibration: Path) -> tuple[Floats, bool]:
    if not calibration.is_file():
        return disparity, False
    text = read_small_file(calibration).decode("utf-8-sig", "replace")
    values = dict(re.findall(r"(\w+)\s*=\s*\[?\s*([-+.\de]+)", text))
    try:
        focal_px, offset_px, baseline_mm = (
            float(values[key]) for key in ("cam0", "doffs", "baseline")
        )
        return (disparity + offset_px) * (1000 / (baseline_mm * focal_px)), True
    except (KeyError, ValueError, ZeroDivisionError):
        raise InputError(f"{calibration} needs numbers for cam0, doffs and baseline") from None


def _pairs_in(folder: Path) -> Iterator[RgbdFiles]:
    def key(file: Path) -> NaturalKey:
        return natural_key(_OTHER_WORD.sub("", _DEPTH_WORD.sub("", fold(file.stem))))

    suffixes = PICTURE_SUFFIXES | {".exr", ".pfm"}
    files = [entry for entry in visible_entries(folder) if entry.suffix.lower() in suffixes]
    depths = [file for file in files if _DEPTH_WORD.search(fold(file.stem))]
    photos = [file for file in files if file not in depths]
    by_key = {key(photo): photo for photo in photos}
    for depth in depths:
        photo = photos[0] if len(photos) == len(depths) == 1 else by_key.get(key(depth))
        if photo is None:
            raise InputError(f"cannot tell which photo goes with {depth}; give the two by name")
        yield RgbdFiles(folder.resolve().name if len(depths) == 1 else photo.stem, photo, depth)
