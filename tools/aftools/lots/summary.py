"""A lot's yield, its causes of failure, and each measurement's statistics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from afcore.frame import Floats
from aftools.common.intervals import share_interval
from aftools.lots.gauge import gauge_study
from aftools.lots.records import FACTS, Record, Scale
from aftools.lots.statistics import capability, drift
from aftools.rig.record_format import UNKNOWN_MODULE, Verdict

_FALSE_DRIFT_PROBABILITY = 0.01  # of any of a steady lot's measurements being said to drift
_MOST_BINS = 40


@dataclass
class Summary:
    """Each unit counts once. Its first reading of a measurement stands for it."""

    histories: list[list[Record]]
    """Each unit's runs, oldest first, in the order that units were first tested."""
    measurements: list[dict[str, Any]] = field(default_factory=list)
    values: dict[str, Floats] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # An incomplete run says nothing of its unit, so it counts only if there is no other.
        decisive = [
            [r for r in runs if r.verdict != Verdict.INCOMPLETE] or runs for runs in self.histories
        ]
        self.firsts, self.lasts = [runs[0] for runs in decisive], [runs[-1] for runs in decisive]
        self.units = len(self.histories)
        self.passed = sum(run.verdict == Verdict.PASSED for run in self.lasts)

    def pareto(self) -> list[dict[str, Any]]:
        """Why units did not pass first time, each under its likeliest cause."""
        unfinished = (Verdict.INCOMPLETE, "A required test has no result")
        counts, still, summaries = Counter[str](), Counter[str](), {}
        for first, last in zip(self.firsts, self.lasts, strict=True):
            if first.verdict != Verdict.PASSED:
                code, summaries[code] = next(iter(first.causes), unfinished)
                counts[code] += 1
                still[code] += last.verdict != Verdict.PASSED
        return [
            {
                "cause": code,
                "summary": summaries[code],
                "units": count,
                "still_failing": still[code],
            }
            for code, count in counts.most_common()
        ]

    def facts(self) -> dict[str, list[str]]:
        """Each value that the results have for each fact."""
        seen = {run.facts for runs in self.histories for run in runs}
        return {name: sorted({each[at] for each in seen} - {""}) for at, name in enumerate(FACTS)}

    def to_plain(self) -> dict[str, Any]:
        """For JSON."""
        first_passed = sum(run.verdict == Verdict.PASSED for run in self.firsts)
        verdicts = Counter(run.verdict for run in self.lasts)
        return {
            "units": self.units,
            "passed": self.passed,
            "failed": verdicts[Verdict.FAILED],
            "incomplete": verdicts[Verdict.INCOMPLETE],
            "runs": sum(map(len, self.histories)),
            "first_passed": first_passed,
            "first_pass_yield": first_passed / self.units,
            "first_pass_interval": share_interval(first_passed, self.units),
            "final_yield": self.passed / self.units,
            "final_interval": share_interval(self.passed, self.units),
            "first_tested": self.histories[0][0].started.isoformat(),
            "last_tested": max(runs[-1].started for runs in self.histories).isoformat(),
            "causes": self.pareto(),
            "measurements": self.measurements,
            "facts": self.facts(),
            "notes": self.notes,
            "unreadable": self.unreadable,
        }


def summarise(records: Sequence[Record]) -> Summary:
    """The statistics of at least one result."""
    records = sorted(records, key=lambda record: record.started)
    histories: dict[object, list[Record]] = defaultdict(list)
    scales: dict[str, dict[Scale, None]] = defaultdict(dict)
    last_scales = None
    for number, record in enumerate(records):
        is_numbered = record.serial_number != UNKNOWN_MODULE
        histories[record.serial_number if is_numbered else number].append(record)
        if record.scales is not last_scales:
            for name, scale in (last_scales := record.scales).items():
                scales[name].pop(scale, None)  # so that the latest is last
                scales[name][scale] = None
    summary = Summary(list(histories.values()))
    repeated = {str(key): runs for key, runs in histories.items() if len(runs) > 1}
    for name, (*earlier, scale) in scales.items():
        if earlier:
            summary.notes.append(f"the limits of {name} changed, and Cpk uses the latest")
        firsts = (
            next((r.values[name] for r in runs if _has(r, name, scale)), None)
            for runs in summary.histories
        )
        values = summary.values[name] = np.array([v for v in firsts if v is not None], float)
        entry = _describe(name, values, scale, _FALSE_DRIFT_PROBABILITY / len(scales))
        readings: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for serial, runs in repeated.items():
            for run in runs:
                if _has(run, name, scale):
                    readings[serial][run.operator].append(run.values[name])
        gauge = gauge_study(readings)
        entry["gauge"] = gauge and gauge.to_plain(scale.low, scale.high, entry["mean"])
        summary.measurements.append(entry)
    if unnumbered := sum(isinstance(key, int) for key in histories):
        summary.notes.append(f"{unnumbered} runs have no serial number, so each counts as a unit")
    if len(summary.facts()["hardware"]) > 1:
        summary.notes.append("these results mix simulated and real modules")
    return summary


def _has(record: Record, name: str, scale: Scale) -> bool:
    return name in record.values and record.scales[name].unit == scale.unit


def _describe(name: str, values: Floats, scale: Scale, significance: float) -> dict[str, Any]:
    low = -np.inf if scale.low is None else scale.low
    high = np.inf if scale.high is None else scale.high
    trend = drift(values)
    counts, edges = _histogram(values)
    return {
        "name": name,
        **scale._asdict(),
        "count": values.size,
        **capability(values, scale.low, scale.high)._asdict(),
        "min": float(values.min()),
        "max": float(values.max()),
        "outside_limits": int(np.sum((values < low) | (values > high))),
        "drift": trend and trend.change,
        "drift_p_value": trend and trend.p_value,
        "drifts": bool(trend and trend.p_value < significance),
        "histogram": {"counts": counts, "edges": edges},
    }


def _histogram(values: Floats) -> tuple[list[int], list[float]]:
    low, high = float(values.min()), float(values.max())
    if (values == values.round()).all() and high - low < _MOST_BINS:
        edges = np.arange(low - 0.5, high + 1)
    else:
        pad = 0.0 if high - low > 1e-9 * abs(high) else 0.01 * abs(high)
        bins = int(np.clip(2 * values.size ** (1 / 3), 5, _MOST_BINS))
        edges = np.linspace(low - pad, high + pad, bins + 1)
    return np.histogram(values, edges)[0].tolist(), edges.tolist()
