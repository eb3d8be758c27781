"""`--method`, for `depth` and `deblur`. Importing this loads nothing heavy."""

from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError

if TYPE_CHECKING:
    from afcore.imaging.model import PairModel
    from afcore.imaging.video.learned import VideoModel

KERNELS, NETWORK = "kernels", "network"


def make_model(choice: str | None) -> "PairModel | None":
    """What to give `depth` or `deblur` as its model. None is the optical method."""
    if not _is_network(choice):
        return None
    from afmodels.pair.inference import PairNetwork

    return PairNetwork(_file_of(choice))


def make_video_model(choice: str | None) -> "VideoModel | None":
    """Likewise for `VideoDeblurrer`."""
    if not _is_network(choice):
        return None
    from afmodels.video.inference import VideoNetwork

    return VideoNetwork(_file_of(choice))


def _is_network(choice: str | None) -> bool:
    name = (choice or KERNELS).lower()
    if name not in (KERNELS, NETWORK) and not name.endswith(".onnx"):
        raise InputError(f"--method must be {KERNELS}, {NETWORK} or an ONNX file, not {choice!r}")
    return name != KERNELS


def _file_of(choice: str | None) -> Path | None:
    return None if str(choice).lower() == NETWORK else Path(str(choice))
