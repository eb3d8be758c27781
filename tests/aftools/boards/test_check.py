"""`afcore doctor --check` on emulated boards that break one assumption each."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from afcore import PhaseMap
from afdrivers import open_board
from afsim import Layer, ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators import libcamera
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.sony_sensor import HFLIP
from aftools.boards import emulated
from aftools.boards.check.procedure import check_board
from aftools.cli.application import app

pytestmark = pytest.mark.slow
SHAPE = (144, 256)


def make_pi(flat=False, **spec):
    front, alpha = textures.dead_leaves(4, SHAPE), np.zeros(SHAPE, np.float32)
    alpha[: SHAPE[0] // 2, : SHAPE[1] * 2 // 5] = 1
    layers = (Layer(textures.dead_leaves(5), 3.0), Layer(front, 6.0, alpha))
    return RaspberryPi(SimulatedModule(Scene(layers[: 2 - flat]), ModuleSpec(shape=SHAPE, **spec)))


def checked(pi, camera="sensor", **options):
    with open_board(camera, host=pi, contrast="isp", **options) as board:
        return {result.name: result for result in check_board(board, camera).results}


def differing(results):
    return {name for name, result in results.items() if result.outcome == "differs"}


def alter_phase(pi, change):
    read_out = pi.sensor.read_out

    def altered(frame):
        frame = read_out(frame)
        return replace(
            frame, phase=PhaseMap(*change(frame.phase.disparity, frame.phase.confidence))
        )

    pi.sensor.read_out = altered


def test_a_sound_board_agrees_on_every_path_and_its_recording_replays(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pi = make_pi()
    monkeypatch.setattr(emulated, "emulated_host", lambda board: pi)
    result = CliRunner().invoke(
        app, ["doctor", "--check", "--camera", "sim", "-o", "a.mcap", "--json"]
    )
    report = json.loads(result.stdout)
    results = [each for check in report["checks"] for each in check["results"]]
    # The time per frame is this machine's, and no test's business.
    assert {each["outcome"] for each in results if each["name"] != "time per frame"} == {"agrees"}
    assert [each["name"] for each in results].count("phase grid") == 2
    assert {"ISP regions", "latency", "phase gain", "focus"} <= {each["name"] for each in results}
    assert result.exit_code == report["differs"]
    saved = json.loads((tmp_path / "a.json").read_text())
    assert np.shape(saved["checks"][0]["staircase"]["disparity"]) == (25, 12, 16)
    assert CliRunner().invoke(app, ["replay", "a.mcap"]).exit_code == 0
    assert not pi.open_files


@pytest.mark.parametrize("factor", [-1.0, 0.4])
def test_a_wrong_sign_or_gain_is_measured(factor):
    pi = make_pi(flat=True)
    alter_phase(pi, lambda disparity, confidence: (disparity * factor, confidence))
    results = checked(pi)
    assert differing(results) == {"phase gain"}
    assert results["phase gain"].measured == pytest.approx(
        -factor * pi.module.true_gain / 2, rel=0.2
    )
    assert results["phase grid"].outcome == "unknown"


def test_a_grid_that_does_not_flip_with_the_picture_is_named():
    pi = make_pi()
    unflipped = lambda grid: grid[:, :: 1 if pi.sensor.controls[HFLIP].value else -1]  # noqa: E731
    alter_phase(pi, lambda *grids: map(unflipped, grids))
    results = checked(pi, upside_down=True)
    assert differing(results) == {"phase grid"}
    assert results["phase grid"].what.startswith("mirrored left to right against")


def test_mirrored_isp_regions_are_named(monkeypatch):
    contrast = libcamera.isp_contrast
    monkeypatch.setattr(libcamera, "isp_contrast", lambda *args: contrast(*args)[::-1])
    assert "mirrored top to bottom" in checked(make_pi(), "picamera2")["ISP regions"].what


@pytest.mark.parametrize(("latency", "differs"), [(1.5, False), (4, True)])
def test_latency_is_measured_to_a_fraction_of_a_frame(latency, differs):
    pi = make_pi(flat=True)
    pi.module.latency_frames = latency
    result = checked(pi)["latency"]
    assert result.measured == pytest.approx(latency, abs=0.25)
    assert ("path_latency_frames.v4l2 = 4" in (result.advice or "")) == differs


def test_a_stuck_lens_is_named():
    pi = make_pi(flat=True)
    pi.chip.drive = lambda code: None
    assert "does not sharpen" in checked(pi)["lens"].what
