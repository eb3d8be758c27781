"""Zemax's text files: lines of a keyword and its values."""

from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.io.small_files import read_small_file


def read_lines(path: PathLike) -> list[list[str]]:
    """The words of each line that has any, with its keyword in capitals."""
    from charset_normalizer import from_bytes

    encodings = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
    match = from_bytes(read_small_file(path), threshold=9, cp_isolation=encodings).best()
    if match is None:
        raise InputError(f"cannot read {path}: it is not text, or it is cut short")
    lines = (line.split() for line in str(match).splitlines())
    return [[words[0].upper(), *words[1:]] for words in lines if words]


def number(line: list[str], place: int = 1, default: float | None = None) -> float:
    """The value at that place in a line, with either decimal mark."""
    if place >= len(line) and default is not None:
        return default
    try:
        return float(line[place].replace(",", "."))
    except (IndexError, ValueError):
        raise InputError(f"value {place} of '{' '.join(line)[:60]}' must be a number") from None


def numbers(line: list[str]) -> list[float]:
    """All of a line's values."""
    return [number(line, place) for place in range(1, len(line))]
