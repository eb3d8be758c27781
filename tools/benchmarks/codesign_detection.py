"""Misses of the joint design against the least spot, in default runs with three seeds.

A run takes about six minutes of one core. With --work it goes on from the checkpoints there.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from afmodels.codesign import Detection, Plan, Result, optimise
from afsim.lenses import read_zmx
from aftools.common.captures import DATA
from codesign_gain import LENSES, interval

FALSE_ALARMS = (0.01, 0.05, 0.2)


def miss_rates(result: Result, name: str) -> list[float]:
    each = result.contenders[name]
    assert isinstance(each.task, Detection)
    matches = each.task.matches(result.judge.unseen_shots(each.optics), each.shares)
    return [100 * matches.miss_rate(rate) for rate in FALSE_ALARMS]


def print_result(result: Result) -> None:
    if result.diffraction.is_limit:
        print(f"  {result.diffraction.notice()}")
    print("  " + ", ".join(f"{name} {result.score(name):.1f}%" for name in result.contenders))
    print(f"  fewer misses {interval(result.gain())} %")
    print(f"  over refocused {interval(result.gain('refocused'))}")
    print(f"  with no aberrations {interval(result.gain(of='flawless'))}")
    for name in ("usual", "joint"):
        spot_um = result.bench.spot_um(result.contenders[name].design)
        rates = ", ".join(f"{rate:.1f}%" for rate in miss_rates(result, name))
        print(f"  {name}: spot {spot_um:.3g} um; misses {rates} at {FALSE_ALARMS}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--lens", choices=LENSES, nargs="+", default=["triplet"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--effort", type=float, default=1.0)
    chosen = parser.parse_args()
    for lens in chosen.lens:
        start, gains = read_zmx(DATA / "lenses" / LENSES[lens]), []
        for seed in chosen.seeds:
            began = time.process_time()
            result = optimise(
                start, Detection(), Plan(seed=seed, effort=chosen.effort), chosen.work
            )
            print(f"{lens}, seed {seed}: {time.process_time() - began:.0f} CPU-seconds")
            print_result(result)
            gains.append(result.gain().value)
        print(f"{lens}: {np.mean(gains):.1f}% fewer misses on average", flush=True)


if __name__ == "__main__":
    main()
