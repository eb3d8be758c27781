"""Gains of `deblur` on real captures, and of `dereflect` on made-up reflections."""

import numpy as np

from afcore.imaging import DualPixelPair, MeasuredKernels, deblur, dereflect, has_reflection
from afcore.imaging.planes import Pixels, Plane
from afcore.io.pair_sets import find_pair_scenes, middle_origin
from afcore.io.pictures import read_pair, read_picture
from aftools.common.captures import DATA
from aftools.evaluation.deblur_scores import psnr, tile_errors
from aftools.evaluation.pair_scoring import Trial
from trials.reflections import pixel4_mixtures


def gains(pair: DualPixelPair, sharp: Plane, truth: Pixels) -> list[float]:
    """In dB over all tiles, and of the average tile; then the percentage that lose over 1 dB."""
    origin = middle_origin(sharp.shape, truth.shape)
    before, after = (tile_errors(p, truth, origin) for p in (pair.vignetted().combined(), sharp))
    each = 10 * np.log10(before / after)
    return [10 * np.log10(before.mean() / after.mean()), each.mean(), 100 * (each < -1).mean()]


def show(label: str, rows: list[list[float]]) -> None:
    whole, average, worse = np.mean(rows, axis=0)
    each = ", ".join(f"{row[0]:.1f}" for row in rows)
    print(f"{label}: {whole:+.2f} dB ({each}); average tile {average:+.2f}; {worse:.1f}% worse")


def pixel4() -> None:
    measured, fitted = [], []
    for scene in find_pair_scenes(DATA / "pixel4"):
        assert scene.sharp and scene.kernels
        truth, pair = read_picture(scene.sharp), Trial().read(scene)
        measured.append(gains(pair, deblur(pair, MeasuredKernels.load(*scene.kernels)), truth))
        pair = DualPixelPair(*read_pair(*scene.views))
        fitted.append(gains(pair, deblur(pair), truth))
    show("Pixel 4, with black level, flat fields and kernels", measured)
    show("Pixel 4, with no option", fitted)


def canon() -> None:
    rows = []
    for folder in sorted((DATA / "canon-r6" / "flat" / "001").iterdir()):
        wide, narrow = (
            DualPixelPair(*read_pair(folder / stop / "l.png", folder / stop / "r.png"))
            for stop in ("f4", "f20")
        )
        rows.append(gains(wide, deblur(wide), narrow.combined()))
    show("Canon planes at f/4 against f/20, with no option", rows)


def reflections() -> None:
    found = [
        psnr(dereflect(one.pair), one.background) - psnr(one.pair.combined(), one.background)
        for offset in (2, 5)
        for one in pixel4_mixtures(DATA, offset)
    ]
    each = ", ".join(f"{gain:.1f}" for gain in sorted(found))
    print(f"dereflect, {len(found)} mixtures: {np.mean(found):+.2f} dB ({each})")
    changed = [has_reflection(Trial().read(scene)) for scene in find_pair_scenes(DATA)]
    print(f"dereflect changes {sum(changed)} of {len(changed)} real pairs")


def main() -> None:
    pixel4()
    canon()
    reflections()


if __name__ == "__main__":
    main()
