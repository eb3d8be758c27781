"""`afcore replay` on a focal stack."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from afcore import Autofocus
from afcore.control.decision import State
from afcore.errors import InputError
from afcore.io.learnaf import find_stacks, is_learnaf, read_description
from afcore.io.stack import Slice, Stack
from afcore.io.stack_reader import open_stack
from afcore.measure.classical import contrast_measure_named, gradient_energy
from afcore.profile import CameraProfile
from afcore.stack_camera import StackCamera, fit_to_stack, focus_on_stack, stack_window
from afcore.window import Window
from aftools.common.estimators import make_estimator
from aftools.common.options import Outcome

_DECODING_THREADS = 2


def choose_stack(
    path: Path, name: str | None, positions: Path | None
) -> tuple[Stack, CameraProfile | None]:
    """The stack that the user means, and its set's profile if it has one."""
    if not is_learnaf(path):
        return open_stack(path / name if name else path, positions), None
    stacks = list(find_stacks(path))
    found = [stack for stack in stacks if name in (None, stack.name, stack.scene)]
    if not found or (name is None and len(found) > 1):
        example = f", such as --stack {stacks[0].name}" if stacks else ""
        raise InputError(f"{path} is a set of {len(stacks)} stacks: name one{example}")
    return found[0].open(), read_description(path)[0]


def sharpness_curve(stack: Stack, window: Window) -> list[float]:
    """The gradient energy in the window of every slice. This also finds any damaged picture."""
    area = window.slices(stack.shape, least=8)

    def measure(one: Slice) -> tuple[np.dtype, float]:
        views = one.read(grey=True)
        return views[0].dtype, gradient_energy(np.mean([v[area] for v in views], 0, np.float32))

    pool = ThreadPoolExecutor(_DECODING_THREADS)
    try:
        types, curve = zip(*pool.map(measure, stack.slices), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
    stack.check_types(types)
    return list(curve)


def replay_stack(
    stack: Stack,
    profile: CameraProfile,
    settings: Mapping[str, Any],
    measure: str | None,
    start: int,
    trace: bool,
    estimator: str | None = None,
) -> Outcome:
    """Run one search, and set it beside the answer from looking at every slice."""
    profile, positions = fit_to_stack(profile, stack.positions, measured=stack.in_dioptres)
    steering = contrast_measure_named(measure) if measure else None
    # The best file is sharp over most of the window, and names do not say which way is near.
    settings = {"window": stack_window(stack.shape), "prefer": "largest", **settings}
    controller = Autofocus(
        profile,
        estimator=make_estimator(estimator, profile, live=False),
        contrast_measure=steering,
        **settings,
    )
    if controller.settings.strategy == "pdaf" and not stack.is_dual_pixel:
        raise InputError("pdaf needs left and right views, and this stack has plain pictures")
    camera = StackCamera(
        positions,
        lambda number: stack.slices[number].read(grey=True),
        latency_frames=profile.latency_frames,
        start_slice=start,
    )
    curve = sharpness_curve(stack, settings["window"])
    run = focus_on_stack(camera, controller)

    best, sharpest = stack.slices[run.best_slice], stack.slices[np.nan_to_num(curve).argmax()]
    focused, frames = run.decision.state is State.FOCUSED, len(run.trace)
    summary = {
        "state": run.decision.state,
        "frames_used": frames,
        "best_file": best.name,
        "best_slice": run.best_slice,
        "lens_position": best.position,
        "failure": run.decision.failure,
        "exhaustive_file": sharpest.name,
        "slices": len(stack),
        "dual_pixel": stack.is_dual_pixel,
        "positions_from": stack.positions_from or "name order",
        "trace": [stack.slices[number].name for number in run.trace],
    }
    lines = [
        f"{frame:4}  {stack.slices[number].name}  sharpness {curve[number]:.4g}"
        for frame, number in enumerate(run.trace if trace else ())
    ]
    if focused:
        lines.append(f"focused on {best.name} in {frames} frames")
    else:
        why = run.decision.failure or "no verdict"
        lines.append(f"no focus after {frames} frames ({why}); the lens was left at {best.name}")
    kind = "pairs" if stack.is_dual_pixel else "pictures"
    lines.append(
        f"of all {len(stack)} {kind}, placed by {summary['positions_from']}, "
        f"{sharpest.name} has the most gradient energy"
    )
    return Outcome(summary, lines)
