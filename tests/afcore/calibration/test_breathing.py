from dataclasses import replace

import numpy as np
import pytest

from afcore.calibration.breathing import fit_breathing
from afcore.calibration.lens_fits import LensScale
from afcore.calibration.samples import Sampler
from afcore.calibration.sweeps import Sweep
from afsim import Layer, ModuleSpec, OpticsSpec, Scene, SimulatedModule, textures
from afsim.scene import unit_mean


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "breathing"), [(11, 0.0047), (23, 0.008), (31, 0.0)])
def test_two_depths_do_not_bias_it_beyond_its_error(seed, breathing):
    far, near = (unit_mean(textures.still_life(seed + each, (260, 340))) for each in (0, 5))
    alpha = np.zeros(near.shape)
    alpha[60:200, 90:250] = 1
    scene = Scene((Layer(far, 1.0), Layer(near, 7.0, alpha=alpha)))
    spec = ModuleSpec(shape=(192, 256), optics=OpticsSpec(breathing=breathing))
    module = SimulatedModule(scene, spec, seed, start=0.0)
    samples = []
    for position in np.linspace(0, 12, 13):
        module.lens.move(position)
        frame = [module.camera.read() for _ in range(4)][-1]
        samples.append(Sampler(module.profile)(replace(frame, lens_position=position), 1))
    found = fit_breathing([Sweep(None, samples)], LensScale()).estimates["breathing_per_dioptre"]
    assert abs(found.value - breathing) < min(2.5 * found.sigma, 0.0007)
