"""What a picture declares and passes on to one made from it: EXIF, colour and calibration."""

import struct
from dataclasses import dataclass, field, replace
from typing import Any

from afcore.frame import DISPLAY_GAMMA
from afcore.io.colour import profile_gamma, profile_space
from afcore.io.page import Page, Scale, without_warnings
from afcore.io.picture_formats import (
    DESCRIPTION_TAG,
    EXIF_TAG,
    ORIENTATION_TAG,
    RAW_SUFFIXES,
    VIDEO_SUFFIXES,
    naming_errors,
)
from afcore.io.tiff_pages import ome_pixels, open_tiff

ICC_TAG = 0x8773
_GPS_TAG = 0x8825
_COLOUR_SPACE_TAG, _WIDTH_TAG, _HEIGHT_TAG = 0xA001, 0xA002, 0xA003
_SRGB = 1
# Description, make, model, resolutions, software, date, artist and copyright. The other main tags
# describe the file's own layout.
_MAIN_TAGS = (DESCRIPTION_TAG, 0x10F, 0x110, 0x11A, 0x11B, 0x128, 0x131, 0x132, 0x13B, 0x8298)
# The subject's distance and place no longer hold; the maker's note and the interoperability
# pointer hold offsets into the old file.
_STALE_TAGS = (0x9206, 0x9214, 0xA214, 0x927C, 0xA005)
# These give a lens position or a layout of pages.
_MACHINE_DESCRIPTIONS = ("{", "<", "ImageJ=")
_CONVERTED_TO_SRGB = ("SEPARATED", "CIELAB", "ICCLAB")


@dataclass(frozen=True)
class Metadata:
    """EXIF tags by number, where a directory of them is a dict, and an ICC profile."""

    tags: dict[int, Any] = field(default_factory=dict)
    icc_profile: bytes | None = None
    gamma: float | None = None
    """The power that turns stored values into light, if the file declares it."""
    scale: Scale | None = None
    channel_names: tuple[str, ...] = ()
    channel_colours: tuple[Any, ...] = ()
    """ImageJ's lookup table for each channel."""

    def exif(self, shape: tuple[int, ...], more: dict[int, Any] | None = None) -> bytes:
        """The tags as a little-endian TIFF structure, for upright pixels of that shape."""
        tags: dict[int, Any] = self.tags | {ORIENTATION_TAG: 1} | (more or {})
        tags[EXIF_TAG] = tags.get(EXIF_TAG, {}) | {_WIDTH_TAG: shape[1], _HEIGHT_TAG: shape[0]}
        return _packed(tags)


def read_metadata(page: Page) -> Metadata:
    """What still holds once the pixels are upright, RGB and changed."""
    suffix = page.path.suffix.lower()
    if suffix in (".npy", ".exr", ".pfm", *VIDEO_SUFFIXES):
        return Metadata()
    with naming_errors(page), without_warnings():
        if suffix in RAW_SUFFIXES:
            return Metadata(_tiff_tags(page), gamma=1.0)
        found = _of_tiff(page) if suffix in (".tif", ".tiff") else _of_common(page)
    profile = found.icc_profile
    if profile_space(profile) in ("CMYK", "Lab"):
        return replace(found, icc_profile=None, gamma=DISPLAY_GAMMA)
    is_srgb = found.tags.get(EXIF_TAG, {}).get(_COLOUR_SPACE_TAG) == _SRGB
    gamma = profile_gamma(profile) or found.gamma or (DISPLAY_GAMMA if is_srgb else None)
    return replace(found, gamma=gamma)


def _of_common(page: Page) -> Metadata:
    from PIL import Image

    with Image.open(page.path) as image:
        exif = image.getexif() if image.format != "PNG" or _has_exif(page) else Image.Exif()
        encoding = 1 / DISPLAY_GAMMA if "srgb" in image.info else image.info.get("gamma")
        gamma = round(1 / encoding, 1) if encoding else None
        return Metadata(_kept_tags(exif), image.info.get("icc_profile") or None, gamma)


def _of_tiff(page: Page) -> Metadata:
    with open_tiff(page.path) as file:
        first = file.pages.first
        channels = ome_pixels(file).get("Channel", [])
        names = [one.get("Name") for one in channels] if isinstance(channels, list) else []
        colours = (file.imagej_metadata or {}).get("LUTs", [])
        profile = first.tags.valueof(ICC_TAG)
        return Metadata(
            _tiff_tags(page),
            profile if isinstance(profile, bytes) else None,
            DISPLAY_GAMMA if first.photometric.name in _CONVERTED_TO_SRGB else None,
            page.scale,
            tuple(map(str, names)) if all(names) else (),
            tuple(colours) if isinstance(colours, list) else (),
        )


def _tiff_tags(page: Page) -> dict[int, Any]:
    """Pillow reads the tags of a TIFF, and of the raws that are one, if not all their pixels."""
    from PIL import Image

    with page.path.open("rb") as file:
        head = file.read(4)
        if head not in (b"II*\0", b"MM\0*", b"II+\0"):
            return {}
        exif = Image.Exif()
        exif.endian, exif.bigtiff = "<" if head[:2] == b"II" else ">", b"+" in head
        file.seek(0)
        exif.load_from_fp(file, page.offset or None)
        return _kept_tags(exif)


def _kept_tags(exif: Any) -> dict[int, Any]:
    tags = _writable({tag: exif[tag] for tag in _MAIN_TAGS if tag in exif})
    for directory in (EXIF_TAG, _GPS_TAG):
        inner = {t: v for t, v in exif.get_ifd(directory).items() if t not in _STALE_TAGS}
        if inner := _writable(inner, directory):
            tags[directory] = inner
    if str(tags.get(DESCRIPTION_TAG)).startswith(_MACHINE_DESCRIPTIONS):
        del tags[DESCRIPTION_TAG]
    return tags


def _has_exif(page: Page) -> bool:
    """Pillow would decode a whole PNG to look for tags after its pixels."""
    return b"eXIf" in page.path.read_bytes()


def _writable(tags: dict[int, Any], directory: int | None = None) -> dict[int, Any]:
    """Without the tags of the wrong type, which some cameras write and Pillow will not."""
    kept = {}
    for tag, value in tags.items():
        try:
            _packed({directory: {tag: value}} if directory else {tag: value})
        except (TypeError, ValueError, AttributeError, OverflowError, struct.error):
            continue
        kept[tag] = value
    return kept


def _packed(tags: dict[int, Any]) -> bytes:
    from PIL import Image

    exif = Image.Exif()
    exif.endian = "<"
    exif.update(tags)
    return exif.tobytes().removeprefix(b"Exif\0\0")
