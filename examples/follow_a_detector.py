"""Keep a moving subject sharp, steered by a detector that answers late and five times a second.

Put your own face or object detector in place of `detect`, in a thread of its own: `loop.send` is
safe from any thread. With `open_picamera2`, call `focus.set_window(box, frame_index)` instead.
"""

import numpy as np

from afcore import Autofocus, FocusLoop, Frame
from afsim import Layer, ModuleSpec, Scene, SimulatedModule, textures

ROWS, COLUMNS, RADIUS_PX = 160, 320, 40
DETECTOR_FRAMES = 6  # it takes 0.2 s


def place(time_s: float) -> tuple[float, float]:
    return 100 * np.sin(1.5 * max(time_s - 0.5, 0)), 0.0


def detect(frame: Frame) -> tuple[float, ...]:
    """The subject's box in that frame, as shares of it. This one cheats, and knows the scene."""
    left = COLUMNS / 2 + place(frame.timestamp_ns / 1e9)[0] - RADIUS_PX
    return left / COLUMNS, 0.5 - RADIUS_PX / ROWS, 2 * RADIUS_PX / COLUMNS, 2 * RADIUS_PX / ROWS


subject = Layer(textures.dead_leaves(1), 6.0, textures.blob(1, radius_px=RADIUS_PX), place)
scene = Scene((Layer(textures.dead_leaves(2), 2.0), subject))
module = SimulatedModule(scene, ModuleSpec(shape=(ROWS, COLUMNS)))

first = detect(module.camera.read())
focus = Autofocus(module.profile, mode="continuous", window=first, track=True, pull_s=0.5)
loop = FocusLoop(module.camera, module.lens, focus)

answer, sharp = None, []
for count in range(120):
    step = loop.step()
    if count % DETECTOR_FRAMES == 0:
        if answer:
            loop.send("set_window", *answer)  # the box, and the frame that it was found in
        answer = detect(step.frame), step.frame.index
    sharp.append(abs(module.defocus()) < 0.2)

print(f"{step.decision.tracking}, and sharp in {100 * np.mean(sharp):.0f}% of frames")
