"""Running episodes through the real loop, and noting the truth beside each decision."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial

import numpy as np

from afcore.checks import check_count
from afcore.control.decision import Mode, State
from afcore.control.loop import FocusLoop, Step
from afsim import SimulatedModule
from aftools.episodes.contenders import Contender
from aftools.episodes.pictures import Pictures
from aftools.episodes.scenarios import Scenario
from aftools.episodes.scores import ACQUIRE_FRAMES, VERDICTS, Episode, Score

MOST_SEARCH_FRAMES = 200
HOLD_FRAMES = 3
"""How long a verdict must hold after the last command in flight has landed."""
TRACK_FRAMES = 120

_EPISODES_PER_TASK = 5


def play(loop: FocusLoop, module: SimulatedModule, mode: Mode, seed: int = 0) -> Episode:
    """Run a loop on `module`: one search and a while after, or a stretch of tracking."""
    searching = mode is Mode.AUTO
    length = MOST_SEARCH_FRAMES if searching else ACQUIRE_FRAMES + TRACK_FRAMES
    if searching:
        loop.send("trigger")
    states: list[State] = []
    rows: list[tuple[float, float, float]] = []
    while len(rows) < length:
        decision = loop.step().decision
        states.append(decision.state)
        rows.append((decision.lens_position, module.true_focus, module.true_subject))
        if searching and decision.state in VERDICTS:
            searching, length = False, len(rows) + module.latency_frames + HOLD_FRAMES
    commands, focus, subject = np.array(rows).T
    return Episode(seed, tuple(states), commands, focus, subject, module.frame_rate)


def run_episode(
    scenario: Scenario,
    contender: Contender,
    seed: int,
    pictures: Pictures | None = None,
    observers: Iterable[Callable[[Step], None]] = (),
) -> Episode:
    """One episode. A seed gives every contender the same unit, scene and start."""
    module = scenario.module(seed, pictures)
    controller = contender(module, scenario)
    loop = FocusLoop(module.camera, module.lens, controller, observers=observers)
    return play(loop, module, scenario.mode, seed)


def run_row(
    scenario: Scenario,
    contender: Contender,
    episodes: int = 200,
    seed: int = 0,
    pictures: Pictures | None = None,
    pool: Executor | None = None,
) -> Score:
    """Score the episodes with seeds from `seed` up. A pool changes only the time taken."""
    check_count("seed", seed, 0, 10**12)
    seeds = range(seed, seed + check_count("episodes", episodes, 1, 1_000_000))
    run = partial(run_episode, scenario, contender, pictures=pictures)
    played = list(pool.map(run, seeds, chunksize=_EPISODES_PER_TASK) if pool else map(run, seeds))
    if scenario.mode is Mode.CONTINUOUS:
        return Score.of_tracks(played)
    return Score.of_searches(played, scenario.wanted)
