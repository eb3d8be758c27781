"""The contrast curve as it was measured, which the posterior's model of it must not contradict."""

import math
from typing import NamedTuple, Self

import numpy as np

from afcore.control.posterior import Belief
from afcore.control.readings import Sample
from afcore.control.timing import BLEND, DELAY, RINGING
from afcore.frame import Floats

_SIGMAS = 2.5
_QUIET, _SOFT = 0.015, 0.15  # in the logarithm: frames that repeat, and a fall that shows
_PLATEAU = 0.1  # in the logarithm: a sample that has fallen less is not yet on a slope


class Visits(NamedTuple):
    """Where the lens is for each sample of a search, by the likeliest timing, in dioptres."""

    positions: Floats
    ends: Floats
    """Where each exposure ends, which differs if it spans a move. Sweeps count these."""
    slips: Floats
    """The sigma of each position."""
    sigmas: Floats
    """The same, with the spread of an exposure that spans a move or its ringing."""
    seen: int
    """The first so many have been seen, and the rest are in flight."""
    next_start: float
    """Where the lens will be when the next command reaches it."""

    @classmethod
    def of(cls, samples: list[Sample], path: Floats, latency_frames: int, timing: int) -> Self:
        """`path` is the lens model's, and `timing` one of its hypotheses."""
        late = samples[-1].contrast_lens is not samples[-1].lens
        steps = range(1 - late, latency_frames + int(DELAY[timing]))
        lenses = [s.contrast_lens[:2] for s in samples] + [path[:2, n : n + 2] for n in steps]
        (before, after), (_, sigmas) = np.array([lens[..., timing] for lens in lenses]).T.swapaxes(
            0, 1
        )
        blend, move = BLEND[timing], before - after
        spread = math.sqrt(blend * (1 - blend)) * np.abs(move) + RINGING[timing] * sigmas
        return cls(
            after + blend * move,
            after,
            sigmas,
            sigmas + spread,
            len(samples),
            float(path[2, steps.stop, timing]),
        )


class Curve(NamedTuple):
    """What the finest clear band shows. Positions are in dioptres."""

    best: float
    """Where contrast was highest."""
    bracket: tuple[float, float]
    """The nearest position on each side with clearly less; infinite where there is none."""
    beaten: bool
    """Whether the last sample had clearly less."""
    plateau: float
    """The width over which contrast was about its highest."""
    falls: Floats
    """From the highest to each reading, in the logarithm."""
    away: Floats
    """From `best` to each reading."""
    lower: Floats
    """Whether each reading is clearly less than the highest."""
    placed: Floats
    """Whether each reading's position is sure, compared with its distance from `best`."""

    @property
    def falls_both_ways(self) -> bool:
        """Whether some reading on each side of `best` is clearly less."""
        return bool(np.unique(np.sign(self.away)[np.flatnonzero(self.lower)]).size > 1)

    @classmethod
    def of(cls, belief: Belief, visits: Visits) -> Self | None:
        """None unless contrast has a clear peak."""
        if not belief.readings or not belief.peaked:
            return None
        indices = np.array(list(belief.readings))
        values, sigmas, drifts, exposures = np.array(
            [(r.value, r.sigma, r.drift, r.exposure) for r in belief.readings.values()]
        ).T
        positions, steady = visits.positions[indices], visits.sigmas[indices] < belief.width / 4
        steady |= not steady.any()
        top = int(np.where(steady, values, -np.inf).argmax())
        # Samples at one position show how far contrast strays, whatever the model believes.
        together = np.abs(positions[:, None] - positions) < belief.width / 6
        strays = np.abs(values[:, None] - values)[together].max() / _SIGMAS
        noise = np.hypot(sigmas, drifts)
        noise = np.maximum(np.hypot(np.hypot(noise, noise[top]), belief.noise), strays)
        falls, away = values[top] - values, positions - positions[top]
        margins = _SIGMAS * (noise + np.abs(exposures - exposures[top]))
        lower = (falls > margins) & (np.abs(away) > belief.width / 20)
        bracket = (
            positions[steady & lower & (away < 0)].max(initial=-math.inf),
            positions[steady & lower & (away > 0)].min(initial=math.inf),
        )
        flat = positions[steady & (falls + 2 * sigmas < min(_PLATEAU, np.ptp(values) / 5))]
        # Where frames at rest repeat, what the model calls noise is the lens, such as backlash.
        repeats = np.abs(np.diff(values))[np.abs(np.diff(positions)) < belief.width / 20]
        quiet = repeats.size and np.median(repeats) < _QUIET and not np.ptp(exposures)
        margin = min(margins[-1], _SOFT + _SIGMAS * sigmas.min()) if quiet else margins[-1]
        beaten = bool(values.max() - values[-1] > margin and indices[-1] == visits.seen - 1)
        plateau = float(np.ptp(flat)) if flat.size else 0.0
        placed = visits.sigmas[indices] + visits.sigmas[indices][top] < 0.4 * np.abs(away)
        return cls(float(positions[top]), bracket, beaten, plateau, falls, away, lower, placed)


def slopes(away: Floats, falls: Floats, lower: Floats) -> tuple[float | None, Floats]:
    """The half width by a Lorentzian through each slope, and which samples are of this peak."""
    floor = 0.9 * math.exp(-falls.max())
    heights = np.clip((np.exp(-falls) - floor) / (1 - floor), 0.03, 0.97)
    widths, own = [], np.ones(away.size, bool)
    for side in (-1, 1):
        slope = np.flatnonzero(side * away > 0)
        slope = slope[np.argsort(side * away[slope], kind="stable")]
        least = np.minimum.accumulate(heights[slope])
        past = np.flatnonzero((heights[slope] > least + 0.1)[1:] | (least[:-1] < 0.25))
        if past.size:
            own[slope[past[0] + 1 :]] = False
        if (slope := slope[own[slope] & lower[slope]]).size:
            half = slope[np.abs(heights[slope] - 0.5).argmin()]
            widths.append(abs(away[half]) / math.sqrt(1 / heights[half] - 1))
    return (math.prod(widths) ** (1 / len(widths)) if widths else None), own
