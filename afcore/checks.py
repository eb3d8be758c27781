"""Checks on users' values, with messages that name the value."""

import difflib
import math
from collections.abc import Mapping
from enum import StrEnum
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any, TypeVar

from afcore.errors import InputError

Choice = TypeVar("Choice", bound=StrEnum)


def check_number(name: str, value: Any, least: float = -1e12, most: float = 1e12) -> float:
    """`value` as a float, if it is a finite number from `least` to `most`."""
    number: Any = value
    is_number = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    if not (is_number and abs(number) < math.inf):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if not least <= number <= most:
        raise InputError(f"{name} must be from {least:g} to {most:g}, not {value}")
    return float(value)


def clamp_number(name: str, value: Any, limits: tuple[float, float]) -> float:
    """`value`, if it is a finite number, brought within `limits`."""
    return min(max(check_number(name, value), limits[0]), limits[1])


def check_count(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return int(check_number(name, value, least, most))


def check_pair_of_numbers(name: str, value: Any) -> tuple[float, float]:
    """`value` as two floats."""
    try:
        first, second = value
    except (TypeError, ValueError):
        raise InputError(f"{name} must be two numbers, not {value!r}") from None
    return check_number(name, first), check_number(name, second)


def check_range(name: str, value: Any) -> tuple[float, float]:
    """`value` as two floats, the smaller first."""
    low, high = check_pair_of_numbers(name, value)
    if not low < high:
        raise InputError(f"{name} must run from low to high, not from {low:g} to {high:g}")
    return low, high


def check_choice(name: str, value: Any, choices: type[Choice]) -> Choice:
    """`value` as a member of `choices`."""
    try:
        return choices(value)
    except ValueError:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}") from None


def check_version(kind: str, version: object, known: int) -> None:
    """Refuse a version of a stored format other than the one that this release reads."""
    if version != known:
        advice = "write it without quotes" if version == str(known) else "upgrade afcore"
        raise InputError(f"{kind} version {version!r} is not one this afcore reads; {advice}")


def check_keys(table: object, known: list[str], where: str = "") -> None:
    """Refuse a table with a key that is not in `known`, and suggest the likely spelling."""
    if not isinstance(table, Mapping):
        raise InputError(f"{where.rstrip('.')} must be a table, not {table!r}")
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"; did you mean '{where}{close[0]}'?" if close else ""
            raise InputError(f"unknown key '{where}{key}'{hint}")


def check_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse, and say what to install, unless these modules of an optional extra are there."""
    if not all(find_spec(module) for module in modules):
        needed = " and ".join(modules)
        raise InputError(f'{purpose} needs {needed}: pip install ".[{extra}]" in the checkout')


def check_text(name: str, value: object) -> str:
    """Text that can be stored. Bytes of another encoding on a command line cannot."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}")
    if value != value.encode(errors="replace").decode():
        raise InputError(f"{name}, {value!a}, is not valid UTF-8")
    return value
