"""The pixel formats that afcore reads, by their V4L2 letters."""

from typing import NamedTuple

BAYER_ORDERS = ("BGGR", "GBRG", "GRBG", "RGGB")


class Encoding(NamedTuple):
    """Where a row keeps the samples that focus is measured on: raw values, luma or green."""

    bits: int = 8
    first: int = 0
    """The byte offset of the first sample."""
    step: int = 1
    """Bytes from one sample to the next."""
    packed: bool = False
    bayer: str | None = None
    colour: str | None = None
    """OpenCV's name for the conversion to RGB, or `JPEG`. None for raw and grey formats."""


class Raster(NamedTuple):
    """What a node's buffers hold."""

    pixel_format: str
    width: int
    height: int
    stride: int
    """Bytes from one row to the next."""


def _raw(grey: str, bayer: str, bits: int, packed: bool = False) -> dict[str, Encoding]:
    names = zip((grey, *bayer.split()), (None, *BAYER_ORDERS), strict=True)
    step = 1 if bits == 8 else 2
    return {name: Encoding(bits, step=step, packed=packed, bayer=order) for name, order in names}


ENCODINGS = {
    "YUYV": Encoding(step=2, colour="COLOR_YUV2RGB_YUYV"),
    "YVYU": Encoding(step=2, colour="COLOR_YUV2RGB_YVYU"),
    "UYVY": Encoding(first=1, step=2, colour="COLOR_YUV2RGB_UYVY"),
    "NV12": Encoding(colour="COLOR_YUV2RGB_NV12"),
    "NV21": Encoding(colour="COLOR_YUV2RGB_NV21"),
    "BGR3": Encoding(first=1, step=3, colour="COLOR_BGR2RGB"),
    "MJPG": Encoding(colour="JPEG"),
    **_raw("GREY", "BA81 GBRG GRBG RGGB", 8),
    **_raw("Y10", "BG10 GB10 BA10 RG10", 10),
    **_raw("Y12", "BG12 GB12 BA12 RG12", 12),
    **_raw("Y14", "BG14 GB14 GR14 RG14", 14),
    **_raw("Y16", "BYR2 GB16 GR16 RG16", 16),
    **_raw("Y10P", "pBAA pGAA pgAA pRAA", 10, packed=True),
    **_raw("Y12P", "pBCC pGCC pgCC pRCC", 12, packed=True),
}
