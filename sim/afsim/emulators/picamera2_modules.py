"""What `import picamera2` and `import libcamera` give on an emulated Raspberry Pi."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, IntEnum
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from afsim.emulators.libcamera import Pipeline
from afsim.emulators.picamera2 import Picamera2
from afsim.emulators.picamera2_encoders import Encoder, FileOutput, JpegEncoder
from afsim.emulators.picamera2_parts import Controls, MappedArray

_ENUMERATIONS = {
    "AfModeEnum": "Manual Auto Continuous",
    "AfRangeEnum": "Normal Macro Full",
    "AfSpeedEnum": "Normal Fast",
    "AfMeteringEnum": "Auto Windows",
    "AfTriggerEnum": "Start Cancel",
    "AfPauseEnum": "Immediate Deferred Resume",
    "AfStateEnum": "Idle Scanning Focused Failed",
    "AfPauseStateEnum": "Running Pausing Paused",
    "AeExposureModeEnum": "Normal Short Long Custom",
    "AeMeteringModeEnum": "CentreWeighted Spot Matrix Custom",
    "AwbModeEnum": "Auto Incandescent Tungsten Fluorescent Indoor Daylight Cloudy Custom",
}

Preview = Enum("Preview", "NULL DRM QT QTGL")
Quality = Enum("Quality", "VERY_LOW LOW MEDIUM HIGH VERY_HIGH")


class Transform(NamedTuple):
    """Flips, as `libcamera.Transform` takes them."""

    hflip: bool = False
    vflip: bool = False


def picamera2_module(pipeline: Pipeline) -> Any:
    """picamera2, on a machine with that camera."""
    manager = SimpleNamespace(cameras={}, _cms=None)
    compressing = dict.fromkeys(("JpegEncoder", "MJPEGEncoder", "H264Encoder"), JpegEncoder)
    return _module(
        "picamera2",
        Picamera2=type("Picamera2", (Picamera2,), {"pipeline": pipeline, "_cm": manager}),
        Controls=Controls,
        MappedArray=MappedArray,
        Preview=Preview,
        encoders=_module("picamera2.encoders", Encoder=Encoder, Quality=Quality, **compressing),
        outputs=_module("picamera2.outputs", FileOutput=FileOutput),
    )


@contextmanager
def importable(picamera2: Any) -> Iterator[None]:
    """Inside the block, a program's own imports of picamera2 and libcamera get the fakes."""
    enumerations = {
        name: IntEnum(name, members, start=0) for name, members in _ENUMERATIONS.items()
    }
    libcamera = _module("libcamera", controls=SimpleNamespace(**enumerations), Transform=Transform)
    modules = (libcamera, picamera2, picamera2.encoders, picamera2.outputs)
    replaced = {module.__name__: sys.modules.get(module.__name__) for module in modules}
    sys.modules.update({module.__name__: module for module in modules})
    try:
        yield
    finally:
        for name, module in replaced.items():
            del sys.modules[name]
            if module is not None:
                sys.modules[name] = module


def _module(name: str, **members: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module
