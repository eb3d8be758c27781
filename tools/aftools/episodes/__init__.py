"""Closed-loop trials on the simulator: the scenarios, and how any controller does in them.

score = run_row(MATRIX["latency-3", "pair"], CONTENDERS["afcore"], episodes=200)
"""

from aftools.episodes.contenders import CONTENDERS, Contender, Libcamera, Ours
from aftools.episodes.matrix import EVIDENCE, MATRIX, ROWS, SCENARIOS
from aftools.episodes.pictures import Pictures
from aftools.episodes.runner import run_episode, run_row
from aftools.episodes.scenarios import Scenario
from aftools.episodes.scores import Episode, Score, Target

__all__ = [
    "CONTENDERS",
    "EVIDENCE",
    "MATRIX",
    "ROWS",
    "SCENARIOS",
    "Contender",
    "Episode",
    "Libcamera",
    "Ours",
    "Pictures",
    "Scenario",
    "Score",
    "Target",
    "run_episode",
    "run_row",
]
