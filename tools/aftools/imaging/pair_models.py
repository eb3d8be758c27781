"""`--method`, for `depth` and `deblur`. Importing this loads nothing heavy."""

from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError

if TYPE_CHECKING:
    from afcore.imaging.model import PairModel

KERNELS, NETWORK = "kernels", "network"


def make_model(choice: str | None) -> "PairModel | None":
    """What to give `depth` or `deblur` as its model. None is the optical method."""
    name = (choice or KERNELS).lower()
    if name == KERNELS:
        return None
    if name != NETWORK and not name.endswith(".onnx"):
        raise InputError(f"--method must be {KERNELS}, {NETWORK} or an ONNX file, not {choice!r}")
    from afmodels.pair.inference import PairNetwork

    return PairNetwork(None if name == NETWORK else Path(str(choice)))
