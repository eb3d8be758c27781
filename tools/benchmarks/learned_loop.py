"""Closed-loop focusing on the simulator with each estimator: in the dark, and without phase."""

import argparse
from dataclasses import replace

from aftools.common.estimators import ANCC, CASCADE
from aftools.episodes import EVIDENCE, MATRIX, Ours, Pictures, run_row

CELLS = {f"{row}:{evidence}": cell for (row, evidence), cell in MATRIX.items()} | {
    f"darkest:{evidence}": replace(MATRIX["dark", evidence], light=2.0) for evidence in EVIDENCE
}
"""The frames-to-focus matrix, and a row at 2 electrons."""
USUAL = ("darkest:pair", "stripes:pair", "fifth:raw", "fifth:luma")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cells", nargs="+", choices=list(CELLS), default=USUAL, metavar="ROW:EVIDENCE")
    add("--estimators", nargs="+", default=[ANCC, CASCADE], help="names or ONNX files")
    add("--episodes", type=int, default=100, help="for each cell (default 100)")
    add("--seed", type=int, default=100_000, help="the first; tune on others (default 100000)")
    add("--procedural", action="store_true", help="use no photographs")
    options = parser.parse_args()
    pictures = Pictures() if options.procedural else Pictures.held_out()
    print(f"Simulated: {options.episodes} episodes a cell from seed {options.seed}, on {pictures}.")
    print("Success in median frames (p90), mean frames, false locks.")
    for cell in options.cells:
        for name in options.estimators:
            score = run_row(
                CELLS[cell], Ours(estimator=name), options.episodes, options.seed, pictures
            )
            frames = f"{score.median_frames:g} ({score.p90_frames:g}), mean {score.mean_frames:.1f}"
            line = f"{score.success:.1%} in {frames}, {score.false_locks:.1%}"
            print(f"{cell:22} {name:10} {line}", flush=True)
