from dataclasses import replace

import pytest

from aftools.rig.opening import open_bench
from aftools.rig.rig_file import read_rig


def test_a_rig_that_fails_says_that_its_stage_is_not_at_zero(capsys):
    rig = read_rig("sim")
    with (
        pytest.raises(KeyboardInterrupt),
        open_bench(replace(rig, stage=replace(rig.stage, homing=False))),
    ):
        raise KeyboardInterrupt
    assert "put its carriage at 0" in capsys.readouterr().err
