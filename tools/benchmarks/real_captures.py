"""Accuracy on real captures: Canon R6 II dual-pixel pairs, focus sweeps and contrast curves."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from afcore import Autofocus, CameraProfile, Frame, State, measure_phase
from afcore.frame import Floats, Pixels
from afcore.io.stack_reader import open_stack
from afcore.measure.classical import gradient_energy
from afcore.stack_camera import StackCamera, fit_to_stack, focus_on_stack, stack_window
from afcore.window import Window
from aftools.baselines.zncc import zncc_phase
from aftools.common.captures import DATA

Matcher = Callable[[Pixels, Pixels], Floats]

_GRID, _TILE_PX = (8, 12), 64
_FOCUS_DIOPTRES, _UNIFORM_DIOPTRES, _CLEARLY_OUT_DIOPTRES = 1.0, 0.1, 0.15
_SHARP_SHARE, _WINDOWS = 0.8, 25
_MOST_SAMPLES, _CLOSE_POSITIONS = 25, 2


class Capture(NamedTuple):
    """A pair, and each tile's true defocus: NaN unless its depth is known and uniform."""

    left: Pixels
    right: Pixels
    defocus: Floats


def _read(path: Path, flags: int = cv2.IMREAD_GRAYSCALE) -> Pixels:
    return np.asarray(cv2.imread(str(path), flags))


def _metres(folder: Path, shape: tuple[int, ...]) -> Floats:
    if folder.name == "f4":
        return np.full(shape, int(folder.parent.name) / 1000)
    if folder.parent.name == "orbbec":
        return np.asarray(_read(folder / "d.png", cv2.IMREAD_UNCHANGED) / 1000, float)
    grey = cv2.resize(_read(folder / "d.png"), shape[::-1], interpolation=cv2.INTER_NEAREST)
    return np.asarray(grey / 25.5, float)


def canon_captures(data: Path) -> list[Capture]:
    """The f/4 scenes of He et al.'s Sdirt set."""
    captures = []
    for folder in sorted(path.parent for path in (data / "canon-r6").rglob("l.png")):
        if folder.name == "f20":
            continue
        left, right = _read(folder / "l.png"), _read(folder / "r.png")
        metres = _metres(folder, left.shape)
        defocus = 1 / np.where(metres > 0, metres, np.nan) - _FOCUS_DIOPTRES
        tiles = defocus.reshape(_GRID[0], _TILE_PX, _GRID[1], _TILE_PX)
        with warnings.catch_warnings(action="ignore"):  # some tiles have no known depth
            low, middle, high = np.nanpercentile(tiles, (5, 50, 95), axis=(1, 3))
        uniform = (high - low < _UNIFORM_DIOPTRES) & (np.isfinite(tiles).mean(axis=(1, 3)) > 0.8)
        captures.append(Capture(left, right, np.where(uniform, middle, np.nan)))
    return captures


def canon_score(captures: list[Capture], matcher: Matcher) -> tuple[float, float]:
    """Mean error in dioptres and share of right directions, each scene calibrated on the rest."""
    y, x = (np.indices(_GRID).reshape(2, -1) + 0.5) * 2 / np.array(_GRID)[:, None] - 1
    field = np.column_stack([x**0, x, y, x**2, y**2])
    truth = np.concatenate([capture.defocus.ravel() for capture in captures])
    known = np.isfinite(truth)
    disparity = np.concatenate([matcher(c.left, c.right).ravel() for c in captures])[known]
    scene = np.repeat(np.arange(len(captures)), len(field))[known]
    field, truth = np.tile(field, (len(captures), 1))[known], truth[known]
    terms, found = np.hstack([field * truth[:, None], field]), np.empty_like(truth)
    for held_out in (scene == number for number in range(len(captures))):
        weights = 1.0 * ~held_out
        for _ in range(20):  # least absolute error, so that wild tiles spoil neither matcher's fit
            fit = np.linalg.lstsq(terms * weights[:, None], disparity * weights, rcond=None)[0]
            weights = ~held_out / np.sqrt(np.maximum(np.abs(terms @ fit - disparity), 0.03))
        found[held_out] = ((disparity - field @ fit[5:]) / (field @ fit[:5]))[held_out]
    right_way = (np.sign(found) == np.sign(truth))[np.abs(truth) > _CLEARLY_OUT_DIOPTRES]
    return float(np.abs(found - truth).mean()), float(right_way.mean())


def ancc(left: Pixels, right: Pixels) -> Floats:
    """Ours, with default settings."""
    return measure_phase(left, right, _GRID).disparity


def best_zncc_score(captures: list[Capture]) -> tuple[float, float]:
    """OpenCV's, with the search range that suits it best."""

    def score(search_px: int) -> tuple[float, float]:
        return canon_score(captures, lambda a, b: zncc_phase(a, b, _GRID, search_px).disparity)

    return min(score(search_px) for search_px in (3, 4, 8, 16))


def follow_curve(values: Floats, start: int, latency_frames: int) -> tuple[int, int]:
    """Where CDAF lands on a recorded curve, and after how many samples."""
    af = Autofocus(
        CameraProfile(lens_range=(0, len(values) - 1), latency_frames=latency_frames), "cdaf"
    )
    af.trigger()
    positions = [start] * latency_frames
    while af.state is State.SCANNING:
        index = len(positions) - latency_frames
        focus_value = values[positions[index]].reshape(1, 1)
        decision = af.step(Frame(index, index * 33_333_333, positions[index], contrast=focus_value))
        positions.append(round(decision.lens_position))
    return positions[-1], len(positions) - latency_frames


def curves_score(data: Path, start_share: float, latency_frames: int) -> tuple[int, int, float]:
    """How many curves end close to a listed peak in time, of how many, and the median samples."""
    folder = data / "contrast-curves"
    lines = (folder / "maxima.txt").read_text().strip().splitlines()
    hits, counts = 0, []
    for name, peaks in zip(lines[::2], lines[1::2], strict=True):
        values = np.loadtxt(next(folder.rglob(name.strip())))[:, 1]
        landed, samples = follow_curve(
            values, round(start_share * (len(values) - 1)), latency_frames
        )
        close = min(abs(landed - int(peak)) for peak in peaks.split()) <= _CLOSE_POSITIONS
        hits += close and samples <= _MOST_SAMPLES
        counts.append(samples)
    return hits, len(counts), float(np.median(counts))


def stack_searches(data: Path, windows: int, seed: int = 0) -> Iterator[tuple[bool, float, int]]:
    """Searches of each real sweep, in random windows and from random slices.

    Each gives whether it ended `focused`, that slice's share of the window's best gradient energy,
    and the frames that it took.
    """
    rng = np.random.default_rng(seed)
    for path in sorted((data / "sweeps").iterdir()):
        stack = open_stack(path)
        views = [each.read(grey=True) for each in stack.slices]
        profile, positions = fit_to_stack(CameraProfile(), stack.positions, measured=False)
        size = stack_window(stack.shape)
        for x, y in rng.random((windows, 2)) * (1 - size.width, 1 - size.height):
            window = Window(x, y, size.width, size.height)
            curve = [gradient_energy(view[0][window.slices(stack.shape)]) for view in views]
            start = int(rng.integers(len(views)))
            camera = StackCamera(positions, views.__getitem__, start_slice=start)
            run = focus_on_stack(camera, Autofocus(profile, window=window, prefer="largest"))
            share = curve[run.best_slice] / max(curve)
            yield run.decision.state is State.FOCUSED, share, len(run.trace)


def stacks_score(data: Path, windows: int, seed: int = 0) -> tuple[float, float, float]:
    """The shares that end `focused` on a sharp slice and on a soft one, and the median frames."""
    focused, shares, frames = np.array(list(stack_searches(data, windows, seed))).T
    sharp = shares >= _SHARP_SHARE
    return float(np.mean(focused * sharp)), float(np.mean(focused * ~sharp)), np.median(frames)


def main() -> None:
    """Print the three sets of results."""
    if not DATA.is_dir():
        print(f"No real captures at {DATA}: set AFCORE_DATA.")
        return
    captures = canon_captures(DATA)
    print(f"Canon R6 II, {sum(np.isfinite(c.defocus).sum() for c in captures)} tiles")
    ours, peer = canon_score(captures, ancc), best_zncc_score(captures)
    for name, (error, right_way) in (("ANCC", ours), ("ZNCC", peer)):
        print(
            f"  {name}: {error:.4f} dioptre, {error / peer[0]:.2f} of ZNCC's; "
            f"direction right for {right_way:.1%}"
        )
    sharp, soft, frames = stacks_score(DATA, _WINDOWS, seed=100_000)
    print(f"Stacks: {sharp:.1%} sharp and {soft:.1%} soft, in a median of {frames:g} frames")
    for latency_frames in (1, 2):
        for start in (0.0, 0.25, 0.5, 0.75, 1.0):
            hits, count, samples = curves_score(DATA, start, latency_frames)
            print(
                f"Curves, latency {latency_frames}, from {start:4.0%}: "
                f"{hits} of {count}, median {samples:g} samples"
            )


if __name__ == "__main__":
    main()
