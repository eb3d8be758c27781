"""A recording as test vectors: each frame's statistics, and the controller's decision on them.

Pixels are reduced to grids such as a sensor and an ISP give. The controller then runs on exactly
the numbers that are written, from a fresh start, so that the file needs nothing else.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from afcore import Autofocus, Frame, PhaseMap, RangeMap, State, measure_contrast, measure_phase
from afcore.calibration.samples import picture_of
from afcore.control.loop import Control
from afcore.control.settings import Settings
from afcore.errors import InputError
from afcore.io.atomic import atomic_path
from afcore.io.recording import MALFORMED, Recording
from afcore.io.tables import format_csv
from afcore.profile import CameraProfile
from aftools.common.options import search_px_for

FORMAT_VERSION = 1
_MOST_TILES, _LEAST_TILE_PX = (12, 16), 32
_DIGITS = 5
_UNKNOWN_SIGMA = 1e9  # JSON has no infinity
_GRIDS = ("disparity", "confidence", "disparity_sigma", "contrast", "range", "range_sigma")
_SCALARS = [
    each.name
    for each in fields(Frame)
    if each.name not in ("left", "right", "image", "phase", "contrast", "range")
]

Vector = dict[str, Any]


def write_vectors(recording: Recording, output: Path) -> list[str]:
    """Write JSON Lines or CSV, by the suffix. Returns notes for the user."""
    first = next(iter(recording), None)
    if first is None or first.before is None:
        raise InputError(f"{recording.path} holds no frames")
    with atomic_path(output, [recording.path]) as temporary, temporary.open("w") as file:
        try:
            profile, known = first.before.profile, {each.name for each in fields(Settings)}
            settings = {k: v for k, v in dict(first.before.settings or {}).items() if k in known}
            header = {
                "version": FORMAT_VERSION,
                "profile": profile.to_table(),
                "settings": settings,
            }
            vectors = _vectors(recording, profile, settings)
            if output.suffix.lower() == ".csv":
                lines = _csv_lines(header, vectors, _input_columns(recording, profile))
            else:
                lines = (f"{json.dumps(each)}\n" for each in chain([header], vectors))
            frames = sum(bool(file.write(line)) for line in lines) - 1
        except InputError:
            raise
        except MALFORMED as error:
            raise InputError(f"cannot replay {recording.path}: {error}") from error
    cut_short = ["the recording is cut short or damaged; this is its sound part"]
    return [f"{frames} frames", *cut_short * (not recording.complete)]


def frame_of(statistics: Vector) -> Frame:
    """The frame that a vector's `input` stands for."""
    grids = {key: np.array(statistics[key], float) for key in _GRIDS if key in statistics}
    phase = ranges = None
    if "disparity" in grids:
        phase = PhaseMap(grids["disparity"], grids["confidence"], grids.get("disparity_sigma"))
    if "range" in grids:
        ranges = RangeMap(grids["range"], grids["range_sigma"])
    scalars = {key: value for key, value in statistics.items() if key not in _GRIDS}
    return Frame(**scalars, phase=phase, contrast=grids.get("contrast"), range=ranges)


def _vectors(
    recording: Recording, profile: CameraProfile, settings: dict[str, Any]
) -> Iterator[Vector]:
    controller = Autofocus(profile, **settings)
    for number, step in enumerate(recording):
        controls = [*step.missed_controls, *step.controls]
        for control in controls:
            control.apply(controller)
        if number == 0 and controller.state is State.IDLE and step.decision.state is not State.IDLE:
            controls.append(Control("trigger"))  # the search began before the recording
            controller.trigger()
        statistics = _statistics(step.frame, profile)
        decision = controller.step(frame_of(statistics))
        vector = {
            "controls": [[control.name, *control.args] for control in controls],
            "input": statistics,
            "output": asdict(decision),
            "recorded": {"lens_position": step.command, "state": step.decision.state},
        }
        yield json.loads(json.dumps(vector), parse_constant=lambda _: None)


def _statistics(frame: Frame, profile: CameraProfile) -> Vector:
    if (picture := picture_of(frame)) is not None:
        rows, columns = np.clip(np.array(picture.shape) // _LEAST_TILE_PX, 1, _MOST_TILES).tolist()
        black, white = profile.black_level, profile.white_level
        if frame.contrast is None:
            energy = measure_contrast(picture, (rows, columns), black_level=black)
            frame = replace(frame, contrast=np.maximum(energy, 0))
        if frame.left is not None and frame.right is not None:
            phase = measure_phase(
                frame.left,
                frame.right,
                (rows, columns),
                split=profile.split,
                search_px=search_px_for(profile),
                black_level=black,
                white_level=white,
            )
            frame = replace(frame, phase=phase)
    grids: dict[str, Any] = {"contrast": frame.contrast}
    if frame.phase is not None:
        grids["disparity"] = frame.phase.disparity
        grids["confidence"] = frame.phase.confidence * np.isfinite(frame.phase.disparity)
        grids["disparity_sigma"] = frame.phase.sigma
    if frame.range is not None:
        grids["range"] = frame.range.dioptres
        grids["range_sigma"] = np.where(np.isfinite(grids["range"]), frame.range.sigma, np.inf)
    scalars = {key: getattr(frame, key) for key in _SCALARS}
    return {key: value for key, value in scalars.items() if value is not None} | {
        key: _rounded(grids[key], _UNKNOWN_SIGMA if key.endswith("sigma") else 0.0)
        for key in _GRIDS
        if grids.get(key) is not None
    }


def _rounded(grid: Any, unknown: float) -> list[list[float]]:
    finite = np.where(np.isfinite(grid), np.asarray(grid, float), unknown)
    return [[float(f"{cell:.{_DIGITS}g}") for cell in row] for row in finite.tolist()]


def _input_columns(recording: Recording, profile: CameraProfile) -> list[str]:
    """Every input that any frame has, since frames need not all hold the same evidence."""
    columns: dict[str, None] = {}
    seen = set()
    for step in recording:
        values = (getattr(step.frame, each.name) for each in fields(Frame))
        if (kind := tuple(getattr(v, "shape", v is None) for v in values)) not in seen:
            seen.add(kind)
            columns |= dict.fromkeys(_flat(_statistics(step.frame, profile)))
    return list(columns)


def _flat(statistics: Vector) -> Vector:
    return {key: value for key, value in statistics.items() if key not in _GRIDS} | {
        f"{key}_{row}_{column}": cell
        for key in _GRIDS
        for row, cells in enumerate(statistics.get(key, ()))
        for column, cell in enumerate(cells)
    }


def _csv_lines(header: Vector, vectors: Iterable[Vector], inputs: list[str]) -> Iterator[str]:
    """The settings open the first row's controls, where a spreadsheet can show them."""
    for number, vector in enumerate(vectors):
        outputs = {f"{g}_{k}": v for g in ("output", "recorded") for k, v in vector[g].items()}
        if number == 0:
            yield format_csv([["controls", *outputs, *inputs]])
        calls = [*map(list, header["settings"].items())] * (number == 0) + vector["controls"]
        text = "; ".join(" ".join(map(_word, call)) for call in calls)
        yield format_csv([[text, *outputs.values(), *map(_flat(vector["input"]).get, inputs)]])


def _word(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_word, value))
    return "none" if value is None else str(value)
