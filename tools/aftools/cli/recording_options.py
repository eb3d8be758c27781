"""`--record` and `--record-last`, for every command that runs the loop.

def run(record: RecordOption = None, record_last: RecordLastOption = None) -> None:
    ...
    with recording(loop, record, record_last) as recorder:
        loop.focus()
    exit_if_incomplete(recorder)
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afcore.io.outputs import unused_name

if TYPE_CHECKING:
    from afcore.control.loop import FocusLoop
    from afcore.io.recorder import Recorder

RecordOption = Annotated[
    Path | None,
    typer.Option("--record", metavar="FILE", help="Record the run, for `afcore replay`."),
]
RecordLastOption = Annotated[
    float | None,
    typer.Option(
        "--record-last",
        metavar="SECONDS",
        help="Record only this long before each failure, or else before the end.",
    ),
]


@contextmanager
def recording(
    loop: "FocusLoop", path: Path | None, last_s: float | None = None
) -> Iterator["Recorder | None"]:
    """Record the loop inside the block if asked to, then say on standard error what was kept."""
    if path is None and last_s is None:
        yield None
        return
    from afcore.io.recorder import Recorder

    path = path or unused_name(Path(time.strftime("afcore-%Y%m%d-%H%M%S.mcap")))
    recorder, interrupted = Recorder(path, loop, last_s=last_s), True
    try:
        yield recorder
        interrupted = False
    finally:
        recorder.close(interrupted=interrupted)
        print(f"afcore: {recorder.summary}", file=sys.stderr)


def exit_if_incomplete(recorder: "Recorder | None") -> None:
    """A recording that lacks frames fails the job, once the rest of it is done."""
    if recorder and not recorder.summary.is_complete:
        raise typer.Exit(1)
