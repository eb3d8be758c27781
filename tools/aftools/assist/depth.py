"""`afcore assist depth`, from files to files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from afcore.assist import Doe, StereoDepth, StereoRig
from afcore.errors import InputError
from afcore.frame import Pixels
from afcore.imaging.disparity import depth
from afcore.io.atomic import atomic_path
from afcore.io.outputs import NewPath, check_outputs
from afcore.io.pictures import list_pages, read_pair, write_picture
from afmodels.assist.active_stereo import ActiveStereo, reach_for
from afmodels.assist.dual_pixel import DualPixelPrior, fit_prior
from aftools.assist.does import projected, read_pattern
from aftools.common.options import Outcome, print_notes
from aftools.imaging.pair_files import FLOAT_SUFFIXES, PairFiles, holds_floats

_LITTLE_VALID = 0.2


@dataclass(frozen=True)
class DepthJob:
    """What the command line says."""

    left: Path
    right: Path
    pattern: str | None
    focal_px: float | None
    baseline_mm: float | None
    max_disparity: int | None
    dual_pixel: PairFiles | None
    model: Path | None

    def run(self, output: Path | None) -> Outcome:
        """Match the pair, save what was found, and sum it up."""
        if output:
            suffixes = (".npz", ".png", *FLOAT_SUFFIXES)
            check_outputs(*_files(output).values(), inputs=self._inputs(), suffixes=suffixes)
        reach_for(list_pages(self.left)[0].shape, self.max_disparity)
        source = read_pattern(self.pattern, self.model) if self.pattern else None
        rig = self._rig(isinstance(source, Doe))
        found, fused = self._match(source, rig)
        summary, lines = _describe(found, rig)
        saved = [str(path) for path in _write(found, rig, output)] if output else []
        lines.append(f"Saved {', '.join(saved)}" if saved else "Give -o FILE to save the maps")
        used = {"trinocular": source is not None, "fused": fused, "files": saved}
        return Outcome(summary | used, lines)

    def _match(
        self, source: Doe | Pixels | None, rig: StereoRig | None
    ) -> tuple[StereoDepth, bool]:
        """The depth, and whether the dual-pixel pair had a part in it."""
        # This comes first, as it needs the most memory.
        dual_pixel = self.dual_pixel and depth(self.dual_pixel.read())
        left, right = read_pair(self.left, self.right, grey=True)

        def match(prior: DualPixelPrior | None = None) -> StereoDepth:
            stereo = ActiveStereo(self.model)  # which holds its working memory while it lives
            pattern = projected(source, left.shape, rig)
            return stereo.depth(
                left, right, pattern, max_disparity=self.max_disparity, dual_pixel=prior
            )

        found, prior = match(), None
        if dual_pixel:
            if prior := fit_prior(dual_pixel, found):
                del found, dual_pixel
                found = match(prior)
            else:
                print_notes(["the dual-pixel pair is left out: no range of depths fits both pairs"])
        if np.array_equal(left, right):
            print_notes(["the left and right pictures are the same"])
        elif found.valid.mean() < _LITTLE_VALID:
            print_notes(["little matches: check the order, rectification and --max-disparity"])
        return found, prior is not None

    def _inputs(self) -> list[Path]:
        others = [Path(name) for name in (self.pattern, self.model) if name]
        return [self.left, self.right, *others, *(self.dual_pixel.paths if self.dual_pixel else ())]

    def _rig(self, has_doe: bool) -> StereoRig | None:
        """Only our own projector implies a rig: metres from another's would be wrong."""
        given = {"focal_px": self.focal_px, "baseline_mm": self.baseline_mm}
        known = {name: value for name, value in given.items() if value is not None}
        if len(known) == 1 and not has_doe:
            raise InputError("metres need both --focal-px and --baseline-mm")
        return StereoRig(**known) if known or has_doe else None


def preview(disparity: Pixels, valid: Pixels, span: tuple[float, float] | None = None) -> Pixels:
    """8-bit RGB: red is near, and black is not valid."""
    low, high = span or (np.percentile(disparity[valid], (1, 99)) if valid.any() else (0, 1))
    shares = np.clip(np.nan_to_num(disparity - low) / max(high - low, 1), 0, 1)
    colours = cv2.applyColorMap((20 + 225 * shares).astype(np.uint8), cv2.COLORMAP_TURBO)
    return np.asarray(colours[..., ::-1] * valid[..., None])


def _describe(found: StereoDepth, rig: StereoRig | None) -> tuple[dict[str, Any], list[str]]:
    valid = found.valid
    summary: dict[str, Any] = {"valid": float(valid.mean()), "disparity_px": None, "metres": None}
    lines = [f"{valid.mean():.0%} of {valid.shape[1]}x{valid.shape[0]} pixels are valid"]
    if not valid.any():
        return summary, lines
    far, median, near = np.percentile(found.disparity[valid], (1, 50, 99)).tolist()
    summary["disparity_px"] = {"far": far, "median": median, "near": near}
    lines.append(f"disparity {far:.1f} to {near:.1f} px, median {median:.2f}")
    if rig is None:
        return summary, [*lines, "For metres, give --focal-px and --baseline-mm"]
    summary["metres"] = metres = {
        name: rig.disparity_per_dioptre / px if px else np.inf
        for name, px in summary["disparity_px"].items()
    }
    return summary, [
        *lines,
        "distance {near:.3g} to {far:.3g} m, median {median:.3g}".format(**metres),
    ]


def _files(output: Path) -> dict[str, Path]:
    if not holds_floats(output):
        return {"all": output}
    metres, valid = output.with_stem(f"{output.stem}-metres"), f"{output.stem}-valid.png"
    return {"disparity": output, "metres": NewPath(metres), "valid": NewPath(output.parent, valid)}


def _write(found: StereoDepth, rig: StereoRig | None, output: Path) -> list[Path]:
    planes: dict[str, Any] = {"disparity": found.disparity}
    if rig:
        planes["metres"] = found.metres(rig)
    if holds_floats(output):
        planes["valid"] = found.valid * np.uint8(255)
        for name, plane in planes.items():
            write_picture(_files(output)[name], plane, is_result=True)
        return [_files(output)[name] for name in planes]
    if output.suffix.lower() == ".png":
        write_picture(output, preview(found.disparity, found.valid), is_result=True)
    else:
        with atomic_path(output) as temporary, temporary.open("wb") as file:
            np.savez(file, version=1, valid=found.valid, sigma=found.sigma, **planes)
    return [output]
