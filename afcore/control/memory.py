"""The controller's state between frames."""

from dataclasses import dataclass, field

from afcore.control.camera import LearnedCamera
from afcore.control.decision import Decision
from afcore.control.hold import Hold
from afcore.control.search import Search
from afcore.control.timing import LensModel
from afcore.control.video.pull import Pull
from afcore.control.video.tracker import Tracker


@dataclass
class Memory:
    """All that the controller remembers, as plain data: a copy of it resumes exactly."""

    camera: LearnedCamera
    lens: LensModel = field(default_factory=LensModel)
    stage: Search | Hold | None = None
    decision: Decision | None = None
    paused: bool = False
    locked: bool = False
    unchecked_s: float = 0.0
    """Since the last search began."""
    window_set_at: float | None = None
    """The lens position at which the ROI was set, from which its content breathes."""
    range: tuple[float, float] | None = None
    """The last outside range of the subject and its sigma, in dioptres, while it is fresh."""
    range_age_s: float = 0.0
    rack: Pull | None = None
    """A manual move that takes time."""
    tracker: Tracker | None = None
    restless: bool = False
    """`ContrastFollower.restless`, kept through a search."""
