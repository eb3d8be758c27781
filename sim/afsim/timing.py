"""When a command reaches the lens."""

import math
from dataclasses import dataclass

from afcore.checks import check_count, check_number


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """What passes between a frame's exposure and the move that answers it.

    The defaults are a Raspberry Pi's with an IMX708: 1.5 frames in daylight, 2.4 in dim light.
    """

    readout_us: float = 17_300.0
    """Of the whole sensor. The middle row waits half of it for the last row."""
    processing_us: float = 7_000.0
    """From the end of readout until the command is on the bus."""
    bus_us: float = 0.0
    """From then until the lens's driver chip has it."""
    pipeline_frames: int = 1
    """Whole frame periods on top of that."""

    def __post_init__(self) -> None:
        check_number("readout_us", self.readout_us, 0)
        check_number("processing_us", self.processing_us, 0)
        check_number("bus_us", self.bus_us, 0)
        check_count("pipeline_frames", self.pipeline_frames, 0, 60)

    def delay_ns(self, exposure_us: float, period_ns: int) -> int:
        """From the start of the middle row's exposure until the lens starts to move."""
        waiting_us = exposure_us + self.readout_us / 2 + self.processing_us + self.bus_us
        return round(1000 * waiting_us) + self.pipeline_frames * period_ns


def arrival(
    latency_frames: float, sent_ns: int, frame_ns: int, period_ns: int, exposure_us: float
) -> tuple[int, bool]:
    """When a command lands, and whether an exposure sees it land. `frame_ns` starts any frame.

    A whole latency moves the lens between two exposures. The fraction of any other is the share
    of one exposure that passes before the move.
    """
    fraction, whole = math.modf(latency_frames)
    if not fraction:
        return sent_ns + (int(whole) - 1) * period_ns, False
    answered_ns = sent_ns - (sent_ns - frame_ns) % period_ns
    return answered_ns + int(whole) * period_ns + round(1000 * fraction * exposure_us), True
