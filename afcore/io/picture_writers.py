"""One writer for each picture format. Use them through `afcore.io.pictures.write_picture`."""

import io
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from afcore.io.page import RESULT_MARK
from afcore.io.picture_formats import DESCRIPTION_TAG, SOFTWARE_TAG
from afcore.io.picture_metadata import ICC_TAG, Metadata

_JPEG_QUALITY = 95
_X_RESOLUTION_TAG, _Y_RESOLUTION_TAG, _RESOLUTION_UNIT_TAG = 0x11A, 0x11B, 0x128
_CENTIMETRE = 3
_PER_CENTIMETRE = {"nm": 1e7, "um": 1e4, "mm": 10.0, "cm": 1.0, "m": 0.01, "inch": 1 / 2.54}


class Labels(NamedTuple):
    """What goes into a file beside its pixels."""

    metadata: Metadata
    description: str | None
    is_result: bool
    as_channels: bool
    is_ome: bool

    def tags(self) -> dict[int, Any]:
        """The EXIF tags to lay over the metadata's own."""
        tags: dict[int, Any] = {SOFTWARE_TAG: RESULT_MARK} if self.is_result else {}
        if self.description:
            tags[DESCRIPTION_TAG] = self.description
        scale = self.metadata.scale
        if scale and scale.pixel_size and scale.unit in _PER_CENTIMETRE:
            across, down = (_PER_CENTIMETRE[scale.unit] / side for side in scale.pixel_size)
            tags |= {_X_RESOLUTION_TAG: across, _Y_RESOLUTION_TAG: down}
            tags[_RESOLUTION_UNIT_TAG] = _CENTIMETRE
        return tags


class Writer(NamedTuple):
    """A format's writer, the pixel types that it is limited to, and what else it holds."""

    write: Callable[[Path, NDArray[Any], Labels], None]
    types: tuple[str, ...]
    holds: tuple[str, ...] = ()


def _write_png(path: Path, pixels: NDArray[Any], labels: Labels) -> None:
    """Pillow writes no 16-bit colour and imagecodecs no tags, so pypng joins their chunks."""
    import imagecodecs
    import png
    from PIL import Image, PngImagePlugin

    metadata, text, tagged = labels.metadata, PngImagePlugin.PngInfo(), io.BytesIO()
    options: dict[str, Any] = {"pnginfo": text, "icc_profile": metadata.icc_profile}
    if labels.description:
        text.add_text("Description", labels.description)
    if labels.is_result:
        text.add_text("Software", RESULT_MARK)
    if metadata.tags or metadata.scale:
        options["exif"] = metadata.exif(pixels.shape, labels.tags())
    Image.new("L", (1, 1)).save(tagged, "PNG", **options)
    tags = [
        chunk for chunk in png.Reader(bytes=tagged.getvalue()).chunks() if chunk[0][:1].islower()
    ]
    chunks = png.Reader(bytes=imagecodecs.png_encode(pixels, level=1)).chunks()
    with path.open("wb") as file:
        png.write_chunks(file, chain([next(chunks)], tags, chunks))


def _write_jpeg(path: Path, pixels: NDArray[Any], labels: Labels) -> None:
    from PIL import Image

    exif = b"Exif\0\0" + labels.metadata.exif(pixels.shape, labels.tags())
    tags = {"exif": exif, "icc_profile": labels.metadata.icc_profile}
    Image.fromarray(pixels).save(path, "JPEG", quality=_JPEG_QUALITY, **tags)


def _write_tiff(path: Path, pixels: NDArray[Any], labels: Labels) -> None:
    import tifffile

    metadata = labels.metadata
    count = 1 if labels.as_channels else pixels[0, 0].size
    options: dict[str, Any] = {
        "photometric": "rgb" if count >= 3 else "minisblack",
        "extrasamples": ["unassalpha"] if count in (2, 4) else None,
        "software": RESULT_MARK if labels.is_result else None,
        "byteorder": "<",
    }
    if profile := metadata.icc_profile:
        options["extratags"] = [(ICC_TAG, "B", len(profile), profile, True)]
    fits_imagej = count == 1 or (count == 3 and pixels.dtype == np.uint8)
    # Their headers take the description's place, where a lens position would go.
    wants_header = labels.is_ome or (metadata.scale and fits_imagej)
    if labels.as_channels or (wants_header and not labels.description):
        planes = np.moveaxis(np.atleast_3d(pixels), 2, 0) if labels.as_channels else pixels
        tifffile.imwrite(path, planes, **options, **_microscope_options(labels, count))
    elif metadata.tags or metadata.scale:
        import tifftools  # tifffile writes no EXIF or GPS directory

        plain = io.BytesIO()
        tifffile.imwrite(plain, pixels, metadata=None, **options)
        exif = io.BytesIO(metadata.exif(pixels.shape, labels.tags()))
        (directory,), (tagged,) = (tifftools.read_tiff(one)["ifds"] for one in (plain, exif))
        directory["tags"] |= tagged["tags"]
        with path.open("wb") as file:
            tifftools.write_tiff([directory], file)
    else:
        tifffile.imwrite(path, pixels, description=labels.description, metadata=None, **options)


def _microscope_options(labels: Labels, samples: int) -> dict[str, Any]:
    """OME for a name that ends in `.ome.tif` or for named channels, and otherwise ImageJ."""
    metadata, scale = labels.metadata, labels.metadata.scale
    header: dict[str, Any] = {"axes": "C" * labels.as_channels + "YX" + "S" * (samples > 1)}
    names = metadata.channel_names if labels.as_channels else ()
    if labels.is_ome or names:
        header |= {"Channel": {"Name": list(names)}} if names else {}
        if scale and scale.pixel_size:
            unit = "\u00b5m" if scale.unit == "um" else scale.unit
            for axis, side in zip("XY", scale.pixel_size, strict=True):
                header |= {f"PhysicalSize{axis}": side, f"PhysicalSize{axis}Unit": unit}
        return {"ome": True, "metadata": header}
    options: dict[str, Any] = {"imagej": True, "metadata": header}
    if labels.as_channels:
        header["mode"] = "composite"
        header |= {"LUTs": list(metadata.channel_colours)} if metadata.channel_colours else {}
    if scale and scale.pixel_size:
        header["unit"] = scale.unit.encode("unicode_escape").decode()
        options["resolution"] = tuple(1 / side for side in scale.pixel_size)
    return options


def _write_pgm(path: Path, pixels: NDArray[Any], labels: Labels) -> None:
    import cv2

    comment = f"\n# {RESULT_MARK}\n" if labels.is_result else "\n"
    path.write_bytes(cv2.imencode(".pgm", pixels)[1].tobytes().replace(b"\n", comment.encode(), 1))


def _write_npy(path: Path, pixels: NDArray[Any], labels: Labels) -> None:
    with path.open("wb") as file:
        np.save(file, pixels, allow_pickle=False)
        if labels.is_result:  # as a second array, since `np.load` returns the first
            np.save(file, RESULT_MARK, allow_pickle=False)


def _write_exr(path: Path, pixels: NDArray[Any], labels: Labels) -> None:
    import OpenEXR

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    try:
        OpenEXR.File(header, {"R" if pixels.ndim == 2 else "RGB": pixels}).write(str(path))
    except (TypeError, ValueError) as error:
        raise OSError("OpenEXR needs a path that is valid UTF-8") from error
    except RuntimeError as error:
        raise OSError(str(error).rpartition('". ')[2]) from error


_JPEG = Writer(_write_jpeg, ("uint8",), ("lens position",))
_TIFF = Writer(_write_tiff, (), ("lens position", "alpha", "channels"))

WRITERS = {
    ".png": Writer(_write_png, ("uint8", "uint16"), ("lens position", "alpha")),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".pgm": Writer(_write_pgm, ("uint8", "uint16")),
    ".npy": Writer(_write_npy, (), ("alpha", "channels")),
    ".exr": Writer(_write_exr, ("float32",)),
}
