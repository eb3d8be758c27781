"""A subject beyond a narrowed range is never taken for an offset of phase."""

import numpy as np
import pytest

from afcore import Autofocus, FocusLoop
from afsim import ModuleSpec, OpticsSpec, Output, Scene, SimulatedModule, textures


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.PHASE | Output.CONTRAST])
@pytest.mark.parametrize("seed", range(0, 48, 3))
def test_it_is_not_focused_and_teaches_no_offset(seed, outputs):
    rng = np.random.default_rng(seed)
    beyond = rng.uniform(0.5, 2.5)
    scene = Scene.flat(textures.dead_leaves(seed), 9 + beyond if seed % 2 else 3 - beyond)
    spec = ModuleSpec(
        outputs=outputs,
        extra_latency_frames=float(rng.choice([0, 0.4, 0.7])),
        optics=OpticsSpec(gain_factor=rng.uniform(0.75, 1.25)),
    )
    module = SimulatedModule(scene, spec, seed, rng.uniform(3, 9))
    af = Autofocus(module.profile, limits=(3, 9))
    assert FocusLoop(module.camera, module.lens, af).focus().decision.state == "failed"
    assert abs(af.learned["phase"][0]) < 0.2
