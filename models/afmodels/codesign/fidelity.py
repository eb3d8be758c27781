"""How well the lens proxy stands in for the tracer."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from afcore.frame import Floats
from afmodels.codesign.imaging import LIGHT, Camera, render_psfs
from afmodels.codesign.lens_proxy import LensProxy, Region
from afmodels.codesign.survey import traced_optics

_FIELDS_EACH = 4


class Fidelity(NamedTuple):
    """Pearson correlations of RGB PSFs with the tracer's, on designs and fields never learned."""

    mean: float
    least: float
    unlearned: float
    """The baseline: the mean correlation if the region's middle stands in for every design."""
    vignetting_error: float
    """The largest error in vignetting, as a share of the light on axis."""


def check_proxy(
    region: Region, proxy: LensProxy, camera: Camera, rng: np.random.Generator, designs: int
) -> Fidelity:
    """Compare on new random designs of the region."""
    bench, bundles = region.bench, []
    for offset in region.draw(rng, designs):
        fields = np.sqrt(rng.random(_FIELDS_EACH))
        traced = traced_optics(bench.space.lens(region.designs(offset)), bench.widest_deg)
        given = torch.from_numpy(offset).float()
        bundles.append((traced(fields), proxy(given, fields), proxy(0 * given, fields)))
    rays = [torch.cat(column) for column in zip(*bundles, strict=True)]
    true, learned, middle = (render_psfs(r, camera.f_number, camera.pixel_um) for r in rays)
    found = _correlations(true, learned)
    return Fidelity(
        float(found.mean()),
        float(found.min()),
        float(_correlations(true, middle).mean()),
        float((rays[0][..., LIGHT].sum(-1) - rays[1][..., LIGHT].sum(-1)).abs().max()),
    )


def overall(checks: list[Floats]) -> Fidelity:
    """One result from those of several rounds."""
    means, leasts, unlearned, vignetting = np.transpose(checks)
    return Fidelity(*map(float, (means.mean(), leasts.min(), unlearned.mean(), vignetting.max())))


def _correlations(first: Tensor, second: Tensor) -> Tensor:
    first, second = (psfs.flatten(1) - psfs.mean((1, 2, 3))[:, None] for psfs in (first, second))
    return torch.cosine_similarity(first, second)
