"""How long each emulated machine takes from an exposure to the lens move that answers it.

No profile and no driver has a say in these. They are estimates, not measurements.
"""

from afsim.module import SimulatedModule
from afsim.timing import Timeline

_I2C_WRITE_US = 360.0  # an address and three bytes, of nine bits each, at 100 kHz
_RAW_PROGRAM_US = 3_000.0
_IPA_US = 1_000.0
_ISP_AND_PROGRAM_US = 7_000.0

WEBCAM = Timeline(readout_us=30_000, processing_us=12_000, bus_us=2_000, pipeline_frames=2)
"""Its ISP and the USB transfer each hold a frame, and a control is a transfer too."""


def raw_capture(readout_us: float) -> Timeline:
    """A program that reads raw frames from the receiver and writes to the lens over I2C."""
    return Timeline(readout_us=readout_us, processing_us=_RAW_PROGRAM_US, bus_us=_I2C_WRITE_US)


def inside_libcamera(readout_us: float) -> Timeline:
    """libcamera's own lens code, which leaves before the ISP runs."""
    return Timeline(readout_us=readout_us, processing_us=_IPA_US, bus_us=_I2C_WRITE_US)


def after_libcamera(readout_us: float) -> Timeline:
    """A program that waits for the ISP to complete a request, then writes to the lens."""
    return Timeline(readout_us=readout_us, processing_us=_ISP_AND_PROGRAM_US, bus_us=_I2C_WRITE_US)


def follow(module: SimulatedModule, timeline: Timeline) -> None:
    """Give the module that timing and rolling shutter, except where it was given its own."""
    if module.latency_is_assigned:
        return
    module.timeline = module.spec.timeline or timeline
    module.readout_us = module.spec.readout_us or module.timeline.readout_us
