"""Other colour spaces as RGB, and the gamma that an ICC profile declares."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def profile_space(icc_profile: bytes | None) -> str:
    """The colour space in an ICC profile's header, such as `RGB`, `GRAY` or `CMYK`."""
    return (icc_profile or b"")[16:20].decode("latin-1").strip()


def profile_gamma(icc_profile: bytes | None) -> float | None:
    """The power that turns mid-grey into light under an RGB or grey profile, to one decimal."""
    import imagecodecs

    space = profile_space(icc_profile).lower()
    if not icc_profile or space not in ("rgb", "gray"):
        return None
    grey = np.full((1, 1, 3) if space == "rgb" else (1, 1), 0.5, np.float32)
    try:
        xyz = _transform(grey, icc_profile, space, "xyz", grey.dtype)
        return round(-math.log2(xyz[0, 0, 1]), 1)
    except (imagecodecs.CmsError, ValueError):  # a damaged profile declares nothing
        return None


def cmyk_to_rgb(inks: NDArray[Any], icc_profile: bytes | None) -> NDArray[Any]:
    """sRGB through the press's profile. Without one, each ink absorbs its own primary."""
    if inks.dtype.kind != "u":
        raise ValueError(f"CMYK of type {inks.dtype} is not read; save it as RGB")
    if icc_profile and profile_space(icc_profile) == "CMYK":
        return _transform(inks, icc_profile, "cmyk", "rgb", inks.dtype)
    import cv2

    clear, white = ~inks, np.iinfo(inks.dtype).max
    return np.dstack(
        [cv2.multiply(clear[..., n], clear[..., 3], scale=1 / white) for n in range(3)]
    )


def lab_to_rgb(stored: NDArray[Any], *, signed: bool) -> NDArray[Any]:
    """sRGB from TIFF's CIELAB, whose a* and b* are signed, or its ICCLAB, whose are offset."""
    import imagecodecs

    if stored.dtype.kind != "u":
        raise ValueError(f"Lab of type {stored.dtype} is not read; save it as RGB")
    step = 1 << (8 * stored.itemsize - 8)
    lab = stored.astype(np.float32)
    lab[..., 0] *= 100 / (np.iinfo(stored.dtype).max if signed else 255 * step)
    lab[..., 1:] /= step
    lab[..., 1:] -= 256 * (lab[..., 1:] >= 128) if signed else 128
    return _transform(lab, imagecodecs.cms_profile("lab4"), "lab", "rgb", stored.dtype)


def ycbcr_to_rgb(stored: NDArray[Any]) -> NDArray[Any]:
    """From full-range ITU-R BT.601, which is TIFF's default."""
    import cv2

    return np.asarray(cv2.cvtColor(np.take(stored, (0, 2, 1), axis=2), cv2.COLOR_YCrCb2RGB))


def _transform(
    pixels: NDArray[Any], profile: bytes, space: str, to_space: str, dtype: np.dtype[Any]
) -> NDArray[Any]:
    import imagecodecs

    return np.asarray(
        imagecodecs.cms_transform(
            np.ascontiguousarray(pixels),
            profile,
            imagecodecs.cms_profile("srgb" if to_space == "rgb" else to_space),
            colorspace=space,
            outcolorspace=to_space,
            outdtype=dtype,
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,  # its lookup table errs in strong colours
        )
    )
