"""Rendering through a ray-traced lens, whose kernels differ all over the frame."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats
from afcore.optics import BlurLayer, TracedSpread, render_layers
from afcore.profile import CameraProfile

MOST_TRAVEL_BLUR_PX = 256

_NODES = (5, 7)  # across the split and along it
_SHADED = np.linspace(-1, 1, 13).tolist()


class TracedField:
    """A frame of any size stands for the whole sensor. Its split lies along its rows."""

    def __init__(self, profile: CameraProfile, shape: tuple[int, int]) -> None:
        travel_px = profile.blur_px_per_dioptre * np.ptp(profile.lens_range)
        if travel_px > MOST_TRAVEL_BLUR_PX:
            raise InputError(
                f"the lens blurs by {travel_px:.0f} px over its travel, and the simulator takes "
                f"{MOST_TRAVEL_BLUR_PX}; export it with a larger --pixel-pitch or --nearest"
            )
        self._shape = shape
        self.centre = TracedSpread(profile)
        self._tiles: list[tuple[TracedSpread, slice, slice, Floats]] = []
        for y, rows, down in _tents(shape[0], _NODES[0]):
            for x, columns, along in _tents(shape[1], _NODES[1]):
                spread = TracedSpread(profile, x, y)
                self._tiles.append((spread, rows, columns, np.outer(down, along)))
        self.shading = _shading(profile, shape) / self.centre.light.mean(dtype=np.float32)
        """Each view's brightness, from vignetting and the microlenses, over that in the middle."""

    def reach_px(self, most_blur_px: float) -> int:
        """How far past the frame a layer must reach, with that much blur either way."""
        ends = np.array([-most_blur_px, most_blur_px])
        return max(spread.reach_px(ends) for spread, *_ in self._tiles)

    def render(self, layers: Sequence[BlurLayer]) -> Floats:
        """Both views, before shading. Each node renders only the tile that it counts in."""
        views = np.zeros((2, *self._shape), np.float32)
        for spread, rows, columns, weight in self._tiles:
            parts = [self._part(layer, rows, columns) for layer in layers]
            seen = [part for part in parts if part.alpha is None or part.alpha.any()]
            if seen:
                views[:, rows, columns] += weight * render_layers(seen, spread, weight.shape)
        return views

    def _part(self, layer: BlurLayer, rows: slice, columns: slice) -> BlurLayer:
        """One tile of a layer, with the layer's own margin."""
        spare = layer.light.shape[0] - self._shape[0]
        tile = np.s_[rows.start : rows.stop + spare, columns.start : columns.stop + spare]
        return replace(
            layer,
            light=layer.light[tile],
            blur_px=np.asarray(layer.blur_px)[tile] if np.ndim(layer.blur_px) else layer.blur_px,
            alpha=None if layer.alpha is None else layer.alpha[tile],
            dense=False,
        )


def _shading(profile: CameraProfile, shape: tuple[int, int]) -> Floats:
    assert profile.traced and profile.pixel_pitch_um
    places = [[TracedSpread(profile, x, y).light for x in _SHADED] for y in _SHADED]
    light = np.transpose(places, (2, 0, 1))
    # A steep imbalance reads as disparity, so a small frame keeps its slope for each pixel.
    sensor_px = 1000 * math.hypot(*profile.traced.sensor_mm) / profile.pixel_pitch_um
    from scipy import ndimage

    uneven = light ** min(math.hypot(*shape) / sensor_px, 1)
    nodes = light.mean(axis=0) * uneven / uneven.mean(axis=0)
    zoom = (1, *np.divide(shape, len(_SHADED)))
    return np.asarray(ndimage.zoom(nodes, zoom, np.float32, mode="nearest").clip(0))


def _tents(length: int, nodes: int) -> Iterator[tuple[float, slice, Floats]]:
    """Each node's place from -1 to 1, the pixels that it counts in, and its weight there."""
    between = np.linspace(0, nodes - 1, length, dtype=np.float32)
    for node in range(nodes):
        weight = 1 - np.abs(between - node)
        first, last = np.flatnonzero(weight > 0)[[0, -1]].tolist()
        yield 2 * node / (nodes - 1) - 1, slice(first, last + 1), weight[first : last + 1]
