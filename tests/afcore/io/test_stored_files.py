"""Files that an earlier release wrote. Every later one must open them whole: never remake them."""

import hashlib
from pathlib import Path

from afcore import CameraProfile, Failure, State
from afcore.io.recording import Recording
from afcore.replay import Replay

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROFILE = {
    "name": "fixture, première",
    "focal_length_mm": 4.74,
    "f_number": 1.8,
    "pixel_pitch_um": 2.8,
    "black_level": 64,
    "white_level": 1023,
    "lens_range": (0, 12),
    "latency_frames": 2,
    "path_latency_frames": {"i2c": 2, "libcamera": 7},
    "first_frame_shortfall": 0.04,
    "hysteresis_dioptres": 0.03,
    "lens_chip": "dw9807",
    "code_map": ((0, 445), (12, 829)),
    "split": "horizontal",
    "disparity_per_dioptre": 1.35,
    "gain_uncertainty": 0.15,
    "gain_map": ((0.9, 1.0, 0.9), (0.95, 1.05, 0.95)),
    "disparity_offset": 0.02,
    "offset_map": ((-0.01, 0.01),),
}


def test_the_version_1_profile_alone_and_in_the_recording():
    recorded = Recording(FIXTURES / "recording-v1.mcap").profile
    for profile in (CameraProfile.load(FIXTURES / "profile-v1.toml"), recorded):
        assert {name: getattr(profile, name) for name in PROFILE} == PROFILE
        assert profile.tuning.sharp_blur_px == 1.0


def test_the_version_1_recording_opens_whole():
    recording = Recording(FIXTURES / "recording-v1.mcap")
    steps = list(recording)
    assert (recording.complete, recording.left_out) == (True, 2)
    assert [step.frame.index for step in steps] == [0, 1, 2, 3, 4, 7, 8, 9]

    digest = hashlib.sha256()
    for frame in (step.frame for step in steps):
        phase = (frame.phase.disparity, frame.phase.confidence) if frame.phase else ()
        for array in (frame.left, frame.right, frame.image, frame.contrast, *phase):
            digest.update(b"" if array is None else array.tobytes())
    assert digest.hexdigest().startswith("81e402c745d107b8")

    after_gap, last = steps[5], steps[-1]
    assert after_gap.controls == (("set_strategy", ("cdaf",)), ("trigger", (4.0, 3)))
    assert after_gap.missed_controls == (("set_window", ([0, 0, 0.9, 1],)),)
    assert (after_gap.skipped, after_gap.before.settings["limits"]) == (2, [0.5, 11])
    assert (last.frame.timestamp_ns, last.frame.exposure_us, last.frame.gain) == (
        333333330,
        16e3,
        1,
    )
    assert (last.decision.state, last.decision.failure) == (State.FAILED, Failure.OUT_OF_FRAMES)
    assert last.command == last.decision.lens_position == 3.312030924531325


def test_the_version_1_recording_replays_to_its_end():
    """Its decisions are free to differ, since the search changes between releases."""
    comparison = Replay(Recording(FIXTURES / "recording-v1.mcap")).run()
    assert (comparison.frames, comparison.gaps) == (8, 1)
