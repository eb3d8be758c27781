"""The lens's latency and ringing, and the time that a frame takes."""

from collections.abc import Iterator, Sequence

import numpy as np

from afcore.calibration.step_response import StepResponse
from afcore.control.loop import Step
from aftools.boards.check.results import Outcome, Result, compared

_LATENCY_SLACK_FRAMES = 0.75  # the exposure alone moves it by half a frame
_SETTLED_SHARE = 0.1
_MOST_SETTLING_FRAMES = 2
_MOST_BUSY_SHARE = 0.5
_MOST_DROPPED_SHARE = 0.05


def check_steps(responses: Sequence[StepResponse], assumed: int, path: str) -> Iterator[Result]:
    """How the picture answered steps of the lens."""
    if len(responses) < 2:
        what = "the picture showed no clear steps"
        yield Result("latency", Outcome.UNKNOWN, what, "hold the camera and the scene still")
        return
    frames = np.arange(1, int(min(step.frames[-1] for step in responses)) + 1)
    progress = np.array([np.interp(frames, step.frames, step.progress) for step in responses])
    # Each frame that has yet to see the move adds one, and one that sees part of it adds the rest.
    shown = np.maximum.accumulate(np.median(progress, axis=0)).clip(0, 1)
    latency = 1 + float((1 - shown)[shown < 1 - _SETTLED_SHARE].sum())
    agrees = abs(latency - assumed) <= _LATENCY_SLACK_FRAMES
    advice = f"set path_latency_frames.{path} = {max(round(latency), 1)} in a profile"
    yield compared(
        "latency", agrees, f"{latency:.1f} frames, assumed {assumed}", advice, latency, assumed
    )

    error = np.median(np.abs(1 - progress), axis=0)[frames >= np.ceil(latency - _SETTLED_SHARE)]
    settling = int(np.flatnonzero(error > _SETTLED_SHARE).max(initial=-1)) + 1
    what = f"{settling} more frames to stay within {_SETTLED_SHARE:.0%} of a move"
    advice = "the lens rings or creeps; on an I2C lens, try --ringing-control"
    yield compared("settling", settling <= _MOST_SETTLING_FRAMES, what, advice, settling)


def check_speed(steps: Sequence[Step]) -> Iterator[Result]:
    """Whether the controller keeps up. `steps` are consecutive turns."""
    first, last = steps[0].frame, steps[-1].frame
    period_ms = (last.timestamp_ns - first.timestamp_ns) / max(last.index - first.index, 1) / 1e6
    busy_ms = float(np.median([step.decide_ns for step in steps])) / 1e6
    dropped = sum(step.dropped for step in steps[1:])
    what = (
        f"{busy_ms:.1f} of {period_ms:.1f} ms; {dropped} of {len(steps) + dropped} frames dropped"
    )
    agrees = busy_ms <= _MOST_BUSY_SHARE * period_ms and dropped <= _MOST_DROPPED_SHARE * len(steps)
    advice = "close other programs, or choose a smaller --size"
    yield compared("time per frame", agrees, what, advice, busy_ms)
