"""A DOE as a numpy archive, for a foundry or for another command."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np

from afcore.assist import Doe, StereoRig
from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path

VERSION = 1
MAX_ARRAY_BYTES = 140_000_000


def write_doe(
    path: PathLike, doe: Doe, wavelength_nm: float, index: float, inputs: Iterable[PathLike] = ()
) -> None:
    """Its phase and far field, and its relief for that wavelength and refractive index."""
    rig = StereoRig()
    height_um = doe.height_um(wavelength_nm, index)
    with atomic_path(path, inputs) as temporary, temporary.open("wb") as file:
        np.savez_compressed(
            file,
            version=VERSION,
            phase=doe.phase,
            far_field=doe.far_field(),
            height_um=height_um,
            # The pattern keeps its angles if the pitch grows with the wavelength.
            pitch_um=rig.doe_pitch_um * wavelength_nm / rig.wavelength_nm,
            wavelength_nm=wavelength_nm,
            refractive_index=index,
            pattern=doe.pattern(rig),
        )


def read_doe(path: PathLike) -> Doe:
    """The DOE in any archive that has a `phase` in radians."""
    if not Path(path).is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    try:
        with ZipFile(path) as archive:
            if any(entry.file_size > MAX_ARRAY_BYTES for entry in archive.infolist()):
                raise ValueError(f"an array is over the limit of {MAX_ARRAY_BYTES // 10**6} MB")
        with np.load(path, allow_pickle=False) as arrays:
            if arrays.get("version", VERSION) > VERSION:
                raise ValueError("it is from a later afcore")
            if (phase := np.asarray(arrays["phase"])).dtype.kind not in "uif":
                raise ValueError("its `phase` is not real numbers")
            return Doe.from_phase(phase.astype(float))
    except KeyError:
        raise InputError(f"cannot read {path}: it holds no `phase`") from None
    except (
        BadZipFile,
        EOFError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
        ZlibError,
    ) as error:
        raise InputError(f"cannot read {path}: {error}") from error
