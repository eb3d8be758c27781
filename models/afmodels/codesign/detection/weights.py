"""A network's weights as safetensors, which unlike a pickle cannot run code."""

import json
from collections.abc import Iterable, Sequence

import safetensors.torch
from torch import nn

from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.small_files import read_small_file

MAX_WEIGHTS_BYTES = 1 << 30


def load_weights(network: nn.Module, path: PathLike) -> None:
    """Put a file's weights into `network`. Every name and shape must match."""
    data = read_small_file(path, MAX_WEIGHTS_BYTES)
    try:
        weights = safetensors.torch.load(data)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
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
    metadata = {"version": "1", "classes": json.dumps(list(classes))}
    weights = {name: value.contiguous().clone() for name, value in network.state_dict().items()}
    with atomic_path(path, inputs) as temporary:
        temporary.write_bytes(safetensors.torch.save(weights, metadata))
