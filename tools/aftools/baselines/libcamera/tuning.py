"""libcamera's settings for the Camera Module 3 with its standard lens, under their own names."""

from dataclasses import dataclass

CONF_EPSILON = 8
CONF_THRESH = 16
CONF_CLIP = 512


@dataclass(frozen=True, kw_only=True)
class LibcameraTuning:
    """Steps are in dioptres and delays in frames."""

    loop_gain: float = 0.256
    """The share of the measured defocus corrected on each frame.

    This is `pdaf_gain` times phase units per dioptre; the stock figures assume 16 of those.
    """
    step_coarse: float = 1.0
    step_fine: float = 0.25
    contrast_ratio: float = 0.75
    retrigger_ratio: float = 0.8
    retrigger_delay: int = 10
    pdaf_squelch: float = 0.125
    max_slew: float = 1.5
    pdaf_frames: int = 20
    dropout_frames: int = 6
    step_frames: int = 5


SPEEDS = {
    "normal": LibcameraTuning(),
    "fast": LibcameraTuning(
        loop_gain=0.32,
        step_coarse=1.25,
        step_fine=0.0,
        retrigger_delay=8,
        max_slew=2.0,
        pdaf_frames=16,
        dropout_frames=4,
        step_frames=4,
    ),
}
