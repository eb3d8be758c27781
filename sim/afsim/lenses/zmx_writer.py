"""Writing a Zemax .zmx file that reads back as the same lens."""

import math
from collections.abc import Iterable, Iterator
from itertools import permutations

from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path
from afsim.lenses.catalogues import database_glass, namesakes
from afsim.lenses.prescription import Prescription, Surface
from afsim.lenses.zmx_reader import FIELD_TYPES
from afsim.lenses.zmx_surfaces import MODEL_GLASS

_EVEN_ASPHERE_TERMS = 8


def write_zmx(lens: Prescription, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a lens atomically, and never over `inputs`. Catalogue glasses go by their names."""
    text = "\ufeff" + "".join(f"{line}\r\n" for line in _lines(lens))
    with atomic_path(path, inputs) as temporary:
        temporary.write_bytes(text.encode("utf-16-le"))


def _lines(lens: Prescription) -> Iterator[str]:
    kind = FIELD_TYPES.index(lens.field_type)
    yield from ("VERS 150514 0 0", "MODE SEQ", f"NAME {' '.join(lens.name.split())}")
    yield from ("UNIT MM X W X CM MR CPMM", f"FNUM {_exact(lens.f_number)} 0")
    yield f"GCAT {' '.join(_catalogues(lens)) or 'SCHOTT'}"
    yield "RAIM 0 2 1 1 0 0 0 0 0"  # real ray aiming, as in our own traces
    yield f"FTYP {kind} 0 {len(lens.fields)} {len(lens.wavelengths_um)} 0 0 0"
    yield "XFLN" + " 0" * len(lens.fields)
    yield f"YFLN {_exact(*lens.fields)}"
    yield "FWGN" + " 1" * len(lens.fields)
    for n, row in enumerate(zip(lens.wavelengths_um, lens.wavelength_weights, strict=True), 1):
        yield f"WAVM {n} {_exact(*row)}"
    yield f"PWAV {lens.primary + 1}"
    distance = "INFINITY" if lens.object_mm == math.inf else _exact(lens.object_mm)
    yield from ("SURF 0", "  TYPE STANDARD", "  CURV 0.0", f"  DISZ {distance}")
    for n, surface in enumerate((*lens.surfaces, Surface())):
        yield f"SURF {n + 1}"
        if n == lens.stop:
            yield "  STOP"
        yield from (f"  {line}" for line in _surface_lines(surface))
    yield "MNUM 1 1"


def _catalogues(lens: Prescription) -> tuple[str, ...]:
    """In an order that finds each glass before any other maker's of the same name."""
    glasses = {s.glass for s in lens.surfaces if s.glass and s.glass.catalogue}
    known = [glass for glass in glasses if glass in namesakes(glass.name)]
    for order in permutations(sorted({glass.catalogue for glass in glasses})):
        if all(database_glass(glass.name, order) == glass for glass in known):
            return order
    raise InputError("the lens has glasses of one name from two makers, which a .zmx cannot tell")


def _surface_lines(surface: Surface) -> Iterator[str]:
    terms, glass = surface.aspheres, surface.glass
    extended = len(terms) > _EVEN_ASPHERE_TERMS
    yield f"TYPE {'XASPHERE' if extended else 'EVENASPH' if terms else 'STANDARD'}"
    yield f'CURV {_exact(surface.curvature)} 0 0 0 0 ""'
    for n, value in enumerate((len(terms), 1, *terms) if extended else terms, 1):
        yield f"{'XDAT' if extended else 'PARM'} {n} {_exact(value)}"
    yield f"DISZ {_exact(surface.thickness_mm)}"
    if glass and glass.formula == "model":
        yield f"GLAS {MODEL_GLASS} 1 0 {_exact(*glass.coefficients)} 0 0 0 0 0"
    elif glass:
        yield f"GLAS {glass.name} 0 0 1.5 40 0 0 0 0 0 0"
    if surface.conic:
        yield f"CONI {_exact(surface.conic)}"
    if surface.aperture_mm:
        yield f'DIAM {_exact(surface.aperture_mm)} 1 0 0 1 ""'
        yield f"FLAP 0 {_exact(surface.aperture_mm)} 0"


def _exact(*values: float) -> str:
    return " ".join(repr(float(value)) for value in values)
