"""The page, in headless Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

QUIET = """disable-gpu disable-quic no-first-run disable-background-networking
disable-component-update disable-sync"""
PATIENCE_MS = 120_000
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in QUIET.split()]
        yield playwright.chromium.launch(executable_path=path, args=flags, timeout=PATIENCE_MS)


@pytest.fixture
def visit(browser, monkeypatch):
    """Open a server's page. It must raise no error, and ask nothing of another server."""
    pytest.importorskip("starlette")
    monkeypatch.setattr("aftools.live.messages.PATIENCE_S", PATIENCE_MS / 1e3)
    problems, pages = [], []

    def open_page(live, state="focused", may_fail=False, **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", problems.append)
        if not may_fail:  # the browser logs each failed request
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.url.startswith(live.url) or problems.append(r.url))
        page.goto(live.listener.url)
        shows(page, "#state", state)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def shows(page, selector, pattern):
    page.locator(selector, has_text=re.compile(pattern)).first.wait_for()


def spot(page, x, y):
    box = page.locator("#picture").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


@contextmanager
def process_serving(folder, port=0):
    """The command itself, on the simulator."""
    command = [sys.executable, "-m", "aftools", "serve", "--camera", "sim", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Open"))
            url, port = re.search(r"http://127\.0\.0\.1:(\d+)", line).group(0, 1)
            listener = SimpleNamespace(url=url, port=port)
            yield SimpleNamespace(url=url, listener=listener, process=process)
        finally:
            process.kill()


def posts_of(page):
    posts = []
    page.on("request", lambda r: r.method == "POST" and posts.append(r.url.split("/")[-1]))
    return posts


def test_a_click_on_the_far_hedge_moves_the_focus_there(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.06) as live:
        page = visit(live)
        live.focused_at(5)
        page.mouse.click(*spot(page, 0.1, 0.3))
        live.focused_at(0.5)
        assert abs(live.session.source.scene.module.true_focus - 0.5) < 0.3
        shows(page, "#reading", r"^0\.[3-7]\d D")
        shows(page, "#evidence", "phase leads")

        page.mouse.move(*spot(page, 0.6, 0.7))
        page.mouse.down()
        page.mouse.move(*spot(page, 0.3, 0.3))
        page.mouse.up()
        assert live.focused_at(5)["window"] == pytest.approx((0.3, 0.3, 0.3, 0.4), abs=0.01)

        with page.expect_response(re.compile(r"picture\.jpg\?peaking=1")):
            page.check("#peaking")
        page.check("#phase")
        for kind in ("sharp", "farther"):
            page.wait_for_selector(f"#tiles .{kind}")
        page.uncheck("#phase")
        page.locator("#distance_m").fill("-0.4")
        live.focused_at(2.5)
        page.select_option("#strategy", "cdaf")
        page.locator("#near").fill("9")
        live.until(lambda status: (status["strategy"], status["range"]) == ("cdaf", (0, 9)))
        page.locator("#position").fill("7")
        page.wait_for_selector("[name=mode][value=manual]:checked")
        shows(page, "#position-text", "7.00 D")
        page.close()


def test_a_phone_with_a_token_taps_records_and_downloads(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.06, token="a-token") as live:
        page = visit(live, **PHONE)
        page.touchscreen.tap(*spot(page, 0.9, 0.5))
        live.focused_at(0.5)
        page.tap("#record")
        shows(page, "#record", "Stop")
        page.wait_for_timeout(1000)  # or it would be a double tap
        page.tap("#record")
        page.tap("#capture")
        for kind, start in ("Recording", b"\x89MCAP"), ("Picture", b"\xff\xd8"):
            with page.expect_download() as download:
                page.locator("#files a", has_text=kind).tap()
            assert download.value.path().read_bytes().startswith(start)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.close()


@pytest.mark.slow
def test_a_stopped_server_is_offline_and_a_restart_lists_its_recording(visit, tmp_path):
    with process_serving(tmp_path) as live:
        page = visit(live, may_fail=True)
        window = page.request.get(f"{live.url}/api/status").json()["window"]
        live.process.send_signal(signal.SIGSTOP)
        page.mouse.click(*spot(page, 0.1, 0.3))
        shows(page, "#state", "offline")
        shows(page, "#toast", "does not answer")
        assert page.text_content("#timing") == ""
        page.mouse.click(*spot(page, 0.9, 0.3))
        page.wait_for_timeout(200)
        live.process.send_signal(signal.SIGCONT)
        shows(page, "#state", "focused")
        name = page.request.post(f"{live.url}/api/record", data={"on": True}).json()["name"]
        assert page.request.get(f"{live.url}/api/status").json()["window"] == window

        live.process.terminate()
        live.process.communicate()
    with process_serving(tmp_path, live.listener.port):
        page.wait_for_selector(f"#files a[href$='{name}']")
        page.close()


def test_a_double_click_acts_once_and_a_lost_folder_is_named(visit, serving, tmp_path):
    with serving(tmp_path / "captures", period_s=0.06) as live:
        live.post("settings", range=[4.5, 5.5])
        page = visit(live)
        posts = posts_of(page)
        for button, listed in ("#capture", "^Picture"), ("#bracket", "^Fused"):
            page.dblclick(button, delay=100)
            shows(page, "#files a", listed)
        page.dblclick("#record", delay=100)
        shows(page, "#record", "Stop")
        assert [post.split("?")[0] for post in posts] == ["capture", "bracket", "record"]
        shutil.rmtree(tmp_path / "captures")
        shows(page, "#toast", "folder was removed")
        page.locator("#files a").first.wait_for(state="detached")
        page.close()


def test_the_keyboard_places_the_window_and_keeps_its_focus(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.06) as live:
        live.post("focus", window=[0.3, 0.4, 0.1, 0.2])
        page = visit(live)
        for key in ["Tab"] * 4 + ["ArrowLeft"] * 9 + ["Shift+ArrowDown", "Enter"]:
            page.keyboard.press(key)
        assert live.focused_at(0.5)["window"] == pytest.approx((0, 0.38, 0.1, 0.24))

        page.focus("#capture")
        page.keyboard.press("Enter")
        shows(page, "#files a", "Picture")
        assert page.evaluate("document.activeElement.id") == "capture"
        for name in "Subject distance", "Light", "Far limit", "Near limit", "Manual position":
            assert page.get_by_role("slider", name=name, exact=True).get_attribute("aria-valuetext")

        page.locator("#position").fill("8")
        shows(page, "#position-text", "8.00 D")
        for near in 3, 12:
            page.locator("#near").fill(str(near))
            live.until(lambda status, near=near: status["range"][1] == near)
        live.pass_frames(2)
        assert live.session.status["lens_position"] == 3
        page.close()


def test_a_phone_shows_a_whole_failure_and_scrolls_by_the_picture(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.06) as live:
        live.post("settings", range=[0, 2], mode="auto")
        live.post("focus")
        page = visit(live, "failed", **PHONE)
        shows(page, "#reading", "nearer than the near limit")
        assert page.locator("#reading").evaluate("e => e.scrollWidth <= e.clientWidth")
        posts, (x, y) = posts_of(page), spot(page, 0.1, 0.9)
        touch = page.context.new_cdp_session(page)
        for kind, rise in [("Start", 0), *(("Move", 15 * n) for n in range(1, 9)), ("End", None)]:
            points = [] if rise is None else [{"x": x, "y": y - rise}]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_function("() => scrollY > 0")
        assert not posts
        page.close()


def test_a_pis_phase_grid_shows_sharp_tiles(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.06, emulate="pi5") as live:
        page = visit(live)
        page.check("#phase")
        for kind in "sharp", "nearer", "farther":
            page.wait_for_selector(f"#tiles .{kind}")
        page.close()


def test_a_stack_names_its_slice_its_distance_and_its_damage(visit, serving, tmp_path, stack):
    with serving(tmp_path / "captures", path=stack, period_s=0.03) as live:
        page = visit(live)
        page.mouse.click(*spot(page, 0.8, 0.5))
        shows(page, "#reading", r"^9\.png \(10 of 13\) · 3\.25 D · 31 cm")
        shows(page, "#near-text", "25 cm")
        (stack / "0.png").write_bytes((stack / "0.png").read_bytes()[:2000])
        page.locator("#position").fill("0")
        shows(page, "#warnings", r"0\.png.* truncated")
        shows(page, "#reading", r"^1\.png")
        page.close()


def test_a_cut_recording_has_a_timeline_and_a_way_back(visit, serving, tmp_path, record):
    path = record("manual", 80)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with serving(tmp_path / "captures", path=path, period_s=0.03) as live:
        page, recorded = visit(live, "idle"), live.session.status["window"]
        shows(page, "#warnings", r"run\.mcap is cut off")
        page.mouse.click(*spot(page, 0.3, 0.3))
        shows(page, "#reading", r"cannot follow this search · phase defocus \d")
        page.get_by_role("slider", name="Frame").fill("50")
        shows(page, "#play", "Play")
        shows(page, "#frame-text", r"^50 of \d\d$")
        shows(page, "#state", "open loop")
        page.click("#as-recorded")
        shows(page, "#state", "idle")
        status = live.session.status
        assert (status["window"], status["playback"]["playing"]) == (recorded, True)
        page.close()


def test_a_tracked_window_is_drawn_where_its_subject_goes(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.03) as live:
        module = live.session.source.scene.module
        live.post("focus", window=[0.26, 0.3, 0.24, 0.4])
        page = visit(live)
        page.check("#track")
        shows(page, "#windows div", "following")
        (hedge, card), began_s = module.scene.layers, module.clock.monotonic()
        card = replace(card, shift_px=lambda time_s: (np.clip(60 * (time_s - began_s), 0, 84), 0))
        module.scene = replace(module.scene, layers=(hedge, card))
        live.pass_frames(60)
        assert live.session.status["window"][0] == pytest.approx(0.26 + 84 / 560, abs=0.02)
        page.wait_for_function(
            "() => parseFloat(document.querySelector('#windows div').style.left) > 39"
        )
        page.close()
