"""What `afcore depth` writes and says."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from afcore.errors import InputError
from afcore.imaging.disparity import DepthMap, depth
from afcore.imaging.model import PairModel
from afcore.io.pictures import check_format, list_pages, write_picture
from aftools.common.options import Outcome, print_notes
from aftools.imaging.pair_files import PairFiles, holds_floats

_SURE = 0.5
_UNMAPPED = "distances hold only near the middle until `afcore calibrate` has mapped the gain"


class DepthOutputs(NamedTuple):
    """Where each map goes, if it is wanted."""

    disparity: Path
    confidence: Path | None
    preview: Path | None
    metres: Path | None

    def make(self, files: PairFiles, model: PairModel | None, focus: float | None) -> Outcome:
        """Measure a pair that was focused at `focus` dioptres, and save the maps."""
        files.check_outputs(*self)
        for path, kind in (
            (self.confidence, "float32"),
            (self.metres, "float32"),
            (self.preview, "uint8"),
        ):
            if path:
                check_format(path, kind)
        pair = files.read()
        focus = list_pages(files.left)[0].lens_position if focus is None else focus
        found = depth(pair, model)
        metres = None
        if focus is not None and (found.is_metric or self.metres):
            metres = found.metres(focus)
            if not found.profile.gain_map:
                print_notes([_UNMAPPED])
        elif self.metres:
            raise InputError(f"--metres needs {_lacking(found)}")

        main = found.disparity if holds_floats(self.disparity) else found.preview()
        maps = main, found.confidence, found.preview() if self.preview else None, metres
        for path, pixels in zip(self, maps, strict=True):
            if path and pixels is not None:
                write_picture(path, pixels, inputs=files.paths, is_result=True)
        return _outcome(found, metres, [str(path) for path in self if path])


def _outcome(found: DepthMap, metres: np.ndarray | None, written: list[str]) -> Outcome:
    sure = found.confidence[::4, ::4] >= _SURE
    summary: dict[str, Any] = {"written": written, "split": found.profile.split}
    summary |= {"confident_share": float(sure.mean()), "disparity_px": None, "metres": None}
    lines = [f"wrote {', '.join(written)}"]
    if not sure.any():
        return Outcome(summary, [*lines, "nothing could be measured: the map is only a guess"])

    def span(plane: np.ndarray) -> list[float]:
        return list(np.percentile(plane[::4, ::4][sure], (1, 99), method="nearest").tolist())

    low, high = summary["disparity_px"] = span(found.disparity)
    lines.append(f"disparity {low:+.2f} to {high:+.2f} px, confident over {sure.mean():.0%}")
    if metres is not None:
        near, far = summary["metres"] = span(metres)
        lines.append(
            f"distance {near:.2f} m to " + (f"{far:.2f} m" if far < np.inf else "infinity")
        )
    else:
        lines.append(f"depth is relative: distances need {_lacking(found)}")
    return Outcome(summary, lines)


def _lacking(found: DepthMap) -> str:
    return "--lens-position" if found.is_metric else "a profile with optics and a gain"
