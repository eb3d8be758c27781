import json
import unicodedata

import numpy as np
import pytest
import tifffile

from afcore import InputError
from afcore.io.pictures import write_picture
from afcore.io.stack_reader import open_stack

NUMBERS = [1, 2, 10, 11]


def put(folder, name, value, shape=(24, 32), **options):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    write_picture(folder / name, np.full(shape, value, np.uint8), **options)


def values(stack):
    return [[int(view[0, 0]) for view in one.read(grey=True)] for one in stack.slices]


@pytest.fixture
def plain(tmp_path):
    for number in NUMBERS:
        put(tmp_path, f"é_{number}.png", number)
    return tmp_path


@pytest.mark.parametrize(
    "names",
    [
        ["1.png", "2.PNG", "10.tif", "11.npy"],
        ["IMG_01.png", "img_2.png", "Img_010.png", "IMG_11.png"],
        ["focus_0.25.png", "focus_0.5.png", "focus_1.png", "focus_10.png"],
        ["z_-10.png", "z_-2.png", "z_0.png", "z_2.png"],
        ["shot-1.png", "shot-2.png", "shot-10.png", "shot-11.png"],
        ["a.png", "a (1).png", "a (2).png", "a (10).png"],
        ["R001.png", "R002.png", "R010.png", "R011.png"],
        ["far.png", "further in.png", "middle.png", "near.png"],
        ["1/a.png", "2/a.png", "10/a.png", "11/a.png"],
    ],
)
def test_names_give_the_order(tmp_path, names):
    for number, name in zip(NUMBERS, names, strict=True):
        put(tmp_path, name, number)
    stack = open_stack(tmp_path)
    assert [one.name for one in stack.slices] == names
    assert (stack.positions, stack.positions_from, stack.notes) == ((0, 1, 2, 3), None, ())


def test_hidden_and_unrelated_files_change_nothing(plain):
    for name in ("._é_1.png", ".DS_Store", "Thumbs.db", "notes.txt", "log.csv", "settings.json"):
        (plain / name).write_bytes(b"\0\5\26\7 not a picture")
    (plain / "camera.json").write_text('{"lens": {"model": "x", "f": 1.8}, "position": [52, 0.1]}')
    put(plain, "preview.jpg", 0, shape=(8, 8))
    put(plain, "é_2.jpg", 0)
    put(plain, "old/é_3.png", 0)
    stack = open_stack(plain)
    assert values(stack) == [[n] for n in NUMBERS]
    assert "left out preview.jpg" in str(stack.notes)
    assert "left out é_2.jpg" in str(stack.notes)


@pytest.mark.parametrize(
    "left, right",
    [
        ("{}_left.png", "{}_right.png"),
        ("IMG{}_L.PNG", "IMG{}_R.PNG"),
        ("l{}.png", "r{}.png"),
        ("left-{}.png", "Right-{:03}.tif"),
        ("result_leftPd_{}.png", "result_rightPd_{}.png"),
        ("right_eye_{}_left.png", "right_eye_{}_right.png"),
        ("left/{}.png", "right/{}.png"),
        ("train_l/{}_L.png", "train_r/{}_R.png"),
        ("{}/l.png", "{}/r.png"),
    ],
)
def test_views_pair_up_and_a_missing_partner_is_named(tmp_path, left, right):
    for number in NUMBERS:
        put(tmp_path, left.format(number), number)
        put(tmp_path, right.format(number), 100 + number)
    assert values(open_stack(tmp_path)) == [[n, 100 + n] for n in NUMBERS]
    (tmp_path / right.format(10)).unlink()
    with pytest.raises(InputError, match=f"{left.format(10)} has no right partner"):
        open_stack(tmp_path)


def test_a_size_mismatch_names_the_odd_picture(plain):
    put(plain, "é_1.png", 1, shape=(24, 30))
    with pytest.raises(InputError, match=r"é_1\.png is 30x24, but the other pictures are 32x24"):
        open_stack(plain)


def test_metadata_comes_before_names_and_duplicates_are_told(tmp_path):
    for number, position in zip(NUMBERS, (3.0, 0.5, 0.0, 3.0), strict=True):
        put(tmp_path, f"{number}.png", number, lens_position=position)
    stack = open_stack(tmp_path)
    assert (values(stack), stack.positions) == ([[10], [2], [1], [11]], (0, 0.5, 3, 3))
    assert stack.notes == ("1.png and 11.png have the same lens position",)


def test_one_position_in_every_picture_is_no_sweep(tmp_path):
    for number in NUMBERS:
        put(tmp_path, f"{number}.png", number, lens_position=1.0)
    assert open_stack(tmp_path).positions_from is None


def test_each_picture_may_have_its_own_json(plain):
    for number in NUMBERS:
        (plain / f"é_{number}.json").write_text(json.dumps({"LensPosition": 12 - number}))
    assert open_stack(plain).positions == (1, 2, 10, 11)
    assert values(open_stack(plain))[0] == [11]


@pytest.mark.parametrize(
    "text",
    [
        "file;position\nÉ_11.PNG;0,5\né_10.png;1\né_2.png;2\né_01.png;4",
        unicodedata.normalize("NFD", "é_11.png,.5\né_10.png,1\né_2.png,2\nC:\\x\\é_1.png,4"),
        "name,dioptres\né_11,0.5\né_10,1\né_2,2\né_1,4",
        "index,lens_position\n,1/m\n3,0.5\n0,4\n1,2\n2,1\nTotal,7.5",
        "lens_position\n4\n2\n1\n0,5",
    ],
)
def test_a_table_gives_the_positions(plain, text):
    (plain / "Focus sweep.CSV").write_text(text, encoding="utf-8")
    stack = open_stack(plain)
    assert (values(stack), stack.positions) == ([[11], [10], [2], [1]], (0.5, 1, 2, 4))


def test_a_table_and_its_folder_that_disagree_are_named(plain):
    (plain / "focus.csv").write_text("é_1.png,1\né_2.png,2\né_10.png,3", encoding="utf-8")
    assert open_stack(plain).notes == (
        "left out é_11.png, which has no lens position in focus.csv",
    )
    (plain / "positions.csv").write_text("é_1.png,3\né_2.png,2\né_10.png,1", encoding="utf-8")
    with pytest.raises(InputError, match=r"focus\.csv and positions\.csv give different"):
        open_stack(plain)
    assert values(open_stack(plain, positions=plain / "positions.csv")) == [[10], [2], [1]]
    (plain / "é_2.png").unlink()
    with pytest.raises(InputError, match=r"lists é_2\.png, which is missing"):
        open_stack(plain)


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.csv", "lens_position\n1\n2\n3\n4\n5", "5 positions for 4 pictures"),
        ("a.csv", "index,position\n0,1 mm\n1,2 mm\n2,3 mm\n3,4 mm", "no number"),
        ("a.json", '[{"file": "é_1.png", "position": 1},]', "cannot read"),
    ],
)
def test_a_broken_table_never_falls_back_to_name_order(plain, name, text, cause):
    (plain / name).write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        open_stack(plain)


def test_multi_page_files_pair_up_and_take_a_table(tmp_path):
    pages = np.arange(5, dtype=np.uint16)[:, None, None] + np.zeros((24, 32), np.uint16)
    tifffile.imwrite(tmp_path / "left.tif", pages)
    tifffile.imwrite(tmp_path / "right.tif", pages + 100)
    (tmp_path / "z.csv").write_text("page,z_um\n1,50\n2,40\n3,30\n4,20\n5,10")
    assert values(open_stack(tmp_path)) == [[n, 100 + n] for n in (4, 3, 2, 1, 0)]
    assert open_stack(tmp_path / "left.tif").slices[0].name == "left.tif, page 5"


def test_what_is_no_stack_is_refused(tmp_path):
    for name in ("a/1.png", "a/2.png", "b/1.png", "b/2.png"):
        put(tmp_path, name, 0)
    with pytest.raises(InputError, match="no stack of pictures directly in"):
        open_stack(tmp_path)
    with pytest.raises(InputError, match="no such file or folder"):
        open_stack(tmp_path / "c")


@pytest.mark.parametrize("text", ["", "file,lens_position\n", "file\n0.png\n1.png\n"])
def test_a_failed_export_of_positions_is_pointed_out(tmp_path, text):
    for number in range(2):
        write_picture(tmp_path / f"{number}.png", np.zeros((8, 8), np.uint8))
    (tmp_path / "positions.csv").write_text(text)
    assert open_stack(tmp_path).notes == ("ignored positions.csv, which holds no lens positions",)


@pytest.mark.parametrize(
    "name, text",
    [
        ("exif.csv", "SourceFile,ExposureTime\né_1.png,4\né_2.png,1\né_10.png,3\né_11.png,2"),
        ("exif.csv", "SourceFile,Lens\né_1.png,RF 50\né_2.png,RF 50\né_10.png,RF 50"),
        ("ratings.csv", "é_1.png,4\né_2.png,1\né_10.png,3\né_11.png,2"),
        ("ratings.json", '{"é_1.png": 4, "é_2.png": 1, "é_10.png": 3, "é_11.png": 2}'),
        ("times.txt", "4\n1\n3\n2"),
        ("gyro.csv", "t,x,y,z\n0,1,1,4\n1,1,1,1\n2,1,1,3\n3,1,1,2"),
        ("upload.csv", "file,code\né_1.png,500\né_2.png,200\né_10.png,200\né_11.png,200"),
    ],
)
def test_a_table_of_something_else_orders_nothing(plain, name, text):
    (plain / name).write_text(text, encoding="utf-8")
    stack = open_stack(plain)
    assert (values(stack), stack.positions_from) == ([[n] for n in NUMBERS], None)
    assert f"ignored {name}" in str(stack.notes)


def test_a_table_without_titles_is_used_when_it_is_named(plain):
    (plain / "a.txt").write_text("4\n1\n3\n2")
    stack = open_stack(plain, positions=plain / "a.txt")
    assert (values(stack), stack.in_dioptres) == ([[2], [11], [10], [1]], False)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".pgm", ".npy"])
def test_an_earlier_result_is_no_frame(plain, suffix):
    put(plain, f"é_3{suffix}", 3, is_result=True)
    for source in (plain, list(plain.iterdir())):
        stack = open_stack(source)
        assert values(stack) == [[n] for n in NUMBERS]
        assert stack.notes == (f"left out é_3{suffix}, an earlier result of afcore's",)


def test_results_can_be_stacked_in_their_turn(tmp_path):
    for number in NUMBERS:
        put(tmp_path, f"slab{number}.png", number, is_result=True)
    assert len(open_stack(tmp_path)) == 4
    put(tmp_path, "retouch.png", 0)
    assert len(open_stack([tmp_path / "slab1.png", tmp_path / "retouch.png"])) == 2


def test_files_that_are_not_read_are_counted_by_type(tmp_path):
    for name in ("1.HEIC", "2.heic", "3.heic", "1.xmp"):
        (tmp_path / name).write_bytes(b"x")
    with pytest.raises(InputError, match=r"\(3 \.heic, 1 \.xmp\) are of no type that is read"):
        open_stack(tmp_path)
    put(tmp_path, "4.png", 0)
    assert open_stack(tmp_path).notes == ("left out 3 .heic files, a type that is not read",)


def test_channels_in_file_names_are_not_taken_for_slices(tmp_path):
    for z in range(3):
        for channel in range(2):
            put(tmp_path, f"Series1_z{z:02}_ch{channel:02}.tif", z)
    with pytest.raises(InputError, match=r"2 channels.*\*ch00\*"):
        open_stack(tmp_path)
    assert len(open_stack(list(tmp_path.glob("*ch00*")))) == 3
