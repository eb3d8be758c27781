"""Search for the libcamera baseline's best loop gain on each kind of camera.

It takes some minutes, and uses procedural scenes and seeds from 0, neither of which the
published table does. The winners are kept in aftools.episodes.contenders.
"""

import argparse

from aftools.baselines.libcamera import SPEEDS
from aftools.episodes import SCENARIOS, Libcamera, run_row

_GAINS_BY_ROW = {
    "bright": (0.22, 0.25, 0.265, 0.28, 0.295, 0.31, 0.35),
    "dim": (0.22, 0.25, 0.265, 0.28, 0.295, 0.31, 0.35),
    "grid": (0.22, 0.25, 0.265, 0.28, 0.295, 0.31, 0.35),
    "slow": (0.05, 0.07, 0.085, 0.1, 0.115, 0.13, 0.16),
    "swinging": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
}
_TRACK_COST = 10  # a continuous episode has about this many times the frames


def main() -> None:
    """Print the success at each gain, and the best."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--nominal", action="store_true", help="hide each unit's true gain")
    options = parser.parse_args()
    episodes, calibrated = options.episodes, not options.nominal
    for row, gains in _GAINS_BY_ROW.items():
        scenario = SCENARIOS[row]
        count = episodes if scenario.mode == "auto" else max(1, episodes // _TRACK_COST)
        for speed in SPEEDS:
            success = {
                g: run_row(scenario, Libcamera(speed, g, calibrated), count).success for g in gains
            }
            tried = "  ".join(f"{gain}: {share:.0%}" for gain, share in success.items())
            best = max(gains, key=success.__getitem__)
            print(f"{scenario.title}, {speed}: best {best}\n    {tried}", flush=True)


if __name__ == "__main__":
    main()
