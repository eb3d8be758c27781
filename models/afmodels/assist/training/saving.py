"""A network and its DOE in one ONNX file."""

from pathlib import Path

import torch

from afcore.assist import Doe
from afmodels.assist.active_stereo import DOE_KEY, KIND
from afmodels.assist.tiles import BLOCK_PX, CELL_PX, LEVEL_PX
from afmodels.assist.training.network import StereoNetwork
from afmodels.training.export import export_onnx

_FREE_AXES = {
    "views": {2: "rows", 3: "reach_and_columns"},
    "prior": {1: "prior_rows", 2: "prior_columns", 3: "levels"},
    "output": {2: "rows", 3: "columns"},
}


def save_model(network: StereoNetwork, doe: Doe | None, path: Path) -> None:
    """Write it, if onnxruntime agrees with torch on a textured wall."""
    rows, columns, reach = BLOCK_PX, 2 * BLOCK_PX, BLOCK_PX
    wall = torch.rand(rows, reach + columns, generator=torch.Generator().manual_seed(0)) ** 3
    views = torch.stack([wall.roll(-shift, 1) for shift in (0, 8, 4)])[None]
    # A firm prior for both peaks, so that neither rounding nor underflow picks their levels.
    prior = torch.full((reach // LEVEL_PX,), -50.0)
    prior[4], prior[-4] = 0, -25
    prior = prior.repeat(1, rows // CELL_PX, columns // CELL_PX, 1)
    digits = {} if doe is None else {DOE_KEY: doe.levels.tobytes().hex()[1::2]}
    inputs = {"views": views, "prior": prior}
    export_onnx(network, inputs, path, KIND, metadata=digits, axes_by_name=_FREE_AXES)
