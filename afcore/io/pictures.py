"""The one picture reader and writer.

Pictures come back upright, as (rows, columns) grey or (rows, columns, 3) RGB, in uint8, uint16 or
float32. Values are as stored, so 10-bit data in a 16-bit file still ends at 1023. A DNG is
developed to linear 16-bit RGB with black at 0.
"""

import io
import logging
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.checks import check_number
from afcore.errors import InputError
from afcore.frame import DISPLAY_GAMMA
from afcore.io.atomic import PathLike, atomic_path
from afcore.io.picture_formats import DESCRIPTION_TAG, MAP_FORMATS, PICTURE_FORMATS, Format
from afcore.io.picture_formats import Page as Page
from afcore.io.picture_metadata import ICC_TAG, Metadata
from afcore.io.picture_tags import describe_position

PICTURE_SUFFIXES = frozenset(PICTURE_FORMATS)
MAX_PICTURE_PIXELS = 175_000_000
MAX_PAGES = 20_000

_JPEG_QUALITY = 95
_PNG_HEADER_BYTES = 33
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_KEPT_TYPES = (np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32))

# They log what we then raise; without a handler, logging would print it a second time.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def list_pages(path: PathLike) -> list[Page]:
    """The pictures in a file, with their sizes and lens positions, from its headers alone."""
    path = Path(path)
    with _naming(path):
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        pages = list(islice(_format(path).pages(path), MAX_PAGES + 1))
        if not 0 < len(pages) <= MAX_PAGES:
            raise ValueError(f"a file must hold from 1 to {MAX_PAGES:,} pictures")
        for rows, columns in {page.shape for page in pages}:
            if not 0 < rows * columns <= MAX_PICTURE_PIXELS:
                limit = f"from 1 to {MAX_PICTURE_PIXELS:,} pixels"
                raise ValueError(f"it is {columns}x{rows}, and a picture must have {limit}")
    return pages


def read_picture(source: PathLike | Page, *, grey: bool = False) -> NDArray[Any]:
    """The pixels of a page, or of a file that holds one picture."""
    if isinstance(source, Page):
        page = source
    else:
        page, *others = list_pages(source)
        if others:
            raise InputError(f"{source} holds {len(others) + 1} pictures where one is needed")
    with _naming(page):
        pixels = _format(page.path).decode(page, grey)
        if pixels.ndim == 3:  # without alpha
            pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        if pixels.shape[:2] != page.stored_shape or pixels.ndim > 3:
            raise ValueError(f"its pixels have shape {pixels.shape}, against its header")
        pixels = _in_kept_type(pixels)
        return np.ascontiguousarray(_upright(to_grey(pixels) if grey else pixels, page.orientation))


def read_pair(
    left: PathLike | Page, right: PathLike | Page, *, grey: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both views of a dual-pixel exposure, which must agree in size and type."""
    views = read_picture(left, grey=grey), read_picture(right, grey=grey)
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
    """Values from 0 to 1, exposed to suit `like` or itself. Data deeper than 8 bits is linear."""
    top = float(np.nanpercentile(pixels if like is None else like, 99.5)) - black_level
    shares = np.clip((pixels.astype(np.float32) - black_level) / max(top, 1e-9), 0, 1)
    return np.asarray(shares if pixels.dtype == np.uint8 else shares ** (1 / DISPLAY_GAMMA))


def write_picture(
    path: PathLike,
    pixels: NDArray[Any],
    *,
    lens_position: float | None = None,
    metadata: Metadata | None = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write grey or RGB pixels atomically, in the format of the suffix, and never over `inputs`.

    PNG, JPEG and TIFF keep the lens position and the metadata. A format that cannot hold the
    pixels' type, or the position, is refused.
    """
    check_format(path, pixels.dtype.name)
    suffix = Path(path).suffix.lower()
    write, _, keeps_position = _WRITERS[suffix]
    if pixels.size == 0 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise InputError(f"cannot write {path}: shape {pixels.shape} is neither grey nor RGB")
    description = None
    if lens_position is not None:
        if not keeps_position:
            raise InputError(f"cannot write {path}: {suffix} holds no lens position; use .png")
        description = describe_position(check_number("lens_position", lens_position))
    with atomic_path(path, inputs) as temporary:
        write(temporary, np.ascontiguousarray(pixels), description, metadata)


def check_format(path: PathLike, pixel_type: str) -> None:
    """Refuse a name whose format is unknown, or cannot hold pixels of that type."""
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"cannot write {path}: name it {', '.join(_WRITERS)}")
    if (types := _WRITERS[suffix][1]) and pixel_type not in types:
        raise InputError(f"cannot write {path}: {suffix} cannot hold {pixel_type}; use .tif")


@contextmanager
def _naming(source: Path | Page) -> Iterator[None]:
    """Name the file in whatever its decoder raises; each library has errors of its own."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if type(error).__name__ == "UnidentifiedImageError":
            cause = "it is empty, damaged or not a picture"
        elif type(error).__name__ == "DecompressionBombError":  # Pillow's limit is just over ours
            cause = f"it is over the limit of {MAX_PICTURE_PIXELS:,} pixels"
        elif isinstance(error, MemoryError):
            cause = "there is not enough memory for it"
        elif not isinstance(error, ValueError | OSError | ImportError):
            cause = f"it is truncated, damaged or of an unknown kind ({cause})"
        raise InputError(f"cannot read {source}: {cause}") from error


def _format(path: Path) -> Format:
    formats = PICTURE_FORMATS | MAP_FORMATS
    if path.suffix.lower() not in formats:
        raise ValueError(f"pictures are named {', '.join(PICTURE_FORMATS)}")
    return formats[path.suffix.lower()]


def _in_kept_type(pixels: NDArray[Any]) -> NDArray[Any]:
    native = pixels.dtype.newbyteorder("=")
    return pixels.astype(native if native in _KEPT_TYPES else np.float32, copy=False)


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def _write_png(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata | None
) -> None:
    import imagecodecs
    from PIL.PngImagePlugin import putchunk

    encoded = imagecodecs.png_encode(pixels, level=1)
    text = io.BytesIO()
    if description:
        putchunk(text, b"tEXt", b"Description\0" + description.encode())
    if metadata and metadata.icc_profile:
        putchunk(text, b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile))
    if metadata and metadata.tags:
        putchunk(text, b"eXIf", metadata.exif(pixels.shape))
    with path.open("wb") as file:
        file.writelines((encoded[:_PNG_HEADER_BYTES], text.getvalue(), encoded[_PNG_HEADER_BYTES:]))


def _write_jpeg(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata | None
) -> None:
    from PIL import Image

    metadata = metadata or Metadata()
    exif = metadata.exif(pixels.shape, {DESCRIPTION_TAG: description} if description else None)
    tags = {"exif": b"Exif\0\0" + exif, "icc_profile": metadata.icc_profile}
    Image.fromarray(pixels).save(path, "JPEG", quality=_JPEG_QUALITY, **tags)


def _write_tiff(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata | None
) -> None:
    if metadata and (metadata.tags or metadata.icc_profile):
        _write_tagged_tiff(path, pixels, description, metadata)
        return
    import tifffile

    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    tifffile.imwrite(path, pixels, photometric=photometric, description=description, metadata=None)


def _write_tagged_tiff(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata
) -> None:
    """tifffile writes no EXIF, and Pillow no 16-bit colour: so Pillow's tags, then raw pixels."""
    from PIL import TiffImagePlugin as tiff

    channels = pixels[0, 0].size
    layout = {
        tiff.IMAGEWIDTH: pixels.shape[1],
        tiff.IMAGELENGTH: len(pixels),
        tiff.BITSPERSAMPLE: (8 * pixels.itemsize,) * channels,
        tiff.COMPRESSION: 1,
        tiff.PHOTOMETRIC_INTERPRETATION: 2 if channels == 3 else 1,
        tiff.STRIPOFFSETS: 0,  # Pillow counts it from the end of the tags
        tiff.SAMPLESPERPIXEL: channels,
        tiff.ROWSPERSTRIP: len(pixels),
        tiff.STRIPBYTECOUNTS: pixels.nbytes,
        tiff.SAMPLEFORMAT: ("uif".index(pixels.dtype.kind) + 1,) * channels,
        DESCRIPTION_TAG: description,
        ICC_TAG: metadata.icc_profile,
    }
    with path.open("wb") as file:
        file.write(metadata.exif(pixels.shape, {t: v for t, v in layout.items() if v is not None}))
        pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).tofile(file)


def _write_pgm(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata | None
) -> None:
    import cv2

    path.write_bytes(cv2.imencode(".pgm", to_grey(pixels))[1].tobytes())


def _write_npy(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata | None
) -> None:
    with path.open("wb") as file:
        np.save(file, pixels, allow_pickle=False)


def _write_exr(
    path: Path, pixels: NDArray[Any], description: str | None, metadata: Metadata | None
) -> None:
    import OpenEXR

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    try:
        OpenEXR.File(header, {"R" if pixels.ndim == 2 else "RGB": pixels}).write(str(path))
    except RuntimeError as error:
        raise OSError(str(error).rpartition('". ')[2]) from error


# The writer, the pixel types that it is limited to, and whether it keeps a lens position.
_WRITERS = {
    ".png": (_write_png, ("uint8", "uint16"), True),
    ".jpg": (_write_jpeg, ("uint8",), True),
    ".jpeg": (_write_jpeg, ("uint8",), True),
    ".tif": (_write_tiff, (), True),
    ".tiff": (_write_tiff, (), True),
    ".pgm": (_write_pgm, ("uint8", "uint16"), False),
    ".npy": (_write_npy, (), False),
    ".exr": (_write_exr, ("float32",), False),
}
