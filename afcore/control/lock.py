"""Whether a search may end at this frame, as `focused` or at a limit."""

import math

import numpy as np

from afcore.control.climb import Climb
from afcore.control.decision import Failure, State
from afcore.control.regimes import Phase
from afcore.control.situation import Situation
from afcore.control.subject import looks_focused
from afcore.control.timing import FRACTION, lags

Verdict = tuple[State, Failure | None]

SCANNING: Verdict = State.SCANNING, None
_SURE, _LIKELY, _PLAUSIBLE = 0.99, 0.2, 0.1  # probabilities


def by_posterior(search: Situation) -> Verdict:
    """The verdict, once the posterior is sure and nothing that was measured speaks against it."""
    if not (_has_arrived(search) and _is_heard(search)):
        return SCANNING
    tolerance, (near_risk, far_risk) = search.tolerance, search.allowed_risks
    far, near = search.marginal.below(np.add(search.limits, (-tolerance, tolerance)))
    if max(far, 1 - near) > search.tuning.lock_probability:
        verdict = _at_limit(search, search.place, tolerance)
    elif search.risk(2) < far_risk and search.risk(1) < near_risk and not _phase_objects(search):
        failure = _limit_by_phase(search)
        verdict = State.FAILED if failure else State.FOCUSED, failure
    else:
        return SCANNING
    seen = search.visits.seen
    if search.contradicted or search.unseen_slope(seen):
        return SCANNING
    return verdict if search.swept(search.must_sweep, search.visits.ends[:seen]) else SCANNING


def by_climb(search: Situation, climb: Climb) -> Verdict:
    """The verdict of a climb that has nowhere left to look."""
    best, (last, this) = search.now.reachable(climb.best), search.samples[-2:]
    # If moves may run into the exposure, only a frame at rest confirms anything.
    rested = search.belief.timing[0] > _PLAUSIBLE or last.told == this.told
    if not (climb.confirmed and rested and all(x == best for x in search.now.lens.pending)):
        return SCANNING
    if 0 < climb.values.argmax() < climb.values.size - 1:
        return State.FOCUSED, None
    return _at_limit(search, climb.best, climb.tolerance)


def _has_arrived(search: Situation) -> bool:
    """By contrast alone, a lens that trails its commands must have been here a frame earlier."""
    belief = search.belief
    slow = belief.timing @ ((FRACTION > 0) | (lags(search.now.profile) > 0.1))
    trailing = slow > _LIKELY or belief.lateness > 1.5 * search.tuning.late_probability
    first = 0 if trailing and not search.by_phase else 1
    here = search.now.lens.path[0, first:2, belief.timing.argmax()]
    return bool(np.abs(here - search.place).max() <= search.tolerance)


def _is_heard(search: Situation) -> bool:
    """Whether this frame has a sound reading from a source that answers to the lens."""
    belief = search.belief
    sources = (
        (belief.phase_outlier, belief.phase_responds),
        (belief.contrast_outlier, belief.detail),
    )
    return any(outlier is not None and outlier < 0.5 and sure > _SURE for outlier, sure in sources)


def _phase_objects(search: Situation) -> bool:
    """Whether this frame's own phase says that it is soft, as when a small move has stuck."""
    if not (search.by_phase and (reading := search.belief.phase_reading)):
        return False
    defocus, sigma = search.now.camera.defocus(reading.value, reading.sigma)
    return abs(defocus) > search.tolerance + sigma / 2


def _limit_by_phase(search: Situation) -> Failure | None:
    """At a limit, contrast has one slope to show, which cannot prove that phase is offset."""
    belief, now = search.belief, search.now
    at_limit = min(abs(search.place - end) for end in search.limits) <= search.tolerance
    if not (at_limit and belief.phase.argmax() == Phase.OFFSET and belief.phase_reading):
        return None
    defocus, sigma = now.camera.defocus(belief.phase_reading.value, belief.phase_reading.sigma)
    return now.limit_failure(search.place + defocus, search.tolerance + sigma)


def _at_limit(search: Situation, place: float, tolerance: float) -> Verdict:
    """For contrast that rises right up to a limit. Without optics, that may yet be focus."""
    bands, profile = search.now.statistics.bands, search.now.profile
    at_end = min(abs(place - end) for end in profile.lens_range) < tolerance / 2
    crisp = (
        not profile.has_optics
        and bands is not None
        and looks_focused(bands, search.setup.subject, 2 * search.tuning.least_fineness)
    )
    if at_end and not search.by_phase and (crisp or not search.tuning.overrun_probability):
        return State.FOCUSED, None
    return State.FAILED, search.now.limit_failure(place, -math.inf)
