"""Reading measured blur kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.errors import InputError
from afcore.io.atomic import PathLike


def read_kernels(path: PathLike) -> NDArray[Any]:
    """The array in a .npy file, mapped, so that its shape can be checked before it is read."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"cannot read {path}: it is no whole .npy array ({error})") from error
