"""Does the rig pass good modules and catch bad ones? On the simulated bench.

python tools/benchmarks/rig_faults.py [SEEDS]

Each seed runs the whole suite on a good module, and on each faulty one the test meant to catch it.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace

from aftools.rig.opening import open_bench
from aftools.rig.outcomes import Outcome, Status
from aftools.rig.rig_file import read_rig
from aftools.rig.settings import Fault, SimSettings
from aftools.rig.suite import run_tests

CATCHERS: dict[Fault, str] = {
    "sticky-coil": "hysteresis",
    "tilted-sensor": "field_tilt",
    "swapped-views": "phase_polarity",
    "extra-latency": "step_response",
    "wrong-gain": "phase_gain",
}


def run(seed: int, fault: Fault, *tests: str) -> list[Outcome]:
    """The outcomes for one simulated module."""
    with open_bench(replace(read_rig("sim"), sim=SimSettings(seed=seed, fault=fault))) as bench:
        return list(run_tests(bench, tests))


def main(seeds: int = 20) -> None:
    """Print the pass and catch rates, and how near good modules come to each limit."""
    readings, passed, suite_s = defaultdict(list), 0, 0.0
    for seed in range(seeds):
        started_s = time.perf_counter()
        outcomes = run(seed, "none")
        suite_s = time.perf_counter() - started_s
        passed += all(outcome.status is Status.PASSED for outcome in outcomes)
        for outcome in outcomes:
            if outcome.status is not Status.PASSED:
                print(f"seed {seed}: {outcome.name} {outcome.status}: {outcome.message}")
            for metric in outcome.findings.metrics:
                if metric.limit:
                    readings[outcome.name, metric.name].append(metric)
    print(f"good modules that pass: {passed} of {seeds}; a suite takes {suite_s:.1f} s")
    for (test, _), metrics in readings.items():
        worst = max(metrics, key=lambda metric: -metric.value if metric.at_least else metric.value)
        print(f"  {test:<15} {worst}")
    for fault, test in CATCHERS.items():
        outcomes = [run(seed, fault, test)[0] for seed in range(seeds)]
        caught = sum(outcome.status is Status.FAILED for outcome in outcomes)
        print(f"{fault:<14} fails {test} in {caught} of {seeds}, e.g. {outcomes[0].message}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
