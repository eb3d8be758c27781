"""`afcore train --network video`."""

from pathlib import Path

from afmodels.training.loop import Schedule
from afmodels.video.training import run
from afmodels.video.training.clips import FRAMES
from aftools.common.options import print_json, print_notes
from aftools.training.files import work_folder


def train_video(
    output: Path,
    exposures: int | None,
    steps: int | None,
    batch: int | None,
    learning_rate: float | None,
    seed: int,
    work: Path | None,
    json: bool,
) -> None:
    """What is None is as for the shipped model."""
    schedule = Schedule(
        steps=run.STEPS if steps is None else steps,
        learning_rate=run.RATE if learning_rate is None else learning_rate,
        seed=seed,
    )
    clips = run.CLIPS if exposures is None else -(-exposures // FRAMES)
    batch = run.BATCH if batch is None else batch
    with work_folder(work, output) as folder:
        run.train(output, folder, schedule, clips, batch, lambda line: print_notes([line]))
    if json:
        print_json({"model": str(output)})
    else:
        print(f"wrote {output}, checked against torch; use it with deblur --method {output}")
