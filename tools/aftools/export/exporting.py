"""One `afcore export`: the output's suffix chooses the form."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from afcore.errors import InputError
from afcore.io.atomic import atomic_path
from afcore.io.eeprom import FIELD_MAPS, MAX_BYTES
from afcore.io.outputs import check_outputs
from afcore.io.recording import Recording, is_recording
from afcore.profile import CameraProfile
from afcore.profile.field import sample_field_map
from afdrivers.profiles import find_profile
from afdrivers.profiles.libcamera import Table, read_tuning
from aftools.export.c_header import CHeader
from aftools.export.libcamera_tuning import installed_tuning, tuning_for

PROFILE_SUFFIXES = (".h", ".bin", ".json")
VECTOR_SUFFIXES = (".jsonl", ".csv")


def export(source: str, output: Path, base: Path | None, prefix: str | None) -> list[str]:
    """Export a profile or a recording, and return what the user should know of the result."""
    inputs, suffix = [Path(source), *filter(None, [base])], output.suffix.lower()
    for option, value, fits in (("--base", base, ".json"), ("--prefix", prefix, ".h")):
        if value is not None and suffix != fits:
            raise InputError(f"{option} is only for a {fits} output")
    recording = Recording(source) if is_recording(source) else None
    profile = recording.profile if recording else find_profile(source)
    suffixes = PROFILE_SUFFIXES + VECTOR_SUFFIXES
    serial_number = profile.serial_number if suffix == ".bin" else None
    check_outputs(output, inputs=inputs, suffixes=suffixes, serial_number=serial_number)
    if suffix in PROFILE_SUFFIXES:
        tuning = read_tuning(base) if base else None
        return export_profile(profile, output, inputs, tuning, prefix or "afcore")
    if recording is None:
        raise InputError(f"test vectors need a recording, and {source} is a profile")
    from aftools.export.vectors import write_vectors

    return write_vectors(recording, output)


def export_profile(
    profile: CameraProfile,
    output: Path,
    inputs: Sequence[Path] = (),
    base: Table | None = None,
    prefix: str = "afcore",
) -> list[str]:
    """Write a header, an EEPROM image or a tuning file. Returns notes for the user."""
    suffix = output.suffix.lower()
    if suffix == ".bin":
        profile.save(output, inputs)
        return _image_notes(profile, output)
    if suffix == ".h":
        header = CHeader(profile, prefix)
        text = header.text
        notes = [f"{name:<22} rounded by at most {error}" for name, error in header.errors.items()]
    else:
        notes = []
        if base is None and (stock := installed_tuning(profile)):
            base, inputs, notes = read_tuning(stock), [*inputs, stock], [f"based on {stock}"]
        elif base is None:
            notes.append(
                "it holds only the rpi.af block, so a camera cannot start on it: give the sensor's "
                "stock tuning as --base for a complete file"
            )
        text = json.dumps(tuning_for(profile, base), indent=4) + "\n"
        miss = abs(profile.disparity_offset / (profile.disparity_per_dioptre or math.inf))
        if miss > profile.focus_tolerance:
            notes.append(
                f"a tuning file cannot hold the disparity offset, so libcamera's phase focus will "
                f"miss by {miss:.2f} dioptre: use `afcore attach` with this profile"
            )
    with atomic_path(output, inputs) as temporary:
        temporary.write_text(text, encoding="ascii")
    return notes


def _image_notes(profile: CameraProfile, image: Path) -> list[str]:
    stored, notes = CameraProfile.load(image), [f"{image.stat().st_size} of {MAX_BYTES} bytes"]
    for key in FIELD_MAPS:
        if (cells := getattr(profile, key)) and (kept := getattr(stored, key)) != cells:
            error = np.abs(sample_field_map(kept, np.shape(cells)) - cells).max()
            notes.append(f"{key} is stored at {len(kept[0])}x{len(kept)}, within {error:.2g}")
    if profile.traced:
        notes.append("the traced lens is left out")
    return notes
