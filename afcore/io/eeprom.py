"""A profile's table as an image for a module's EEPROM. docs/export.md gives the layout."""

import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from afcore.checks import check_version
from afcore.errors import InputError

MAGIC = b"AFCP"
FORMAT_VERSION = 1
MAX_BYTES = 2048

_HEADER = struct.Struct("<4sHH")  # magic, version, the whole image's length
_RECORD = struct.Struct("<BH")  # tag, the value's length
_MAP = struct.Struct("<BBb")  # rows, columns, decimal places
_CRC = struct.Struct("<I")
_MOST_DECIMALS = 9

# A key's tag is its group's first tag plus its place in the group. Only ever append.
_TEXTS = ("name", "serial_number", "lens_chip", "split")
_NUMBERS = (
    *("focal_length_mm", "f_number", "pixel_pitch_um", "black_level", "white_level"),
    *("shot_noise", "read_noise", "latency_frames", "first_frame_shortfall", "settling_time_ms"),
    *("hysteresis_dioptres", "infinity_dioptres", "breathing_per_dioptre"),
    *("disparity_per_dioptre", "gain_uncertainty", "disparity_offset"),
)
_PAIRS = ("lens_range", "picture_size")
_CURVES = ("code_map", "gain_curve")
FIELD_MAPS = ("gain_map", "offset_map", "flat_field")
_GROUPS = {0x01: _TEXTS, 0x10: _NUMBERS, 0x40: _PAIRS, 0x50: _CURVES, 0x60: FIELD_MAPS}
_TAGS = {key: first + at for first, keys in _GROUPS.items() for at, key in enumerate(keys)}
_KEYS = {tag: key for key, tag in _TAGS.items()}
_WHOLE_NUMBERS = ("latency_frames", "picture_size")
_OTHER_KEYS = 0x7F


def encode_image(table: Mapping[str, Any]) -> bytes:
    """The image of a table. Field maps are resampled to a coarser grid only if they must be."""
    table = {key: value for key, value in table.items() if key not in ("version", "traced")}
    maps = {key: np.array(table[key], float) for key in FIELD_MAPS if key in table}
    others = {key: value for key, value in table.items() if key not in _TAGS}
    records = {_TAGS[k]: _pack(k, v) for k, v in table.items() if k in _TAGS and k not in maps}
    if others:
        records[_OTHER_KEYS] = json.dumps(others, separators=(",", ":")).encode()
    room = MAX_BYTES - _HEADER.size - _CRC.size - (_RECORD.size + _MAP.size) * len(maps)
    room -= sum(_RECORD.size + len(value) for value in records.values())
    if room < 2 * sum(min(cells.size, 9) for cells in maps.values()):
        raise InputError(
            f"the profile does not fit {MAX_BYTES} bytes: shorten its name, code_map or gain_curve"
        )
    records |= {_TAGS[key]: _pack_map(cells) for key, cells in _fitted(maps, room // 2).items()}
    body = b"".join(_RECORD.pack(tag, len(value)) + value for tag, value in sorted(records.items()))
    image = _HEADER.pack(MAGIC, FORMAT_VERSION, _HEADER.size + len(body) + _CRC.size) + body
    return image + _CRC.pack(zlib.crc32(image))


def decode_image(data: bytes) -> dict[str, Any]:
    """The table in an image. Bytes after its end are ignored, so a whole chip's dump will do."""
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        is_blank = set(data) in ({0xFF}, {0}, set())
        raise InputError("it is blank" if is_blank else "it is damaged, or not an EEPROM image")
    _, version, length = _HEADER.unpack_from(data)
    end = length - _CRC.size
    if not _HEADER.size <= end <= len(data) - _CRC.size:
        raise InputError(f"it is damaged or cut short: it has {len(data)} bytes of {length}")
    if zlib.crc32(data[:end]) != _CRC.unpack_from(data, end)[0]:
        raise InputError("it is damaged: its CRC does not match")
    check_version("EEPROM image", version, FORMAT_VERSION)
    table: dict[str, Any] = {}
    try:
        for tag, value in _records(data[_HEADER.size : end]):
            if tag == _OTHER_KEYS:
                table |= json.loads(value)
            elif tag in _KEYS:
                table[_KEYS[tag]] = _unpack(_KEYS[tag], value)
    except (struct.error, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"a record in it is malformed ({error})") from None
    return table


def _records(body: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(body):
        tag, length = _RECORD.unpack_from(body, at)
        yield tag, struct.unpack_from(f"{length}s", body, at + _RECORD.size)[0]
        at += _RECORD.size + length


def _pack(key: str, value: Any) -> bytes:
    return str(value).encode() if key in _TEXTS else np.asarray(value, "<f4").tobytes()


def _unpack(key: str, value: bytes) -> Any:
    if key in _TEXTS:
        return value.decode()
    if key in FIELD_MAPS:
        rows, columns, decimals = _MAP.unpack_from(value)
        cells = np.frombuffer(value, "<i2", offset=_MAP.size).reshape(rows, columns)
        return (cells / 10.0**decimals).tolist()
    # The shortest decimal that gives each float32 is the number that the profile had.
    kind = int if key in _WHOLE_NUMBERS else float
    numbers = [kind(float(str(number))) for number in np.frombuffer(value, "<f4")]
    if key in _CURVES:
        return np.reshape(numbers, (-1, 2)).tolist()
    if key in _PAIRS:
        return numbers
    (number,) = numbers
    return number


def _pack_map(cells: Any) -> bytes:
    largest = max(float(np.abs(cells).max()), 1e-30)
    decimals = min(math.floor(math.log10(np.iinfo(np.int16).max / largest)), _MOST_DECIMALS)
    integers = np.rint(cells * 10.0**decimals).astype("<i2")
    return _MAP.pack(*cells.shape, decimals) + bytes(integers.tobytes())


def _fitted(maps: dict[str, Any], most_cells: int) -> dict[str, Any]:
    """The maps within that many cells, shortening the longest side of the largest each time."""
    from afcore.profile.field import sample_field_map

    grids = {key: [min(side, 255) for side in cells.shape] for key, cells in maps.items()}
    while sum(map(math.prod, grids.values())) > most_cells:
        grid = max(grids.values(), key=math.prod)
        grid[grid.index(max(grid))] -= 1
    return {key: sample_field_map(cells, tuple(grids[key])) for key, cells in maps.items()}
