"""Depth from focus: where along the stack each pixel is sharpest."""

import cv2
import numpy as np

from afcore.imaging.fusion.evidence import Evidence
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.weights import Weights
from afcore.imaging.planes import GuidedFilter, Plane, smoothed

_FILL_REACHES = (1.5, 6.0, 24.0, 96.0)
_FILL_SHARE = 0.05
_NOISE_CLARITY = 3.0
_UNCHOSEN_SHARE = 0.3


def depth_map(frames: Frames, evidence: Evidence, weights: Weights) -> Plane:
    """In the frames' positions, for each cell. Plain areas take the depth around them."""
    chosen, most, total, moment = (np.zeros_like(evidence.guide) for _ in range(4))
    for number in range(len(frames)):
        # A frame may have weight just for lacking a halo, so its detail has to speak too.
        claim = smoothed(evidence.view(number).energy * (weights(number) + _UNCHOSEN_SHARE), 2.0)
        chosen[claim > most] = number
        np.maximum(most, claim, out=most)
    # The detail in the frames on either side places the peak between frames.
    for number in frames.counted("measuring depth", range(len(frames))):
        excess = np.maximum(evidence.view(number).energy - evidence.least_energy, 0)
        pull = excess * (np.abs(chosen - number) <= 1) + 1e-12 * (chosen == number)
        total += pull
        moment += pull * np.float32(frames.positions[number] - frames.positions[0])
    depth = np.asarray(cv2.medianBlur(moment / total, 5))

    # Noise alone makes one frame look a little better than the rest.
    clarity = smoothed(evidence.most_energy / (evidence.least_energy + evidence.noise), 1.0)
    trust = evidence.confidence**4 * np.clip(clarity - _NOISE_CLARITY, 0, 1) + np.float32(1e-9)
    known, support = trust * depth, trust.copy()
    for step, reach in enumerate(_FILL_REACHES):
        known += _FILL_SHARE**step * smoothed(trust * depth, reach)
        support += _FILL_SHARE**step * smoothed(trust, reach)
    depth = GuidedFilter(evidence.guide, 2, 0.05)(known / support) + frames.positions[0]
    return depth.clip(min(frames.positions), max(frames.positions))
