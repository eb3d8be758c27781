"""A network's weights as safetensors, which unlike a pickle cannot run code.

A file is the length of a JSON header in eight bytes, the header, and then the tensors' bytes.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.small_files import read_small_file

MAX_WEIGHTS_BYTES = 1 << 30

_LENGTH_BYTES, _METADATA = 8, "__metadata__"
_TYPES = {
    **{"F64": torch.float64, "F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16},
    **{"I64": torch.int64, "I32": torch.int32, "I16": torch.int16, "I8": torch.int8},
    **{"U8": torch.uint8, "BOOL": torch.bool},
}
_TYPE_NAMES = {kind: name for name, kind in _TYPES.items()}


def load_weights(network: nn.Module, path: PathLike) -> None:
    """Put a file's weights into `network`. Every name and shape must match."""
    data = memoryview(read_small_file(path, MAX_WEIGHTS_BYTES))
    try:
        weights = _decoded(data)
    except (AttributeError, KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole safetensors file of real numbers. Pickles such as .pt are "
            "never opened: save with safetensors.torch.save_file(model.state_dict(), NAME)"
        ) from error
    if not all(value.float().isfinite().all() for value in weights.values()):
        raise InputError(f"{path} has weights that are not finite")
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:400]
        raise InputError(f"the weights in {path} do not fit the model: {cause}") from error


def save_weights(
    network: nn.Module, classes: Sequence[str], path: PathLike, inputs: Iterable[PathLike] = ()
) -> None:
    """Write atomically, with the classes' names as JSON in the metadata."""
    header: dict[str, Any] = {_METADATA: {"version": "1", "classes": json.dumps(list(classes))}}
    body = bytearray()
    # With the widest types first, every tensor is aligned.
    for name, value in sorted(network.state_dict().items(), key=lambda item: -item[1].itemsize):
        offsets = [len(body), len(body) + value.nbytes]
        kind = _TYPE_NAMES[value.dtype]
        header[name] = {"dtype": kind, "shape": list(value.shape), "data_offsets": offsets}
        body += value.flatten().contiguous().view(torch.uint8).numpy().tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH_BYTES)
    with atomic_path(path, inputs) as temporary:
        temporary.write_bytes(len(text).to_bytes(_LENGTH_BYTES, "little") + text + body)


def _decoded(data: memoryview) -> dict[str, Tensor]:
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    header = json.loads(bytes(data[_LENGTH_BYTES:start]))
    header.pop(_METADATA, None)
    weights, body, done = {}, data[start:], 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        (first, last), kind = entry["data_offsets"], _TYPES[entry["dtype"]]
        if not done == first <= last <= len(body):
            raise ValueError("the tensors overlap, or are cut short")
        raw, done = bytearray(body[first:last]), last
        values = torch.frombuffer(raw, dtype=kind) if raw else torch.zeros(0, dtype=kind)
        weights[name] = values.view(entry["shape"])
    return weights
