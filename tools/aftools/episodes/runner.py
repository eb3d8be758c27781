"""Running episodes through the real loop, and noting the truth beside each decision."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial

import numpy as np

from afcore.checks import check_count
from afcore.control.decision import Mode, State
from afcore.control.loop import FocusLoop, Step
from afsim import Scene, SimulatedModule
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
    rows: list[tuple[float, ...]] = []
    while len(rows) < length:
        decision = loop.step().decision
        states.append(decision.state)
        truth = (module.true_focus, module.true_subject, module.mean_focus_error())
        rows.append((decision.lens_position, *truth))
        if searching and decision.state in VERDICTS:
            searching, length = False, len(rows) + _landing_frames(module)
    commands, focus, subject, errors = np.array(rows).T
    return Episode(
        seed, tuple(states), commands, focus, subject, module.frame_rate, exposed_errors=errors
    )


def _landing_frames(module: SimulatedModule) -> int:
    return math.ceil(module.latency_frames) + HOLD_FRAMES


def _restage(loop: FocusLoop, module: SimulatedModule, scene: Scene, start: float) -> None:
    """Take the lens to `start` in the dark, so that only searches teach the controller."""
    light, module.light = module.light, 0
    loop.send("move_to", start)
    for _ in range(_landing_frames(module)):
        loop.step()
    loop.send("set_mode", Mode.AUTO)
    module.scene, module.light = scene, light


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
    # The baseline has no manual mode, and keeps nothing from one search to the next.
    for search in range(1, scenario.searches if hasattr(controller, "move_to") else 1):
        play(loop, module, scenario.mode)
        _restage(loop, module, *scenario.later_search(module, seed, search, pictures))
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
