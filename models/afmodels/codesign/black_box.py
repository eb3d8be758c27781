"""ISPs that have settings but no gradients, and one made of OpenCV's filters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from afcore.checks import check_range
from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign.isp import COLOUR_MATRIX, LUMA, TOE, WHITE_BALANCE

Ranges = Mapping[str, tuple[float, float]]
"""The least and the most of each setting. Tuning works on shares of these ranges."""

_GAP_PX = 6  # mirrored rows, so that one patch does not bleed into the next
_CODES_PER_WHITE, _BLACK_CODE = 16384, 4096
_TO_LUMA_CHROMA = np.stack([LUMA, [1, -1, 0], [0, -1, 1]])


def named(shares: Floats, ranges: Ranges) -> dict[str, float]:
    """Settings in their own units."""
    pairs = zip(ranges.items(), shares.tolist(), strict=True)
    return {name: low + share * (high - low) for (name, (low, high)), share in pairs}


@dataclass(frozen=True)
class BlackBoxIsp:
    """Any ISP that can be called."""

    process: Callable[[Floats, dict[str, float]], Floats]
    """From an RGGB picture, with black at 0 and white at 1, to RGB display values from 0 to 1."""
    ranges: Ranges

    def __post_init__(self) -> None:
        if not self.ranges:
            raise InputError("the ISP needs at least one setting to tune")
        for name, span in self.ranges.items():
            check_range(f"the ISP's {name}", span)

    def develop(self, raw: Tensor, shares: Floats) -> Tensor:
        """Pictures (n, 3, rows, columns) from patches, which go through as one tall picture."""
        apart = np.pad(raw.detach().numpy(), [(0, 0), (_GAP_PX, _GAP_PX), (0, 0)], mode="reflect")
        tall = np.concatenate(apart)
        picture = np.asarray(self.process(tall, named(shares, self.ranges)), np.float32)
        if picture.shape != (*tall.shape, 3) or not np.isfinite(picture.sum()):
            raise InputError(f"the ISP must return finite values of shape {(*tall.shape, 3)}")
        pictures = picture.reshape(*apart.shape, 3)[:, _GAP_PX:-_GAP_PX]
        return torch.from_numpy(pictures).permute(0, 3, 1, 2)


def _process(raw: Floats, settings: dict[str, float]) -> Floats:
    red, green, blue = WHITE_BALANCE * _CODES_PER_WHITE
    gains = np.tile([[red, green], [green, blue]], (raw.shape[0] // 2, raw.shape[1] // 2))
    codes = np.clip(raw * gains + _BLACK_CODE, 0, 65535).astype(np.uint16)
    rgb = cv2.demosaicing(codes, cv2.COLOR_BayerRGGB2RGB_EA).astype(np.float32)
    root = np.sqrt(np.maximum((rgb - _BLACK_CODE) / _CODES_PER_WHITE + TOE, 0))
    luma, *chroma = cv2.split(cv2.transform(root, _TO_LUMA_CHROMA))

    for threshold in (settings["denoise_first"], settings["denoise_second"]):
        luma = cv2.bilateralFilter(luma, 7, threshold, settings["denoise_radius_px"])
    soft = cv2.GaussianBlur(luma, (11, 11), settings["sharpen_radius_px"])
    luma = cv2.addWeighted(luma, 1 + settings["sharpen"], soft, -settings["sharpen"], 0)
    chroma = [cv2.GaussianBlur(plane, (25, 25), settings["chroma_radius_px"]) for plane in chroma]

    root = cv2.transform(cv2.merge([luma, *chroma]), np.linalg.inv(_TO_LUMA_CHROMA))
    matrix = np.eye(3) + settings["saturation"] * (COLOUR_MATRIX - np.eye(3))
    linear = np.clip(cv2.transform(root * root - TOE, matrix), 0, 1)
    picture: Floats = np.rint(255 * (linear + TOE) ** (1 / settings["gamma"])) / 255
    return picture


OPENCV_ISP = BlackBoxIsp(
    _process,
    {
        "denoise_first": (0.002, 0.12),
        "denoise_second": (0.002, 0.06),
        "denoise_radius_px": (0.5, 3.5),
        "sharpen": (0.0, 4.0),
        "sharpen_radius_px": (0.5, 2.5),
        "chroma_radius_px": (1.0, 7.0),
        "saturation": (0.5, 1.3),
        "gamma": (2.1, 2.3),
    },
)
"""Edge-aware demosaicking, two bilateral filters and an unsharp mask, to 8 bits."""
