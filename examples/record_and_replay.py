"""Record a search, then replay it: once as it was, and once with another strategy."""

from afcore import Autofocus, FocusLoop
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.replay import Replay
from afsim import Scene, SimulatedModule, textures

module = SimulatedModule(Scene.flat(textures.dead_leaves(seed=1), dioptres=4.0))
loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile))
with Recorder("search.mcap", loop):
    loop.focus()

for strategy in ("hybrid", "cdaf"):
    replayed = Replay(Recording("search.mcap"), strategy=strategy).run()
    same = replayed.first_difference is None
    print(f"{strategy}: {'the same' if same else 'other'} decisions")
