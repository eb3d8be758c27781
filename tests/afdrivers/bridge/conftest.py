"""The real plug-in and loader, built by the real command for a stand-in IPA."""

import os
import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

STAND_IN = Path(__file__).parent / "stand_in"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    if not (shutil.which("g++") or os.environ.get("CI")):
        pytest.skip("the bridge needs g++")
    from afdrivers.bridge import build_bridge

    root = tmp_path_factory.mktemp("libcamera")
    headers = root / "source/src/ipa/rpi/controller"
    headers.mkdir(parents=True)
    (root / "source/meson.build").write_text("project('libcamera', version : '0.8.0')")
    for name in ("af_algorithm.h", "af_status.h", "pdaf_data.h"):
        (headers / name).write_text(f'#include "{STAND_IN / "stand_in.h"}"\n')
    (root / "ipa").mkdir()
    compile_module = ["g++", "-std=c++20", "-fPIC", "-shared", STAND_IN / "ipa.cpp"]
    subprocess.run([*compile_module, "-o", root / "ipa/ipa_rpi_vc4.so"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        _point_at(patch, root)
        build_bridge(root / "source").require()
    return root


@pytest.fixture
def libcamera(built, monkeypatch, tmp_path):
    """The folder that has `source`, `ipa` and `bridge`."""
    _point_at(monkeypatch, built)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return built


@pytest.fixture
def own_libcamera(libcamera, monkeypatch, tmp_path):
    """A copy, for a test to change."""
    root = shutil.copytree(libcamera, tmp_path / "copy")
    manifest = root / "bridge/built-for.json"
    manifest.write_text(manifest.read_text().replace(str(libcamera), str(root)))
    _point_at(monkeypatch, root)
    return root


@pytest.fixture
def stand_in(libcamera):
    return SimpleNamespace(**runpy.run_path(str(STAND_IN / "camera.py")))


def _point_at(patch, root):
    patch.setenv("LIBCAMERA_IPA_MODULE_PATH", str(root / "ipa"))
    patch.setenv("AFCORE_BRIDGE_DIR", str(root / "bridge"))
