"""The parts of a stack that are scored, and quick access to them in any slice."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple, Protocol

import numpy as np

from afcore.frame import Pixels
from afcore.io.learnaf import LearnafStack
from afcore.io.stack import Stack, Views
from afcore.stack_camera import stack_window
from afcore.window import Window
from aftools.evaluation.plan import Plan
from aftools.evaluation.sources import Source


class Patch(NamedTuple):
    """A rectangle in pixels, with the median of its depth map if there is one."""

    top: int
    left: int
    height: int
    width: int
    depth: float | None = None

    def cut(self, pixels: Pixels, top: int = 0, left: int = 0) -> Pixels:
        """Its part of a picture whose corner lies at `top`, `left`."""
        row, column = self.top - top, self.left - left
        return pixels[row : row + self.height, column : column + self.width]


class PatchReader(Protocol):
    """Gives one patch of one slice."""

    def __call__(self, patch: Patch, number: int) -> Views: ...


def choose_patches(source: Source, shape: tuple[int, int], plan: Plan) -> list[Patch]:
    """A grid of patches whose depth is trusted, or without a depth map the window."""
    if not isinstance(source.place, LearnafStack):
        rows, columns = (plan.window or stack_window(shape)).slices(shape, least=32)
        return [
            Patch(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)
        ]

    depth, confidence = source.place.read_depth()
    height, width = (min(plan.patch_px, side) for side in shape)
    patches = []
    for top in _starts(shape[0], height, plan.stride_px):
        for left in _starts(shape[1], width, plan.stride_px):
            window = Window(left / shape[1], top / shape[0], width / shape[1], height / shape[0])
            if np.median(confidence[window.slices(confidence.shape)]) >= plan.least_confidence:
                median = float(np.median(depth[window.slices(depth.shape)]))
                patches.append(Patch(top, left, height, width, median))
    count = min(len(patches), plan.most_patches or len(patches))
    return [patches[(2 * n + 1) * len(patches) // (2 * count)] for n in range(count)]


@contextmanager
def spooled(stack: Stack, patches: Sequence[Patch]) -> Iterator[PatchReader]:
    """Decode each slice once, into a temporary file, so that memory holds only one at a time."""
    top, left = min(p.top for p in patches), min(p.left for p in patches)
    bottom, right = max(p.top + p.height for p in patches), max(p.left + p.width for p in patches)
    area = Patch(top, left, bottom - top, right - left)
    with tempfile.TemporaryFile() as file:
        types = []
        for one in stack.slices:
            views = one.read(grey=True)
            types.append(views[0].dtype)
            for view in views:
                file.write(np.ascontiguousarray(area.cut(view)).data)
        stack.check_types(types)
        yield partial(_read, file, area, types[0], len(stack.slices[0].views))


def _read(
    file: IO[bytes], area: Patch, dtype: np.dtype, count: int, patch: Patch, number: int
) -> Views:
    views = []
    for view in range(number * count, (number + 1) * count):
        rows = np.empty((patch.height, area.width), dtype)
        file.seek((view * area.height + patch.top - area.top) * rows.strides[0])
        file.readinto(rows)  # type: ignore[attr-defined]
        views.append(np.ascontiguousarray(patch.cut(rows, patch.top, area.left)))
    return tuple(views)


def _starts(size: int, length: int, stride: int) -> range:
    """Centred, so that the leftover is shared between both borders."""
    return range((size - length) % stride // 2, size - length + 1, stride)
