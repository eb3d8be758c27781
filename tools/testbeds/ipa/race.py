"""afcore beside the real stock algorithm, both inside the real IPA.

`tools/testbeds/run race` runs this. It exits 1 if afcore misses a target.
"""

import argparse
import itertools
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from conditions import CONDITIONS, Condition, await_afcore, search
from pipeline import ISPS, Camera, Pipeline, shipped_tuning

from afdrivers.profiles.libcamera import af_block
from afsim.timing import Timeline
from aftools.episodes.pictures import Pictures
from aftools.episodes.scores import MOST_FALSE_LOCKS, Score

LEAST_SUCCESS = 0.98
MOST_OF_STOCKS_FRAMES = {True: 0.5, False: 0.25}  # with phase, and without

_SPEEDS = ("normal", "fast")
_GAINS = (-0.008, -0.012, -0.016, -0.022, -0.03)
_SQUELCHES = (0.125, 0.03)  # the step, in dioptres, under which its phase loop stops
_FINALISTS = 6  # these are tried again on four times as many episodes
_TUNING_SEEDS = 1_000_000  # the first of those that choose stock's settings; none is scored


class Stock(NamedTuple):
    """Settings of the stock algorithm. A gain of 0 has it scan without waiting for phase."""

    speed: str = "normal"
    gain: float | None = None
    squelch: float = _SQUELCHES[0]

    def tuning(self, isp: str) -> dict[str, Any]:
        """The shipped tuning, with these settings."""
        tuning = shipped_tuning(isp)
        if self.gain is not None:
            settings = (af_block(tuning) or {})["speeds"][self.speed]
            settings.update(pdaf_gain=self.gain, pdaf_squelch=self.squelch)
        return tuning


class Row(NamedTuple):
    """One line of the table."""

    isp: str
    condition: Condition
    phase: bool
    pictures: Pictures
    timeline: Timeline
    earlier: int
    """How many searches, of other scenes, come before the one that is scored."""

    def score(self, pipeline: Pipeline, seeds: Iterable[int], stock: Stock | None = None) -> Score:
        """A seed gives each contender the same unit, picture, subject and start."""
        stock = stock or Stock()
        tuning, speed, episodes = stock.tuning(self.isp), _SPEEDS.index(stock.speed), []
        scenario = self.condition.scenario(self.isp, self.timeline)
        for seed in seeds:
            module = scenario.module(seed, self.pictures)
            camera = Camera(pipeline, module, tuning, phase=self.phase)
            earlier = [
                scenario.later_search(module, seed, n, self.pictures) for n in range(self.earlier)
            ]
            for scene, start in [*earlier, (module.scene, module.lens.position)]:
                module.scene = scene
                module.lens.move(start)
                episode = search(camera, self.condition, seed, AfSpeed=speed)
            episodes.append(episode)
            camera.close()
        return Score.of_searches(episodes)

    def best_stock(self, pipeline: Pipeline, episodes: int) -> Stock:
        """The settings that are most often sharp and, of those, the quickest."""
        if not self.phase:
            return Stock("fast", gain=0.0)  # its quickest; the shipped speed is its surest

        def rank(stock: Stock, count: int) -> tuple[float, float]:
            score = self.score(pipeline, range(_TUNING_SEEDS, _TUNING_SEEDS + count), stock)
            return -score.success, score.mean_frames or 0

        settings = itertools.product(_SPEEDS, _GAINS, _SQUELCHES)
        ranked = sorted(itertools.starmap(Stock, settings), key=lambda each: rank(each, episodes))
        return min(ranked[:_FINALISTS], key=lambda each: rank(each, 4 * episodes))


def cell(score: Score) -> str:
    """Sharp, median frames (90th percentile), false locks."""
    frames = f"{score.median_frames:g} ({score.p90_frames:g})"
    return f"{score.success:.0%} in {frames}, {score.false_locks:.0%}"


def main() -> int:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--tuning-episodes", type=int, default=12)
    parser.add_argument("--earlier", type=int, default=0, help="unscored searches on each unit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--isps", nargs="+", choices=ISPS, default=ISPS)
    parser.add_argument("--fps", nargs="+", type=int, choices=CONDITIONS, default=list(CONDITIONS))
    evidence = ("phase", "contrast")
    parser.add_argument("--evidence", nargs="+", choices=evidence, default=evidence)
    parser.add_argument("--pipeline-frames", type=int, default=Timeline().pipeline_frames)
    parser.add_argument("--only", choices=("afcore", "stock"))
    given = parser.parse_args()
    pictures, timeline = Pictures.held_out(), Timeline(pipeline_frames=given.pipeline_frames)
    seeds, missed = range(given.seed, given.seed + given.episodes), False
    tuned: dict[tuple[int, str], Stock] = {}

    print(f"{given.episodes} searches each, on {pictures}")
    print("| IPA | fps | evidence | afcore | stock | stock, best | its settings | misses |")
    for isp in given.isps:
        with Pipeline(isp, attach=()) as ours, Pipeline(isp) as theirs:
            await_afcore(ours)
            for kind, rate in itertools.product(given.evidence, given.fps):
                row = Row(isp, CONDITIONS[rate], kind == "phase", pictures, timeline, given.earlier)
                cells, stock, misses = ["-"] * 4, [], []
                if given.only != "afcore":
                    key = (rate, kind)  # both IPAs get the same phase
                    if key not in tuned:
                        tuned[key] = row.best_stock(theirs, given.tuning_episodes)
                    best = tuned[key]
                    stock = [row.score(theirs, seeds, each) for each in (Stock(), best)]
                    cells[1:] = [*map(cell, stock), ", ".join(map(str, best))]
                if given.only != "stock":
                    score = row.score(ours, seeds)
                    cells[0], misses = cell(score), _misses(score, stock, row.phase)
                print("|", " | ".join([isp, str(rate), kind, *cells, "; ".join(misses)]), "|")
                sys.stdout.flush()
                missed |= bool(misses)
    return int(missed)


def _misses(ours: Score, stock: list[Score], phase: bool) -> list[str]:
    share = max(
        ((ours.median_frames or 0) / (each.median_frames or 1) for each in stock), default=0
    )
    short = {
        f"sharp (seeds {', '.join(map(str, ours.worst_seeds))})": ours.success < LEAST_SUCCESS,
        f"{share:.2f} of stock's frames": share > MOST_OF_STOCKS_FRAMES[phase],
        "false locks": ours.false_locks >= MOST_FALSE_LOCKS,
    }
    return [what for what, is_short in short.items() if is_short]


if __name__ == "__main__":
    sys.exit(main())
