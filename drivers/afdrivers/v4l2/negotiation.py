"""Agreeing on a picture format with a capture node."""

import errno
from itertools import count
from typing import Any

from linuxpy.video import raw

from afcore.errors import DeviceError, InputError
from afdrivers.host import Node, device_errors
from afdrivers.pixels.encodings import ENCODINGS, Raster


def fourcc(name: str) -> int:
    """The number that stands for a format's four letters."""
    return int.from_bytes(name.ljust(4).encode(), "little")


def fourcc_name(code: int) -> str:
    """The letters of a format."""
    return code.to_bytes(4, "little").decode(errors="replace").strip()


def describe_node(node: Node) -> tuple[str, str, int | None]:
    """A video node's driver, its name, and its buffer type if it captures pictures."""
    found = raw.v4l2_capability()
    node.ioctl(raw.IOC.QUERYCAP, found)
    buffer_type = None
    if found.device_caps & raw.Capability.VIDEO_CAPTURE:
        buffer_type = int(raw.BufType.VIDEO_CAPTURE)
    elif found.device_caps & raw.Capability.VIDEO_CAPTURE_MPLANE:
        buffer_type = int(raw.BufType.VIDEO_CAPTURE_MPLANE)
    return found.driver.decode(errors="replace"), found.card.decode(errors="replace"), buffer_type


def negotiate(
    node: Node, size: tuple[int, int] | None = None, pixel_format: str | None = None
) -> tuple[int, Raster]:
    """Set a format, keeping the node's own size and format where none is asked for.

    Returns the buffer type and what the buffers will hold.
    """
    if pixel_format is not None and pixel_format not in ENCODINGS:
        raise InputError(f"unknown pixel format {pixel_format!r}; use {', '.join(ENCODINGS)}")
    with device_errors(f"set a format on {node.path}"):
        *_, buffer_type = describe_node(node)
        if buffer_type is None:
            raise DeviceError(f"{node.path} does not capture pictures")
        multiplanar = buffer_type == raw.BufType.VIDEO_CAPTURE_MPLANE
        form = raw.v4l2_format(type=buffer_type)
        node.ioctl(raw.IOC.G_FMT, form)
        picture = form.fmt.pix_mp if multiplanar else form.fmt.pix
        plane = picture.plane_fmt[0] if multiplanar else picture
        pixel_format = pixel_format or _readable_format(node, buffer_type, picture)
        current = (picture.pixelformat, picture.field, picture.width, picture.height)
        wanted = (fourcc(pixel_format), int(raw.Field.NONE), *(size or current[2:]))
        if wanted != current:  # setting a format also resets a webcam's frame rate
            picture.pixelformat, picture.field, picture.width, picture.height = wanted
            plane.bytesperline = plane.sizeimage = 0
            node.ioctl(raw.IOC.S_FMT, form)

    given = fourcc_name(picture.pixelformat), (picture.width, picture.height)
    if given != (pixel_format, size or given[1]):
        width, height = size or given[1]
        raise DeviceError(
            f"{node.path} cannot give {pixel_format} at {width}x{height}; "
            f"the nearest it has is {given[0]} at {picture.width}x{picture.height}"
        )
    return buffer_type, Raster(pixel_format, picture.width, picture.height, plane.bytesperline)


def _readable_format(node: Node, buffer_type: int, current: Any) -> str:
    offered = [fourcc_name(current.pixelformat)]
    for index in count():
        description = raw.v4l2_fmtdesc(index=index, type=buffer_type)
        try:
            node.ioctl(raw.IOC.ENUM_FMT, description)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            break
        offered.append(fourcc_name(description.pixelformat))
    for name in offered:
        if name in ENCODINGS:
            return name
    raise DeviceError(f"{node.path} has no format that afcore reads: {', '.join(offered[1:])}")
