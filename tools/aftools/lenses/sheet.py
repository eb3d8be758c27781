"""The picture that `afcore lens show` saves: layout, PSFs, MTF and vignetting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from scipy.ndimage import gaussian_filter

from afcore.frame import Floats
from afsim.lenses import Prescription, analysis
from afsim.lenses.aiming import chief_heights_mm
from afsim.lenses.psf import Psf, point_image
from aftools.lenses.drawing import FIELD_COLOURS, draw_layout, shown_fields_deg
from aftools.reports.html_report import new_figure

_MOST_WAVELENGTHS = 5
_FREQUENCIES = 2000
_SHOWN_LIGHT = 0.97
_RAY_SMOOTHING = 1.5  # in samples, or single rays would show


class LensSheet:
    """A lens as it stands, at its own fields. A field that no light reaches has no PSF."""

    def __init__(self, lens: Prescription) -> None:
        self._lens, self._angles = lens, shown_fields_deg(lens)
        self._unvignetted = analysis.unvignetted_share(lens, self._angles)
        lit = np.flatnonzero(self._unvignetted > 0.01)
        self._psfs = {n: point_image(lens, self._angles[n]) for n in lit.tolist()}
        cutoff = 1000 / (lens.primary_um * lens.f_number)
        self._frequencies = np.linspace(0, cutoff, _FREQUENCIES)
        self._mtfs = np.full((len(self._angles), 2, _FREQUENCIES), np.nan)
        for n, psf in self._psfs.items():
            self._mtfs[n] = psf.mtf(self._frequencies)

    def metrics(self) -> dict[str, Any]:
        """How far the sensor lies behind the best focus on axis, and the metrics of each field."""
        lens, angles = self._lens, self._angles
        tangential, sagittal = self._falls_to(0.5).T
        columns = {
            "angle_deg": angles,
            "image_height_mm": chief_heights_mm(lens, angles),
            "rms_spot_um": 1000 * analysis.spot_radii_mm(lens, angles),
            "mtf50_tangential": tangential,
            "mtf50_sagittal": sagittal,
            "unvignetted_share": self._unvignetted,
            "relative_illumination": analysis.relative_illumination(lens, angles),
        }
        fields = [{key: float(row[n]) for key, row in columns.items()} for n in range(len(angles))]
        focused = analysis.at_best_focus(lens, lens.dioptres)
        return {"sensor_behind_focus_mm": lens.track_mm - focused.track_mm, "fields": fields}

    def figure(self, title: str) -> Figure:
        """All four plots on one page."""
        lens, figure = self._lens, new_figure(13, 9.5)
        title = f"{title}: {lens.efl_mm:.4g} mm, f/{lens.f_number:.3g}"
        figure.suptitle(title, fontsize=14, parse_math=False)
        top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2))[:, 0]
        layout, spots = top.subfigures(1, 2, squeeze=False, width_ratios=(5, 4))[0]
        draw_layout(axes := layout.subplots(), lens)
        axes.legend(frameon=False, loc="lower left", ncols=len(self._angles))
        self._draw_psfs(spots)
        mtf, light = bottom.subplots(1, 2, width_ratios=(5, 4))
        self._draw_mtf(mtf)
        self._draw_light(light)
        for axes in (mtf, light):
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
            axes.legend(frameon=False)
        return figure

    def _falls_to(self, response: float) -> Floats:
        below = self._mtfs < response
        return np.where(below.any(axis=2), self._frequencies[below.argmax(axis=2)], np.nan)

    def _draw_psfs(self, panel: SubFigure) -> None:
        order = np.argsort(self._lens.wavelengths_um)
        shown = order[np.unique(np.linspace(0, len(order) - 1, _MOST_WAVELENGTHS, dtype=int))]
        grid = panel.subplots(len(shown), max(len(self._psfs), 1), squeeze=False)
        panel.suptitle("PSF, as the square root of the light; outward is up")
        for column, (field, psf) in zip(grid.T, self._psfs.items(), strict=False):
            crop, width_um = _crop(psf, shown.tolist())
            kind = ", rays only" * psf.geometric
            column[0].set_title(f"{self._angles[field]:.1f}°\n{width_um:.0f} µm wide{kind}", size=9)
            for axes, n in zip(column, shown, strict=True):
                picture = gaussian_filter(psf.pictures[n], _RAY_SMOOTHING * psf.geometric)
                root = np.sqrt(picture[crop, crop])
                axes.imshow(root, cmap="magma", origin="lower", interpolation="bicubic")
                axes.set(xticks=[], yticks=[])
        for axes, n in zip(grid[:, 0], shown, strict=True):
            axes.set_ylabel(f"{1000 * self._lens.wavelengths_um[n]:.0f} nm")

    def _draw_mtf(self, axes: Axes) -> None:
        lens = self._lens
        share = np.outer(lens.wavelengths_um, self._frequencies / self._frequencies[-1])
        share = np.minimum(share / lens.primary_um, 1)
        each = 2 / np.pi * (np.arccos(share) - share * np.sqrt(1 - share**2))
        ideal = np.average(each, axis=0, weights=lens.wavelength_weights)
        axes.plot(self._frequencies, ideal, color="#8c8c8c", lw=1, label="diffraction limit")
        for n in self._psfs:
            tangential, sagittal = self._mtfs[n]
            label = f"{self._angles[n]:.1f}°"
            axes.plot(self._frequencies, tangential, color=FIELD_COLOURS[n], label=label)
            axes.plot(self._frequencies, sagittal, color=FIELD_COLOURS[n], linestyle="--")
        end = np.nan_to_num(1.5 * self._falls_to(0.2)).max() or self._frequencies[-1]
        axes.set(xlim=(0, min(end, self._frequencies[-1])), ylim=(0, 1.02), xlabel="cycles per mm")
        axes.set_title("MTF over all wavelengths: tangential, and sagittal dashed")

    def _draw_light(self, axes: Axes) -> None:
        angles = np.linspace(0, self._angles[-1] or 1, 21)
        axes.plot(
            angles,
            analysis.relative_illumination(self._lens, angles),
            label="relative illumination",
        )
        axes.plot(
            angles,
            analysis.unvignetted_share(self._lens, angles),
            label="unvignetted share of the stop",
        )
        axes.set(xlim=(0, angles[-1]), xlabel="field (degrees)", title="Vignetting")
        axes.set_ylim(bottom=0)


def _crop(psf: Psf, wavelengths: Sequence[int]) -> tuple[slice, float]:
    """A square about the middle with nearly all of the light, and its width in micrometres."""
    white = psf.pictures[wavelengths].mean(axis=0)
    middle = len(white) // 2
    rings = np.abs(np.indices(white.shape) - middle).max(axis=0)
    reach = int(np.searchsorted(np.bincount(rings.ravel(), white.ravel()).cumsum(), _SHOWN_LIGHT))
    return slice(middle - reach, middle + reach + 1), 1000 * psf.step_mm * (2 * reach + 1)
