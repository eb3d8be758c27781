"""Asking picamera2 about a camera, and opening it under a tuning of our choice."""

from pathlib import Path
from typing import Any

from afcore.errors import DeviceError
from afcore.io.atomic import PathLike
from afdrivers.discovery import SensorModule
from afdrivers.profiles.libcamera import Table, read_tuning


def camera_model(library: Any, number: int, sensor: SensorModule | None) -> str:
    """The sensor's name. Without a media graph to read it from, this starts libcamera."""
    if sensor:
        return sensor.model
    cameras = library.Picamera2.global_camera_info()
    if number >= len(cameras):
        raise DeviceError(f"libcamera has no camera {number}; `afcore doctor` may say why")
    return str(cameras[number]["Model"])


def load_tuning(library: Any, model: str, tuning: Table | PathLike | None) -> Table | None:
    """The user's tuning, or else the model's. Only Raspberry Pi cameras have one."""
    if tuning is not None:
        return tuning if isinstance(tuning, dict) else read_tuning(tuning)
    try:
        return dict(library.Picamera2.load_tuning_file(Path(f"{model}.json").name))
    except RuntimeError:
        return None


def open_camera(camera_class: type, number: int, tuning: Table | None, **options: Any) -> Any:
    """A `Picamera2`. libcamera reads a tuning only as it starts, so a running one is let go."""
    manager = getattr(camera_class, "_cm", None)
    if manager is not None and tuning is not None:
        if manager.cameras:
            raise DeviceError("another Picamera2 is open in this process; close it first")
        manager._cms = None
    try:
        return camera_class(number, tuning=tuning, **options)
    except (RuntimeError, IndexError) as error:
        raise DeviceError(
            f"picamera2 cannot open camera {number} ({error.__cause__ or error}); "
            "another program may be using it"
        ) from error
