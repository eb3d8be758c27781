"""Synthetic bokeh: what a wider aperture would have seen.

What is out of focus is cut into layers and rendered small, by the simulator's renderer. What is in
focus stays at full size, between the layers behind it and those in front.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from afcore.checks import check_number, check_pair_of_numbers
from afcore.errors import InputError
from afcore.frame import Floats
from afcore.imaging.disparity import DepthMap, depth
from afcore.imaging.pair import DualPixelPair
from afcore.imaging.planes import Plane, smoothed
from afcore.optics import BlurLayer, Pupil, render_layers

_USUAL_BLUR_SHARE, _MOST_BLUR_SHARE = 0.02, 0.15  # of the longer side
_SHARP_SHARE = 0.15  # of the depth range, either way: a subject has depth, and its map has noise
_LEAST_RANGE_PX = 0.5  # so that the noise on a flat scene is not taken for depth
_FOCUS_PATCH_SHARE = 0.015
_MOST_WORKING_PIXELS = 250_000
_MOST_WORKING_BLUR_PX = 40
_LAYER_GROWTH = 1.45
_LEAST_LAYER_PX = 1.5
_FRINGE_SHARE = 0.08
_TRACE = np.float32(1e-3)


class _WholePupil(Pupil):
    """Both halves of the pupil together, which is one view."""

    def kernels(self, blur_px: float, *, in_focus_blur: bool = True) -> Floats:
        return np.asarray(super().kernels(blur_px, in_focus_blur=False).mean(axis=0, keepdims=True))


def bokeh(
    pair: DualPixelPair,
    focus: tuple[float, float] = (0.5, 0.5),
    blur_px: float | None = None,
    *,
    depth_map: DepthMap | None = None,
    nearer_sign: int | None = None,
) -> Plane:
    """The picture in linear light, blurred by distance from `focus`: x, y in shares of the frame.

    `blur_px` is the diameter of the blur that is added at the furthest depth from it, by default
    2% of the longer side. `depth_map` saves measuring again; `nearer_sign` overrules that map's.
    """
    x, y = (check_number("focus", share, 0, 1) for share in check_pair_of_numbers("focus", focus))
    side = max(pair.shape)
    blur_px = _USUAL_BLUR_SHARE * side if blur_px is None else blur_px
    check_number("the blur in pixels", blur_px, 0, math.ceil(_MOST_BLUR_SHARE * side))
    if nearer_sign not in (None, 1, -1):
        raise InputError(f"nearer_sign must be 1 or -1, not {nearer_sign!r}")
    depth_map = depth_map or depth(pair)
    light = pair.turned(pair.vignetted().combined())
    if depth_map.disparity.shape != light.shape[:2]:
        raise InputError("the depth map is not the size of the pair")
    blur, subject_px = _blur_map(depth_map, x, y, blur_px)
    blur *= nearer_sign or depth_map.nearer_sign()
    return _rendered(light, blur, blur_px, 0.4 + 0.7 * abs(subject_px))


def _blur_map(depth_map: DepthMap, x: float, y: float, blur_px: float) -> tuple[Plane, float]:
    """The diameter to add at each pixel, with disparity's sign; and the subject's disparity."""
    defocus = depth_map.evened()
    rows, columns = defocus.shape
    reach = math.ceil(_FOCUS_PATCH_SHARE * max(rows, columns))
    row, column = round(y * (rows - 1)), round(x * (columns - 1))
    patch = defocus[
        max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1
    ]
    subject = float(np.median(patch))
    furthest = max(_LEAST_RANGE_PX, *(abs(end - subject) for end in depth_map.span()))
    defocus -= subject
    defocus /= furthest
    defocus -= np.clip(defocus, -_SHARP_SHARE, _SHARP_SHARE)
    defocus *= blur_px / (1 - _SHARP_SHARE)
    return np.clip(defocus, -blur_px, blur_px, out=defocus), subject


def _rendered(light: Plane, blur: Plane, most_px: float, outline_px: float) -> Plane:
    """`light`, overwritten. Blur is positive in front of the focus.

    `outline_px` is the sigma of the blur that the subject has already.
    """
    scale = max(1, math.sqrt(blur.size / _MOST_WORKING_PIXELS), most_px / _MOST_WORKING_BLUR_PX)
    size = [math.ceil(side / scale) for side in blur.shape[::-1]]

    def small(plane: Plane) -> Plane:
        return np.atleast_3d(cv2.resize(plane, size, interpolation=cv2.INTER_AREA))

    def blend(rendered: Plane, share: Plane) -> None:
        change = np.empty_like(blur)
        for channel, plane in enumerate(cv2.split(rendered)):
            cv2.resize(plane, blur.shape[::-1], change)
            target = np.atleast_3d(light)[..., channel]
            target += np.multiply(np.subtract(change, target, out=change), share, out=change)

    colours, share = small(light), np.empty_like(blur)  # full-size planes are reused
    # The least blurred layer is this soft at full size. Up to there, it fades in over the sharp.
    least_px = _LEAST_LAYER_PX * scale
    for sign in (-1, 1):
        np.maximum(np.multiply(blur, sign / least_px, out=share), 0, out=share)
        own_blur = small(share) * _LEAST_LAYER_PX
        present = small(np.minimum(share, 1, out=share))
        if not present.any():
            continue
        own_blur /= present + _TRACE
        # Pixels on an outline are partly the other side's, whose colour would spread as a halo.
        pure = np.atleast_3d(cv2.erode(present, np.ones((5, 5), np.uint8))) ** 2
        weights = pure + 10 * _TRACE * present**4
        layers = list(_layers(own_blur[..., 0], most_px / scale))[::sign]
        rendered = _composite(colours, weights, layers)
        if sign < 0:
            share = smoothed(share, outline_px)
            blend(rendered, share)
            colours = colours + present * (rendered - colours)
            continue
        # A blurred foreground is see-through inside its outline, and spills over outside it.
        # The outline was soft already, so its fringe is painted out too.
        fringe = np.ones((2 * math.ceil(_FRINGE_SHARE * most_px) + 1,) * 2, np.uint8)
        share = np.asarray(cv2.dilate(share, fringe, share))
        blend(_continued(colours, (1 - small(share)) ** 2), share)
        cover = sum(_render([BlurLayer(alpha * present[..., 0], px)]) for px, alpha in layers)
        blend(rendered, np.asarray(cv2.resize(np.minimum(cover, 1), blur.shape[::-1], share)))
    return light


def _layers(blur: Plane, most_px: float) -> Iterator[tuple[float, Plane]]:
    """Rising blurs, and each one's share of every pixel."""
    count = max(math.ceil(math.log(max(most_px / _LEAST_LAYER_PX, 1), _LAYER_GROWTH)), 1) + 1
    nodes = np.geomspace(_LEAST_LAYER_PX, max(most_px, 1.01 * _LEAST_LAYER_PX), count)
    place = np.interp(blur, nodes, range(count)).astype(np.float32)
    for number, node in enumerate(nodes.tolist()):
        if (alpha := np.maximum(1 - np.abs(place - number), 0)).any():
            yield node, alpha


def _composite(colours: Plane, weights: Plane, layers: list[tuple[float, Plane]]) -> Plane:
    """The layers' colours. What each hides is unknown, so only what is seen is averaged."""
    counted = np.dstack([colours, np.ones_like(weights)])
    sums = _render([BlurLayer(counted, px, alpha * weights[..., 0]) for px, alpha in layers])
    least = _TRACE**2 * 100
    return np.asarray((sums[..., :-1] + least * colours) / (sums[..., -1:] + least))


def _render(layers: list[BlurLayer]) -> Plane:
    return np.asarray(render_layers(layers, _WholePupil())[0])


def _continued(colours: Plane, known: Plane) -> Plane:
    """The colours, with holes where `known` is 0 filled in from their rims."""
    rows, columns = known.shape[:2]
    if min(rows, columns) < 4:
        return colours
    weight = np.atleast_3d(cv2.pyrDown(known))
    coarse = np.atleast_3d(cv2.pyrDown(colours * known + 1e-6 * colours)) / (weight + 1e-6)
    coarse = _continued(coarse, np.minimum(4 * weight, 1))
    filling = np.atleast_3d(cv2.pyrUp(coarse, dstsize=(columns, rows)))
    return np.asarray(filling + known * (colours - filling))
