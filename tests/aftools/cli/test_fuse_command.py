import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from afcore import InputError
from afcore.io.picture_metadata import Metadata, read_metadata
from afcore.io.pictures import list_pages, read_picture, write_picture
from afsim import Layer, ModuleSpec, Scene, SimulatedModule, textures
from afsim.emulators.raspberry_pi import RaspberryPi
from afsim.focal_stacks import random_surfaces, render_stack
from aftools.boards import emulated
from aftools.cli.application import app
from trials.costs import cost_of


@pytest.fixture(scope="module")
def frames():
    return render_stack(random_surfaces(1001), 4, 10, breathing=0.04, noise=1).frames


@pytest.fixture
def afcore(monkeypatch, tmp_path, frames):
    """Run a command in this process, beside a folder `in` of four frames."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for number, frame in enumerate(frames):
        write_picture(f"in/{number}.png", frame)
    return lambda words: CliRunner().invoke(app, words.split(), catch_exceptions=False)


def test_a_folder_and_its_files_give_the_same_picture_and_a_report(afcore):
    assert "aligned to 3.png" in afcore("fuse in -o a.png").stdout
    words = "fuse in/2.png in/0.png in/3.png in/1.png -o b.tif --depth d.tif --json"
    summary = json.loads(afcore(words).stdout)
    assert np.array_equal(read_picture("a.png"), read_picture("b.tif"))
    assert read_picture("d.tif").shape == read_picture("b.tif").shape
    assert [frame["file"] for frame in summary["frames"]] == [f"{n}.png" for n in range(4)]
    assert summary["frames"][0]["matrix"][0][0] == pytest.approx(1 / 1.04, abs=0.003)


def test_options_reach_the_fusion(afcore):
    assert "no frame was moved" in afcore("fuse in -o a.png --no-align").stdout
    summary = json.loads(afcore("fuse in -o a.png --reference 0.PNG --crop --json").stdout)
    assert summary["reference"] == "0.png" and summary["size"][0] < 312
    pictures = set()
    for method in ("select", "pyramid", "network"):
        assert afcore(f"fuse in -o b.png -q --method {method}").stdout == ""
        pictures.add(read_picture("b.png").tobytes())
    assert len(pictures) == 3


def test_either_of_a_pair_named_by_side_can_be_the_reference(afcore, frames):
    for side, frame in (("left", frames[0]), ("right", frames[3])):
        write_picture(f"{side}.png", frame, metadata=Metadata({0x13B: side}))
    summary = afcore("fuse left.png right.png -o a.png --reference right.png --json").stdout
    assert json.loads(summary)["reference"] == "right.png"
    assert read_metadata(list_pages("a.png")[0]).tags[0x13B] == "right"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_frames_at_one_lens_position_give_a_flat_depth_map(afcore, tmp_path):
    (tmp_path / "in" / "positions.csv").write_text("lens_position\n2\n2\n2\n2\n")
    afcore("fuse in -o a.png --depth d.png")
    assert not read_picture("d.png").any()


def test_an_earlier_result_in_the_folder_is_named_and_replaced(afcore, tmp_path):
    afcore("fuse in -o in/sharp.png")
    first = read_picture("in/sharp.png")
    assert "left out sharp.png" in afcore("fuse in -o in/sharp.png").output
    assert np.array_equal(read_picture("in/sharp.png"), first)
    assert len(list(tmp_path.glob("in/*"))) == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in -o in/1.png", "will not write over the input"),
        ("in -o a.png --depth in/1.png", "will not write over the input"),
        ("in -o a.png --depth a.png", "different names"),
        ("in -o a.gif", "name it"),
        ("in -o nowhere/a.png", "folder does not exist"),
        ("in/0.png -o a.png", "not 1"),
        ("in -o a.png --reference x.png", "not one of the frames"),
        ("in -o a.png --align maybe", "auto, always, never"),
        ("in -o a.png --model in/0.png", "not an ONNX model"),
    ],
)
def test_bad_requests_are_refused_with_nothing_written(afcore, tmp_path, words, message):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(InputError, match=message):
        afcore(f"fuse {words}")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_truncated_or_deeper_frame_is_named(afcore, tmp_path, frames):
    write_picture("in/4.jpg", np.dstack([frames[0]] * 3))
    shutil.copy("in/4.jpg", "in/5.jpg")
    os.truncate("in/5.jpg", 3000)
    with pytest.raises(InputError, match=r"5\.jpg.*truncated"):
        afcore("fuse in/4.jpg in/5.jpg -o a.png")
    write_picture("in/6.png", frames[0].astype(np.uint16))
    with pytest.raises(InputError, match=r"6\.png is 320x256 uint16, but 0\.png"):
        afcore("fuse in/0.png in/6.png -o a.png")


def test_a_terminal_shows_progress_and_nothing_heavy_is_loaded(afcore):
    screen, terminal = pty.openpty()
    script = "import sys, atexit, aftools.cli as c; atexit.register(lambda: print(*sys.modules))"
    command = [sys.executable, "-c", f"{script}; c.main()", "fuse", "in", "-o", "a.png"]
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    shown = b""
    with subprocess.Popen(command, **options) as process, os.fdopen(screen, "rb", 0) as reader:
        os.close(terminal)
        with suppress(OSError):  # how a terminal ends
            while chunk := reader.read(4096):
                shown += chunk
        modules = set(process.stdout.read().decode().split())
    assert b"blending" in shown and b"4/4" in shown
    assert "cv2" in modules and not modules & {"numba", "scipy", "onnxruntime", "matplotlib"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
@pytest.mark.parametrize("method", ["select", "network", "pyramid"])
def test_twelve_megapixels_fit_in_400_mb(tmp_path, frames, method):
    for number, frame in enumerate(frames):
        write_picture(tmp_path / f"{number}.jpg", cv2.resize(np.dstack([frame] * 3), (4000, 3000)))
    command = [sys.executable, "-m", "aftools", "fuse", ".", "-o", "out.jpg", "--depth", "d.png"]
    assert 100 < cost_of([*command, "--method", method], tmp_path).peak_mb < 400


@pytest.fixture
def board(monkeypatch):
    shape = (144, 256)
    lean = np.linspace(-1.5, 1.5, shape[1]) * np.ones((shape[0], 1))
    scene = Scene((Layer(textures.dead_leaves(1, shape), 6.0, relief=lean),))
    host = RaspberryPi(SimulatedModule(scene, ModuleSpec(shape=shape)))
    monkeypatch.setattr(emulated, "emulated_host", lambda board: host)


def test_capture_fuses_its_stack(afcore, board):
    words = "capture --stack --fuse -o photo.png --window 0,0,1,1 --emulate pi5 --json"
    summary = json.loads(afcore(words).stdout)

    def least_detail(path):
        detail = np.abs(cv2.Laplacian(cv2.blur(read_picture(path, grey=True), (3, 3)), cv2.CV_32F))
        return min(part.mean() for part in np.array_split(detail, 4, axis=1))

    assert summary["fused"] == "photo.png" and len(summary["files"]) > 4
    best = max(least_detail(file["path"]) for file in summary["files"])
    assert least_detail("photo.png") > 1.1 * best


def test_capture_of_one_frame_is_its_own_fusion(afcore, board):
    afcore("capture --fuse --range 6,6.001 -o stack --emulate pi5")
    assert np.array_equal(read_picture("stack/fused.jpg"), read_picture("stack/frame_000.jpg"))


@pytest.mark.parametrize(
    "words", ["-o a.png --record in/../a.png", "--stack -o a.png --record a_001.png"]
)
def test_capture_never_writes_a_picture_over_its_recording(afcore, board, tmp_path, words):
    with pytest.raises(InputError, match="would replace the recording"):
        afcore(f"capture --emulate pi5 {words}")
    assert not list(tmp_path.glob("a*"))
