"""Deblurring clips against deblurring each frame alone. They are rendered: we have no real ones."""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from afcore.frame import Floats
from afcore.imaging import DualPixelPair, MeasuredKernels, VideoDeblurrer, deblur
from afcore.io.pictures import read_picture, write_picture
from afmodels import VideoNetwork
from aftools.common.captures import DATA
from trials import clips
from trials.clips import ACTIONS, SETTLED, Action, Shot
from trials.costs import cost_of

FRAMES, ELECTRONS = 11, 200
PHOTOGRAPHS = ("Adirondack", "Jadeplant", "Playroom", "Recycle")  # none was used for tuning
PIXEL4_SCENES = ("001", "007")
PLACES = (18, 21, 27, 12, 29, 35)  # of each scene's kernels, among the 48

Row = dict[str, float]


def scenes() -> Iterator[Floats]:
    yield from (clips.photograph(DATA / "middlebury" / name / "im0.png") for name in PHOTOGRAPHS)
    for name in PIXEL4_SCENES:
        light = read_picture(DATA / "pixel4" / "gt_all_in_focus_im" / f"{name}_gt.png")
        yield (light / light.mean()).astype(np.float32)


def timed(
    step: Callable[[DualPixelPair], Floats], shots: Sequence[Shot]
) -> tuple[list[Floats], float]:
    """The results, and the mean CPU seconds for one."""
    started = time.process_time()
    results = [step(shot.pair()) for shot in shots]
    return results, (time.process_time() - started) / len(shots)


def compared(video: VideoDeblurrer, stills: list[Floats], still_s: float, shots: list[Shot]) -> Row:
    results, seconds = timed(video.step, shots)
    results, scored = results[SETTLED:], shots[SETTLED:]
    row = {
        "gain dB": clips.error_db(stills, scored) - clips.error_db(results, scored),
        "flicker": clips.flicker(results, scored) / clips.flicker(stills, scored),
        "time": seconds / still_s,
    }
    if shots[-1].subject.any():
        row["trail dB"] = clips.trail_error_db(stills, shots) - clips.trail_error_db(results, shots)
        row["ghost"] = clips.ghost_share(results, shots)
        row["stills' ghost"] = clips.ghost_share(stills, shots)
    return row


def trial(scene: Floats, place: int, action: Action) -> dict[str, Row]:
    kernels = clips.pixel4_kernels(DATA, place)
    shots = list(clips.render_clip(scene, kernels, action, FRAMES, electrons=ELECTRONS, seed=place))
    measured = MeasuredKernels(*kernels(clips.PIXEL4_BLUR_PX))
    with_kernels = timed(partial(deblur, kernels=measured), shots[SETTLED:])
    without = timed(deblur, shots[SETTLED:])
    rows = {
        "measured kernels": compared(VideoDeblurrer(measured), *with_kernels, shots),
        "fitted kernels": compared(VideoDeblurrer(), *without, shots),
        "network": compared(VideoDeblurrer(model=VideoNetwork()), *without, shots),
    }
    if action.subject_px is None:
        rows["Wiener filter"] = {"gain dB": clips.wiener_gain_db(shots, kernels, action, ELECTRONS)}
    if action == ACTIONS["tripod"]:
        scored = shots[SETTLED : SETTLED + 1]
        mean = scored[0]._replace(views=np.array([s.views for s in shots[:8]], np.float32).mean(0))
        errors = [clips.error_db([deblur(s.pair(), measured)], scored) for s in (*scored, mean)]
        rows["still of 8 frames' mean"] = {"gain dB": errors[0] - errors[1]}
    return rows


def quality() -> list[str]:
    """Print every method's scores, and return the actions in which the default misses a target."""
    missed = []
    for name, action in ACTIONS.items():
        found = defaultdict(list)
        for scene, place in zip(scenes(), PLACES, strict=True):
            for method, row in trial(scene, place, action).items():
                found[method].append(row)
        for method, rows in found.items():
            means = {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
            scores = ", ".join(f"{key} {mean:.2f}" for key, mean in means.items())
            each = " ".join(f"{row['gain dB']:.1f}" for row in rows)
            print(f"{name}, {method}: {scores}; each scene's gain {each}", flush=True)
            if method.endswith("kernels") and not meets_targets(means):
                missed.append(f"{name}, {method}")
    return missed


def meets_targets(row: Row) -> bool:
    has_ghost = row.get("ghost", 0) > row.get("stills' ghost", 0) + 0.02
    return row["gain dB"] >= 1.5 and row["flicker"] <= 0.5 and row["time"] <= 1 and not has_ghost


def large_frames(shots: list[Shot], measured: MeasuredKernels) -> list[str]:
    missed = []
    for method, kernels in (("measured kernels", measured), ("fitted kernels", None)):
        video_s = timed(VideoDeblurrer(kernels).step, shots)[1]
        still_s = timed(partial(deblur, kernels=kernels), shots[2::3])[1]
        print(f"1920x1080, {method}: {video_s:.2f} CPU s a frame, {still_s:.2f} for a still")
        missed += [f"1920x1080, {method}"] * (video_s > still_s)
    return missed


def command(shots: Iterable[Shot], *options: str) -> None:
    """The whole process's time and peak memory."""
    with tempfile.TemporaryDirectory() as name:
        folder, sides = Path(name), ("left", "right")
        for side in sides:
            (folder / side).mkdir()
        for count, shot in enumerate(shots, 1):
            for side, view in zip(sides, shot.views, strict=True):
                write_picture(folder / side / f"{count}.tif", view)
        words = ["deblur", *sides, "-o", "sharp", "--black-level", clips.BLACK, *options]
        cost = cost_of([sys.executable, "-m", "aftools", *words], folder)
    label = " ".join(["afcore deblur", *options])
    size = f"{count} frames of {shot.sharp.shape[1]}x{shot.sharp.shape[0]}"
    print(f"{label}, {size}: {cost.cpu_s:.1f} CPU s, {cost.peak_mb:.0f} MB", flush=True)


def costs() -> list[str]:
    """Large frames have a moving lens, which costs most."""
    kernels, scene = clips.pixel4_kernels(DATA, PLACES[0]), np.tile(next(scenes()), (3, 3))
    for frames in (20, 100):
        command(clips.render_clip(next(scenes()), kernels, ACTIONS["shake"], frames))
    shots = list(clips.render_clip(scene, kernels, ACTIONS["lens nearing focus"], 8, (1080, 1920)))
    command(shots)
    command(shots, "--method", "network")
    return large_frames(shots, MeasuredKernels(*kernels(clips.PIXEL4_BLUR_PX)))


def main() -> None:
    cv2.setNumThreads(1)
    trial(next(scenes()), PLACES[0], ACTIONS["lens leaving focus"])  # to warm up
    if missed := quality() + costs():
        sys.exit(f"missed a target: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
