"""`VideoDeblurrer`, from each pair of a clip to its sharp picture."""

from dataclasses import replace

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.imaging.deblurring.colour import with_detail
from afcore.imaging.deblurring.hot_pixels import mend_hot_pixels
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, shrunk
from afcore.imaging.threads import serial_algebra
from afcore.imaging.video.history import MOST_FRAMES, Mean
from afcore.imaging.video.learned import LearnedRecursion, VideoModel
from afcore.imaging.video.recursive import RecursiveDeconvolution
from afcore.imaging.video.shot import Shot
from afcore.io.pictures import to_grey

MAX_FRAME_PIXELS = 25_000_000
MAX_FRAME_SIDE_PX = 16_384

_LEAST_KEPT = 0.03


class VideoDeblurrer:
    """Deblurs a clip one pair at a time, with no delay, in memory that does not grow.

    `kernels` are as for `deblur`. A `model` takes the place of deconvolution.
    """

    def __init__(
        self, kernels: MeasuredKernels | None = None, model: VideoModel | None = None
    ) -> None:
        if kernels is not None and model is not None:
            raise InputError("a network takes no kernels; give one or the other")
        self._kernels, self._model = kernels, model
        self.reset()

    def reset(self) -> None:
        """Forget everything, so that the next pair starts a new clip."""
        self.was_cut = False
        """Whether the last pair followed a cut or a like change, and was deblurred alone."""
        self._method = (
            LearnedRecursion(self._model) if self._model else RecursiveDeconvolution(self._kernels)
        )
        self._shot: Shot | None = None
        # The first pair sets these.
        self._layout, self._full_scale = "", 1.0
        self._luma: Plane
        self._colour: Mean

    @serial_algebra()
    def step(self, pair: DualPixelPair) -> Plane:
        """The next pair's scene in focus, as from `deblur`, with white where the first had it."""
        if not isinstance(pair, DualPixelPair):
            raise InputError(f"step takes a DualPixelPair, not {type(pair).__name__}")
        pair, scale = pair.vignetted(), self._scale(pair)
        frame, noise = _grey_views(pair, scale)
        before, self.was_cut = self._shot, False
        # A repeated frame, as after a change of frame rate, would pass for one without noise.
        if before is None or not np.array_equal(before.newest.light, frame.light):
            shot = self._extended(before, frame, noise) if before else Shot.of(frame, noise)
            self._shot = before = None  # to bound the memory, and to start afresh after an error
            self._luma = self._method.sharp(shot, pair)
            if pair.channels > 1:
                self._add_colour(Mean.of(pair.combined() * scale), shot)
            self._shot, self.was_cut = shot, shot.follows_cut
        if pair.channels == 1:
            return pair.turned(self._luma.copy())
        colour, shrink = self._colour.light.copy(), 2 * self._method.unit
        blurred = to_grey(colour)
        return pair.turned(
            with_detail(colour, self._luma - blurred, shrunk(blurred, shrink), shrink)
        )

    def _extended(self, before: Shot, frame: Mean, noise: Noise) -> Shot:
        """Flow can make unrelated scenes look alike, but then next to no history agrees."""
        shot = self._method.extended(before, frame, noise)
        if shot.motion and shot.kept.mean() < _LEAST_KEPT:
            return replace(Shot.of(frame, noise), follows_cut=True)
        return shot

    def _scale(self, pair: DualPixelPair) -> np.float32:
        """A pair without a white level takes its brightest pixel for it, which would flicker."""
        check_frame_size("the frame", pair.shape)
        rows, columns = pair.shape[:: -1 if pair.is_vertical else 1]
        kind = "grey" if pair.channels == 1 else "colour"
        layout = f"{columns}x{rows} {kind} {pair.dtype} with a {pair.profile.split} split"
        full_scale = pair.white_level - pair.profile.black_level
        if not self._layout:
            self._layout, self._full_scale = layout, full_scale
        if layout != self._layout:
            raise InputError(f"the frame is {layout}, but the clip is {self._layout}")
        return np.float32((full_scale / self._full_scale) ** pair.gamma)

    def _add_colour(self, newest: Mean, shot: Shot) -> None:
        if shot.motion:
            mean = self._colour.carried(shot.motion)
            frames = np.minimum(mean.frames * shot.kept, MOST_FRAMES - 1)
            newest = newest.merged(replace(mean, frames=frames))
        self._colour = newest


def check_frame_size(name: str, shape: tuple[int, ...]) -> None:
    """Refuse a frame whose history would take too much memory."""
    if shape[0] * shape[1] > MAX_FRAME_PIXELS or max(shape[:2]) > MAX_FRAME_SIDE_PX:
        raise InputError(
            f"{name} is too large for a clip: the most is {MAX_FRAME_PIXELS:,} pixels, "
            f"and {MAX_FRAME_SIDE_PX:,} a side"
        )


def _grey_views(pair: DualPixelPair, scale: np.float32) -> tuple[Mean, Noise]:
    left, right = (np.multiply(view, scale, out=view) for view in pair.grey())
    noise = Noise.of(left, right)
    mend_hot_pixels(left, right, noise)
    return Mean.of(np.asarray(cv2.merge([left, right]))), noise
