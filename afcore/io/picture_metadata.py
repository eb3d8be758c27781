"""The EXIF and ICC profile that a picture passes on to one made from it."""

import struct
from dataclasses import dataclass, field
from typing import Any

from afcore.io.picture_formats import (
    DESCRIPTION_TAG,
    EXIF_TAG,
    ORIENTATION_TAG,
    Page,
    without_warnings,
)

ICC_TAG = 0x8773
_GPS_TAG = 0x8825
_WIDTH_TAG, _HEIGHT_TAG = 0xA002, 0xA003
# Description, make, model, resolutions, software, date, artist and copyright. The other main tags
# describe the file's own layout.
_MAIN_TAGS = (DESCRIPTION_TAG, 0x10F, 0x110, 0x11A, 0x11B, 0x128, 0x131, 0x132, 0x13B, 0x8298)
# The subject's distance and place no longer hold; the maker's note and the interoperability
# pointer hold offsets into the old file.
_STALE_TAGS = (0x9206, 0x9214, 0xA214, 0x927C, 0xA005)
# These give a lens position or a layout of pages.
_MACHINE_DESCRIPTIONS = ("{", "<", "ImageJ=")


@dataclass(frozen=True)
class Metadata:
    """EXIF tags by number, where a directory of them is a dict, and an ICC profile."""

    tags: dict[int, Any] = field(default_factory=dict)
    icc_profile: bytes | None = None

    def exif(self, shape: tuple[int, ...], more: dict[int, Any] | None = None) -> bytes:
        """The tags as a little-endian TIFF structure, for upright pixels of that shape."""
        tags: dict[int, Any] = self.tags | {ORIENTATION_TAG: 1} | (more or {})
        tags[EXIF_TAG] = tags.get(EXIF_TAG, {}) | {_WIDTH_TAG: shape[1], _HEIGHT_TAG: shape[0]}
        return _packed(tags)


def read_metadata(page: Page) -> Metadata:
    """What still holds once the pixels are upright and changed."""
    from PIL import Image

    suffix = page.path.suffix.lower()
    if suffix == ".npy":
        return Metadata()
    with without_warnings(), page.path.open("rb") as file:
        if suffix in (".tif", ".tiff", ".dng"):  # Pillow reads their tags, if not all their pixels
            exif = Image.Exif()
            head = file.read(4)
            if head == b"MM\0+":  # big-endian BigTIFF, which it cannot read
                import tifffile

                with tifffile.TiffFile(page.path) as tiff:
                    return Metadata({}, tiff.pages.first.tags.valueof(ICC_TAG))
            exif.endian, exif.bigtiff = "<" if head[:2] == b"II" else ">", b"+" in head
            file.seek(0)
            exif.load_from_fp(file, page.offset or None)
            profile = None if suffix == ".dng" else exif.get(ICC_TAG)
        else:
            image = Image.open(file)
            exif = image.getexif() if image.format != "PNG" or _has_exif(page) else Image.Exif()
            profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
        tags = _writable({tag: exif[tag] for tag in _MAIN_TAGS if tag in exif})
        for directory in (EXIF_TAG, _GPS_TAG):
            inner = {t: v for t, v in exif.get_ifd(directory).items() if t not in _STALE_TAGS}
            if inner := _writable(inner, directory):
                tags[directory] = inner
    if str(tags.get(DESCRIPTION_TAG)).startswith(_MACHINE_DESCRIPTIONS):
        del tags[DESCRIPTION_TAG]
    return Metadata(tags, profile or None)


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
