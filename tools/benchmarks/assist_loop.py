"""Focusing on a blank wall in darkness, by the assist light and by time of flight."""

import argparse

import numpy as np

from afmodels.assist.active_stereo import ActiveStereo
from afsim.assist import AssistLight, TimeOfFlight
from aftools.episodes.scores import Score
from trials.assist.episodes import MOST_FRAMES, MakeRanger, dark_wall, is_quick


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=100_000, help="the first; tune on others")
    options = parser.parse_args()
    stereo = ActiveStereo()
    rangers: dict[str, MakeRanger] = {
        "assist light": lambda module, seed: AssistLight(module, stereo, seed=seed),
        "time of flight": lambda module, seed: TimeOfFlight(module, seed=seed),
        "no range": lambda module, seed: lambda frame: None,
    }
    print(f"Simulated: {options.episodes} episodes; the share focused within {MOST_FRAMES} frames")
    for name, ranger in rangers.items():
        episodes = [dark_wall(ranger, options.seed + n) for n in range(options.episodes)]
        quick = np.array([is_quick(episode) for episode in episodes])
        middling = np.array([0.5 < episode.subject[0] < 3 for episode in episodes])
        score = Score.of_searches(episodes)
        print(
            f"{name:15}{quick.mean():.1%} (from 0.33 to 2 m: {quick[middling].mean():.1%}), median "
            f"{score.median_frames:g} frames, false locks {score.false_locks:.1%}"
        )


if __name__ == "__main__":
    main()
