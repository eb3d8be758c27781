"""`--estimator`, for every command that runs one. Importing this loads nothing heavy."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from afcore.errors import InputError

if TYPE_CHECKING:
    from afcore.measure.estimators import Estimator
    from afcore.profile import CameraProfile

ANCC, MOBILENET, CASCADE = "ancc", "mobilenet", "cascade"
DEFAULT_ESTIMATOR = CASCADE
NAMES_BY_CLASS = {"MobileNetDefocus": MOBILENET, "CascadeDefocus": CASCADE}
"""A recording names its estimator's class."""


def model_file(choice: str | None) -> Path | None:
    """The user's own model, if `choice` is not a name."""
    if choice is None or choice.lower() in (ANCC, MOBILENET, CASCADE):
        return None
    if not (choice.lower().endswith(".onnx") or Path(choice).is_file()):
        raise InputError(
            f"--estimator must be {ANCC}, {MOBILENET}, {CASCADE} or an ONNX file, not {choice!r}"
        )
    return Path(choice)


def make_estimator(
    choice: str | None, profile: "CameraProfile", *, live: bool = True
) -> "Estimator | None":
    """What to give `Autofocus` as its estimator. None is ANCC. A `live` one must not stall."""
    name = (choice or DEFAULT_ESTIMATOR).lower()
    if name == ANCC:
        return None
    if name == CASCADE:
        from afmodels import CascadeDefocus

        return CascadeDefocus(profile, live=live)
    from afmodels import MobileNetDefocus

    estimator = MobileNetDefocus(profile, model_file(choice))
    _warm_up()
    return estimator


@cache
def _warm_up() -> None:
    """Compile the network's kernels now, so that no live frame waits for them."""
    import numpy as np

    from afcore import CameraProfile, Frame
    from afmodels import MobileNetDefocus

    view = np.zeros((64, 64), np.uint16)
    MobileNetDefocus(CameraProfile()).estimate(Frame(0, 0, 0.0, view, view), (1, 2))
