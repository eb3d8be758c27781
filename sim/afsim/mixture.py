"""An exposure during which the lens moved, as a few still pictures to be added."""

from collections.abc import Sequence

import numpy as np

from afcore.frame import Floats
from afsim.coil import Exposed

_VISIBLE_BLUR_PX = 0.5
_VISIBLE_SHARE_OF_BLUR = 0.25
_MOST_SPLITS = 2


def focus_mixture(
    focus: Exposed, distances: Sequence[float], blur_px_per_dioptre: float
) -> list[tuple[float, float]]:
    """Up to four (focus, share of the exposure) pairs, with the exposure's mean focus.

    Positions are merged where nothing at any of `distances` would look much different.
    """
    visible = _VISIBLE_BLUR_PX / blur_px_per_dioptre
    if focus.wobble <= visible:
        return [(focus.mean, 1.0)]
    if not focus.path:
        return [(focus.mean - focus.wobble, 0.5), (focus.mean + focus.wobble, 0.5)]

    def groups(positions: Floats, splits: int) -> list[Floats]:
        mean = float(positions.mean())
        defocus = min(abs(mean - distance) for distance in distances)
        if not splits or positions.std() <= max(visible, _VISIBLE_SHARE_OF_BLUR * defocus):
            return [positions]
        # Otsu's threshold: the cut that leaves the least variance within the two parts.
        counts = np.arange(1, len(positions))
        between = np.cumsum(positions - mean)[:-1] ** 2 / (counts * counts[::-1])
        cut = int(between.argmax()) + 1
        return groups(positions[:cut], splits - 1) + groups(positions[cut:], splits - 1)

    parts = groups(np.sort(focus.path), _MOST_SPLITS)
    return [(float(part.mean()), len(part) / len(focus.path)) for part in parts]
