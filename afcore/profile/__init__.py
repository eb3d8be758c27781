"""What afcore knows about a camera."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from afcore.checks import check_keys, check_version
from afcore.errors import InputError
from afcore.frame import Floats, Split
from afcore.io.atomic import PathLike
from afcore.io.profiles import read_profile_table, write_profile_table
from afcore.profile.keys import CHECKS, FieldMap
from afcore.profile.ray_table import RayTable
from afcore.tuning import Tuning

FORMAT_VERSION = 1
_KEYS_IN_PIXELS = ("disparity_per_dioptre", "disparity_offset", "offset_map")
_NOMINAL_TRAVEL_BLUR_PX = 54.0  # a typical small module, for cameras whose optics are unknown


@dataclass(frozen=True, kw_only=True)
class CameraProfile:
    """A camera model, or one calibrated unit. Pixels are those of the arrays we are given."""

    name: str = ""
    serial_number: str | None = None

    focal_length_mm: float | None = None
    f_number: float | None = None
    pixel_pitch_um: float | None = None
    picture_size: tuple[int, int] | None = None
    """Width and height of the views that it was calibrated on; see `for_shape`."""

    black_level: float = 0.0
    white_level: float | None = None
    """The value at which pixels saturate. If left out, it is read off each frame."""
    shot_noise: float | None = None
    """Variance for each level of signal above black, at an analogue gain of 1."""
    read_noise: float | None = None
    """Standard deviation in the dark, in levels at an analogue gain of 1."""
    flat_field: FieldMap | None = None
    """Left over right brightness, over the field."""

    lens_range: tuple[float, float] = (0.0, 12.0)
    """The lens's travel in dioptres. It starts below 0 if the lens can pass nominal infinity."""
    latency_frames: int = 2
    """A command that answers frame k is in force for frame k + this."""
    path_latency_frames: Mapping[str, int] = field(default_factory=dict, hash=False)
    """Latency for each named way of driving the lens; see `for_lens_path`."""
    first_frame_shortfall: float = 0.03
    """The share of a move that is still to go on the first frame after it."""
    settling_time_ms: float | None = None
    """From the first frame that a move is in force for, until under 2% of it is left."""
    hysteresis_dioptres: float = 0.0
    """The gap between where one command lands from below and from above."""
    lens_chip: str | None = None
    code_map: tuple[tuple[float, float], ...] | None = None
    """(dioptres, VCM driver code) points, by rising dioptres."""
    infinity_dioptres: float | None = None
    """Where infinity was sharp before calibration. A calibrated `code_map` allows for it."""
    breathing_per_dioptre: float | None = None
    """The share by which the picture grows as the lens focuses one dioptre nearer."""

    split: Split = "horizontal"
    disparity_per_dioptre: float | None = None
    """Signed, in pixels, near focus. If left out, the loop learns it."""
    gain_uncertainty: float = 0.2
    """Standard deviation of a unit's phase gain, as a share of `disparity_per_dioptre`."""
    gain_map: FieldMap | None = None
    """Factors on `disparity_per_dioptre` over the field."""
    gain_curve: tuple[tuple[float, float], ...] | None = None
    """(dioptres of defocus either way, factor on the gain) points; see `straightened`."""
    disparity_offset: float = 0.0
    """Disparity in focus, in pixels."""
    offset_map: FieldMap | None = None
    """Pixels added to `disparity_offset` over the field."""

    unmeasured: tuple[str, ...] = ()
    """The keys that calibration could not measure. Any values that they have are nominal."""
    uncertainty: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The standard error of each key that calibration measured, in that key's unit."""

    tuning: Tuning = field(default_factory=Tuning)

    traced: RayTable | None = None
    """The lens's rays, from `afcore lens export`: for kernels, not for the focus loop."""

    def __post_init__(self) -> None:
        for name, check in CHECKS.items():
            value = getattr(self, name)
            if value is not None or self.__dataclass_fields__[name].default is not None:
                object.__setattr__(self, name, check(name, value))
        if self.white_level is not None and self.white_level <= self.black_level:
            raise InputError("white_level must be above black_level")
        if self.split not in ("horizontal", "vertical"):
            raise InputError(f"split must be horizontal or vertical, not {self.split!r}")
        for name in ("focal_length_mm", "f_number") if self.traced else ():
            own, traced = getattr(self, name), getattr(self.traced, name)
            if not math.isclose(own or 0, traced, rel_tol=0.01):
                raise InputError(f"{name} is {own}, but the lens was traced at {traced:g}")

    @property
    def has_optics(self) -> bool:
        """Whether positions are real dioptres. If not, never report them as distances."""
        return None not in (self.focal_length_mm, self.f_number, self.pixel_pitch_um)

    @property
    def blur_px_per_dioptre(self) -> float:
        """Growth of the blur circle's diameter; nominal if the optics are unknown."""
        if self.focal_length_mm and self.f_number and self.pixel_pitch_um:
            return self.focal_length_mm**2 / (self.f_number * self.pixel_pitch_um)
        return _NOMINAL_TRAVEL_BLUR_PX / (self.lens_range[1] - self.lens_range[0])

    @property
    def focus_tolerance(self) -> float:
        """The defocus either way that still counts as sharp, in dioptres."""
        return self.tuning.sharp_blur_px / self.blur_px_per_dioptre

    def straightened(self, defocus: ArrayLike) -> Floats:
        """True defocus, given what disparity over the gain says. Blur adds to a matcher's gain."""
        apparent = np.asarray(defocus, float)
        if self.gain_curve is None:
            return apparent
        true, factors = np.array(self.gain_curve).T
        return np.asarray(apparent / np.interp(np.abs(apparent), true * factors, factors))

    def for_lens_path(self, path: str) -> Self:
        """This profile with the latency of one lens path, if it has one for that path."""
        return replace(self, latency_frames=self.path_latency_frames.get(path, self.latency_frames))

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse views of another size than it was calibrated on, as their disparities differ."""
        if self.picture_size not in (None, (shape[1], shape[0])):
            raise InputError(
                f"{self._sizes(shape)}. If they show the same field of view, use "
                "profile.for_shape(views.shape); if they are cropped, set picture_size=None"
            )

    def for_shape(self, shape: tuple[int, ...]) -> Self:
        """This profile for the same field of view at another size, given as rows and columns."""
        if self.picture_size is None or self.picture_size == (shape[1], shape[0]):
            return self
        width, height = self.picture_size
        factor = shape[1] / width
        if abs(factor * height - shape[0]) > max(1, factor):  # more than rounding
            raise InputError(
                f"{self._sizes(shape)}, which is another shape; calibrate at that size"
            )
        return replace(self.magnified(factor), picture_size=(shape[1], shape[0]))

    def magnified(self, factor: float) -> Self:
        """This profile for pictures with `factor` times as many pixels across any feature.

        What counts as sharp stays the same in dioptres.
        """
        gain, offsets, pitch = self.disparity_per_dioptre, self.offset_map, self.pixel_pitch_um
        sharp_blur_px = self.tuning.sharp_blur_px * (factor if self.has_optics else 1)
        return replace(
            self,
            pixel_pitch_um=pitch and pitch / factor,
            picture_size=None,
            disparity_per_dioptre=gain and gain * factor,
            disparity_offset=self.disparity_offset * factor,
            offset_map=offsets and tuple(tuple(cell * factor for cell in row) for row in offsets),
            uncertainty={
                key: error * (factor if key in _KEYS_IN_PIXELS else 1)
                for key, error in self.uncertainty.items()
            },
            tuning=replace(self.tuning, sharp_blur_px=sharp_blur_px),
        )

    def _sizes(self, shape: tuple[int, ...]) -> str:
        calibrated = "x".join(map(str, self.picture_size or ()))
        return (
            f"the profile was calibrated at {calibrated}, and the views are {shape[1]}x{shape[0]}"
        )

    def to_table(self) -> dict[str, Any]:
        """The profile as plain data that TOML and JSON can both hold, less any traced lens."""
        known = {key: value for key, value in asdict(self).items() if value is not None}
        known.pop("traced", None)
        return {"version": FORMAT_VERSION, **known}

    @staticmethod
    def from_table(
        table: Mapping[str, Any], base: "CameraProfile | None" = None
    ) -> "CameraProfile":
        """The profile that `table` describes, with keys that it leaves out taken from `base`."""
        base = base or CameraProfile()
        values = dict(table)
        check_version("profile", values.pop("version", FORMAT_VERSION), FORMAT_VERSION)
        check_keys(values, ["version", *(key.name for key in fields(CameraProfile))])
        tuning = values.pop("tuning", {})
        check_keys(tuning, [key.name for key in fields(Tuning)], "tuning.")
        if isinstance(paths := values.get("path_latency_frames"), Mapping):
            values["path_latency_frames"] = {**base.path_latency_frames, **paths}
        if "traced" in values:
            values["traced"] = RayTable.from_table(values["traced"])
        return replace(base, tuning=replace(base.tuning, **tuning), **values)

    @staticmethod
    def load(path: PathLike, base: "CameraProfile | None" = None) -> "CameraProfile":
        """Read a TOML profile or an EEPROM image. With `base`, its keys overlay that profile."""
        table = read_profile_table(path)
        try:
            return CameraProfile.from_table(table, base)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def save(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        """Write TOML, or for `.bin` an EEPROM image, atomically and never over `inputs`.

        Tuning left at its default stays out, to follow later releases. So does an unmeasured key at
        its default, which would otherwise hide the model's own value when the file overlays it.
        """
        table, default = self.to_table(), CameraProfile().to_table()
        table["tuning"] = {
            key: value for key, value in table["tuning"].items() if value != default["tuning"][key]
        }
        kept = {
            key: value
            for key, value in table.items()
            if value not in ({}, (), "")
            and not (key in self.unmeasured and value == default.get(key))
        }
        if self.traced:
            kept["traced"] = self.traced.to_table()
        write_profile_table(path, kept, inputs)
