"""How the search behaves. These are the `[tuning]` keys of a profile."""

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
    """With less of the finest detail, phase is checked by contrast. Sharp is near 0.5."""
    phase_nonlinearity: float = 0.08
    """How far disparity strays from its straight line, as a share of itself."""
    subject_acceleration_px: float = 55.0
    """The briskest subject to follow smoothly, per second squared."""
    crossing_s: float = 0.5
    """How long something nearer must stay before continuous mode moves to it."""
    least_subject_share: float = 0.12
    """The share of the window's detail that a nearer object needs to become the subject."""

    def __post_init__(self) -> None:
        for field in fields(self):
            check_number(f"tuning.{field.name}", getattr(self, field.name), 1e-3, 1e3)
