"""TIFF: plain pages, and the z-stacks of ImageJ, OME and others, by tifffile's series and axes."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from afcore.io.colour import cmyk_to_rgb, lab_to_rgb, ycbcr_to_rgb
from afcore.io.page import MAX_PAGES, RESULT_MARK, Page, Scale
from afcore.io.picture_tags import declared_position

_MOST_PAGE_BYTES = 3 << 30  # room for the largest picture in four channels of float32
_MOST_CHANNELS = 64
_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA = 1, 2
_MICROMETRES = ("micron", "microns", "\u00b5m", "\u03bcm", "\\u00b5m")
# The photometric interpretations that are read, and how many samples make each one's colour.
_COLOUR_SAMPLES = {
    **dict.fromkeys(("MINISBLACK", "MINISWHITE", "PALETTE", "CFA"), 1),
    **dict.fromkeys(("RGB", "YCBCR", "CIELAB", "ICCLAB"), 3),
    "SEPARATED": 4,
}
_JPEG_COMPRESSIONS = (6, 7)


def open_tiff(path: Path) -> Any:
    """The file alone: an OME header may name others, which are listed in their own right."""
    import tifffile

    return tifffile.TiffFile(path, _multifile=False)


def tiff_position(page: Any) -> float | None:
    """The lens position in a tifffile page's tags."""
    exif = page.tags.valueof("ExifTag", {})
    distance = exif.get("SubjectDistance", page.tags.valueof("SubjectDistance"))
    return declared_position({}, page.description, distance)


def ome_pixels(file: Any) -> dict[str, Any]:
    """The attributes of the first image in an OME header, or nothing."""
    import tifffile

    if not file.is_ome:
        return {}
    images = tifffile.xml2dict(file.ome_metadata).get("OME", {}).get("Image", {})
    return dict((images[0] if isinstance(images, list) else images).get("Pixels", {}))


def tiff_pages(path: Path) -> Iterator[Page]:
    """One page for each slice."""
    with open_tiff(path) as file:
        count = len(file.pages)
        # tifffile ends the list without an error where a page's link leads past the file's end.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))[0]:
            raise ValueError(f"it is truncated after page {count}")
        scale = _scale(file)
        if series := _declared_series(file):
            yield from _series_pages(path, series, scale)
            return
        for number in range(count):
            stored = file.pages[number].aspage()
            if not stored.is_reduced:
                page = replace(_page(path, stored, scale), number=number if count > 1 else None)
                yield _with_channels(_samples(page, stored))


def tiff_decode(page: Page, grey: bool) -> NDArray[Any]:
    """Grey or RGB, then straight alpha if there is any."""
    import tifffile

    with open_tiff(page.path) as file:
        file.filehandle.seek(page.offset)
        stored = tifffile.TiffPage(file, 0)
        if page.data_offset is None:
            pixels = stored.asarray(maxworkers=1)
        else:
            file.filehandle.seek(page.data_offset)
            kind = np.dtype(stored.dtype).newbyteorder(file.byteorder)
            pixels = file.filehandle.read_array(kind, stored.size).reshape(stored.shape)
        pixels = np.atleast_3d(np.moveaxis(pixels, 0, -1) if stored.axes == "SYX" else pixels)
        if page.sample is not None:
            return np.asarray(pixels[..., page.sample])
        count = _colour_samples(stored)
        colour = _as_rgb(pixels[..., :count], stored)
    if not page.has_alpha:
        return colour
    alpha = pixels[..., count : count + 1]
    if stored.extrasamples[0] == _PREMULTIPLIED_ALPHA:
        opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind == "u" else 1
        straight = colour * np.float32(opaque) / np.where(alpha > 0, alpha, opaque)
        colour = np.rint(straight).clip(0, opaque) if alpha.dtype.kind == "u" else straight
    return np.concatenate([colour.astype(alpha.dtype, copy=False), alpha], axis=2)


def _as_rgb(pixels: NDArray[Any], stored: Any) -> NDArray[Any]:
    match stored.photometric.name:
        case "PALETTE" if stored.colormap is not None and not stored.parent.is_imagej:
            return np.asarray(stored.colormap.T[pixels[..., 0]])  # ImageJ's only tints the display
        case "MINISWHITE" if pixels.dtype.kind in "ub":
            return ~pixels
        case "SEPARATED":
            return cmyk_to_rgb(pixels, stored.tags.valueof("InterColorProfile"))
        case "CIELAB" | "ICCLAB" as name:
            return lab_to_rgb(pixels, signed=name == "CIELAB")
        case "YCBCR" if stored.compression not in _JPEG_COMPRESSIONS:  # JPEG's decoder converts
            return ycbcr_to_rgb(pixels)
    return pixels


def _colour_samples(stored: Any) -> int:
    name = getattr(stored.photometric, "name", stored.photometric)
    if _COLOUR_SAMPLES.get(name, math.inf) > stored.samplesperpixel:
        raise ValueError(f"its colour space, {name}, is not read; save it as RGB or grey")
    return _COLOUR_SAMPLES[name]


def _page(path: Path, stored: Any, scale: Scale | None) -> Page:
    """A page from its header, which is checked before a decoder sets aside what it claims."""
    if max(stored.nbytes, math.prod(stored.chunks) * stored.bitspersample // 8) > _MOST_PAGE_BYTES:
        raise ValueError(f"it would unpack to over the limit of {_MOST_PAGE_BYTES >> 30} GB")
    extras = stored.extrasamples[: stored.samplesperpixel - _colour_samples(stored)]
    return Page(
        path,
        None,
        (stored.imagelength, stored.imagewidth),
        int(stored.tags.valueof("Orientation", 1)),
        tiff_position(stored),
        has_alpha=extras[:1] in ((_PREMULTIPLIED_ALPHA,), (_STRAIGHT_ALPHA,)),
        is_result=stored.software == RESULT_MARK,
        scale=scale,
        offset=stored.offset,
    )


def _samples(page: Page, stored: Any) -> list[Page]:
    """Several grey values to a pixel are channels."""
    if stored.samplesperpixel == 1 or page.has_alpha or _colour_samples(stored) > 1:
        return [page]
    return [replace(page, sample=sample) for sample in range(stored.samplesperpixel)]


def _with_channels(planes: list[Page]) -> Page:
    if len(planes) > _MOST_CHANNELS:
        raise ValueError(f"its {len(planes):,} channels are over the limit of {_MOST_CHANNELS}")
    return replace(planes[0], channels=tuple(planes)) if len(planes) > 1 else planes[0]


def _declared_series(file: Any) -> Any:
    """The one series whose axes the file declares. None if it is just a list of pages."""
    declared = [one for one in file.series if one.kind.lower() not in ("generic", "uniform")]
    stacks = [one for one in declared if one.size > one.keyframe.size]
    if len(stacks) > 1 and any(not file.is_shaped or "C" in one.axes for one in stacks):
        raise ValueError(f"it holds {len(stacks)} separate stacks; save each as a file of its own")
    if len(stacks) == 1 and (len(file.series) == 1 or not file.is_shaped):
        plane = stacks[0].keyframe.shape
        return stacks[0] if stacks[0].shape[-len(plane) :] == plane else None
    images, first = (file.imagej_metadata or {}).get("images", 1), file.pages.first
    if len(file.pages) == 1 < images and file.filehandle.size > 2 * first.nbytes > 0:
        raise ValueError(f"it is truncated, and should hold {images} pictures")
    return None


def _series_pages(path: Path, series: Any, scale: Scale | None) -> Iterator[Page]:
    keyframe = series.keyframe
    shape = series.shape[: -keyframe.ndim]
    sizes = [(axis, n) for axis, n in zip(series.axes, shape, strict=False) if n > 1]
    axes = [axis for axis, _ in sizes]
    if len(axes) - ("C" in axes) > 1:
        found = " by ".join(f"{n} {axis}" for axis, n in sizes)
        raise ValueError(f"its axes are {found}; save one time point or position as a file")
    if math.prod(shape) > MAX_PAGES * _MOST_CHANNELS:
        raise ValueError(f"it is over the limit of {MAX_PAGES:,} slices")
    indices = np.arange(math.prod(shape)).reshape([n for _, n in sizes])
    if "C" in axes:
        indices = np.moveaxis(indices, axes.index("C"), -1)
    indices = indices.reshape(-1, dict(sizes).get("C", 1))
    first = _page(path, keyframe, scale)

    def plane(index: int) -> Page | None:
        if series.dataoffset is not None:
            return replace(first, data_offset=series.dataoffset + index * keyframe.nbytes)
        return None if series[index] is None else _page(path, series[index].aspage(), scale)

    if series.dataoffset and series.dataoffset + series.nbytes > series.parent.filehandle.size:
        raise ValueError("it is truncated")
    # A set of OME files may keep each slice in a file of its own.
    slices = [(z, [plane(index) for index in row]) for z, row in enumerate(indices.tolist())]
    slices = [(z, planes) for z, planes in slices if any(planes)]
    for number, (z, planes) in enumerate(slices):
        if not all(planes):
            raise ValueError("some of its channels are in other files; save the stack as one")
        place = number if len(slices) > 1 else None
        placed = [
            replace(one, number=place, z_index=z if "Z" in axes else None)
            for one in filter(None, planes)
        ]
        yield _with_channels([each for one in placed for each in _samples(one, keyframe)])


def _scale(file: Any) -> Scale | None:
    imagej, ome = file.imagej_metadata or {}, ome_pixels(file)
    if ome:
        unit, z_unit = (ome.get(f"PhysicalSize{axis}Unit", "um") for axis in "XZ")
        width, height, step = (_length(ome.get(f"PhysicalSize{axis}")) for axis in "XYZ")
    elif imagej.get("unit", "pixel") not in ("pixel", "pixels"):
        unit, z_unit = imagej["unit"], imagej.get("zunit", imagej["unit"])
        tags = file.pages.first.tags
        per_unit = (tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY")
        width, height = (_length(pixels and units / pixels) for pixels, units in per_unit)
        step = _length(imagej.get("spacing"))
    else:
        return None
    size = (width, height or width) if width else None
    return Scale(_spelt(unit), size, _spelt(z_unit), step) if size or step else None


def _length(value: object) -> float | None:
    return abs(value) if isinstance(value, int | float) and 1e-9 < abs(value) < 1e9 else None


def _spelt(unit: object) -> str:
    return "um" if str(unit).lower() in _MICROMETRES else str(unit)
