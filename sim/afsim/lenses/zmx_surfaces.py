"""The SURF blocks of a .zmx file. What may change a ray, and is not understood, is refused."""

from collections.abc import Mapping, Sequence

from afcore.checks import check_count, check_number
from afcore.errors import InputError
from afsim.lenses.catalogues import find_glasses
from afsim.lenses.glass import Glass
from afsim.lenses.prescription import LONGEST_MM, MAX_ASPHERE_TERMS, Surface
from afsim.lenses.text import number

Block = list[list[str]]

MODEL_GLASS = "___BLANK"

_TYPES = ("STANDARD", "EVENASPH", "XASPHERE")
_READ = "TYPE STOP CURV DISZ CONI PARM XDAT GLAS DIAM FLAP CLAP"
_ONCE = ("TYPE", "CURV", "DISZ", "CONI", "GLAS")
# Drawing, notes, coatings, and solves and variables, whose results are in the file as numbers.
_HARMLESS = (
    "COMM FIMP HIDE MIRR SLAB SSID LUID POPS MEMA OEMA CHZN COAT TCED TCEX BLNK "
    "MAZH CHZH EDGE PZUP PKUP PPAR PCON VCON VDSZ VPAR TPOS TCOM OPDZ TOLE"
)
_KNOWN = frozenset(f"{_READ} {_HARMLESS}".split())
_MEANINGS = {
    "COORDBRK": "a coordinate break",
    "SCBD": "a tilt or decentre",
    "OBDC": "a decentred aperture",
    **dict.fromkeys(("SQAP", "ELAP", "USAP", "UDAD"), "an aperture that is not round"),
    **dict.fromkeys(("OBSC", "SQOB", "ELOB", "USOB", "SPID"), "an obscuration"),
}
_MODEL, _PICKUP, _OFFSET = 1, 2, 4
_INSTEAD = "replace it in Zemax by a centred Standard, Even Asphere or Extended Asphere surface"


def find(block: Block, keyword: str) -> list[str] | None:
    """The first line with that keyword."""
    return next((line for line in block if line[0] == keyword), None)


def check_understood(block: Block, *, last: bool) -> None:
    """Refuse a type or keyword that is not supported. The last block runs on into other tables."""
    kind = "".join((find(block, "TYPE") or ["TYPE", "STANDARD"])[1:2]).upper()
    strange = [] if kind in _TYPES else [kind or "TYPE"]
    strange += [
        line[0] for line in block if line[0] in _MEANINGS or not (last or line[0] in _KNOWN)
    ]
    if strange:
        meaning = f" ({_MEANINGS[strange[0]]})" if strange[0] in _MEANINGS else ""
        raise InputError(f"{strange[0][:20]}{meaning} is not supported; {_INSTEAD}")
    for keyword in _ONCE:
        if len({tuple(line) for line in block if line[0] == keyword}) > 1:
            raise InputError(f"it has two different {keyword} lines; delete one")
    if "".join((find(block, "GLAS") or [])[1:2]).upper() == "MIRROR":
        raise InputError("a MIRROR is not supported; unfold the path in Zemax")


def read_glasses(
    blocks: Sequence[Block], catalogues: Sequence[str], supplied: Mapping[str, Glass]
) -> list[Glass | None]:
    """The glass behind each surface.

    A catalogue glass's line also holds an index and an Abbe number, but they may be left over from
    another glass, so they never stand in for one that cannot be found.
    """
    lines: list[list[str] | None] = []
    for block in blocks:
        line = find(block, "GLAS")
        if line and number(line, 2, 0) == _PICKUP and 0 <= number(line, 3) < len(lines):
            line = lines[int(number(line, 3))]
        if line and number(line, 2, 0) == _OFFSET:
            raise InputError(f"glass {line[1]} has an offset solve; make it a model glass")
        lines.append(line if line and len(line) > 1 else None)
    stated = {line[1].upper(): number(line, 4, 0) for line in lines if line and not _is_model(line)}
    named = find_glasses(stated, catalogues, supplied)

    def glass(line: list[str]) -> Glass:
        if _is_model(line):
            return Glass.model(number(line, 4), number(line, 5), number(line, 6, 0))
        return named[line[1].upper()]

    return [glass(line) if line else None for line in lines]


def read_surface(block: Block, glass: Glass | None, mm: float, *, rim_stops: bool) -> Surface:
    """One surface, from lengths of `mm` millimetres. With `rim_stops`, its size is an aperture."""
    curvature, thickness = find(block, "CURV"), find(block, "DISZ")
    if not (curvature and thickness):
        raise InputError(f"it has no {'DISZ' if curvature else 'CURV'}; is the file cut short?")
    radius = number(find(block, "DIAM") or [], 1, 0) if rim_stops or find(block, "FLAP") else 0
    if circular := find(block, "CLAP"):
        if number(circular, 1):
            raise InputError(f"CLAP with a hole (an obscuration) is not supported; {_INSTEAD}")
        radius = number(circular, 2)
    return Surface(
        curvature=number(curvature) / mm,
        thickness_mm=number(thickness) * mm,
        glass=glass,
        conic=number(find(block, "CONI") or [], 1, 0),
        aspheres=tuple(term / mm ** (2 * n + 1) for n, term in enumerate(_aspheres(block))),
        aperture_mm=radius * mm if 0 < radius * mm < LONGEST_MM else None,
    )


def _is_model(line: list[str]) -> bool:
    return line[1].upper() == MODEL_GLASS or number(line, 2, 0) == _MODEL


def _aspheres(block: Block) -> list[float]:
    kind = (find(block, "TYPE") or ["TYPE", "STANDARD"])[1].upper()
    if kind == "STANDARD":
        return []
    keyword = "PARM" if kind == "EVENASPH" else "XDAT"
    values = {number(line): number(line, 2) for line in block if line[0] == keyword}
    if kind == "EVENASPH":
        last = check_number("the last PARM", max(values, default=0), 0, MAX_ASPHERE_TERMS)
        return [values.get(n + 1, 0.0) for n in range(int(last))]
    terms = round(check_number("XDAT 1", values.get(1, 0)))
    check_count("the number of aspheric terms", terms, 0, MAX_ASPHERE_TERMS)
    unit = check_number("the normalising radius", values.get(2, 0), 1e-4, 1e4) if terms else 1
    return [values.get(n + 3, 0.0) / unit ** (2 * n + 2) for n in range(terms)]
