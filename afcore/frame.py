"""What a camera delivers, and what is measured on it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from afcore.errors import InputError

Pixels = NDArray[Any]
"""A 2-D uint8, uint16 or float32 array of any stride."""
Floats = NDArray[np.floating[Any]]
Split = Literal["horizontal", "vertical"]

MAX_PIXELS = 250_000_000
DISPLAY_GAMMA = 2.2
"""The exponent that turns the values of an ordinary 8-bit picture into linear light."""


def check_pixels(name: str, pixels: object) -> None:
    """Refuse anything but a 2-D array of real numbers."""
    if not isinstance(pixels, np.ndarray):
        raise InputError(f"{name} must be a numpy array, not {type(pixels).__name__}")
    if pixels.ndim != 2 or pixels.size == 0:
        raise InputError(f"{name} must be a 2-D grey array, but has shape {pixels.shape}")
    if pixels.dtype.kind not in "uif":
        raise InputError(f"{name} must hold real numbers, but has dtype {pixels.dtype}")
    if pixels.size > MAX_PIXELS:
        raise InputError(f"{name} has {pixels.size:,} pixels; the limit is {MAX_PIXELS:,}")


def check_pair(left: Pixels, right: Pixels, names: tuple[str, str] = ("left", "right")) -> None:
    """Refuse two arrays unless both are 2-D and of one shape."""
    check_pixels(names[0], left)
    check_pixels(names[1], right)
    if left.shape != right.shape:
        raise InputError(
            f"{names[0]} and {names[1]} differ in shape: {left.shape} and {right.shape}"
        )


def check_split(split: object) -> None:
    """Refuse anything but a `Split`."""
    if split not in get_args(Split):
        raise InputError(f"split must be horizontal or vertical, not {split!r}")


@dataclass(frozen=True, eq=False)
class PhaseMap:
    """Disparity on a grid of tiles that covers the frame evenly."""

    disparity: Floats
    """Position in the right view minus position in the left, in pixels along the split."""
    confidence: Floats
    """From 0 (a mere guess) to 1."""
    sigma: Floats | None = None
    """Standard error in pixels. A sensor's own grid has none."""

    def __post_init__(self) -> None:
        for name in ("disparity", "confidence"):
            object.__setattr__(self, name, np.asarray(getattr(self, name)))
        check_pair(self.disparity, self.confidence, ("disparity", "confidence"))
        if self.sigma is not None:
            check_pair(self.disparity, self.sigma, ("disparity", "sigma"))

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns of tiles."""
        return self.disparity.shape


@dataclass(frozen=True, eq=False)
class DefocusMap:
    """Subject minus lens on a grid of tiles, in dioptres."""

    defocus: Floats
    sigma: Floats
    """Standard error. Infinite where the tile says nothing."""
    whole: tuple[float, float] | None = None
    """Defocus and sigma of all the tiles measured as one, which sees in less light than any."""
    overlap: float = 1.0
    """How many tiles a pixel counts toward. Their errors are not independent above 1."""
    likelihood: Floats | None = None
    """Two rows: rising defocus of the whole window, and its likelihood up to a factor."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns of tiles."""
        return self.defocus.shape


@dataclass(frozen=True, eq=False)
class RangeMap:
    """Distance from outside the picture, as 1/m, on a grid that covers the frame evenly."""

    dioptres: Floats
    sigma: Floats
    """Standard error. Infinite where the distance is unknown."""

    def __post_init__(self) -> None:
        for name in ("dioptres", "sigma"):
            object.__setattr__(self, name, np.atleast_2d(getattr(self, name)))
        check_pair(self.dioptres, self.sigma, ("dioptres", "sigma"))

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns of cells."""
        return self.dioptres.shape


@dataclass(frozen=True, eq=False)
class Frame:
    """One exposure, with whichever evidence its camera has. All of it covers the same field."""

    index: int
    """The sensor's frame count, so a dropped frame leaves a gap."""
    timestamp_ns: int
    lens_position: float = math.nan
    """Where the lens was told to be, in dioptres. Cameras leave it for the loop to fill in."""
    left: Pixels | None = None
    right: Pixels | None = None
    image: Pixels | None = None
    phase: PhaseMap | None = None
    contrast: Pixels | None = None
    """An ISP's focus figure for each region: larger is sharper, in any unit."""
    exposure_us: float | None = None
    gain: float | None = None
    readout_us: float | None = None
    range: RangeMap | None = None
    contrast_is_late: bool = False
    """Whether `contrast` is of the frame before this one, as a Pi 4's is."""

    def __post_init__(self) -> None:
        for name in ("index", "timestamp_ns", "lens_position"):
            if not isinstance(value := getattr(self, name), (int, float, np.number)):
                raise InputError(f"a frame's {name} must be a number, not {value!r}")
        if not isinstance(self.phase, PhaseMap | None):
            raise InputError(f"phase must be a PhaseMap, not {type(self.phase).__name__}")
        if not isinstance(self.range, RangeMap | None):
            raise InputError(f"range must be a RangeMap, not {type(self.range).__name__}")
        if self.left is not None and self.right is not None:
            check_pair(self.left, self.right)
        elif self.left is not None or self.right is not None:
            raise InputError("a dual-pixel frame needs both left and right")
        for name in ("image", "contrast"):
            if (pixels := getattr(self, name)) is not None:
                check_pixels(name, pixels)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Rows and columns of its pixels, if it has any."""
        pixels = self.left if self.left is not None else self.image
        return None if pixels is None else pixels.shape
