"""Designing a lens together with the processing behind it, after Tseng et al. 2021.

Scene, lens, sensor, ISP and task form one differentiable chain. It needs the optics extra.
"""

from afmodels.codesign.black_box import BlackBoxIsp
from afmodels.codesign.focus_task import FocusAccuracy
from afmodels.codesign.limits import Limits
from afmodels.codesign.picture_task import OwnLoss, PictureQuality
from afmodels.codesign.results import Plan, Result
from afmodels.codesign.run import optimise
from afmodels.codesign.task import Task

__all__ = [
    "BlackBoxIsp",
    "FocusAccuracy",
    "Limits",
    "OwnLoss",
    "PictureQuality",
    "Plan",
    "Result",
    "Task",
    "optimise",
]
