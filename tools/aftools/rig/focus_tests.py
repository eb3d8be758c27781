"""Rig tests of autofocus on the module, judged by where sweeps found it sharpest."""

from collections.abc import Sequence

import numpy as np

from afcore.calibration.results import Plot, Series, UnsupportedError
from afcore.control.decision import State
from afcore.control.loop import FocusLoop
from aftools.rig.bench import Focusing
from aftools.rig.outcomes import Findings, Metric, NotApplicableError
from aftools.rig.survey import Survey

_LOW_LIGHT_SEARCHES = 4
_HUNTING_FRAMES = 150
_MOST_ACQUIRING_FRAMES = 300
_STAGE_POLL_NS = 200_000_000
_START = "start (dioptres)"


def time_to_focus(survey: Survey) -> Findings:
    """Every search, from anywhere in the travel, ends focused and soon."""
    starts, searches = zip(*survey.searches, strict=True)
    frames, limit = [search.frames for search in searches], survey.limits.focus_frames
    metrics = (
        Metric("slowest", max(frames), "frames", high=limit),
        Metric("median", float(np.median(frames)), unit="frames"),
        _unfocused(searches),
    )
    plot = Plot(_START, "frames", (Series("", starts, frames),), (limit,))
    return Findings(metrics, (plot,), _failures(starts, searches))


def repeatability(survey: Survey) -> Findings:
    """Searches from either side end in the same place."""
    starts, searches = zip(*survey.searches, strict=True)
    ends = np.array([search.position for search in searches])
    limit = survey.limit(survey.limits.repeatability_dioptres, 1.5)
    metrics = (Metric("spread", float(np.ptp(ends)), "D", high=limit), _unfocused(searches))
    plot = Plot(_START, "end (dioptres)", (Series("", starts, ends),))
    return Findings(metrics, (plot,), _failures(starts, searches))


def low_light(survey: Survey) -> Findings:
    """In dim light, searches still end where the chart was sharp in full light."""
    bench = survey.bench
    if not bench.can_dim:
        raise NotApplicableError("the bench cannot dim its light")
    best = survey.best_position(survey.chart[0])
    bench.set_light(bench.rig.light.low)
    starts, searches = zip(*survey.searches_from(_LOW_LIGHT_SEARCHES), strict=True)
    errors = np.array([search.position for search in searches]) - best
    limit = survey.limit(survey.limits.low_light_dioptres, 2.0)
    metrics = (
        Metric("worst error", float(np.abs(errors).max()), "D", high=limit),
        Metric("slowest", max(search.frames for search in searches), unit="frames"),
        _unfocused(searches),
    )
    plot = Plot(_START, "error (dioptres)", (Series("", starts, errors),), (-limit, limit))
    return Findings(metrics, (plot,), _failures(starts, searches))


def hunting(survey: Survey) -> Findings:
    """In continuous mode, the lens rests on a still chart."""
    survey.bench.place(survey.chart[0])
    loop = _focused_loop(survey)
    positions = [survey.bench.lens.position]
    positions += [loop.step().decision.lens_position for _ in range(_HUNTING_FRAMES)]
    travel = float(np.abs(np.diff(positions)).sum())
    limit = survey.limit(survey.limits.hunting_dioptres, 2.0)
    metric = Metric("lens travel", travel, "D", high=limit, expected=0)
    series = Series("", np.arange(len(positions)), positions, "-")
    return Findings((metric,), (Plot("frame", "lens (dioptres)", (series,)),))


def accuracy(survey: Survey) -> Findings:
    """At every distance, a search ends where the judge finds the chart sharpest."""
    bench, limits = survey.bench, survey.limits
    subjects: Sequence[float | None] = bench.subjects or [survey.chart[0]]
    searches, bests, shares = [], [], []
    starts = [bench.lens.limits[number % 2 == 0] for number in range(len(subjects))]
    for start, subject in zip(starts, subjects, strict=True):
        bests.append(survey.best_position(subject))
        bench.place(subject)
        searches.append(bench.focus(start))
        if survey.has_edges:
            shares.append(bench.mtf50() / np.nanmax(survey.sweep(subject).sharpness))
    errors = np.array([search.position for search in searches]) - bests
    limit = survey.limit(limits.accuracy_dioptres, 1.0)
    metrics = [
        Metric("worst error", float(np.abs(errors).max()), "D", high=limit),
        _unfocused(searches),
    ]
    x, axis = [subject or 0.0 for subject in subjects], "subject (dioptres)"
    plots = [Plot(axis, "error (dioptres)", (Series("", x, errors),), (-limit, limit))]
    if shares:
        least = limits.mtf50_share
        metrics.append(Metric("share of best MTF50", float(np.min(shares)), low=least))
        plots.append(Plot(axis, "share of best MTF50", (Series("", x, shares),), (least,)))
    if bench.subjects and bench.profile.has_optics:
        scale_error = float(max(np.subtract(bests, x), key=abs))
        limit = limits.scale_error_dioptres
        metrics.append(Metric.error("lens scale error", scale_error, "D", limit))
    return Findings(tuple(metrics), tuple(plots), _failures(starts, searches))


def tracking(survey: Survey) -> Findings:
    """In continuous mode, the lens follows the chart as the stage brings it nearer."""
    bench, rig = survey.bench, survey.bench.rig
    if bench.stage is None or rig.stage is None or len(bench.subjects) < 2:
        raise NotApplicableError("it needs a stage, and two distances")
    leg = bench.subjects[(len(bench.subjects) - 1) // 2 :][:2]
    bests = [survey.best_position(subject) for subject in leg]
    start_mm, goal_mm = (rig.stage.position_mm(rig.target_mm(subject)) for subject in leg)
    bench.place(leg[0])
    loop = _focused_loop(survey)

    speed = min(abs(goal_mm - start_mm) / rig.target.tracking_s, bench.stage.speed_mm_s)
    marks = [(bench.camera.clock_ns(), start_mm)]
    end_ns = marks[0][0] + abs(goal_mm - start_mm) / speed * 1e9
    bench.stage.start_move(goal_mm, speed)
    frames = []
    while marks[-1][0] < end_ns:
        frame = loop.step().frame
        frames.append((frame.timestamp_ns, frame.lens_position))
        if (now_ns := bench.camera.clock_ns()) - marks[-1][0] >= _STAGE_POLL_NS:
            marks.append((now_ns, bench.stage.position_mm()))
    bench.stage.wait()

    (times_ns, lens), (marked_ns, marked_mm) = np.array(frames).T, np.array(marks).T
    distances = map(rig.stage.distance_mm, np.ravel(np.interp(times_ns, marked_ns, marked_mm)))
    wanted = np.interp([rig.dioptres(distance) for distance in distances], leg, bests)
    error = float(np.sqrt(np.mean((lens - wanted) ** 2)))
    seconds = (times_ns - times_ns[0]) / 1e9
    metrics = (
        Metric("RMS error", error, "D", high=survey.limit(survey.limits.tracking_dioptres, 1.5)),
        Metric("subject's speed", float(np.ptp(wanted) / np.ptp(marked_ns) * 1e9), unit="D/s"),
    )
    series = (Series("sharpest", seconds, wanted, "-"), Series("lens", seconds, lens, "."))
    return Findings(metrics, (Plot("seconds", "dioptres", series),))


def _unfocused(searches: Sequence[Focusing]) -> Metric:
    count = sum(search.state is not State.FOCUSED for search in searches)
    return Metric("searches that failed", count, high=0)


def _failures(starts: Sequence[float], searches: Sequence[Focusing]) -> tuple[str, ...]:
    return tuple(
        f"The search from {start:.2f} D stopped at {search.position:.2f} D after "
        f"{search.frames} frames: {search.failure or 'it was still scanning'}."
        for start, search in zip(starts, searches, strict=True)
        if search.state is not State.FOCUSED
    )


def _focused_loop(survey: Survey) -> FocusLoop:
    survey.probe.settle_at(survey.bench.lens.position)
    loop = survey.bench.loop(mode="continuous")
    failure = None
    for _ in range(_MOST_ACQUIRING_FRAMES):
        if (decision := loop.step().decision).state is State.FOCUSED:
            return loop
        failure = decision.failure or failure
    reason = failure or "it was still scanning"
    raise UnsupportedError(f"it did not focus within {_MOST_ACQUIRING_FRAMES} frames: {reason}")
