"""Under default settings, no command loses a file or takes its input for something else."""

import json
import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from afcore import AnccDefocus, CameraProfile, Frame, InputError
from afcore.imaging import DualPixelPair, fuse
from afcore.io.picture_metadata import Metadata
from afcore.io.pictures import read_picture, write_picture
from afcore.io.recording_writer import Entry, RecordingWriter
from afsim import CAMERA_MODULE_3, ModuleSpec, Scene, SimulatedModule, textures
from aftools.cli.application import app
from aftools.reports.html_report import HtmlReport

POSITIONS = np.linspace(1, 5, 9).tolist()
SUBJECT_M = 1 / 3


@pytest.fixture
def afcore(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    return lambda words: CliRunner().invoke(app, words.split(), catch_exceptions=False)


@pytest.fixture(scope="module")
def pairs():
    scene = Scene.flat(textures.dead_leaves(1), 1 / SUBJECT_M)
    module, views = SimulatedModule(scene, ModuleSpec(profile=CAMERA_MODULE_3)), []
    for position in POSITIONS:
        module.lens.move(position)
        frame = [module.camera.read() for _ in range(4)][-1]
        views.append((frame.left.copy(), frame.right.copy()))
    return views


@pytest.fixture
def sweep(afcore, pairs):
    Path("dp").mkdir()
    for number, (position, views) in enumerate(zip(POSITIONS, pairs, strict=True)):
        for side, view in zip("lr", views, strict=True):
            write_picture(f"dp/{number}_{side}.png", view, lens_position=position)


def planes(seed, sharp_at, peak):
    """A z-stack of 7 slices, and its sharp slice."""
    scene = np.float32(textures.dead_leaves(seed))[:96, :128]
    blurred = [cv2.GaussianBlur(scene, (0, 0), 0.6 + abs(z - sharp_at)) for z in range(7)]
    stack = (np.array(blurred) * peak / scene.max()).astype(np.uint16)
    return stack, stack[sharp_at]


def with_full_disk(words, most_bytes):
    def limit():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    command = [sys.executable, "-B", "-m", "aftools", *words.split()]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=600)


@pytest.mark.slow
def test_calibrations_never_replace_each_other_or_a_stranger(afcore, sweep):
    Path("notes.html").write_text("mine")
    for words in ("--serial A0042", "--serial A0043", "-o notes.toml"):
        afcore(f"calibrate dp {words}")
    serials = [CameraProfile.load(f"calibration{n}.toml").serial_number for n in ("", "-2")]
    assert (serials, Path("notes.html").read_text()) == (["A0042", "A0043"], "mine")
    assert "A0043" in Path("calibration-2.html").read_text() and Path("notes-2.html").exists()
    for words in ("dp --serial A0043 -o", "--rig sim -o", "dp --report"):
        with pytest.raises(InputError, match="calibration of unit A0042"):
            afcore(f"calibrate {words} calibration.toml")


@pytest.mark.parametrize(
    "words, cause",
    [
        ("fuse -o dp/0_l.png dp/1_l.png dp/2_l.png", "looks like one of the frames"),
        ("depth dp/1_l.png dp/1_r.png -o dp/2_l.png", "looks like one of the frames"),
        ("phase dp/1_l.png dp/1_r.png -o dp/2_l.png", "looks like one of the frames"),
        ("eval dp --csv x.out --html x.out", "two outputs"),
        ("assist depth dp/1_l.png dp/1_r.png -o d.tif", "will not write over d-valid.png"),
        ("calibrate dp --serial A\udcff1", "not valid UTF-8"),
        ("hil --rig sim --serial A\udcff1", "not valid UTF-8"),
    ],
)
def test_refusals_come_before_anything_is_written(afcore, sweep, words, cause):
    Path("d-valid.png").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    with pytest.raises(InputError, match=cause):
        afcore(words)
    assert {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()} == before


@pytest.mark.slow
def test_the_demo_numbers_its_default_picture(afcore):
    Path("afcore-demo.png").write_text("mine")
    assert json.loads(afcore("demo --json").stdout)["picture"] == "afcore-demo-2.png"
    assert Path("afcore-demo.png").read_text() == "mine"


@pytest.mark.slow
def test_a_bracket_stops_at_a_frame_that_another_has_just_written(afcore, monkeypatch):
    from aftools.boards import shooting

    def shoot_after_another(*arguments, shoot=shooting.shoot):
        Path("two").mkdir()
        Path("two/frame_000.jpg").write_text("theirs")
        return shoot(*arguments)

    monkeypatch.setattr(shooting, "shoot", shoot_after_another)
    with pytest.raises(InputError, match="will not write over"):
        afcore("capture --emulate webcam --range 3,6 -o two")
    assert [path.read_text() for path in Path("two").iterdir()] == ["theirs"]


@pytest.mark.slow
def test_ctrl_c_waits_for_the_rig_report(afcore, monkeypatch):
    def interrupted(self, render=HtmlReport.render):
        signal.raise_signal(signal.SIGINT)
        return render(self)

    monkeypatch.setattr(HtmlReport, "render", interrupted)
    assert afcore("hil --rig sim --test phase_polarity --html a.html").exit_code == 130
    assert "phase_polarity" in Path("a.html").read_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
def test_a_full_disk_fails_the_job_in_one_line(sweep):
    done = with_full_disk("run --camera sim --frames 30 --record a.mcap --json", 1 << 20)
    assert (done.returncode, json.loads(done.stdout)["state"]) == (1, "focused")
    assert "were left out" in done.stderr
    done = with_full_disk("eval dp --method gradient_energy --jobs 1", 8192)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


def test_the_recorder_does_not_grow():
    writer = RecordingWriter(Path(os.devnull), {})

    def held_after(frames):
        for _ in range(frames):
            writer.put(Entry({"frame": {"timestamp_ns": 1}}, [np.zeros(4)], None))
        while writer.backlog_bytes and not writer.error:
            os.sched_yield()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first = held_after(500)
        grown = held_after(500) - first
    finally:
        tracemalloc.stop()
        writer.close({})
    assert writer.written == 1000 and grown < 50 * 500


@pytest.mark.slow
@pytest.mark.parametrize(
    "title, value, refusal",
    [
        ("Distance (in)", lambda dioptres: 1000 / dioptres / 25.4, None),
        ("distance", lambda dioptres: 100 / dioptres, "no known unit"),
        ("lens_code", lambda dioptres: 445 + 32 * dioptres, "no known unit"),
        ("z_um", lambda dioptres: 22 * dioptres, "are in um"),
        ("lens_position", lambda dioptres: 445 + 32 * dioptres, "check the unit"),
    ],
)
def test_calibration_takes_only_dioptres(afcore, sweep, title, value, refusal):
    rows = [f"{number}_l.png,{value(at):.4f}" for number, at in enumerate(POSITIONS)]
    Path("dp/table.csv").write_text("\n".join([f"file,{title}", *rows]))
    words = "calibrate dp --profile camera-module-3 --json"
    if refusal:
        with pytest.raises(InputError, match=refusal):
            afcore(words)
    else:
        gain = json.loads(afcore(words).stdout)["measured"]["disparity_per_dioptre"]["value"]
        assert gain == pytest.approx(CAMERA_MODULE_3.disparity_per_dioptre, rel=0.1)


def test_folders_that_could_be_centimetres_are_refused(afcore, pairs):
    for name in ("50", "100", "200"):
        Path("flat", name).mkdir(parents=True)
        for side, view in zip("lr", pairs[0], strict=True):
            write_picture(f"flat/{name}/{side}.png", view)
    with pytest.raises(InputError, match="50mm or 50cm"):
        afcore("calibrate flat --focused-at 1m")


@pytest.mark.slow
def test_a_calibration_is_scaled_to_resized_views_and_refused_for_others(afcore, sweep, pairs):
    afcore("calibrate dp --profile camera-module-3 -o unit.toml")
    assert CameraProfile.load("unit.toml").picture_size == pairs[1][0].shape[::-1]
    words = f"depth l.png r.png -o d.tif --profile unit.toml --lens-position {POSITIONS[1]} --json"
    for side, view in zip("lr", pairs[1], strict=True):
        write_picture(f"{side}.png", cv2.resize(view, None, fx=2, fy=2, interpolation=2))
    assert json.loads(afcore(words).stdout)["metres"] == pytest.approx([SUBJECT_M] * 2, rel=0.08)
    for side, view in zip("lr", pairs[1], strict=True):
        write_picture(f"{side}.png", view[:, :150])
    with pytest.raises(InputError, match="another shape"):
        afcore(words)


def test_python_refuses_a_profile_of_another_size_until_it_is_scaled(pairs):
    rows, columns = pairs[1][0].shape
    profile = replace(CAMERA_MODULE_3, picture_size=(columns, rows))
    views = [cv2.resize(view, None, fx=2, fy=2, interpolation=2) for view in pairs[1]]
    frame = Frame(0, 0, POSITIONS[1], *views)
    for use in (
        lambda: DualPixelPair(*views, profile),
        lambda: AnccDefocus(profile).estimate(frame),
    ):
        with pytest.raises(InputError, match="for_shape"):
            use()
    found = AnccDefocus(profile.for_shape(views[0].shape)).estimate(frame)
    assert np.median(found.defocus) == pytest.approx(1 / SUBJECT_M - POSITIONS[1], rel=0.15)


@pytest.mark.slow
def test_a_processed_pair_keeps_its_tones_in_sixteen_bits(afcore, pairs):
    tagged = Metadata(icc_profile=imagecodecs.cms_profile("gray", gamma=2.2))
    pictures, told = [], []
    for kind, metadata in ((np.uint8, None), (np.uint16, tagged), (np.uint16, None)):
        for side, view in zip("lr", pairs[4], strict=True):
            toned = ((view - 64.0).clip(0) / 959) ** (1 / 2.2) * np.iinfo(kind).max
            write_picture(f"{side}.png", np.rint(toned).astype(kind), metadata=metadata)
        told.append("--gamma" in afcore("bokeh l.png r.png -o a.png").output)
        pictures.append(read_picture("a.png").astype(float))
    assert told == [False, False, True]
    assert all(np.abs(other - pictures[0]).mean() < 2 for other in pictures[1:])


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_each_channel_is_fused_with_its_calibration(afcore, name):
    (first, first_sharp), (second, second_sharp) = planes(1, 2, 3000), planes(2, 5, 600)
    options = {"imagej": True, "resolution": (4, 4)}
    header = {"axes": "ZCYX", "unit": "um", "spacing": 0.5}
    tifffile.imwrite("in.tif", np.stack([first, second], axis=1), metadata=header, **options)
    assert "d.tif: depth in um" in afcore(f"fuse in.tif -o {name} --depth d.tif").stdout
    with tifffile.TiffFile(name) as file:
        fused = file.asarray()
        if file.is_ome:
            assert 'PhysicalSizeX="0.25"' in file.ome_metadata
        else:
            assert (file.imagej_metadata["unit"], file.pages.first.resolution) == ("um", (4, 4))
        assert file.series[0].axes == "CYX"
    for channel, sharp in zip(fused, (first_sharp, second_sharp), strict=True):
        assert np.abs(channel - sharp.astype(float)).mean() < 0.02 * sharp.mean()
    assert np.median(tifffile.imread("d.tif")) == pytest.approx(2 * 0.5, abs=0.2)
    with pytest.raises(InputError, match="holds no channels"):
        afcore("fuse in.tif -o a.png")


def test_channels_share_one_alignment(tmp_path):
    stack, _ = planes(1, 3, 3000)
    drifting = np.array([np.roll(plane, 2 * z, axis=1) for z, plane in enumerate(stack)])
    lone_spot = np.zeros_like(drifting)
    lone_spot[6, 46:50, 72:76] = 1000  # too little to be aligned by itself
    both = np.stack([drifting, lone_spot], axis=1)
    tifffile.imwrite(tmp_path / "a.tif", both, imagej=True, metadata={"axes": "ZCYX"})
    spot = fuse(tmp_path / "a.tif", reference=0).picture[..., 1].sum(axis=0)
    assert np.average(np.arange(128), weights=spot) == pytest.approx(73.5 - 12, abs=1)


def test_transparent_borders_are_filled_and_a_matte_is_kept(afcore):
    Path("in").mkdir()
    for z, plane in enumerate(planes(1, 2, 100)[0]):
        frame = np.dstack([plane + 120] * 3 + [np.full_like(plane, 255)]).astype(np.uint8)
        frame[:, 128 - 3 * z :] = frame[:20] = 0
        write_picture(f"in/{z}.tif", frame)
    afcore("fuse in -o a.png")
    fused = read_picture("a.png", alpha=True)
    assert fused[24:].min() > 110 and not fused[:16, :, 3].any()
    assert "cannot keep the alpha" in afcore("fuse in -o a.jpg").output


@pytest.mark.skipif(sys.platform != "linux", reason="emulates V4L2")
def test_a_board_scales_a_calibration_to_its_own_views():
    from afdrivers import open_board
    from aftools.boards import emulated

    layout, profile = emulated.dual_pixel_settings()

    def opened(profile):
        host = emulated.emulated_host("dual-pixel")
        return open_board("auto", "auto", profile, layout=layout, host=host)

    with opened(profile) as board:
        rows, columns = board.camera.read().left.shape
    with opened(replace(profile, picture_size=(2 * columns, 2 * rows))) as board:
        assert board.profile.picture_size == (columns, rows)
        assert board.profile.disparity_per_dioptre == profile.disparity_per_dioptre / 2
