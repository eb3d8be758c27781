"""Evidence from files: recordings, focal stacks, and flat targets at known distances."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from afcore.calibration.distances import (
    aperture_folders,
    check_unit_is_evident,
    describe_distance,
    distance_folders,
)
from afcore.calibration.dynamics import fit_dynamics, step_responses
from afcore.calibration.evidence import Evidence
from afcore.calibration.noise import noise_levels
from afcore.calibration.results import UnsupportedError
from afcore.calibration.samples import Sample, Sampler
from afcore.calibration.sweeps import Sweep
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.io.atomic import PathLike
from afcore.io.recording import Recording, is_recording
from afcore.io.stack import Stack
from afcore.io.stack_reader import open_stack
from afcore.profile import CameraProfile

MAX_FRAMES = 5000
_LEAST_HOLD = 14  # frames; with fewer, a long latency looks like a short one of the next step
_MOST_DIOPTRES = 50.0  # focus at 2 cm
_MOST_NOISE_LEVELS = 200


def read_evidence(
    sources: Sequence[PathLike],
    profile: CameraProfile,
    subjects: Sequence[float] = (),
    lens_position: float | None = None,
) -> Evidence:
    """Read recordings or folders, each of a still scene.

    `subjects` has each one's distance in dioptres, or is empty. `lens_position` is where the lens
    was focused for single pictures that do not record it.
    """
    if subjects and len(subjects) != len(sources):
        raise InputError(f"give one distance for each of the {len(sources)} inputs, or none")
    evidence, sampler = Evidence(), Sampler(profile)
    for number, path in enumerate(map(Path, sources)):
        subject = subjects[number] if subjects else None
        if is_recording(path):
            _add_recording(evidence, path, sampler, subject)
            continue
        named = distance_folders(path) if subject is None and path.is_dir() else {}
        if any(folder.name.isdigit() for folder in named) and _has_positions(path):
            named = {}  # the numbers are the slices' own
        if named:
            check_unit_is_evident(named)
            names = ", ".join(f"{f.name} as {describe_distance(d)}" for f, d in named.items())
            evidence.notes.append(f"read the folders {names}")
        for folder in named or [path]:
            chosen = _at_aperture(evidence, folder, profile)
            _add_stack(evidence, chosen, sampler, named.get(folder, subject), lens_position)
    evidence.notes[:] = dict.fromkeys(evidence.notes)
    grids = {each.phase.shape for sweep in evidence.sweeps for each in sweep.samples if each.phase}
    if len(grids) > 1 or len(evidence.picture_shapes) > 1:
        raise InputError("the inputs differ in size, and a profile is for one size of picture")
    return evidence


def _has_positions(folder: Path) -> bool:
    with suppress(InputError):
        return open_stack(folder).positions_from is not None
    return False


def _at_aperture(evidence: Evidence, folder: Path, profile: CameraProfile) -> Path:
    if not folder.is_dir() or not (choices := aperture_folders(folder)):
        return folder
    f_number = profile.f_number or min(choices)
    if f_number not in choices:
        names = ", ".join(choice.name for choice in choices.values())
        raise InputError(f"{folder} holds {names}, but the profile is for f/{f_number:g}")
    why = "the profile's aperture" if profile.f_number else "the widest aperture"
    evidence.notes.append(f"used the pictures in {choices[f_number].name}, {why}")
    return choices[f_number]


def _add_stack(
    evidence: Evidence, path: Path, sampler: Sampler, subject: float | None, focus: float | None
) -> None:
    stack = open_stack(path)
    if len(stack) > MAX_FRAMES:
        raise InputError(f"{path} holds over {MAX_FRAMES} pictures, the limit for calibration")
    if len(stack) > 1:
        _check_dioptres(stack, path, sampler.profile)
    samples, types = [], []
    for index, one in enumerate(stack.slices):
        position = one.position
        if len(stack) == 1:
            position = next(
                p for p in (focus, one.views[0].lens_position, math.nan) if p is not None
            )
        first, *right = one.read(grey=True)
        if not all(np.isfinite(view).all() for view in (first, *right)):
            raise InputError(f"{' or '.join(map(str, one.views))} holds values that are not finite")
        types.append(first.dtype)
        frame = Frame(index, 0, position)
        frame = replace(frame, left=first, right=right[0]) if right else replace(frame, image=first)
        samples.append(sampler(frame))
    stack.check_types(types)
    evidence.sweeps.append(Sweep(subject, samples))
    evidence.frames += len(samples)
    evidence.notes += stack.notes
    evidence.files |= stack.files
    evidence.picture_shapes.add(stack.shape)


def _check_dioptres(stack: Stack, path: Path, profile: CameraProfile) -> None:
    """The gain is per dioptre, so positions on any other scale would make it wrong."""
    if stack.positions_from is None:
        raise UnsupportedError(
            f"the pictures in {path} record no lens positions: add a table of file, lens_position"
        )
    if not stack.in_dioptres:
        unit = f"are in {stack.unit}" if stack.unit else "have no known unit"
        raise InputError(
            f"the positions in {stack.positions_from} {unit}, and calibration needs dioptres: "
            "give a column lens_position in dioptres, or one such as distance_mm"
        )
    most = max(map(abs, stack.positions))
    if most > max(_MOST_DIOPTRES, 2 * profile.lens_range[1]):
        raise InputError(
            f"{stack.positions_from} puts the lens at {most:g} dioptres, far past its travel: "
            "check the unit, or the profile's lens_range"
        )


def _add_recording(evidence: Evidence, path: Path, sampler: Sampler, subject: float | None) -> None:
    recording = Recording(path)
    steps = iter(recording)
    samples: list[Sample] = []
    held: list[Frame] = []
    for step in islice(steps, MAX_FRAMES):
        frame = step.frame
        if samples and frame.index <= samples[-1].index:
            break  # the stream restarted
        samples.append(sampler(frame))
        evidence.picture_shapes |= {frame.shape} if frame.shape else set()
        held = (
            [*held[-3:], frame]
            if held and held[-1].lens_position == frame.lens_position
            else [frame]
        )
        if len(held) > 3 and len(evidence.noise) < _MOST_NOISE_LEVELS:
            evidence.noise += noise_levels(held[-2], frame, sampler.profile)
    if next(steps, None) is not None:
        evidence.notes.append(f"used only the first {len(samples)} frames of {path.name}")
    assumed = latency = recording.profile.latency_frames
    responses = step_responses(samples, assumed, _LEAST_HOLD)
    with suppress(UnsupportedError):
        latency = int(fit_dynamics(responses).estimates["latency_frames"].value)
    evidence.steps += responses
    evidence.sweeps.append(Sweep(subject, _settled(samples, latency - assumed, sampler.profile)))
    evidence.frames += len(samples)
    evidence.files.add(path)


def _settled(samples: list[Sample], late_frames: int, profile: CameraProfile) -> list[Sample]:
    """The last frame at each position, given that the lens was later than the recording assumed."""
    index = np.array([sample.index for sample in samples])
    sources = np.maximum(np.searchsorted(index, index - late_frames, side="right") - 1, 0)
    moved = [
        replace(s, position=samples[i].position) for s, i in zip(samples, sources, strict=True)
    ]
    kept, previous = [], None
    for position, group in groupby(moved, key=lambda sample: sample.position):
        run = list(group)
        move = 0.0 if previous is None else position - previous
        if abs(move * profile.first_frame_shortfall ** len(run)) < profile.focus_tolerance / 4:
            kept.append(replace(run[-1], direction=int(np.sign(move))))
        previous = position
    return kept
