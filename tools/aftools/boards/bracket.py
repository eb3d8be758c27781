"""Measuring how deep a subject is, and spacing a focus bracket over it."""

import math

import numpy as np

from afcore.calibration.samples import picture_of
from afcore.control.loop import FocusLoop
from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.measure.contrast import measure_contrast
from afcore.window import Window

MOST_PICTURES = 200

_MOST_TILES, _LEAST_TILE_PX = (8, 12), 16
_MOST_SWEEP_STEPS = 48
_LEAST_SWEEP_STEPS = 8
_SWEEP_SPARE_FRAMES = 120
_PEAK_OVER_NOISE = 10.0
_PEAK_OVER_MEDIAN = 1.5
_GAP_SHARE_OF_TRAVEL = 0.1


def sweep_depths(loop: FocusLoop, window: Window | None, limits: tuple[float, float]) -> Floats:
    """The position at which each tile of the window is sharpest; plain tiles are left out.

    The lens moves on every frame, without waiting for the last move to show.
    """
    profile, (far, near) = loop.controller.profile, limits
    steps = math.ceil((near - far) / (2 * profile.focus_tolerance))
    steps = min(max(steps, _LEAST_SWEEP_STEPS), _MOST_SWEEP_STEPS)
    # The first stop is repeated, since the long move to it may ring.
    stops = [far, far, *np.linspace(far, near, steps + 1)]
    seen: dict[float, Floats] = {}
    first_index = None
    for stop in stops + [near] * _SWEEP_SPARE_FRAMES:
        loop.send("move_to", float(stop))
        frame = loop.step().frame
        if first_index is None:
            first_index = frame.index + loop.controller.profile.latency_frames + 1
        if frame.index >= first_index:
            seen[frame.lens_position] = _tile_contrast(frame, window, profile.black_level)
            if stop == near and frame.lens_position == loop.lens.position:
                break
    positions = sorted(seen)
    return peak_positions(np.array(positions), np.array([seen[at] for at in positions]))


def peak_positions(positions: Floats, contrast: Floats) -> Floats:
    """Where each column of `contrast`, shaped (positions, tiles), peaks, if it clearly does."""
    if len(positions) < 4:
        return np.empty(0)
    padded = np.pad(contrast, [(1, 1), (0, 0)], mode="edge")
    smooth = (padded[:-2] + 2 * contrast + padded[2:]) / 4
    noise = 1.5 * np.median(np.abs(contrast - smooth), axis=0)
    peak, median = smooth.max(axis=0), np.median(smooth, axis=0)
    clear = (peak - median > _PEAK_OVER_NOISE * noise) & (peak > _PEAK_OVER_MEDIAN * median)
    # The centre of the peak's top, which needs no even spacing.
    top = np.maximum(smooth - (0.8 * peak + 0.2 * median), 0)[:, clear]
    return np.asarray(positions @ top / top.sum(axis=0))


def subject_span(depths: Floats, focus: float, travel: float) -> tuple[float, float]:
    """The depths that run on from the one in focus without a gap, such as that to a background."""
    ordered = np.sort(np.append(depths, focus))
    pieces = np.split(ordered, 1 + np.flatnonzero(np.diff(ordered) > _GAP_SHARE_OF_TRAVEL * travel))
    piece = next(piece for piece in pieces if piece[0] <= focus <= piece[-1])
    return float(piece[0]), float(piece[-1])


def spaced(span: tuple[float, float], step: float) -> list[float]:
    """Even positions from far to near, at most `step` apart. A shallow span needs only one."""
    far, near = span
    if near - far <= step / 2:
        return [(far + near) / 2]
    count = math.ceil((near - far) / step - 1e-9) + 1
    if count > MOST_PICTURES:
        raise InputError(
            f"that is {count} pictures, and the limit is {MOST_PICTURES}: widen the step"
        )
    return [float(at) for at in np.linspace(far, near, count)]


def _tile_contrast(frame: Frame, window: Window | None, black_level: float) -> Floats:
    if (pixels := picture_of(frame)) is None:
        raise InputError("a bracket needs pixels to measure depth on; give its range")
    pixels = pixels[(window or Window.centre(pixels.shape)).slices(pixels.shape, _LEAST_TILE_PX)]
    rows, columns = (
        max(1, min(most, size // _LEAST_TILE_PX))
        for most, size in zip(_MOST_TILES, pixels.shape, strict=True)
    )
    return measure_contrast(pixels, (rows, columns), black_level=black_level).ravel()
