"""Joint design against the usual workflow: default runs on a triplet and a phone lens.

It takes about twelve minutes of one core. With --work it goes on from the checkpoints there.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from afcore.frame import DISPLAY_GAMMA, Floats
from afcore.io.pictures import read_picture
from afmodels.codesign import FocusAccuracy, PictureQuality, Result, optimise
from afsim.lenses import read_zmx
from aftools.common.captures import DATA

LENSES = {"triplet": "2453260.zmx", "phone": "7558005a.zmx"}
TASKS = {"picture": PictureQuality, "autofocus": FocusAccuracy}


def photographs() -> list[Floats]:
    paths = sorted((DATA / "middlebury").glob("*/im0.png"))
    return [(read_picture(path).astype(np.float32) / 255) ** DISPLAY_GAMMA for path in paths]


def interval(gain: tuple[float, float, float]) -> str:
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(*gain)


def print_result(result: Result) -> None:
    judge, pair = result.judge, [result.contenders[name] for name in ("usual", "joint")]
    print("  " + ", ".join(f"{name} {result.score(name):.2f}" for name in result.contenders))
    print(f"  gain {interval(result.gain())} {judge.task.gain_unit}")
    print(f"  over refocused {interval(result.gain('refocused'))}")
    print(f"  with no aberrations {interval(result.gain(of='flawless'))}")
    real = replace(judge, unseen_scenes=photographs())
    on_photographs = judge.gain(*(real.errors(each.optics, each.shares) for each in pair))
    print(f"  on Middlebury's photographs {interval(on_photographs)}")
    print("  RMS spot, um:", *(f"{result.bench.spot_um(each.design):.3g}" for each in pair))
    if isinstance(judge.task, FocusAccuracy):
        other = replace(judge, task=PictureQuality())
        middle = np.full(len(other.task.ranges), 0.5)
        errors = (other.errors(each.optics, other.tuned(each.optics, middle)) for each in pair)
        print(f"  its pictures {interval(other.gain(*errors))} dB")
    print(f"  proxy: {result.fidelity}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--lens", choices=LENSES, nargs="+", default=LENSES)
    parser.add_argument("--task", choices=TASKS, nargs="+", default=TASKS)
    chosen = parser.parse_args()
    for lens in chosen.lens:
        for task in chosen.task:
            began = time.process_time()
            start = read_zmx(DATA / "lenses" / LENSES[lens])
            result = optimise(start, TASKS[task](), work=chosen.work)
            print(f"{lens}, {task}: {time.process_time() - began:.0f} CPU-seconds")
            print_result(result)


if __name__ == "__main__":
    main()
