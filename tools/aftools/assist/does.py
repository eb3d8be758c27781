"""DOEs and patterns, as the command line names them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from afcore.assist import Doe, StereoRig
from afcore.assist.doe import LEVELS, relief_um
from afcore.errors import InputError
from afcore.frame import Pixels
from afcore.io.does import read_doe, write_doe
from afcore.io.pictures import read_picture
from afmodels.assist.active_stereo import ActiveStereo, pattern_for
from afmodels.assist.materials import refractive_index
from aftools.common.options import Outcome

LEARNED = "learned"


class Etching(NamedTuple):
    """The material and wavelength that a DOE is made for."""

    wavelength_nm: float
    refractive_index: float

    @classmethod
    def of(cls, material: str, wavelength_nm: float) -> Self:
        """From the options' values, checked."""
        etching = cls(wavelength_nm, refractive_index(material, wavelength_nm))
        relief_um(*etching)
        return etching

    def write(self, doe: Doe, output: Path, inputs: Iterable[Path] = ()) -> Outcome:
        """Save the DOE, and describe it."""
        write_doe(output, doe, *self, inputs)
        side, step_nm = len(doe.levels), 1000 * relief_um(*self) / LEVELS
        zero_order = float(doe.far_field()[side // 2, side // 2])
        summary = {"doe": str(output), "side": side, "step_nm": step_nm, "zero_order": zero_order}
        lines = [
            f"{side}x{side} samples in {LEVELS} levels, {step_nm:.1f} nm apart at an index of "
            f"{self.refractive_index:.4f} and {self.wavelength_nm:g} nm",
            f"Saved {output}",
        ]
        return Outcome(summary | self._asdict(), lines)


def read_pattern(choice: str, model: Path | None) -> Doe | Pixels:
    """What `--pattern` names."""
    if choice.lower() == LEARNED:
        return ActiveStereo(model).doe
    if Path(choice).suffix.lower() == ".npz":
        return read_doe(choice)
    picture = read_picture(choice, grey=True)
    if not (np.isfinite(picture).all() and picture.max() > max(picture.min(), 0)):
        raise InputError(f"{choice} shows no pattern: it is blank, or not finite")
    return picture


def projected(
    pattern: Doe | Pixels | None, shape: tuple[int, ...], rig: StereoRig | None = None
) -> Pixels | None:
    """The pattern as a picture, for cameras of that shape."""
    return pattern_for(pattern, shape, rig) if isinstance(pattern, Doe) else pattern
