from dataclasses import replace

import numpy as np
import pytest

from afsim.lenses import (
    Glass,
    Launch,
    Prescription,
    Shape,
    Surface,
    aim,
    analysis,
    field_angles_deg,
    pupil_points,
    read_zmx,
    trace,
)
from afsim.lenses.aiming import chief_heights_mm
from afsim.lenses.psf import point_image
from afsim.lenses.tracer import meet_stop

backend = pytest.importorskip("optiland.backend")

PUPIL = pupil_points(200)
GLASS = Glass.model(1.5, 0)
# An ellipsoid brings a parallel beam to a perfect focus inside it.
PERFECT = Prescription(
    surfaces=(Surface(curvature=0.1, conic=-1 / 1.5**2, thickness_mm=30, glass=GLASS),),
    stop=0,
    f_number=8,
    wavelengths_um=(0.5,),
    wavelength_weights=(1,),
    primary=0,
)
FISHEYE = Prescription(
    surfaces=(
        Surface(curvature=1 / 30, thickness_mm=1, glass=GLASS),
        Surface(curvature=1 / 7, thickness_mm=5),
        Surface(curvature=1 / 30, thickness_mm=1, glass=GLASS),
        Surface(curvature=1 / 4, thickness_mm=9),
        Surface(thickness_mm=1),
        Surface(curvature=1 / 5, thickness_mm=2, glass=GLASS),
        Surface(curvature=-1 / 5, thickness_mm=7),
    ),
    stop=4,
    f_number=4,
)


def changed(lens, number, **changes):
    surfaces = list(lens.surfaces)
    surfaces[number] = replace(surfaces[number], **changes)
    return replace(lens, surfaces=tuple(surfaces))


def test_a_perfect_lens_has_equal_paths_and_the_diffraction_limits_mtf():
    rays = trace(PERFECT, aim(PERFECT, 0, PUPIL))
    assert np.abs(rays.y_mm).max() < 1e-9 and np.ptp(rays.path_mm) < 1e-9
    share = np.array([0.1, 0.3, 0.5, 0.8])
    ideal = 2 / np.pi * (np.arccos(share) - share * np.sqrt(1 - share**2))
    psf = point_image(PERFECT, 0)
    assert not psf.geometric
    assert psf.mtf(share / (0.5e-3 * 8)) == pytest.approx(np.array([ideal] * 2), abs=0.01)


@pytest.mark.parametrize("defocus_mm", [3, 8])
def test_a_defocused_psf_is_as_wide_as_its_rays_by_waves_and_without(defocus_mm):
    lens = PERFECT.with_sensor_at(30 + defocus_mm)
    psf = point_image(lens, 0)
    places = psf.step_mm * (np.arange(len(psf.pictures[0])) - len(psf.pictures[0]) // 2)
    radii = np.hypot(places, places[:, None]) / (defocus_mm / (1.5 * 8) / 2)
    assert psf.geometric == (defocus_mm > 5)
    assert psf.pictures[0][radii < 0.7].sum() == pytest.approx(0.49, abs=0.04)
    assert psf.pictures[0][radii < 1.3].sum() > 0.94


def test_rays_near_the_axis_agree_with_first_order_even_with_an_r_squared_term(triplet):
    lens = changed(triplet, 4, aspheres=(0.01,))
    for dioptres in (0, 8):
        focused = lens.with_sensor_at(lens.back_focus_mm(dioptres))
        rays = trace(focused, aim(focused, 0, np.array([[0], [1e-3]]), dioptres), [lens.primary_um])
        assert abs(rays.y_mm.item()) < 1e-9
    assert chief_heights_mm(
        lens.with_sensor_at(lens.back_focus_mm()), np.array([0.01])
    ) == pytest.approx(lens.efl_mm * np.radians(0.01), rel=1e-5)


def test_every_field_type_lands_where_it_says(edited):
    finite = ("DISZ INFINITY", "DISZ 100", "YFLN 0 14 20", "YFLN 0 0.01 3")
    real = edited(*finite, "FTYP 0", "FTYP 3")
    assert chief_heights_mm(real, field_angles_deg(real)) == pytest.approx([0, 0.01, 3], rel=1e-4)
    paraxial = edited(*finite, "FTYP 0", "FTYP 2")
    paraxial = paraxial.with_sensor_at(paraxial.back_focus_mm(paraxial.dioptres))
    assert chief_heights_mm(paraxial, field_angles_deg(paraxial))[1] == pytest.approx(
        0.01, rel=1e-4
    )
    heights = edited(*finite, "FTYP 0", "FTYP 1")
    launch = aim(heights, field_angles_deg(heights)[2], PUPIL)
    at_object = launch.position_mm[1] - 100 * launch.direction[1] / launch.direction[2]
    assert at_object == pytest.approx(-3)


def test_rays_fill_the_stop_of_a_fisheye_whose_pupil_walks():
    met = meet_stop(FISHEYE, aim(FISHEYE, [0, 40, 75], PUPIL))
    assert met / np.abs(met[:, 0]).max() == pytest.approx(
        np.stack([PUPIL] * 3, axis=1) / np.abs(PUPIL).max(), abs=0.005
    )


def test_aiming_loses_none_of_a_fast_phone_lenss_pupil_and_its_apertures_what_zemax_says(data):
    lens = read_zmx(data / "lenses" / "10281683.zmx")
    assert analysis.unvignetted_share(lens.without_apertures(), [0, 20]) == pytest.approx(1)
    launch = aim(lens, 20, np.array([np.zeros(401), np.linspace(-1, 1, 401)]))
    passed = trace(lens, launch, [lens.primary_um]).weight > 0
    assert passed.mean() == pytest.approx(1 - 0.5182, abs=0.01)  # the file's own VCY


def test_a_ray_that_goes_back_to_a_paraboloid_meets_its_near_side():
    surfaces = (
        Surface(thickness_mm=-1),
        Surface(curvature=0.5, conic=-1, thickness_mm=6, glass=GLASS),
    )
    lens = Prescription(surfaces=surfaces, stop=0, f_number=8)
    rays = trace(lens, aim(lens, 20, PUPIL), record=True)
    assert rays.weight.all() and np.abs(rays.hits[1, 1]).max() < 1


def test_a_gull_wing_is_met_inside_its_clear_aperture():
    wing = Surface(curvature=0.2, aspheres=(0, -0.1, 0.011), thickness_mm=2, glass=GLASS)
    front = (Surface(curvature=0.6, thickness_mm=0.5, glass=GLASS), Surface(thickness_mm=3))
    lens = Prescription(surfaces=(*front, wing), stop=0, f_number=8)
    rays = trace(lens, aim(lens, 36, PUPIL), record=True)
    assert rays.weight.all() and rays.hits[2, 1].max() < 2.2


def test_illumination_is_the_solid_angle_of_the_beam_at_the_sensor(triplet):
    lens = changed(triplet, 0, aperture_mm=1.2)
    rays = trace(lens, aim(lens, [0, 15], pupil_points(2000)), [lens.primary_um])
    slopes = np.stack([rays.slope_x[:, 0], rays.slope_y[:, 0]], axis=1)
    cosines = slopes / np.sqrt(1 + (slopes**2).sum(axis=1, keepdims=True))
    solid_angles = [
        np.sqrt(np.linalg.det(np.cov(beam[:, w > 0])))
        for beam, w in zip(cosines, rays.weight[:, 0], strict=True)
    ]
    found = analysis.relative_illumination(lens, [15]).item()
    assert found == pytest.approx(solid_angles[1] / solid_angles[0], rel=0.03) and found < 0.8


def test_many_designs_at_once_are_traced_as_each_alone(triplet):
    designs = [triplet, changed(triplet, 1, curvature=0.0), changed(triplet, 4, aspheres=(0, 0.01))]
    launches = [aim(design, [0, 20], PUPIL) for design in designs]
    shape = Shape(*map(np.stack, zip(*map(Shape.of, designs), strict=True)))
    together = trace(triplet, Launch.stack(launches), shape=shape)
    for n, design in enumerate(designs):
        assert together.y_mm[n] == pytest.approx(trace(design, launches[n]).y_mm, abs=1e-7)


def test_gradients_are_right_with_lost_rays_and_a_flat_surface(triplet):
    torch = pytest.importorskip("torch")
    lens = changed(changed(triplet, 1, curvature=0.0), 5, curvature=-0.6, conic=3)
    launch = aim(lens, [0, 20], PUPIL)
    assert 0.1 < (trace(lens, launch).weight > 0).mean() < 0.95

    def merit(shape):
        rays = trace(lens, launch, shape=shape)
        return (rays.x_mm[0] ** 2).sum() + (rays.slope_x**2).sum()

    shape = Shape(*(torch.tensor(column, requires_grad=True) for column in Shape.of(lens)))
    merit(shape).backward()
    assert all(column.grad.isfinite().all() for column in shape)
    for column, place in ((0, 1), (1, 2), (2, 0), (3, (4, 1))):
        up, down = Shape.of(lens), Shape.of(lens)
        up[column][place] += 1e-8
        down[column][place] -= 1e-8
        slope = (merit(up) - merit(down)) / 2e-8
        assert shape[column].grad[place].item() == pytest.approx(slope, rel=1e-3)


def test_optilands_global_state_neither_changes_a_trace_nor_is_changed(triplet, capsys):
    pytest.importorskip("torch")
    expected = trace(triplet, aim(triplet, 20, PUPIL)).y_mm
    precision = backend.get_precision()
    backend.set_precision("float32")
    backend.set_backend("torch")
    try:
        assert np.array_equal(trace(triplet, aim(triplet, 20, PUPIL)).y_mm, expected)
        assert backend.get_backend() == "torch"
        backend.set_backend("numpy")
        assert backend.get_precision() == 32
    finally:
        backend.set_backend("numpy")
        backend.set_precision(f"float{precision}")
    assert capsys.readouterr() == ("", "")


def test_nothing_that_optiland_prints_reaches_standard_output(triplet, capsys, monkeypatch):
    from optiland.rays import RealRays

    refract = RealRays.refract
    monkeypatch.setattr(RealRays, "refract", lambda *args: print("chatter") or refract(*args))
    assert trace(triplet, aim(triplet, 0, PUPIL)).weight.all()
    assert capsys.readouterr().out == ""
