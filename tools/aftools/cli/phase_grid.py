"""The phase grid of one pair, as a table, JSON or a heat map."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from afcore import AnccDefocus, Frame, measure_phase
from afcore.errors import InputError
from afcore.frame import Pixels
from afcore.io.pictures import for_display
from afcore.profile import CameraProfile
from aftools.common.estimators import ANCC, make_estimator
from aftools.reports.figure_files import write_figure
from aftools.reports.html_report import new_figure

LEAST_CONFIDENCE = 0.5

_SHOWN_SIDE_PX = 800


class PhaseGrid:
    """Measured once built. With a profile that knows its gain, it also gives defocus."""

    def __init__(
        self,
        left: Pixels,
        right: Pixels,
        grid: tuple[int, int],
        profile: CameraProfile,
        search_px: float,
        estimator: str | None = None,
    ) -> None:
        self._left, self._grid = left, grid
        self._profile, self._search_px = profile, search_px
        self.phase = measure_phase(
            left,
            right,
            grid,
            split=profile.split,
            search_px=search_px,
            black_level=profile.black_level,
            white_level=profile.white_level,
        )
        self.defocus = None
        if estimator and not profile.disparity_per_dioptre:
            raise InputError("--estimator needs a --profile with disparity_per_dioptre")
        if profile.disparity_per_dioptre:
            reader = make_estimator(estimator or ANCC, profile) or AnccDefocus(profile)
            self.defocus = reader.estimate(Frame(0, 0, 0.0, left, right), grid)

    def as_json(self) -> dict[str, Any]:
        """Each map as rows of tiles."""
        maps = dict(vars(self.phase))
        if self.defocus:
            maps |= {"defocus": self.defocus.defocus, "defocus_sigma": self.defocus.sigma}
        return {
            "grid": self._grid,
            "split": self._profile.split,
            "search_px": self._search_px,
            "median_disparity": self._median(self.phase.disparity),
            **{name: np.round(tiles.astype(float), 4).tolist() for name, tiles in maps.items()},
        }

    def as_table(self) -> str:
        """Disparities, with the doubtful ones in brackets."""
        sure = self.phase.confidence >= LEAST_CONFIDENCE
        width = len(f"({-np.abs(self.phase.disparity).max():.2f})")
        lines = [f"disparity in pixels, {self._profile.split} split; brackets mean low confidence"]
        for row in zip(self.phase.disparity, sure, strict=True):
            cells = (f"{px:+.2f} " if ok else f"({px:+.2f})" for px, ok in zip(*row, strict=True))
            lines.append("".join(cell.rjust(width) for cell in cells).rstrip())
        summary = f"{sure.sum()} of {sure.size} tiles are confident"
        if sure.any():
            summary += f", with a median of {self._median(self.phase.disparity):+.2f} px"
            if self.defocus:
                summary += f", or {self._median(self.defocus.defocus):+.2f} dioptres of defocus"
        return "\n".join([*lines, summary])

    def save_heat_map(self, path: Path, inputs: Iterable[Path]) -> None:
        """Draw the picture, its disparity and its confidence side by side."""
        rows, columns = self._left.shape
        figure = new_figure(12, 1.3 + 3.9 * min(max(rows / columns, 0.3), 1.5))
        picture, disparity, confidence = figure.subplots(1, 3)
        extent, sure = (0, columns, rows, 0), self.phase.confidence >= LEAST_CONFIDENCE
        picture.imshow(self._preview(), cmap="gray", vmin=0, vmax=1, extent=extent)
        picture.set(title="left view", anchor="S")
        most = max(float(np.abs(self.phase.disparity[sure]).max(initial=0)), 0.1)
        tiles = np.ma.masked_array(self.phase.disparity, ~sure)
        for axes, values, colours, limits, label in (
            (disparity, tiles, "RdBu_r", (-most, most), "disparity, px (grey is doubtful)"),
            (confidence, self.phase.confidence, "viridis", (0, 1), "confidence"),
        ):
            drawn = axes.imshow(
                values, colours, clim=limits, extent=extent, interpolation="nearest"
            )
            axes.set(title=label, facecolor="0.55", yticks=[])
            figure.colorbar(drawn, location="bottom", shrink=0.8, pad=0.02)
        write_figure(figure, path, inputs)

    def _median(self, tiles: Pixels) -> float | None:
        sure = tiles[self.phase.confidence >= LEAST_CONFIDENCE]
        return round(float(np.median(sure)), 4) if sure.size else None

    def _preview(self) -> Pixels:
        step = 1 + max(self._left.shape) // _SHOWN_SIDE_PX
        return for_display(self._left[::step, ::step], self._profile.black_level)
