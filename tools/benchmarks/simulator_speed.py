"""CPU time for one simulated 224x160 frame, with the lens sweeping its range and at rest."""

import time

import cv2

from afsim import Layer, ModuleSpec, Output, Scene, SimulatedModule, textures

_FRAMES = 240


def milliseconds_a_frame(module: SimulatedModule, moving: bool) -> float:
    """The mean over a sweep, or over as many frames without one."""
    for _ in range(8):
        module.camera.read()
    started = time.process_time()
    for frame in range(_FRAMES):
        if moving:
            module.lens.move(12 * frame / _FRAMES)
        module.camera.read()
    return 1000 * (time.process_time() - started) / _FRAMES


def main() -> None:
    """Time each kind of scene and output."""
    cv2.setNumThreads(1)
    picture, outline = textures.dead_leaves(), textures.blob()
    flat = Scene.flat(picture, 5.0)
    modules = {
        "flat, bright": SimulatedModule(flat),
        "flat, 5 electrons": SimulatedModule(flat, light=5),
        "image and both grids": SimulatedModule(
            flat, ModuleSpec(outputs=Output.IMAGE | Output.PHASE | Output.CONTRAST)
        ),
        "two layers": SimulatedModule(Scene((Layer(picture, 2.0), Layer(picture, 5.0, outline)))),
        "dense depth": SimulatedModule(Scene.from_depth(picture, 4 + outline, layers=None)),
    }
    for title, module in modules.items():
        moving, still = (milliseconds_a_frame(module, moving) for moving in (True, False))
        print(f"{title:22} {moving:5.2f} ms moving, {still:5.2f} ms at rest")


if __name__ == "__main__":
    main()
