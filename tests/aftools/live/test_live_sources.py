import cv2
import numpy as np
import pytest

from afcore import Autofocus
from afcore.control.loop import FocusLoop
from afcore.io.pictures import read_picture, write_picture
from afcore.io.recorder import Recorder
from afsim import ModuleSpec, Output, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.emulators.video_devices import Webcam
from aftools.boards import emulated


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


def test_a_click_on_a_stack_finds_the_slice_that_is_sharp_there(serving, tmp_path):
    sharp = np.clip(110 * textures.dead_leaves(shape=(200, 400)), 0, 255)
    (tmp_path / "stack").mkdir()
    for number in range(13):
        left, right = (
            cv2.GaussianBlur(sharp, (0, 0), 0.4 + 0.6 * abs(number - at)) for at in (3, 9)
        )
        grey = np.hstack([left[:, :200], right[:, 200:]]).astype(np.uint8)
        write_picture(tmp_path / f"stack/{number}.png", np.dstack([grey] * 3))
    with serving(tmp_path / "captures", path=tmp_path / "stack") as live:
        for x, number in (0.2, 3), (0.8, 9):
            status = live.post("focus", point=[x, 0.5])
            far, near = status["travel"]
            assert (status["state"], status["has_optics"]) == ("focused", False)
            assert round(12 * (status["lens_position"] - far) / (near - far)) == number
        taken = live.post("capture")["files"][0]
        assert read_picture(tmp_path / "captures" / taken["name"]).shape == (200, 400, 3)
        assert len(live.post("bracket", range=None)["files"]) == 13
