"""A score for each frame in each cell.

A frame scores for holding the most detail. That vote is distrusted where the detail is no more than
noise, or is faint beside the change in brightness between frames, as at the rim of a blurred edge.
There the trusted cells around decide, by a field that is smooth, so that plain areas are neither
mottled nor haloed.
"""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from afcore.imaging.fusion.bloom import Bloom
from afcore.imaging.fusion.evidence import Evidence, View
from afcore.imaging.planes import GuidedFilter, Plane, smoothed

DecisionModel = Callable[[Plane], Plane]
"""From one frame's `Judge.features`, a correction to its score, of shape (rows, columns)."""

FEATURES = 8

# Fitted on rendered stacks. Lengths are in cells, and white is 1.
_GUIDE_RADIUS, _GUIDE_STEP = 1, 0.05
_OWN_VOTE, _REGION_VOTE, _DOUBTED_VOTE = 0.5, 0.12, 0.45
_OCTAVE_DECAY = 0.4
_BLOOM_COST = 40.0
_STRAY_COST, _SPILL_MARGIN, _LEAST_EDGE = 8.0, 0.02, 1e-3
_MODEL_REACH, _MODEL_TRUST = 6.0, 0.03
_TIE, _PLAIN_TIE = 0.18, 0.5  # frames whose votes come this close are averaged, which lowers noise


class Judge:
    """Scores frames so that those within 1 of the best share a cell."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._bloom = evidence, Bloom(evidence)
        gain, confidence = evidence.most_energy - evidence.least_energy, evidence.confidence
        self._per_gain = 1 / (gain + 1e-12)
        self._guided = GuidedFilter(evidence.guide, _GUIDE_RADIUS, _GUIDE_STEP)
        self._own_weight = confidence * np.sqrt(confidence)
        self._far_weight = np.sqrt(gain) * confidence * confidence
        doubt = np.square(1 - smoothed(confidence, 1.0))
        self._region_scale = (_REGION_VOTE + _DOUBTED_VOTE * doubt) / (
            _propagated(self._far_weight) + 1e-30
        )
        noise = evidence.plain_energy
        # Only a strong edge can account for a large change in brightness beside it.
        edge = np.maximum(evidence.edge_energy - noise, 0)
        spill = _SPILL_MARGIN * np.square(evidence.brightest - evidence.darkest) + _LEAST_EDGE
        self._stray_cost = _STRAY_COST * (1 - confidence) * np.square(edge / (edge + spill))
        plainness = noise / (smoothed(evidence.most_energy, 2.0) + noise)
        self._per_tie = 1 / (_TIE + _PLAIN_TIE * plainness)

    def score(self, view: View) -> Plane:
        """Higher is sharper."""
        vote, bloom = self._vote(view), self._bloom.in_view(view)
        if bloom is not None:
            bloom *= _BLOOM_COST
            vote *= np.maximum(1 - bloom, 0)
        own = vote * self._own_weight
        score = self._guided(own) + _OWN_VOTE * own
        score += _propagated(vote * self._far_weight) * self._region_scale
        # Blur mixes linear light, so it lightens dark ground far more than it dims light ground.
        score -= np.maximum(view.luma - self._evidence.edge_luma, 0) * self._stray_cost
        if bloom is not None:
            score -= bloom
        score *= self._per_tie
        return score

    def correction(self, view: View, score: Plane, model: DecisionModel) -> Plane:
        """The model's, but only near trusted detail: elsewhere it would follow the noise."""
        return np.asarray(model(self.features(view, score)) * self._near_detail)

    @cached_property
    def _near_detail(self) -> Plane:
        trusted = smoothed(np.square(self._evidence.confidence), _MODEL_REACH)
        return np.asarray(np.square(np.minimum(trusted / _MODEL_TRUST, 1)))

    def features(self, view: View, score: Plane) -> Plane:
        """What a network sees of a frame, of shape (`FEATURES`, rows, columns)."""
        evidence = self._evidence
        features = np.empty((FEATURES, *score.shape), np.float32)
        features[0] = np.tanh(score / 4)
        features[1] = np.square(self._vote(view))
        features[2] = evidence.confidence
        features[3] = np.log1p(view.energy / evidence.noise) / 4
        features[4] = np.log1p(evidence.most_energy / evidence.noise) / 4
        features[5] = np.tanh(8 * (view.luma - evidence.darkest))
        features[6] = np.tanh(8 * (evidence.brightest - view.luma))
        features[7] = evidence.guide
        return features

    def _vote(self, view: View) -> Plane:
        share = np.clip((view.energy - self._evidence.least_energy) * self._per_gain, 0, 1)
        return np.asarray(share * share)


def _propagated(plane: Plane) -> Plane:
    """A blur whose tail falls as a power of distance, so that it reaches across any plain area."""
    coarse: Plane = np.asarray(cv2.pyrDown(plane))
    if max(coarse.shape) > 2:
        coarse += _OCTAVE_DECAY * _propagated(coarse)
    return np.asarray(cv2.pyrUp(coarse, dstsize=plane.shape[::-1]))
