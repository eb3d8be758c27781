"""From torch to ONNX, checked; and back, to go on training."""

import hashlib
import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from afcore.errors import AfcoreError, InputError
from afcore.io.atomic import atomic_path
from afmodels.session import BLANK_DIGEST, DIGEST_KEY, KIND_KEY, OnnxModel

_OPSET = 17
_MOST_DIFFERENCE = 1e-3


def export_onnx(
    network: nn.Module,
    inputs: Mapping[str, Tensor],
    path: Path,
    kind: str,
    free_axes: Mapping[int, str] | None = None,
    metadata: Mapping[str, str] | None = None,
    axes_by_name: Mapping[str, Mapping[int, str]] | None = None,
) -> float:
    """Write a network with one output, if onnxruntime agrees with torch on `inputs`.

    `free_axes` names the axes whose size may vary, by default the first; `axes_by_name` does so for
    each input and for "output". Returns the largest difference, as a share of the largest output.
    """
    network.eval()
    axes = axes_by_name or dict.fromkeys([*inputs, "output"], free_axes or {0: "batch"})
    traced = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the exporter which needs no onnxscript is old
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes={name: dict(free) for name, free in axes.items()},
            opset_version=_OPSET,
            # The parameters keep their names, for `load_weights`. onnxruntime folds them itself.
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    onnx.helper.set_model_props(
        model, {**(metadata or {}), KIND_KEY: kind, DIGEST_KEY: BLANK_DIGEST}
    )
    data = model.SerializeToString()
    data = data.replace(BLANK_DIGEST.encode(), hashlib.sha256(data).hexdigest().encode())

    with torch.no_grad():
        expected = network(*inputs.values()).numpy()
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)
        (found,) = OnnxModel(temporary, kind).run(**{k: v.numpy() for k, v in inputs.items()})
        difference = float(np.abs(found - expected).max() / np.abs(expected).max())
        if not difference <= _MOST_DIFFERENCE:
            raise AfcoreError(f"the exported model differs from torch's by {difference:.2g}")
    return difference


def load_weights(network: nn.Module, model: OnnxModel) -> None:
    """Give `network` the weights of a model that `export_onnx` made from one like it."""
    graph = onnx.load_from_string(model.path.read_bytes()).graph
    saved = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The exporter keeps one copy of equal tensors.
    saved |= {
        node.output[0]: saved[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in saved
    }
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            if name not in saved or saved[name].shape != tensor.shape:
                raise InputError(f"cannot go on from {model.path}: it is another network")
            tensor.copy_(torch.tensor(saved[name]))
