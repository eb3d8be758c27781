"""Frames to focus on the simulator: afcore beside libcamera's algorithm, and the targets.

Exits 1 if afcore misses a target. The whole matrix takes about an hour of processor time.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict
from itertools import product

from afcore import Mode
from afcore.errors import AfcoreError
from afsim import Output
from aftools.episodes import (
    CONTENDERS,
    EVIDENCE,
    MATRIX,
    ROWS,
    SCENARIOS,
    Pictures,
    Scenario,
    Score,
    Target,
    run_row,
)

_COLUMN = 27
_USUAL_BASELINES = ("pi", "isp")  # the evidence that libcamera really has
_LEGEND = (
    "Cells: success in median frames (p90), then false locks. Continuous rows: sharp frames, "
    "dioptres travelled a second, then falsely locked frames.\n"
    "libcamera is told each unit's true gain and has its best loop gain for the stated latency.\n"
    "False locks are to stay under 1% in every cell."
)


def describe(score: Score | None) -> str:
    """One cell of the table."""
    if score is None:
        return "needs tuning"
    if score.travel is not None:
        return f"{score.success:.1%}, {score.travel:.3f}/s, {score.false_locks:.1%}"
    frames = f"{score.median_frames:g} ({score.p90_frames:g})"
    return f"{score.success:.1%} in {frames}, {score.false_locks:.1%}"


def describe_target(target: Target) -> str:
    """The last cell of a row."""
    if not target.success:
        return "false locks only"
    frames = "" if target.frames is None else f" in {target.frames}"
    travel = "" if target.travel is None else f", under {target.travel}/s"
    return f"{100 * target.success:g}%{frames}{travel}"


def can_run(name: str, scenario: Scenario) -> bool:
    """libcamera cannot use phase without being told its gain."""
    has_phase = scenario.outputs & (Output.PAIR | Output.PHASE)
    return name == "afcore" or scenario.gain_known or not has_phase


def parse_arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    rows, kinds = list(dict.fromkeys([*ROWS, *SCENARIOS])), list(EVIDENCE)
    add = parser.add_argument
    add("--rows", nargs="+", choices=rows, default=ROWS, metavar="ROW", help=", ".join(rows))
    add("--evidence", nargs="+", choices=kinds, help="default: all, and pi and isp for libcamera")
    add("--episodes", type=int, default=100, help="for each cell (default 100)")
    add("--long-episodes", type=int, default=20, help="at most, of libcamera or continuous mode")
    add("--seed", type=int, default=100_000, help="the first; tune on others (default 100000)")
    add("--workers", type=int, default=os.cpu_count() or 1, help="processes (default: all cores)")
    add("--json", action="store_true", help="print one JSON object instead of the table")
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--no-baseline", action="store_true", help="run afcore alone")
    who.add_argument("--only-baseline", action="store_true", help="run libcamera alone")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--photos", metavar="FOLDER", help="default: AFCORE_DATA/middlebury")
    source.add_argument("--procedural", action="store_true", help="use no photographs")
    return parser.parse_args()


def worker_pool(workers: int) -> ProcessPoolExecutor | nullcontext[None]:
    """Processes of one thread each, or nothing if one is enough."""
    if workers <= 1:
        return nullcontext()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


def main() -> int:
    """Print each cell as it finishes."""
    options = parse_arguments()
    pictures = Pictures() if options.procedural else Pictures.held_out()
    if options.photos:
        pictures = Pictures.in_folder(options.photos)
    names = list(CONTENDERS)
    names = names[:1] if options.no_baseline else names[1:] if options.only_baseline else names

    def show(*cells: str) -> None:
        if not options.json:
            print(" ".join(cell.ljust(_COLUMN) for cell in cells).rstrip(), flush=True)

    show(f"Simulated: {options.episodes} episodes a cell from seed {options.seed}, on {pictures}.")
    show(f"libcamera's cells and continuous ones have at most {options.long_episodes}.")
    show(_LEGEND + "\n")
    show("row and evidence", *names, "target")
    table: dict[str, dict[str, object]] = {row: {} for row in options.rows}
    missed = False
    with worker_pool(options.workers) as pool:
        for row, evidence in product(options.rows, options.evidence or EVIDENCE):
            scenario = MATRIX.get((row, evidence)) or SCENARIOS[row]
            if scenario.outputs != EVIDENCE[evidence]:  # a name such as no-phase is one cell
                continue
            few = min(options.episodes, options.long_episodes)
            counts = dict.fromkeys(names, few)
            if "afcore" in names and scenario.mode is Mode.AUTO:
                counts["afcore"] = options.episodes
            compared = options.evidence or evidence in _USUAL_BASELINES or row not in ROWS
            scores = {
                name: run_row(scenario, CONTENDERS[name], count, options.seed, pictures, pool)
                for name, count in counts.items()
                if can_run(name, scenario) and (compared or name == "afcore")
            }
            target = describe_target(scenario.target)
            if "afcore" in scores and (misses := scenario.target.misses(scores["afcore"])):
                seeds = " ".join(map(str, scores["afcore"].worst_seeds[:5]))
                target += f"  MISSED {', '.join(misses)}" + (seeds and f"; see seeds {seeds}")
                missed = True
            cells = (
                describe(scores.get(name)) if compared or name in scores else "" for name in names
            )
            show(f"{row:16}{evidence}", *cells, target)
            table[row][evidence] = {name: asdict(score) for name, score in scores.items()}
    if options.json:
        print(json.dumps({"pictures": str(pictures), "seed": options.seed, "rows": table}))
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AfcoreError as error:
        print(f"frames_to_focus: {error}", file=sys.stderr)
        sys.exit(2)
