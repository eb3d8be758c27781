import json
import shutil
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore.io.pictures import list_pages, read_picture
from afcore.io.recording import Recording
from afcore.replay import Replay
from aftools.live import steering

CARD, HEDGE = np.s_[100:220, 160:400], np.s_[:, :120]


def picture(live, **query):
    content = live.http.get("/api/picture.jpg", params=query).content
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR).astype(int)


def detail(grey):
    return np.mean(np.diff(grey.astype(float)) ** 2)


def test_focus_answers_with_its_verdict_and_overlays_follow(live):
    for point, position, sharp, blurred in (
        ([0.1, 0.5], 0.5, HEDGE, CARD),
        ([0.4, 0.5], 5, CARD, HEDGE),
    ):
        status = live.post("focus", point=point)
        assert (status["state"], status["lens_position"]) == (
            "focused",
            pytest.approx(position, abs=0.2),
        )
        live.pass_frames(4)
        blue, _, red = picture(live, peaking=1).transpose(2, 0, 1)
        marked = red - blue > 40
        assert marked[sharp].mean() > max(0.02, 10 * marked[blurred].mean())
        defocus = np.array(live.http.get("/api/phase").json()["defocus"], float)
        assert np.nanmedian(defocus[3:5, 4:10]) == pytest.approx(5 - position, rel=0.3, abs=0.2)
        assert np.nanmedian(defocus[:, :3]) == pytest.approx(0.5 - position, rel=0.3, abs=0.2)
    assert np.ptp(picture(live), axis=2).max() == 0


def test_peaking_marks_no_noise(live):
    live.post("scene", light=5)
    live.post("settings", position=12)
    live.pass_frames(5)
    blue, _, red = picture(live, peaking=1).transpose(2, 0, 1)
    assert (red - blue > 40).mean() < 0.01


def test_the_scene_moves_and_dims(live):
    live.focused_at(5)
    bright = picture(live).mean()
    assert live.post("scene", distance_m=0.5, light=30)["scene"] == {"distance_m": 0.5, "light": 30}
    live.focused_at(2)
    assert picture(live).mean() < 0.8 * bright


def test_settings(live):
    status = live.post("settings", position=8)
    assert (status["mode"], status["lens_position"]) == ("manual", 8)
    status = live.post("settings", range=[1, 3], strategy="cdaf")
    assert (status["range"], status["strategy"], status["lens_position"]) == ([1, 3], "cdaf", 3)
    assert live.post("settings", range=None, estimator="mobilenet", strategy="pdaf")["range"] == [
        0,
        12,
    ]
    status = live.post("focus")
    assert (status["mode"], status["state"], status["estimator"]) == (
        "auto",
        "focused",
        "mobilenet",
    )
    assert type(live.session.source.controller.estimator).__name__ == "MobileNetDefocus"


def test_widening_the_range_leaves_a_manual_lens_where_it_is(live):
    live.post("settings", position=8)
    assert live.post("settings", range=[1, 3])["lens_position"] == 3
    live.post("settings", range=None)
    live.pass_frames(3)
    assert live.session.status["lens_position"] == 3


def test_the_posterior_is_on_the_subject_and_says_what_leads(live):
    for strategy, evidence in ("hybrid", "phase"), ("cdaf", "contrast"):
        live.post("settings", strategy=strategy, mode="auto")
        assert live.post("focus")["evidence"] == evidence
        found = live.http.get("/api/posterior").json()
        near_the_card = np.abs(np.array(found["edges"][1:]) - 5) < 0.6
        assert np.array(found["probabilities"])[near_the_card].sum() > 0.95
    live.post("settings", position=2)
    assert live.http.get("/api/posterior").json()["probabilities"] is None


def test_history_has_contrast_in_manual_mode_too(live):
    contrasts = []
    for position in (9, 5):
        live.post("settings", position=position)
        live.pass_frames(6)
        history = live.http.get("/api/history").json()
        assert history["lens"][-1] == position
        contrasts.append(history["contrast"][-1])
    assert contrasts[1] > 5 * contrasts[0]
    live.pass_frames(1)
    later = live.http.get("/api/history", params={"after": history["number"][-1]}).json()
    assert later["number"][0] == history["number"][-1] + 1


def test_captures_are_sharp_and_named_apart_and_focus_goes_on(live):
    taken = [live.post("capture") for _ in range(2)]
    files = [one["files"][0] for one in taken]
    assert taken[0]["state"] == "focused"
    assert [file["name"] for file in live.http.get("/api/files").json()["files"]] == [
        file["name"] for file in files[::-1]
    ]
    path = live.session.folder.path / files[0]["name"]
    assert live.http.get(files[0]["url"]).content == path.read_bytes()
    assert list_pages(path)[0].lens_position == pytest.approx(5, abs=0.2)
    assert live.focused_at(5)["mode"] == "continuous"


def test_a_bracket_fuses_both_depths_and_puts_the_lens_back(live):
    live.post("settings", position=3)
    taken = live.post("bracket", range=[0.5, 5], step=0.75)
    assert len(taken["files"]) == 7
    fused, far, near = (
        read_picture(live.session.folder.path / file["name"], grey=True)
        for file in (taken["fused"], taken["files"][0], taken["files"][-1])
    )
    assert detail(fused[CARD]) > 5 * detail(far[CARD])
    assert detail(fused[HEDGE]) > 5 * detail(near[HEDGE])
    assert live.http.get(taken["fused"]["url"]).status_code == 200
    assert (live.session.status["mode"], live.session.status["lens_position"]) == ("manual", 3)


def test_too_large_a_bracket_is_refused_with_focus_kept(live):
    live.post("settings", mode="auto")
    assert live.post("focus")["state"] == "focused"
    response = live.http.post("/api/bracket", json={"range": [0, 12], "step": 0.01})
    assert (response.status_code, live.session.status["state"]) == (400, "focused")
    assert response.json()["error"].endswith("widen the step")


def test_a_bracket_of_the_subject_measures_its_depth(live):
    positions = [file["lens_position"] for file in live.post("bracket")["files"]]
    assert 4.4 < min(positions) <= max(positions) < 5.6


def test_nothing_steers_during_a_capture(live, monkeypatch):
    from aftools.boards import capturing

    writing, go_on = threading.Event(), threading.Event()

    def fail_slowly(*args, **kwargs):
        writing.set()
        go_on.wait(60)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(capturing, "write_picture", fail_slowly)
    answers = []
    capture = threading.Thread(target=lambda: answers.append(live.http.post("/api/capture")))
    capture.start()
    assert writing.wait(60)
    refusals = [live.http.post(f"/api/{name}").status_code for name in ("focus", "capture")]
    go_on.set()
    capture.join()
    assert refusals == [409, 409]
    assert (answers[0].status_code, "No space" in answers[0].text) == (503, True)
    assert live.focused_at(5)["mode"] == "continuous"


def test_a_recording_of_steering_replays_exactly(live):
    name = live.post("record", on=True)["name"]
    live.post("focus", point=[0.1, 0.5])
    live.post("capture")
    assert live.http.post("/api/settings", json={"estimator": "cascade"}).status_code == 409
    assert live.http.post("/api/record", json={"on": True}).status_code == 409
    assert live.http.get(f"/files/{name}").status_code == 409
    done = live.post("record", on=False)
    assert len(live.http.get(done["url"]).content) == done["bytes"]
    recording = Recording(live.session.folder.path / name)
    comparison = Replay(recording).run()
    assert (comparison.exact, comparison.frames, recording.complete) == (True, done["frames"], True)


def test_a_recording_stops_before_the_disk_is_full(live, monkeypatch):
    live.post("record", on=True)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    status = live.until(lambda status: not status["recording"]["active"])
    assert "nearly full" in status["recording"]["problem"]


def test_a_recording_whose_folder_is_removed_says_so(live):
    live.post("record", on=True)
    shutil.rmtree(live.session.folder.path)
    status = live.until(lambda status: not status["recording"]["active"])
    assert "folder was removed" in status["recording"]["problem"]
    assert live.http.get(live.post("capture")["files"][0]["url"]).status_code == 200


@pytest.mark.parametrize(
    ("name", "body", "code", "words"),
    [
        ("settings", "{", 400, "not JSON"),
        ("settings", b"\xff\xfe\xfd", 400, "not JSON"),
        ("settings", "[" * 4000, 400, "not JSON"),
        ("settings", "[1]", 400, "JSON object"),
        ("settings", " " * 5000, 413, "4096 bytes"),
        ("settings", {"zoom": 2}, 400, "unknown field 'zoom'"),
        ("settings", {"mode": "fast"}, 400, "auto, continuous, manual"),
        ("settings", {"mode": "manual", "position": 13}, 400, "from 0 to 12"),
        ("settings", {"mode": "auto", "position": 3}, 400, "manual mode"),
        ("settings", '{"position": NaN}', 400, "finite"),
        ("settings", {"strategy": "cdaf", "range": [5, 2]}, 400, "low to high"),
        ("settings", {"range": [0, 40]}, 400, "from 0 to 12"),
        ("settings", {"window": "0011"}, 400, "x, y, width, height"),
        ("settings", {"window": [0.9, 0, 0.5, 1]}, 400, "leaves the frame"),
        ("settings", {"estimator": "model.onnx"}, 400, "ancc, mobilenet, cascade"),
        ("settings", {"track": 1}, 400, "true or false"),
        ("focus", {"point": [2, 0]}, 400, "from 0 to 1"),
        ("focus", {"point": [0, 0], "window": None}, 400, "not both"),
        ("scene", {"light": 10, "distance_m": 0}, 400, "distance_m must be from"),
        ("bracket", {"range": [3]}, 400, "two numbers"),
        ("record", {}, 400, "true or false"),
        ("record", {"on": False}, 409, "nothing is being recorded"),
        ("playback", {"frame": 1}, 409, "only a recording"),
        ("settings?seen=1000", {"mode": "manual"}, 409, "too long to arrive"),
        ("status", {}, 405, "Not Allowed"),
        ("zoom", {}, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests_say_why_and_change_nothing(shared, name, body, code, words):
    before = shared.session.status
    content = json.dumps(body) if isinstance(body, dict) else body
    response = shared.http.post(f"/api/{name}", content=content)
    assert (response.status_code, words in response.json()["error"]) == (code, True), response.text
    shared.pass_frames(2)
    for key in ("mode", "strategy", "range", "window", "scene"):
        assert shared.session.status[key] == before[key]


@pytest.mark.parametrize("query", ["history?after=-1", "history?after=x", "picture.jpg?peaking=2"])
def test_bad_queries(shared, query):
    assert shared.http.get(f"/api/{query}").status_code == 400


def test_no_value_breaks_the_server(live):
    scalars = (
        st.none()
        | st.booleans()
        | st.floats()
        | st.floats(0, 1)
        | st.integers()
        | st.text(max_size=4)
    )
    values = scalars | st.lists(scalars | st.just(10**400), max_size=5) | st.just({"a": 1, "b": 2})

    @given(st.dictionaries(st.sampled_from(steering.SETTINGS), values, max_size=2), values)
    def check(settings, point):
        for name, body in ("settings", settings), ("focus", {"point": point}):
            assert live.http.post(f"/api/{name}", content=json.dumps(body)).status_code in (
                200,
                400,
            )

    check()
    assert live.post("focus", window=[0.5, 0.5, 1e-9, 1e-9])["state"] in ("focused", "failed")
