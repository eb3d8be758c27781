"""A window that follows its subject across the frame, by its look and by its depth."""

import math
from dataclasses import dataclass, field

import numpy as np

from afcore.control.decision import Tracking
from afcore.control.depths import pick_subject, rivals
from afcore.control.moment import Moment
from afcore.control.video import template
from afcore.frame import DefocusMap, Floats, Frame, Pixels
from afcore.window import Window

_CORE = 0.7
_LOST_S = 1.0
_SEEN, _FOUND_AGAIN = 0.6, 0.7  # correlations
_LEARNING_S = 0.4  # how long the template takes to follow a change of look
_SPEED_GAIN = 0.35
_DEPTH_PULL = 0.1  # how far depth corrects a window that the look has placed
_LEAST_SHARE = 0.3  # of its usual area, for a subject to count as seen by depth
_TRAIL_FRAMES, _USUAL_DELAY_FRAMES = 64, 16
_SAME_SUBJECT_OVERLAP = 0.3


@dataclass
class Tracker:
    """Places are right and down, as shares of the frame."""

    window: Window
    state: Tracking = Tracking.FOLLOWING
    velocity: Floats = field(default_factory=lambda: np.zeros(2))
    """A second."""
    look: Floats | None = None
    depth: float | None = None
    """The lens position at which phase last put the subject."""
    share: float = 0.0
    """Of the window, that usually lies at that depth."""
    unseen_s: float = 0.0
    trail: list[tuple[int, Window]] = field(default_factory=list)
    """Recent frames' indices and windows."""
    matched: bool = False
    """Whether the look was found in this frame."""

    @property
    def core(self) -> Window:
        """Where focus is measured. A box's edges blend the subject with what is behind."""
        (x, y), width, height = (
            self.window.middle,
            _CORE * self.window.width,
            _CORE * self.window.height,
        )
        return Window(x - width / 2, y - height / 2, width, height)

    def is_too_small_for_contrast(self, frame: Frame) -> bool:
        """Whether a phase grid shows the subject, and an ISP's regions mostly what is around it."""
        if frame.shape or frame.contrast is None or frame.phase is None:
            return False
        regions = np.multiply(self.core[2:], frame.contrast.shape[::-1])
        return bool(frame.phase.disparity.size > 1 and regions.min() < 2)

    def steer(self, box: Window, frame_index: int | None) -> bool:
        """Take a detector's box of an earlier frame. Returns whether it is of the same subject.

        Without the frame's index, it is the recent frame whose window fits the box best.
        """
        past = [window for index, window in self.trail if index == frame_index]
        past = past or [window for _, window in self.trail[-_USUAL_DELAY_FRAMES:]] or [self.window]
        then = min(past[::-1], key=lambda window: math.dist(window.middle, box.middle))
        if self.state is Tracking.LOST or box.overlap(then) < _SAME_SUBJECT_OVERLAP:
            return False
        if self.state is Tracking.FOLLOWING:  # a hidden subject's look must outlive the box
            self.look = None
        error = np.subtract(box.middle, then.middle)
        self.window = box.shifted(np.subtract(self.window.middle, then.middle))
        self.trail = [(index, window.shifted(error)) for index, window in self.trail]
        return True

    def follow_look(self, frame: Frame, seconds: float) -> None:
        """Move the window to this frame, before it is measured."""
        if self.state is not Tracking.LOST:
            self.window = self.window.shifted(self.velocity * seconds)
        views, self.matched = _views(frame), False
        if not views:
            return
        if self.look is None:
            self.look = template.normalised(template.sample(views, self.window))
            self.matched = bool(self.look.any())
            return
        shift, score = template.match(
            self.look, template.sample(views, self.window, template.REACH)
        )
        self.matched = score > (_SEEN if self.state is Tracking.FOLLOWING else _FOUND_AGAIN)
        if self.matched:
            self._move(shift * self.window[2:], seconds)

    def follow_depth(
        self, frame: Frame, now: Moment, found: DefocusMap | None, area: Window
    ) -> None:
        """Take in the defocus over `area`, and settle whether the subject was seen."""
        seconds, views = now.lens.elapsed_s, _views(frame)
        if found is None and not views:
            return
        offset = None if found is None else self._offset_by_depth(now, found, area)
        if offset is not None and self.matched:
            self.window = self.window.shifted(_DEPTH_PULL * offset)
        elif offset is not None and self.state is not Tracking.LOST:
            self._move(offset, seconds)
        seen = self.matched or (offset is not None and (not views or self.state != Tracking.LOST))
        if seen and views and self.look is not None:
            fresh = template.normalised(template.sample(views, self.window))
            self.look = self.look + np.float32(min(seconds / _LEARNING_S, 1)) * (fresh - self.look)
        self.unseen_s = 0.0 if seen else self.unseen_s + seconds
        self.state = Tracking.FOLLOWING if seen else Tracking.HIDDEN
        if self.unseen_s > _LOST_S:
            self.state, self.velocity = Tracking.LOST, np.zeros(2)
        self.trail = [*self.trail[1 - _TRAIL_FRAMES :], (int(frame.index), self.window)]

    def _move(self, shift: Floats, seconds: float) -> None:
        self.window = self.window.shifted(shift)
        self.velocity = self.velocity + _SPEED_GAIN * shift / (seconds + self.unseen_s)

    def _offset_by_depth(self, now: Moment, found: DefocusMap, area: Window) -> Floats | None:
        """From the window to the middle of what lies at the subject's depth: one mean shift."""
        (position, doubt), depths, tolerance = (
            now.lens_position(),
            now.statistics.depths,
            now.tolerance,
        )
        offset, gain, _ = now.camera.phase
        if self.depth is None or not self.share:
            if not depths:
                return None
            depths = rivals(depths, now.profile.tuning.least_subject_share, tolerance)
            depths = [pick_subject(depths, now.settings.prefer)]
            self.depth = position + (depths[0].value - offset) / gain
        travel, defocus = abs(now.lens.recent(2) - now.lens.recent(-1)), abs(self.depth - position)
        if not self.share and (travel + defocus > 5 * tolerance or not now.camera.knows_sign):
            return None if self.look is not None else np.zeros(2)  # depths blur until it is sharp
        slack = 4 * tolerance + 2 * doubt + travel + 0.2 * defocus
        if self.state is Tracking.LOST:  # the lens has moved on, and other depths must not pass
            slack = 2 * tolerance if travel < tolerance else 1e-9
        changes = [position + (each.value - offset) / gain - self.depth for each in depths]
        if abs(change := min(changes, key=abs, default=math.inf)) < slack:
            self.depth += change / 2
        known = np.isfinite(found.defocus) & (found.sigma < 5 * tolerance)
        errors = np.where(known, position + (found.defocus - offset) / gain - self.depth, np.inf)
        member = np.maximum(1 - (errors / (2 * slack)) ** 2, 0) ** 2
        (rows, columns), size = found.shape, np.array(self.window[2:])
        x = area.x + area.width * (np.arange(columns) + 0.5) / columns - self.window.middle[0]
        y = area.y + area.height * (np.arange(rows) + 0.5) / rows - self.window.middle[1]
        cell = np.array(area[2:]) / (columns, rows)
        reach = 0.7 * size + cell / 2
        near = np.outer(
            *(np.maximum(1 - (d / r) ** 4, 0) for d, r in ((y, reach[1]), (x, reach[0])))
        )
        weights = member * near
        share = float(weights.sum() * cell.prod() / size.prod())
        if share <= _LEAST_SHARE * self.share:
            if self.matched and self.unseen_s == 0:  # it looks the same, so its depth has changed
                self.depth, self.share = None, 0.0
            return None
        self.share += (share - self.share) * (0.05 if self.share else 1.0)
        # Cells that show nothing say nothing of where the subject ends.
        if not (known & (member < 0.1)).any():
            return None if self.look is not None else np.zeros(2)
        weights /= weights.sum()
        return np.array([weights.sum(axis=0) @ x, weights.sum(axis=1) @ y])


def _views(frame: Frame) -> list[Pixels]:
    views = (frame.left, frame.right) if frame.image is None else (frame.image,)
    return [view for view in views if view is not None]
