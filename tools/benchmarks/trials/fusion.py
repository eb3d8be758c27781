"""What fusion is measured with: the enfuse chain, real pairs, and stacks with a known truth."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from afcore.imaging.fusion import Fused
from afcore.imaging.planes import Pixels, corner_shift
from afcore.io.pictures import read_picture
from afcore.io.rgbd import RgbdFiles, read_rgbd
from afsim.focal_stacks import RenderedStack, photo_surfaces, render_stack
from trials.costs import Cost, cost_of

_ALIGN = "align_image_stack -m --use-given-order -a al_"
_ENFUSE = "enfuse --exposure-weight=0 --saturation-weight=0 --contrast-weight=1 --hard-mask"
_BORDER_PX = 20


def run_enfuse(files: Sequence[Path], folder: Path) -> Cost:
    """Write `enfuse.tif`, in the first frame's geometry, to an empty folder."""
    aligning = cost_of([*_ALIGN.split(), *(file.absolute() for file in files)], folder)
    fusing = cost_of([*_ENFUSE.split(), "-o", "enfuse.tif", *sorted(folder.glob("al_*"))], folder)
    peak_mb = max(aligning.peak_mb, fusing.peak_mb)
    return Cost(aligning.wall_s + fusing.wall_s, aligning.cpu_s + fusing.cpu_s, peak_mb)


def real_pairs(folder: Path) -> Iterator[list[Pixels]]:
    """The pictures named like `01_A` and `01_B`."""
    for first in sorted(folder.glob("*_A.*")):
        yield [read_picture(first.with_stem(first.stem[:-1] + side)) for side in "AB"]


def rendered_scene(files: RgbdFiles, seed: int) -> RenderedStack:
    """Eight noisy frames of a photograph with depth, which breathe one way or the other."""
    surfaces = photo_surfaces(read_picture(files.photo), read_rgbd(files)[1])
    breathing = 0.03 * (-1) ** seed
    return render_stack(surfaces, 8, 16, breathing=breathing, shake_px=0.5, noise=2, seed=seed)


def psnr_db(picture: Pixels, stack: RenderedStack, reference: int) -> tuple[float, float]:
    """Overall and near depth edges, for a picture in that frame's geometry, less its border."""
    inner = (slice(_BORDER_PX, -_BORDER_PX),) * 2
    errors = ((picture - stack.truth(reference)) ** 2)[inner]
    near_edges = errors[stack.edge_band(reference)[inner]]
    whole, band = (float(10 * np.log10(255**2 / part.mean())) for part in (errors, near_edges))
    return whole, band


def worst_corner_px(fused: Fused, stack: RenderedStack) -> float:
    """The largest error of registration in any frame."""
    to_scene = [np.vstack([matrix, [0, 0, 1]]) for matrix in stack.to_scene]
    back = np.linalg.inv(to_scene[fused.reference])
    return max(
        corner_shift(back @ matrix @ placement.matrix, stack.frames[0].shape)
        for placement, matrix in zip(fused.placements, to_scene, strict=True)
    )
