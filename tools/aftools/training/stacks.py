"""Training examples from focal stacks: every slice of a few patches, labelled in pixels of blur."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.profile import CameraProfile
from afcore.stack_camera import fit_to_stack
from afcore.window import WHOLE_FRAME
from afmodels import MobileNetDefocus
from afmodels.defocus.spectra import MATCH, Spectra
from afmodels.defocus.tiles import Tiles
from afmodels.defocus.training.examples import MAX_EXAMPLES, Examples, cached
from aftools.common.profile_checks import check_against_stack
from aftools.evaluation.measuring import StackResult, frame_of, measure_stack
from aftools.evaluation.patches import Patch, spooled
from aftools.evaluation.phase_solver import weighted_median
from aftools.evaluation.plan import Plan
from aftools.evaluation.sources import Source
from aftools.evaluation.truth import Truth

_SCALE_CHECK_STACKS = 20
_LEAST_SPLIT = 0.01


@dataclass(frozen=True)
class Labelling:
    """As `afcore eval` labels: by depth, by the user's table, or else by the contrast peak."""

    plan: Plan
    near_m: float | None
    labels: Mapping[str, str]


def stack_set(
    sources: Sequence[Source], labelling: Labelling, work: Path, tell: Callable[[str], None]
) -> Examples:
    """The stacks' examples. Those that are already in `work` are not made again."""
    surveyed = {s.name: _survey(s, labelling.plan) for s in sources[:_SCALE_CHECK_STACKS]}
    results = [(source, surveyed[source.name]) for source in sources[:_SCALE_CHECK_STACKS]]
    truth = Truth(results, labelling.near_m, labelling.labels)
    for note in truth.notes:
        tell(note)

    def make(source: Source) -> Examples:
        result = surveyed.get(source.name) or _survey(source, labelling.plan)
        return _examples(source, result, truth, labelling.plan)

    parts, count = [], 0
    for number, source in enumerate(sources, 1):
        key = hashlib.sha256(ascii((source.fingerprint(), labelling, truth.notes)).encode())
        parts.append(cached(work, f"stack-{key.hexdigest()[:16]}", partial(make, source)))
        if (count := count + len(parts[-1].truth)) > MAX_EXAMPLES:
            raise InputError(f"the stacks give over {MAX_EXAMPLES:,} examples: lower --patches")
        tell(f"read {number} of {len(sources)} stacks")
    if count < 2:
        raise InputError(
            "no patch of these stacks has a depth that is confident enough to train on"
        )
    return Examples.joined(parts)


def _survey(source: Source, plan: Plan) -> StackResult:
    if isinstance(result := measure_stack(plan, source), str):
        raise InputError(f"cannot train on {source.name}: {result}")
    return result


def _examples(source: Source, result: StackResult, truth: Truth, plan: Plan) -> Examples:
    if not result["patches"]:
        return Examples.none()
    stack, positions = source.open(), np.array(result["positions"])
    profile = check_against_stack(source.profile, stack, [], find_split=plan.find_split)
    profile, _ = fit_to_stack(profile, stack.positions, measured=stack.in_dioptres)
    patches = [Patch(*measured["patch"]) for measured in result["patches"]]
    subjects = [truth.position_for(source, result, measured) for measured in result["patches"]]
    with spooled(stack, patches) as read:
        frames = [frame_of(read(p, number)) for p in patches for number in range(len(stack))]
    each = [Tiles(frame, profile, (1, 1), WHOLE_FRAME).spectra() for frame in frames]
    spectra = Spectra(*map(np.concatenate, zip(*each, strict=True)))

    defocus = (np.array(subjects)[:, None] - positions).ravel()
    known_optics = profile.has_optics and stack.in_dioptres
    scale = profile.blur_px_per_dioptre if known_optics else _blur_scale(frames, profile, defocus)
    blur, split = scale * defocus, 0.0
    if stack.is_dual_pixel:
        split = _slope(blur, spectra.facts[:, MATCH])
        blur, split = np.copysign(1, split) * blur, max(abs(split), _LEAST_SPLIT)
    return Examples(*spectra, np.column_stack(np.broadcast_arrays(blur, blur, 0.0, split)))


def _blur_scale(frames: list[Frame], profile: CameraProfile, defocus: Floats) -> float:
    """Pixels of blur for each unit of lens position, as the network that ships sees it."""
    nominal = CameraProfile(
        black_level=profile.black_level, white_level=profile.white_level, split=profile.split
    )
    network = MobileNetDefocus(nominal)
    seen = np.array([network.estimate(frame, (1, 1)).defocus[0, 0] for frame in frames])
    return _slope(np.abs(defocus), np.abs(seen)) * nominal.blur_px_per_dioptre


def _slope(x: Floats, y: Floats) -> float:
    return float(weighted_median(np.divide(y, x, out=np.zeros(x.shape), where=x != 0), np.abs(x)))
