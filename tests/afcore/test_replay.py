"""Recording a simulated camera, and replaying the file."""

import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from mcap.reader import make_reader

from afcore import Autofocus, FocusLoop, InputError, State
from afcore.io import recording_format, recording_writer
from afcore.io.recorder import Recorder
from afcore.io.recording import Recording
from afcore.measure.classical import gradient_energy
from afcore.replay import Replay
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures

SCRIPT = {
    0: ("trigger",),
    8: ("set_window", (0.1, 0.1, 0.7, 0.8)),
    9: ("set_mode", "continuous"),
    20: ("set_latency", 3),
    26: ("set_strategy", "cdaf"),
    44: ("move_to", 2.5),
}
FRAMES = 48


def make_loop(outputs=Output.PAIR, **options):
    scene = Scene.flat(textures.dead_leaves(1), lambda time_s: 5 + np.sin(3 * time_s))
    module = SimulatedModule(scene, ModuleSpec(shape=(96, 128), outputs=outputs), seed=1)
    return FocusLoop(module.camera, module.lens, Autofocus(module.profile, **options)), module


def play(loop, frames=range(FRAMES)):
    steps = []
    for frame in frames:
        if frame in SCRIPT:
            loop.send(*SCRIPT[frame])
        steps.append(loop.step())
    return steps


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path, (loop, _) = tmp_path_factory.mktemp("recording") / "run.mcap", make_loop()
    with Recorder(path, loop):
        return path, play(loop)


def test_everything_comes_back(recorded):
    path, steps = recorded
    recording = Recording(path)
    for read, step in zip(recording, steps, strict=True):
        assert np.array_equal(read.frame.left, step.frame.left)
        assert (read.frame.exposure_us, read.frame.gain) == (
            step.frame.exposure_us,
            step.frame.gain,
        )
        assert (read.decision, read.command) == (step.decision, step.decision.lens_position)
        assert [c.name for c in read.controls] == [c.name for c in step.controls]
    assert (recording.complete, recording.left_out) == (True, 0)
    assert recording.profile == make_loop()[1].profile
    with path.open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count == 2 * FRAMES


@pytest.mark.parametrize(
    "outputs, options",
    [
        (Output.PAIR, {}),
        (Output.PHASE | Output.IMAGE, {"prefer": "far"}),
        (Output.CONTRAST, {"limits": (1, 9)}),
        (Output.IMAGE, {"contrast_measure": gradient_energy}),
    ],
)
def test_replay_is_exact_from_whichever_frame_recording_began(tmp_path, outputs, options):
    loop, _ = make_loop(outputs, **options)
    recorders = []
    for first in range(0, FRAMES, 6):
        recorders.append(Recorder(tmp_path / f"{first}.mcap", loop))
        play(loop, range(first, first + 6))
    for first, recorder in zip(range(0, FRAMES, 6), recorders, strict=True):
        recorder.close()
        comparison = Replay(Recording(recorder.summary.path)).run()
        assert (comparison.exact, comparison.frames, comparison.notes) == (True, FRAMES - first, [])


def test_replay_is_exact_for_views_that_were_interleaved(tmp_path):
    loop, module = make_loop()
    loop.send("set_mode", "continuous")
    with Recorder(tmp_path / "a.mcap", loop):
        for _ in range(12):
            frame = module.camera.read()
            both = np.stack([frame.left, frame.right], axis=-1)
            loop.answer(replace(frame, left=both[..., 0], right=both[..., 1]))
            both[:] = 0  # as a camera that reuses its buffer would
    assert Replay(Recording(tmp_path / "a.mcap")).run().exact


@pytest.mark.filterwarnings("ignore:recorded")
def test_a_stalled_disk_leaves_a_counted_gap_and_replay_stays_exact(tmp_path, monkeypatch):
    disk, written = threading.Event(), threading.Semaphore(0)
    encode = recording_writer._encode

    def slow_encode(entry):
        disk.wait()
        written.release()
        return encode(entry)

    monkeypatch.setattr(recording_writer, "_encode", slow_encode)
    loop, _ = make_loop()
    with Recorder(tmp_path / "a.mcap", loop, max_bytes=200_000) as recorder:
        play(loop, range(28))  # this would never return if the loop waited for the disk
        left_out = recorder.summary.left_out
        disk.set()
        for _ in range(28 - left_out):
            written.acquire()
        play(loop, range(28, FRAMES))
    recording = Recording(tmp_path / "a.mcap")
    comparison = Replay(recording).run()
    assert left_out >= 20
    assert comparison.exact and comparison.gaps and comparison.skipped >= left_out
    assert recording.left_out == recorder.summary.left_out == FRAMES - comparison.frames
    assert f"{recording.left_out} were left out" in str(recorder.summary)
    assert "set_strategy" in [c.name for step in recording for c in step.missed_controls]


def test_only_the_lead_up_to_each_failure_is_kept(tmp_path):
    loop, module = make_loop()
    subject, failures = module.scene, []
    with Recorder(tmp_path / "a.mcap", loop, last_s=0.11) as recorder:
        for _ in range(2):
            module.scene = subject
            loop.focus()
            module.scene = Scene.flat(np.ones((200, 200)), 3.0)
            failures.append(loop.focus())
            play(loop, range(100, 110))
    assert [step.decision.state for step in failures] == [State.FAILED] * 2
    indices = [step.frame.index for step in Recording(tmp_path / "a.mcap")]
    assert indices == [step.frame.index - back for step in failures for back in (3, 2, 1, 0)]
    assert recorder.summary.left_out == 0
    assert Replay(Recording(tmp_path / "a.mcap")).run().exact


def test_the_lead_up_to_a_crash_is_kept_as_far_as_memory_allows(tmp_path):
    loop, _ = make_loop()
    recorder = Recorder(tmp_path / "a.mcap", loop, last_s=10, max_bytes=400_000)
    told = pytest.warns(RuntimeWarning, match="were left out")
    with told, pytest.raises(KeyboardInterrupt), recorder:
        play(loop, range(20))
        raise KeyboardInterrupt
    indices = [step.frame.index for step in Recording(tmp_path / "a.mcap")]
    assert 0 < len(indices) < 9 and indices[-1] == 19
    assert recorder.summary.left_out == 20 - len(indices)


def test_other_settings_show_the_first_difference(recorded):
    path, steps = recorded
    assert Replay(Recording(path), mode="auto", prefer="near").run().first_difference.frame >= 9
    difference = Replay(Recording(path), strategy="cdaf").run().first_difference
    assert (difference.frame, difference.recorded) == (0, steps[0].decision)
    assert difference.replayed != difference.recorded


def test_a_saved_state_from_another_release_is_set_aside_and_said(tmp_path):
    loop, _ = make_loop()
    recorder = Recorder(tmp_path / "a.mcap", loop)
    recorder._before.memory["retired_field"] = 1
    recorder._before.settings["retired_setting"] = 1
    with recorder:
        play(loop, range(8))
    comparison = Replay(Recording(tmp_path / "a.mcap")).run()
    assert comparison.frames == 8
    assert "does not fit this release (Memory differs in retired_field)" in comparison.notes[0]


def test_the_models_hash_is_kept_and_a_replay_without_it_says_so(tmp_path):
    from afcore import AnccDefocus

    class Network(AnccDefocus):
        model_sha256 = "ab12"

    loop, _ = make_loop(estimator=Network(make_loop()[1].profile))
    with Recorder(tmp_path / "a.mcap", loop):
        loop.focus()
    notes = Replay(Recording(tmp_path / "a.mcap")).run().notes
    assert "recorded with model sha256 ab12, replayed with none" in notes


@pytest.mark.parametrize("share", [0.03, 0.31, 0.5, 0.97])
def test_a_cut_or_damaged_file_opens_up_to_the_fault(recorded, tmp_path, share):
    data = recorded[0].read_bytes()
    place = int(share * len(data))
    whole = data[:place].count(b'"decide_ns"')
    for broken in (data[:place], data[:place] + b"\xff" * 64 + data[place + 64 :]):
        (tmp_path / "a.mcap").write_bytes(broken)
        recording = Recording(tmp_path / "a.mcap")
        comparison = Replay(recording).run()
        assert comparison.exact and not recording.complete
        assert whole - 1 <= comparison.frames <= whole


CHILD = """
import os, resource, runpy, signal, sys, time
from afcore.io.recorder import Recorder
helpers = runpy.run_path(sys.argv[1])
loop, _ = helpers["make_loop"]()
if sys.argv[3] == "full":
    helpers["play"](helpers["make_loop"]()[0])  # so that numba's cache is written first
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
with Recorder(sys.argv[2], loop) as recorder:
    helpers["play"](loop, range(20))
    if sys.argv[3] == "kill":
        while recorder.summary.written < 20:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)
print(recorder.summary)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
@pytest.mark.parametrize("fate, frames", [("kill", 20), ("full", 5)])
def test_all_that_was_written_opens_after_a_kill_or_a_full_disk(tmp_path, fate, frames):
    command = [sys.executable, "-c", CHILD, __file__, tmp_path / "a.mcap", fate]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert child.returncode == (-signal.SIGKILL if fate == "kill" else 0), child.stderr
    assert fate == "kill" or "15 were left out (File too large)" in child.stdout
    comparison = Replay(Recording(tmp_path / "a.mcap")).run()
    assert (comparison.frames, comparison.exact) == (frames, True)


def test_recording_never_destroys_a_file(recorded, tmp_path):
    loop, _ = make_loop()
    (tmp_path / "a.mcap").write_bytes(recorded[0].read_bytes())
    (tmp_path / "camera.toml").write_text("name = 'mine'")
    Recorder(tmp_path / "a.mcap", loop).close()
    assert (tmp_path / "a.1.mcap").read_bytes() == recorded[0].read_bytes()
    with pytest.raises(InputError, match="holds no frames"):
        Replay(Recording(tmp_path / "a.mcap")).run()
    with pytest.raises(InputError, match="not a recording"):
        Recorder(tmp_path / "camera.toml", loop)
    assert (tmp_path / "camera.toml").read_text() == "name = 'mine'"


def test_a_later_format_is_refused_by_name(recorded, monkeypatch):
    monkeypatch.setattr(recording_format, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="version 1 recording; upgrade"):
        Recording(recorded[0])
