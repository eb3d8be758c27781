"""Glasses and their dispersion. Wavelengths are in micrometres, indices relative to air."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from afcore.checks import check_number
from afcore.errors import InputError

G_LINE, F_LINE, D_LINE, C_LINE = 0.4358343, 0.4861327, 0.5875618, 0.6562725

Formula = Literal["model", "sellmeier", "squared series", "series"]

_MODEL_RANGE_UM = (0.36, 1.0)
_CONRADY_POWERS = np.array([0, -1, -3.5])


@dataclass(frozen=True)
class Glass:
    """A transparent material."""

    name: str
    formula: Formula
    coefficients: tuple[float, ...]
    """For a model: nd, Vd and dPgF. Otherwise a constant, then pairs: (B, C) of the Sellmeier terms
    of n^2 - 1, or (factor, power of the wavelength) of a series for n^2 or for n."""
    range_um: tuple[float, float]
    catalogue: str = ""

    @classmethod
    def model(cls, nd: float, vd: float, dpgf: float = 0.0) -> Self:
        """A glass known only by its index and Abbe number. A `vd` of 0 means no dispersion."""
        check_number("a model glass's index", nd, 1, 5)
        if vd:
            check_number("a model glass's Abbe number", vd, 5, 1e6)
        check_number("a model glass's dPgF", dpgf, -0.5, 0.5)
        range_um = _MODEL_RANGE_UM if vd else (0, np.inf)
        return cls(f"{nd:.5g}/{vd:.4g}", "model", (float(nd), float(vd), float(dpgf)), range_um)

    def index(self, wavelength_um: float) -> float:
        """The refractive index, if the data reach that wavelength."""
        shortest, longest = self.range_um
        if not shortest <= wavelength_um <= longest:
            raise InputError(
                f"glass {self.name} is known from {shortest:g} to {longest:g} um, not at "
                f"{wavelength_um:g} um; name a catalogue glass that is, or give one with --glass"
            )
        if self.formula == "model":
            return _model_index(wavelength_um, *self.coefficients)
        constant, squared = self.coefficients[0], wavelength_um**2
        first, second = np.reshape(self.coefficients[1:], (-1, 2)).T
        with np.errstate(all="ignore"):
            if self.formula == "sellmeier":
                index = np.sqrt(1 + constant + np.sum(first * squared / (squared - second)))
            else:
                series = constant + np.sum(first * wavelength_um**second)
                index = series if self.formula == "series" else np.sqrt(series)
        return check_number(f"the index of glass {self.name}", float(index), 0.99, 7)


def _model_index(wavelength_um: float, nd: float, vd: float, dpgf: float) -> float:
    """Conrady's formula through nd, Vd and the partial dispersion of a normal glass."""
    if not vd:
        return nd
    spread, partial = (nd - 1) / vd, 0.6438 - 0.001682 * vd + dpgf
    g, f, d, c = np.array([[G_LINE], [F_LINE], [D_LINE], [C_LINE]]) ** _CONRADY_POWERS
    factors = np.linalg.solve([d, f - c, g - f], [nd, spread, partial * spread])
    return float(factors @ wavelength_um**_CONRADY_POWERS)
