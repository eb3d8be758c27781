"""Where the lens really is, and where commands already sent will take it."""

import math
from dataclasses import dataclass, field

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.profile import CameraProfile

_USUAL_PERIOD_S = 1 / 30
_PLAUSIBLE_PERIOD_S = (2e-4, 30.0)
_LEAST_MOVE_DOUBT = 0.01


@dataclass
class LensModel:
    """Positions here are where the lens arrives, which hysteresis sets apart from the command."""

    position: float = 0.0
    """During the current frame."""
    sigma: float = 0.0
    """The doubt that a recent move leaves in `position`."""
    resting: float = 0.0
    """Where the command in force will leave it."""
    target: float | None = None
    """Where the last command sent will leave it."""
    elapsed_s: float = _USUAL_PERIOD_S
    """Since the frame before."""
    period_s: float = _USUAL_PERIOD_S
    index: int | None = None
    timestamp_ns: int = 0
    command: float = 0.0
    in_flight: list[tuple[int, float]] = field(default_factory=list)
    """The frame that each recent command answered, and its target."""

    def note_frame(self, frame: Frame, profile: CameraProfile) -> None:
        """Advance to this frame. A clock or count that jumps back counts as one frame time."""
        far, near = profile.lens_range
        told = float(frame.lens_position)
        if not far - (near - far) <= told <= near + (near - far):
            raise InputError(
                f"frame {frame.index} has lens_position {told}, but the lens travels from "
                f"{far:g} to {near:g}"
            )
        index = int(check_number("a frame's index", frame.index))
        timestamp_ns = int(frame.timestamp_ns) if math.isfinite(frame.timestamp_ns) else 0
        if self.index is None:
            self.position = self.resting = self.command = told
        advance = 1 if self.index is None else index - self.index
        if advance < 0:
            self.in_flight.clear()
        advance = max(advance, 1)
        period_s = (timestamp_ns - self.timestamp_ns) / advance / 1e9
        if self.index is not None and _PLAUSIBLE_PERIOD_S[0] < period_s < _PLAUSIBLE_PERIOD_S[1]:
            self.period_s = period_s
        self.elapsed_s = min(advance * self.period_s, _PLAUSIBLE_PERIOD_S[1])
        self.index, self.timestamp_ns = index, timestamp_ns

        play = profile.hysteresis_dioptres / 2
        self.resting = min(max(self.resting, told - play), told + play)
        move, shortfall = self.resting - self.position, profile.first_frame_shortfall
        self.position = self.resting - shortfall * move
        self.sigma = abs(move) * move_doubt(profile)
        first_unseen = index - profile.latency_frames + 1
        self.in_flight = [sent for sent in self.in_flight if first_unseen <= sent[0] < index]

    @property
    def pending(self) -> list[float]:
        """The targets that coming frames will show, in order."""
        return [target for _, target in self.in_flight]

    def steady_pending(self, profile: CameraProfile, most_sigma: float) -> list[float]:
        """Those of `pending` that a short enough move leads to."""
        moves = zip([self.resting, *self.pending], self.pending, strict=False)
        return [end for start, end in moves if abs(end - start) * move_doubt(profile) < most_sigma]

    def stays_within(self, position: float, tolerance: float) -> bool:
        """Whether this frame, and every frame already committed to, is that close to `position`."""
        places = (self.position, self.resting, *self.pending)
        return all(abs(place - position) <= tolerance for place in places)

    def send(self, target: float, profile: CameraProfile, limits: tuple[float, float]) -> float:
        """Note a target for the lens, and return the command that reaches it."""
        far, near = limits
        target = min(max(target, far), near)
        last = self.resting if self.target is None else self.target
        if target != last:
            self.command = target + math.copysign(profile.hysteresis_dioptres / 2, target - last)
        self.target, self.command = target, min(max(self.command, far), near)
        self.in_flight.append((self.index or 0, target))
        return self.command


def move_doubt(profile: CameraProfile) -> float:
    """The sigma of the lens's position on the frame after a move, as a share of that move."""
    return math.hypot(_LEAST_MOVE_DOUBT, 0.6 * profile.first_frame_shortfall)
