"""Reference traces: what the controller does, frame by frame, on a camera in closed form.

A change of behaviour shows as a difference here. If it is meant, `make traces` renews the files.
"""

import math
from pathlib import Path

import numpy as np
import pytest

from afcore import Autofocus, Frame, PhaseMap
from afsim import CAMERA_MODULE_3

FOLDER = Path(__file__).with_name("traces")
CASES = {
    "phase": {},
    "phase-latency-3": {"latency": 3},
    "phase-offset": {"offset": 0.7},
    "phase-slow-coil": {"lag": 0.35},
    "contrast": {"phase": False},
    "contrast-latency-3": {"phase": False, "latency": 3},
    "contrast-slow-coil": {"phase": False, "lag": 0.35},
    "contrast-flicker": {"phase": False, "flicker": 0.2},
    "beyond-the-near-limit": {"subject": 13.5},
    "blank": {"phase": False, "detail": 0.0},
}


def trace(subject=7.3, latency=2, lag=0.03, offset=0.0, flicker=0.0, detail=1.0, phase=True):
    af, rng = Autofocus(CAMERA_MODULE_3), np.random.RandomState(0)
    af.trigger()
    sent, lens, rows = [2.0] * 4, 2.0, []
    while not rows or rows[-1][1] == "scanning":
        lens = sent[-latency] + lag * (lens - sent[-latency])
        index, defocus = len(rows), subject - lens
        light = 1 + flicker * math.sin(math.tau * 100 * index / 30)
        focus = light * (0.05 + detail / (1 + (defocus / 1.6) ** 2))
        disparity = 1.5 * (defocus + offset) + rng.normal(0, 0.1, (12, 16))
        frame = Frame(
            index, index * 33_333_333, sent[-2],
            phase=PhaseMap(disparity, np.full((12, 16), 0.9)) if phase else None,
            contrast=focus * rng.normal(1, 0.01, (8, 8)),
        )  # fmt: skip
        decision = af.step(frame)
        sent.append(decision.lens_position)
        rows.append((f"{index}", decision.state.value, f"{lens:.2f}", f"{sent[-1]:.2f}"))
    return rows


@pytest.mark.parametrize("name", CASES)
def test_a_search_follows_its_reference(name):
    rows = trace(**CASES[name])
    expected = [line.split(",") for line in (FOLDER / f"{name}.csv").read_text().split()[1:]]
    assert [row[1] for row in rows] == [row[1] for row in expected]
    positions = [np.array([row[2:] for row in each], float) for each in (rows, expected)]
    assert positions[0] == pytest.approx(positions[1], abs=0.025)
    reachable = "subject" not in CASES[name] and "detail" not in CASES[name]
    assert rows[-1][1] == ("focused" if reachable else "failed")
    assert not reachable or abs(float(rows[-1][2]) - 7.3) < 0.2


if __name__ == "__main__":
    for name, case in CASES.items():
        rows = [("frame", "state", "lens", "command"), *trace(**case)]
        (FOLDER / f"{name}.csv").write_text("".join(",".join(row) + "\n" for row in rows))
