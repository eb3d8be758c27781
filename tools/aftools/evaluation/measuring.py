"""What a worker does with one stack. It never sees the truth, which is applied in scoring."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from afcore import Autofocus, measure_contrast, measure_phase
from afcore.control.loop import Controller
from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.io.stack import Views
from afcore.measure.classical import AGREEMENT_MEASURES, CONTRAST_MEASURES
from afcore.profile import CameraProfile
from afcore.profile.field import sample_field_map
from afcore.stack_camera import StackCamera, fit_to_stack, focus_on_stack
from afcore.window import WHOLE_FRAME, Window
from afmodels import MobileNetDefocus
from aftools.baselines.libcamera import LibcameraAf
from aftools.baselines.zncc import zncc_phase
from aftools.common.estimators import make_estimator, model_file
from aftools.common.options import search_px_for
from aftools.common.profile_checks import check_against_stack
from aftools.evaluation import plan as known
from aftools.evaluation.patches import Patch, choose_patches, spooled
from aftools.evaluation.plan import Plan
from aftools.evaluation.sources import Source

_CONSENSUS = ("gradient_energy", "modified_laplacian", "wavelet_energy_ratio")
_LEAST_SEARCHES_PER_STACK = 6
_GOLDEN = (math.sqrt(5) - 1) / 2
_ZNCC_SIGMA_PX = 0.05  # at a confidence of 1
_NO_EVIDENCE_SIGMA_PX = 1e3


class Search(TypedDict):
    """One closed-loop run."""

    state: str
    best: int
    trace: list[int]


class PatchResult(TypedDict):
    """What was measured on one patch, by method."""

    patch: Patch
    peak: int
    """The slice that three contrast measures agree is sharpest."""
    best: dict[str, int]
    disparity: dict[str, list[float]]
    sigma: dict[str, list[float]]
    searches: dict[str, list[Search]]


class StackResult(TypedDict):
    """Plain JSON data, so that it is the same from a worker, a cluster or the journal."""

    positions: list[float]
    names: list[str]
    notes: list[str]
    patches: list[PatchResult]


def measure_stack(plan: Plan, source: Source) -> StackResult | str:
    """Run the plan's methods on a stack, or say why it cannot be read."""
    try:
        return _measure_stack(plan, source)
    except (InputError, OSError) as error:
        return str(error)


def frame_of(views: Views) -> Frame:
    """One slice as a frame."""
    if len(views) == 1:
        return Frame(0, 0, image=views[0])
    return Frame(0, 0, left=views[0], right=views[1])


def slice_scores(views: Views, methods: Sequence[str], black_level: float) -> dict[str, float]:
    """One slice's score by each measure."""
    floats = [view.astype(np.float32) - np.float32(black_level) for view in views]
    plain: Floats = floats[0] if len(views) == 1 else (floats[0] + floats[1]) / 2
    scores = {}
    for method in methods:
        if method in CONTRAST_MEASURES:
            scores[method] = CONTRAST_MEASURES[method](plain)
        elif method in AGREEMENT_MEASURES:
            scores[method] = AGREEMENT_MEASURES[method](*floats)
        else:
            scores[method] = float(measure_contrast(plain)[0, 0])
    return {
        method: score if math.isfinite(score) else -math.inf for method, score in scores.items()
    }


def _measure_stack(plan: Plan, source: Source) -> StackResult:
    stack = source.open()
    measured = stack.in_dioptres
    notes = list(stack.notes)
    profile = check_against_stack(source.profile, stack, notes, find_split=plan.find_split)
    profile, positions = fit_to_stack(profile, stack.positions, measured=measured)
    if not stack.is_dual_pixel:
        plan = replace(plan, tasks=tuple(t for t in plan.tasks if t[1] not in known.NEED_PAIRS))
    elif not profile.disparity_per_dioptre and plan.methods(("libcamera", "libcamera_fast")):
        notes.append(
            "libcamera used contrast alone; its phase needs disparity_per_dioptre in a profile"
        )
    result = StackResult(positions=positions, names=[], notes=notes, patches=[])
    patches = choose_patches(source, stack.shape, plan)
    if not patches:
        notes.append("no patch has a depth that is confident enough to score")
        return result
    if patches[0].depth is None:
        result["names"] = [one.name for one in stack.slices]

    each = math.ceil(_LEAST_SEARCHES_PER_STACK / len(patches))
    first = zlib.crc32(ascii(source.scene).encode()) / 2**32
    with spooled(stack, patches) as read:
        for number, patch in enumerate(patches):
            # Golden-ratio steps spread the starts evenly, and the same on every run.
            shares = [(first + _GOLDEN * (number * each + n)) % 1 for n in range(each)]
            starts = [int(share * len(stack)) for share in shares]
            local = _profile_at(profile, patch, stack.shape)
            measured_patch = _measure_patch(plan, local, len(stack), patch, partial(read, patch))
            for method in plan.methods(known.CONTROLLERS + known.STEERED_BY_CLASSICAL):
                measured_patch["searches"][method] = [
                    _search(
                        _controller(method, plan, local),
                        local,
                        positions,
                        partial(read, patch),
                        start,
                    )
                    for start in starts
                ]
            result["patches"].append(measured_patch)
    return result


def _measure_patch(
    plan: Plan, profile: CameraProfile, count: int, patch: Patch, read: Callable[[int], Views]
) -> PatchResult:
    measures, matchers = plan.methods(known.MEASURES), plan.methods(known.MATCHERS)
    scored = list(dict.fromkeys([*measures, *_CONSENSUS]))
    matching = {name: _matcher(name, plan, profile) for name in matchers}
    scores, matches = [], []
    for number in range(count):
        views = read(number)
        scores.append(slice_scores(views, scored, profile.black_level))
        matches.append({name: match(views) for name, match in matching.items()})
    best = {method: int(np.argmax([score[method] for score in scores])) for method in scored}
    return PatchResult(
        patch=patch,
        peak=sorted(best[method] for method in _CONSENSUS)[1],
        best={method: best[method] for method in measures},
        disparity={name: [match[name][0] for match in matches] for name in matchers},
        sigma={name: [match[name][1] for match in matches] for name in matchers},
        searches={},
    )


def _matcher(
    name: str, plan: Plan, profile: CameraProfile
) -> Callable[[Views], tuple[float, float]]:
    if name not in (known.MOBILENET, known.MOBILENET_PLAIN):
        return partial(_match, name, profile=profile)
    network = MobileNetDefocus(profile, model_file(plan.estimator))

    def blur(views: Views) -> tuple[float, float]:
        """In pixels, with its standard error."""
        plain = name == known.MOBILENET_PLAIN
        frame = frame_of((np.asarray(np.mean(views, axis=0), np.float32),) if plain else views)
        found = network.distribution(frame, (1, 1))
        summary = (found.unsigned() if plain else found).summary()
        return _stored(*(value.item() * profile.blur_px_per_dioptre for value in summary))

    return blur


def _match(matcher: str, views: Views, profile: CameraProfile) -> tuple[float, float]:
    """Disparity and its standard error, in pixels."""
    left, right = views
    reach = search_px_for(profile)
    if matcher == "zncc":
        phase = zncc_phase(left, right, (1, 1), reach, split=profile.split)
        sigma = _ZNCC_SIGMA_PX / max(float(phase.confidence[0, 0]), 1e-9)
    else:
        phase = measure_phase(
            left,
            right,
            (1, 1),
            split=profile.split,
            search_px=reach,
            black_level=profile.black_level,
            white_level=profile.white_level,
        )
        sigma = math.inf if phase.sigma is None else float(phase.sigma[0, 0])
    return _stored(float(phase.disparity[0, 0]), sigma)


def _stored(disparity: float, sigma: float) -> tuple[float, float]:
    if not (math.isfinite(disparity) and sigma < _NO_EVIDENCE_SIGMA_PX):
        return 0.0, _NO_EVIDENCE_SIGMA_PX
    return round(disparity, 4), max(round(sigma, 4), 1e-4)


def _profile_at(profile: CameraProfile, patch: Patch, shape: tuple[int, int]) -> CameraProfile:
    """The profile of a camera that sees only the patch."""
    rows, columns = shape
    window = Window(
        patch.left / columns, patch.top / rows, patch.width / columns, patch.height / rows
    )
    for name in ("gain_map", "offset_map"):
        if field_map := getattr(profile, name):
            profile = replace(
                profile, **{name: sample_field_map(field_map, (1, 1), window).tolist()}
            )
    return profile


def _controller(method: str, plan: Plan, profile: CameraProfile) -> Controller:
    if method.startswith("libcamera"):
        return LibcameraAf(profile, method.partition("_")[2] or "normal", window=WHOLE_FRAME)
    strategy, _, measure = method.partition(":")
    steering = CONTRAST_MEASURES.get(measure)
    # The label is the median depth, so the subject is what fills most of the patch.
    return Autofocus(
        profile,
        strategy,
        window=WHOLE_FRAME,
        estimator=make_estimator(plan.estimator, profile, live=False),
        prefer="largest",
        contrast_measure=steering,
    )


def _search(
    controller: Controller,
    profile: CameraProfile,
    positions: list[float],
    read: Callable[[int], Views],
    start: int,
) -> Search:
    camera = StackCamera(positions, read, latency_frames=profile.latency_frames, start_slice=start)
    run = focus_on_stack(camera, controller)
    return Search(state=str(run.decision.state), best=run.best_slice, trace=list(run.trace))
