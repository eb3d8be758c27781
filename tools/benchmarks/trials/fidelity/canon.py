"""The simulator against the Canon R6 II's flat charts (He et al. 2025).

Each chart was also shot at f/20, which is nearly sharp. That picture is the simulated scene, and
one matcher measures the simulated and the real f/4 pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from afcore.frame import DISPLAY_GAMMA, Floats, Pixels
from afcore.io.pictures import read_pair
from afcore.profile import CameraProfile
from afsim import ModuleSpec, OpticsSpec, Scene
from afsim.imager import Imager
from aftools.baselines.zncc import zncc_phase

DISTANCES_MM = (600, 1500)
GRID = (4, 8)

_FOCUS_DIOPTRES = 1.0
_PROFILE = CameraProfile(
    focal_length_mm=50, f_number=4, pixel_pitch_um=46.9, disparity_per_dioptre=-1.5
)


@dataclass(frozen=True)
class Lens:
    """What is fitted. Blur size is not: it follows from the lens's data sheet."""

    gain_factor: float
    gain_falloff: float
    focus_error: float = 0.0
    """True focus less the nominal 1 dioptre."""

    @property
    def disparity_per_dioptre(self) -> float:
        """In the middle of the field."""
        return self.gain_factor * (_PROFILE.disparity_per_dioptre or 0)


class Flat:
    """One chart at one distance."""

    def __init__(self, data: Path, distance_mm: int) -> None:
        folder = data / "canon-r6" / "flat" / "001" / f"{distance_mm:04}"
        blurred, sharp = (
            read_pair(folder / stop / "l.png", folder / stop / "r.png", grey=True)
            for stop in ("f4", "f20")
        )
        linear = np.mean(np.array(sharp, np.float32) ** DISPLAY_GAMMA, axis=0)
        self._scene, self._shape = Scene.flat(linear, 1000 / distance_mm), linear.shape
        self.real_px = _disparity(*blurred)

    def simulated_px(self, lens: Lens) -> Floats:
        """The disparity of each tile of the simulated pair."""
        optics = OpticsSpec(
            gain_factor=lens.gain_factor,
            gain_falloff=lens.gain_falloff,
            vignetting=0,  # the f/20 picture has these three in it already
            imbalance=(1, 1),
            breathing=0,
        )
        imager = Imager(ModuleSpec(profile=_PROFILE, shape=self._shape, optics=optics))
        views = imager.views(self._scene, _FOCUS_DIOPTRES + lens.focus_error, 0)
        return _disparity(*views ** (1 / DISPLAY_GAMMA))


def fit_lens(flats: Sequence[Flat], tiles: Pixels | None = None) -> Lens:
    """Fit to the chosen tiles, by default all. The focus error takes two distances."""
    chosen = np.ones(GRID, bool) if tiles is None else tiles

    def errors(values: Sequence[float]) -> Floats:
        lens = Lens(*values)
        return np.concatenate(
            [(f.simulated_px(lens) - f.real_px)[chosen] for f in flats], dtype=float
        )

    count = 3 if len(flats) > 1 else 2
    start, least, most = np.array([(1, 0.5, 0.02), (0.1, 0, -0.2), (3, 1, 0.2)])[:, :count]
    fit = least_squares(errors, start, bounds=(least, most), diff_step=0.02, ftol=1e-2)
    return Lens(*fit.x.tolist())


def _disparity(left: Pixels, right: Pixels) -> Floats:
    return zncc_phase(left, right, GRID, search_px=4).disparity
