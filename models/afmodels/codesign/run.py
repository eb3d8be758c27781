"""A whole run, for any task."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from afcore.io.atomic import PathLike
from afmodels.codesign.detection.task import Detection
from afmodels.codesign.detection.workflow import DetectionWorkflow
from afmodels.codesign.results import Plan, Result
from afmodels.codesign.task import Task
from afmodels.codesign.workflow import Workflow
from afsim.lenses import Prescription


def optimise(
    lens: Prescription,
    task: Task,
    plan: Plan | None = None,
    work: PathLike | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> Result:
    """Co-design a lens for a task. Checkpoints in the folder `work` let a run go on."""
    workflow = DetectionWorkflow if isinstance(task, Detection) else Workflow
    with tempfile.TemporaryDirectory() as spare:
        folder = Path(work or spare)
        folder.mkdir(parents=True, exist_ok=True)
        return workflow(lens, task, plan or Plan(), folder, tell).result()
