import cv2
import numpy as np
import pytest

from afcore import Autofocus, Frame, PhaseMap
from afcore.control.loop import FocusLoop
from afcore.io.pictures import read_picture
from afcore.io.recorder import Recorder
from afsim import CAMERA_MODULE_3, ModuleSpec, Output, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.video_devices import Webcam
from aftools.boards import emulated
from aftools.live.pictures import PhaseOverlay


def module_at(dioptres, **spec):
    return SimulatedModule(Scene.flat(textures.dead_leaves(), dioptres), ModuleSpec(**spec))


def picture(live):
    content = live.http.get("/api/picture.jpg").content
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize("camera", ["sensor", "picamera2"])
def test_a_pi_goes_on_focusing_and_exposing_after_a_capture(serving, tmp_path, monkeypatch, camera):
    module = module_at(6.0, shape=(144, 256))
    monkeypatch.setattr(emulated, "emulated_host", lambda board: RaspberryPi(module))
    with serving(tmp_path, camera=camera, emulate="pi5") as live:
        live.focused_at(6)
        shape = picture(live).shape
        assert live.http.get("/api/phase").json()["defocus"]
        assert live.http.post("/api/scene", json={"light": 5}).status_code == 409
        assert live.http.post("/api/settings", json={"estimator": "mobilenet"}).status_code == 409
        assert read_picture(tmp_path / live.post("capture")["files"][0]["name"]).ndim == 3
        module.scene = Scene.flat(textures.dead_leaves(), 3.0)
        live.focused_at(3)
        assert picture(live).shape == shape
        before = picture(live).mean()
        module.light /= 4
        live.pass_frames(40)
        assert picture(live).mean() > 0.8 * before


def test_a_webcam_has_no_phase(serving, tmp_path, monkeypatch):
    module = module_at(6.0, shape=(144, 256))
    monkeypatch.setattr(emulated, "emulated_host", lambda board: Webcam(module))
    with serving(tmp_path, emulate="webcam") as live:
        assert live.post("focus")["state"] == "focused"
        assert live.http.get("/api/phase").status_code == 409
        assert live.http.post("/api/settings", json={"strategy": "pdaf"}).status_code == 409
        assert live.post("capture")["files"]


@pytest.mark.parametrize("outputs", [Output.PAIR, Output.PHASE | Output.CONTRAST])
def test_a_recording_plays_round_and_takes_other_settings(serving, tmp_path, outputs):
    module = module_at(6.0, outputs=outputs)
    loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode="continuous"))
    with Recorder(tmp_path / "run.mcap", loop):
        recorded = [loop.step().decision.subject for _ in range(12)]
    with serving(tmp_path / "captures", path=tmp_path / "run.mcap") as live:
        live.pass_frames(24)
        assert live.http.get("/api/history").json()["subject"][:24] == 2 * recorded
        assert picture(live).size and live.http.get("/api/phase").json()["defocus"]
        assert live.post("capture")["files"]
        assert live.post("settings", strategy="cdaf", range=[1, 8])["strategy"] == "cdaf"
        live.pass_frames(24)
        assert (live.session.status["strategy"], live.session.status["range"]) == ("cdaf", (1, 8))
        for name, body in ("settings", {"position": 1}), ("bracket", {}), ("record", {"on": True}):
            assert live.http.post(f"/api/{name}", json=body).status_code == 409
        if outputs is Output.PAIR:
            live.post("settings", estimator="mobilenet")
            assert type(live.session.source.controller.estimator).__name__ == "MobileNetDefocus"


def test_a_click_on_a_stack_finds_the_slice_that_is_sharp_there(serving, tmp_path, stack):
    with serving(tmp_path / "captures", path=stack) as live:
        for x, number in (0.2, 3), (0.8, 9):
            status = live.post("focus", point=[x, 0.5])
            far, near = status["travel"]
            assert (status["state"], status["has_optics"]) == ("focused", False)
            assert round(12 * (status["lens_position"] - far) / (near - far)) == number
        taken = live.post("capture")["files"][0]
        assert read_picture(tmp_path / "captures" / taken["name"]).shape == (200, 400, 3)
        assert len(live.post("bracket", range=None)["files"]) == 13


def test_a_stack_narrowed_to_exclude_the_subject_fails(serving, tmp_path, stack):
    with serving(tmp_path / "captures", path=stack) as live:
        far, near = live.session.status["travel"]
        for first, last in (0, 5), (2, 7), (11, 12):
            live.post("settings", range=[far + (near - far) * n / 12 for n in (first, last)])
            assert live.post("focus", point=[0.8, 0.5])["state"] == "failed"


def test_a_damaged_slice_is_named_and_passed_over(serving, tmp_path, stack):
    with serving(tmp_path / "captures", path=stack) as live:
        far, near = live.post("settings", position=live.session.status["travel"][0])["travel"]
        live.pass_frames(4)
        (stack / "7.png").write_bytes((stack / "7.png").read_bytes()[:2000])
        live.post("settings", position=far + (near - far) * 7 / 12)
        status = live.until(lambda status: status["warnings"])
        assert "7.png" in status["warnings"][0] and status["slice"]["name"] == "6.png"
        assert picture(live).shape == (200, 400)
        status = live.post("focus", point=[0.8, 0.5])
        assert (status["state"], status["slice"]["name"]) == ("focused", "9.png")


@pytest.mark.parametrize("mode", ["auto", "manual", "continuous"])
def test_a_click_on_a_recording_searches_whatever_its_mode(serving, tmp_path, record, mode):
    path = record(mode, 20, {0: ("move_to", 5.0)} if mode == "manual" else {})
    with serving(tmp_path / "captures", path=path) as live:
        live.post("focus", point=[0.3, 0.3])
        status = live.post("playback", frame=15, playing=False)
        assert status["state"] == ("focused" if mode == "continuous" else "scanning")
        assert status["defocus"] == pytest.approx(6 - status["lens_position"], rel=0.35, abs=0.2)
        assert status["window"][1] == pytest.approx(0.22)
        assert not status["playback"]["as_recorded"]
        status = live.post("playback", as_recorded=True, frame=15)
        assert (status["mode"], status["window"][1] == pytest.approx(0.22)) == (mode, False)
        assert (status["subject"] is None) == (mode != "continuous")
        assert status["playback"]["as_recorded"] and not status["playback"]["open_loop"]


def test_a_recordings_counts_are_those_of_one_pass(serving, tmp_path, record):
    path = record("auto", 16, {3: ("trigger",), 15: ("trigger",)})
    with serving(tmp_path / "captures", path=path) as live:
        first = live.post("playback", frame=16, playing=False)
        live.pass_frames(3)
        assert live.session.status["playback"] == first["playback"]
        live.post("playback", playing=True)
        live.pass_frames(40)
        early = live.post("playback", frame=2, playing=False)
        assert (early["dropped"], early["frames_to_focus"]) == (0, None)
        again = live.post("playback", frame=16)
        for key in "dropped", "frames_to_focus":
            assert again[key] == first[key] > 0
        for body in {"frame": 17}, {"frame": 0}, {"frame": 1.5}, {"playing": 1}:
            assert live.http.post("/api/playback", json=body).status_code == 400


def test_a_lens_that_cannot_follow_is_no_failed_search(serving, tmp_path, record):
    with serving(tmp_path / "captures", path=record("manual", 60)) as live:
        live.post("focus")
        status = live.post("playback", frame=60, playing=False)
        assert (status["state"], status["failure"]) == ("idle", None)
        assert status["playback"]["open_loop"]
        for frame in 30, 60:  # by then the search would put the subject where the lens rests
            assert live.post("playback", frame=frame)["subject"] is None
            assert live.session.posterior["probabilities"] is None


def test_the_phase_of_a_noisy_grid_is_not_called_sharp():
    rng, profile = np.random.default_rng(0), CAMERA_MODULE_3

    def sigmas(noise_px):
        slope = np.linspace(-5, 5, 16) * np.ones((12, 1))
        first, second = (
            PhaseMap(slope + rng.normal(0, noise_px, slope.shape), np.full(slope.shape, 0.8))
            for _ in range(2)
        )
        return np.array(
            PhaseOverlay(profile).measure(Frame(0, 0, phase=second), None, first)["sigma"]
        )

    assert sigmas(0.03).min() < profile.focus_tolerance < sigmas(0.6).min()


def test_a_recordings_several_windows_show_and_give_way_to_a_click(serving, tmp_path, record):
    both = [[0.1, 0.2, 0.3, 0.6], [0.6, 0.2, 0.3, 0.6]]
    path = record("continuous", 12, {0: ("set_windows", both)})
    with serving(tmp_path / "captures", path=path) as live:
        assert live.post("playback", frame=5)["windows"] == both
        assert live.post("focus", point=[0.5, 0.5])["windows"] == []
        assert live.post("playback", as_recorded=True)["windows"] == both
