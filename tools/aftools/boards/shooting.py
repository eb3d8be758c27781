"""Taking pictures only from frames that were exposed with the lens at rest."""

import math
from collections.abc import Iterator, Sequence

from afcore.control.loop import FocusLoop
from afcore.errors import DeviceError
from afcore.frame import Pixels
from afdrivers.lenses.coded import CodedLens
from aftools.boards.protocols import AnyBoard, HoldsExposure, TakesStills

_EXPOSURE_FRAMES = 12
_MOST_WAIT_FRAMES = 200
_RESTING_SHARE_OF_TOLERANCE = 0.2
_RINGING_MS = 30.0
_LATE_FRAMES = 2  # the lens may be a frame slower than its profile, and start in mid-exposure


def let_exposure_settle(loop: FocusLoop) -> None:
    """Let the first frames go by: a change of brightness can pass for a change of focus."""
    for _ in range(_EXPOSURE_FRAMES):
        loop.step()


def shoot(
    board: AnyBoard, loop: FocusLoop, positions: Sequence[float | None], full_size: bool
) -> Iterator[tuple[float, Pixels]]:
    """A picture at each position, where None is the present one. Exposure is held if it can be."""
    camera = board.camera
    loop.send("set_mode", "manual")
    if isinstance(camera, HoldsExposure):
        camera.hold_exposure()
    if full_size and isinstance(camera, TakesStills):
        _wait_until_settled(loop, positions[0])  # which also gives the hold time to arrive
        camera.use_full_size()
    for position in positions:
        _wait_until_settled(loop, position)
        yield loop.lens.position if position is None else position, camera.picture()


def resume_preview(board: AnyBoard, full_size: bool) -> None:
    """Undo what `shoot` did to the camera."""
    if full_size and isinstance(board.camera, TakesStills):
        board.camera.use_preview_size()
    if isinstance(board.camera, HoldsExposure):
        board.camera.hold_exposure(False)


def distinct(board: AnyBoard, positions: list[float]) -> list[float]:
    """The positions that the lens can really take, without repeats."""
    if isinstance(board.lens, CodedLens):
        scale = board.lens.scale
        positions = [scale.clamp(scale.dioptres(scale.code(at))) for at in positions]
    return sorted(set(positions))


def _wait_until_settled(loop: FocusLoop, position: float | None) -> None:
    """Return with the last frame read being one that shows the lens at rest there."""
    profile = loop.controller.profile
    move = profile.focus_tolerance
    if position is not None:
        move += abs(position - loop.lens.position)
        loop.send("move_to", position)
    allowed = _RESTING_SHARE_OF_TOLERANCE * profile.focus_tolerance
    shortfall = max(abs(profile.first_frame_shortfall), 1e-3)
    frames = max(1, math.ceil(math.log(allowed / move) / math.log(shortfall)) - 1)
    rest_ns = 1e6 * max(profile.settling_time_ms or 0, _RINGING_MS)
    frames_in_force, arrived = 0, None
    for _ in range(_MOST_WAIT_FRAMES):
        frame = loop.step().frame
        frames_in_force = frames_in_force + 1 if frame.lens_position == loop.lens.position else 0
        if frames_in_force <= _LATE_FRAMES:
            arrived = None
            continue
        index, timestamp_ns = arrived = arrived or (frame.index, frame.timestamp_ns)
        if frame.index - index >= frames and frame.timestamp_ns - timestamp_ns >= rest_ns:
            return
    raise DeviceError(f"the lens did not come to rest in {_MOST_WAIT_FRAMES} frames")
