"""The recursive form of our deconvolution."""

import math
from dataclasses import replace

import numpy as np

from afcore.imaging.deblurring.blur_map import BlurMap, find_blurs
from afcore.imaging.deblurring.lens import LensFit, fit_lens
from afcore.imaging.deblurring.likelihood import Windows
from afcore.imaging.deblurring.measured import MeasuredKernels
from afcore.imaging.deblurring.noise import Noise
from afcore.imaging.deblurring.tiles import Deconvolution, Exposure
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, move_along_rows
from afcore.imaging.video.history import Mean
from afcore.imaging.video.lens_motion import BlurGauge
from afcore.imaging.video.shot import Optics, Shot

_EARLY_FIT, _FIT_PERIOD = 4, 16  # the ages, in frames, at which the lens is fitted again
_MOST_TRAVEL_PX = 3.0  # of blur, before the views' offset is looked for again
_LEAST_KEPT = (0.95, 0.7)  # for one mean, and for two
_MODEL_ERROR = 0.02  # of the light
_STEADYING = 0.55
_STEADY_FRAMES = (2.0, 7.0)
_STALE_SHARPENING = 0.25  # a blur that falls by this share leaves the previous result behind


class RecursiveDeconvolution:
    """Deconvolves a shot's means together, each at its own blur, starting from the last result."""

    def __init__(self, kernels: MeasuredKernels | None) -> None:
        self._kernels = kernels
        self._age = self._map_age = 0
        self._travel_px = 0.0
        self._offsets_px: Plane | None = None
        # The first frame of a shot sets these.
        self._lens: LensFit
        self._gauge: BlurGauge
        self._blurs: BlurMap
        self._sharp: Plane

    @property
    def unit(self) -> int:
        """The unit of length that suits the shot's blurs."""
        return self._lens.unit

    def extended(self, shot: Shot, frame: Mean, noise: Noise) -> Shot:
        """The shot with one more frame."""

        def gauge(before: Mean, now: Mean) -> tuple[float, float]:
            return self._gauge.change_px(self._aligned(before), self._aligned(now), noise)

        return shot.followed_by(frame, noise, Optics(self.unit, self._blurs.blur_px, gauge))

    def sharp(self, shot: Shot, pair: DualPixelPair) -> Plane:
        """The sharp luma of the shot's newest frame, which is that pair."""
        self._age = self._age + 1 if shot.motion else 0
        self._travel_px += shot.lens_step_px
        is_due = self._age % _FIT_PERIOD == 0 or self._age == _EARLY_FIT
        if is_due or abs(self._travel_px) > _MOST_TRAVEL_PX:
            views, self._travel_px = shot.means[0].exposure(), 0.0
            self._offsets_px = pair.offsets_px(lambda: (views.left, views.right))

        exposures = [self._aligned(one) for one in shot.means]
        # The mean of unlike blurs looks sharper than their mean blur, so only the newest is read.
        newest = exposures[0]
        noise = _with_model_error(shot.noise, shot.means[:1])
        if is_due:
            self._lens, windows = fit_lens(pair, newest, noise, self._kernels)
            self._gauge = BlurGauge(self._lens, windows)
            self._map_blurs(windows, shot)
        elif self._map_still_holds(shot):
            self._blurs = replace(self._blurs, blur_px=self._blurs.blur_px + shot.lens_step_px)
            self._map_age += 1
        else:
            windows = Windows(newest.left, newest.right, noise, self.unit, newest.frames)
            self._map_blurs(windows, shot)

        lens, blurs = self._lens, self._blurs
        plain = (newest.left + newest.right) / 2
        start = shot.recalled(self._sharp, plain) if shot.motion else None
        noise, error = lens.cautious(_with_model_error(shot.noise, shot.means)), lens.kernel_error
        sharp = Deconvolution(
            exposures, pair.clipped(), noise, lens.field, error, blurs, lens.unit, start
        ).sharp()
        if start is not None:
            # Not where the history is short: just behind a subject, the last result has its halo.
            young, old = _STEADY_FRAMES
            frames = sum(mean.frames for mean in shot.means)
            settled = np.clip((frames - young) / (old - young), 0, 1)
            sharp += self._steadying(shot) * settled * shot.kept**2 * (start - sharp)
        self._sharp = np.ascontiguousarray(sharp)
        return self._sharp

    def _steadying(self, shot: Shot) -> float:
        """The previous result's share, which is less as the lens brings the scene into focus."""
        now, before = (np.abs(self._blurs.blur_px - px).mean() for px in (0, shot.lens_step_px))
        sharpening = (before - now) / (now + self.unit)
        return float(np.interp(sharpening, (0, _STALE_SHARPENING), (_STEADYING, 0)))

    def _map_still_holds(self, shot: Shot) -> bool:
        """A map serves a frame or two more, if little has moved. That pays for the second mean."""
        if shot.motion is None or self._map_age >= len(shot.means):
            return False
        is_near = shot.motion.largest_px(self._blurs.cell_px) < self._blurs.cell_px / 3
        return is_near and float(shot.kept.mean()) > _LEAST_KEPT[len(shot.means) - 1]

    def _map_blurs(self, windows: Windows, shot: Shot) -> None:
        """Those of the newest frame, from windows of the newest mean."""
        blurs = find_blurs(windows, self._lens.field)
        self._blurs = replace(blurs, blur_px=blurs.blur_px - shot.means[0].offset_px)
        self._map_age = 0

    def _aligned(self, mean: Mean) -> Exposure:
        """Less the views' offset in focus. The means keep it, since its estimate may change."""
        exposure = mean.exposure()
        if self._offsets_px is not None:
            move_along_rows(exposure.left, self._offsets_px / 2)
            move_along_rows(exposure.right, self._offsets_px / -2)
        return exposure


def _with_model_error(noise: Noise, means: list[Mean]) -> Noise:
    """One frame's noise, raised in bright light: no mean is known better than its kernels are."""
    earlier_frames = max(sum(mean.count for mean in means) - 1, 0)
    return noise.at_least(_MODEL_ERROR * math.sqrt(earlier_frames))
