"""The refractive index of what DOEs are made from."""

import math

from afcore.checks import check_number
from afcore.errors import InputError

# The span in nm over which each fit holds, and its Sellmeier terms (strength, resonance in um).
_MATERIALS = {
    # Malitson 1965
    "fused-silica": (
        (210, 3700),
        ((0.6961663, 0.0684043), (0.4079426, 0.1162414), (0.8974794, 9.896161)),
    ),
    # Schott's data sheet
    "bk7": ((300, 2500), ((1.039612, 0.0774642), (0.231792, 0.1414847), (1.010469, 10.176475))),
    # Sultanova, Kasarova and Nikolov 2009
    "pmma": ((436, 1052), ((1.1819, 0.106363),)),
    "polycarbonate": ((436, 1052), ((1.4182, 0.145959),)),
}


def refractive_index(material: str, wavelength_nm: float) -> float:
    """Of a named material, or the number that `material` spells."""
    name = "-".join(material.lower().replace("_", " ").split())
    if name not in _MATERIALS:
        try:
            return float(material)
        except ValueError:
            known = ", ".join(_MATERIALS)
            raise InputError(
                f"give a refractive index or one of {known}, not {material!r}"
            ) from None
    span, terms = _MATERIALS[name]
    um = check_number(f"the wavelength in nm for {name}", wavelength_nm, *span) / 1000
    return math.sqrt(
        1 + sum(strength / (1 - (resonance / um) ** 2) for strength, resonance in terms)
    )
