"""A learned stand-in for the tracer, from a design and a field to a PSF and its vignetting."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign.bench import Bench, Linearised, between_fields
from afmodels.codesign.imaging import LIGHT
from afmodels.codesign.spot import whitening
from afmodels.codesign.survey import mirrored
from afmodels.training.loop import Schedule, fit

_WIDEST_REACH = 0.16
_MOST_BEND = 0.3  # the most nonlinearity at the region's rim, in units of offset
_PROBES = 8
_DESIGNS_PER_VARIABLE = 2.5
_LEAST_DESIGNS = 96
_COMPONENTS = 40
_WIDTH = 48
_SCHEDULE = Schedule(steps=400, learning_rate=0.02, weight_decay=0.5)


@dataclass(frozen=True)
class Region:
    """The designs around one, as offsets. Those of length 1 move rays by up to `unit_um` RMS."""

    bench: Bench
    centre: Floats
    slopes: Linearised
    unit_um: float
    reach: float
    """The largest change in the variables that such an offset makes."""

    @classmethod
    def around(cls, bench: Bench, centre: Floats, unit_um: float, rng: np.random.Generator) -> Self:
        """The largest region about a design where the rays are nearly linear in the variables."""
        bench = bench.evenly_weighted()  # or large changes in the corners would cost nothing
        slopes, reach = bench.linearise(centre), _WIDEST_REACH
        here = bench.landings_um(bench.measure(centre[None]).rays)
        while reach > _WIDEST_REACH / 1000:
            region = cls(bench, centre, slopes, unit_um, reach)
            moves = region.draw(rng, _PROBES) @ region.axes.T
            reach /= 2
            try:
                found = bench.landings_um(bench.measure(centre + moves).rays)
            except InputError:  # the step gives no valid lens
                continue
            bend_um = np.linalg.norm(found - here - moves @ slopes.landings_um.T, axis=1)
            if bend_um.mean() < _MOST_BEND * unit_um:
                break
        return region

    @property
    def stiffness(self) -> float:
        """In square um for a unit of the variables."""
        return (self.unit_um / self.reach) ** 2

    @property
    def axes(self) -> Floats:
        """Takes an offset to a change of design."""
        return self.unit_um * whitening(self.slopes, self.stiffness)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Random offsets, from half a unit long to a whole one."""
        directions = rng.standard_normal((count, len(self.centre)))
        lengths = rng.uniform(0.5, 1, count) / np.linalg.norm(directions, axis=1)
        return np.asarray(directions * lengths[:, None])

    def designs(self, offsets: Floats) -> Floats:
        """The variables of each offset."""
        return self.centre + offsets @ self.axes.T


class LensProxy(nn.Module):
    """A small network gives the principal components of the rays, which `render_psfs` draws.

    Rays are smooth in the design, unlike a PSF's pixels, so about a hundred traced designs are
    enough to train it. One output serves every azimuth, defocus and half of the pupil.
    """

    def __init__(self, region: Region, rng: np.random.Generator) -> None:
        """Trace designs from the region, and learn them."""
        super().__init__()
        bench, size = region.bench, len(region.centre)
        drawn = region.draw(rng, max(int(_DESIGNS_PER_VARIABLE * size), _LEAST_DESIGNS) // 2)
        # Opposite pairs keep the linear part apart from the curved.
        offsets = np.concatenate([np.zeros((1, size)), drawn, -drawn])
        rays = torch.from_numpy(bench.measure(region.designs(offsets)).rays).float()
        inputs = torch.from_numpy(offsets).float()
        # In these units, an error in any of a ray's five numbers matters about as much.
        cone = 0.5 / bench.space.start.f_number
        units = torch.tensor([region.unit_um, region.unit_um, cone / 4, cone / 4, 1 / bench.rays])
        changes = (rays - rays[0]) / units
        changes[..., :LIGHT] *= (rays * rays[0])[..., LIGHT:] > 0  # a lost ray lands nowhere
        changes = changes.flatten(1)
        basis = torch.linalg.svd(changes, full_matrices=False).Vh[:_COMPONENTS]
        spread = changes.square().sum(1).mean().sqrt()
        codes = changes @ basis.T / spread

        self.centre, self.basis = rays[0], spread * basis.view(-1, *rays.shape[1:]) * units
        self.linear = torch.linalg.lstsq(inputs, codes, driver="gelsd").solution
        self.hidden = nn.Linear(size, _WIDTH)
        self.curved = nn.Linear(_WIDTH, len(basis), bias=False)
        self.hidden.weight.data = torch.from_numpy(rng.normal(0, 0.5, (_WIDTH, size))).float()
        nn.init.zeros_(self.hidden.bias)
        nn.init.zeros_(self.curved.weight)
        fit(self, lambda _: (self._codes(inputs) - codes).square().mean().log(), _SCHEDULE)
        self.requires_grad_(False)

    def forward(self, offsets: Tensor, fields: Floats | None = None) -> Tensor:
        """Bundles (..., field, colour, ray, 5) for offsets (..., variable), or at `FIELDS`."""
        rays = self.centre + torch.tensordot(self._codes(offsets), self.basis, 1)
        if fields is not None:
            weights = torch.from_numpy(between_fields(fields)).float()
            rays = (weights @ rays.flatten(-3)).unflatten(-1, rays.shape[-3:])
        return mirrored(rays)

    def _codes(self, offsets: Tensor) -> Tensor:
        codes: Tensor = offsets @ self.linear + 0.1 * self.curved(self.hidden(offsets).square())
        return codes
