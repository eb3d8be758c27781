"""How the controller behaves. These are the `[tuning]` keys of a profile."""

from dataclasses import dataclass, fields

from afcore.checks import check_number


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Sizes are in pixels of blur-circle diameter, so that they carry over between cameras."""

    sharp_blur_px: float = 0.9
    """The most blur that counts as in focus."""
    sweep_step_px: float = 9.0
    """The step of a contrast sweep."""
    least_fineness: float = 0.105
    """A picture with less of the finest detail looks soft. Sharp is near 0.5."""
    phase_nonlinearity: float = 0.08
    """How far disparity strays from its straight line, as a share of itself."""
    subject_acceleration_px: float = 55.0
    """The briskest subject to follow smoothly, per second squared."""
    crossing_s: float = 0.5
    """How long something nearer must stay before continuous mode moves to it."""
    least_subject_share: float = 0.12
    """The share of the window's detail that a nearer object needs to become the subject."""
    contrast_change: float = 0.2
    """The share by which contrast must change before a lock is doubted."""
    trust_s: float = 120.0
    """How long a check of the disparity offset is relied on."""
    lens_step: float = 0.0
    """In dioptres, between the only positions that the lens can take, as in a stack."""

    lock_probability: float = 0.96
    """How sure of a sharp frame `focused` must be."""
    false_lock_probability: float = 0.004
    """The most probability that `focused` may leave beyond twice the tolerance."""
    timing_fault_probability: float = 0.5
    """Prior probability that the lens's latency or speed is not the profile's."""
    late_probability: float = 0.06
    """Of one command landing a frame late."""
    offset_fault_probability: float = 0.06
    """Of a disparity offset of several tolerances."""
    phase_fault_probability: float = 0.003
    """Of each other fault of phase: reversed, stuck, random or unrelated to the profile."""
    range_fault_probability: float = 0.1
    """Of an outside range that is of something else, such as glass."""
    outlier_probability: float = 0.03
    """Of one reading being junk."""
    moving_probability: float = 0.02
    """Of a subject that moves during a search."""
    overrun_probability: float = 0.02
    """Of a subject beyond the lens's travel."""

    def __post_init__(self) -> None:
        for field in fields(self):
            bounds = (0, 1) if field.name.endswith("_probability") else (1e-3, 1e3)
            bounds = (0, 1e6) if field.name == "lens_step" else bounds
            check_number(f"tuning.{field.name}", getattr(self, field.name), *bounds)
