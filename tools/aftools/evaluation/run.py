"""An evaluation from start to finish."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial

from aftools.common.workers import core_count, progress, run_jobs
from aftools.evaluation.journal import Journal
from aftools.evaluation.measuring import measure_stack
from aftools.evaluation.plan import Plan
from aftools.evaluation.scores import Scores, score
from aftools.evaluation.sources import Source


def evaluate(
    sources: Sequence[Source],
    plan: Plan,
    journal: Journal,
    *,
    near_m: float | None = None,
    labels: Mapping[str, str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Scores:
    """Measure each stack that the journal lacks, then score them all, always in the same order."""
    fingerprints = {source.name: source.fingerprint() for source in sources}
    waiting = [source for source in sources if not journal.holds(source, fingerprints[source.name])]
    if done := len(sources) - len(waiting):
        print(f"afcore: resuming with {done} of {len(sources)} stacks done", file=sys.stderr)

    unreadable = {}
    workers = min(jobs or core_count(), len(waiting))
    with progress("stacks", len(sources), done) as advance:
        for source, result in run_jobs(partial(measure_stack, plan), waiting, workers, scheduler):
            if isinstance(result, str):
                unreadable[source.name] = result
            else:
                journal.add(source, fingerprints[source.name], result)
            advance()

    readable = [source for source in sources if source.name not in unreadable]
    scores = score(plan, lambda: ((s, journal.result(s)) for s in readable), near_m, labels or {})
    scores.unreadable = {s.name: unreadable[s.name] for s in sources if s.name in unreadable}
    return scores
