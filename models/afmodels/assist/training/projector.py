"""A DOE that learns from the disparity error, starting from any phase.

One step's crops say almost nothing about one diffraction order: its gradient is mostly noise.
But the scenes and the network treat every place alike, so orders with like surroundings have the
same expected gradient. The gradient is therefore regressed on a few features of each order's
surroundings, over all orders and many steps, and the phase follows the fitted one.
"""

from itertools import product

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from afcore.assist.doe import LEVEL_RADIANS, Doe, resampling
from afcore.assist.rig import StereoRig
from afcore.frame import Floats
from afmodels.assist.training.optics import PATTERN_SHAPE, far_field, quantised

_STEPS_PER_UPDATE = 8
_KEPT_SHARE = 0.9
"""Of the regression's sums, from one update to the next."""
_RIDGE = 1e-3
_CLIP_MEANS = 10.0
_BRIGHTNESS_KNOTS = (0.0, 1.5, 4.0, 10.0, 25.0, 60.0, 150.0)
"""In units of an order's even share of the light."""
_NEIGHBOURS, _SURROUND_SIGMAS = 3, (3.0, 6.0, 12.0)
_RADIANS_PER_STEP = 0.15
_MOMENTUM = 0.7


class LearnedProjector(nn.Module):
    """Use `pattern` in each step, and call `learn` once its gradient is known."""

    pattern: Tensor
    """That of the quantised DOE, in camera pixels."""

    def __init__(self, start: Doe, rig: StereoRig) -> None:
        super().__init__()
        side = len(start.levels)
        # Anywhere within its level, so that some samples can cross to the next from the first step.
        within = np.random.default_rng(0).uniform(-0.499, 0.499, (side, side))
        self.phase = nn.Buffer(torch.tensor(start.phase + LEVEL_RADIANS * within).float())
        down, across = (resampling(rig, side, pixels) for pixels in PATTERN_SHAPE)
        self._view = tuple(_in_view(matrix) for matrix in (down, across))
        self._down, self._across = (torch.tensor(m).to_sparse() for m in (down, across))
        count = len(_features(np.ones((16, 16), np.float32)))
        self.gram = nn.Buffer(torch.zeros(count, count, dtype=torch.float64))
        self.moments = nn.Buffer(torch.zeros(count, dtype=torch.float64))
        self.velocity = nn.Buffer(torch.zeros(side, side))
        self.gradient = nn.Buffer(torch.zeros(PATTERN_SHAPE))
        self.pattern = nn.Buffer(self._projected())

    def doe(self) -> Doe:
        """The quantised DOE, as it would be made."""
        return Doe.from_phase(self.phase.numpy())

    def learn(self, gradient: Tensor, step: int, rate: float) -> None:
        """Take in the loss's gradient by `pattern`. `rate` scales the step of the phase."""
        # A few barely matchable pixels would otherwise outweigh the rest.
        most = _CLIP_MEANS * gradient.abs().sum() / (gradient.count_nonzero() + 1) + 1e-30
        self.gradient.add_((gradient / most).clamp(-1, 1))
        if (step + 1) % _STEPS_PER_UPDATE:
            return
        phase = self.phase.clone().requires_grad_()
        with torch.enable_grad():
            power = far_field(quantised(phase))
        (slope,) = torch.autograd.grad(power, phase, self._pooled(power.detach()))
        self.velocity.lerp_(slope / (slope.square().mean().sqrt() + 1e-30), 1 - _MOMENTUM)
        self.phase.sub_(rate * _RADIANS_PER_STEP * self.velocity)
        self.gradient.zero_()
        self.pattern.copy_(self._projected())

    def _pooled(self, power: Tensor) -> Tensor:
        """The expected gradient by each order's power, which is 0 beyond the view."""
        by_order = (self._across.T @ (self._down.T @ self.gradient).T.contiguous()).T[self._view]
        brightness = power[self._view] * power.numel()
        features = torch.from_numpy(_features(brightness.numpy())).flatten(1)
        # A step of the phase changes an order in proportion to its brightness.
        weighted = features * brightness.flatten()
        self.gram.mul_(_KEPT_SHARE).add_(weighted @ features.T)
        self.moments.mul_(_KEPT_SHARE).add_(weighted @ by_order.flatten())
        ridge = torch.diag(_RIDGE * self.gram.diag() + 1e-6 * self.gram.diag().mean() + 1e-30)
        fitted = torch.linalg.solve(self.gram + ridge, self.moments).float() @ features
        pooled = torch.zeros_like(power)
        pooled[self._view] = fitted.view_as(brightness)
        return pooled

    def _projected(self) -> Tensor:
        rows = self._down @ far_field(quantised(self.phase))
        return (self._across @ rows.T.contiguous()).T.contiguous()


def _in_view(matrix: Floats) -> slice:
    """The orders of which most light falls on the pattern, along one axis."""
    seen = np.flatnonzero(matrix.sum(0) > matrix.sum(0).max() / 2)
    return slice(seen[0], seen[-1] + 1)


def _features(brightness: Floats) -> Floats:
    """(features, rows, columns): an order's own brightness, its neighbours' and its surround's."""
    level = np.log1p(brightness)
    knots = np.log1p(_BRIGHTNESS_KNOTS).tolist()
    planes = [np.ones_like(level), *(np.maximum(level - knot, 0) for knot in knots)]
    n, (rows, columns) = _NEIGHBOURS, level.shape
    amplitude = np.sqrt(brightness)
    padded = np.pad(amplitude - amplitude.mean(), n)
    for y, x in list(product(range(n + 1), repeat=2))[1:]:
        band = padded[n - y : n - y + rows] + padded[n + y : n + y + rows]
        planes.append(band[:, n - x : n - x + columns] + band[:, n + x : n + x + columns])
    for sigma in _SURROUND_SIGMAS:
        planes.append(cv2.GaussianBlur(brightness - brightness.mean(), (0, 0), sigma))
    return np.stack(planes)
