"""The one picture reader and writer.

Pictures come back upright, as (rows, columns) grey or (rows, columns, 3) RGB, in uint8, uint16 or
float32. Values are as stored, so 10-bit data in a 16-bit file still ends at 1023. CMYK, Lab and
YCbCr become RGB. A camera raw is developed to linear 16-bit RGB with black at 0.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import DISPLAY_GAMMA
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.page import Page as Page
from afcore.io.picture_formats import PICTURE_FORMATS, format_of, naming_errors, read_pages
from afcore.io.picture_metadata import Metadata, read_metadata
from afcore.io.picture_tags import describe_position
from afcore.io.picture_writers import WRITERS, Labels

PICTURE_SUFFIXES = frozenset(PICTURE_FORMATS)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_KEPT_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))
_MOST_SENSOR_BITS = 14


def list_pages(path: PathLike) -> list[Page]:
    """The pictures in a file, with their sizes and lens positions, from its headers alone."""
    return read_pages(Path(path))


def read_picture(
    source: PathLike | Page, *, grey: bool = False, alpha: bool = False
) -> NDArray[Any]:
    """The pixels of a page, or of a file that holds one picture.

    With `alpha`, opacity is one more channel, on the pixels' scale and full if the file has none.
    A page with a microscope's channels is read as grey, which is their mean, or by `page.channels`.
    """
    if isinstance(source, Page):
        page = source
    else:
        page, *others = list_pages(source)
        if others:
            raise InputError(f"{source} holds {len(others) + 1} pictures where one is needed")
    if page.channels:
        if not grey or alpha:
            raise InputError(f"{page} holds {len(page.channels)} channels where one is needed")
        planes = [read_picture(channel, grey=True) for channel in page.channels]
        return np.asarray(np.mean(planes, axis=0, dtype=np.float32).astype(planes[0].dtype))
    with naming_errors(page):
        stored = np.atleast_3d(_in_kept_type(format_of(page.path).decode(page, grey)))
        if stored.shape[:2] != page.stored_shape or stored.ndim > 3:
            raise ValueError(f"its pixels have shape {stored.shape}, against its header")
        pixels = stored[..., :3] if stored.shape[2] >= 3 else stored[..., 0]
        pixels = to_grey(pixels) if grey else pixels
        if alpha and page.has_alpha and stored.shape[2] in (2, 4):
            pixels = np.dstack([pixels, stored[..., -1]]) if grey else stored
        elif alpha:
            pixels = np.dstack([pixels, np.full_like(stored[..., 0], opaque(stored))])
        return np.ascontiguousarray(_upright(pixels, page.orientation))


def opaque(pixels: NDArray[Any]) -> float:
    """The value of full opacity in pixels of this type."""
    return np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1.0


def evident_gamma(pixels: NDArray[Any]) -> float | None:
    """The gamma that the values alone show, or None if they could be linear or processed.

    8 bits are processed. Floats are linear, and so is a sensor's data, which fills at most 14 of
    16 bits, whether the low or the high ones.
    """
    if pixels.dtype != np.uint16:
        return DISPLAY_GAMMA if pixels.dtype == np.uint8 else 1.0
    used = int(np.bitwise_or.reduce(pixels, axis=None))
    if len(f"{used:b}".rstrip("0")) <= _MOST_SENSOR_BITS:
        return 1.0
    return None if (pixels[::8, ::8] % 257).any() else DISPLAY_GAMMA  # 8 bits, scaled up


def declared_gamma(page: Page, pixels: NDArray[Any]) -> float | None:
    """The gamma that a file declares for its pixels.

    Some tools tag all that they save as sRGB, so only an ICC profile outweighs a sensor's values.
    """
    metadata = read_metadata(page)
    is_sensor_data = pixels.dtype == np.uint16 and evident_gamma(pixels) == 1
    return 1.0 if is_sensor_data and not metadata.icc_profile else metadata.gamma


def picture_gamma(path: PathLike, pixels: NDArray[Any]) -> float:
    """The gamma of a file's pixels. Unless it shows otherwise, it is sRGB."""
    return declared_gamma(list_pages(path)[0], pixels) or evident_gamma(pixels) or DISPLAY_GAMMA


def read_light(path: PathLike) -> NDArray[np.float32]:
    """A photograph as grey linear light, on any scale. Unless it shows otherwise, it is sRGB."""
    grey = read_picture(path, grey=True)
    pixels = read_picture(path) if grey.dtype == np.uint16 else grey  # luma fills unused bits
    return np.asarray(grey.astype(np.float32) ** picture_gamma(path, pixels))


def read_pair(
    left: PathLike | Page, right: PathLike | Page, *, grey: bool = False, alpha: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both views of a dual-pixel exposure, which must agree in size and type."""
    read = partial(read_picture, grey=grey, alpha=alpha)
    views = read(left), read(right)
    first, second = (describe_pixels(view) for view in views)
    if first != second:
        raise InputError(f"the views differ: {left} is {first}, but {right} is {second}")
    return views


def describe_pixels(pixels: NDArray[Any]) -> str:
    """Size and type for a message, such as `640x480 uint8 colour`."""
    colour = " colour" if pixels.ndim == 3 else ""
    return f"{pixels.shape[1]}x{pixels.shape[0]} {pixels.dtype}{colour}"


def to_grey(pixels: NDArray[Any]) -> NDArray[Any]:
    """The luma of an RGB picture, in the same type. Grey passes through."""
    if pixels.ndim == 2:
        return pixels
    import cv2

    return cv2.transform(np.ascontiguousarray(pixels), _LUMA[None])


def for_display(
    pixels: NDArray[Any], black_level: float = 0, like: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Values from 0 to 1, exposed to suit `like` or itself, with a gamma if they are linear."""
    like = pixels if like is None else like
    top = float(np.nanpercentile(like, 99.5)) - black_level
    shares = np.clip((pixels.astype(np.float32) - black_level) / max(top, 1e-9), 0, 1)
    is_linear = pixels.dtype != np.uint8 and (black_level > 0 or evident_gamma(like) == 1)
    return np.asarray(shares ** (1 / DISPLAY_GAMMA) if is_linear else shares)


def write_picture(
    path: PathLike,
    pixels: NDArray[Any],
    *,
    lens_position: float | None = None,
    metadata: Metadata | None = None,
    inputs: Iterable[PathLike] = (),
    is_result: bool = False,
    as_channels: bool = False,
) -> None:
    """Write grey or RGB pixels atomically, in the format of the suffix, and never over `inputs`.

    PNG, JPEG and TIFF keep the lens position and the metadata. PNG and TIFF keep alpha, as a second
    or fourth channel. With `as_channels`, the last axis is a microscope's channels instead.
    `is_result` marks a computed picture, so that no stack takes it for a frame. A format that
    cannot hold what it is given is refused.
    """
    count = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.size == 0 or pixels.ndim not in (2, 3) or not (as_channels or count <= 4):
        raise InputError(f"cannot write {path}: shape {pixels.shape} is neither grey nor RGB")
    needs = ["channels"] if as_channels else ["alpha"] if count in (2, 4) else []
    description = None
    if lens_position is not None:
        needs.append("lens position")
        description = describe_position(check_number("lens_position", lens_position))
    check_format(path, pixels.dtype.name, *needs)
    name = Path(path).name.lower()
    labels = Labels(metadata or Metadata(), description, is_result, as_channels, ".ome." in name)
    pixels = to_grey(pixels) if name.endswith(".pgm") and count == 3 else pixels
    pixels = np.ascontiguousarray(pixels.reshape(pixels.shape[:2]) if count == 1 else pixels)
    with atomic_path(path, inputs) as temporary:
        WRITERS[temporary.suffix].write(temporary, pixels, labels)


def holds(path: PathLike, what: str) -> bool:
    """Whether the format of that name keeps `alpha`, `channels` or a `lens position`."""
    suffix = Path(path).suffix.lower()
    return suffix in WRITERS and what in WRITERS[suffix].holds


def check_format(path: PathLike, pixel_type: str, *needs: str) -> None:
    """Refuse a name whose format is unknown, or cannot hold that type or what else is needed."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"cannot write {path}: name it {', '.join(WRITERS)}")
    if (types := WRITERS[suffix].types) and pixel_type not in types:
        raise InputError(f"cannot write {path}: {suffix} cannot hold {pixel_type}; use .tif")
    if lacking := [need for need in needs if not holds(path, need)]:
        raise InputError(f"cannot write {path}: {suffix} holds no {lacking[0]}; use .tif")


def _in_kept_type(pixels: NDArray[Any]) -> NDArray[Any]:
    native = pixels.dtype.newbyteorder("=")
    return pixels.astype(native if native in _KEPT_TYPES else np.float32, copy=False)


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
