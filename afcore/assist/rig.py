"""The geometry of an active-stereo rig."""

from dataclasses import dataclass

from afcore.checks import check_number


@dataclass(frozen=True, kw_only=True)
class StereoRig:
    """Two rectified cameras, with a projector midway between them.

    A point in column x of the left picture is in column x - disparity of the right one, and in
    column x - disparity / 2 of the projector's pattern.
    """

    focal_px: float = 1132.0
    baseline_mm: float = 55.0
    wavelength_nm: float = 850.0
    doe_pitch_um: float = 1.3

    def __post_init__(self) -> None:
        check_number("the focal length in pixels", self.focal_px, 1, 1e6)
        check_number("the baseline in mm", self.baseline_mm, 0.01, 1e5)
        check_number("the wavelength in nm", self.wavelength_nm, 100, 20_000)
        check_number("the DOE's pitch in um", self.doe_pitch_um, 0.05, 1000)

    @property
    def disparity_per_dioptre(self) -> float:
        """In pixels."""
        return self.focal_px * self.baseline_mm / 1000

    @property
    def far_field_px(self) -> float:
        """The width of the DOE's whole far field in camera pixels, at any distance."""
        return self.focal_px * self.wavelength_nm / (1000 * self.doe_pitch_um)
