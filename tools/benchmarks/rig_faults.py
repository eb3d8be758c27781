"""Does the rig pass good modules, and name the fault of bad ones? On the simulated bench.

python tools/benchmarks/rig_faults.py [SEEDS [FIRST_SEED]]

Each seed runs the whole suite on a good module and on one with each fault. A diagnosis is right
if the simulated fault is the only cause that it names.
"""

import sys
from collections import defaultdict
from dataclasses import replace

from aftools.rig.diagnosis import diagnose
from aftools.rig.opening import open_station
from aftools.rig.outcomes import Metric, Outcome, Status
from aftools.rig.rig_file import read_rig
from aftools.rig.settings import Fault, SimSettings
from aftools.rig.simulated_units import FAULTS
from aftools.rig.suite import run_tests


def run(seed: int, fault: Fault) -> list[Outcome]:
    """The outcomes for one simulated module."""
    rig = replace(read_rig("sim"), sim=SimSettings(seed=seed, fault=fault))
    with open_station(rig) as station, station.load(noise_seed=seed + 1) as bench:
        return list(run_tests(bench))


def main(count: int = 10, first: int = 100) -> None:
    """Print the rates, and how near good modules come to each limit."""
    faults: list[Fault] = ["none", *FAULTS]
    readings: dict[tuple[str, str], list[Metric]] = defaultdict(list)
    for fault in faults:
        right = failed_tests = 0
        for seed in range(first, first + count):
            outcomes = run(seed, fault)
            causes = diagnose(outcomes)
            failed_tests += sum(outcome.status is Status.FAILED for outcome in outcomes)
            if [cause.code for cause in causes] == [fault] * (fault != "none"):
                right += 1
            else:
                print(f"  seed {seed}: {[(cause.code, cause.evidence) for cause in causes]}")
            for outcome in outcomes if fault == "none" else ():
                for metric in outcome.findings.metrics:
                    readings[outcome.name, metric.name] += [metric] * metric.is_limited
        tests = f"{failed_tests / count:.1f} tests fail"
        print(f"{fault:<17} right in {right} of {count}; {tests}", flush=True)
    for (test, _), metrics in readings.items():
        if metrics:
            sign = -1 if metrics[0].high is None else 1
            print(f"  {test:<15} {max(metrics, key=lambda metric: sign * abs(metric.value))}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
