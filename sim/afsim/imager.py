"""The lens's picture of a scene: the light on each half pixel, before any noise."""

import math
from functools import partial

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.optics import BlurLayer, Pupil, kernel_margin, render_layers
from afcore.optics.layered import PupilField
from afsim.hand import Shake
from afsim.scene import Layer, Scene
from afsim.spec import CAMERA_MODULE_3, ModuleSpec
from afsim.traced_field import TracedField

_LANCZOS_LOBES = 4
_USUAL_DISPARITY_PER_BLUR = 1.35 / CAMERA_MODULE_3.blur_px_per_dioptre


class Imager:
    """Works with the split along the rows, and turns the scene and the views to suit."""

    def __init__(self, spec: ModuleSpec) -> None:
        optics, profile = spec.optics, spec.profile
        self._optics, self._shape, self._breathing = optics, spec.shape, spec.breathing
        self._blur_per_dioptre = profile.blur_px_per_dioptre
        self._vertical = profile.split == "vertical"
        self._turned_shape = spec.shape[::-1] if self._vertical else spec.shape

        nominal = (
            profile.disparity_per_dioptre or _USUAL_DISPARITY_PER_BLUR * self._blur_per_dioptre
        )
        self._traced = TracedField(profile, self._turned_shape) if profile.traced else None
        if self._traced:
            traced_gain = self._traced.centre.disparity_per_blur * self._blur_per_dioptre
            nominal = math.copysign(traced_gain, nominal)
        self.disparity_per_dioptre = nominal * optics.gain_factor

        rows, columns = self._turned_shape
        along = np.linspace(-1, 1, columns, dtype=np.float32)
        across = np.linspace(-1, 1, rows, dtype=np.float32)[:, None] * rows / columns
        self._half_offset_px = (optics.disparity_offset_px + optics.offset_slope_px * along) / 2
        self._crosstalk = optics.gain_falloff * along**2 / 2
        if self._traced:
            # A unit's gain is off because more light, or less, strays between its photodiodes.
            self._crosstalk = (1 - abs(optics.gain_factor) * (1 - 2 * self._crosstalk)) / 2
            return
        share = abs(self.disparity_per_dioptre) / self._blur_per_dioptre
        self._pupils = self._pupil_field(Pupil(dip=optics.pupil_dip).with_disparity_per_blur(share))
        ratio = np.linspace(*optics.imbalance, columns, dtype=np.float32)
        falloff = 1 - optics.vignetting * (along**2 + across**2) / (1 + (rows / columns) ** 2)
        self._shading = 2 * falloff / (1 + ratio) * np.stack([ratio, np.ones_like(ratio)])[:, None]

    def views(
        self, scene: Scene, focus: float, time_s: float, shake: Shake | None = None
    ) -> Floats:
        """Left and right, shape (2, rows, columns), with the lens truly focused at `focus`."""
        layers = [self._blur_layer(layer, focus, time_s, shake) for layer in scene.layers]
        if self._traced:
            views, shading = self._traced.render(layers), self._traced.shading
        else:
            views, shading = render_layers(layers, self._pupils, self._turned_shape), self._shading
        if self._crosstalk.any():
            leak = self._crosstalk * (views[1] - views[0])
            views = np.maximum([views[0] + leak, views[1] - leak], 0)
        if self.disparity_per_dioptre < 0:
            views, shading = views[::-1], shading[:: -1 if self._traced else 1]
        if self._half_offset_px.any():
            shift = self._half_offset_px
            views = np.stack([_shifted(views[0], -shift), _shifted(views[1], shift)])
        views = views * shading
        return np.ascontiguousarray(views.transpose(0, 2, 1) if self._vertical else views)

    def _blur_layer(
        self, layer: Layer, focus: float, time_s: float, shake: Shake | None
    ) -> BlurLayer:
        zoom = 1 + self._breathing * focus
        middle = layer.dioptres_at(time_s) - focus
        defocus: float | Floats = middle
        tilt_x, tilt_y = self._optics.tilt_dioptres
        relief = 0 if layer.relief is None else np.abs(layer.relief).max()
        most = abs(middle) + abs(tilt_x) + abs(tilt_y) + relief
        reach_px = self._traced.reach_px if self._traced else kernel_margin
        margin = reach_px(most * self._blur_per_dioptre)
        shape = (self._shape[0] + 2 * margin, self._shape[1] + 2 * margin)
        if tilt_x or tilt_y:
            y, x = (np.pad(np.linspace(-1, 1, n), margin, mode="edge") for n in self._shape)
            defocus = (middle - tilt_x * x - tilt_y * y[:, None]).astype(np.float32)
        projected = partial(layer.projected, shape=shape, zoom=zoom, time_s=time_s, shake=shake)
        if layer.relief is not None:
            defocus = defocus + projected("relief")
        blur = defocus * self._blur_per_dioptre
        # Interpolation undershoots beside a lamp, which would draw a dark ring round it.
        light = np.maximum(projected("picture"), 0)
        alpha = None if layer.alpha is None else projected("alpha")
        if self._vertical:
            light, blur = light.T, np.transpose(blur)
            alpha = None if alpha is None else alpha.T
        return BlurLayer(light, blur, alpha, dense=layer.relief is not None)

    def _pupil_field(self, centre: Pupil) -> PupilField:
        drift, cats_eye = self._optics.split_drift, self._optics.cats_eye
        rows, columns = self._turned_shape
        xs, ys = ((-1, 0, 1) if varies else (0,) for varies in (drift or cats_eye, cats_eye))
        return [[centre.at(x, y, rows / columns, drift, cats_eye) for x in xs] for y in ys]


def _shifted(view: Floats, right_px: Floats) -> Floats:
    """The view with each column moved by its own amount."""
    if np.ptp(right_px) == 0:  # one Lanczos filter serves, which is much quicker
        reach = math.ceil(abs(right_px[0])) + _LANCZOS_LOBES
        offsets = np.arange(-reach, reach + 1) + right_px[0]
        taps = (
            np.sinc(offsets) * np.sinc(offsets / _LANCZOS_LOBES) * (abs(offsets) < _LANCZOS_LOBES)
        )
        return np.asarray(np.maximum(cv2.sepFilter2D(view, -1, taps / taps.sum(), np.ones(1)), 0))
    y, x = (np.asarray(axis) for axis in np.indices(view.shape, np.float32))
    moved = cv2.remap(view, x - right_px, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT_101)
    return np.asarray(np.maximum(moved, 0))
