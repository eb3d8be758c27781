"""Finding a glass by its exact name: in what the user supplies, or in optiland's database."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from afcore.errors import InputError
from afsim.lenses.glass import D_LINE, Formula, Glass
from afsim.lenses.text import number, numbers, read_lines
from afsim.lenses.tracer import optiland_folder

_SAME_INDEX = 1e-4
_ZEMAX_NAMES = {  # Materials that the database files under their formula and author.
    "F_SILICA": "main/SiO2/Malitson.yml",
    "SILICA": "main/SiO2/Malitson.yml",
    "CAF2": "main/CaF2/Malitson.yml",
}
_DATABASE_FORMULAS: dict[str, Formula] = {
    "formula 1": "sellmeier",
    "formula 2": "sellmeier",
    "formula 3": "squared series",
    "formula 5": "series",
}
_AGF_SERIES = {  # The powers of the wavelength, by the number that a catalogue gives its formula.
    1: (2, -2, -4, -6, -8),
    5: (-1, -3.5),
    10: (2, -2, -4, -6, -8, -10, -12),
    12: (2, -2, -4, -6, -8, 4, 6),
    13: (2, 4, -2, -4, -6, -8, -10, -12),
}
_AGF_SELLMEIER_TERMS = {2: 3, 6: 4, 11: 5}


def supplied_glasses(entries: Iterable[str]) -> dict[str, Glass]:
    """Glasses by name, from entries like `SF53=1.7283,28.7`, `BK7=N-BK7` or `maker.agf`."""
    glasses: dict[str, Glass] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if entry.lower().endswith(".agf"):
            glasses |= _read_agf(Path(entry))
        elif not (name and equals and value):
            raise InputError(f"a glass is NAME=ND,VD or NAME=OTHER or a .agf file, not {entry!r}")
        elif "," in value:
            values = numbers([name, *value.split(",")])
            if len(values) > 3:
                raise InputError(f"a glass is NAME=ND,VD with decimal points, not {entry!r}")
            glasses[name.upper()] = Glass.model(*values)
        else:
            glasses[name.upper()] = find_glasses([value.upper()], (), glasses)[value.upper()]
    return glasses


def find_glasses(
    names: Iterable[str], catalogues: Sequence[str], supplied: Mapping[str, Glass]
) -> dict[str, Glass]:
    """The glass of each name. A near miss is another glass, so it is refused like any other."""
    known = {name.upper(): glass for name, glass in supplied.items()}
    found = {name: known.get(name) or _from_database(name, catalogues) for name in names}
    if missing := [name for name, glass in found.items() if glass is None]:
        raise InputError(
            f"unknown glass {', '.join(missing)}; supply each with --glass {missing[0]}=ND,VD "
            f"(index and Abbe number), --glass {missing[0]}=OTHER or --glass CATALOGUE.agf"
        )
    return {name: glass for name, glass in found.items() if glass}


def _from_database(name: str, catalogues: Sequence[str]) -> Glass | None:
    """Makers share names such as F2, so the lens's own catalogues come first, in their order."""
    files = _database_files().get(name, [])
    glasses = [glass for file in files if (glass := _database_glass(name, file))]
    for catalogue in catalogues:
        for glass in glasses:
            if catalogue.startswith(glass.catalogue):
                return glass
    indices = [glass.index(D_LINE) for glass in glasses] if len(glasses) > 1 else [0]
    if max(indices) - min(indices) > _SAME_INDEX:
        makers = " and ".join(glass.catalogue for glass in glasses)
        raise InputError(
            f"glass {name} differs between {makers}, and the lens lists none of them; "
            f"supply it with --glass {name}=ND,VD or --glass CATALOGUE.agf"
        )
    return glasses[0] if glasses else None


@cache
def _database_files() -> dict[str, list[Path]]:
    folder = optiland_folder() / "database" / "data-nk"
    files = {name: [folder / file] for name, file in _ZEMAX_NAMES.items()}
    for file in sorted(folder.glob("glass/*/*.yml")):
        files.setdefault(file.stem.upper(), []).append(file)
    return files


def _database_glass(name: str, file: Path) -> Glass | None:
    import yaml

    data: dict[str, Any] = yaml.safe_load(file.read_text(encoding="utf-8"))["DATA"][0]
    if data["type"] not in _DATABASE_FORMULAS:
        return None
    values = [float(word) for word in str(data["coefficients"]).split()]
    if data["type"] == "formula 1":
        values[2::2] = [resonance**2 for resonance in values[2::2]]
    shortest, longest = map(float, data["wavelength_range"].split())
    maker = "MISC" if name in _ZEMAX_NAMES else file.parent.name.upper()
    return Glass(name, _DATABASE_FORMULAS[data["type"]], tuple(values), (shortest, longest), maker)


def _read_agf(path: Path) -> dict[str, Glass]:
    """A Zemax catalogue. Glasses in its rarer formulas are left out, and so stay unknown."""
    records: list[dict[str, list[str]]] = []
    for line in read_lines(path):
        if line[0] == "NM":
            records.append({})
        if records:
            records[-1][line[0]] = line
    try:
        glasses = [_agf_glass(record, path.stem.upper()) for record in records]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not any(glasses):
        raise InputError(f"{path} holds no glass that can be read")
    return {glass.name: glass for glass in glasses if glass}


def _agf_glass(record: dict[str, list[str]], catalogue: str) -> Glass | None:
    kind = number(record["NM"], 2)
    if "CD" not in record or "LD" not in record:
        return None
    values = numbers(record["CD"]) + [0.0] * 10
    formula: Formula = "sellmeier"
    if kind in _AGF_SELLMEIER_TERMS:
        coefficients = (0.0, *values[: 2 * _AGF_SELLMEIER_TERMS[int(kind)]])
    elif kind in _AGF_SERIES:
        formula = "series" if kind == 5 else "squared series"
        pairs = zip(values[1:], _AGF_SERIES[int(kind)], strict=False)
        coefficients = (values[0], *(value for pair in pairs for value in pair))
    else:
        return None
    range_um = (number(record["LD"], 1), number(record["LD"], 2))
    return Glass(record["NM"][1].upper(), formula, coefficients, range_um, catalogue)
