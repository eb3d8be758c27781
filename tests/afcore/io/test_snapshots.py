import json
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import State, Window
from afcore.frame import Floats
from afcore.io.recording_format import pack_arrays, to_json, unpack_arrays
from afcore.io.snapshots import SnapshotMismatchError, from_plain, to_plain


@dataclass
class Sweep:
    step: float


@dataclass(frozen=True)
class Hold:
    step: float


@dataclass
class Tree:
    stage: Sweep | Hold | None
    samples: list[tuple[int, float]]
    grids: tuple[Floats, ...]
    state: State = State.IDLE
    window: Window | None = None
    side: Literal["near", "far"] = "far"
    derived: bool = field(init=False, default=False)


def through_a_file(tree):
    arrays = []
    text = to_json(to_plain(tree, arrays, exact=True))
    return from_plain(json.loads(text), Tree, unpack_arrays(*pack_arrays(arrays)))


numbers = st.floats() | st.floats(width=32).map(np.float32) | st.floats().map(np.float64)


@given(
    st.builds(
        Tree,
        stage=st.none() | st.builds(Sweep, numbers) | st.builds(Hold, numbers),
        samples=st.lists(st.tuples(st.integers(), numbers), max_size=3),
        grids=st.sampled_from(
            [(), (np.eye(3, dtype=np.float32)[:, ::2], np.zeros((0, 2)), np.array(1.5))]
        ),
        state=st.sampled_from(State),
        window=st.none() | st.just(Window(0.1, 0.2, 0.3, 0.4)),
    )
)
def test_a_tree_comes_back_with_every_value_and_type(tree):
    tree.derived = True
    assert repr(through_a_file(tree)) == repr(tree)


def test_a_snapshot_does_not_follow_later_changes():
    arrays, grid = [], np.zeros(3)
    to_plain(Tree(None, [], (grid,)), arrays)
    grid += 1
    assert not arrays[0].any()


@pytest.mark.parametrize(
    "change",
    [
        {"added": 1},
        {"stage": {"$type": "Popen", "step": 1}},
        {"samples": [[1, 2, 3]]},
        {"samples": 7},
        {"grids": [{"$array": 9}]},
        {"state": "dozing"},
        {"side": "left"},
        {"derived": {"$scalar": "object", "value": 1}},
    ],
)
def test_data_that_does_not_fit_is_refused(change):
    stored = to_plain(Tree(None, [], ()), [], exact=True)
    with pytest.raises(SnapshotMismatchError):
        from_plain(stored | change, Tree, [])
