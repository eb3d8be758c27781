"""A simulated camera module: scenes, dual-pixel optics, a noisy sensor and a voice coil.

    module = SimulatedModule(Scene.flat(textures.dead_leaves(seed=1), dioptres=4.0), seed=1)
    FocusLoop(module.camera, module.lens, Autofocus(module.profile)).focus()
    module.defocus()    # the truth, which the controller never sees

Time is virtual: reading a frame advances the clock, and nothing sleeps.
"""

from afsim import textures
from afsim.clock import VirtualClock
from afsim.devices import SimulatedCamera, SimulatedLens
from afsim.hand import HandSpec
from afsim.isp import IspSpec
from afsim.lighting import LightSpec
from afsim.module import SimulatedModule
from afsim.scene import Layer, Scene
from afsim.spec import CAMERA_MODULE_3, CoilSpec, ModuleSpec, OpticsSpec, Output, SensorSpec
from afsim.timing import Timeline

__all__ = [
    "CAMERA_MODULE_3",
    "CoilSpec",
    "HandSpec",
    "IspSpec",
    "Layer",
    "LightSpec",
    "ModuleSpec",
    "OpticsSpec",
    "Output",
    "Scene",
    "SensorSpec",
    "SimulatedCamera",
    "SimulatedLens",
    "SimulatedModule",
    "Timeline",
    "VirtualClock",
    "textures",
]
