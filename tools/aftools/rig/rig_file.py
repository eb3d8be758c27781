"""Reading a rig file."""

from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from afcore.checks import check_keys, check_version
from afcore.errors import InputError
from afcore.io.atomic import PathLike
from afcore.io.profiles import read_toml
from afdrivers.profiles import find_profile
from aftools.rig.settings import Rig

FORMAT_VERSION = 1
_SIM_RIG = Path(__file__).with_name("sim.toml")
_KINDS = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}


def read_rig(source: PathLike) -> Rig:
    """Read a TOML rig file, or the simulated bench if `source` is `sim`."""
    path = _SIM_RIG if source == "sim" else Path(source)
    table = read_toml(path)
    try:
        check_version("rig", table.pop("version", FORMAT_VERSION), FORMAT_VERSION)
        rig: Rig = _build(Rig, table, "")
        if (profile := rig.camera.profile) and not Path(profile).suffix:
            find_profile(profile)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    if profile and Path(profile).suffix:
        rig = replace(rig, camera=replace(rig.camera, profile=str(path.parent / profile)))
    tests = replace(rig.tests, pytest=tuple(str(path.parent / each) for each in rig.tests.pytest))
    return replace(rig, tests=tests, path=path, name=rig.name or path.stem)


def _build(settings: Any, table: Any, prefix: str) -> Any:
    keys = {each.name: each for each in fields(settings) if each.metadata.get("is_key", True)}
    check_keys(table, list(keys), prefix)
    for name, key in keys.items():
        if name not in table and key.default is MISSING and key.default_factory is MISSING:
            raise InputError(f"{prefix}{name} is missing")
    return settings(**{name: _value(keys[name].type, table[name], prefix + name) for name in table})


def _value(kind: Any, value: Any, name: str) -> Any:
    if get_origin(kind) is UnionType:
        (kind,) = (choice for choice in get_args(kind) if choice is not NoneType)
    members = get_args(kind)
    if is_dataclass(kind):
        return _build(kind, value, f"{name}.")
    if get_origin(kind) is Literal:
        for choice in members:
            if str(choice).lower() == str(value).lower():
                return choice
        raise InputError(f"{name} must be one of {', '.join(map(str, members))}, not {value!r}")
    if get_origin(kind) is dict:
        if not isinstance(value, dict):
            raise InputError(f"{name} must be a table, not {value!r}")
        return {key: _value(members[1], item, f"{name}.{key}") for key, item in value.items()}
    if get_origin(kind) is tuple:
        if not isinstance(value, list):
            raise InputError(f"{name} must be a list, not {value!r}")
        if members[-1] is not ... and len(value) != len(members):
            raise InputError(f"{name} must hold {len(members)} values, not {len(value)}")
        return tuple(_value(members[0], item, name) for item in value)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise InputError(f"{name} must be {_KINDS[kind]}, not {value!r}")
    return value
