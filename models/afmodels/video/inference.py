"""Running the recurrent network, one frame at a time."""

from typing import NamedTuple

import cv2
import numpy as np

from afcore.imaging.planes import Plane, shrunk
from afcore.imaging.video.shot import Shot
from afcore.io.atomic import PathLike
from afmodels.pair.inference import CELL_PX, Box, as_cells, as_pixels, feature_tiles, whole
from afmodels.session import WEIGHTS, OnnxModel

KIND = "video-1"
STATE_CHANNELS = 16


class Memory(NamedTuple):
    """What the network carries from one frame to the next."""

    sharp: Plane
    state: Plane
    """(`STATE_CHANNELS`, rows, columns), for each cell."""


def history_cells(frames: Plane, kept: Plane) -> Plane:
    """For each cell, how many frames its views hold, and what share of its history was kept."""
    return np.stack([np.log(shrunk(frames, CELL_PX)), shrunk(kept, CELL_PX)])


class VideoNetwork:
    """A `VideoModel`: `VideoDeblurrer(model=VideoNetwork())`. It holds no state of its own."""

    def __init__(self, path: PathLike | None = None) -> None:
        self._model = OnnxModel(path or WEIGHTS / "video.onnx", KIND)

    def step(self, shot: Shot, memory: Memory | None) -> tuple[Plane, Memory]:
        """The sharp luma of the shot's newest frame, and what to be given with the next."""
        mean = shot.mean()
        left, right = mean.views()
        sharp = (left + right) / 2
        state = np.zeros((STATE_CHANNELS, *sharp[::CELL_PX, ::CELL_PX].shape), np.float32)
        before, detail = state.copy(), np.zeros_like(sharp)
        if memory and shot.motion:
            motion = shot.motion.reduced(CELL_PX)
            before = np.array([motion.carried(plane, cv2.INTER_LINEAR) for plane in memory.state])
            detail = shot.recalled(memory.sharp, sharp) - sharp

        for tile, padded, inner, features, unit in feature_tiles(left, right):
            own = before[:, *_in_cells(padded)]
            padding = [(0, a - b) for a, b in zip(features.shape[1:], own.shape[1:], strict=True)]
            (found,) = self._model.run(
                features=features[None],
                history=history_cells(whole(mean.frames[padded]), whole(shot.kept[padded]))[None],
                detail=as_cells(whole(detail[padded])[None] / unit)[None],
                state=np.pad(own, [(0, 0), *padding])[None],
            )
            sharp[tile] += (as_pixels(found[0, : CELL_PX**2]) * unit)[inner]
            state[:, *_in_cells(tile)] = found[0, CELL_PX**2 :][:, *_in_cells(inner)]
        return sharp, Memory(sharp, state)


def _in_cells(box: Box) -> Box:
    return tuple(slice(part.start // CELL_PX, -(-part.stop // CELL_PX)) for part in box)
