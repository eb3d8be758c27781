"""How much each frame counts in each cell.

A frame scores for holding the most detail. But a blurred edge or highlight spills onto plain ground
beside it, where its faint rim is the only detail there is; choosing it makes a halo. Spill changes
the brightness far more than true detail of that strength would. So there the vote is distrusted,
the sharp edge nearby speaks for the cell, and a frame is marked down for the light it has gained.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from afcore.imaging.fusion.bloom import Bloom
from afcore.imaging.fusion.evidence import Evidence, View
from afcore.imaging.fusion.frames import Frames
from afcore.imaging.fusion.spool import Spool
from afcore.imaging.planes import GuidedFilter, Plane, smoothed

DecisionModel = Callable[[Plane], Plane]
"""From one frame's `Judge.features`, a correction to its score, of shape (rows, columns)."""

FEATURES = 8
_LOWEST_SCORE = -200.0
_UNSEEN_COST = 400.0


class _Tuning(NamedTuple):
    """Fitted on procedural stacks. Lengths are in cells, and white is 1."""

    noise_margin: float = 1.8
    spill_margin: float = 0.14
    guide_radius: int = 1
    guide_step: float = 0.05
    own_vote: float = 0.25
    near_vote: float = 0.11
    near_reach: float = 4.0
    far_vote: float = 0.05
    far_reach: float = 14.0
    glow_cost: float = 7.0
    stray_cost: float = 2.5
    ground_reach: float = 2.8
    ground_gain: float = 10.0
    bloom_cost: float = 20.0
    tie: float = 0.18
    """Frames whose scores come this close are averaged, which lowers noise."""
    plain_tie: float = 0.6
    feather: float = 0.4


_STACK = _Tuning()
# With a whole step of focus between them, two frames are better cut apart than averaged.
_PAIR = _Tuning(
    noise_margin=4.0,
    spill_margin=0.004,
    guide_radius=3,
    guide_step=0.1,
    own_vote=0.05,
    near_vote=0.15,
    far_vote=0.35,
    glow_cost=0.4,
    stray_cost=0.3,
    tie=0.03,
    plain_tie=0.02,
    feather=0.7,
)


class Judge:
    """Scores frames so that those within 1 of the best share a cell."""

    def __init__(self, evidence: Evidence, count: int) -> None:
        self._evidence = evidence
        self.tuning = tuning = _PAIR if count == 2 else _STACK
        most, noise = evidence.most_energy, tuning.noise_margin * evidence.noise
        gain = most - evidence.least_energy
        spread = evidence.brightest - evidence.darkest
        spill = smoothed(spread * spread, 1.0)
        # Blur lightens dark ground and dims light ground. Which of them this is shows in the
        # darkest frame, since a highlight's glow is not in it.
        lead = evidence.darkest - smoothed(evidence.darkest, tuning.ground_reach)
        self._unspilt = evidence.darkest + np.clip(tuning.ground_gain * lead, 0, spread)
        self._bloom = Bloom(evidence)
        self.confidence: Plane = gain / (most + noise + tuning.spill_margin * spill)
        self._doubt = 1 - self.confidence
        self._per_gain, self._strength = 1 / (gain + 1e-12), np.sqrt(gain)
        self._guided = GuidedFilter(evidence.guide, tuning.guide_radius, tuning.guide_step)
        self._wide = [
            (reach, vote / (smoothed(self._strength, reach) + evidence.noise**0.5))
            for vote, reach in (
                (tuning.near_vote, tuning.near_reach),
                (tuning.far_vote, tuning.far_reach),
            )
        ]
        self._per_tie = 1 / (tuning.tie + tuning.plain_tie * noise / (smoothed(most, 2.0) + noise))

    def score(self, view: View) -> Plane:
        """Higher is sharper."""
        evidence, tuning = self._evidence, self.tuning
        vote = self._vote(view)
        sure, strong = vote * self.confidence, vote * self._strength
        score = self._guided(sure) + tuning.own_vote * sure
        for reach, scale in self._wide:
            score += smoothed(strong, reach) * scale
        cost = tuning.glow_cost * np.abs(view.luma - self._unspilt)
        cost += tuning.stray_cost * np.abs(view.luma - evidence.edge_luma)
        score -= cost * self._doubt
        score -= tuning.bloom_cost * self._bloom.in_view(view)
        score *= self._per_tie
        return score

    def features(self, view: View, score: Plane) -> Plane:
        """What a network sees of a frame, of shape (`FEATURES`, rows, columns)."""
        evidence = self._evidence
        planes = [
            np.tanh(score / 4),
            self._vote(view),
            self.confidence,
            np.log1p(view.energy / evidence.noise) / 4,
            np.log1p(evidence.most_energy / evidence.noise) / 4,
            np.tanh(8 * (view.luma - evidence.darkest)),
            np.tanh(8 * (evidence.brightest - view.luma)),
            evidence.guide,
        ]
        return np.array(planes, np.float32)

    def _vote(self, view: View) -> Plane:
        share = np.clip((view.energy - self._evidence.least_energy) * self._per_gain, 0, 1)
        share *= share
        return np.asarray(share * share)


class Weights:
    """Each frame's share of each cell. The shares add up to 1."""

    def __init__(
        self,
        frames: Frames,
        order: list[int],
        evidence: Evidence,
        scores: Spool,
        model: DecisionModel | None,
    ) -> None:
        judge = Judge(evidence, len(frames))
        self._scores, self._feather = scores, judge.tuning.feather
        self.confidence, self.is_unseen = judge.confidence, evidence.is_unseen
        best = np.full(evidence.guide.shape, -np.inf, np.float32)
        for number in frames.counted("deciding", order):
            view = evidence.view(number)
            score = judge.score(view)
            if model:
                score += model(judge.features(view, score))
            np.maximum(score, _LOWEST_SCORE, out=score)
            if view.unseen is not None:
                score[view.unseen] -= _UNSEEN_COST
            np.maximum(best, score, out=best)
            scores[number] = score
        self._threshold = best - 1
        self._per_total = 1 / sum(self._excess(number) for number in order)

    def __getitem__(self, number: int) -> Plane:
        return smoothed(self._excess(number) * self._per_total, self._feather)

    def _excess(self, number: int) -> Plane:
        return np.asarray(np.maximum(self._scores[number] - self._threshold, 0))
