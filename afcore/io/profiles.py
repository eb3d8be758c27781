"""Profiles as versioned TOML."""

import base64
import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import tomli_w

from afcore.errors import InputError
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.small_files import read_small_file
from afcore.profile import CameraProfile
from afcore.profile.ray_table import RayTable
from afcore.tuning import Tuning

FORMAT_VERSION = 1
RAY_TABLE_VERSION = 1

_NUMBERS_ON_LINES = re.compile(r"\[\n((?: +[-+.e\d]+,\n)+) *\]")


def read_toml(path: PathLike) -> dict[str, Any]:
    """A TOML file's top table."""
    data = read_small_file(path)
    if not data.strip():
        raise InputError(f"cannot read {path}: it is empty")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as UTF-8 TOML: {error}") from error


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


def profile_to_table(profile: CameraProfile) -> dict[str, Any]:
    """The profile as plain data that TOML and JSON can both hold, less any traced lens."""
    known = {key: value for key, value in asdict(profile).items() if value is not None}
    known.pop("traced", None)
    return {"version": FORMAT_VERSION, **known}


def profile_from_table(
    table: Mapping[str, Any], base: CameraProfile | None = None
) -> CameraProfile:
    """The profile that `table` describes, with keys that it leaves out taken from `base`."""
    base = base or CameraProfile()
    values = dict(table)
    check_version("profile", values.pop("version", FORMAT_VERSION), FORMAT_VERSION)
    check_keys(values, ["version", *(field.name for field in fields(CameraProfile))])
    tuning = values.pop("tuning", {})
    check_keys(tuning, [field.name for field in fields(Tuning)], "tuning.")
    if isinstance(paths := values.get("path_latency_frames"), Mapping):
        values["path_latency_frames"] = {**base.path_latency_frames, **paths}
    if "traced" in values:
        values["traced"] = _ray_table(values["traced"])
    return replace(base, tuning=replace(base.tuning, **tuning), **values)


def read_profile(path: PathLike, base: CameraProfile | None = None) -> CameraProfile:
    """Read a profile, overlaying `base` if given."""
    table = read_toml(path)
    try:
        return profile_from_table(table, base)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_profile(profile: CameraProfile, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a profile atomically, and never over `inputs`.

    Tuning left at its default stays out, to follow later releases. So does an unmeasured key at its
    default, which would otherwise hide the model's own value when the file overlays it.
    """
    table, default = profile_to_table(profile), profile_to_table(CameraProfile())
    table["tuning"] = {
        key: value for key, value in table["tuning"].items() if value != default["tuning"][key]
    }
    kept = {
        key: value
        for key, value in table.items()
        if value not in ({}, (), "")
        and not (key in profile.unmeasured and value == default.get(key))
    }
    if traced := profile.traced:
        rays = base64.b64encode(traced.rays).decode()
        kept["traced"] = {"version": RAY_TABLE_VERSION, **asdict(traced), "rays": rays}
    text = _NUMBERS_ON_LINES.sub(
        lambda row: f"[{' '.join(row[1].split()).rstrip(',')}]", tomli_w.dumps(kept)
    )
    with atomic_path(path, inputs) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _ray_table(table: Any) -> RayTable:
    keys = [field.name for field in fields(RayTable)]
    if isinstance(table, Mapping):
        check_version("traced", table.get("version", RAY_TABLE_VERSION), RAY_TABLE_VERSION)
    check_keys(table, ["version", *keys], "traced.")
    if missing := [key for key in keys if key not in table]:
        raise InputError(f"traced.{missing[0]} is missing")
    try:
        rays = base64.b64decode(table["rays"])
    except (TypeError, ValueError):
        rays = b""
    values: dict[str, Any] = {key: table[key] for key in keys} | {"rays": rays}
    return RayTable(**values)
