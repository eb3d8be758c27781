"""A profile as a C99 header of fixed-point tables."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from afcore.errors import InputError
from afcore.profile import CameraProfile
from aftools.export.fixed_point import FixedPoint

FORMAT_VERSION = 1
_LENS_SHIFT = 16  # dioptres are Q16.16 everywhere, so that they compare directly
_CODE_SHIFT = 8
_MOST_SHIFT = 24
_PER_LINE = 12


class _Key(NamedTuple):
    key: str
    name: str
    meaning: str
    unit: str


_SCALARS = (
    _Key("hysteresis_dioptres", "hysteresis", "The VCM's backlash", "D"),
    _Key("settling_time_ms", "settling_time", "Time until under 2% of a move is left", "ms"),
    _Key("first_frame_shortfall", "first_frame_shortfall", "Share left on the first frame", ""),
    _Key("disparity_per_dioptre", "phase_gain", "Phase gain in the middle", "px/D"),
    _Key("disparity_offset", "phase_offset", "Disparity in focus, in the middle", "px"),
    _Key("breathing_per_dioptre", "breathing", "Growth of the picture", "per D"),
    _Key("pixel_pitch_um", "pixel_pitch", "Pitch of the pixels that px counts", "um"),
)
_MAPS = (
    _Key("gain_map", "gain_map", "Factors on the phase gain", ""),
    _Key("offset_map", "offset_map", "Added to the phase offset", "px"),
    _Key("flat_field", "flat_field", "Left over right brightness", ""),
)
_LENS_CODE = """\
/* The driver's code for a position in Q16 dioptres, which is first kept within the lens's range. */
static inline int32_t {p}_lens_code(int32_t dioptres)
{{
    const int32_t *at = {p}_lens_map_dioptres, *codes = {p}_lens_map_codes;
    const int64_t one = (int64_t)1 << {P}_LENS_MAP_CODES_SHIFT;
    int64_t code;
    int i = 1;
    if (dioptres < {p}_lens_range[0]) dioptres = {p}_lens_range[0];
    if (dioptres > {p}_lens_range[1]) dioptres = {p}_lens_range[1];
    while (i < {P}_LENS_MAP_DIOPTRES_COUNT - 1 && dioptres > at[i]) i++;
    code = codes[i - 1] + ((int64_t)codes[i] - codes[i - 1]) * ((int64_t)dioptres - at[i - 1])
        / ((int64_t)at[i] - at[i - 1]);
    return (int32_t)((code + (code < 0 ? -one : one) / 2) / one);
}}
"""


class CHeader:
    """`text` is the header, and `errors` has each table's largest rounding error in words."""

    def __init__(self, profile: CameraProfile, prefix: str = "afcore") -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", prefix):
            raise InputError(f"the prefix must be a short C identifier, not {prefix!r}")
        self.errors: dict[str, str] = {}
        self._profile, self._prefix = profile, prefix.lower()
        self._lines: list[str] = []
        self._add_identity()
        self._add_lens()
        self._add_latency()
        for key, name, meaning, unit in _SCALARS:
            if (value := getattr(profile, key)) is not None:
                self._add(name, self._about(key, meaning), unit, value, 32, _MOST_SHIFT)
        for key, name, meaning, unit in _MAPS:
            if (cells := getattr(profile, key)) is not None:
                about = f"{meaning}, at the centres of a grid that covers the frame evenly"
                self._add(name, self._about(key, about), unit, cells, 16, _MOST_SHIFT)
        if profile.gain_curve:
            defocus, factors = np.array(profile.gain_curve).T
            self._add("gain_curve_defocus", "Defocus either way", "D", defocus, 32, _LENS_SHIFT)
            self._add("gain_curve_factors", "Factor on the gain there", "", factors, 16, 14)

    @property
    def text(self) -> str:
        """Plain ASCII, which also compiles as C++."""
        guard = f"{self._prefix.upper()}_CALIBRATION_H"
        return "\n".join(
            [
                "/* One camera's calibration, written by `afcore export`.",
                " * A value is its integer divided by 2 to the power of its _SHIFT.",
                " * _MAX_ERROR bounds the difference that rounding made, in the value's unit.",
                " * D is dioptres. disparity = phase gain * (subject - lens) + phase offset. */",
                f"#ifndef {guard}\n#define {guard}\n\n#include <stdint.h>\n",
                *self._lines,
                f"#endif /* {guard} */\n",
            ]
        )

    def _add_identity(self) -> None:
        profile = self._profile
        self._define("format_version", FORMAT_VERSION)
        self._define("name", _string(profile.name))
        self._define("serial_number", _string(profile.serial_number or ""))
        self._define("split_is_vertical", int(profile.split == "vertical"))
        for side, pixels in zip(("width", "height"), profile.picture_size or (), strict=False):
            self._define(f"picture_{side}", pixels)
        self._lines.append("")

    def _add_lens(self) -> None:
        from afdrivers.lenses.chips import CHIPS
        from afdrivers.lenses.scale import CodeScale

        profile = self._profile
        chip = CHIPS.get(profile.lens_chip or "")
        limits = CodeScale(profile, 0, chip.max_code).limits if chip else profile.lens_range
        about = "The far and near ends of travel, rounded inwards"
        self._add("lens_range", about, "D", limits, 32, _LENS_SHIFT, inwards=True)
        if profile.code_map is None:
            return
        dioptres, codes = np.array(profile.code_map).T
        about = self._about("code_map", "The lens map's positions")
        table = self._add("lens_map_dioptres", about, "D", dioptres, 32, _LENS_SHIFT)
        if max(np.abs([*limits, *dioptres])) >= 2**14 or np.diff(table.integers).min() < 1:
            raise InputError("lens_range and code_map do not fit Q16 dioptres")
        self._add("lens_map_codes", "The driver's code at each", "codes", codes, 32, _CODE_SHIFT)
        self._lines.append(_LENS_CODE.format(p=self._prefix, P=self._prefix.upper()))

    def _add_latency(self) -> None:
        about = "A command that answers frame k is in force for frame k + this"
        self._lines.append(f"/* {self._about('latency_frames', about)}. */")
        self._define("latency_frames", self._profile.latency_frames)
        paths = self._profile.path_latency_frames.items()
        for path, frames in {re.sub("[^A-Z0-9]", "_", k.upper()): v for k, v in paths}.items():
            self._define(f"latency_frames_{path}", frames)
        self._lines.append("")

    def _add(
        self,
        name: str,
        about: str,
        unit: str,
        values: ArrayLike,
        bits: int,
        most_shift: int,
        *,
        inwards: bool = False,
    ) -> FixedPoint:
        table = FixedPoint.of(name, values, bits, most_shift, inwards=inwards)
        integers, bound = table.integers, _rounded_up(table.error)
        self.errors[name] = f"{bound} {unit}".strip()
        self._lines.append(f"/* {about}. Rounding error: at most {self.errors[name]}. */")
        self._define(f"{name}_shift", table.shift)
        self._define(f"{name}_max_error", bound)
        if integers.ndim == 0:
            self._define(name, f"({integers}L)")
        else:
            sides = [f"{name}_{s}" for s in (["count"], ["rows", "columns"])[integers.ndim - 1]]
            for side, size in zip(sides, integers.shape, strict=True):
                self._define(side, size)
            shape = "".join(f"[{self._prefix}_{side}]".upper() for side in sides)
            rows = [f"{{{_numbers(row)}}}" for row in integers] if integers.ndim == 2 else []
            body = ",\n    ".join(rows) or _numbers(integers)
            self._lines.append(
                f"static const int{bits}_t {self._prefix}_{name}{shape} = {{\n    {body}\n}};"
            )
        self._lines.append("")
        return table

    def _about(self, key: str, meaning: str) -> str:
        return meaning + " (nominal, not measured)" * (key in self._profile.unmeasured)

    def _define(self, name: str, value: object) -> None:
        self._lines.append(f"#define {self._prefix.upper()}_{name.upper()} {value}")


def _numbers(row: Iterable[int]) -> str:
    texts = [str(number) for number in row]
    lines = (", ".join(texts[at : at + _PER_LINE]) for at in range(0, len(texts), _PER_LINE))
    return ",\n     ".join(lines)


def _rounded_up(error: float) -> str:
    """To two digits, and never below the true error."""
    if error == 0:
        return "0.0"
    step = 10.0 ** (math.floor(math.log10(error)) - 1)
    return f"{(math.floor(error / step) + 1) * step:.1e}"


def _string(text: str) -> str:
    """A C literal. Anything that could end it, or form a trigraph or a comment, is in octal."""
    plain = re.compile(r"[A-Za-z0-9 _.,:()+-]")
    return '"{}"'.format(
        "".join(chr(b) if plain.match(chr(b)) else f"\\{b:03o}" for b in text.encode())
    )
