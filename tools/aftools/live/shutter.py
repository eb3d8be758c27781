"""Taking pictures in the middle of a live run, and carrying on afterwards."""

from pathlib import Path

from afcore.control.decision import State
from afcore.io.pictures import write_picture
from aftools.boards import shooting
from aftools.boards.capturing import Capture
from aftools.live.source import Source

_MOST_SEARCH_FRAMES = 120


def take_pictures(source: Source, job: Capture) -> tuple[State, list[tuple[Path, float]]]:
    """Let any search end, and shoot. Returns how focus stood, and each file with its position."""
    board, loop = source.board, source.loop
    for _ in range(_MOST_SEARCH_FRAMES):
        step = loop.step()
        if step.decision.state is not State.SCANNING:
            break
    state, focus = step.decision.state, step.decision.lens_position
    if source.kind == "recording":
        write_picture(job.output, board.camera.picture(), lens_position=step.frame.lens_position)
        return state, [(job.output, step.frame.lens_position)]

    mode = source.controller.settings.mode
    try:
        files = job.take(board, loop, source.controller, focus, report=lambda line: None)
    finally:
        loop.send("move_to", focus)
        loop.send("set_mode", mode)
        shooting.resume_preview(board, job.full_size)
    return state, [(Path(file["path"]), file["lens_position"]) for file in files]
