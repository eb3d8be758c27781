import json
import time
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from afcore import Autofocus, State
from afcore.io.recorder import Recorder
from afdrivers import Host, learning, open_board, open_picamera2
from afsim import ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi
from aftools.cli.application import app


@pytest.fixture
def make_unit(tmp_path):
    def make(gain_factor=0.55, subject=7.0, **options):
        spec = ModuleSpec(shape=(144, 256))
        spec = replace(spec, optics=replace(spec.optics, gain_factor=gain_factor))
        pi = RaspberryPi(
            SimulatedModule(Scene.flat(textures.dead_leaves(3), subject), spec), **options
        )
        pi.state = tmp_path / "state"
        return pi

    return make


def stored(pi):
    return sorted(pi.state.glob("learned/*"))


def search(pi, recording=None, **options):
    """The number of frames that a run's first search takes."""
    with open_board(host=pi, **options) as board:
        loop = board.loop(board.autofocus())
        for _ in range(10):
            loop.step()
        if recording:
            board.resources.enter_context(Recorder(recording, loop))
        step = loop.focus()
        assert step.decision.state is State.FOCUSED and abs(pi.module.defocus()) < 0.35
        return step.frame.index - 10


def test_a_later_run_starts_from_what_was_learned_and_replays_without_it(make_unit, tmp_path):
    pi, first = make_unit(model="imx519"), search(make_unit(model="imx519"))
    assert search(pi, tmp_path / "run.mcap") < first  # its profile has no phase gain
    (file,) = stored(pi)
    file.unlink()
    replayed = CliRunner().invoke(app, ["replay", str(tmp_path / "run.mcap"), "--json"])
    assert json.loads(replayed.stdout)["exact"]


@pytest.mark.parametrize("gain_factor", [1.4, 0.55])
def test_a_swapped_module_still_focuses(make_unit, gain_factor):
    for _ in range(3):
        search(make_unit(1.95 - gain_factor))
    search(make_unit(gain_factor))


def test_paths_and_profiles_are_kept_apart(make_unit):
    pi = make_unit()
    for options in (
        {},
        {"lens": "i2c"},
        {"camera": "picamera2"},
        {"profile": "camera-module-3"},
        {},
    ):
        search(make_unit(), **options)
    assert len(stored(pi)) == 3
    pi.state.joinpath("unit.toml").write_text("disparity_per_dioptre = -1.0")
    search(pi, profile=pi.state / "unit.toml")
    assert len(stored(pi)) == 4


@pytest.mark.parametrize("text", [b"", b"\xff\x00", b"[1]", b"7", b'{"version": 99}', b"[" * 10**5])
def test_a_damaged_file_is_ignored_and_replaced(make_unit, text):
    first = search(pi := make_unit())
    (file,) = stored(pi)
    file.write_bytes(text)
    assert search(make_unit()) == first
    assert json.loads(file.read_text())["version"]


def test_a_folder_that_cannot_be_made_costs_one_warning(make_unit, caplog):
    pi = make_unit()
    pi.state.touch()
    search(pi)
    assert len(caplog.records) == 1 and "not kept" in caplog.text


@pytest.mark.parametrize("bridge", [False, True])
def test_picamera2_programs_keep_it_too(make_unit, bridge):
    fresh = []
    for _ in range(2):
        with open_picamera2(host=(pi := make_unit(bridge=bridge))) as (picam2, focus):
            picam2.start()
            controller = focus.loop.controller
            fresh.append(controller.learned == Autofocus(controller.profile).learned)
            assert picam2.autofocus_cycle()
    assert (fresh, len(stored(pi))) == ([True, False], 1)


def test_it_is_saved_during_a_run_and_only_the_newest_files_stay(make_unit, monkeypatch):
    monkeypatch.setattr(learning, "_FIRST_SAVE_S", 0.01)
    monkeypatch.setattr(learning, "_SAVE_EVERY_S", 0.01)
    monkeypatch.setattr(learning, "_MOST_FILES", 1)
    search(pi := make_unit(), lens="i2c")
    before = stored(pi)
    with open_board(host=pi) as board:
        board.loop(board.autofocus()).focus()
        for _ in range(3000):
            if len(files := stored(pi)) == 1 and files != before:
                break
            time.sleep(0.01)
        else:
            pytest.fail("nothing was saved before closing")


def test_the_state_folder_follows_the_environment(monkeypatch):
    assert Host().state_folder() is None
    monkeypatch.setenv("AFCORE_STATE_DIR", "/var/lib/afcore")
    assert Host().state_folder() == Path("/var/lib/afcore")
    monkeypatch.delenv("AFCORE_STATE_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    assert Host().state_folder() == Path("/state/afcore")
