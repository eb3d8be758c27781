"""Reading a Zemax .zmx file into the lens that Zemax would trace, or refusing it by name."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest
from typing import Any, get_args

from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afsim.lenses.glass import Glass
from afsim.lenses.prescription import MAX_SURFACES, FieldType, Prescription, Surface
from afsim.lenses.text import number, numbers, read_lines
from afsim.lenses.zmx_surfaces import Block, check_understood, find, read_glasses, read_surface

FIELD_TYPES: tuple[FieldType, ...] = get_args(FieldType)
"""In the order in which Zemax numbers them."""

_UNITS_MM = {"MM": 1.0, "CM": 10.0, "IN": 25.4, "INCH": 25.4, "M": 1000.0, "METER": 1000.0}
_INFINITE = 1e10
_LAST_TABLES = ("TOL", "MNUM")
_VIGNETTING_FACTORS = ("VDXN", "VDYN", "VCXN", "VCYN", "ZVDX", "ZVDY", "ZVCX", "ZVCY")


def read_zmx(path: PathLike, glasses: Mapping[str, Glass] | None = None) -> Prescription:
    """The lens in a local file. `glasses` come before the catalogues; see `supplied_glasses`."""
    lines = read_lines(path)
    with _blaming(path):
        header, blocks = _split(lines)
        _check_system(lines)
        unit = "".join((find(header, "UNIT") or ["UNIT", "MM"])[1:2]).upper()
        if unit not in _UNITS_MM:
            raise InputError(f"the unit {unit!r} is not one of {', '.join(_UNITS_MM)}")
        mm = _UNITS_MM[unit]
        stops = [n for n, block in enumerate(blocks) if find(block, "STOP")]
        if len(stops) != 1 or not 0 < stops[0] < len(blocks) - 1:
            raise InputError("exactly one surface between object and image must be the STOP")
        distance = number(find(blocks[0], "DISZ") or ["DISZ"])
        lens = Prescription(
            surfaces=_surfaces(header, blocks, mm, glasses or {}),
            stop=stops[0] - 1,
            f_number=1.0,
            object_mm=math.inf if abs(distance) * mm >= _INFINITE else distance * mm,
            name=" ".join((find(header, "NAME") or [])[1:]),
            **_fields(header, mm),
            **_wavelengths(header),
        )
        return replace(lens, f_number=_f_number(lens, header, blocks[stops[0]], mm))


@contextmanager
def _blaming(where: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _split(lines: Block) -> tuple[Block, list[Block]]:
    blocks: list[Block] = [[]]
    for line in lines:
        if line[0] != "SURF":
            blocks[-1].append(line)
        elif number(line) == len(blocks) - 1 <= MAX_SURFACES + 1:
            blocks.append([])
        else:
            raise InputError(f"surfaces must be numbered in order from 0, up to {MAX_SURFACES}")
    if len(blocks) < 4:
        raise InputError("it is not the .zmx text of a lens with an object, surfaces and an image")
    return blocks[0], blocks[1:]


def _check_system(lines: Block) -> None:
    if (mode := find(lines, "MODE")) and "".join(mode[1:2]).upper() != "SEQ":
        raise InputError(f"{' '.join(mode)[:20]} is not supported; only sequential lenses are")
    if number(find(lines, "MNUM") or [], 1, 1) > 1:
        raise InputError("it has several configurations (MNUM); delete all but one in Zemax")
    kinds = find(lines, "FTYP") or []
    if number(kinds, 2, 0) or number(kinds, 7, 0):
        raise InputError("a telecentric object space or afocal image space (FTYP) is not supported")
    air = find(lines, "ENVD") or []
    usual = abs(number(air, 1, 20) - 20) <= 5 and abs(number(air, 2, 1) - 1) <= 0.05
    if number(air, 3, 1) and not usual:
        raise InputError("glasses are known only at about 20 C and 1 atmosphere, not at its ENVD")


def _surfaces(
    header: Block, blocks: list[Block], mm: float, supplied: Mapping[str, Glass]
) -> tuple[Surface, ...]:
    for n, block in enumerate(blocks):
        with _blaming(f"surface {n}"):
            check_understood(block, last=block is blocks[-1])
    catalogues = [word.upper() for line in header if line[0] == "GCAT" for word in line[1:]]
    glasses = read_glasses(blocks, catalogues, supplied)
    if glasses[0] or number(find(blocks[0], "CURV") or [], 1, 0):
        raise InputError("surface 0: the object must be flat and in air")
    # Vignetting factors stand for apertures. Where there are none, the surfaces' rims are those.
    vignetted = any(any(numbers(line)) for line in header if line[0] in _VIGNETTING_FACTORS)
    has_apertures = any(find(block, key) for block in blocks for key in ("FLAP", "CLAP"))
    surfaces = []
    for n, block in enumerate(blocks[1:], 1):
        with _blaming(f"surface {n}"):
            rim_stops = vignetted and not has_apertures and not find(block, "STOP")
            surfaces.append(read_surface(block, glasses[n], mm, rim_stops=rim_stops))
    *lens, image = surfaces
    if image.curvature or any(image.aspheres):
        raise InputError(f"surface {len(surfaces)}: the image is curved, or the file is cut short")
    ends_whole = any(find(blocks[-1], keyword) for keyword in _LAST_TABLES)
    if (image.thickness_mm or image.glass not in (None, lens[-1].glass)) and not ends_whole:
        raise InputError(f"surface {len(surfaces)} is not an image surface; is the file cut short?")
    return tuple(lens)


def _fields(header: Block, mm: float) -> dict[str, Any]:
    kinds = find(header, "FTYP") or []
    if number(kinds, 1, 0) not in range(len(FIELD_TYPES)):
        raise InputError(f"field type {kinds[1]} (FTYP) is not one of: {', '.join(FIELD_TYPES)}")
    kind = FIELD_TYPES[int(number(kinds, 1, 0))]
    xs, ys = (numbers(find(header, f"{a}FLN") or find(header, f"{a}FLD") or []) for a in "XY")
    points = list(zip_longest(xs, ys, fillvalue=0.0)) or [(0.0, 0.0)]
    points = points[: _count(kinds, 3, len(points), "fields")]
    if kind != "angle":
        return {"field_type": kind, "fields": tuple(math.hypot(*point) * mm for point in points)}
    return {"fields": tuple(_off_axis_deg(x, y) for x, y in points)}


def _off_axis_deg(x: float, y: float) -> float:
    if not (x and y):
        return abs(x + y)
    tangents = (math.tan(math.radians(check_number("a field", a, -90, 90))) for a in (x, y))
    return math.degrees(math.atan(math.hypot(*tangents)))


def _wavelengths(header: Block) -> dict[str, Any]:
    listed = {number(line): line for line in header if line[0] == "WAVM"}
    rows = [(number(listed[n], 2), number(listed[n], 3, 1)) for n in sorted(listed)]
    if not rows:
        lengths = numbers(find(header, "WAVL") or find(header, "WAVN") or [])
        weights = numbers(find(header, "WWGT") or find(header, "WWGN") or [])
        rows = list(zip_longest(lengths, weights[: len(lengths)], fillvalue=1.0))
    if not rows:
        raise InputError("it lists no wavelength (WAVM)")
    rows = rows[: _count(find(header, "FTYP") or [], 4, len(rows), "wavelengths")]
    primary = round(check_number("PWAV", number(find(header, "PWAV") or [], 1, 1), 1, len(rows)))
    return {
        "wavelengths_um": tuple(row[0] for row in rows),
        "wavelength_weights": tuple(row[1] for row in rows),
        "primary": primary - 1,
    }


def _count(kinds: list[str], place: int, listed: int, what: str) -> int:
    """How many of the listed values are in use."""
    count = round(check_number("FTYP", number(kinds, place, listed)))
    return check_count(f"the number of {what} in FTYP", count, 1, listed)


def _f_number(lens: Prescription, header: Block, stop: Block, mm: float) -> float:
    """Each of Zemax's aperture types, as focal length over entrance pupil diameter."""
    stated = [line for line in header if line[0] in ("FNUM", "ENPD", "OBNA", "FLOA")]
    if len(stated) != 1:
        raise InputError("it must state one aperture: FNUM, ENPD, OBNA or FLOA")
    line = stated[0]
    size = (find(stop, "DIAM") or ["DIAM"]) if line[0] == "FLOA" else line
    value, variant = check_number(f"the aperture {size[0]}", number(size), 1e-9), number(line, 2, 0)
    if line[0] == "FNUM" and not variant:
        return value
    if line[0] == "FNUM":  # paraxial working F-number
        radius_mm = 1 / (2 * value * abs(lens.marginal_ray(lens.dioptres)[1]))
    elif line[0] == "ENPD":
        radius_mm = value * mm / 2
    elif line[0] == "FLOA":
        radius_mm = value * mm / abs(lens.marginal_ray(lens.dioptres, lens.stop)[0])
    elif not lens.dioptres:
        raise InputError(
            "the aperture is an object-space angle (OBNA), with the object at infinity"
        )
    else:
        angle = math.radians(value) if variant else math.asin(check_number("OBNA", value, 0, 1))
        radius_mm = math.tan(angle) * 1000 / lens.dioptres
    return lens.efl_mm / (2 * radius_mm)
