"""The simulator beside real cameras: the Pixel 4's kernels and the Canon's flat charts."""

import sys
from pathlib import Path

import numpy as np

from aftools.common.captures import DATA
from trials.fidelity import canon, pixel4


def show_pixel4(data: Path) -> None:
    """Three kernel models against the 48 measured pairs."""
    measured = pixel4.read_kernels(data)
    print("Pixel 4 kernels (Xin et al. 2021)")
    for title, fit in (
        ("hard half discs, held-out pairs", pixel4.fit_half_discs),
        ("one field model, held-out pairs", pixel4.fit_field),
        ("a pupil for each pair", pixel4.fit_each),
    ):
        match = fit(measured)
        print(
            f"  {title:33} overlap {match.overlap:.1%}, "
            f"disparity off by {match.disparity_error_px:.2f} px",
            *(f"{value:.2f}" for value in match.parameters),
        )


def show_canon(data: Path) -> None:
    """Fit on some tiles or one distance, and predict the rest."""
    near, far = flats = [canon.Flat(data, distance) for distance in canon.DISTANCES_MM]
    fitted = np.indices(canon.GRID).sum(axis=0) % 2 == 0
    lens = canon.fit_lens(flats, fitted)
    print("Canon R6 II flats (He et al. 2025), disparity in px by column of tiles")
    print(
        f"  fitted on half the tiles: {lens.disparity_per_dioptre:.2f} px per dioptre, "
        f"fall-off {lens.gain_falloff:.2f}, focus error {lens.focus_error:+.3f} dioptre"
    )
    for distance, flat, other in zip(canon.DISTANCES_MM, flats, (far, near), strict=True):
        simulated = flat.simulated_px(lens)
        for title, grid in (("real", flat.real_px), ("simulated", simulated)):
            print(f"  {distance:4} mm {title:10}", *(f"{px:+.2f}" for px in grid.mean(axis=0)))
        held_out = np.abs(simulated - flat.real_px)[~fitted].mean()
        across = np.abs(flat.simulated_px(canon.fit_lens([other])) - flat.real_px).mean()
        print(f"    off by {held_out:.3f} on held-out tiles, {across:.3f} from the other distance")


if __name__ == "__main__":
    if not DATA.is_dir():
        sys.exit(f"there are no real captures at {DATA}: set AFCORE_DATA")
    show_pixel4(DATA)
    show_canon(DATA)
