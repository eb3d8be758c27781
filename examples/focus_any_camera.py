"""Focus the first camera that has a focus control, such as a USB webcam, and print each frame.

Run it beside a camera, or anywhere on Linux with --emulate.
"""

import sys

from afcore import Autofocus, Step
from afcore.io.pictures import write_picture
from afdrivers import open_board
from aftools.boards.emulated import emulated_host


def show(step: Step) -> None:
    decision = step.decision
    print(f"frame {step.frame.index}: {decision.state} at {decision.lens_position:.1f}")


host = emulated_host("webcam") if "--emulate" in sys.argv else None

with open_board(host=host) as board:
    step = board.loop(Autofocus(board.profile), observers=[show]).focus()
    if step.decision.state != "focused":
        sys.exit("no focus")
    write_picture("photo.jpg", board.camera.picture(), lens_position=step.decision.lens_position)
