"""Contrast that noise and exposure do not bias."""

import math
import threading
from dataclasses import dataclass, replace

import numpy as np

from afcore.checks import check_number
from afcore.frame import Floats, Pixels, check_pixels
from afcore.jit import lean_kernel
from afcore.measure import bands
from afcore.measure.bands import BANDS, sum_bands
from afcore.measure.phase import check_grid
from afcore.measure.raster import RUN, Scratch, as_raster

_LAPLACIAN_GAIN, _CORNER_GAIN = 20.0, 36.0  # what each filter does to white noise's variance
_MIDDLE_TWO_GAIN = 0.298
_BAND_NOISE = _LAPLACIAN_GAIN / 4.0 ** np.arange(BANDS)
_ENERGY_SCATTER = 1.9  # an energy's relative error times the root of its count of samples
_NOISE_MARGIN = 1.5  # for the sensor's own pattern, which a calibration leaves out
_CLIP_SHARE = 0.97
_SOFT_SIGMAS = 2.5
_FAINTEST_DETAIL = 2e-5  # less is shading, or the sensor's own pattern
_HEAVY_BLUR_RATIO = 0.14  # power falls as the cube of frequency, by 8 an octave


@dataclass(frozen=True, eq=False)
class Bands:
    """One frame's detail, for each tile in row order. Energies are in pixel units squared."""

    energy: Floats
    """[tile, band], noise included."""
    samples: Floats
    """[tile, band]."""
    noise: Floats
    """Variance of a binned pixel. Detail as fine as noise inflates it."""
    finest: Floats
    """Energy at full resolution, noise excluded."""
    finest_samples: Floats
    brightness: Floats
    """Mean level above black."""
    clipped: Floats
    """Share of pixels at the white level."""

    def contrast(self, noise: Floats | None = None) -> tuple[Floats, Floats]:
        """[tile, band] energy less noise over the frame's brightness squared, and its error."""
        floor = (self.noise if noise is None else noise)[:, None] * _BAND_NOISE
        signal = self.energy - floor
        variance = floor * (floor + 2 * np.maximum(signal, 0)) / np.maximum(self.samples, 1)
        scale = 1 / self.level**2 if self.level > 1e-15 else 0.0
        return signal * scale, _ENERGY_SCATTER * np.sqrt(variance) * scale

    def with_noise(self, shot: float, read: float) -> "Bands":
        """With the noise held near a calibrated variance per level, and sigma in the dark."""
        most = _NOISE_MARGIN * _MIDDLE_TWO_GAIN * (shot * self.brightness + read**2)
        return replace(self, noise=np.minimum(self.noise, most))

    def joined(self, other: "Bands") -> "Bands":
        """The mean of this view and another, which has twice the samples."""
        mean = {name: (value + vars(other)[name]) / 2 for name, value in vars(self).items()}
        return Bands(**mean | {name: 2 * mean[name] for name in ("samples", "finest_samples")})

    @classmethod
    def blank(cls, tiles: int) -> "Bands":
        """Of black tiles."""
        return cls(np.zeros((tiles, BANDS)), np.zeros((tiles, BANDS)), *np.zeros((5, tiles)))

    @classmethod
    def end_to_end(cls, parts: "list[Bands]") -> "Bands":
        """The tiles of several windows."""
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    @property
    def level(self) -> float:
        """The mean level above black."""
        return float(self.brightness.sum()) / self.brightness.size

    def looks_blurred(self) -> bool:
        """Whether contrast falls from band to band as steeply as only heavy blur makes it."""
        pooled, doubt = self._pooled(np.ones(self.noise.size))
        return bool(pooled[1] + doubt[1] < _HEAVY_BLUR_RATIO * pooled[2])

    def looks_blank(self) -> bool:
        """Whether no band stands clear of the noise."""
        pooled, doubt = self._pooled(np.ones(self.noise.size))
        return not (pooled > 2 * doubt + _FAINTEST_DETAIL * self.noise.size).any()

    def _pooled(self, tiles: Floats) -> tuple[Floats, Floats]:
        """Each band's contrast over the tiles weighted, and how far noise could have moved it."""
        contrast, errors = self.contrast()
        return tiles @ contrast, _SOFT_SIGMAS * np.sqrt(tiles**2 @ errors**2)

    @property
    def _finest_error(self) -> Floats:
        floor = self.noise * _CORNER_GAIN / _MIDDLE_TWO_GAIN
        error: Floats = 1.5 * _ENERGY_SCATTER * floor / np.sqrt(np.maximum(self.finest_samples, 1))
        return error

    def fineness(self, tiles: Floats) -> tuple[float, float]:
        """Full-resolution energy over band 1's, in the tiles weighted, and its standard error.

        It is about 0.5 for a sharp photograph and falls quickly with blur, whatever the contrast.
        """
        coarse = float(tiles @ (self.energy[:, 1] - self.noise * _BAND_NOISE[1]))
        if coarse <= 0:
            return 0.0, math.inf
        error = float(np.linalg.norm(tiles * self._finest_error))
        return float(tiles @ self.finest) / coarse, error / coarse


class ContrastMeter:
    """Measures one frame after another in the same work arrays. Use one for each thread."""

    def __init__(self) -> None:
        self._scratch = Scratch()

    def measure(
        self,
        views: tuple[Pixels, ...],
        grid: tuple[int, int],
        black_level: float,
        white_level: float | None,
    ) -> Bands:
        """The bands of a picture, or of the mean of two views. Tiles with NaN have no detail."""
        grid, scratch = check_grid(grid, views[0].shape), self._scratch
        picture = views[0] if len(views) == 1 else np.asarray(np.mean(views, 0, np.float32))
        white = math.inf if white_level is None else white_level
        sums: Floats = np.zeros((bands.QUANTITIES, *grid))
        sum_bands(
            as_raster(picture, scratch, "view"),
            float(black_level + _CLIP_SHARE * (white - black_level)),
            scratch.get("lines", (bands.LINES, (picture.shape[1] // RUN + 3) * RUN)),
            sums,
        )
        energy, samples = np.empty((2, sums[0].size, BANDS))
        others = np.empty((5, sums[0].size))
        _read_sums(sums.reshape(bands.QUANTITIES, -1), float(black_level), energy, samples, others)
        return Bands(energy, samples, *others)


@lean_kernel
def _read_sums(
    sums: Floats, black_level: float, energy: Floats, samples: Floats, others: Floats
) -> None:
    """Fill the fields of `Bands`, in their order."""
    for tile in range(sums.shape[1]):
        own = sums[:, tile]
        for value in own:
            if not abs(value) < math.inf:
                own[:] = 0
        for band in range(BANDS):
            samples[tile, band] = own[BANDS + band]
            energy[tile, band] = own[band] / max(own[BANDS + band], 1)
        binned, full = max(own[bands.LEVELS_COUNT], 1), max(own[bands.FINEST_COUNT], 1)
        # Noise shows best at full resolution, unless hot pixels or a colour mosaic inflate it.
        fine_noise = _MIDDLE_TWO_GAIN * own[bands.FINEST_CORNER] / full
        binned_noise = own[bands.CORNER] / binned
        inflated = fine_noise > binned_noise * (1 + 6 / math.sqrt(binned))
        others[0, tile] = (binned_noise if inflated else fine_noise) / _CORNER_GAIN
        others[1, tile] = (own[bands.FINEST] - own[bands.FINEST_CORNER]) / full
        others[2, tile] = own[bands.FINEST_COUNT]
        others[3, tile] = max(own[bands.BRIGHTNESS] / binned - black_level, 0)
        others[4, tile] = own[bands.CLIPPED] / binned


_local = threading.local()


def measure_contrast(
    image: Pixels, grid: tuple[int, int] = (1, 1), *, black_level: float = 0
) -> Floats:
    """Each tile's fine-detail energy, less its noise, over the picture's brightness squared.

    Pure noise scatters around zero, and a change of exposure or gain leaves the figure as it was.
    """
    check_pixels("image", image)
    if not hasattr(_local, "meter"):
        _local.meter = ContrastMeter()
    found: Bands = _local.meter.measure(
        (image,), grid, check_number("black_level", black_level), None
    )
    return found.contrast()[0][:, 0].reshape(grid)
