from dataclasses import replace

import numpy as np
import pytest

from afcore.errors import InputError
from afsim import SensorSpec
from afsim.lenses import read_zmx
from afsim.lenses.analysis import relative_illumination

torch = pytest.importorskip("torch")
pytest.importorskip("optiland")

from afmodels.codesign import Limits  # noqa: E402
from afmodels.codesign.bench import Bench  # noqa: E402
from afmodels.codesign.fidelity import check_proxy  # noqa: E402
from afmodels.codesign.imaging import LIGHT, Camera  # noqa: E402
from afmodels.codesign.lens_proxy import LensProxy, Region  # noqa: E402
from afmodels.codesign.limits import gaps_mm  # noqa: E402
from afmodels.codesign.spot import is_settled, least_spot, within_limits  # noqa: E402
from afmodels.codesign.survey import survey  # noqa: E402

TRIPLET, PHONE = "2453260.zmx", "7558005a.zmx"


@pytest.mark.parametrize(("name", "fixed_from"), [(TRIPLET, -1), (PHONE, -3)])
def test_every_design_keeps_focal_length_f_number_and_back_focus(data, name, fixed_from):
    start = read_zmx(data / "lenses" / name)
    space = Bench(start, Limits()).space
    lens = space.lens(np.random.default_rng(0).normal(0, 0.01, space.size))
    assert lens.efl_mm == pytest.approx(start.efl_mm, rel=1e-9)
    assert lens.f_number == start.f_number
    for old, new in zip(start.surfaces[fixed_from:], lens.surfaces[fixed_from:], strict=True):
        assert new.thickness_mm == old.thickness_mm
    assert all(lens.surfaces[n].curvature != start.surfaces[n].curvature for n in space.shaped)


@pytest.mark.parametrize("name", [TRIPLET, PHONE])
def test_the_light_of_a_bundle_is_the_relative_illumination(data, name):
    bench = Bench(read_zmx(data / "lenses" / name), Limits())
    light = bench.first.rays[0, :, 1, :, LIGHT].sum(-1)
    wanted = relative_illumination(bench.space.start, bench.angles_deg)
    np.testing.assert_allclose(light / light[0], wanted, atol=0.025)


def test_sensitivity_grows_with_the_aperture_as_coma_and_defocus_do(data):
    lens = read_zmx(data / "lenses" / TRIPLET)
    wide, narrow = (
        survey([replace(lens, f_number=n)], np.zeros(1), 512).sensitivity[0] for n in (16, 32)
    )
    assert wide / narrow == pytest.approx(4, rel=0.1)


def test_the_least_spot_settles_within_the_limits_that_are_asked_for(data):
    start = read_zmx(data / "lenses" / TRIPLET)
    bench = Bench(start, Limits(least_glass_mm=2.7, most_change=0.05), pixel_um=50)
    design, spots_um = least_spot(bench, 20, lambda *_: None)
    lens = bench.space.lens(design)
    found = survey([lens], bench.angles_deg, bench.rays)
    assert is_settled(list(spots_um)) and spots_um[-1] < 0.5 * spots_um[0]
    assert lens.track_mm <= start.track_mm and found.sensitivity <= bench.first.sensitivity
    before, after = gaps_mm(start, bench.first.radii_mm[0]), gaps_mm(lens, found.radii_mm[0])
    assert (after[[0, 2, 5]] >= np.minimum(before[[0, 2, 5]], 2.7)).all()
    assert np.abs(after - before)[:, 0].max() <= 0.05 * bench.space.length_mm


def test_a_step_slides_along_the_limits_that_it_would_cross():
    step = within_limits(np.array([-3.0, 2, -1]), np.array([1.0, 5]), np.eye(3)[[0, 2]])
    np.testing.assert_allclose(step, [-1, 2, -1], atol=0.01)


@pytest.mark.parametrize(("name", "unit_px"), [(TRIPLET, 1.0), (PHONE, 0.5)])
def test_the_proxy_correlates_with_the_tracer_on_unseen_designs(data, name, unit_px):
    bench, rng = Bench(read_zmx(data / "lenses" / name), Limits()), np.random.default_rng(0)
    region = Region.around(bench, np.zeros(bench.space.size), unit_px * bench.pixel_um, rng)
    camera = Camera(bench.space.start.f_number, bench.pixel_um, SensorSpec())
    found = check_proxy(region, LensProxy(region, rng), camera, rng, designs=6)
    assert found.mean > 0.98 and 1 - found.mean < (1 - found.unlearned) / 2
    assert found.vignetting_error < 0.03


def test_a_lens_with_only_an_axial_field_is_refused(data):
    with pytest.raises(InputError, match="no field off its axis"):
        Bench(replace(read_zmx(data / "lenses" / TRIPLET), fields=(0.0,)), Limits())
