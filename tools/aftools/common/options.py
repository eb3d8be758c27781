"""Reading the values of options, and printing results."""

import json
import math
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from afcore.errors import InputError

if TYPE_CHECKING:
    from afcore.profile import CameraProfile
    from afcore.window import Window


_LEAST_SEARCH_PX = 16
_GAIN_MARGIN = 1.3


def profile_with(
    choice: str | None, base: "CameraProfile | None" = None, **changes: Any
) -> "CameraProfile":
    """The chosen profile over `base`, with each change that is not None."""
    from afdrivers.profiles import find_profile

    given = {name: value for name, value in changes.items() if value is not None}
    return replace(find_profile(choice, base), **given)


def parse_window(text: str | None) -> "Window | None":
    """A window from `x,y,width,height`."""
    from afcore.window import Window

    shares: Any = re.split(r"[\s,]+", text.strip()) if text is not None else None
    return None if shares is None else Window.checked(shares)


def parse_aim(texts: list[str] | None, pull_s: float, track: bool) -> dict[str, Any]:
    """`Autofocus`'s arguments from `--window`, `--pull` and `--track`."""
    from afcore.control.settings import Settings

    windows: Any = [re.split(r"[\s,]+", text.strip()) for text in texts or ()]
    for shares in windows:
        with suppress(ValueError):  # the check below names it
            shares[:] = map(float, shares)
    checked = Settings(windows=windows, pull_s=pull_s, track=track)
    return {name: getattr(checked, name) for name in ("window", "windows", "pull_s", "track")}


def parse_size(name: str, text: str) -> tuple[int, int]:
    """Two whole numbers from `12x16`."""
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[x\u00d7, ]\s*(\d{1,9})\s*", text.lower())):
        raise InputError(f"{name} must be two whole numbers with an x between, not {text!r}")
    return int(match[1]), int(match[2])


def search_px_for(profile: "CameraProfile") -> int:
    """A search range that covers the lens's whole travel."""
    far, near = profile.lens_range
    reach = _GAIN_MARGIN * abs(profile.disparity_per_dioptre or 0) * (near - far)
    return max(_LEAST_SEARCH_PX, math.ceil(reach + abs(profile.disparity_offset)))


def print_notes(notes: Iterable[str]) -> None:
    """Tell the user, on standard error."""
    for note in notes:
        print(f"afcore: {note}", file=sys.stderr)


def print_json(result: object) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))


class Outcome(NamedTuple):
    """A command's result, for programs and for people."""

    summary: dict[str, Any]
    lines: list[str]
