"""What a simulated module is made of: its nominal profile, and how this unit really behaves."""

from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Self

import numpy as np

from afcore.checks import check_count, check_number, check_range
from afcore.errors import InputError
from afcore.profile import CameraProfile
from afsim.hand import HandSpec
from afsim.isp import IspSpec
from afsim.lighting import LightSpec
from afsim.timing import Timeline

MAX_SIDE_PX = 8192

CAMERA_MODULE_3 = CameraProfile(
    name="simulated Camera Module 3, binned 2x",
    focal_length_mm=4.74,
    f_number=1.8,
    pixel_pitch_um=2.8,
    black_level=64,
    white_level=1023,
    lens_range=(0.0, 12.0),
    latency_frames=2,
    code_map=((0.0, 445.0), (15.0, 925.0)),
    disparity_per_dioptre=1.35,
)


class Output(Flag):
    """The evidence that frames carry. Combine with `|`."""

    PAIR = auto()
    """Left and right dual-pixel views."""
    IMAGE = auto()
    """A plain picture: the mean of the two halves."""
    PHASE = auto()
    """The sensor's own phase grid, from sparse masked pixels."""
    CONTRAST = auto()
    """An ISP's focus value for each region."""
    LUMA = auto()
    """An ISP's 8-bit picture, in place of `PAIR` and `IMAGE`."""


@dataclass(frozen=True, kw_only=True)
class OpticsSpec:
    """Field effects grow from nothing in the middle to the value given at the edge or corner.

    A traced lens has its own pupil, vignetting, imbalance and breathing, which replace those here.
    """

    gain_factor: float = 1.0
    """True disparity per dioptre over the profile's. Negative swaps the views."""
    gain_falloff: float = 0.0
    """The share of that gain lost at either end of the split; about 0.5 on a Canon R6."""
    disparity_offset_px: float = 0.0
    """Disparity in focus."""
    offset_slope_px: float = 0.0
    """Added to that at the end of the split, and taken off at its start."""
    pupil_dip: float = 0.0
    """See `Pupil.dip`."""
    split_drift: float = 0.0
    """`Pupil.split_at` at the edge. This and `cats_eye` each multiply the rendering time."""
    cats_eye: float = 0.0
    """The length of `Pupil.clipped_by` in the corners."""
    vignetting: float = 0.1
    """The share of light lost in the corners."""
    imbalance: tuple[float, float] = (1.08, 0.96)
    """Left over right brightness at the start and the end of the split."""
    breathing: float = 0.0047
    """Magnification gained per dioptre of focus; a unit-focus lens has its focal length in m."""
    tilt_dioptres: tuple[float, float] = (0.0, 0.0)
    """How much nearer the right edge and the bottom edge focus than the middle."""

    def __post_init__(self) -> None:
        check_number("gain_falloff", self.gain_falloff, 0, 1)
        check_number("vignetting", self.vignetting, 0, 1)
        check_number("breathing", self.breathing, -0.02, 0.2)
        for ratio in self.imbalance:
            check_number("imbalance", ratio, 0.01, 100)


@dataclass(frozen=True, kw_only=True)
class SensorSpec:
    """EMVA 1288 parameters of one half pixel. Black and white levels come from the profile."""

    full_well_e: float = 6000.0
    """At unit gain this reaches the white level."""
    read_noise_e: float = 2.0
    dark_e_per_s: float = 2.0
    """At 25 degrees Celsius."""
    dark_doubling_c: float = 7.0
    temperature_c: float = 40.0
    gain_spread: float = 0.007
    """Photo-response non-uniformity."""
    column_spread: float = 0.0
    """A fixed gain error for each column, the same in both views."""
    offset_spread_e: float = 0.3
    """Dark-signal non-uniformity."""
    hot_pixel_share: float = 1e-4
    max_gain: float = 16.0
    phase_grid: tuple[int, int] = (12, 16)
    masked_pitch_px: tuple[int, int] = (8, 2)
    """The spacing of masked pixel pairs, across the split and along it."""
    masked_offset_px: float = 0.0
    """Disparity in focus of the masked pixels alone, which leaves the picture as it is."""
    contrast_grid: tuple[int, int] = (8, 8)

    def __post_init__(self) -> None:
        check_number("full_well_e", self.full_well_e, 1)
        for name in ("read_noise_e", "dark_e_per_s", "gain_spread", "offset_spread_e"):
            check_number(name, getattr(self, name), 0)
        check_number("column_spread", self.column_spread, 0, 0.2)
        check_number("hot_pixel_share", self.hot_pixel_share, 0, 1)
        for name in ("phase_grid", "masked_pitch_px", "contrast_grid"):
            for count in getattr(self, name):
                check_count(name, count, 1, 256)


@dataclass(frozen=True, kw_only=True)
class CoilSpec:
    """An actuator. At rest it focuses at `slope * command + offset + sag`, less its backlash."""

    offset_dioptres: float = 0.0
    slope: float = 1.0
    backlash_dioptres: float = 0.03
    """The gap between where one command lands from below and from above."""
    first_frame_shortfall: float = 0.04
    """The share of the way that is still to go on each frame after a move."""
    time_constant_ms: float = 0.0
    """Of a slow coil, which glides to each command with no shortfall or ringing besides."""
    top_speed_dioptres_per_s: float | None = None
    """Of a stepper, which glides likewise."""
    resonance_hz: float = 105.0
    damping: float = 0.1
    ringing: float = 0.2
    """The share of a step that rings: 1 with no ringing control in the driver."""
    pitch_degrees: float = 0.0
    """90 points straight down, where gravity draws the lens out and it focuses nearer."""
    codes_per_dioptre: float = 32.0
    infinity_code: float = 445.0
    """The DAC code for a command of 0 dioptres."""
    stops_dioptres: tuple[float, float] | None = None
    """The mechanical ends of travel. By default, half the profile's range past each end."""

    def __post_init__(self) -> None:
        check_number("backlash_dioptres", self.backlash_dioptres, 0)
        check_number("first_frame_shortfall", self.first_frame_shortfall, 0, 0.99)
        check_number("resonance_hz", self.resonance_hz, 1)
        check_number("damping", self.damping, 1e-3, 0.99)
        check_number("codes_per_dioptre", abs(self.codes_per_dioptre), 1e-3)
        if self.stops_dioptres is not None:
            check_range("stops_dioptres", self.stops_dioptres)
        check_number("time_constant_ms", self.time_constant_ms, 0)
        if self.top_speed_dioptres_per_s is not None:
            check_number("top_speed_dioptres_per_s", self.top_speed_dioptres_per_s, 1e-6)

    @property
    def is_slow(self) -> bool:
        """Whether the lens glides rather than steps."""
        return bool(self.time_constant_ms or self.top_speed_dioptres_per_s)


@dataclass(frozen=True, kw_only=True)
class ModuleSpec:
    """One unit of a camera model."""

    profile: CameraProfile = CAMERA_MODULE_3
    """The design: optics, levels, split, lens range, nominal gain and latency."""
    shape: tuple[int, int] = (160, 224)
    outputs: Output = Output.PAIR
    frame_rate: float = 30.0
    exposure_us: float = 16_000.0
    readout_us: float = 0.0
    """From the first row's exposure to the last row's. 0 is a global shutter."""
    extra_latency_frames: float = 0
    """True latency less the profile's. At a true 1.5, half of the next frame sees the move."""
    timeline: Timeline | None = None
    """Makes the true latency follow the exposure and frame rate, whatever the profile says.

    `extra_latency_frames` then adds to the timeline's.
    """
    late_share: float = 0.0
    """The share of commands that land one frame later than the rest."""
    optics: OpticsSpec = field(default_factory=OpticsSpec)
    sensor: SensorSpec = field(default_factory=SensorSpec)
    coil: CoilSpec = field(default_factory=CoilSpec)
    hand: HandSpec | None = None
    """None is a tripod."""
    lighting: LightSpec = field(default_factory=LightSpec)
    isp: IspSpec = field(default_factory=IspSpec)

    def __post_init__(self) -> None:
        for side in self.shape:
            check_count("each side of shape", side, 16, MAX_SIDE_PX)
        check_number("frame_rate", self.frame_rate, 0.01, 10_000)
        check_number("exposure_us", self.exposure_us, 1)
        check_number("readout_us", self.readout_us, 0)
        check_number("extra_latency_frames", self.extra_latency_frames)
        check_number("late_share", self.late_share, 0, 1)
        if Output.LUMA in self.outputs and self.outputs & (Output.PAIR | Output.IMAGE):
            raise InputError("luma has its own levels, so it cannot come with raw pixels")
        if self.profile.latency_frames + self.extra_latency_frames < 1:
            raise InputError("the true latency must be at least one frame")

    @property
    def breathing(self) -> float:
        """Magnification gained per dioptre of focus."""
        own = self.profile.breathing_per_dioptre if self.profile.traced else None
        return self.optics.breathing if own is None else own

    def refitted(self, profile: CameraProfile) -> Self:
        """This unit as another model. Its errors of focus stay the same share of the travel."""
        stretch = float(np.ptp(profile.lens_range) / np.ptp(self.profile.lens_range))
        coil, (tilt_x, tilt_y) = self.coil, self.optics.tilt_dioptres
        codes_per_dioptre = coil.codes_per_dioptre / stretch
        speed = coil.top_speed_dioptres_per_s
        coil = replace(
            coil,
            top_speed_dioptres_per_s=speed and speed * stretch,
            offset_dioptres=coil.offset_dioptres * stretch,
            backlash_dioptres=coil.backlash_dioptres * stretch,
            codes_per_dioptre=codes_per_dioptre,
        )
        code_map = ((0.0, coil.infinity_code), (1.0, coil.infinity_code + codes_per_dioptre))
        gains = [abs(each.disparity_per_dioptre or 0) for each in (profile, self.profile)]
        px = stretch * (gains[0] / gains[1] if all(gains) else 1)
        optics = replace(
            self.optics,
            disparity_offset_px=self.optics.disparity_offset_px * px,
            offset_slope_px=self.optics.offset_slope_px * px,
            tilt_dioptres=(tilt_x * stretch, tilt_y * stretch),
        )
        return replace(self, profile=replace(profile, code_map=code_map), optics=optics, coil=coil)

    def random_unit(self, seed: int | np.random.Generator) -> Self:
        """Another unit off the same line: gain off by up to 30%, infinity by up to 0.5 dioptre."""
        rng = np.random.default_rng(seed)
        gain_factor = self.optics.gain_factor * rng.uniform(0.7, 1.3)
        offset = self.coil.offset_dioptres + rng.uniform(-0.5, 0.5)
        return replace(
            self,
            optics=replace(self.optics, gain_factor=gain_factor),
            coil=replace(self.coil, offset_dioptres=offset),
        )
