"""The page, in headless Chromium."""

import os
import re
import shutil

import pytest

QUIET = """disable-gpu disable-quic no-first-run disable-background-networking
disable-component-update disable-sync"""
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = [f"--{flag}" for flag in QUIET.split()]
        yield playwright.chromium.launch(executable_path=path, args=flags, timeout=PATIENCE_MS)


@pytest.fixture
def visit(browser):
    """Open the simulator's page. It must raise no error, and ask nothing of another server."""
    problems, pages = [], []

    def open_page(live, **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", problems.append)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda r: r.url.startswith(live.url) or problems.append(r.url))
        page.goto(live.listener.url)
        page.wait_for_selector("#state[data-state=focused]")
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


def test_a_click_on_the_far_hedge_moves_the_focus_there(visit, serving, tmp_path):
    with serving(tmp_path, period_s=0.06) as live:
        page = visit(live)
        live.focused_at(5)
        page.mouse.click(*spot(page, 0.1, 0.3))
        live.focused_at(0.5)
        assert abs(live.session.source.scene.module.true_focus - 0.5) < 0.3
        shows(page, "#reading", r"^0\.[3-7]\d D")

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
        page = visit(live, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
        page.touchscreen.tap(*spot(page, 0.9, 0.5))
        live.focused_at(0.5)
        page.tap("#record")
        shows(page, "#record", "Stop")
        page.tap("#record")
        page.tap("#capture")
        for kind, start in ("Recording", b"\x89MCAP"), ("Picture", b"\xff\xd8"):
            with page.expect_download() as download:
                page.locator("#files a", has_text=kind).tap()
            assert download.value.path().read_bytes().startswith(start)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.close()
