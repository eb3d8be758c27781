import numpy as np
import pytest

from afcore.errors import InputError
from afsim import SensorSpec
from afsim.lenses import pupil_points

torch = pytest.importorskip("torch")

from afmodels.codesign import BlackBoxIsp, FocusAccuracy, OwnLoss, PictureQuality  # noqa: E402

from afmodels.codesign import imaging, isp  # noqa: E402, isort: skip
from afmodels.codesign.scenes import draw_scenes  # noqa: E402
from afmodels.codesign.task import Stage  # noqa: E402

CAMERA = imaging.Camera(f_number=2.8, pixel_um=4.0, sensor=SensorSpec(hot_pixel_share=0))
SCENES = draw_scenes(np.random.default_rng(0), 8)


def bundle(spherical_um=0.0):
    """The rays of a lens with nothing but spherical aberration."""
    pupil = torch.from_numpy(pupil_points(256).T).float()
    landing = spherical_um * pupil * (pupil.square().sum(1, keepdim=True) - 2 / 3)
    rays = torch.cat([landing, -pupil / (2 * CAMERA.f_number), torch.full((256, 1), 1 / 256)], 1)
    return rays.expand(3, -1, -1)


def shoot(task, spherical_um, count, seed=0):
    stage = Stage(CAMERA, lambda at: bundle(spherical_um).expand(len(at), -1, -1, -1), SCENES)
    return task.shoot(stage, np.random.default_rng(seed), count)


def test_a_psf_keeps_the_light_the_centroid_and_the_spread_of_its_rays():
    rays = bundle(20) + torch.tensor([5.0, -3, 0, 0, 0])
    psf = imaging.render_psfs(rays, 8, 4.0)[1]
    place = torch.arange(25.0) - 12
    assert psf.sum() == pytest.approx(1, abs=1e-4)
    assert psf.sum(0) @ place == pytest.approx(1.25, abs=1e-3)
    assert psf.sum(1) @ place == pytest.approx(rays[1, :, 1].mean().item() / 4, abs=1e-3)
    wanted = (rays[1, :, 0] / 4).square().mean() + 0.5**2 + (0.42 * 0.54 * 8 / 4) ** 2
    assert psf.sum(0) @ place**2 == pytest.approx(wanted.item(), rel=1e-3)


def test_psf_gradients_match_finite_differences():
    rays = bundle(200).clone().requires_grad_()  # some land outside the window
    generator = torch.Generator().manual_seed(0)
    weights = torch.randn(3, 25, 25, generator=generator)
    nudge = torch.randn(rays.shape, generator=generator) * torch.tensor([0.02, 0.02, 1, 1, 2e-5])

    def total(given):
        return (imaging.render_psfs(given, 2.8, 4.0) * weights).sum()

    total(rays).backward()
    difference = (total(rays + nudge) - total(rays - nudge)).item() / 2
    assert (rays.grad * nudge).sum() == pytest.approx(difference, rel=0.02)


def test_a_point_images_as_the_psf_and_light_that_misses_it_is_not_lost():
    psf = imaging.render_psfs(bundle(30) + torch.tensor([8.0, 4, 0, 0, 0]), 2.8, 4.0)
    point = torch.zeros(3, 49, 49)
    point[:, 24, 24] = 1
    torch.testing.assert_close(imaging.image_patches(point, psf, psf.sum((1, 2))), psf)
    wide = imaging.render_psfs(bundle(400), 2.8, 4.0)
    assert wide[0].sum() < 0.8
    flat = imaging.image_patches(torch.ones(3, 40, 40), wide, torch.ones(3))
    torch.testing.assert_close(flat, torch.ones(3, 16, 16))


def test_a_field_along_y_turns_to_lie_along_x():
    ray = torch.tensor([0.0, 2, 0, 0.1, 1]).view(1, 1, 1, 5)
    turned = imaging.turned(ray, torch.tensor([np.pi / 2]))
    assert turned.flatten().tolist() == pytest.approx([2, 0, 0.1, 0, 1], abs=1e-6)


def test_both_isps_render_a_flat_colour_truly():
    colour = torch.tensor([0.4, 0.2, 0.1]).view(1, 3, 1, 1).expand(-1, -1, 32, 32)
    raw = isp.mosaic(isp.mixed(colour, isp.SENSOR_FROM_RGB))
    box = PictureQuality().black_box
    shares = np.array([0.625 if name == "saturation" else 0.5 for name in box.ranges])
    for picture in (isp.develop(raw, torch.zeros(1, isp.PARAMETERS)), box.develop(raw, shares)):
        torch.testing.assert_close(picture, isp.tone(colour), atol=0.005, rtol=0)


def test_the_isp_proxy_learns_the_black_box_and_what_its_settings_do(tmp_path):
    task = PictureQuality()
    middle = np.full(len(task.ranges), 0.5, np.float32)
    unseen = shoot(task, 10, 16)

    def mismatch():
        return (task.imitate(unseen, torch.tensor(middle)) - task.develop(unseen, middle)).std()

    before = mismatch()
    task.learn(lambda rng: shoot(task, 10, 4, rng), middle, 250, tmp_path / "isp.npz")
    assert mismatch() < 0.75 * before
    other = middle + [0.2 * (name == "sharpen") for name in task.ranges]
    real = task.develop(unseen, other) - task.develop(unseen, middle)
    learned = task.imitate(unseen, torch.tensor(other).float()) - task.imitate(
        unseen, torch.tensor(middle)
    )
    assert torch.cosine_similarity(real.flatten(), learned.flatten(), 0) > 0.7


@pytest.mark.parametrize(
    "task", [PictureQuality(), FocusAccuracy(), OwnLoss(torch.nn.functional.l1_loss)]
)
def test_gradient_and_real_processing_agree_that_aberration_hurts(task):
    shares, aberration = np.full(len(task.ranges), 0.5), torch.tensor(120.0, requires_grad=True)
    sharp, soft = shoot(task, 0, 48), shoot(task, aberration, 48)
    task.loss(soft, torch.tensor(shares).float()).backward()
    assert aberration.grad > 0
    soft = type(soft)(soft.raw.detach(), soft.truth)
    assert task.errors(soft, shares, soft).mean() > 1.2 * task.errors(sharp, shares, sharp).mean()


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda picture, truth: picture - truth, "one finite number"),
        (lambda picture, truth: 0.5, "one finite number"),
        (lambda picture, truth: (-picture).log().mean(), "one finite number"),
        (lambda picture, truth: picture.detach().mean(), "no gradient"),
        (lambda picture: picture.mean(), "failed: TypeError"),
    ],
)
def test_a_loss_that_cannot_work_is_refused_at_once(loss, cause):
    with pytest.raises(InputError, match=cause):
        OwnLoss(loss)


def test_a_black_box_must_return_a_colour_picture():
    box = BlackBoxIsp(lambda raw, settings: raw, {"gain": (0, 2)})
    with pytest.raises(InputError, match=r"shape \(40, 8, 3\)"):
        box.develop(torch.zeros(2, 8, 8), np.ones(1))
