"""The decision network for focus stacking."""

import numpy as np

from afcore.imaging.planes import Plane, strips
from afcore.io.atomic import PathLike
from afmodels.session import WEIGHTS, OnnxModel

KIND = "fusion-1"
_REACH_CELLS = 12
_STRIP_CELLS = 48  # to bound the memory


class FusionNetwork:
    """Corrects each frame's score: `fuse(frames, model=FusionNetwork())`.

    It sees one frame at a time beside a summary of the rest, so it suits any number of them.
    """

    def __init__(self, path: PathLike = WEIGHTS / "fusion.onnx") -> None:
        self._model = OnnxModel(path, KIND)

    def __call__(self, features: Plane) -> Plane:
        _, rows, columns = features.shape
        if rows % 2 or columns % 2:
            features = np.pad(features, ((0, 0), (0, rows % 2), (0, columns % 2)), mode="edge")
        correction = np.empty(features.shape[1:], np.float32)
        for band, padded, inner in strips(len(correction), _REACH_CELLS, _STRIP_CELLS):
            (found,) = self._model.run(features=np.ascontiguousarray(features[None, :, padded]))
            correction[band] = found[0, 0, inner]
        return correction[:rows, :columns]
