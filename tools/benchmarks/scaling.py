"""CPU time and peak memory of commands and the loop's functions, at a usual size and ten times it.

Inputs are simulated from seeds that nothing was tuned on. Give names to run only some rows.
"""

import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore import AnccDefocus, Autofocus, Frame, measure_contrast, measure_phase
from afcore.io.pictures import write_picture
from afmodels import MobileNetDefocus
from afsim import CAMERA_MODULE_3, Layer, ModuleSpec, Scene, SimulatedModule, textures
from trials.costs import cost_of

_TILE, _SLICES, _SEED = (480, 640), 7, 9100
_REPEATS = ((2, 2), (5, 8))  # 1.2 and 12.3 megapixels
_PAIR = "left.tif right.tif --profile camera.toml"

# What is ten times as large, and the command, with N as the usual count.
_COMMANDS = {
    "phase": ("1.2 MP", f"phase {_PAIR}"),
    "depth": ("1.2 MP", f"depth {_PAIR} -o out.tif"),
    "bokeh": ("1.2 MP", f"bokeh {_PAIR} -o out.jpg"),
    "deblur": ("1.2 MP", f"deblur {_PAIR} -o out.tif"),
    "dereflect": ("1.2 MP", f"dereflect {_PAIR} -o out.tif"),
    "assist depth": ("1.2 MP", "assist depth left.tif right.tif -o out.npz"),
    "fuse": ("7 x 1.2 MP", "fuse stack -o out.tif"),
    "replay": ("7 x 1.2 MP", "replay stack"),
    "run": ("300 frames", "run --emulate pi5 --frames 300{0}"),
    "simulate": ("1 scene", "simulate -o set{0} --scenes 1{0} --size 256x128 --seed 9100"),
    "eval": ("1 stack", "eval set{0}"),
    "train": ("20 steps", "train -o out{0}.onnx --steps 20{0} --exposures 50{0}"),
}
_UNSIZED = (
    "--help",
    "demo",
    "doctor --emulate pi5",
    "doctor --emulate pi5 --check",
    "run --emulate webcam --frames 60",
    "run --emulate dual-pixel --frames 60",
    "capture --emulate pi5 -o out.jpg",
    "capture --emulate pi5 --fuse",
    "clip",
    "export camera.toml -o out.h",
    "hil --rig sim",
    "calibrate --rig sim",
    "assist export -o out.npz",
)


def views_at(lens: float, repeats: tuple[int, int]) -> list[np.ndarray]:
    """An object before a wall, repeated to fill a larger frame."""
    outline = textures.blob(_SEED, _TILE, radius_px=170)
    wall, thing = (textures.still_life(_SEED + n, _TILE) for n in range(2))
    scene = Scene((Layer(wall, 1.5), Layer(thing, 4.5, outline)))
    frame = SimulatedModule(scene, ModuleSpec(shape=_TILE), _SEED, lens).camera.read()
    return [np.tile(np.asarray(view), repeats) for view in (frame.left, frame.right)]


def write_inputs(folder: Path, repeats: tuple[int, int]) -> None:
    (folder / "stack").mkdir(parents=True)
    CAMERA_MODULE_3.save(folder / "camera.toml")
    for name, view in zip(("left", "right"), views_at(4.0, repeats), strict=True):
        write_picture(folder / f"{name}.tif", view)
    for number, lens in enumerate(np.linspace(0, 6, _SLICES)):
        write_picture(folder / "stack" / f"{number}.tif", views_at(lens, repeats)[0])


def time_commands(wanted: Callable[[str], bool]) -> None:
    print("| command | usual size | CPU s / peak MB | ten times that |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        warm, *folders = (Path(scratch) / name for name in ("warm", "usual", "large"))
        for folder, repeats in zip((warm, *folders), ((1, 1), *_REPEATS), strict=True):
            write_inputs(folder, repeats)

        def cell(line: str, folder: Path) -> str:
            cost = cost_of([sys.executable, "-m", "aftools", *line.split()], folder)
            return f"{cost.cpu_s:.2f} / {cost.peak_mb:.0f}"

        for name, (size, line) in _COMMANDS.items():
            if wanted(name):
                cell(line.format(""), warm)  # fills numba's cache
                usual, large = cell(line.format(""), folders[0]), cell(line.format(0), folders[1])
                print(f"| `{name}` | {size} | {usual} | {large} |", flush=True)
        for line in filter(wanted, _UNSIZED):
            cell(line, warm)
            print(f"| `{line.partition(' -o')[0]}` | | {cell(line, folders[0])} | |", flush=True)


def functions(frame: Frame) -> dict[str, Callable[[], object]]:
    left, right, profile = np.asarray(frame.left), np.asarray(frame.right), CAMERA_MODULE_3
    ancc, network, af = AnccDefocus(profile), MobileNetDefocus(profile), Autofocus(profile)

    def first_step(frame: Frame) -> None:
        af.trigger()
        af.step(frame)

    return {
        "measure_phase": lambda: measure_phase(left, right),
        "measure_contrast": lambda: measure_contrast(left),
        "AnccDefocus.estimate": lambda: ancc.estimate(frame),
        "MobileNetDefocus.estimate": lambda: network.estimate(frame),
        "Autofocus.step, a pair": lambda: first_step(frame),
        "Autofocus.step, an image": lambda: first_step(
            replace(frame, left=None, right=None, image=left)
        ),
    }


def time_functions() -> None:
    """Memory is what the first call takes beyond its input, the reused work arrays included."""
    rows: dict[str, list[str]] = {}
    for repeats in ((1, 1), *_REPEATS):
        for name, call in functions(Frame(0, 0, 4.0, *views_at(4.0, repeats))).items():  # type: ignore[arg-type]
            tracemalloc.start()
            call()
            peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            times = []
            for _ in range(15):
                started = time.process_time()
                call()
                times.append(1000 * (time.process_time() - started))
            rows.setdefault(name, []).append(f"{statistics.median(times):.2f} / {peak_mb:.1f}")
    print("| function | ms / MB at 1.2 MP | at 12 MP |\n|---|---|---|")
    for name, (_warming, usual, large) in rows.items():
        print(f"| `{name}` | {usual} | {large} |")


def main() -> None:
    def wanted(name: str) -> bool:
        return not sys.argv[1:] or name.startswith(tuple(sys.argv[1:]))

    if wanted("functions"):
        time_functions()
    time_commands(wanted)


if __name__ == "__main__":
    main()
