"""The files that the manual's examples name, each made when an example first needs it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore import Autofocus, FocusLoop
from afcore.io.pictures import write_picture
from afcore.io.recorder import Recorder
from afsim import CAMERA_MODULE_3, ModuleSpec, Scene, SimulatedModule, textures
from aftools import rig


def module(subject=4.0, start=1.0, **spec):
    scene = Scene.flat(textures.dead_leaves(1), subject)
    return SimulatedModule(scene, ModuleSpec(**spec), start=start)


def photograph(path):
    Path(path).parent.mkdir(exist_ok=True)
    light = textures.still_life(1, (360, 480))
    write_picture(path, (255 * np.sqrt(light / light.max())).astype(np.uint8))


def depth_map(path):
    write_picture(path, np.tile(np.linspace(40, 220, 480), (360, 1)).astype(np.uint8))


def scenes(folder):
    photograph(f"{folder}/room.png")
    depth_map(f"{folder}/room_depth.png")


def pair(name):
    frame = module(start=2.0).camera.read()
    write_picture(name, frame.left)
    write_picture(name.replace("left", "right"), frame.right)


def clip(name):
    camera = module(start=2.0).camera
    for number in range(4):
        frame = camera.read()
        for side, view in (("left", frame.left), ("right", frame.right)):
            Path(name.replace("left", side)).mkdir(exist_ok=True)
            write_picture(f"{name.replace('left', side)}/{number}.png", view)


def stacks(folder):
    (Path(folder) / "desk").mkdir(parents=True)
    for number, position in enumerate(np.linspace(1, 7, 9)):
        frame = module(start=position).camera.read()
        for side, view in (("left", frame.left), ("right", frame.right)):
            write_picture(f"{folder}/desk/{number}_{side}.png", view, lens_position=position)


def take(path):
    simulated = module(start=2.0)
    loop = FocusLoop(simulated.camera, simulated.lens, Autofocus(simulated.profile))
    with Recorder(path, loop):
        for _ in range(3):
            loop.step()


def sweep(path):
    simulated = module(subject=2.5)
    loop = FocusLoop(simulated.camera, simulated.lens, Autofocus(simulated.profile))
    with Recorder(path, loop):
        for position in np.linspace(0, 6, 31):
            loop.send("move_to", position)
            loop.step()
            loop.step()


def roads(folder):
    from afmodels.codesign.detection.roads import draw_roads

    Path(folder).mkdir()
    for number, (light, objects) in enumerate(draw_roads(np.random.default_rng(0), 12)):
        write_picture(f"{folder}/{number}.png", np.uint8(255 * light.clip(0, 1) ** 0.45))
        boxes = objects[:, :4] / np.tile(light.shape[1::-1], 2)
        np.savetxt(f"{folder}/{number}.txt", np.column_stack([objects[:, 4], boxes]), "%g")


def makers(data, afcore):
    """From a name to what makes that file or folder. `afcore` runs a command."""

    def copy(source):
        return lambda name: shutil.copytree(data / source, name)

    def public_set(name):
        Path(name).parent.mkdir(exist_ok=True)
        afcore("simulate", "-o", name, "--scenes", "2", "--size", "256x128")

    def lens(name):
        shutil.copy(data / "lenses" / name, name)

    return {
        "Smith1998a.zmx": lens,
        "pairs/": copy("canon-r6/casual/iphone"),
        "rf50mm.zmx": lens,
        "triplet.zmx": lambda name: shutil.copy(
            Path(__file__).parents[1] / "fixtures" / name, name
        ),
        "bench.toml": lambda name: shutil.copy(Path(rig.__file__).with_name("sim.toml"), name),
        "best.csv": lambda name: Path(name).write_text("stack,best\ndesk,4_left.png\n"),
        "camera.toml": CAMERA_MODULE_3.save,
        "depth.png": depth_map,
        "keyboard": copy("sweeps/keyboard"),
        "learn-af/test": public_set,
        "learn-af/train": public_set,
        "left.png": pair,
        "left-views": clip,
        "middlebury": lambda name: shutil.copytree(
            min(path for path in (data / "middlebury").iterdir() if path.is_dir()), f"{name}/one"
        ),
        "model.toml": CAMERA_MODULE_3.save,
        "my-stacks": stacks,
        "pcb": copy("sweeps/pcb"),
        "photo.jpg": photograph,
        "roads": roads,
        "room.jpg": photograph,
        "room.png": depth_map,
        "scenes/": scenes,
        "sharp/": lambda name: photograph(f"{name}/room.png"),
        "sweep.mcap": sweep,
        "take.mcap": take,
        "unit.toml": replace(CAMERA_MODULE_3, serial_number="A0042").save,
    }
