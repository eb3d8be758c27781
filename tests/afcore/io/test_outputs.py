import sys
from pathlib import Path

import numpy as np
import pytest

from afcore import CameraProfile, InputError
from afcore.io.atomic import atomic_path, scratch_path
from afcore.io.outputs import NewPath, check_outputs, unused_name
from afcore.io.pictures import write_picture


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, shape=(24, 32), **options):
    Path(name).parent.mkdir(exist_ok=True)
    write_picture(name, np.zeros(shape, np.uint8), **options)
    return Path(name)


def write(path, inputs=()):
    with atomic_path(path, inputs) as temporary:
        temporary.write_text("new")


@pytest.mark.parametrize(
    "names",
    [
        "IMG_1.png IMG_2.png IMG_3.png",
        "IMG_1.tif IMG_1.jpg IMG_2.jpg",
        "a.png a_(1).png a_(2).png a_(3).png",
        "far.png middle.png near.png",
        "DSC_1.png IMG_2.png IMG_3.png IMG_4.png",
        "1/frame.png 2/frame.png 3/frame.png",
        "1_l.png 2_l.png 2_r.png",
    ],
)
def test_a_forgotten_output_name_costs_no_frame(names):
    first, *rest = map(put, names.split())
    with pytest.raises(InputError, match="looks like one of the frames"):
        write(first, rest)


@pytest.mark.parametrize(
    "output, options, inputs",
    [
        ("sharp.png", {}, "1.png 2.png 3.png"),
        ("4.png", {"is_result": True}, "1.png 2.png 3.png"),
        ("sharp.png", {"is_result": True}, "far.png near.png"),
        ("logo.png", {"shape": (8, 8)}, "far.png near.png"),
        ("bokeh.png", {}, "left.png right.png"),
    ],
)
def test_a_named_output_beside_the_frames_is_replaced(output, options, inputs):
    write(put(output, **options), [*map(put, inputs.split())])
    assert Path(output).read_text() == "new"


def test_a_write_protected_file_stays_even_for_root():
    put("a.png").chmod(0o444)
    Path("link.png").symlink_to("a.png")
    for name in ("a.png", "link.png"):
        with pytest.raises(InputError, match="write-protected"):
            put(name)


def test_only_a_unit_replaces_its_own_calibration():
    CameraProfile(serial_number="A0042").save("unit.toml")
    for other in (CameraProfile(serial_number="A0043").save, CameraProfile().save, write):
        with pytest.raises(InputError, match="calibration of unit A0042"):
            other("unit.toml")
    CameraProfile(serial_number="A0042", latency_frames=3).save("unit.toml")
    assert CameraProfile.load("unit.toml").latency_frames == 3


@pytest.mark.parametrize("has_links", [True, False])
def test_a_name_of_our_own_choosing_never_replaces_even_in_a_race(monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    with pytest.raises(InputError, match="another job"), atomic_path(NewPath("a.txt")):
        write(NewPath("a.txt"))
    with pytest.raises(InputError, match="will not write over"):
        write(NewPath("a.txt"))
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("a.txt", "new")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_path_that_a_library_cannot_take_gets_a_clear_error():
    Path("caf\udce9").mkdir()
    with pytest.raises(InputError, match="valid UTF-8"):
        write_picture("caf\udce9/a.exr", np.zeros((8, 8), np.float32))


def test_an_unused_name_is_free_for_its_companions_too():
    Path("a.toml").touch()
    Path("a-2.html").touch()
    assert unused_name(Path("a.toml")) == Path("a-2.toml")
    assert unused_name(Path("a.toml"), ".html") == Path("a-3.toml")


@pytest.mark.parametrize("other", ["a.csv", "./x/../a.csv", "A.CSV", "link"])
def test_two_outputs_cannot_share_a_file(other):
    Path("x").mkdir()
    Path("link").symlink_to("a.csv")
    with pytest.raises(InputError, match="two outputs"):
        check_outputs(Path("a.csv"), None, Path(other))


def test_a_write_clears_leftovers_but_not_what_is_in_use():
    Path(".afcore-0123456789ab.png").touch()
    Path(".afcore-ba9876543210/scene").mkdir(parents=True)
    Path(".afcore-notes").touch()
    with scratch_path(Path()) as file, scratch_path(Path(), is_folder=True) as folder:
        write("a.txt")
        assert set(Path().iterdir()) == {file, folder, Path("a.txt"), Path(".afcore-notes")}
    assert len(list(Path().iterdir())) == 2
