"""The check of one open board."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from afcore.calibration.probe import LensProbe
from afcore.calibration.results import UnsupportedError
from afcore.calibration.samples import Sampler
from afcore.control.autofocus import Autofocus
from afcore.control.decision import State
from afcore.control.loop import FocusLoop, Step
from afcore.io.recorder import Recorder
from afcore.window import Window
from afdrivers.board import Board
from aftools.boards.check.grids import check_phase, check_regions
from aftools.boards.check.results import REPORT_IT, Outcome, Result, compared
from aftools.boards.check.staircase import Staircase, climb
from aftools.boards.check.timing import check_speed, check_steps
from aftools.boards.protocols import HoldsExposure

_EXPOSURE_FRAMES = 20
_SHARP_TOLERANCES = 2.0
_TILES = (12, 16)


@dataclass
class PathCheck:
    """What was found on one pairing of camera path and lens path."""

    title: str
    results: list[Result] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    """The measurements behind the results."""


def check_board(board: Board, title: str, recording: Path | None = None) -> PathCheck:
    """Move the lens over its travel and measure. With `recording`, also search, and record that."""
    found = PathCheck(title, data={"profile": board.profile.to_table(), "notes": board.notes})
    probe = LensProbe(board.camera, board.lens, Sampler(board.profile))
    for _ in probe.play([board.lens.position] * _EXPOSURE_FRAMES):
        pass
    if isinstance(board.camera, HoldsExposure):
        board.camera.hold_exposure()
    stairs = None
    try:
        responses = probe.record_steps(probe.find_focus())
    except UnsupportedError as error:
        what, _, advice = str(error).partition(": ")
        found.results.append(Result("lens", Outcome.DIFFERS, what, advice or None))
    else:
        found.results += check_steps(responses, board.profile.latency_frames, board.lens_path)
        stairs = climb(probe, board.camera)
        found.results += [*check_phase(stairs, board.profile), *check_regions(stairs)]
        found.data["steps"] = [[step.frames.tolist(), step.progress.tolist()] for step in responses]
        found.data["staircase"] = stairs.to_table()
    if recording:
        found.results += _check_searches(board, stairs, recording)
    if counts := board.faults.counts:
        what = ", ".join(f"{kind} ({count} times)" for kind, count in counts.items())
        is_rare = counts.total() <= 0.02 * probe.frames_read
        found.results.append(compared("faults", is_rare, what, REPORT_IT))
    return found


def _check_searches(board: Board, stairs: Staircase | None, recording: Path) -> Iterator[Result]:
    far, near = board.profile.lens_range
    _search_from(board.loop(Autofocus(board.profile)), far)  # this one loads the kernels
    steps: list[Step] = []
    loop = board.loop(Autofocus(board.profile), [steps.append])
    searches = [_search_from(loop, near)]
    with Recorder(recording, loop):  # one search, so that the file is small enough to attach
        searches.append(_search_from(loop, far))
    yield from check_speed(steps)

    counts = " and ".join(str(frames) for frames, _ in searches)
    decisions = [step.decision for _, step in searches]
    if failed := [each for each in decisions if each.state is not State.FOCUSED]:
        yield Result("focus", Outcome.DIFFERS, f"a search failed: {failed[0].failure}", REPORT_IT)
        return
    peaks = np.array([])
    if stairs:
        peaks = stairs.peaks(stairs.picture_contrast(_TILES))[Window.centre().slices(_TILES)]
    if not np.isfinite(peaks).any():
        what = (
            f"locked in {counts} frames, but the middle of the picture has no peak to compare with"
        )
        yield Result("focus", Outcome.UNKNOWN, what, "aim at something detailed within reach")
        return
    error = max(float(np.nanmin(np.abs(peaks - each.lens_position))) for each in decisions)
    what = f"in {counts} frames from the ends of the travel, {error:.2f} dioptre from a sharp tile"
    agrees = error <= _SHARP_TOLERANCES * board.profile.focus_tolerance
    yield compared("focus", agrees, what, REPORT_IT, error)


def _search_from(loop: FocusLoop, start: float) -> tuple[int, Step]:
    loop.send("move_to", start)
    for _ in range(loop.controller.profile.latency_frames + 2):
        resting = loop.step()
    loop.send("set_mode", "auto")
    step = loop.focus()
    return step.frame.index - resting.frame.index, step
