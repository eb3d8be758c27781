import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afcore.errors import InputError
from afcore.io.pictures import write_picture

pytest.importorskip("torch")

from afmodels.codesign import LabelledPictures
from afmodels.codesign.detection.labels import read_labels


@pytest.fixture
def folder(tmp_path):
    """Twelve pictures of a 64 x 32 white box, with its label in both formats."""
    coco = {"categories": [{"id": 7, "name": "box"}, {"id": 2, "name": "cat"}]}
    coco |= {"images": [], "annotations": []}
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    for n in range(12):
        picture = np.full((100, 200, 3), n, np.uint8)
        picture[20:52, 40:104] = 255
        write_picture(tmp_path / f"images/{n:02}.png", picture)
        (tmp_path / f"labels/{n:02}.txt").write_bytes(b"\xef\xbb\xbf1 0.36 0.36 0.32 0.32\r\n\r\n")
        coco["images"].append({"id": n, "file_name": f"{n:02}.png", "width": 200, "height": 100})
        coco["annotations"].append({"image_id": n, "category_id": 7, "bbox": [40, 20, 64, 32]})
    (tmp_path / "labels/05.txt").rename(tmp_path / "labels/05.TXT")
    (tmp_path / "labels/classes.txt").write_text("cat\nbox\n")
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    return tmp_path


@pytest.mark.parametrize(
    ("pictures", "labels"),
    [("images", None), (".", None), ("images", "labels"), ("images", "coco.json")],
)
def test_every_layout_gives_the_same_boxes_on_their_objects(folder, pictures, labels):
    found = LabelledPictures.read(folder / pictures, labels and folder / labels)
    assert (found.classes, len(found.scenes)) == (("cat", "box"), 12)
    assert all(len(scene.objects) == 1 for scene in found.scenes)
    assert found.scale == pytest.approx(0.5)
    light, ((x, y, width, height, kind, _),) = found.scenes[0]
    rows, columns = np.nonzero(light[..., 0] > 0.5)
    assert (x, y) == pytest.approx((columns.mean() + 0.5, rows.mean() + 0.5))
    assert (width, height, kind) == pytest.approx((32, 16, 1))


def test_no_picture_is_in_two_parts_even_as_a_copy(folder):
    (folder / "images/copy.png").write_bytes((folder / "images/00.png").read_bytes())
    parts = LabelledPictures.read(folder / "images").split(np.random.default_rng(0))
    assert [len(part) for part in parts] == [7, 2, 3]
    assert len({scene.light.tobytes() for part in parts for scene in part}) == 12


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("labels/03.txt", "0.36 0.36", "72 36", r"03\.txt, line 1"),
        ("labels/03.txt", "0.32 0.32", "0 0", "is empty"),
        ("labels/classes.txt", "box", "", "no name for class 1"),
        ("coco.json", '"bbox"', '"box"', "lacks 'bbox'"),
        ("coco.json", '"width": 200', '"width": 400', "has labels for"),
        ("coco.json", "03.png", "gone.png", "gone.png"),
        ("coco.json", '"category_id": 7', '"category_id": 8', "no category 8"),
        ("coco.json", "[40,", "[NaN,", "outside the picture"),
        ("coco.json", '"bbox"', '"iscrowd": 1, "bbox"', "at least 10"),
        ("coco.json", "{", "", "as COCO labels"),
    ],
)
def test_bad_labels_are_refused_by_name(folder, file, old, new, cause):
    path = folder / file
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=cause):
        LabelledPictures.read(folder / "images", path if file == "coco.json" else None)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats() | st.floats(0, 1) | st.none() | st.text(max_size=2), max_size=5))
def test_any_box_is_read_or_refused(folder, box):
    coco = json.loads((folder / "coco.json").read_text())
    coco["annotations"][0]["bbox"] = box
    (folder / "odd.json").write_text(json.dumps(coco))
    (folder / "labels/00.txt").write_text(" ".join(map(str, [0, *box])), "utf-8")
    for labels in (folder / "odd.json", None):
        try:
            found = read_labels(folder / "images", labels)
        except InputError:
            continue
        assert all(np.isfinite(rows).all() for rows in found.objects.values())
