from dataclasses import replace

import numpy as np
import pytest

from afcore import AnccDefocus, CameraProfile, Frame, InputError, PhaseMap, Window
from afsim import CAMERA_MODULE_3, ModuleSpec, OpticsSpec, Scene, SimulatedModule, textures


def frame_at(defocus, seed=0, light=1000, **optics):
    scene = Scene.flat(textures.still_life(seed), 6 + defocus / 2)
    spec = ModuleSpec(optics=OpticsSpec(**optics))
    module = SimulatedModule(scene, spec, seed, 6 - defocus / 2, light=light)
    return module.camera.read(), module.defocus()


@pytest.mark.parametrize("light", [1000, 30, 5])
def test_about_95_percent_of_errors_are_within_two_sigma(light):
    estimator, scores = AnccDefocus(CAMERA_MODULE_3), []
    for seed, defocus in enumerate(np.linspace(-11, 11, 60)):
        frame, truth = frame_at(defocus, seed, light)
        found = estimator.estimate(frame, grid=(3, 4))
        scores.extend((np.abs(found.defocus - truth) / found.sigma)[np.isfinite(found.sigma)])
    assert len(scores) > 100
    assert np.mean(np.array(scores) < 2) > 0.9
    assert np.median(scores) > 0.45, "sigma is inflated"


def test_gain_and_offset_may_vary_over_the_field():
    optics = {"gain_falloff": 0.5, "disparity_offset_px": 0.4, "offset_slope_px": 0.6}
    frame, truth = frame_at(2.0, seed=2, **optics)
    across = np.linspace(-1, 1, 17)[1::2]
    calibrated = replace(
        CAMERA_MODULE_3,
        disparity_offset=0.4,
        gain_map=[1 - 0.5 * across**2],
        offset_map=[0.6 * across],
    )
    errors = [
        np.abs(AnccDefocus(profile).estimate(frame, (2, 4)).defocus - truth).mean()
        for profile in (calibrated, CAMERA_MODULE_3)
    ]
    assert errors[0] < 0.2 < errors[1] / 1.5


def test_a_sensor_grid_is_pooled_without_its_wild_cells():
    rng = np.random.default_rng(0)
    disparity = np.where(np.arange(16) < 8, 2.7, -1.35) + rng.normal(0, 0.1, (12, 16))
    disparity[rng.random((12, 16)) < 0.1] = 40
    disparity[0, 0] = np.nan
    frame = Frame(0, 0, 1.0, phase=PhaseMap(disparity, np.full((12, 16), 0.6)))
    estimator = AnccDefocus(CAMERA_MODULE_3)
    assert estimator.estimate(frame, (1, 2)).defocus[0] == pytest.approx([2, -1], abs=0.03)
    assert estimator.estimate(frame, (1, 1), Window(0.6, 0, 0.4, 1)).whole[0] == pytest.approx(
        -1, abs=0.03
    )


def test_a_grid_of_confident_noise_says_nothing():
    noise = np.random.default_rng(0).uniform(-16, 16, (12, 16))
    found = AnccDefocus(CAMERA_MODULE_3).estimate(
        Frame(0, 0, phase=PhaseMap(noise, np.ones_like(noise)))
    )
    assert np.isinf(found.sigma).all()


def test_what_is_missing_is_named():
    with pytest.raises(InputError, match="disparity_per_dioptre"):
        AnccDefocus(CameraProfile())
    with pytest.raises(InputError, match="neither"):
        AnccDefocus(CAMERA_MODULE_3).estimate(Frame(0, 0, image=np.zeros((64, 64))))
