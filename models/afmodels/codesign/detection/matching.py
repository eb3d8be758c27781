"""Matching detections to objects, and counting misses at a given rate of false alarms."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.codesign.detection.scenes import ABSENT, CENTRE, CLASS, COUNTED, SCENE, SIZE, STATE

FALSE_ALARMS = 0.05
"""For each labelled object. Every lens is scored at this rate."""

_LEAST_REACH_PX = 4.0
_SLOPE_SPAN = 0.4  # of the rate, either way


class Detections(NamedTuple):
    """Tensors (picture, detection), the most confident first. A spare row scores -inf."""

    centres: Tensor
    kinds: Tensor
    scores: Tensor
    cell_px: float
    """How coarsely the centres are placed."""


class Matches(NamedTuple):
    """The score at which each counted object is found, and the score of each false alarm."""

    object_scores: Floats
    object_scenes: Floats
    alarm_scores: Floats
    alarm_scenes: Floats

    def threshold(self, false_alarms: float = FALSE_ALARMS) -> float:
        """The least score that no more false alarms exceed than that many for each object."""
        allowed = int(false_alarms * len(self.object_scores))
        descending = np.sort(self.alarm_scores)[::-1]
        return float(descending[allowed]) if allowed < len(descending) else -np.inf

    def miss_rate(self, false_alarms: float = FALSE_ALARMS) -> float:
        """The share of the objects that are missed."""
        return float(np.mean(self.object_scores <= self.threshold(false_alarms)))

    def scene_errors(self, false_alarms: float = FALSE_ALARMS) -> Floats:
        """A value for each scene, whose mean is the miss rate.

        It is the scene's misses, plus the misses that its surplus of false alarms causes by raising
        the threshold. Resampling scenes then also covers the uncertainty of the threshold.
        """
        threshold = self.threshold(false_alarms)
        scenes = np.unique(self.object_scenes)
        bins = np.append(scenes, np.inf)
        objects, misses = (
            np.histogram(self.object_scenes[chosen], bins)[0]
            for chosen in (slice(None), self.object_scores <= threshold)
        )
        # A scene with no objects counts with the one before it.
        alarm_scenes = self.alarm_scenes[self.alarm_scores > threshold].clip(min=scenes[0])
        alarms = np.histogram(alarm_scenes, bins)[0]
        strict, lax = (self.miss_rate(false_alarms * (1 + s)) for s in (-_SLOPE_SPAN, _SLOPE_SPAN))
        slope = (strict - lax) / (2 * _SLOPE_SPAN * false_alarms)
        surplus = alarms - objects * alarms.sum() / objects.sum()
        return np.asarray((misses + slope * surplus) / objects.mean())


def match(found: Detections, objects: Tensor) -> Matches:
    """A detection finds the nearest object of its class within half that object's longer side.

    A second detection of one object is a false alarm.
    """
    distances = (found.centres[:, :, None] - objects[:, None, :, CENTRE]).norm(dim=-1)
    reach = (objects[..., SIZE].amax(-1) / 2).clamp(min=max(_LEAST_REACH_PX, found.cell_px))
    state, real = objects[..., STATE], found.scores > -torch.inf
    near = (distances <= reach[:, None]) & (state != ABSENT)[:, None] & real[..., None]
    fitting = near & (found.kinds[..., None] == objects[:, None, :, CLASS])
    nearest = distances.where(fitting, torch.inf).argmin(-1, keepdim=True)
    claims = fitting & (nearest == torch.arange(objects.shape[1]))
    hits = claims & (claims.cumsum(1) == 1)
    counted = state == COUNTED
    alarms = real & ~hits.any(-1) & ~(near & ~counted[:, None]).any(-1)
    object_scores = found.scores[..., None].where(hits, -torch.inf).amax(1)
    return Matches(
        object_scores[counted].numpy(),
        objects[..., SCENE][counted].numpy(),
        found.scores[alarms].numpy(),
        objects[:, :1, SCENE].expand_as(alarms)[alarms].numpy(),
    )
