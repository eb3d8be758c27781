import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afcore import InputError
from afcore.io.position_tables import read_position_table
from afcore.io.tables import format_csv, parse_numbers

NAMES = ["café 1.png", "café 2.png", "café 10.png"]
POSITIONS = [0.5, -1.25, 10.0]


@given(
    delimiter=st.sampled_from([",", ";", "\t", "|"]),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from([[], ["Focus"], ["Sweep of 3 May, bench 2", ""], ["sep=;"]]),
    header=st.sampled_from([None, ("file", "lens_position"), ("File Name", "Position (dioptres)")]),
    swapped=st.booleans(),
)
def test_a_csv_reads_the_same_however_it_was_saved(
    tmp_path_factory, delimiter, mark, encoding, line_end, above, header, swapped
):
    numbers = [str(position).replace(".", mark) for position in POSITIONS]
    numbers = [f'"{number}"' if mark == delimiter else number for number in numbers]
    rows = ([header] if header else []) + list(zip(NAMES, numbers, strict=True))
    lines = above + [delimiter.join(row[::-1] if swapped else row) for row in rows] + [delimiter]
    path = tmp_path_factory.mktemp("table") / "positions.csv"
    path.write_bytes(line_end.join(lines).encode(encoding))
    table = read_position_table(path)
    assert (table.names, table.positions) == (NAMES, POSITIONS)


RECORDS = [{"file": n, "LensPosition": p, "gain": 2} for n, p in zip(NAMES, POSITIONS, strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        RECORDS,
        {"camera": "imx708", "size": [640, 480], "frames": RECORDS},
        dict(zip(NAMES, POSITIONS, strict=True)),
        {"version": 1, "positions": dict(zip(NAMES, POSITIONS, strict=True))},
        {record["file"]: {"lens_position": record["LensPosition"]} for record in RECORDS},
        {"files": NAMES, "lens_positions": POSITIONS},
        list(zip(NAMES, POSITIONS, strict=True)),
        {"lens_positions": POSITIONS},
        POSITIONS,
    ],
)
def test_json_in_its_usual_shapes(tmp_path, content):
    (tmp_path / "a.JSON").write_text(json.dumps(content), encoding="utf-8-sig")
    table = read_position_table(tmp_path / "a.JSON")
    assert table.positions == POSITIONS
    assert table.names == (NAMES if "png" in str(content) else None)


def test_distances_become_dioptres(tmp_path):
    (tmp_path / "a.csv").write_text("file;Focus distance (mm)\na.png;inf\nb.png;1.250,0\nc.png;100")
    assert read_position_table(tmp_path / "a.csv").positions == pytest.approx([0, 0.8, 10])


@pytest.mark.parametrize(
    "text",
    ["", "Shot on Tuesday.\nLens: 50 mm", "file,exposure\na.png,10\nb.png,20", "a,b\n1,2\n3,4"],
)
def test_other_tables_are_not_taken_for_positions(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_position_table(tmp_path / "a.csv") is None


@pytest.mark.parametrize(
    "text, cause",
    [
        ("file,position\na.png,0,5\nb.png,1,5", "quote decimal commas"),
        ("file,position\na.png,1\nb.png,\nc.png,3", "b.png.*no number"),
        ("file,position\na.png,1\nb.png,inf", "b.png.*no usable"),
        ("file;position\na.png;512\nb.png;1,024", "thousands"),
        ("file,focus,z\na.png,1,2\nb.png,2,1", "'focus' and 'z'"),
    ],
)
def test_an_ambiguous_table_says_why(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        read_position_table(tmp_path / "a.csv")


@given(st.lists(st.integers(-(10**8), 10**8), min_size=1), st.booleans(), st.booleans())
def test_numbers_with_either_decimal_mark_and_thousands(hundredths, european, grouped):
    cells = [format(n / 100, ",.2f" if grouped else ".2f") for n in hundredths]
    if european:
        cells = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
    assert parse_numbers(cells) == [n / 100 for n in hundredths]


@given(
    st.binary(max_size=60)
    | st.text('ab.png,;"\n\r\t 0123position[]{}:', max_size=80).map(str.encode)
)
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path_factory, content):
    for name in ("a.csv", "a.json"):
        path = tmp_path_factory.mktemp("junk") / name
        path.write_bytes(b"file,position\n" + content if name == "a.csv" else content)
        try:
            table = read_position_table(path)
        except InputError as error:
            assert name in str(error)
        else:
            assert table is None or table.positions


def test_text_that_a_spreadsheet_would_run_stays_text():
    assert format_csv([["=1+1", -2, None, "a,b"]]) == '\'=1+1,-2,,"a,b"\n'


@pytest.mark.parametrize(
    "title, first, unit",
    [
        ("lens_position", 4, "dioptres"),
        ("Focus (D)", 4, "dioptres"),
        ("position [1/m]", 4, "dioptres"),
        ("distance_m", 0.25, "dioptres"),
        ("Distance in cm", 25, "dioptres"),
        ("Distance (in)", 1 / 0.1016, "dioptres"),
        ("distance_in", 1 / 0.1016, "dioptres"),
        ("Focus distance (in feet)", 1 / 1.2192, "dioptres"),
        ("distance", 0.25, None),
        ("distance (yd)", 0.25, None),
        ("position", 4, None),
        ("focus", 4, None),
        ("code", 4, None),
        ("lens_code", 4, None),
        ("lens_position (steps)", 4, "steps"),
        ("lens position (%)", 4, None),
        ("Z (µm)", 4, "um"),
    ],
)
def test_only_a_declared_unit_is_believed(tmp_path, title, first, unit):
    (tmp_path / "a.csv").write_text(f"file,{title}\na.png,4\nb.png,5", encoding="utf-8")
    table = read_position_table(tmp_path / "a.csv")
    assert (table.positions[0], table.unit, table.is_declared) == (pytest.approx(first), unit, True)


def test_one_character_of_utf_8_is_not_taken_for_windows_1252(tmp_path):
    text = "file,lens_position\nIMG_1.png,\uff13.5\nIMG_2.png,0.25\nIMG_6.png,\u22120.5\n"
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert read_position_table(tmp_path / "a.csv").positions == [3.5, 0.25, -0.5]
