"""Where to send the lens: explore, sample both slopes of the peak, then land."""

import math

import numpy as np

from afcore.control import lock
from afcore.control.climb import Climb
from afcore.control.decision import Decision, Evidence, Failure, State
from afcore.control.forecast import Outlook, Rivals
from afcore.control.situation import Situation
from afcore.control.sweep import next_stop
from afcore.control.timing import FRACTION, lags
from afcore.frame import Floats

_PROBES = np.array([0, -1.5, 1.5, -3, 3, -5, 5, -8, 8, -13, 13])  # tolerances from the estimate
_DWELL_AFTER = 10  # samples
_UNSEEN = 0.15  # exploring goes on while the subject is this likely to be elsewhere
_NEARLY_SURE = 1.5  # times the allowed risk: with no more than that to come, the lens lands
_TRAVEL_COST = 0.01  # for each tolerance between a probe and the estimate
_DETAIL = 0.9  # the probability from which contrast is taken to answer to the lens


def decide(search: Situation) -> Decision:
    """The next position, or a verdict."""
    if search.climb:
        return _climb(search, search.climb)
    if search.belief.phase_responds < 0.5 and search.belief.detail < _DETAIL:
        return _look_for_detail(search)
    state, failure = lock.by_posterior(search)
    target = _probe(search) if state is State.SCANNING else search.place
    evidence = Evidence.PHASE if search.by_phase else Evidence.CONTRAST
    return Decision(target, state, *search.estimate, failure=failure, evidence=evidence)


def _climb(search: Situation, climb: Climb) -> Decision:
    target = climb.next_probe(search.now.lens.pending, search.limits, search.step)
    state, failure = lock.by_climb(search, climb) if target is None else lock.SCANNING
    target = search.now.reachable(climb.best) if target is None else target
    estimate = climb.best, climb.tolerance / 2
    return Decision(target, state, *estimate, failure=failure, evidence=Evidence.CONTRAST)


def _look_for_detail(search: Situation) -> Decision:
    limits, ends, step = search.limits, search.visits.ends, search.step
    # Without optics a peak may be of any width, so a blank range is swept twice as finely.
    if not search.now.profile.has_optics and search.swept(limits, ends):
        step /= 2
    if next_stop(limits, ends[: search.visits.seen], step) is None:
        return Decision(search.place, State.FAILED, failure=Failure.NO_DETAIL)
    stops = _explore(search), next_stop(limits, ends, step), search.place
    return Decision(next(stop for stop in stops if stop is not None), State.SCANNING)


def _probe(search: Situation) -> float:
    """Where the most is to be learned, or `place` if the frames in flight should do."""
    place, tolerance = search.place, search.tolerance
    if not search.by_phase and (stop := _sweep_stop(search)) is not None:
        return _overdriven(search, stop)
    if not search.belief.sources:
        return place
    if _should_dwell(search):
        return search.now.lens.told[-2]
    targets, doubts = forecast(search)
    # Where frames are dropped, a visit in flight may never be seen.
    dropping = (
        search.samples[-1].time_s - search.samples[0].time_s
        > len(search.samples) * search.now.lens.period_s
    )
    if side := search.unseen_slope(search.visits.seen if dropping else None):
        away = side * (targets - place)
        wanted = (away >= min(2.5 * tolerance, away.max())) & (away < 2.5 * search.reach)
        return float(targets[np.where(wanted, doubts, np.inf).argmin()])
    stuck = search.settled and search.contradicted and place == search.now.lens.heading_for
    if doubts[0] < _NEARLY_SURE and not stuck:
        return float(targets[0])
    costs = doubts * (1 + _TRAVEL_COST * np.abs(targets - place) / tolerance)
    costs[0] *= 0.9
    if stuck:  # staying would only repeat the contradiction
        costs[np.abs(targets - place) < tolerance] = math.inf
    return float(targets[costs.argmin()])


def _should_dwell(search: Situation) -> bool:
    """While the timing stays unclear, a probe lasts two frames: the second is right by any."""
    earlier, last = search.now.lens.told[-3:-1]
    probing = min(abs(last - earlier) / 2, abs(last - search.place)) > search.tolerance
    return probing and len(search.samples) > _DWELL_AFTER and search.timing_is_unclear


def _sweep_stop(search: Situation) -> float | None:
    """Without phase: a place yet to be seen. A sweep waits until one peak has been located."""
    located = search.estimate[1] < search.reach / 2 and not search.unseen_slope(None)
    span = (
        search.must_sweep if located or search.local or not search.now.profile.has_optics else None
    )
    stop = next_stop(span, search.visits.ends, search.step) if span else None
    return _explore(search) if stop is None and not search.local else stop


def forecast(search: Situation) -> tuple[Floats, Floats]:
    """Some commands, the first of which lands, and the doubt that each would leave."""
    now, rivals = search.now, Rivals.of(search.marginal.joint, search.setup.grid)
    targets = np.concatenate([search.place + search.tolerance * _PROBES, rivals.positions[3::5]])
    targets = np.clip(targets, *search.limits)
    targets[0] = _overdriven(search, search.place)
    frames = len(search.visits.positions) - search.visits.seen + 2
    paths = now.lens.paths(targets, frames, now.profile)
    times_s = [search.samples[-1].time_s + now.lens.period_s * (n + 1) for n in range(frames)]
    outlooks = [
        Outlook.of(source, paths, times_s, late=now.statistics.contrast_is_late)
        for source in search.belief.sources
    ]
    return targets, rivals.doubts(outlooks, search.limits, search.tolerance, search.allowed_risks)


def _explore(search: Situation) -> float | None:
    """A likely place that no sample is close to."""
    return search.marginal.unseen(search.visits.positions, search.limits, search.step, _UNSEEN)


def _overdriven(search: Situation, target: float) -> float:
    """A slow lens is sent past its target for a frame, so that it arrives in one."""
    start, timing = search.visits.next_start, search.belief.timing
    shares = lags(search.now.profile)
    shares += 0 if target == search.place else FRACTION / 2 * (1 - shares)
    lag = float(shares[timing.argmax()] if timing[0] > 0.3 else timing @ shares)
    if lag * abs(target - start) < search.tolerance / 4 or search.estimate[1] > 2 * search.step:
        return target
    return search.now.reachable(start + (target - start) / (1 - lag))
