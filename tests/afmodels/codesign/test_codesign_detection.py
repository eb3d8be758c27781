from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afcore.errors import InputError
from afsim import SensorSpec
from afsim.lenses import pupil_points, read_zmx

torch = pytest.importorskip("torch")

from afmodels.codesign import Detection, Limits, imaging  # noqa: E402
from afmodels.codesign.bench import FIELDS, Bench  # noqa: E402
from afmodels.codesign.detection.detectors import HeatmapDetector  # noqa: E402
from afmodels.codesign.detection.matching import Detections, Matches, match  # noqa: E402
from afmodels.codesign.detection.muon import orthogonalised  # noqa: E402
from afmodels.codesign.detection.opening import fine_contrast, sharpest_core  # noqa: E402
from afmodels.codesign.detection.roads import draw_roads  # noqa: E402
from afmodels.codesign.detection.scenes import COUNTED, IGNORED, Scene, object_table  # noqa: E402
from afmodels.codesign.detection.weights import load_weights, save_weights  # noqa: E402
from afmodels.codesign.diffraction import Diffraction  # noqa: E402
from afmodels.codesign.spot import least_spot  # noqa: E402
from afmodels.codesign.survey import traced_optics  # noqa: E402
from afmodels.codesign.task import Stage  # noqa: E402

CAMERA = imaging.Camera(f_number=2.8, pixel_um=4.0, sensor=SensorSpec(hot_pixel_share=0))
ROADS = draw_roads(np.random.default_rng(0), 48)
MIDDLE = np.full(8, 0.5)


def defocused(blur_um):
    pupil = torch.from_numpy(pupil_points(64).T).float()
    rays = torch.cat([blur_um * pupil, -pupil / 5.6, torch.full((64, 1), 1 / 64)], 1)
    return lambda fields: rays.expand(len(fields), 3, -1, -1)


def shoot(task, blur_um, count, scenes=ROADS):
    return task.shoot(Stage(CAMERA, defocused(blur_um), scenes), np.random.default_rng(1), count)


class Boxes(torch.nn.Module):
    """Always finds one box of its last class, in the manner of torchvision's detectors."""

    def __init__(self, classes):
        super().__init__()
        self.classes, self.norm, self.targets = classes, torch.nn.BatchNorm2d(3), []

    def forward(self, pictures, targets=None):
        if self.training:
            self.targets = targets
            return {"box": self.norm(torch.stack(list(pictures))).square().mean()}
        found = {"boxes": torch.tensor([[10.0, 20, 30, 30]]), "scores": torch.tensor([0.9])}
        return [found | {"labels": torch.tensor([self.classes])} for _ in pictures]


def test_labels_lie_on_their_objects_after_the_lens_and_the_isp():
    light = np.full((120, 150, 3), 0.02, np.float16)
    light[58:62, 88:92] = 0.8
    task = Detection(1000)
    shots = shoot(task, 0, 8, [Scene(light, np.float32([[90, 60, 4, 4, 0, COUNTED]]))])
    pairs = zip(task.develop(shots, MIDDLE), shots.truth[:, 0], strict=True)
    counted = [(picture, row) for picture, row in pairs if row[5] == COUNTED]
    assert len(counted) > 4
    for picture, row in counted:
        centre = (picture[1] > 0.6).nonzero().float().mean(0).flip(0) + 0.5
        assert centre.tolist() == pytest.approx(row[:2].tolist(), abs=0.5)


def test_wrong_classes_and_second_detections_are_false_alarms_and_ignored_objects_are_not():
    rows = [[10, 10, 8, 8, 0, COUNTED], [40, 40, 8, 8, 1, COUNTED], [62, 20, 8, 8, 0, IGNORED]]
    centres = torch.tensor([[[11.0, 10], [9, 10], [40, 40], [62, 20], [25, 25], [40, 40]]])
    scores = torch.tensor([[9, 8, 7, 6, 5, -np.inf]])
    found = Detections(centres, torch.tensor([[0, 0, 0, 1, 0, 1]]), scores, 4.0)
    matches = match(found, object_table([np.float32(rows)], [3]))
    assert matches.object_scores.tolist() == [9, -np.inf]
    assert matches.alarm_scores.tolist() == [8, 7, 5]
    assert matches.miss_rate(0.05) == 0.5


@given(st.integers(0, 10**6), st.floats(0.01, 0.5))
def test_the_threshold_allows_just_the_false_alarms_asked_for(seed, rate):
    rng = np.random.default_rng(seed)
    scenes = rng.integers(30, size=(2, 200))
    matches = Matches(rng.normal(1, 1, 200), scenes[0], rng.normal(0, 1, 200), scenes[1])
    assert (matches.alarm_scores > matches.threshold(rate)).sum() == int(200 * rate)
    assert matches.scene_errors(rate).mean() == pytest.approx(matches.miss_rate(rate))


@given(st.floats(5, 59), st.floats(5, 59))
def test_the_heatmap_that_the_loss_asks_for_is_detected_with_a_score_of_one(x, y):
    logits = torch.zeros(1, 1, 16, 8, requires_grad=True)
    objects = object_table([np.float32([[x, y, 8, 8, 0, COUNTED]])], [0])
    HeatmapDetector(lambda _: logits, 1).loss(torch.zeros(1), objects).backward()
    wanted = (0.5 - logits.grad).logit(1e-6)
    found = HeatmapDetector(lambda _: wanted, 1).detect(torch.zeros(1))
    assert match(found, objects).object_scores == pytest.approx([1], abs=1e-3)


def test_a_detector_learns_and_its_gradient_and_its_misses_agree_that_blur_hurts():
    new = Detection()
    task = new.trained(Stage(CAMERA, defocused(0), ROADS[:36]), MIDDLE, 80, 1.0, 0)
    blur_um = torch.tensor(16.0, requires_grad=True)
    task.loss(shoot(task, blur_um, 16), torch.tensor(MIDDLE).float()).backward()
    assert blur_um.grad > 0
    untrained, sharp, soft = (
        each.matches(shoot(each, blur, 32, ROADS[36:]), MIDDLE).miss_rate(0.5)
        for each, blur in ((new, 0), (task, 0), (task, 24))
    )
    assert untrained > 0.9 and sharp < 0.6 and soft > sharp + 0.1


def test_a_box_model_gets_torchvisions_targets_and_scoring_leaves_it_unchanged():
    task = Detection(model=Boxes)
    before, shots = task.fingerprint(), shoot(task, 0, 2)
    objects = object_table([np.float32([[20, 25, 20, 10, 10, COUNTED]]), np.zeros((0, 6))], [0, 1])
    shots = shots._replace(truth=objects)
    assert task.objective(shots, MIDDLE) > 0
    assert [each["boxes"].tolist() for each in task.network.targets] == [[[10, 20, 30, 30]], []]
    assert task.network.targets[0]["labels"].tolist() == [11]
    assert task.matches(shots, MIDDLE).object_scores == pytest.approx([0.9])
    assert task.fingerprint() == before
    assert task.trained(Stage(CAMERA, defocused(0), ROADS), MIDDLE, 1, 1, 0).fingerprint() != before


def test_a_frozen_model_stays_as_it_is():
    task = Detection(model=lambda n: torch.nn.Conv2d(3, n, 8, 8).requires_grad_(False))
    trained = task.trained(Stage(CAMERA, defocused(0), ROADS), MIDDLE, 1, 1, 0)
    assert trained.fingerprint() == task.fingerprint()


class InPlace(torch.nn.Conv2d):
    def forward(self, pictures):
        pictures.view(-1).sub_(0.5)
        return super().forward(pictures)


def test_a_model_may_view_its_pictures_and_change_them_in_place():
    task = Detection(model=lambda n: InPlace(3, n, 8, 8))
    shots = shoot(task, 0, 2)
    loss = task.loss(shots, torch.tensor(MIDDLE).float())
    assert task.objective(shots, MIDDLE) == pytest.approx(loss.item(), rel=1e-3)


class Detached(torch.nn.Conv2d):
    def forward(self, pictures):
        return super().forward(pictures.detach())


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: None, "cannot make the model for 11 classes"),
        (lambda n: print, "must be a torch.nn.Module"),
        (lambda n: torch.nn.Conv2d(1, n, 3), "the model failed"),
        (lambda n: torch.nn.Conv2d(3, 2, 4, 4), r"not \(2, 2, 16, 16\)"),
        (lambda n: Detached(3, n, 4, 4), "no gradient"),
    ],
)
def test_a_model_that_cannot_work_is_refused_at_once(model, cause):
    with pytest.raises(InputError, match=cause):
        Detection(model=model)


def test_weights_come_back_and_a_pickle_is_refused(tmp_path):
    task, path = Detection(), tmp_path / "net.safetensors"
    task.network.head.weight.data += 1
    save_weights(task.network, task.classes, path)
    assert all(map(np.array_equal, Detection(weights=path).weights(), task.weights()))
    with pytest.raises(InputError, match="do not fit the model"):
        load_weights(Boxes(1), path)
    torch.save(task.network.state_dict(), path)
    with pytest.raises(InputError, match="never opened"):
        Detection(weights=path)


HEADER = b'{"bias":{"dtype":"BF16","shape":[1],"data_offsets":[8,10]},'
HEADER += b'"weight":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}}'
SAFETENSORS = len(HEADER).to_bytes(8, "little") + HEADER + bytes.fromhex("0000803f 000000c0 003f")


def test_weights_are_read_as_the_safetensors_format_lays_them_out(tmp_path):
    (tmp_path / "a").write_bytes(SAFETENSORS)
    load_weights(network := torch.nn.Linear(2, 1), tmp_path / "a")
    assert (network.weight.tolist(), network.bias.tolist()) == ([[1, -2]], [0.5])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(SAFETENSORS) - 1), st.sampled_from(b'09-[{"\xff'))
def test_cut_weights_are_refused_and_damaged_ones_never_crash(tmp_path, place, byte):
    path, network = tmp_path / "a", torch.nn.Linear(2, 1)
    path.write_bytes(SAFETENSORS[:place])
    with pytest.raises(InputError, match="not a whole safetensors"):
        load_weights(network, path)
    path.write_bytes(SAFETENSORS[:place] + bytes([byte]) + SAFETENSORS[place + 1 :])
    with suppress(InputError):
        load_weights(network, path)
    assert network.weight.isfinite().all()


def test_muon_evens_out_the_singular_values():
    uneven = torch.eye(4, 9) * torch.tensor([[100.0], [30], [5], [1]])
    assert torch.linalg.svdvals(orthogonalised(uneven)).tolist() == pytest.approx([1] * 4, abs=0.35)


def test_fine_contrast_is_the_transfer_function_with_its_sign():
    sharp, soft, reversed_ = (fine_contrast(defocused(um)([0]), CAMERA) for um in (0, 4, 16))
    mtf = 0.815  # 2 J1(x) / x for a disc with a radius of one pixel, at 0.2 cycles per pixel
    assert float(soft / sharp) == pytest.approx(mtf, rel=0.05)
    assert reversed_ < 0


def test_the_opening_gives_the_triplet_a_sharper_core_within_the_limits(data):
    pytest.importorskip("optiland")
    bench = Bench(read_zmx(data / "lenses" / "2453260.zmx"), Limits(), pixel_um=12.5)
    bench.rays = 128
    camera = imaging.Camera(2.7, bench.pixel_um, SensorSpec())
    least, _ = least_spot(bench, 2, lambda *_: None)
    sharp = sharpest_core(bench, camera, least, 62.0, 20)
    assert bench.measure(sharp[None]).margins.min() > -1e-9 and bench.spot_um(sharp) <= 62
    before, after = (
        fine_contrast(traced_optics(bench.space.lens(each), bench.widest_deg)(FIELDS), camera)
        for each in (least, sharp)
    )
    assert after.numpy() @ bench.areas > 1.25 * before.numpy() @ bench.areas


def test_diffraction_limits_the_phone_lens_and_not_the_triplet():
    assert Diffraction(0.81, 3.0).is_limit and not Diffraction(32.7, 2.7).is_limit
