"""Designing a lens together with the processing behind it, after Tseng et al. 2021.

Scene, lens, sensor, ISP and task form one differentiable chain. It needs the optics extra.
"""

from afmodels.codesign.black_box import BlackBoxIsp
from afmodels.codesign.detection.labelled import LabelledPictures
from afmodels.codesign.detection.task import Detection
from afmodels.codesign.focus_task import FocusAccuracy
from afmodels.codesign.limits import Limits
from afmodels.codesign.picture_task import OwnLoss, PictureQuality
from afmodels.codesign.results import Plan, Result
from afmodels.codesign.run import optimise
from afmodels.codesign.task import Task

__all__ = [
    "BlackBoxIsp",
    "Detection",
    "FocusAccuracy",
    "LabelledPictures",
    "Limits",
    "OwnLoss",
    "PictureQuality",
    "Plan",
    "Result",
    "Task",
    "optimise",
]
