"""Latency and settling, from the picture's response to steps of the lens."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from afcore.calibration.regression import mean_of
from afcore.calibration.results import Estimate, Fit, Plot, Series, UnsupportedError
from afcore.calibration.samples import Sample
from afcore.calibration.step_response import FINAL_FRAMES, StepResponse
from afcore.frame import Floats

SETTLED_SHARE = 0.02
_LEAST_AGREEMENT = 0.75


def step_responses(samples: Sequence[Sample], latency: int, least_hold: int) -> list[StepResponse]:
    """Every clear step among consecutive samples, whose positions assumed that `latency`.

    A step counts only if the lens was left alone for `least_hold` frames before and after it.
    """
    if len(samples) < 2:
        return []
    index = np.array([sample.index for sample in samples])
    period_ms = (samples[-1].timestamp_ns - samples[0].timestamp_ns) / max(np.ptp(index), 1) / 1e6
    moves = [(a, b) for a, b in pairwise(samples) if a.position != b.position]
    answered = [-math.inf, *(after.index - latency for _, after in moves), index[-1]]
    # Both signals are nearly straight in lens position: phase always, contrast on a peak's side.
    signals = [
        np.array([sample.disparity for sample in samples]),
        np.log(np.maximum([sample.sharpness for sample in samples], 1e-12)),
    ]
    responses = []
    for number, (before, after) in enumerate(moves):
        previous, origin, last = answered[number : number + 3]
        if after.index - before.index > 1 or min(origin - previous, last - origin) < least_hold:
            continue
        for signal in signals:
            chosen = (index > origin - FINAL_FRAMES) & (index <= last)
            if response := StepResponse.of(index[chosen] - origin, signal[chosen], period_ms):
                responses.append(response)
                break
    return responses


def fit_dynamics(responses: Sequence[StepResponse]) -> Fit:
    """Latency, the first frame's shortfall and the settling time."""
    votes = Counter(latency for response in responses if (latency := response.latency))
    if votes.total() < 2:
        raise UnsupportedError("it needs two or more clear lens steps, each held until it settles")
    latency, count = votes.most_common(1)[0]
    if count < _LEAST_AGREEMENT * votes.total():
        seen = ", ".join(map(str, sorted(votes.elements())))
        raise UnsupportedError(f"the steps disagree on the latency: {seen} frames")
    agreeing = [response for response in responses if response.latency == latency]
    shortfalls = [1 - step.progress[step.frames == latency][0] for step in agreeing]
    shortfall = mean_of(shortfalls, [step.noise for step in agreeing])
    series = [Series("", step.frames, step.progress, ".-") for step in responses]
    return Fit(
        {
            "latency_frames": Estimate(latency, float(np.std(list(votes.elements())))),
            "first_frame_shortfall": shortfall._replace(value=max(shortfall.value, -0.5)),
            "settling_time_ms": _settling_time(agreeing, latency),
        },
        (Plot("frames after the command", "share of the step", tuple(series)),),
    )


def share_left(responses: Sequence[StepResponse], latency: int) -> Floats:
    """How much of a step is still to go, on average, in each frame that it is in force for."""
    frames = np.concatenate([step.frames for step in responses]).astype(int) - latency
    left = np.concatenate([1 - step.progress for step in responses])[frames >= 0]
    frames = frames[frames >= 0]
    return np.bincount(frames, left, minlength=2) / np.maximum(np.bincount(frames, minlength=2), 1)


def _settling_time(responses: Sequence[StepResponse], latency: int) -> Estimate:
    """Frames sample the lens too seldom to resolve this to much under half a frame."""
    left = np.abs(share_left(responses, latency))
    noise = float(np.mean([step.noise for step in responses])) / math.sqrt(len(responses))
    band = max(SETTLED_SHARE, 4 * noise)
    outside = np.flatnonzero(left[:-1] > band)
    settling = 0.0
    if outside.size:
        last = int(outside[-1])
        decay = math.log(left[last] / np.clip(left[last + 1], noise + 1e-9, band))
        settling = last + math.log(left[last] / band) / decay
    period_ms = responses[0].period_ms
    return Estimate(settling * period_ms, period_ms / 2)
