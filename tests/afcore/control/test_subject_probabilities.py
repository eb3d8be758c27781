import numpy as np
import pytest

from afcore import Autofocus, FocusLoop
from afsim import ModuleSpec, Scene, SimulatedModule, textures

EDGES = np.linspace(-0.25, 12.25, 26)


def test_the_posterior_narrows_onto_the_subject():
    module = SimulatedModule(Scene.flat(textures.dead_leaves(), 6.0), ModuleSpec(shape=(144, 256)))
    af, seen = Autofocus(module.profile, "cdaf"), []
    assert af.subject_probabilities(EDGES) is None
    loop = FocusLoop(module.camera, module.lens, af)
    loop.observers.append(lambda step: seen.append(af.subject_probabilities(EDGES)))
    assert loop.focus().decision.state == "focused"
    loop.step()
    first, *_, verdict, held = (each for each in seen if each is not None)
    assert first.min() >= 0 and first.max() < 0.7 and first.sum() <= 1.001
    for narrow in verdict, held:
        assert narrow.argmax() == 12 and narrow[11:14].sum() == pytest.approx(1, abs=0.02)
    af.cancel()
    assert af.subject_probabilities(EDGES) is None
