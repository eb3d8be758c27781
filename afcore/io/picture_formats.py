"""One library call for each picture format. Use them through `afcore.io.pictures`."""

import logging
import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.errors import InputError
from afcore.io.colour import cmyk_to_rgb
from afcore.io.page import MAX_PAGES, RESULT_MARK, Format, Page, without_warnings
from afcore.io.picture_tags import declared_position
from afcore.io.tiff_pages import open_tiff, tiff_decode, tiff_pages, tiff_position
from afcore.io.video import video_decode, video_pages

MAX_PICTURE_PIXELS = 175_000_000
DESCRIPTION_TAG, ORIENTATION_TAG, SOFTWARE_TAG, EXIF_TAG = 0x010E, 0x0112, 0x0131, 0x8769
RAW_SUFFIXES = (
    *(".dng", ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".erf", ".fff", ".iiq", ".kdc"),
    *(".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2"),
    *(".srf", ".srw"),
)
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts", ".h264", ".mjpeg")

_SUBJECT_DISTANCE_TAG = 0x9206
_MOST_CHANNELS = 4
_JPEG_END = b"\xff\xd9"
_ORIENTATION_OF_LIBRAW_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)

# They log what we then raise; without a handler, logging would print it a second time.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def read_pages(path: Path) -> list[Page]:
    """The pictures in a file, within the limits on their number and size."""
    with naming_errors(path):
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        pages = list(islice(format_of(path).pages(path), MAX_PAGES + 1))
        if not 0 < len(pages) <= MAX_PAGES:
            raise ValueError(f"a file must hold from 1 to {MAX_PAGES:,} pictures")
        for rows, columns in {page.shape for page in pages}:
            if not 0 < rows * columns <= MAX_PICTURE_PIXELS:
                limit = f"from 1 to {MAX_PICTURE_PIXELS:,} pixels"
                raise ValueError(f"it is {columns}x{rows}, and a picture must have {limit}")
    return pages


def format_of(path: Path) -> Format:
    """The reader for a file's suffix."""
    if (suffix := path.suffix.lower()) not in _FORMATS:
        kind = f"{suffix} files are" if suffix else "a file without a suffix is"
        raise ValueError(f"{kind} not read; convert it to TIFF, PNG or JPEG")
    return _FORMATS[suffix]


@contextmanager
def naming_errors(source: Path | Page) -> Iterator[None]:
    """Name the file in whatever its decoder raises; each library has errors of its own."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if type(error).__name__ == "UnidentifiedImageError":
            cause = "it is empty, damaged or not a picture"
        elif type(error).__name__ == "DecompressionBombError":  # Pillow's limit is just over ours
            cause = f"it is over the limit of {MAX_PICTURE_PIXELS:,} pixels"
        elif type(error).__name__.startswith("LibRaw"):
            cause = f"it is damaged, or LibRaw does not know its camera ({cause})"
        elif isinstance(error, MemoryError):
            cause = "there is not enough memory for it"
        elif not isinstance(error, ValueError | OSError | ImportError):
            cause = f"it is truncated, damaged or of an unknown kind ({cause})"
        raise InputError(f"cannot read {source}: {cause}") from error


def _open_with_pillow(path: Path) -> Any:
    from PIL import Image

    Image.preinit()  # or the first format that is not yet loaded would load all of them
    with without_warnings():
        return Image.open(path, formats=("PNG", "JPEG", "PPM", "BMP", "WEBP", "TIFF"))


def _common_pages(path: Path) -> Iterator[Page]:
    from PIL import Image

    with _open_with_pillow(path) as image, without_warnings():
        exif = Image.Image.getexif(image)  # the PNG class's own method would decode the pixels
        position = declared_position(
            image.info,
            image.info.get("Description") or exif.get(DESCRIPTION_TAG),
            exif.get_ifd(EXIF_TAG).get(_SUBJECT_DISTANCE_TAG),
        )
        orientation = exif.get(ORIENTATION_TAG, 1)
        marks = (image.info.get("Software"), exif.get(SOFTWARE_TAG))
        is_result = RESULT_MARK in marks
        if image.format == "PPM":
            image.fp.seek(0)
            is_result = RESULT_MARK.encode() in image.fp.read(image.tile[0][2])
    shape = image.height, image.width
    yield Page(path, None, shape, orientation, position, image.has_transparency_data, is_result)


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
        if image.mode == "CMYK":
            return cmyk_to_rgb(np.asarray(image), image.info.get("icc_profile"))
        if grey:
            image.draft("L", image.size)  # JPEG then skips its colour planes
        is_bitmap = image.format == "PPM"
        plain = image.mode in ("L", "LA", "RGB", "RGBA", "F") or image.mode.startswith("I")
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


def _raw_pages(path: Path) -> Iterator[Page]:
    import rawpy

    position = None
    if path.suffix.lower() == ".dng":
        with open_tiff(path) as file:
            first = file.pages.first
            for page in (first, *(first.pages or ())):  # LibRaw would print a complaint of its own
                ends = map(operator.add, page.dataoffsets, page.databytecounts)
                if max(ends, default=0) > file.filehandle.size:
                    raise ValueError("it is truncated")
            position = tiff_position(first)
    with rawpy.RawPy() as raw:
        raw.open_file(str(path))
        sizes = raw.sizes
    orientation = _ORIENTATION_OF_LIBRAW_FLIP[sizes.flip]
    yield Page(path, None, (sizes.height, sizes.width), orientation, position)


def _raw_decode(page: Page, grey: bool) -> NDArray[Any]:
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
    if array.ndim == 4 and array.shape[3] > _MOST_CHANNELS:
        raise ValueError(f"its shape, {array.shape}, is not (slices, rows, columns, channels)")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS):
        is_result = False
        with path.open("rb") as file, suppress(ValueError):  # most files end with their array
            file.seek(array.offset + array.nbytes)
            is_result = str(np.lib.format.read_array(file)) == RESULT_MARK
        has_alpha = array.shape[2:] == (4,)
        yield Page(path, None, array.shape[:2], has_alpha=has_alpha, is_result=is_result)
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

PICTURE_FORMATS = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pnm", ".bmp", ".webp"), _COMMON),
    **dict.fromkeys((".tif", ".tiff"), Format(tiff_pages, tiff_decode)),
    **dict.fromkeys(RAW_SUFFIXES, Format(_raw_pages, _raw_decode)),
    ".npy": Format(_npy_pages, _npy_decode),
}
_FORMATS = {
    **PICTURE_FORMATS,
    **dict.fromkeys(VIDEO_SUFFIXES, Format(video_pages, video_decode)),
    ".exr": Format(_exr_pages, _exr_decode),
    ".pfm": _COMMON,
}
