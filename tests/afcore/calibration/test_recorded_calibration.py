from dataclasses import replace

import numpy as np
import pytest

from afcore import Autofocus, CameraProfile, FocusLoop, Frame
from afcore.calibration import UnsupportedError, calibrate, read_evidence
from afcore.errors import InputError
from afcore.io.pictures import write_picture
from afcore.io.recorder import Recorder
from afsim import CoilSpec, ModuleSpec, OpticsSpec, Scene, SimulatedModule, textures

UNIT = ModuleSpec(optics=OpticsSpec(gain_factor=1.2), coil=CoilSpec(offset_dioptres=0.4))


def module_at(dioptres, spec=UNIT, start=1.0):
    return SimulatedModule(Scene.flat(textures.dead_leaves(2), dioptres), spec, start=start)


def save_pair(folder, name, frame, position=None):
    folder.mkdir(parents=True, exist_ok=True)
    for side in ("left", "right"):
        write_picture(folder / f"{name}_{side}.png", getattr(frame, side), lens_position=position)


def test_stacks_at_known_distances_give_gain_and_map(tmp_path):
    for name, subject in (("50cm", 2.0), ("200 MM", 5.0)):
        for number, position in enumerate(subject + np.linspace(-1.75, 1.25, 13)):
            module = module_at(subject, start=position)
            save_pair(tmp_path / name, number, module.camera.read(), position)
    profile = calibrate(read_evidence([tmp_path], UNIT.profile), UNIT.profile).profile
    assert profile.disparity_per_dioptre == pytest.approx(module.true_gain, rel=0.03)
    assert profile.infinity_dioptres == pytest.approx(-0.4, abs=0.05)
    assert {"latency_frames", "hysteresis_dioptres"} <= set(profile.unmeasured)


def test_folders_named_by_lens_code_are_not_taken_for_distances(tmp_path):
    for position in (1.0, 1.5, 2.0, 2.5):
        frame = module_at(2.0, start=position).camera.read()
        save_pair(tmp_path / f"{445 + 32 * position:.0f}", "view", frame, position)
    (sweep,) = read_evidence([tmp_path], UNIT.profile).sweeps
    assert sweep.subject is None and sweep.positions.tolist() == [1.0, 1.5, 2.0, 2.5]


def test_a_recording_made_with_the_wrong_latency_gives_the_right_one(tmp_path):
    module = module_at(5.0, replace(UNIT, extra_latency_frames=3), start=2.0)
    loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode="manual"))
    holds = [(2.0, 4), (6.0, 18), (3.0, 18), (6.0, 18), (2.0, 3)]
    holds += [(position, 3) for position in np.linspace(3, 6, 13)] + [(7.0, 8)]
    with Recorder(tmp_path / "sweep.mcap", loop):
        for position, frames in holds:
            loop.send("move_to", float(position))
            for _ in range(frames):
                loop.step()
    evidence = read_evidence([tmp_path / "sweep.mcap"], module.profile)
    result = calibrate(evidence, module.profile)
    assert result.profile.latency_frames == 5
    assert result.profile.disparity_per_dioptre == pytest.approx(module.true_gain, rel=0.03)
    assert result.profile.shot_noise == pytest.approx(module.sensor.dn_per_electron(1), rel=0.1)
    assert "known distance" in result.refused["code_map"]


def test_planes_without_detail_or_without_a_second_distance_are_refused(tmp_path):
    for name in ("300mm", "600mm"):
        blank = SimulatedModule(Scene.flat(np.ones((200, 260)), 2.0), seed=len(name) + int(name[0]))
        save_pair(tmp_path / name, "wall", blank.camera.read())
    for source in (tmp_path, tmp_path / "300mm"):
        with pytest.raises(UnsupportedError, match="cannot support"):
            calibrate(read_evidence([source], UNIT.profile), UNIT.profile)


def test_pictures_of_two_sizes_are_refused(tmp_path):
    for name, shape in (("300mm", (160, 224)), ("600mm", (164, 224))):
        save_pair(tmp_path / name, "a", module_at(2.0, replace(UNIT, shape=shape)).camera.read())
    with pytest.raises(InputError, match="differ in size"):
        read_evidence([tmp_path], UNIT.profile)


def test_real_planes_give_a_partial_profile_that_overlays_a_model(data, tmp_path):
    evidence = read_evidence([data / "canon-r6" / "flat"], CameraProfile(), lens_position=1.0)
    calibrate(evidence, CameraProfile()).profile.save(tmp_path / "unit.toml")
    profile = CameraProfile.load(tmp_path / "unit.toml", CameraProfile(latency_frames=7))
    assert profile.disparity_per_dioptre == pytest.approx(-1.5, rel=0.1)
    assert 0.4 < profile.gain_map[5][0] < 0.65
    assert abs(profile.disparity_offset) < 0.1
    assert {"code_map", "latency_frames", "breathing_per_dioptre"} <= set(profile.unmeasured)
    assert profile.latency_frames == 7


def test_a_real_sweep_shows_its_breathing(data, tmp_path):
    for picture in (data / "sweeps" / "keyboard").glob("*.jpg"):
        (tmp_path / picture.name).symlink_to(picture)
    rows = "".join(f"{number}.jpg,{number}\n" for number in range(32))
    (tmp_path / "positions.csv").write_text(f"file,lens_position\n{rows}")
    profile = calibrate(read_evidence([tmp_path], CameraProfile()), CameraProfile()).profile
    assert 31 * abs(profile.breathing_per_dioptre) == pytest.approx(0.06, abs=0.015)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [(np.ones((40, 40), np.uint8), "is uint8"), (np.full((40, 40), np.nan, "f4"), "not finite")],
)
def test_a_slice_that_would_bend_the_contrast_curve_is_named(tmp_path, odd, cause):
    for number in range(5):
        pixels = odd if number == 3 else np.ones((40, 40), np.float32)
        write_picture(tmp_path / f"{number}.tif", pixels, lens_position=number)
    with pytest.raises(InputError, match=rf"3\.tif .*{cause}"):
        read_evidence([tmp_path], UNIT.profile)


def test_a_recording_whose_frames_change_size_is_refused(tmp_path):
    module = module_at(2.0)
    loop = FocusLoop(module.camera, module.lens, Autofocus(module.profile, mode="manual"))
    with Recorder(tmp_path / "a.mcap", loop):
        for index in range(8):
            loop.answer(Frame(index, index, image=np.ones((40, 40 + index // 6), np.uint8)))
    with pytest.raises(InputError, match="differ in size"):
        read_evidence([tmp_path / "a.mcap"], UNIT.profile)
