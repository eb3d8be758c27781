"""A focal stack as a camera and a lens, so that any controller runs closed-loop on it."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from afcore.checks import check_count, clamp_number
from afcore.control.decision import Decision, State
from afcore.control.loop import Controller, FocusLoop
from afcore.devices import Camera, Lens
from afcore.errors import InputError
from afcore.frame import Frame, Pixels
from afcore.profile import CameraProfile
from afcore.profile.keys import MAX_LATENCY_FRAMES
from afcore.window import Window

PERIOD_NS = 33_333_333

_LEAST_WINDOW_PX = 128


class StackLens(Lens):
    """Takes any position within the stack's range, and goes to the nearest slice."""

    def __init__(self, positions: Sequence[float], position: float) -> None:
        self._positions, self._position = np.array(positions, float), position
        self._limits = min(positions), max(positions)

    @property
    def limits(self) -> tuple[float, float]:
        """The first and last slices' positions."""
        return self._limits

    @property
    def position(self) -> float:
        """That of the slice nearest to where it was last told to be."""
        return self._position

    def move(self, dioptres: float) -> None:
        """Go there, within `limits`."""
        wanted = clamp_number("lens command", dioptres, self._limits)
        self._position = float(self._positions[np.abs(self._positions - wanted).argmin()])

    def close(self) -> None:
        """There is nothing to park."""


class StackCamera(Camera):
    """Shows the slice that the lens was sent to `latency_frames` ago, at a virtual 30 fps.

    `read_slice` gives one slice's grey picture, or its left and right views. Only the slice on show
    is held in memory.
    """

    def __init__(
        self,
        positions: Sequence[float],
        read_slice: Callable[[int], tuple[Pixels, ...]],
        *,
        latency_frames: int = 2,
        start_slice: int = 0,
    ) -> None:
        self._positions, self._read_slice = np.array(positions, float), read_slice
        self.shown = check_count("the start slice", start_slice, 0, len(positions) - 1)
        """The slice in the last frame."""
        self.lens = StackLens(positions, positions[start_slice])
        waiting = check_count("latency_frames", latency_frames, 1, MAX_LATENCY_FRAMES) - 1
        self._in_flight = deque([self.lens.position] * waiting)
        self._views: tuple[Pixels, ...] = ()
        self._index = -1

    def slice_at(self, position: float) -> int:
        """The slice nearest to a lens position."""
        return int(np.abs(self._positions - position).argmin())

    def read(self, timeout_s: float = 1.0) -> Frame:
        """The next frame."""
        self._in_flight.append(self.lens.position)
        wanted = self.slice_at(self._in_flight.popleft())
        if wanted != self.shown or not self._views:
            self.shown, self._views = wanted, self._read_slice(wanted)
        self._index += 1
        if len(self._views) == 1:
            return Frame(self._index, self.clock_ns(), image=self._views[0])
        return Frame(self._index, self.clock_ns(), left=self._views[0], right=self._views[1])

    def clock_ns(self) -> int:
        """The last frame's time: no command is ever late."""
        return max(self._index, 0) * PERIOD_NS

    def close(self) -> None:
        """Let go of the pixels."""
        self._views = ()


@dataclass(frozen=True)
class StackRun:
    """One search on a stack."""

    decision: Decision
    """The last one."""
    best_slice: int
    """Where the lens was left."""
    trace: tuple[int, ...]
    """The slice in each frame, up to the one that got the verdict."""


def focus_on_stack(camera: StackCamera, controller: Controller, max_frames: int = 300) -> StackRun:
    """Trigger one search, and run it to its verdict."""
    trace: list[int] = []
    loop = FocusLoop(
        camera, camera.lens, controller, observers=[lambda _: trace.append(camera.shown)]
    )
    decision = loop.focus(max_frames).decision
    focused = decision.state is State.FOCUSED
    best = camera.shown if focused else camera.slice_at(decision.lens_position)
    return StackRun(decision, best, tuple(trace))


def stack_window(shape: tuple[int, int]) -> Window:
    """The middle third each way, or more of a picture so small that it needs the pixels."""
    height, width = (min(1.0, max(1 / 3, _LEAST_WINDOW_PX / side)) for side in shape)
    return Window((1 - width) / 2, (1 - height) / 2, width, height)


def fit_to_stack(
    profile: CameraProfile, positions: Sequence[float], *, measured: bool
) -> tuple[CameraProfile, list[float]]:
    """The profile and the slices' positions for a closed-loop run.

    `measured` positions are dioptres if the profile has optics or a gain. Any others are nominal,
    and are spread over its lens range. The lens is ideal, and reaches only the slices.
    """
    first, last = min(positions), max(positions)
    if first == last:
        raise InputError("a focal stack needs pictures at two or more lens positions")
    far, near = profile.lens_range
    if not (measured and (profile.has_optics or profile.disparity_per_dioptre)):
        positions = np.interp(positions, (first, last), (far, near)).tolist()
    elif first < far - (near - far) or last > near + (near - far):
        raise InputError(
            f"lens positions from {first:g} to {last:g} cannot be this profile's dioptres, "
            f"which run from {far:g} to {near:g}"
        )
    profile = replace(
        profile,
        lens_range=(min(positions), max(positions)),
        first_frame_shortfall=0.0,
        hysteresis_dioptres=0.0,
    )
    tuning = replace(
        profile.tuning,
        lens_step=float(np.median(np.diff(np.unique(positions)))),
        timing_fault_probability=0.0,
        late_probability=0.0,
        moving_probability=0.0,
        overrun_probability=0.0,  # an end slice that is the sharpest is the answer
    )
    return replace(profile, tuning=tuning), list(positions)
