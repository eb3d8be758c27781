"""A fused picture, and what was done to make it."""

from dataclasses import dataclass

import numpy as np

from afcore.errors import InputError
from afcore.imaging.fusion.frames import slices_to_fuse
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.planes import Pixels, Plane, corners
from afcore.io.atomic import PathLike
from afcore.io.picture_metadata import read_metadata
from afcore.io.pictures import write_picture
from afcore.io.stack import Stack


@dataclass(frozen=True, eq=False)
class Fused:
    """Frames are listed in order of focus."""

    picture: Pixels
    """In the frames' type and the reference frame's geometry."""
    depth: Plane | None
    """If asked for: the position, among `positions`, at which each pixel is sharpest."""
    names: tuple[str, ...]
    positions: tuple[float, ...]
    placements: tuple[Placement, ...]
    reference: int
    origin: tuple[int, int]
    """The x and y, in the reference frame, of a cropped picture's first pixel."""
    notes: tuple[str, ...]
    """What the user should be told, such as a frame that could not be aligned."""
    stack: Stack | None

    def save(self, path: PathLike) -> None:
        """Write the picture with the reference frame's EXIF and ICC profile, never over a frame."""
        metadata = None
        if self.stack:
            metadata = read_metadata(slices_to_fuse(self.stack)[self.reference].views[0])
        write_picture(path, self.picture, metadata=metadata, inputs=self._files())

    def save_depth(self, path: PathLike) -> None:
        """Write the depth as floats, or in a PNG or JPEG from black at the first frame to white."""
        if self.depth is None:
            raise InputError("there is no depth map to save: fuse with depth=True")
        pixels: Pixels = self.depth
        if kind := depth_type(path):
            span = self.positions[-1] - self.positions[0]
            shares = (self.depth - self.positions[0]) / (span or 1)
            pixels = np.rint(shares.clip(0, 1) * np.iinfo(kind).max).astype(kind)
        write_picture(path, pixels, inputs=self._files())

    def _files(self) -> set[PathLike]:
        return set(self.stack.files) if self.stack else set()


def depth_type(path: PathLike) -> str | None:
    """The whole numbers that a depth map of this name is scaled to; None if it holds floats."""
    suffix = str(path).lower().rpartition(".")[2]
    return {"png": "uint16", "pgm": "uint16", "jpg": "uint8", "jpeg": "uint8"}.get(suffix)


def common_area(placements: list[Placement], shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of the reference that every frame shows."""
    x, y, _ = np.stack([np.linalg.inv(p.matrix) @ corners(shape) for p in placements], axis=1)
    left, top = (int(np.ceil(sides.max() - 1e-6)) for sides in (x[:, [0, 3]], y[:, :2]))
    right, bottom = (int(np.floor(sides.min() + 1e-6)) + 1 for sides in (x[:, 1:3], y[:, 2:]))
    if left >= right or top >= bottom:
        raise InputError("cannot crop: no part of the scene is in every frame")
    return slice(top, bottom), slice(left, right)
