"""Continuous focus by contrast alone: check by small moves, and approach from one side.

A grid holds the posterior of the subject's position and the shape of its focus curve. Each cell
has a Kalman filter for the curve's height, which wanders as the content changes.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from afcore.control.decision import Decision, Evidence, State
from afcore.control.moment import Moment
from afcore.control.regimes import BAND_WIDTHS_PX, VALUE_WIDTH_PX
from afcore.control.video.blur import BlurWatch, Look
from afcore.control.video.pull import Pull
from afcore.frame import Floats

# Distances are in tolerances.
_CELLS = np.arange(-160, 161) / 3
_CHECK, _PROBE, _FLANK, _WHOLE_PULL = 0.6, (1.5, 3.0), 2.5, 10.0
# The curve's shapes. An ISP's broad filters and its noise floor make for shallow tails.
_WIDTHS, _POWERS = np.array([*product((0.8, 1.05, 1.4, 2.1, 3.3), (0.55, 0.8, 1.1, 1.5))]).T[
    ..., None
]
_BAND_PRIOR = np.outer((25, 45, 20, 6, 4), (1, 4, 15, 80)).reshape(-1, 1)
_VALUE_PRIOR = np.outer((20, 35, 25, 12, 8), (25, 30, 30, 15)).reshape(-1, 1)
_MOST_MOVES, _MOST_CHECKS, _MOST_SAMPLES = 12, 4, 4
_SURE, _SLOPE_ODDS, _SOFT_FALL = 0.9, 10.0, 0.45
_BLANK_S, _REST_S, _SUDDEN_S = 10.0, 1.0, 0.1
_ABRUPT_FALL = 1.5  # in the logarithm of a focus value
_NOISY = 0.07  # a focus value with such a sigma does not show small moves
_CUT_PATIENCE = 0.3  # of the time that a passer-by is given


def _curve(blur_px: Floats, width_px: float) -> Floats:
    """[shape, cell]: the logarithm of contrast, against that in focus."""
    return np.asarray(-_POWERS * np.log1p((blur_px / (width_px * _WIDTHS)) ** 2))


@dataclass
class Refocus:
    """One check of the lock, which becomes a move if the subject has gone. In dioptres."""

    origin: float
    cells: Floats
    probability: Floats
    """[shape, cell]."""
    heights: Floats | None = None
    variance: float = 0.0
    """Of each of `heights`."""
    last: Look | None = None
    moves: int = 0
    stayed: int = 0
    """Samples since the last move."""
    direction: float = 1.0
    visited: list[float] = field(default_factory=list)
    saw_detail: bool = False
    """Whether any sample looked less than heavily blurred."""
    suspect: bool = False
    """Whether the picture has softened, so that only both flanks of a peak can clear it."""
    finished: bool = False

    @classmethod
    def around(cls, origin: float, now: Moment, watch: BlurWatch, unmoved: float) -> Self:
        """The prior. With probability `unmoved`, the subject is still at `origin`."""
        cells, scale = origin + now.tolerance * _CELLS, now.camera.blur_px_per_dioptre
        far, near = now.limits
        moved = 1 / (1 + (_CELLS / 12) ** 2) * np.where((cells < far) | (cells > near), 0.02, 1)
        still = np.exp(-2 * _CELLS**2)
        prior = (1 - unmoved) * moved / moved.sum() + unmoved * still / still.sum()
        blur, has_bands = (cells - origin) * scale, now.statistics.bands is not None
        expected = _curve(blur, VALUE_WIDTH_PX)
        if has_bands:  # depth from defocus
            fine, _, broad, _ = BAND_WIDTHS_PX
            expected = _curve(blur, 1.15 * fine) - _curve(blur, 1.15 * broad)
        if watch.frames:
            content = watch.content_sigma * (1 if has_bands else 3)
            variance = 0.03**2 + content**2 + watch.usual[1] ** 2 / 2 + (0.2 * expected) ** 2
            prior = prior * _student((watch.fall + expected) ** 2, variance)
        prior = prior * (_BAND_PRIOR if has_bands else _VALUE_PRIOR)
        return cls(
            origin, cells, prior / prior.sum(), direction=1 if 2 * origin < far + near else -1
        )

    def update(self, look: Look, position: float, now: Moment, watch: BlurWatch) -> None:
        """Take in a frame for which the lens was at rest at `position`."""
        blur = (self.cells - position) * now.camera.blur_px_per_dioptre
        heights = look.focus - _curve(blur, VALUE_WIDTH_PX)
        noise = max(watch.usual[0], look.sigma, 0.01) ** 2
        if self.heights is None or self.last is None:
            self.heights, self.variance = heights, noise
        else:
            self.variance += ((0.25 if self.stayed else 0.6) * look.novelty(self.last.layout)) ** 2
            # The curve's shape is only roughly known, which tells over a long move.
            self.variance += 0 if self.stayed else (0.06 * (look.focus - self.last.focus)) ** 2
            frames = 1 if self.stayed else now.profile.latency_frames
            self.variance += 2 * max(watch.drift, 0) * frames**2
            likelihood = _student((heights - self.heights) ** 2, self.variance + noise)
            self.probability = self.probability * likelihood / (self.probability * likelihood).sum()
            gain = self.variance / (self.variance + noise)
            self.heights = self.heights + gain * (heights - self.heights)
            self.variance *= 1 - gain
        self.visited += [] if self.stayed else [position]
        self.last, self.stayed = look, self.stayed + 1

    def quantiles(self, *shares: float) -> list[float]:
        """Of the subject's position."""
        marginal = self.probability.sum(axis=0)
        return np.interp(shares, marginal.cumsum() - marginal / 2, self.cells).tolist()

    def next_position(self, position: float, now: Moment) -> float:
        """Where to measure next, or where to stay if it sets `finished`."""
        marginal, tolerance = self.probability.sum(axis=0), now.tolerance
        least, low, middle, high, most = self.quantiles(0.04, 0.16, 0.5, 0.84, 0.96)
        unmoved = marginal[np.abs(self.cells - self.origin) < 1.5 * tolerance].sum()
        checking = not self.suspect and unmoved > 0.3 and self.moves < _MOST_CHECKS
        # In a shaking hand the curve never shows sharply, and more moves would only be seen.
        wanted = tolerance * (1.0 + min(max(self.moves - _MOST_CHECKS, 0) / 3, 1))
        found = self.moves > 1 and high - low < wanted and most - least < 2.5 * wanted
        # Checks that rule out one side and not the other have found a slope, and not a peak.
        away = (self.cells - self.origin) / (1.5 * tolerance)
        fewer, more = sorted((marginal[away < -1].sum(), marginal[away > 1].sum()))
        undecided = self.moves >= _MOST_CHECKS and more < _SLOPE_ODDS * fewer
        stays = not self.suspect and unmoved > (0.4 if undecided else _SURE)
        flanks = [now.reachable(middle + side * _FLANK * tolerance) for side in (-1, 1)]
        unseen = [
            min(self.visited) > flanks[0] + tolerance,
            max(self.visited) < flanks[1] - tolerance,
        ]
        if (found and (stays or not any(unseen))) or (stays and not checking):
            self.finished = True
            return self.origin if low < self.origin < high and stays else middle
        if checking:
            side = self.direction * (-1 if self.moves else 1)
            return position if self.stayed < 2 else self.origin + side * _CHECK * tolerance
        nearer = marginal[self.cells > position].sum()
        if most - least > 7 * tolerance and 0.1 < nearer < 0.9:  # on which side?
            side = self.direction if abs(nearer - 0.5) < 0.1 else math.copysign(1, nearer - 0.5)
            return position + side * float(
                np.clip((high - low) / 8, *np.multiply(_PROBE, tolerance))
            )
        side = math.copysign(1, middle - position)
        if high - low > 3.5 * tolerance:
            return position + side * max(
                side * ((low if side > 0 else high) - position), 2 * tolerance
            )
        # The top of the curve is flat, so its flank says best where the top is.
        return flanks[unseen.index(True) if sum(unseen) == 1 else side > 0]


def _student(squares: Floats, variance: Floats | float) -> Floats:
    """The density of Student's t of 6 degrees, up to a factor."""
    return np.asarray((1 + squares / (6 * variance)) ** -3.5 / np.sqrt(variance) + 1e-12)


@dataclass
class ContrastFollower:
    """Leaves the lens alone until the picture softens or is cut, and then refocuses."""

    tiles: Floats | None = None
    """The subject's, if the ROI holds several depths."""
    watch: BlurWatch = field(default_factory=BlurWatch)
    refocus: Refocus | None = None
    target: float | None = None
    pull: Pull | None = None
    proved: bool = True
    """Whether a peak has been found here, since the picture was last in doubt."""
    doubted_s: float = 0.0
    locked_s: float = 0.0
    blank_s: float = 0.0
    waited_s: float | None = None
    """Since a check that a moving picture left undecided. It gets one more before a search."""
    restless: bool = False
    """Whether a lock must last to be believed: the last one faded at once, or this looks soft."""

    def step(self, now: Moment, held: Decision, *, new_subject: bool) -> Decision | None:
        """Take in a frame that has contrast. None asks for a search."""
        target = self.target = held.lens_position if self.target is None else self.target
        watch, look = self.watch, Look.of(now.statistics, self.tiles)
        if new_subject:
            self.tiles, self.refocus, self.proved, watch.recent = None, None, False, []
            watch.layout = None if watch.layout is None else np.zeros(0)
        elif look is None or self.pull or now.lens_within(target, 0.3 * now.tolerance) < 0.9:
            watch.recent = []
        else:
            watch.observe(look, now.lens.elapsed_s)
            blank = now.statistics.bands is not None and now.statistics.bands.looks_blank()
            self.blank_s = self.blank_s + now.lens.elapsed_s if blank else 0.0
            if self.refocus is None and self._stands(now):
                self.locked_s += 0.0 if self.doubted_s else now.lens.elapsed_s
                self.restless &= self.locked_s < _REST_S
                state = State.SCANNING if self.doubted_s or self.restless else State.FOCUSED
                return replace(held, state=state, failure=None)
            if blank:
                # After a cut it may be heavy blur. Otherwise it is a wall, and a search is no use.
                sudden = watch.before_cut and abs(watch.steady_s - self.blank_s) < _SUDDEN_S
                if self.blank_s > (_REST_S if sudden else _BLANK_S):
                    return None
            elif self.waited_s is not None and self.waited_s < _REST_S:
                self.waited_s += now.lens.elapsed_s
            elif not self._refocus(now, look, target):
                return None
        position = self.pull.advance(now.lens, self.target) if self.pull else self.target
        self.pull = None if self.pull is None or self.pull.done else self.pull
        if self.refocus is None:
            return replace(held, lens_position=position, state=State.SCANNING, failure=None)
        low, middle, high = self.refocus.quantiles(0.16, 0.5, 0.84)
        self.refocus = None if self.refocus.finished else self.refocus
        return Decision(
            position, State.SCANNING, middle, (high - low) / 2, evidence=Evidence.CONTRAST
        )

    @property
    def lasting_tiles(self) -> Floats | None:
        """The subject's tiles, if it has gone soft with no cut and no check of it has failed."""
        faded = self.doubted_s and self.watch.before_cut is None and self.refocus is None
        return self.tiles if faded else None

    def note_new_content(self) -> None:
        """The ROI has moved, so the next frame will differ from the last for that reason."""
        self.watch.recent, self.watch.jitter, self.watch.before_cut = [], [], None
        if self.refocus:
            self.refocus.variance += 0.15**2

    def _stands(self, now: Moment) -> bool:
        """Whether to keep the lens still: the lock holds, or this may be a passer-by."""
        watch, crossing_s = self.watch, now.profile.tuning.crossing_s
        if not self.proved:
            return False
        if not (watch.frames and watch.doubts(already=self.doubted_s > 0)):
            bands = now.statistics.bands
            self.restless |= bool(not watch.frames and bands and bands.looks_blurred())
            watch.learn()
            self.doubted_s = 0.0
            return True
        if not self.doubted_s and watch.focus - watch.recent[-1].focus > _ABRUPT_FALL:
            self.locked_s = math.inf  # a subject that is gone in one frame was not drifting
        self.doubted_s += now.lens.elapsed_s
        fading = watch.before_cut is None and self.doubted_s > _CUT_PATIENCE * crossing_s
        self.restless |= fading and self.locked_s < _REST_S + crossing_s
        cut = watch.before_cut is not None and watch.steady_s > _CUT_PATIENCE * crossing_s
        return not cut and self.doubted_s < crossing_s

    def _refocus(self, now: Moment, look: Look, position: float) -> bool:
        """Choose the next `target`. Returns False if the subject is lost."""
        watch = self.watch
        if self.refocus is None:
            self.restless |= self.proved and self.locked_s < _REST_S
            if look.sigma > _NOISY:
                return False
            tiles, unmoved = None if watch.before_cut else self.tiles, 0.5 if self.proved else 0.25
            if (newcomer := watch.newcomer()) is not None:
                tiles, unmoved, watch.frames = newcomer, 0.02, 0
            self.refocus = Refocus.around(position, now, watch, unmoved)
            self.refocus.suspect = bool(
                watch.before_cut and watch.frames and watch.fall > _SOFT_FALL
            )
            for earlier in watch.recent[:-1] if tiles is self.tiles else ():
                self.refocus.update(earlier, position, now, watch)
            self.tiles, look = tiles, Look.of(now.statistics, tiles) or look
        refocus = self.refocus
        refocus.update(look, position, now, watch)
        wanted = refocus.next_position(position, now)
        bands = now.statistics.bands
        refocus.saw_detail |= not (bands and bands.looks_blurred())
        if (
            refocus.moves >= _MOST_MOVES
            and bands
            and watch.fall < _SOFT_FALL
            and not bands.looks_blurred()
        ):
            wanted, refocus.finished = refocus.quantiles(0.5)[0], True  # a search would look worse
        self.target = now.reachable(wanted)
        if wanted != position or refocus.stayed > _MOST_SAMPLES:
            refocus.moves, refocus.stayed = refocus.moves + 1, 0
            refocus.direction = math.copysign(1, wanted - position)
            share = min(abs(self.target - position) / (_WHOLE_PULL * now.tolerance), 1)
            self.pull = Pull(share * now.settings.pull_s)
        if refocus.finished and refocus.suspect and not refocus.saw_detail:
            return False
        if refocus.finished:
            self.proved, self.doubted_s, self.locked_s, watch.frames = True, 0.0, 0.0, 0
            self.waited_s = None
            return abs(wanted - self.target) < now.tolerance
        if refocus.moves <= _MOST_MOVES:
            return True
        low, high = refocus.quantiles(0.16, 0.84)
        if self.waited_s is not None or not (watch.is_moving and low < refocus.origin < high):
            return False
        self.refocus, self.target, self.proved, self.waited_s = None, refocus.origin, False, 0.0
        watch.frames = 0
        return True
