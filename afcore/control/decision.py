"""What the controller is asked to do, and what it answers."""

from dataclasses import dataclass
from enum import StrEnum

from afcore.window import Window


class Strategy(StrEnum):
    """Which evidence steers the lens."""

    HYBRID = "hybrid"
    PDAF = "pdaf"
    CDAF = "cdaf"


class Mode(StrEnum):
    """When the lens moves: once for each trigger, all the time, or only when told."""

    AUTO = "auto"
    CONTINUOUS = "continuous"
    MANUAL = "manual"


class State(StrEnum):
    """How focus stands. `FOCUSED` always rests on a measurement."""

    IDLE = "idle"
    SCANNING = "scanning"
    FOCUSED = "focused"
    FAILED = "failed"


class Evidence(StrEnum):
    """A source of evidence about focus. A network's estimate counts as phase."""

    PHASE = "phase"
    CONTRAST = "contrast"
    RANGE = "range"


class Tracking(StrEnum):
    """How a window that follows its subject stands. Focus is held while the subject is hidden."""

    FOLLOWING = "following"
    HIDDEN = "hidden"
    LOST = "lost"


class Failure(StrEnum):
    """Why a search failed."""

    NO_DETAIL = "no detail to focus on"
    FAR_LIMIT = "the subject is beyond the far limit"
    NEAR_LIMIT = "the subject is nearer than the near limit"
    OUTSIDE_RANGE = "focus lies outside the range searched"
    """On a stack whose positions do not say which way is near."""
    OUT_OF_FRAMES = "no clear focus within the frame budget"


@dataclass(frozen=True)
class Decision:
    """The controller's answer to one frame. Positions are in dioptres."""

    lens_position: float
    """Where to send the lens now."""
    state: State
    subject: float | None = None
    """The lens position that is believed to make the subject sharp."""
    sigma: float | None = None
    """Standard error of `subject`."""
    defocus: float | None = None
    """Subject minus lens by this frame's phase alone, at the profile's gain."""
    sharpness: float | None = None
    """This frame's contrast in the window, when it was measured."""
    failure: Failure | None = None
    evidence: Evidence | None = None
    """The source that `subject` and the state rest on most."""
    window: Window | None = None
    """Where this frame was measured. None if there are several windows."""
    tracking: Tracking | None = None
    """None unless `track` is on."""
    crop: Window | None = None
    """The part of this frame to keep, so that the view does not breathe as the lens moves."""
