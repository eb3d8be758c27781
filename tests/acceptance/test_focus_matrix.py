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
    ("lamps", "pi"): {"success"},
    ("latency-1.5", "pi"): {"frames"},
    ("late", "raw"): {"success"},
    ("late", "isp"): {"success"},
    ("stepper", "pair"): {"success"},
    ("stepper", "raw"): {"success"},
    ("stepper", "isp"): {"success"},
    ("light-off", "pi"): {"frames", "success"},
    ("light-off", "raw"): {"frames", "success"},
    ("flicker-bands", "raw"): {"success"},
    ("exposure-up", "raw"): {"success"},
    ("exposure-down", "raw"): {"success"},
    ("exposure-down", "isp"): {"success"},
    ("everything", "pair"): {"frames"},
    ("everything", "pi"): {"frames"},
    ("everything", "raw"): {"false locks", "frames", "success"},
    ("everything", "isp"): {"frames", "success"},
    ("fifth", "pair"): {"frames"},
    ("fifth", "pi"): {"frames"},
    ("fifth", "isp"): {"frames"},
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
