"""A camera's kernels from its profile: ray-traced if it has them, and otherwise modelled."""

from afcore.optics.pupil import PointSpread, Pupil
from afcore.optics.traced import TracedSpread
from afcore.profile import CameraProfile
from afcore.profile.field import sample_field_map
from afcore.window import Window


def point_spread(profile: CameraProfile, x: float = 0.0, y: float = 0.0) -> PointSpread:
    """The kernels at x, y, which run from -1 to 1 over the frame with its split along x.

    Their disparity has the sign of the blur, whatever the sign of the profile's phase gain. A gain
    that is impossible with those optics is replaced by the nearest possible one.
    """
    if profile.traced:
        return TracedSpread(profile, x, y)
    if not (profile.has_optics and profile.disparity_per_dioptre):
        return Pupil()
    across, down = (y, x) if profile.split == "vertical" else (x, y)
    place = Window((across + 1) / 2, (down + 1) / 2, 0, 0)
    factor = sample_field_map(profile.gain_map or ((1.0,),), (1, 1), place).item()
    share = abs(profile.disparity_per_dioptre) * factor / profile.blur_px_per_dioptre
    return Pupil().with_disparity_per_blur(share, or_nearest=True)
