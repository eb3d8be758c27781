"""Rendering depth layers back to front, so that near ones occlude far ones as in a real lens."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.optics.dense import render_dense
from afcore.optics.pupil import PointSpread, kernel_radius

PupilField = Sequence[Sequence[PointSpread]]
"""Pupils at the nodes of a grid that reaches the picture's corners; those between are blended."""

_LARGEST_DIRECT_KERNEL = 9
_BLUR_STEP_PX = 1.0
_BLUR_STEP_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class BlurLayer:
    """A sharp surface, and how far out of focus it is."""

    light: Floats
    """Linear, of shape (rows, columns) or (rows, columns, channels)."""
    blur_px: float | Floats
    """One signed diameter, or one for each pixel."""
    alpha: Floats | None = None
    """How much of each pixel it covers. None is all."""
    dense: bool = False
    """Use `render_dense`, whose cost does not grow with the range of `blur_px`."""


def kernel_margin(blur_px: float | Floats) -> int:
    """How far past the picture a layer must reach for the border to see only real scene."""
    return kernel_radius(float(np.max(np.abs(blur_px))))


def render_layers(
    layers: Sequence[BlurLayer],
    pupil: PointSpread | PupilField,
    shape: tuple[int, int] | None = None,
    *,
    in_focus_blur: bool = True,
) -> Floats:
    """The left and right views, stacked, of layers listed from far to near.

    The result is the middle `shape` of the layers, by default all of the first. A layer that does
    not reach far enough past it is mirrored at its edges. A pupil with one kernel gives one view.
    """
    if not layers:
        raise InputError("there are no layers to render")
    rows, columns = shape or layers[0].light.shape[:2]
    field = pupil if isinstance(pupil, Sequence) else [[pupil]]
    views: Floats = np.zeros((1, rows, columns, *layers[0].light.shape[2:]), np.float32)
    for layer in layers:
        if layer.alpha is None:
            views = _blurred(layer.light, layer, field, (rows, columns), in_focus_blur)
            continue
        channels = (...,) + (None,) * (layer.light.ndim - 2)
        covering = layer.light * layer.alpha[channels]
        hidden = _blurred(layer.alpha, layer, field, (rows, columns), in_focus_blur)
        views = views * (1 - hidden[channels])
        views += _blurred(covering, layer, field, (rows, columns), in_focus_blur)
    return np.maximum(views, 0, out=views)


def _blurred(
    plane: Floats, layer: BlurLayer, field: PupilField, shape: tuple[int, int], in_focus_blur: bool
) -> Floats:
    margin = max(pupil.reach_px(layer.blur_px) for row in field for pupil in row)
    plane = _fitted(plane, shape, margin)
    blur_px = np.asarray(layer.blur_px)
    if layer.dense and blur_px.ndim:
        share = field[len(field) // 2][len(field[0]) // 2].disparity_per_blur
        views = render_dense(plane, _fitted(blur_px, shape, margin), share, in_focus_blur)
        return views[:, margin:-margin, margin:-margin]

    total = None
    blur_nodes = list(_blur_nodes(_fitted(blur_px, shape, 0) if blur_px.ndim else blur_px))
    for pupil, pupil_weight in _pupil_nodes(field, shape):
        for blur, blur_weight in blur_nodes:
            views = _convolved(plane, pupil.kernels(blur, in_focus_blur=in_focus_blur), margin)
            weight = np.asarray(pupil_weight * blur_weight)
            if weight.ndim:
                views *= weight[(...,) + (None,) * (plane.ndim - 2)]
            total = views if total is None else total + views
    return np.asarray(total)


def _blur_nodes(blur_px: Floats) -> Iterator[tuple[float, float | Floats]]:
    """Blurs to render and the weight of each. Blending keeps the centroids exact."""
    least, most = float(blur_px.min()), float(blur_px.max())
    if least == most:
        yield least, 1.0
        return
    step = max(_BLUR_STEP_PX, _BLUR_STEP_SHARE * float(np.abs(blur_px).min()))
    nodes = np.linspace(least, most, math.ceil((most - least) / step) + 1).tolist()
    for node in nodes:
        yield node, np.maximum(1 - np.abs(blur_px - node) / (nodes[1] - nodes[0]), 0)


def _pupil_nodes(
    field: PupilField, shape: tuple[int, int]
) -> Iterator[tuple[PointSpread, float | Floats]]:
    if len(field) == len(field[0]) == 1:
        yield field[0][0], 1.0
        return
    y = np.linspace(0, len(field) - 1, shape[0], dtype=np.float32)[:, None]
    x = np.linspace(0, len(field[0]) - 1, shape[1], dtype=np.float32)
    for row, pupils in enumerate(field):
        for column, pupil in enumerate(pupils):
            yield pupil, np.maximum(1 - abs(y - row), 0) * np.maximum(1 - abs(x - column), 0)


def _fitted(plane: Floats, shape: tuple[int, int], margin: int) -> Floats:
    """The middle `shape` of a plane with `margin` all round, mirrored where it falls short."""
    spare = [(have - need) // 2 - margin for have, need in zip(plane.shape, shape, strict=False)]
    if min(spare) < 0:
        padding = [(max(-n, 0),) * 2 for n in spare] + [(0, 0)] * (plane.ndim - 2)
        plane = np.pad(plane, padding, mode="reflect")
    top, left = max(spare[0], 0), max(spare[1], 0)
    fitted = plane[top : top + shape[0] + 2 * margin, left : left + shape[1] + 2 * margin]
    return fitted.astype(np.float32, copy=False)


def _convolved(plane: Floats, kernels: Floats, margin: int) -> Floats:
    """Convolve the plane with each kernel, and crop `margin`, which holds any wrap-round."""
    rows, columns = plane.shape[0] - 2 * margin, plane.shape[1] - 2 * margin
    if kernels.shape[1] <= _LARGEST_DIRECT_KERNEL:
        whole = [cv2.filter2D(plane, -1, kernel[::-1, ::-1].copy()) for kernel in kernels]
        direct: Floats = np.stack([view[margin:-margin, margin:-margin] for view in whole])
        return direct
    if plane.ndim == 3:
        channels = [_convolved(plane[..., n], kernels, margin) for n in range(plane.shape[2])]
        return np.stack(channels, axis=-1)
    shape = [cv2.getOptimalDFTSize(side) for side in plane.shape]

    def spectrum(part: Floats) -> Floats:
        padded = np.zeros(shape, np.float32)
        padded[: part.shape[0], : part.shape[1]] = part
        return np.asarray(cv2.dft(padded, nonzeroRows=part.shape[0]), np.float32)

    first, of_plane = margin + kernels.shape[1] // 2, spectrum(plane)
    products = (cv2.mulSpectrums(of_plane, spectrum(kernel), 0) for kernel in kernels)
    whole = [cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT) for product in products]
    views: Floats = np.stack(
        [view[first : first + rows, first : first + columns] for view in whole]
    )
    return views
