import json
import math
import re
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afcore.errors import InputError
from afsim.lenses import Glass, Shape, read_zmx, supplied_glasses, write_zmx

pytest.importorskip("optiland")

OBSOLETE = ("LAFN21=1.78831,47.47", "SF53=1.72830,28.69")
FLINT = "___BLANK 1 0 1.62 36.4"
FINITE = ("DISZ INFINITY", "DISZ 100")
reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_first_order_figures_are_zemaxs_own_and_survive_writing(data, tmp_path):
    for name, expected in json.loads((data / "lenses" / "expected.json").read_text()).items():
        lens = read_zmx(data / "lenses" / name, supplied_glasses(OBSOLETE))
        assert lens.efl_mm == pytest.approx(expected["efl_mm"], rel=1e-4)
        assert lens.f_number == pytest.approx(expected["f_number"], rel=1e-4)
        write_zmx(lens, tmp_path / name)
        assert read_zmx(tmp_path / name) == lens


def test_model_glasses_and_pupils_are_as_in_zemaxs_reports(data):
    for report in (data / "lenses").glob("*.zemax_report.txt"):
        lens = read_zmx(report.with_suffix("").with_suffix(".zmx"), supplied_glasses(OBSOLETE))
        text = report.read_text(encoding="utf-8")
        position = float(re.search(r"Entrance Pupil Position\s*:\s*(\S+)", text)[1])
        assert lens.pupil_position_mm == pytest.approx(position, rel=1e-4)
        for row in re.findall(r"(\d+)\s+<MODEL>\s+20.00\s+1.00\s+(\S+)\s+(\S+)\s+(\S+)", text):
            ours = [lens.indices(w)[int(row[0]) - 1] for w in lens.wavelengths_um]
            assert ours == pytest.approx([float(index) for index in row[1:]], abs=2e-5)


def test_unknown_glasses_are_refused_by_name_with_a_way_to_supply_them(data):
    with pytest.raises(InputError, match=r"unknown glass LAFN21, SF53; .*--glass LAFN21=ND,VD"):
        read_zmx(data / "lenses" / "Smith1998a.zmx")


@pytest.mark.parametrize("name", ["BK1", "N-BK", "N-BK77", "BK10"])
def test_a_near_miss_or_another_makers_namesake_is_not_taken(edited, name):
    with pytest.raises(InputError, match=f"unknown glass {name};"):
        edited(FLINT, f"{name} 0 0 1.5 40")


@pytest.mark.parametrize(
    ("catalogues", "line", "supplied", "nd"),
    [
        ("SCHOTT", "n-bk7 0 0 1.5 40", (), 1.5168),
        ("SCHOTT", "BK7", (), 1.5168),
        ("SCHOTT", "S-BSL7 0 0 1.5 40", (), 1.51633),
        ("SCHOTT MISC", "F_SILICA 0 0 1.5 40", (), 1.45846),
        ("SCHOTT CDGM", "F2 0 0 1.5 40", (), 1.62004),
        ("CDGM SCHOTT", "F2 0 0 1.5 40", (), 1.61293),
        ("OHARA", "F2 0 0 1.62004 36.4", (), 1.62004),
        ("SCHOTT", "F2 1 0 1.65 30", (), 1.65),
        ("SCHOTT", "MODEL 1 0 1.65 30", (), 1.65),
        ("SCHOTT", "MINE 0 0 1.5 40", ["mine=1.61,37"], 1.61),
        ("SCHOTT", "MINE 0 0 1.5 40", ["MINE=cdgm:f2"], 1.61293),
    ],
)
def test_glasses_come_from_the_right_place(edited, tmp_path, catalogues, line, supplied, nd):
    lens = edited("SCHOTT", catalogues, FLINT, line, glass=supplied)
    assert lens.indices(lens.primary_um)[2] == pytest.approx(nd, abs=2e-5)
    write_zmx(lens, tmp_path / "again.zmx")
    assert read_zmx(tmp_path / "again.zmx") == lens


def test_writing_keeps_a_glass_from_another_makers_of_its_name(edited, tmp_path):
    lens = edited("SCHOTT", "SCHOTT CDGM", "___BLANK 1 0 1.62 60.3", "H-ZK9B", FLINT, "F2")
    write_zmx(lens, tmp_path / "again.zmx")
    assert read_zmx(tmp_path / "again.zmx") == lens


def test_a_zemax_catalogue_supplies_glasses(edited, tmp_path):
    (tmp_path / "Ours.AGF").write_text(
        "NM CROWN 2 0 1.5168 64.17\n"
        "CD 1.03961212 0.00600069867 0.231792344 0.0200179144 1.01046945 103.560653\nLD 0.3 2.5\n"
        "NM FLINT 1 0 1.6 40\nCD 2.5 -0.01 0.02 0 0 0\nLD 0.4 1\n"
        "NM RARE 7 0 1.6 40\nCD 1 2 3 4\nLD 0.4 1\n",
        encoding="utf-16",
    )
    glass = [str(tmp_path / "Ours.AGF")]
    lens = edited("___BLANK 1 0 1.62 60.3", "CROWN", FLINT, "FLINT", glass=glass)
    flint = math.sqrt(2.5 - 0.01 * 0.5**2 + 0.02 / 0.5**2)
    assert lens.indices(0.5)[[0, 2, 4]] == pytest.approx([1.52141, flint, 1.52141], abs=1e-5)
    with pytest.raises(InputError, match="unknown glass RARE"):
        edited(FLINT, "RARE", glass=glass)


@pytest.mark.parametrize("entry", ["F2", "A=", "A=x,y", "A=0.5,40", "A=1,5,40,1", "A=F2", "no.agf"])
def test_a_bad_way_to_supply_a_glass_is_refused(entry):
    with pytest.raises(InputError):
        supplied_glasses([entry])


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_make_no_difference(edited, triplet, encoding, line_end):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    assert edited("a plain", "première", encode=saved) == replace(triplet, name="première triplet")


def test_case_tabs_decimal_commas_and_older_keywords_make_no_difference(edited, triplet):
    assert edited(encode=lambda text: text.lower().replace(" ", "\t").encode()) == triplet
    assert edited(encode=lambda text: text.replace(".", ",").encode()) == triplet
    assert (
        edited("plain", "普通的", encode=lambda text: text.encode("gbk")).efl_mm == triplet.efl_mm
    )
    older = ("FTYP 0 0 3 3 0 0 0", "FTYP 0", "XFLN", "XFLD", "YFLN", "YFLD")
    listed = "WAVM 1 0.4861327 1\nWAVM 2 0.5875618 1\nWAVM 3 0.6562725 1"
    assert edited(*older, listed, "WAVL 0.4861327 0.5875618 0.6562725") == triplet


@pytest.mark.parametrize(("unit", "mm"), [("CM", 10), ("IN", 25.4), ("METER", 1000)])
def test_other_units_scale_the_whole_lens(edited, triplet, unit, mm):
    lens = edited("UNIT MM", f"UNIT {unit}")
    assert (lens.efl_mm, lens.f_number) == pytest.approx((mm * triplet.efl_mm, triplet.f_number))
    assert lens.surfaces[4].sag(mm) == pytest.approx(mm * triplet.surfaces[4].sag(1))


def test_every_aperture_type_gives_the_same_beam(edited):
    lens = edited(*FINITE)
    angle = math.atan(1 / (100 + lens.pupil_position_mm))
    working = 1 / (2 * abs(lens.marginal_ray(lens.dioptres)[1]))
    stop = lens.marginal_ray(lens.dioptres, lens.stop)[0]
    assert working > 1.05 * lens.f_number
    for aperture in (
        f"FNUM {lens.f_number} 0",
        f"FNUM {working} 1",
        f"OBNA {math.sin(angle)} 0",
        f"OBNA {math.degrees(angle)} 1",
        "FLOA",
    ):
        other = edited(*FINITE, "ENPD 2", aperture, "DIAM 0.8", f"DIAM {stop}")
        assert other.pupil_diameter_mm == pytest.approx(2)


def test_an_extended_asphere_is_scaled_by_its_radius(edited):
    extended = "XDAT 1 2\n XDAT 2 2\n XDAT 3 0\n XDAT 4 0.0016\n XDAT 5 9"
    lens = edited("EVENASPH", "XASPHERE", "PARM 1 0\n  PARM 2 0.0001", extended)
    assert lens.surfaces[4].aspheres == pytest.approx((0, 0.0001))


def test_rims_stand_in_for_vignetting_factors(edited):
    sized = ("DISZ 0.65", "DISZ 0.65\n DIAM 1.5")
    assert edited(*sized).surfaces[0].aperture_mm is None
    assert edited(*sized, "PWAV", "VCYN 0 0 0.3\nPWAV").surfaces[0].aperture_mm == 1.5
    assert edited("DISZ 0.65", "DISZ 0.65\n CLAP 0 1.4 0").surfaces[0].aperture_mm == 1.4


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (FLINT, "MIRROR 0 0 1.5 40", "surface 3: a MIRROR"),
        (FLINT, "F2 4 0 1.5 40 0 0 0 0 0.01 0", "F2 has an offset"),
        ("EVENASPH", "COORDBRK", r"surface 5: COORDBRK \(a coordinate break"),
        ("EVENASPH", "ODDASPHE", "surface 5: ODDASPHE"),
        ("EVENASPH", "BINARY_2", "surface 5: BINARY_2"),
        ("DISZ 1.2", "DISZ 1.2\n SCBD 1 0 0 0.1", r"surface 2: SCBD \(a tilt"),
        ("DISZ 1.2", "DISZ 1.2\n SQAP 1 1 0", "surface 2: SQAP"),
        ("DISZ 1.2", "DISZ 1.2\n CLAP 0.2 1 0", "surface 2: CLAP with a hole"),
        ("DISZ 1.2", "DISZ 1.2\n WXYZ 1", "surface 2: WXYZ"),
        ("DISZ 1.2", "DISZ 1.2\n DISZ 1.3", "surface 2: it has two different DISZ"),
        ("DISZ 1.2", "DISZ nan", "surface 2: thickness"),
        ("CURV 0.227", "CURV two", "surface 1: .* must be a number"),
        ("CURV 0.227", "CURV -0.227", "diverging"),
        ("CURV 0\n  DISZ 0", "CURV -0.01\n  DISZ 0", "image is curved"),
        ("MNUM 1", "MNUM 3", "several configurations"),
        ("MODE SEQ", "MODE NSC", "MODE NSC"),
        ("UNIT MM", "UNIT FT", "'FT'"),
        ("ENPD 2", "ENPD 0", "ENPD"),
        ("ENPD 2", "", "one aperture"),
        ("ENPD 2", "OBNA 0.1 0", "OBNA"),
        ("ENPD 2", "ENPD 2\nENVD 20 0 1", "ENVD"),
        ("FTYP 0", "FTYP 1", "object is at infinity"),
        ("FTYP 0", "FTYP 4", "field type 4"),
        ("FTYP 0 0", "FTYP 0 1", "telecentric"),
        ("WAVM 3 0.6562725", "WAVM 3 10.6", "not at 10.6 um"),
        ("STOP", "", "STOP"),
        ("SURF 4", "SURF 9", "in order"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(edited, old, new, named):
    with pytest.raises(InputError, match=named):
        edited(old, new)


def test_a_file_cut_at_any_line_is_refused(edited):
    for lines in range(52):
        with pytest.raises(InputError):
            edited(encode=lambda text, n=lines: "".join(text.splitlines(True)[:n]).encode())


def test_an_address_is_only_a_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socket.socket", lambda *_, **__: pytest.fail("it opened a socket"))
    with pytest.raises(InputError, match="No such file"):
        read_zmx("https://lenses.invalid/lens.zmx")


@settings(reusing_files, max_examples=300)
@given(st.integers(0, 400), st.sampled_from(["", "0", "-1", "1e300", "1e-300", "nan", "inf", "x"]))
def test_any_damaged_word_gives_a_lens_or_a_message(edited, place, word):
    def damaged(text):
        words = re.split(r"(\s+)", text)
        words[2 * place % (len(words) - 1)] = word
        return "".join(words).encode()

    with suppress(InputError):
        assert 0 < edited(encode=damaged).efl_mm < math.inf


@reusing_files
@given(
    st.floats(0.9, 1.1),
    st.floats(-2, 2),
    st.lists(st.floats(-1e-3, 1e-3), max_size=12),
    st.floats(20, 90),
)
def test_any_design_reads_back_exactly(triplet, tmp_path, scale, conic, terms, abbe):
    shape = Shape.of(triplet)
    lens = shape._replace(curvature=shape.curvature * scale).applied_to(triplet)
    first = replace(
        lens.surfaces[0],
        conic=conic,
        aspheres=tuple(terms),
        glass=Glass.model(1.6 * scale, abbe, conic / 100),
        aperture_mm=scale,
    )
    lens = replace(lens, surfaces=(first, *lens.surfaces[1:]), object_mm=100 * scale)
    write_zmx(lens, tmp_path / "lens.zmx")
    assert read_zmx(tmp_path / "lens.zmx") == lens
