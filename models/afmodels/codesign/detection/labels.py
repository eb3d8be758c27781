"""Boxes on a user's pictures, from COCO's JSON file or from YOLO's text files."""

import json
import os
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.io.pictures import PICTURE_SUFFIXES, list_pages
from afcore.io.small_files import read_small_file
from afmodels.codesign.detection.scenes import CENTRE, COUNTED, IGNORED, SIZE

MAX_PICTURES, MAX_CLASSES = 5000, 1000
MAX_COCO_BYTES = 64 << 20

_CLASS_NAMES = "classes.txt"


class Labels(NamedTuple):
    """The names of the classes, and each picture's objects as `Scene` has them."""

    classes: tuple[str, ...]
    objects: dict[Path, Floats]


def read_labels(folder: Path, labels: Path | None) -> Labels:
    """`labels` is a COCO file or a folder of YOLO files. Without it, YOLO's layouts are tried."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of pictures")
    found = _coco(folder, labels) if labels and not labels.is_dir() else _yolo(folder, labels)
    if not 1 <= len(found.classes) <= MAX_CLASSES:
        raise InputError(f"the labels have {len(found.classes)} classes, not 1 to {MAX_CLASSES}")
    return found


def _yolo(folder: Path, labels: Path | None) -> Labels:
    """A line is a class, then centre and size as shares of the picture. No file is no object."""
    pictures = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PICTURE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    _check_count(len(pictures), folder)
    files = {path: _yolo_file(path, folder, labels) for path in pictures}
    rows = {path: _yolo_rows(file) if file else np.zeros((0, 5)) for path, file in files.items()}
    if not any(map(len, rows.values())):
        raise InputError(
            f"no picture in {folder} has labels: each needs a YOLO .txt file of its name, beside "
            "it or in a labels folder, or else give a COCO .json file as --labels"
        )
    count = 1 + int(max(table[:, 0].max(initial=0) for table in rows.values()))
    classes = tuple(map(str, range(count)))
    for place in (labels or folder, *sorted({file.parent for file in files.values() if file})):
        if (place / _CLASS_NAMES).is_file():
            classes = tuple(filter(None, map(str.strip, _lines(place / _CLASS_NAMES))))
            if len(classes) < count:
                raise InputError(f"{place / _CLASS_NAMES} has no name for class {count - 1}")
            break
    objects = {
        path: _objects(path, table[:, 1:] * np.tile(_size(path), 2), table[:, 0], COUNTED)
        for path, table in rows.items()
    }
    return Labels(classes, objects)


def _yolo_file(picture: Path, folder: Path, labels: Path | None) -> Path | None:
    if labels:
        places = [labels / picture.relative_to(folder)]
    else:
        head, images, tail = os.path.abspath(picture).rpartition(f"{os.sep}images{os.sep}")  # noqa: PTH100
        places = [picture, *([Path(head + os.sep, "labels", tail)] if images else [])]
        places.append(folder / "labels" / picture.relative_to(folder))
    files = (place.with_suffix(suffix) for place in places for suffix in (".txt", ".TXT"))
    return next(filter(Path.is_file, files), None)


def _yolo_rows(file: Path) -> Floats:
    rows = []
    for number, line in enumerate(_lines(file), 1):
        if line.strip():
            try:
                kind, *box = row = [float(word) for word in line.split()]
                fits = len(box) == 4 and all(0 <= share <= 1.01 for share in box)
                if not (fits and kind.is_integer() and 0 <= kind < MAX_CLASSES):
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{file}, line {number}: write a class from 0 to {MAX_CLASSES - 1}, then the "
                    "centre's x and y, the width and the height, as shares of the picture"
                ) from None
            rows.append(row)
    return np.reshape(rows, (-1, 5))


def _lines(file: Path) -> list[str]:
    try:
        return read_small_file(file).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"cannot read {file}: save it as UTF-8 text") from None


def _coco(folder: Path, file: Path) -> Labels:
    """Classes are numbered in the order of their ids. A crowd is ignored in the score."""
    data = read_small_file(file, MAX_COCO_BYTES)
    try:
        coco = json.loads(data)
        _check_count(len(coco["images"]), file)
        names = dict(sorted((kind["id"], str(kind["name"])) for kind in coco["categories"]))
        numbers = {key: number for number, key in enumerate(names)}
        notes: dict[Any, list[list[float]]] = defaultdict(list)
        for note in coco["annotations"]:
            left, top, width, height = map(float, note["bbox"])
            box = [left + width / 2, top + height / 2, width, height]
            state = IGNORED if note.get("iscrowd") else COUNTED
            if note["category_id"] not in numbers:
                raise ValueError(f"it lists no category {note['category_id']!r}")
            notes[note["image_id"]].append([*box, numbers[note["category_id"]], state])
        objects = {}
        for image in coco["images"]:
            path = folder / PureWindowsPath(image["file_name"]).as_posix()
            size = _size(path)
            if (said := (image.get("width", size[0]), image.get("height", size[1]))) != size:
                raise InputError(f"{path} is {size} pixels, but {file} has labels for {said}")
            table = np.reshape(notes.pop(image["id"], []), (-1, 6))
            objects[path] = _objects(path, table[:, :4], table[:, 4], table[:, 5])
        if notes:
            raise ValueError(f"it lists no image {next(iter(notes))!r}")
    except InputError:
        raise
    except (
        AttributeError,
        KeyError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot read {file} as COCO labels: {cause}") from error
    return Labels(tuple(names.values()), objects)


def _objects(path: Path, boxes: Floats, kinds: Floats, states: Floats | int) -> Floats:
    objects = np.column_stack([boxes, kinds, np.broadcast_to(states, len(boxes))])
    size = np.array(_size(path))
    inside = (objects[:, CENTRE] >= 0) & (objects[:, CENTRE] <= 1.01 * size)
    if not (inside & (objects[:, SIZE] > 0) & (objects[:, SIZE] < 2 * size)).all():
        raise InputError(f"a box of {path} is empty, or lies outside the picture")
    return objects.astype(np.float32)


def _size(path: Path) -> tuple[int, int]:
    rows, columns = list_pages(path)[0].shape
    return columns, rows


def _check_count(count: int, source: Path) -> None:
    if not 1 <= count <= MAX_PICTURES:
        raise InputError(f"{source} has {count} pictures, not 1 to {MAX_PICTURES}")
