"""Drive the controller yourself: give it each frame, and send the lens where it says.

The simulator stands in for your camera and lens.
"""

from afcore import Autofocus, Frame
from afsim import Scene, SimulatedModule, textures

module = SimulatedModule(Scene.flat(textures.dead_leaves(seed=1), dioptres=4.0), start=9.0)
af = Autofocus(module.profile)
af.trigger()

# A frame must say which command was in force while it was exposed. `FocusLoop` works that out
# from timestamps; here no frame is dropped, so a queue as long as the latency is enough.
commands = [9.0] * module.profile.latency_frames
for index in range(30):
    raw = module.camera.read()
    frame = Frame(index, raw.timestamp_ns, commands.pop(0), left=raw.left, right=raw.right)
    decision = af.step(frame)
    module.lens.move(decision.lens_position)
    commands.append(decision.lens_position)
    if decision.state != "scanning":
        break

print(f"{decision.state} at {decision.lens_position:.1f} dioptres, on frame {index}")
