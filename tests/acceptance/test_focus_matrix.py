"""A few seeded episodes of the frames-to-focus matrix, against its own targets."""

import pytest

from aftools.episodes import MATRIX, Ours, run_row

EPISODES = 8
CELLS = [
    (row, evidence)
    for (row, evidence), scenario in MATRIX.items()
    if scenario.target.success and evidence in ("pair", "pi", "raw", "isp")
]
# The scores that fall short today. Every other score of these cells must still hold.
KNOWN_MISSES = {
    ("dim", "raw"): {"success"},
    ("dark", "pair"): {"frames"},
    ("stripes", "pair"): {"success"},
    ("two-depths", "pair"): {"success"},
    ("latency-1.5", "pi"): {"frames"},
    ("stepper", "raw"): {"success"},
    ("light-off", "pi"): {"frames"},
    ("light-off", "raw"): {"success"},
    ("everything", "pi"): {"frames"},
    ("everything", "isp"): {"frames", "success"},
    ("fifth", "pair"): {"frames"},
    ("fifth", "pi"): {"frames"},
    ("calibrated", "pair"): {"frames"},
    ("calibrated", "pi"): {"frames"},
}


@pytest.mark.parametrize(("row", "evidence"), CELLS)
def test_a_cell_meets_its_target(row, evidence):
    scenario = MATRIX[row, evidence]
    episodes = 2 if scenario.mode == "continuous" else EPISODES
    misses = set(scenario.target.misses(run_row(scenario, Ours(), episodes)))
    assert misses <= KNOWN_MISSES.get((row, evidence), set())
    if misses:
        pytest.xfail(f"misses its target for {', '.join(sorted(misses))}")
