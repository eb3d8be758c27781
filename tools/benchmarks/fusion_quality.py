"""Each fusion method on real pairs, and beside the enfuse chain on stacks with a known truth."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from afcore.imaging.fusion import Fused, fuse
from afcore.io.pictures import read_picture, write_picture
from afcore.io.rgbd import RgbdFiles, find_rgbd
from afmodels.stacking.inference import FusionNetwork
from afsim.focal_stacks import random_surfaces, render_stack
from aftools.common.captures import DATA
from trials import fusion_metrics as metrics
from trials.fusion import psnr_db, real_pairs, rendered_scene, run_enfuse, worst_corner_px


def methods() -> dict[str, Callable[..., Fused]]:
    return {
        "select": fuse,
        "network": partial(fuse, model=FusionNetwork()),
        "pyramid": partial(fuse, method="pyramid"),
    }


def pair_scores(name: str) -> list[str]:
    lines = []
    for label, method in methods().items():
        scores = []
        for pair in real_pairs(DATA / "multi-focus" / name):
            # Both scores compare with the sources as they are, so nothing may be moved.
            fused = method(pair, align="never").picture
            greys = [metrics.to_grey(picture) for picture in (*pair, fused)]
            scores.append((metrics.q_abf(*greys), metrics.q_cb(*greys)))
        q_g, q_cb = np.mean(scores, axis=0)
        lines.append(f"{name:8} {label:16} Q_G {q_g:.4f}  Q_CB {q_cb:.4f}")
    return lines


def scene_scores(seed: int, files: RgbdFiles) -> tuple[list[tuple[float, float]], float]:
    stack = rendered_scene(files, seed)
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, f"frame{number}.tif") for number in range(len(stack.frames))]
        for path, frame in zip(paths, stack.frames, strict=True):
            write_picture(path, frame)
        run_enfuse(paths, Path(name))
        peer = psnr_db(read_picture(Path(name, "enfuse.tif")), stack, 0)
    results = [method(stack.frames) for method in methods().values()]
    scores = [peer, *(psnr_db(fused.picture, stack, fused.reference) for fused in results)]
    return scores, worst_corner_px(results[0], stack)


def procedural_error_px(seed: int) -> float:
    count, blur_px = ((5, 14), (8, 20), (12, 28))[seed % 3]
    surfaces, breathing = random_surfaces(7000 + seed, (360, 480)), 0.03 * (-1) ** seed
    stack = render_stack(
        surfaces, count, blur_px, breathing=breathing, shake_px=1, noise=2, seed=seed
    )
    return worst_corner_px(fuse(stack.frames), stack)


def main() -> None:
    scenes = find_rgbd([DATA / "middlebury"])
    with ProcessPoolExecutor(2) as pool:
        pairs = pool.map(pair_scores, ("lytro", "mffw", "classic"))
        found, errors_px = zip(*pool.map(scene_scores, range(len(scenes)), scenes), strict=True)
        procedural_px = tuple(pool.map(procedural_error_px, range(12)))
    scores = np.array(found)
    print(*(line for lines in pairs for line in lines), sep="\n")
    print("\ndB overall / near depth edges: enfuse's, then each method's gain")
    print(" " * 12 + "".join(f"{name:>14}" for name in ("enfuse", *methods())))
    scores[:, 1:] -= scores[:, :1]
    names = [*(scene.name for scene in scenes), "mean"]
    for name, row in zip(names, [*scores, scores.mean(axis=0)], strict=True):
        print(f"{name:12}" + "".join(f"{whole:8.1f} /{band:4.1f}" for whole, band in row))
    for name, errors in (("Middlebury", errors_px), ("procedural", procedural_px)):
        print(f"worst corner, {name}: mean {np.mean(errors):.2f} px, most {max(errors):.2f} px")


if __name__ == "__main__":
    main()
