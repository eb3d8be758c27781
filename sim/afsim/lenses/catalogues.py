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
_OTHER_NAMES = {  # What the database files under another name.
    "BK7": "glass/schott/N-BK7.yml",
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
    """Glasses from entries like `SF53=1.7283,28.7`, `SK16=N-SK16`, `F2=HOYA:F2` or `maker.agf`."""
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
            maker, _, other = value.upper().rpartition(":")
            choices = [glass for glass in namesakes(other) if maker in ("", glass.catalogue)]
            if len(choices) != 1:
                hint = " or ".join(f"{glass.catalogue}:{other}" for glass in namesakes(other))
                raise InputError(f"--glass {entry}: give {hint or 'a known glass, or ND,VD'}")
            glasses[name.upper()] = choices[0]
    return glasses


def find_glasses(
    stated: Mapping[str, float], catalogues: Sequence[str], supplied: Mapping[str, Glass]
) -> dict[str, Glass]:
    """The glass of each name in `stated`, which gives the index that the lens's file has for it."""
    known = {name.upper(): glass for name, glass in supplied.items()}
    found = {n: known.get(n) or database_glass(n, catalogues, nd) for n, nd in stated.items()}
    if missing := [name for name, glass in found.items() if glass is None]:
        name = missing[0]
        others = [f"{glass.catalogue}:{name}" for glass in namesakes(name)]
        raise InputError(
            f"unknown glass {', '.join(missing)}; supply each as in --glass {name}=ND,VD (index "
            f"and Abbe number), --glass {name}={'|'.join(others) or 'OTHER'} or --glass FILE.agf"
        )
    return {name: glass for name, glass in found.items() if glass}


def database_glass(name: str, catalogues: Sequence[str], stated_index: float = 0) -> Glass | None:
    """The glass of exactly that name in the first of `catalogues` that has one.

    Makers give names such as BK10 to quite different glasses. So another maker's is taken only if
    its name has a maker's prefix, or its index is the stated one.
    """
    glasses = namesakes(name)
    listed = [glass for maker in catalogues for glass in glasses if glass.catalogue == maker]
    if not listed and len(glasses) == 1 and ("-" in name or name in _OTHER_NAMES):
        return glasses[0]
    visible = [glass for glass in glasses if glass.range_um[0] <= D_LINE]
    alike = [glass for glass in visible if abs(glass.index(D_LINE) - stated_index) < _SAME_INDEX]
    return next(iter(listed + alike), None)


@cache
def namesakes(name: str) -> list[Glass]:
    """Every maker's glass of that name."""
    return [glass for file in _database_files().get(name, []) if (glass := _read_entry(name, file))]


@cache
def _database_files() -> dict[str, list[Path]]:
    folder = optiland_folder() / "database" / "data-nk"
    files = {name: [folder / file] for name, file in _OTHER_NAMES.items()}
    for file in sorted(folder.glob("glass/*/*.yml")):
        files.setdefault(file.stem.upper(), []).append(file)
    return files


def _read_entry(name: str, file: Path) -> Glass | None:
    import yaml

    data: dict[str, Any] = yaml.safe_load(file.read_text(encoding="utf-8"))["DATA"][0]
    if data["type"] not in _DATABASE_FORMULAS:
        return None
    values = [float(word) for word in str(data["coefficients"]).split()]
    if data["type"] == "formula 1":
        values[2::2] = [resonance**2 for resonance in values[2::2]]
    shortest, longest = map(float, data["wavelength_range"].split())
    maker = file.parent.name.upper() if file.parent.parent.name == "glass" else "MISC"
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
        glasses = [_agf_glass(record, "_".join(path.stem.upper().split())) for record in records]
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
