from contextlib import ExitStack
from dataclasses import replace

import pytest

from afcore import Autofocus, CameraProfile, DeviceError, InputError, State
from afdrivers.conformance import LensSuite
from afdrivers.serial import GrblLens
from afsim import Scene, SimulatedModule, textures
from afsim.emulators.grbl import GrblEmulator
from afsim.emulators.video_devices import Webcam
from aftools.boards.opening import open_from_options
from aftools.boards.options import Devices

AROUND_0 = CameraProfile(lens_range=(0, 10), code_map=((0, -250), (10, 750)))
BELOW_HOME = replace(AROUND_0, code_map=((0, -3000), (10, -2000)))


class TestConformance(LensSuite):
    @pytest.fixture(autouse=True)
    def controller(self):
        with GrblEmulator(axis="Z", resets_on_open=False) as self.grbl:
            yield

    def open_lens(self):
        return GrblLens(self.grbl.port, AROUND_0, feed_mm_min=6000, boot_s=0.05)


def test_without_homing_it_starts_and_parks_where_it_stood():
    with GrblEmulator(axis="Z", start_mm=-4) as grbl:
        with GrblLens(grbl.port, AROUND_0) as lens:
            assert (lens.position, grbl.position_mm()) == (2.5, -4)
            lens.move(7.51)
            lens.wait()
            assert grbl.position_mm() == pytest.approx(-3.499, abs=1e-6)
        assert grbl.position_mm() == -4


@pytest.mark.parametrize("settings", [{22: 1}, {21: 1, 24: 3000, 25: 6000}])
def test_it_homes_if_the_controller_can(settings):
    with (
        GrblEmulator(axis="Z", settings=settings, start_mm=-4) as grbl,
        GrblLens(grbl.port, BELOW_HOME, feed_mm_min=6000),
    ):
        assert grbl.position_mm() == pytest.approx(-2.9, abs=0.002)


def test_a_new_move_replaces_the_one_under_way_and_closing_stops_it():
    with GrblEmulator(axis="Z") as grbl:
        with GrblLens(grbl.port, AROUND_0, feed_mm_min=1, hold=True) as lens:
            lens.move(10)
            lens.move(0)
            assert grbl.is_moving and grbl.position_mm() < 0.5
        grbl.catch_up()
        assert not grbl.is_moving


def test_it_refuses_to_move_after_a_restart_and_without_a_map():
    with GrblEmulator(axis="Z") as grbl:
        with GrblLens(grbl.port, AROUND_0) as lens:
            grbl.restart()
            for message in ("restarted", "position is lost"):
                with pytest.raises(DeviceError, match=message):
                    lens.move(5)
        for profile, message in ((CameraProfile(), "code_map"), (BELOW_HOME, "include 0")):
            with pytest.raises(InputError, match=message):
                GrblLens(grbl.port, profile)


def test_a_webcam_is_focused_by_an_axis(tmp_path):
    module = SimulatedModule(Scene.flat(textures.dead_leaves(), 6.0))
    webcam = Webcam(module)
    (profile := tmp_path / "rail.toml").write_text("code_map = [[0, 0], [10, 1000]]")
    with (
        GrblEmulator(axis="Y", drive=lambda mm: module.lens.drive(10 * mm)) as grbl,
        ExitStack() as stack,
    ):
        expose = webcam.shutter.expose

        def after_the_move():
            while grbl.catch_up() or grbl.is_moving:
                pass
            grbl.catch_up()
            return expose()

        webcam.shutter.expose = after_the_move
        devices = Devices(
            "/dev/video0", f"grbl:{grbl.port}:y", str(profile), *[None] * 4, False, None
        )
        board = open_from_options(stack, devices, host=webcam)
        assert board.loop(Autofocus(board.profile)).focus().decision.state is State.FOCUSED
        assert abs(module.defocus()) < 0.3
