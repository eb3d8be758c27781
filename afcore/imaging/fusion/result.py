"""A fused picture, and what was done to make it."""

from dataclasses import dataclass

import numpy as np

from afcore.errors import InputError
from afcore.imaging.fusion.frames import slices_to_fuse
from afcore.imaging.fusion.registration import Placement
from afcore.imaging.planes import Pixels, Plane, corners, in_type, strips
from afcore.io.atomic import PathLike
from afcore.io.picture_metadata import Metadata, read_metadata
from afcore.io.pictures import check_format, holds, opaque, read_picture, write_picture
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
    channels: int = 1
    """How many of a microscope's channels `picture` has on its last axis, if more than one."""

    def save(self, path: PathLike) -> list[str]:
        """Write the picture with the reference frame's metadata, and never over a frame.

        Returns a note for anything that the format could not hold.
        """
        picture, metadata, notes = self.picture, self._metadata(), []
        if self.channels == 1 and picture.shape[2:] in ((2,), (4,)):
            is_opaque = picture[..., -1].min() >= opaque(picture)
            if is_opaque or not holds(path, "alpha"):
                picture = picture[..., :-1]
                notes += [] if is_opaque else [f"{path} cannot keep the alpha; a PNG or TIFF does"]
        as_channels = _stay_channels(self.channels, picture, metadata)
        write_picture(
            path,
            picture,
            metadata=metadata,
            inputs=self._files(),
            is_result=True,
            as_channels=as_channels,
        )
        return notes

    def save_depth(self, path: PathLike) -> None:
        """Write the depth as floats, or in a PNG or JPEG from black at the first frame to white."""
        if self.depth is None:
            raise InputError("there is no depth map to save: fuse with depth=True")
        pixels: Pixels = self.depth
        if kind := depth_type(path):
            span = self.positions[-1] - self.positions[0]
            scale, pixels = np.iinfo(kind).max / (span or 1), np.empty(self.depth.shape, kind)
            for rows, _, _ in strips(len(pixels), 0):  # to bound the memory
                pixels[rows] = in_type((self.depth[rows] - self.positions[0]) * scale, pixels.dtype)
        metadata = Metadata(scale=self._metadata().scale)
        write_picture(path, pixels, metadata=metadata, inputs=self._files(), is_result=True)

    def _metadata(self) -> Metadata:
        if not self.stack:
            return Metadata()
        return read_metadata(slices_to_fuse(self.stack)[self.reference].views[0])

    def _files(self) -> set[PathLike]:
        return set(self.stack.files) if self.stack else set()


def check_saving(path: PathLike, stack: Stack) -> None:
    """Refuse, before the work, a format that cannot hold the fusion of this stack."""
    page = stack.slices[0].views[0]
    pixels = read_picture(page, grey=bool(page.channels))
    as_channels = _stay_channels(len(page.channels), pixels, read_metadata(page))
    check_format(path, pixels.dtype.name, *["channels"] * as_channels)


def _stay_channels(count: int, pixels: Pixels, metadata: Metadata) -> bool:
    """Three 8-bit channels with no names or colours of their own are how ImageJ splits RGB."""
    is_plain = not (metadata.channel_names or metadata.channel_colours)
    return count > 1 and not (count == 3 and pixels.dtype == np.uint8 and is_plain)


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
