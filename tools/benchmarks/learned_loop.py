"""Closed-loop focusing on the simulator with each estimator, down to 2 electrons."""

import argparse
import time
from dataclasses import replace

from aftools.common.estimators import ANCC, CASCADE, MOBILENET
from aftools.episodes import SCENARIOS, Ours, Pictures, run_row

ROWS = SCENARIOS | {"darkest": replace(SCENARIOS["dark"], title="2 electrons", light=2.0)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=list(ROWS), default=["dark", "darkest", "stripes"])
    add("--estimators", nargs="+", default=[ANCC, MOBILENET, CASCADE], help="names or ONNX files")
    add("--episodes", type=int, default=200, help="for each row (default 200)")
    add("--seed", type=int, default=100_000, help="the first; tune on others (default 100000)")
    add("--procedural", action="store_true", help="use no photographs")
    options = parser.parse_args()
    pictures = Pictures() if options.procedural else Pictures.held_out()
    print(f"Simulated: {options.episodes} episodes a row from seed {options.seed}, on {pictures}.")
    print("Success in median frames (p90), false locks; CPU time includes the simulator's.")
    for row in options.rows:
        for name in options.estimators:
            started = time.process_time()
            score = run_row(
                ROWS[row], Ours(estimator=name), options.episodes, options.seed, pictures
            )
            ms = 1000 * (time.process_time() - started) / options.episodes
            frames = f"{score.median_frames:g} ({score.p90_frames:g}), mean {score.mean_frames:.1f}"
            cell = f"{score.success:.1%} in {frames}, {score.false_locks:.1%}"
            print(f"{ROWS[row].title:30} {name:10} {cell:36} {ms:.0f} ms", flush=True)
