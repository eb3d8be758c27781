"""Take a focus bracket of two depths on the simulator, and fuse it into one sharp picture."""

import numpy as np

from afcore import Autofocus, FocusLoop
from afcore.imaging import fuse
from afsim import Layer, Scene, SimulatedModule, textures

wall = Layer(textures.dead_leaves(seed=1), dioptres=2.0)
card = Layer(textures.dead_leaves(seed=2), 5.0, textures.blob(seed=1, radius_px=50))
module = SimulatedModule(Scene((wall, card)))
loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode="manual"))

pictures = []
for dioptres in np.linspace(2.0, 5.0, 4):
    loop.send("move_to", dioptres)
    for _ in range(module.profile.latency_frames + 2):  # until the lens is at rest
        frame = loop.step().frame
    assert frame.left is not None and frame.right is not None
    pictures.append(frame.left + frame.right)

fuse(pictures).save("sharp.tif")
print(f"fused {len(pictures)} pictures into sharp.tif")
