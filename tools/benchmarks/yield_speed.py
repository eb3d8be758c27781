"""How long does `afcore yield` take, with every output, as lots grow?

python tools/benchmarks/yield_speed.py [UNITS...]

The results are one simulated run's, under other serial numbers and with its readings scattered.
One unit in ten has a retest, by another operator.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from aftools.rig.outcomes import Findings, Outcome
from aftools.rig.record_format import RECORD_NAME
from aftools.rig.results import Run
from aftools.rig.rig_file import read_rig
from aftools.rig.session import Options, run_session


def write_lot(model: Run, units: int, folder: Path) -> None:
    """File that many units."""
    rng = np.random.default_rng(0)
    for number, unit in enumerate([*range(units), *range(0, units, 10)]):
        outcomes = []
        for outcome in model.outcomes:
            metrics = tuple(
                each._replace(value=each.value * rng.normal(1, 0.07)) if each.value % 1 else each
                for each in outcome.findings.metrics
            )
            outcomes.append(Outcome.judged(outcome.name, Findings(metrics)))
        facts = model.facts | {"operator": "first" if number < units else "second"}
        started = model.started + timedelta(seconds=30 * number)
        run = replace(
            model, serial_number=f"U{unit}", facts=facts, outcomes=outcomes, started=started
        )
        (run.new_folder(folder) / RECORD_NAME).write_text(json.dumps(run.to_plain()))


def main(*sizes: int) -> None:
    """Print the whole command's wall and CPU time."""
    with tempfile.TemporaryDirectory() as scratch:
        model = run_session(read_rig("sim"), Options(folder=Path(scratch)), tell=lambda _: None)
        for units in sizes or (1000, 10_000):
            write_lot(model, units, folder := Path(scratch, str(units)))
            outputs = ["--json", "--html", "y.html", "--csv", "y.csv", "--runs-csv", "runs.csv"]
            command = [sys.executable, "-m", "aftools", "yield", str(folder), *outputs]
            started_s, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(f"{units} units: {time.perf_counter() - started_s:.1f} s, {cpu_s:.1f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
