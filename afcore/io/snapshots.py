"""Trees of dataclasses as JSON values and arrays, and back, bit for bit.

Reading is led by type annotations, so a file can never name a class to build or code to run.
"""

import math
from collections import deque
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from afcore.errors import InputError

Arrays = list[NDArray[Any]]
_NON_FINITE = ("nan", "inf", "-inf")


class SnapshotMismatchError(InputError):
    """Stored data that does not fit today's classes."""


def to_plain(value: Any, arrays: Arrays, *, exact: bool = False) -> Any:
    """`value` as JSON data. A copy of each array is appended to `arrays` and cited by number.

    `exact` also keeps the types of numpy scalars, which decide the precision of later arithmetic.
    """
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, np.generic):
        item = to_plain(value.item(), arrays)
        return {"$scalar": value.dtype.name, "value": item} if exact else item
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(np.array(value, order="C"))
        return {"$array": len(arrays) - 1}
    if isinstance(value, tuple | list | deque):
        return [to_plain(item, arrays, exact=exact) for item in value]
    if is_dataclass(value):
        members = {
            name: to_plain(getattr(value, name), arrays, exact=exact)
            for name in _field_types(type(value))  # type: ignore[arg-type]
        }
        return {"$type": type(value).__name__, **members} if exact else members
    raise TypeError(f"cannot store a {type(value).__name__}")


def from_plain(data: Any, annotation: Any, arrays: Arrays) -> Any:
    """The value of type `annotation` that `to_plain` stored. Raises `SnapshotMismatchError`."""
    kind, members = get_origin(annotation) or annotation, get_args(annotation)
    try:
        if kind in (Union, UnionType):
            return _first_that_fits(data, members, arrays)
        if kind is Literal:
            return members[members.index(data)]
        if kind is np.ndarray:
            return arrays[data["$array"]]
        if is_dataclass(kind):
            return _dataclass(data, kind, arrays)
        if isinstance(kind, type) and issubclass(kind, Enum):
            return kind(data)
        if isinstance(data, list):
            return _sequence(data, kind, members, arrays)
        return _scalar(data, kind)
    except SnapshotMismatchError:
        raise
    except (TypeError, ValueError, LookupError, OverflowError):
        name = getattr(kind, "__name__", kind)
        raise SnapshotMismatchError(f"{str(data)[:40]} is not a {name}") from None


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _first_that_fits(data: Any, annotations: tuple[Any, ...], arrays: Arrays) -> Any:
    errors = []
    for annotation in annotations:
        try:
            return from_plain(data, annotation, arrays)
        except SnapshotMismatchError as error:
            errors.append(error)
    raise errors[0]


def _dataclass(data: Any, kind: Any, arrays: Arrays) -> Any:
    types = _field_types(kind)
    if dict(data).get("$type", kind.__name__) != kind.__name__:
        raise TypeError
    # A field that a later release added starts from its default.
    added = {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(kind)
        if field.name not in data and not field.default is field.default_factory is MISSING
    }
    if changed := (set(data) - {"$type"} | set(added)) ^ set(types):
        raise SnapshotMismatchError(f"{kind.__name__} differs in {', '.join(sorted(changed))}")
    value = object.__new__(kind)  # not by its constructor, which may derive or reset fields
    for name, annotation in types.items():
        member = added[name] if name in added else from_plain(data[name], annotation, arrays)
        object.__setattr__(value, name, member)
    return value


def _sequence(data: list[Any], kind: Any, members: tuple[Any, ...], arrays: Arrays) -> Any:
    if not issubclass(kind, tuple | list):
        raise TypeError
    named = hasattr(kind, "_fields")
    if named:
        members = tuple(get_type_hints(kind).values())
    elif kind is list or members[-1] is Ellipsis:
        members = members[:1] * len(data)
    items = [from_plain(item, member, arrays) for item, member in zip(data, members, strict=True)]
    return kind(*items) if named else kind(items)


def _scalar(data: Any, kind: Any) -> Any:
    if kind in (float, int, bool):
        if isinstance(data, dict) and np.dtype(data["$scalar"]).kind in "buif":
            return np.dtype(data["$scalar"]).type(_scalar(data["value"], float))
        if data in _NON_FINITE:
            return float(data)
        if isinstance(data, int | float):
            return data
    elif kind in (str, NoneType) and isinstance(data, kind):
        return data
    raise TypeError
