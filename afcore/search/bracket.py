"""The end of a contrast search: a sample on each slope, one on the top, and the verdict."""

import numpy as np
from numpy.typing import NDArray

from afcore.control.decision import State
from afcore.search.contrast_curve import Series
from afcore.search.contrast_peak import Peak
from afcore.search.outcome import Outcome, limit_failure
from afcore.search.sweep import missing_flank, sweep_step, thinner_flank
from afcore.search.view import View

_LOCK_CHANCE = 0.9
_PLATEAU = 0.94  # of the top: a sample above this is not yet on a slope
_STANDS_OUT = 1.4
_CLEAN = 60.0  # a figure this far above its noise can be climbed without the model


def close_in(view: View, series: Series, peak: Peak) -> Outcome:
    """Bracket the peak of a series of one tile, land on it, and say whether that is focus."""
    limits, tolerance = view.limits, peak.tolerance
    # A sample taken just after a long move is too vague about where it was to pin the top down.
    most_sigma = (0.5 if series.from_bands else 0.3) * tolerance
    steady = series.position_sigmas <= max(most_sigma, series.position_sigmas.min())
    seen = series.positions[steady]
    planned = np.concatenate([seen, view.lens.steady_pending(view.profile, most_sigma)])
    place, reach, proven = _plan(view, series, steady, peak)

    if (flank := missing_flank(limits, place, reach, planned)) is not None:
        return Outcome(flank)
    if missing_flank(limits, place, reach, seen) is not None:
        return Outcome(place)

    at_limit = min(place - limits[0], limits[1] - place) < tolerance
    chance = peak.chance_within(place, (1.5 if at_limit else 0.85) * tolerance)
    if at_limit and series.from_bands and chance <= _LOCK_CHANCE:
        # One slope needs a second point to show whether it has levelled off.
        halfway = place + reach * (0.5 if place < sum(limits) / 2 else -0.5)
        if np.abs(seen - halfway).min() > 0.3 * reach:
            return Outcome(halfway if np.abs(planned - halfway).min() > 0.3 * reach else place)
    beyond = at_limit and abs(peak.position - place) > tolerance + peak.sigma
    if view.contrast is not None and steady[-1] and view.lens.stays_within(place, tolerance / 2):
        # At a limit only one slope can be seen, so the highest sample need not be the top.
        if beyond or (at_limit and proven and chance < 0.5):
            return Outcome(place, State.FAILED, failure=limit_failure(place, limits))
        if proven or chance > _LOCK_CHANCE:
            return Outcome(place, State.FOCUSED)
    likely = proven or max(chance, peak.chance_within(place, tolerance)) > _LOCK_CHANCE
    landed = (np.abs(seen - place) < 0.7 * tolerance).any()
    if likely or beyond or not landed or (at_limit and len(planned) % 2):
        return Outcome(place)
    # Too noisy to tell, and the slopes say most about the top.
    return Outcome(thinner_flank(limits, place, reach, planned))


def _plan(
    view: View, series: Series, steady: NDArray[np.bool_], peak: Peak
) -> tuple[float, float, bool]:
    """Where to land, how far out the flanks go, and whether samples alone can prove that place."""
    tolerance, place, seen = peak.tolerance, view.reachable(peak.position), series.positions[steady]
    band = int(series.from_bands and series.values[0].max() < 10 * series.noise[0].max())
    floor = 0.0 if series.from_bands else series.values.min()
    values, noise = series.values[band, 0, steady] - floor, series.noise[band, 0, steady]
    sharpest, distance = values.argmax(), np.abs(seen - place)
    top = values[sharpest]
    clean = not series.from_bands and top > _CLEAN * noise[sharpest]

    # The model only guides: it cannot make us settle for less than a sample has already shown.
    nearest = distance.argmin()
    margin = 4 * noise[sharpest] + (0.03 * top if series.from_bands else 0.0)
    beaten = distance[nearest] < 0.7 * tolerance and top - margin > values[nearest]
    if beaten:
        place = view.reachable(seen[sharpest])
    if clean:
        return place, 1.3 * tolerance, True

    # Bands have a known width, and a reach that held still spares asking for new flanks.
    usual = 3.5 * tolerance if series.from_bands else max(0.6 * peak.width, 2.5 * tolerance)
    reach = 1.5 * tolerance if beaten else usual
    # Compression gives a blank wall a little contrast, which wanders and has no peak.
    stands_out = not series.from_bands or top > _STANDS_OUT * series.values[band].min()
    # Flanks belong on the slopes, so they move out for as long as samples find the top flat.
    plateau = np.abs(seen - place)[values > _PLATEAU * top + noise].max(initial=0)
    return place, min(max(reach, 2.3 * plateau), sweep_step(view)), bool(beaten and stands_out)
