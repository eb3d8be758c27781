"""Noticing, by contrast alone, that a search is worth running again."""

from dataclasses import dataclass

import numpy as np

from afcore.frame import Floats
from afcore.measure.contrast import Bands
from afcore.search.view import View

_CHANGE = 0.2
_SIGMAS = 4.0
_REFERENCE_FRAMES = 8


@dataclass
class ContrastWatch:
    """Compares each frame with how the window looked just after the verdict."""

    reference: Floats | None = None
    frames: int = 0

    def changed(self, view: View) -> bool:
        """Whether this frame's contrast is clearly not the reference's."""
        contrast = view.contrast
        if contrast is None:
            return False
        if isinstance(contrast, Bands):
            values, errors = (array[:, :3] for array in contrast.contrast())
            now, noise = values.sum(axis=0), np.sqrt((errors**2).sum(axis=0))
        else:
            now, noise = contrast.sum(keepdims=True), np.zeros(1)
        if self.reference is None or self.reference.shape != now.shape:
            self.reference, self.frames = now, 1
            return False
        noise *= np.sqrt(1 + 1 / self.frames)
        size = np.maximum(np.abs(now), np.abs(self.reference))
        if (np.abs(now - self.reference) > _CHANGE * size + _SIGMAS * noise).any():
            return True
        if self.frames < _REFERENCE_FRAMES:
            self.frames += 1
            self.reference = self.reference + (now - self.reference) / self.frames
        return False
