"""Each frame's share of each cell. The shares add up to 1."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from afcore.imaging.fusion.bloom import Bloom
from afcore.imaging.fusion.decision import DecisionModel, Judge
from afcore.imaging.fusion.evidence import Evidence, View
from afcore.imaging.fusion.seam import cut
from afcore.imaging.fusion.spool import Spool
from afcore.imaging.planes import Plane, smoothed

Weights = Callable[[int], Plane]
"""From a frame's number."""

_LOWEST_SCORE, _UNSEEN_COST = -200.0, 400.0
_FEATHER_CELLS = 0.4

# For a pair, in shares of white.
_DETAIL_WORTH, _SLOPE_WORTH, _MODEL_WORTH, _BLOOM_COST = 0.4, 0.15, 0.02, 2.0
_STEP_COST, _NOISE_COST, _LENGTH_COST = 0.45, 0.4, 0.05
_WIDE_FEATHER_CELLS, _VISIBLE_STEP = 6.0, 0.2


def stack_weights(
    numbers: Iterable[int], evidence: Evidence, scores: Spool, model: DecisionModel | None
) -> Weights:
    """Frames share a cell by how nearly they reach its best score."""
    judge, scored = Judge(evidence), []
    threshold = np.full(evidence.guide.shape, -np.inf, np.float32)
    for number in numbers:
        view = evidence.view(number)
        score = judge.score(view)
        if model:
            score += judge.correction(view, score, model)
        np.maximum(score, _LOWEST_SCORE, out=score)
        if view.unseen is not None:
            score[view.unseen] -= _UNSEEN_COST
        np.maximum(threshold, score, out=threshold)
        scores[number] = score
        scored.append(number)
    threshold -= 1

    def excess(number: int) -> Plane:
        return np.asarray(np.maximum(scores[number] - threshold, 0))

    per_total = 1 / sum(map(excess, scored))
    return lambda number: smoothed(excess(number) * per_total, _FEATHER_CELLS)


def pair_weights(
    numbers: Iterable[int], evidence: Evidence, model: DecisionModel | None
) -> Weights:
    """With a whole step of focus between them, two frames are better cut apart than averaged.

    The cut keeps the most detail, less the cost of seams, which is least where the frames agree.
    """
    views = {number: evidence.view(number) for number in numbers}
    first, second = views.values()
    bloom, strongest = Bloom(evidence), np.sqrt(evidence.most_energy)
    judge = Judge(evidence) if model else None

    def worth(view: View) -> Plane:
        across, down = (cv2.Sobel(view.luma, -1, n, 1 - n, ksize=1) for n in (1, 0))
        total = _DETAIL_WORTH * np.sqrt(view.energy) + _SLOPE_WORTH * cv2.magnitude(across, down)
        if (glare := bloom.in_view(view)) is not None:
            total -= _BLOOM_COST * glare
        if model and judge:
            total += _MODEL_WORTH * strongest * judge.correction(view, judge.score(view), model)
        return np.asarray(total)

    lead, step = worth(first) - worth(second), np.abs(first.luma - second.luma)
    hidden = np.zeros_like(lead)
    for view, sign in ((first, -1), (second, 1)):
        if view.unseen is not None:
            hidden += np.float32(sign) * view.unseen
            lead[view.unseen] = step[view.unseen] = 0
    length_cost = _NOISE_COST * evidence.noise**0.5 + _LENGTH_COST * float(strongest.mean())
    share = smoothed(cut(lead + hidden, _STEP_COST * step + length_cost), _FEATHER_CELLS)

    # A seam across a plain area shows if the frames differ there, so it is blended widely.
    visible = _VISIBLE_STEP * smoothed(step * step, _WIDE_FEATHER_CELLS)
    visible /= visible + smoothed(evidence.most_energy, _WIDE_FEATHER_CELLS) + 1e-12
    share += np.clip(1.5 * visible - 0.25, 0, 1) * (smoothed(share, _WIDE_FEATHER_CELLS) - share)
    share = np.clip(share + hidden, 0, 1)
    return dict(zip(views, (share, 1 - share), strict=True)).__getitem__
