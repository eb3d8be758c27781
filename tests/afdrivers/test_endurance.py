"""A short run of tools/benchmarks/soak.py."""

import gc
import sys

import pytest

from afcore import Autofocus
from afdrivers import open_board
from afsim import ModuleSpec, Scene, textures
from afsim.emulators.endurance import RepeatingModule, Saboteur
from afsim.emulators.raspberry_pi import RaspberryPi


@pytest.mark.parametrize(("camera", "lens"), [("sensor", "i2c"), ("picamera2", "lens-position")])
def test_faults_are_survived_with_flat_memory_and_a_quiet_log(camera, lens, caplog):
    scene = Scene.flat(textures.dead_leaves(), lambda time_s: 2.0 + 5 * (time_s // 20 % 2))
    module = RepeatingModule(scene, ModuleSpec(shape=(96, 128)))
    pi, sharp, blocks = RaspberryPi(module), 0, []
    with open_board(camera, lens, host=pi) as board:
        loop, strike = board.loop(Autofocus(board.profile, mode="continuous")), Saboteur(pi)
        for _ in range(2):
            for _ in range(2500):
                strike()
                loop.step()
                sharp += abs(module.defocus()) < 0.4
            module.forget()
            pi.chip.writes.clear()
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert strike.struck.total() > 80
    assert sharp > 0.85 * 5000
    assert blocks[1] - blocks[0] < 1500  # a leak of one object a frame would be 2500
    assert len(caplog.records) < 15
    assert not pi.open_files
