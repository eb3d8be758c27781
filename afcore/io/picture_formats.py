"""One library call for each picture format. Use them through `afcore.io.pictures`."""

import math
import operator
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from afcore.io.picture_tags import position_in_description, position_in_tags, position_of_distance

DESCRIPTION_TAG = 0x010E
ORIENTATION_TAG, EXIF_TAG, _SUBJECT_DISTANCE_TAG = 0x0112, 0x8769, 0x9206
_MOST_CHANNELS = 4
_MOST_PAGE_BYTES = 3 << 30  # room for the largest picture in four channels of float32
_JPEG_END = b"\xff\xd9"
_WARNINGS_LOCK = threading.Lock()


@dataclass(frozen=True)
class Page:
    """One picture in a file, as its header describes it."""

    path: Path
    number: int | None
    """Its place in a file of several, from 0; None if it is alone."""
    stored_shape: tuple[int, int]
    orientation: int = 1
    """EXIF's code for the turn or flip that sets it upright."""
    lens_position: float | None = None
    offset: int = 0
    """Where a TIFF page's header lies, so that reading it need not walk the pages before."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns when upright."""
        rows, columns = self.stored_shape
        return (columns, rows) if self.orientation in (5, 6, 7, 8) else (rows, columns)

    def __str__(self) -> str:
        return str(self.path) + ("" if self.number is None else f", page {self.number + 1}")


class Format(NamedTuple):
    """How to list a file's pages, and decode one. `decode` may use its hint that grey is wanted."""

    pages: Callable[[Path], Iterator[Page]]
    decode: Callable[[Page, bool], NDArray[Any]]


def _first(*positions: float | None) -> float | None:
    return next((position for position in positions if position is not None), None)


@contextmanager
def without_warnings() -> Iterator[None]:
    """Pillow warns of sizes, for which we have a limit of our own, and of tags that it skips."""
    # Threads that overlapped here would leave the whole program's warnings off.
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


def _open_with_pillow(path: Path) -> Any:
    from PIL import Image

    Image.preinit()  # or the first format that is not yet loaded would load all of them
    with without_warnings():
        return Image.open(path, formats=("PNG", "JPEG", "PPM", "BMP", "WEBP", "TIFF"))


def _common_pages(path: Path) -> Iterator[Page]:
    from PIL import Image

    with _open_with_pillow(path) as image, without_warnings():
        exif = Image.Image.getexif(image)  # the PNG class's own method would decode the pixels
        position = _first(
            position_in_tags(image.info),
            position_in_description(image.info.get("Description") or exif.get(DESCRIPTION_TAG)),
            position_of_distance(exif.get_ifd(EXIF_TAG).get(_SUBJECT_DISTANCE_TAG)),
        )
        orientation = exif.get(ORIENTATION_TAG, 1)
    yield Page(path, None, (image.height, image.width), orientation, position)


def _common_decode(page: Page, grey: bool) -> NDArray[Any]:
    with _open_with_pillow(page.path) as image:
        # Pillow would cut 16-bit colour PNG to 8 bits, and rescale a PGM's values.
        if image.format == "PNG":
            import imagecodecs

            return np.asarray(imagecodecs.png_decode(page.path.read_bytes()))
        if image.format == "PPM" and image.mode not in ("1", "F"):
            return _netpbm_decode(image)
        if image.format in ("JPEG", "MPO") and image.mode == "RGB" and not grey:
            # Four times as quick as Pillow, in a third of the memory, but blind to truncation.
            encoded = page.path.read_bytes()
            if encoded.find(_JPEG_END, image.fp.tell()) >= 0:
                import imagecodecs

                return np.asarray(imagecodecs.jpeg8_decode(encoded, outcolorspace="RGB"))
        if grey:
            image.draft("L", image.size)  # JPEG then skips its colour planes
        is_bitmap = image.format == "PPM"
        plain = image.mode in ("L", "RGB", "F") or image.mode.startswith("I")
        return np.array(image if plain else image.convert("L" if is_bitmap else "RGB"))


def _netpbm_decode(image: Any) -> NDArray[Any]:
    codec, _, offset, details = image.tile[0]
    is_deep = image.mode == "I" or (codec != "raw" and details[-1] > 255)
    kind, count = np.dtype("u2" if is_deep else "u1"), image.height * image.width * len(image.mode)
    if codec == "ppm_plain":
        image.fp.seek(offset)
        values = np.fromstring(image.fp.read(), kind, sep=" ")[:count]
    else:
        values = np.fromfile(image.filename, kind.newbyteorder(">"), count, offset=offset)
    if values.size < count:
        raise ValueError("it is truncated")
    return values.reshape(image.height, image.width, -1)


def _check_size(page: Any) -> None:
    """Refuse a TIFF page from its header, before a decoder sets aside the memory that it claims."""
    if max(page.nbytes, math.prod(page.chunks) * page.bitspersample // 8) > _MOST_PAGE_BYTES:
        raise ValueError(f"it would unpack to over the limit of {_MOST_PAGE_BYTES >> 30} GB")


def _tiff_position(page: Any) -> float | None:
    exif = page.tags.valueof("ExifTag", {})
    distance = exif.get("SubjectDistance", page.tags.valueof("SubjectDistance"))
    return _first(position_in_description(page.description), position_of_distance(distance))


def _tiff_pages(path: Path) -> Iterator[Page]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        count = len(file.pages)
        # tifffile ends the list without an error where a page's link leads past the file's end.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]:
            raise ValueError(f"it is truncated after page {count}")
        for number in range(count):
            page = file.pages[number].aspage()
            if not page.is_reduced:
                _check_size(page)
                yield Page(
                    path,
                    number if count > 1 else None,
                    (page.imagelength, page.imagewidth),
                    int(page.tags.valueof("Orientation", 1)),
                    _tiff_position(page),
                    page.offset,
                )


def _tiff_decode(page: Page, grey: bool) -> NDArray[Any]:
    import tifffile

    with tifffile.TiffFile(page.path) as file:
        file.filehandle.seek(page.offset)
        stored = tifffile.TiffPage(file, page.number or 0)
        pixels = stored.asarray(maxworkers=1)
        if stored.photometric == tifffile.PHOTOMETRIC.PALETTE and stored.colormap is not None:
            return np.asarray(stored.colormap.T[pixels])
        if stored.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "ub":
            pixels = ~pixels
        return np.moveaxis(pixels, 0, -1) if stored.axes == "SYX" else pixels


def _dng_pages(path: Path) -> Iterator[Page]:
    import rawpy
    import tifffile

    with tifffile.TiffFile(path) as file, rawpy.RawPy() as raw:
        first = file.pages.first
        for page in (first, *(first.pages or ())):  # LibRaw would print a complaint of its own
            ends = map(operator.add, page.dataoffsets, page.databytecounts)
            if max(ends, default=0) > file.filehandle.size:
                raise ValueError("it is truncated")
        raw.open_file(str(path))
        orientation = int(first.tags.valueof("Orientation", 1))
        shape = (raw.sizes.height, raw.sizes.width)
        yield Page(path, None, shape, orientation, _tiff_position(first))


def _dng_decode(page: Page, grey: bool) -> NDArray[Any]:
    import rawpy

    with rawpy.imread(str(page.path)) as raw:
        developed = raw.postprocess(
            demosaic_algorithm=rawpy.DemosaicAlgorithm.PPG,
            gamma=(1, 1),
            no_auto_bright=True,
            adjust_maximum_thr=0.0,  # or each picture of a stack would get its own scale
            output_bps=16,
            use_camera_wb=True,
            user_flip=0,
        )
    return np.asarray(developed)


def _npy_pages(path: Path) -> Iterator[Page]:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.ndim not in (2, 3, 4) or array.dtype.kind not in "buif":
        raise ValueError(f"an array of shape {array.shape} and type {array.dtype} is no picture")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS):
        yield Page(path, None, (array.shape[0], array.shape[1]))
    else:
        yield from (Page(path, n, (array.shape[1], array.shape[2])) for n in range(len(array)))


def _npy_decode(page: Page, grey: bool) -> NDArray[Any]:
    array = np.lib.format.open_memmap(page.path, mode="r")
    return np.array(array if page.number is None else array[page.number])


def _exr_pages(path: Path) -> Iterator[Page]:
    import OpenEXR

    with OpenEXR.File(str(path), header_only=True) as file:
        first, last = file.header()["dataWindow"]
        columns, rows = (last - first + 1).tolist()
        yield Page(path, None, (rows, columns))


def _exr_decode(page: Page, grey: bool) -> NDArray[Any]:
    import OpenEXR

    with OpenEXR.File(str(page.path)) as file:
        return np.array(next(iter(file.channels().values())).pixels)


_COMMON = Format(_common_pages, _common_decode)
_TIFF = Format(_tiff_pages, _tiff_decode)

PICTURE_FORMATS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pnm", ".bmp", ".webp"), _COMMON),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".dng": Format(_dng_pages, _dng_decode),
    ".npy": Format(_npy_pages, _npy_decode),
}
MAP_FORMATS = {".exr": Format(_exr_pages, _exr_decode), ".pfm": _COMMON}
