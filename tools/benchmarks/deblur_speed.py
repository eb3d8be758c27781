"""Whole-process time and peak memory of `afcore deblur` and `afcore dereflect`."""

import sys
import tempfile
from pathlib import Path

import cv2

from afcore.io.pictures import read_pair, write_picture
from aftools.common.captures import DATA
from trials.costs import cost_of

PIXEL4, CANON = DATA.absolute() / "pixel4", DATA / "canon-r6" / "casual" / "iphone" / "003"


def both(pattern: str) -> list[Path]:
    return [PIXEL4 / pattern.format(side) for side in ("left", "right")]


def show(label: str, folder: Path, *words: object) -> None:
    cost = cost_of([sys.executable, "-m", "aftools", *words, "-o", "out.tif"], folder)
    print(f"{label:44} {cost.wall_s:5.1f} s {cost.cpu_s:5.1f} CPU s {cost.peak_mb:4.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, raw = Path(name), both("011_{}.png")
        show(
            "0.4 MP colour, deblur, to warm up",
            folder,
            "deblur",
            *sorted(CANON.absolute().glob("[lr].png")),
        )
        flat = ["--black-level", 1024, "--flat", *both("calibration/white_sheet_{}.png")]
        kernels = ["--kernels", *both("calibration/blur_kernels_{}.npy")]
        show("3 MP raw, deblur with measured kernels", folder, "deblur", *raw, *flat, *kernels)
        show("3 MP raw, deblur with no option", folder, "deblur", *raw)
        for label, size in (("3 MP colour", (2128, 1416)), ("12 MP colour", (4240, 2832))):
            # We have no large colour pair.
            for side, view in zip("lr", read_pair(CANON / "l.png", CANON / "r.png"), strict=True):
                large = cv2.resize(view, size, interpolation=cv2.INTER_CUBIC)
                write_picture(folder / f"{side}.tif", large)
            show(f"{label}, deblur with no option", folder, "deblur", "l.tif", "r.tif")
            show(f"{label}, dereflect --force", folder, "dereflect", "l.tif", "r.tif", "--force")


if __name__ == "__main__":
    main()
