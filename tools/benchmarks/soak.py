"""100,000 emulated frames of continuous focus with faults: memory, log lines and sharpness.

The subject jumps every 20 s. Exits 1 if memory grows or a device is left open.
"""

import argparse
import gc
import logging
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from afcore import Autofocus
from afdrivers import open_board
from afsim import ModuleSpec, Scene, textures
from afsim.emulators.endurance import RepeatingModule, Saboteur
from afsim.emulators.raspberry_pi import RaspberryPi

_SUBJECTS = (2.0, 7.0, 4.0, 9.0)
_SHARP_DIOPTRES = 0.3
_MOST_OBJECT_GROWTH = 2000


def memory(module: RepeatingModule) -> tuple[int, float]:
    """Python's allocated blocks, and resident megabytes."""
    module.forget()
    gc.collect()
    return sys.getallocatedblocks(), int(Path("/proc/self/statm").read_text().split()[1]) * 4096e-6


def main() -> int:
    """Run one pairing of paths."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--camera", default="sensor", choices=("sensor", "picamera2"))
    parser.add_argument("--lens", default="i2c", choices=("i2c", "v4l2", "lens-position"))
    parser.add_argument("--frames", type=int, default=100_000)
    options = parser.parse_args()
    logged = BufferingHandler(10**6)
    logging.getLogger("afdrivers").addHandler(logged)

    scene = Scene.flat(textures.dead_leaves(), lambda s: _SUBJECTS[int(s / 20) % len(_SUBJECTS)])
    module = RepeatingModule(scene, ModuleSpec(shape=(96, 128)))
    pi: Any = RaspberryPi(module)
    sharp, early = 0, memory(module)
    with open_board(options.camera, options.lens, host=pi) as board:
        loop, strike = board.loop(Autofocus(board.profile, mode="continuous")), Saboteur(pi)
        for count in range(options.frames):
            strike()
            loop.step()
            sharp += abs(module.defocus()) < _SHARP_DIOPTRES
            if count == options.frames // 4:
                early = memory(module)
        late = memory(module)
    print(f"{options.frames:,} frames by {board.camera_path} and {board.lens_path}")
    print(f"{strike.struck.total():,} faults: {dict(strike.struck)}")
    print(f"noticed: {dict(board.faults.counts)}, in {len(logged.buffer)} lines of log")
    print(f"{sharp / options.frames:.1%} of frames within {_SHARP_DIOPTRES} dioptres")
    growth = f"{late[0] - early[0]:+} blocks, {late[1] - early[1]:+.1f} MB resident"
    print(f"memory over the last three quarters: {growth}; left open: {pi.open_files or 'nothing'}")
    return int(late[0] - early[0] > _MOST_OBJECT_GROWTH or bool(pi.open_files))


if __name__ == "__main__":
    sys.exit(main())
