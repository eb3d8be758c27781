"""Telling, without phase, a change of distance from a change of content."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from afcore.control.statistics import Statistics
from afcore.frame import Floats

_REFERENCE_FRAMES, _RECENT_FRAMES, _NOISE_FRAMES = 8, 3, 30
_IN_A_HAND = (0.15, 0.15, 0.1)
_BLURRED_RATIO, _SHARP_RATIO = 0.22, 0.45  # of one band to the next
_FINE_NOISE = 0.04  # of the coarse band
_QUIET_SIGMA, _MOST_AVERAGED = 0.04, 5  # noisier frames are averaged for up to so many times longer
_NEWCOMER_SHARE, _WHOLE_FALL = 0.4, 0.7
_LEAST_FALL, _LEVEL_CHANGE = 0.07, 0.15
_NEW_CONTENT, _CUT_FALL = 0.1, 0.35
_FORGET_CUT_S = 0.3
_STILL = 0.04
_ALARM_SIGMAS = 3.0
_CUT_LAYOUT, _CUT_SHARPNESS = (0.04, 2.0), (0.15, 7.0)  # so much, plus so many times the usual


class Look(NamedTuple):
    """One frame's contrast in the subject's tiles, as logarithms."""

    focus: float
    """The focus value."""
    sigma: float
    """Of `focus`, from the sensor's noise."""
    sharpness: float
    """Fine over coarse contrast, which content changes little. Without bands, it is `focus`."""
    layout: Floats
    """Each tile's share of the coarse contrast, which defocus changes little."""
    blurred: Floats
    """1 for each tile that has detail, and has it heavily blurred."""
    layout_noise: float = 0.0
    """The `novelty` that the sensor's noise alone would make."""

    @classmethod
    def of(cls, statistics: Statistics, tiles: Floats | None) -> Self | None:
        """None if the frame has no contrast."""
        if statistics.contrast is None:
            return None
        values, sigmas = statistics.contrast
        tiles = tiles if tiles is not None and tiles.size == len(values) else np.ones(len(values))
        sums, errors = tiles @ values, np.sqrt(tiles**2 @ sigmas**2)
        coarse = np.abs(values[:, min(2, values.shape[1] - 1)])
        layout = coarse / (coarse.sum() + 1e-300)
        if statistics.bands is None:
            focus = math.copysign(1, sums[0]) * math.log(abs(sums[0]) + 1e-300)
            return cls(focus, 0.0, focus, layout, 0 * layout)
        # As the light fails, the next band stands in for the finest.
        share = 1 / (1 + (errors[0] / (_FINE_NOISE * abs(sums[2]) + 1e-30)) ** 4)
        sums[0] = share * sums[0] + (1 - share) * _SHARP_RATIO * sums[1]
        errors[0] = math.hypot(share * errors[0], (1 - share) * _SHARP_RATIO * errors[1])
        fine, middle, broad, _ = np.maximum(sums, errors + 1e-12).tolist()
        sigma = math.hypot(2 * errors[0], errors[1]) / (2 * fine + middle)
        noise = 0.5 * float(sigmas[:, 2].sum() / (coarse.sum() + 1e-300))
        blurred = values[:, 1] + sigmas[:, 1] < _BLURRED_RATIO * (values[:, 2] - 2 * sigmas[:, 2])
        return cls(
            math.log(2 * fine + middle), sigma, math.log(fine / broad), layout, 1.0 * blurred, noise
        )

    def novelty(self, layout: Floats) -> float:
        """How much of the contrast lies elsewhere than in `layout`, from 0 to 1."""
        if layout.size != self.layout.size:
            return 1.0
        moved = float(np.abs(self.layout - layout).sum() / 2)
        return max(moved - 1.2 * self.layout_noise, 0)


@dataclass
class BlurWatch:
    """Compares sharpness with that of the lock. The newer the content, the more it may differ."""

    scatter: float = math.inf
    """How far contrast strayed from frame to frame in the search, as a share."""
    recent: list[Look] = field(default_factory=list)
    """Since the lens last moved."""
    reference: float = 0.0
    focus: float = 0.0
    layout: Floats | None = None
    blurred: Floats | None = None
    frames: int = 0
    """In the reference."""
    jitter: list[tuple[float, float, float]] = field(default_factory=list)
    """Recent second differences of focus and of sharpness, and changes of layout."""
    drift: float = 0.0
    """The mean square of the change in focus a frame, as a pan brings in other content."""
    before_cut: Look | None = None
    """The picture, if it has since changed all at once and not come back."""
    steady_s: float = 0.0
    """Since the last such change."""

    @property
    def usual(self) -> list[float]:
        """How far a hand and noise move focus, sharpness and layout in a frame."""
        # A few frames say little, so the search's word is taken until they show otherwise.
        assumed = tuple(min(hand, 2 * self.scatter) for hand in _IN_A_HAND)
        rows = self.jitter + [assumed] * max(_NOISE_FRAMES // 5 - len(self.jitter), 0)
        high = (sorted(column)[3 * len(column) // 4] for column in zip(*rows, strict=True))
        return [scale * value for scale, value in zip((0.4, 0.4, 0.85), high, strict=True)]

    @property
    def is_moving(self) -> bool:
        """Whether the picture moves by more than a steady hand's tremor."""
        return self.usual[2] > _STILL

    @property
    def fall(self) -> float:
        """Of sharpness since the lock."""
        return self.reference - sum(look.sharpness for look in self.recent) / len(self.recent)

    @property
    def content_sigma(self) -> float:
        """How far new content alone may have moved sharpness."""
        novelty = 0.0 if self.layout is None else self.recent[-1].novelty(self.layout)
        # Where the picture hardly moves, it is blur that has changed the layout.
        return 0.6 * (novelty if self.before_cut or self.is_moving else novelty / 5)

    def doubts(self, *, already: bool) -> bool:
        """Whether the lock needs a check. A picture that sharpens was not in focus.

        In a noisy picture, a doubt that is there `already` takes less to keep.
        """
        noise, allowed = _ALARM_SIGMAS * self.usual[1], _LEAST_FALL + 2 * self.content_sigma
        lasting = abs(self.fall) > allowed + noise * math.sqrt(
            1 / len(self.recent) + 1 / self.frames
        )
        sudden = abs(self.reference - self.recent[-1].sharpness) > allowed + 2 * noise
        # Under heavy blur the finest band is all noise, and only the focus value moves.
        noise = _ALARM_SIGMAS * self.usual[0]
        focus = sum(look.focus for look in self.recent) / len(self.recent)
        margin = 10 * self.content_sigma + noise / math.sqrt(len(self.recent))
        if already and len(self.recent) > _RECENT_FRAMES:
            margin = 0.0
        level = abs(focus - self.focus) > _LEVEL_CHANGE + margin
        if self.recent[-1].sigma and self.content_sigma > _NEW_CONTENT and self.fall < _CUT_FALL:
            return self.newcomer() is not None  # other content, as sharp, needs no check
        return lasting or sudden or level or self.before_cut is not None

    def observe(self, look: Look, seconds: float) -> None:
        """Take in a frame for which the lens was at rest."""
        self.steady_s += seconds
        if self.before_cut and self._jump(look, self.before_cut) < 0.7:
            self.before_cut, self.recent = None, []
        elif self.recent and self._jump(look, self.recent[-1]) > 1:
            self.before_cut, self.steady_s, self.recent = (
                self.before_cut or self.recent[-1],
                0.0,
                [],
            )
        if len(self.recent) > 1:
            before, last = self.recent[-2:]
            focus = abs(before.focus - 2 * last.focus + look.focus)
            sharpness = abs(before.sharpness - 2 * last.sharpness + look.sharpness)
            self.jitter.append((focus, sharpness, look.novelty(last.layout)))
            del self.jitter[:-_NOISE_FRAMES]
            # Noise makes one change undo the last, and a drift carries it on.
            onward = (look.focus - last.focus) * (last.focus - before.focus)
            self.drift += (onward - self.drift) / min(len(self.jitter), _NOISE_FRAMES // 2)
        self.recent = [*self.recent[1 - _RECENT_FRAMES * _patience(look) :], look]

    def newcomer(self) -> Floats | None:
        """The tiles of something blurred that fills much of the ROI, while the rest is sharp."""
        blurred = self.recent[-1].blurred
        if self.blurred is None or self.blurred.size != blurred.size or self.fall > _WHOLE_FALL:
            return None
        tiles = blurred * (1 - self.blurred)
        return tiles if tiles.mean() > _NEWCOMER_SHARE else None

    def _jump(self, look: Look, earlier: Look) -> float:
        """How much two frames differ, where 1 is a cut."""
        _, sharpness, layout = self.usual
        return max(
            look.novelty(earlier.layout) / (_CUT_LAYOUT[0] + _CUT_LAYOUT[1] * layout),
            abs(look.sharpness - earlier.sharpness)
            / (_CUT_SHARPNESS[0] + _CUT_SHARPNESS[1] * sharpness),
        )

    def learn(self) -> None:
        """Count the last frame as sharp."""
        last = self.recent[-1]
        if self.frames < _REFERENCE_FRAMES * _patience(last):
            self.frames += 1
            self.focus += (last.focus - self.focus) / self.frames
            self.reference += (self.recent[-1].sharpness - self.reference) / self.frames
        if self.before_cut and self.steady_s > _FORGET_CUT_S:
            self.before_cut, self.focus = None, last.focus  # other content has its own level
        if self.frames == 1:
            self.layout, self.blurred, self.before_cut = last.layout, last.blurred, None


def _patience(look: Look) -> int:
    """How many frames as noisy as this one are worth a quiet one."""
    return min(math.ceil((look.sigma / _QUIET_SIGMA) ** 2 + 1e-9), _MOST_AVERAGED)
