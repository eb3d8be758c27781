"""What an evaluation runs: its problems, methods and patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from afcore.checks import check_choice, check_count, check_number
from afcore.control.decision import Strategy
from afcore.errors import InputError
from afcore.measure.classical import AGREEMENT_MEASURES, CONTRAST_MEASURES
from afcore.window import Window


class Problem(StrEnum):
    """The three of Herrmann et al., and a search that runs until its own verdict."""

    FOCAL_STACK = "focal-stack"
    SINGLE_SLICE = "single-slice"
    MULTI_STEP = "multi-step"
    CLOSED_LOOP = "closed-loop"


BAND_CONTRAST = "band_contrast"
MEASURES = (BAND_CONTRAST, *CONTRAST_MEASURES, *AGREEMENT_MEASURES)
"""They score each slice, and the best score wins."""
MOBILENET, MOBILENET_PLAIN = "mobilenet", "mobilenet_plain"
MATCHERS = (MOBILENET, "ancc", "zncc", MOBILENET_PLAIN)
"""They give each slice a disparity or a blur. The last sees a plain picture, so gives no sign."""
CONTROLLERS = (*map(str, Strategy), "libcamera", "libcamera_fast")
STEERED_BY_CLASSICAL = tuple(f"cdaf:{name}" for name in CONTRAST_MEASURES)
NEED_PAIRS = frozenset({*AGREEMENT_MEASURES, *MATCHERS, "pdaf"}) - {MOBILENET_PLAIN}

_METHODS = {
    Problem.FOCAL_STACK: MATCHERS + MEASURES,
    Problem.SINGLE_SLICE: MATCHERS,
    Problem.MULTI_STEP: MATCHERS,
    Problem.CLOSED_LOOP: CONTROLLERS + STEERED_BY_CLASSICAL,
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything besides the stacks that decides what is measured."""

    tasks: tuple[tuple[Problem, str], ...]
    """Each problem and method, in the order of the results."""
    estimator: str | None = None
    """The controllers' `--estimator`. If it is a file, the network's methods use it too."""
    model_sha256: str = ""
    steps: int = 2
    """Slices seen in the multi-step problem."""
    patch_px: int = 128
    stride_px: int = 128
    most_patches: int | None = None
    """For each stack, spread evenly over those that qualify."""
    least_confidence: float = 0.98
    window: Window | None = None
    """The one patch of a stack that has no depth map; None is the centre."""
    find_split: bool = True
    """Whether the views may overrule the profile's split."""

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1, 49)
        check_count("the patch size", self.patch_px, 32, 8192)
        check_count("the stride", self.stride_px, 8, 8192)
        check_count(
            "the number of patches", 1 if self.most_patches is None else self.most_patches, 1, 10**6
        )
        check_number("the least confidence", self.least_confidence, 0, 1)

    def methods(self, among: Sequence[str]) -> list[str]:
        """Those of `among` that some task needs."""
        return [method for method in among if any(method == wanted for _, wanted in self.tasks)]


def choose_tasks(
    problems: Sequence[str] = (), methods: Sequence[str] = ()
) -> tuple[tuple[Problem, str], ...]:
    """Each of these problems with each of these methods that can take it. Nothing means all."""
    chosen = [check_choice("problem", name.replace("_", "-"), Problem) for name in problems]
    known = MATCHERS + MEASURES + CONTROLLERS
    wanted = [name.lower().replace("-", "_") for name in methods] or known
    for name in wanted:
        if name not in known + STEERED_BY_CLASSICAL:
            raise InputError(
                f"method must be one of {', '.join(known)} or cdaf:MEASURE, not {name!r}"
            )
    tasks = tuple(
        (problem, method)
        for problem in Problem
        for method in _METHODS[problem]
        if method in wanted and problem in (chosen or Problem)
    )
    if not tasks:
        raise InputError(f"none of {', '.join(wanted)} can take {' or '.join(chosen)}")
    return tasks
