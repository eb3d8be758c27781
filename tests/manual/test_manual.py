import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# The assist's own tests run its page, on pictures of its pattern.
WALKED = [page for page in PAGES if "```" in page.read_text("utf-8") and page.stem != "assist"]
WALKED.append(ROOT / "tests/fixtures/manual-0.2.md")
EXTRAS = {
    "codesign": ["torch", "optiland"],
    "deblurring-video": ["torch", "onnx"],
    "detection": ["torch", "optiland"],
    "lenses": ["torch", "onnx", "optiland"],
    "models": ["torch", "onnx"],
}


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", WALKED, ids=lambda p: p.stem)
def test_every_example_runs(page, data, tmp_path, monkeypatch):
    for module in EXTRAS.get(page.stem, ()):
        pytest.importorskip(module)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("AFCORE_DATA", str(data.resolve()))
    command = [sys.executable, Path(__file__).with_name("walk.py"), page, data.resolve()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_scripts_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in anchors, f"{target}#{anchor}"
    for script in re.findall(r"\btools/[\w/]+\.(?:py|toml)", read(page)):
        assert (ROOT / script).exists(), script
    assert not re.search(r"\n\n {4,}(afcore|python) ", read(page)), "fence it, so that it is run"
