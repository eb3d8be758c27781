"""The lens position that a picture or a camera's log carries."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_EXIF_INFINITY_M = 0xFFFFFFFF


def plain_key(key: object) -> str:
    """A key or column title without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(key).casefold())


def describe_position(lens_position: float) -> str:
    """The picture description that `declared_position` reads back."""
    return json.dumps({"lens_position": lens_position})


def position_in_tags(tags: Mapping[Any, Any]) -> float | None:
    """The value of `lens_position`, or of libcamera's `LensPosition`, among other tags."""
    for key, value in tags.items():
        if plain_key(key) == "lensposition":
            with suppress(TypeError, ValueError, OverflowError):
                if math.isfinite(float(value)):
                    return float(value)
    return None


def declared_position(
    tags: Mapping[Any, Any], description: object, subject_distance_m: Any
) -> float | None:
    """The first lens position among a picture's tags, its description and EXIF's distance."""
    found = (
        position_in_tags(tags),
        _position_in_description(description),
        _position_of_distance(subject_distance_m),
    )
    return next((position for position in found if position is not None), None)


def _position_in_description(description: object) -> float | None:
    """The lens position in a description that is a JSON object. Most are free text instead."""
    try:
        tags = json.loads(description) if isinstance(description, str | bytes) else None
    except (ValueError, RecursionError):
        return None
    return position_in_tags(tags) if isinstance(tags, dict) else None


def _position_of_distance(subject_distance_m: Any) -> float | None:
    """EXIF's SubjectDistance in dioptres. EXIF writes 0 for unknown."""
    try:
        if isinstance(subject_distance_m, tuple):
            numerator, denominator = subject_distance_m
        else:
            numerator, denominator = subject_distance_m.numerator, subject_distance_m.denominator
        return 0.0 if numerator == _EXIF_INFINITY_M else float(denominator / numerator)
    except (AttributeError, TypeError, ValueError, ZeroDivisionError):
        return None
