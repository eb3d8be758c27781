"""Whether diffraction leaves a lens anything to gain."""

from typing import NamedTuple

from afmodels.codesign.imaging import WAVELENGTHS_UM

_AIRY_RADIUS = 1.22  # in wavelengths times F-number
_QUARTER_WAVE_SPOT = 0.5**0.5  # the RMS spot of a quarter wave of defocus, in the same unit


class Diffraction(NamedTuple):
    """A lens's least RMS spot radius, beside its F-number."""

    spot_um: float
    f_number: float

    @property
    def airy_radius_um(self) -> float:
        """To the first dark ring, in green."""
        return _AIRY_RADIUS * WAVELENGTHS_UM[1] * self.f_number

    @property
    def is_limit(self) -> bool:
        """Whether the spot is smaller than that of Rayleigh's quarter wave of defocus."""
        return self.spot_um < _QUARTER_WAVE_SPOT * WAVELENGTHS_UM[1] * self.f_number

    def notice(self) -> str:
        """What to tell the user if diffraction is the limit."""
        return (
            f"Diffraction leaves next to nothing to gain on this lens: its least RMS spot, "
            f"{self.spot_um:.2g} um, is well inside the Airy radius of "
            f"{self.airy_radius_um:.2g} um."
        )
