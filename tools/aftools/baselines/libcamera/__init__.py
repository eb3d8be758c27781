"""Raspberry Pi's libcamera autofocus (v0.7), written from a description of its behaviour."""

from aftools.baselines.libcamera.controller import LibcameraAf
from aftools.baselines.libcamera.tuning import SPEEDS, LibcameraTuning

__all__ = ["SPEEDS", "LibcameraAf", "LibcameraTuning"]
