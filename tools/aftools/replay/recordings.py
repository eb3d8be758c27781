"""`afcore replay` on a recording."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from afcore.control.decision import Decision
from afcore.io.recording import Recording
from afcore.profile import CameraProfile
from afcore.replay import TOLERANCE_DIOPTRES, Comparison, Replay
from aftools.common.estimators import ANCC, NAMES_BY_CLASS, make_estimator
from aftools.common.options import Outcome, profile_with


def replay_recording(
    path: Path,
    profile: str | None,
    profile_changes: Mapping[str, Any],
    settings: Mapping[str, Any],
    measure: str | None,
    estimator: str | None,
    trace: bool,
) -> Outcome:
    """Replay it, with any changes to profile and settings, and say how the decisions compare."""
    recording = Recording(path)
    camera: CameraProfile | None = profile_with(profile, recording.profile, **profile_changes)
    camera = None if camera == recording.profile else camera
    as_recorded = NAMES_BY_CLASS.get(recording.origin.get("estimator", ""), ANCC)
    reader = make_estimator(estimator or as_recorded, camera or recording.profile, live=False)
    replay = Replay(
        recording, profile=camera, estimator=reader, contrast_measure=measure, **settings
    )
    frames, lines = [], []
    for step, decision in replay:
        if trace:
            index, controls = step.frame.index, [control.name for control in step.controls]
            both = {"recorded": asdict(step.decision), "replayed": asdict(decision)}
            frames.append(
                {"frame": index, "lens": step.frame.lens_position, "controls": controls, **both}
            )
            lines.append(
                f"{index:6}  lens {step.frame.lens_position:7.3f}"
                f"  recorded {_brief(step.decision):19}"
                f"  replayed {_brief(decision):19}  {' '.join(controls)}".rstrip()
            )

    comparison, difference = replay.comparison, replay.comparison.first_difference
    if difference and not (camera or settings or measure or comparison.notes):
        comparison.notes.append(
            "the settings are the same, so either afcore's code has changed, or the recorded "
            "program called the controller directly instead of through FocusLoop.send"
        )
    summary = {
        "state": decision.state,
        "frames_used": comparison.frames,
        "lens_position": decision.lens_position,
        "failure": decision.failure,
        "recorded_state": step.decision.state,
        "exact": comparison.exact,
        "largest_error": comparison.largest_error,
        "first_difference": difference and asdict(difference),
        "open_loop_from": difference and difference.frame,
        "gaps": comparison.gaps,
        "left_out": recording.left_out if recording.complete else None,
        "complete": recording.complete,
        "origin": {name: value for name, value in recording.origin.items() if name != "profile"},
        "notes": comparison.notes + _losses(recording, comparison),
    }
    lines += [*_verdict(comparison), f"the last decision is {_brief(decision)}"]
    if decision.failure:
        lines[-1] += f": {decision.failure}"
    return Outcome(summary | ({"trace": frames} if trace else {}), lines)


def _brief(decision: Decision) -> str:
    return f"{decision.state} at {decision.lens_position:.3f}"


def _losses(recording: Recording, comparison: Comparison) -> list[str]:
    notes = []
    if comparison.gaps:
        notes.append(f"{comparison.skipped} frames between the recorded ones are not in the file")
    if recording.left_out:
        notes.append(f"the recorder had no room for {recording.left_out} frames")
    if not recording.complete:
        notes.append(f"the recording is cut off or damaged after {comparison.frames} frames")
    return notes


def _verdict(comparison: Comparison) -> list[str]:
    replayed = f"replayed {comparison.frames} frames"
    if difference := comparison.first_difference:
        return [
            f"{replayed}; the decisions first differ at frame {difference.frame}:",
            f"  recorded {_brief(difference.recorded)}",
            f"  replayed {_brief(difference.replayed)}",
            "from there the replay is open-loop: the frames still follow the recorded lens",
        ]
    if comparison.exact:
        return [f"{replayed}; every decision is exactly as recorded"]
    return [
        f"{replayed}; every state is as recorded, and every lens position within "
        f"{comparison.largest_error:.1g} (the tolerance is {TOLERANCE_DIOPTRES:g})"
    ]
