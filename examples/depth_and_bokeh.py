"""Measure distance from one dual-pixel exposure, and blur what is behind the subject."""

from afcore.imaging import DualPixelPair, bokeh, depth
from afcore.io.pictures import write_picture
from afsim import Layer, Scene, SimulatedModule, textures

LENS_DIOPTRES = 4.0

wall = Layer(textures.dead_leaves(seed=1), dioptres=2.0)
card = Layer(textures.dead_leaves(seed=2), 4.0, textures.blob(seed=1, radius_px=50))
module = SimulatedModule(Scene((wall, card)), start=LENS_DIOPTRES)
frame = module.camera.read()
assert frame.left is not None and frame.right is not None

pair = DualPixelPair(frame.left, frame.right, module.profile)
found = depth(pair)
metres = found.metres(lens_position=LENS_DIOPTRES)
rows, columns = metres.shape
print(f"the card is {metres[rows // 2, columns // 2]:.2f} m away")
write_picture("bokeh.png", pair.displayed(bokeh(pair, focus=(0.5, 0.5), depth_map=found)))
