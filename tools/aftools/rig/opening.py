"""Opening the devices that a rig names, and leaving them safe."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from afcore.checks import clamp_number
from afcore.devices import Camera, Lens
from afcore.errors import DeviceError
from afcore.io.atomic import PathLike
from afcore.profile import CameraProfile
from afdrivers.lenses.ports import EXTERNAL
from afdrivers.lenses.scale import CodeScale
from afdrivers.profiles import ProfileChoice, find_profile
from afdrivers.serial import GrblStage
from aftools.boards.serial_lenses import SERIAL_LENSES, open_serial_lens
from aftools.common.options import print_notes
from aftools.rig.bench import Bench
from aftools.rig.prompts import Operator, ask_at_terminal
from aftools.rig.rig_file import read_rig
from aftools.rig.settings import Rig, StageSettings

if TYPE_CHECKING:
    from afdrivers.board import Board
    from afdrivers.host import Host
    from afsim import ModuleSpec


class Station:
    """A bench that stays open while modules come and go. Use `open_station` to get one."""

    def __init__(self, rig: Rig, operator: Operator, host: "Host | None", stack: ExitStack) -> None:
        self.rig, self.operator = rig, operator
        self.stage: GrblStage | None = None
        """Opened and homed with the first module, so that a missing camera shows at once."""
        self._host, self._stack, self._fixture = host, stack, None
        if rig.camera.source == "sim":
            from aftools.rig.simulation import SimulatedFixture

            self._fixture = SimulatedFixture(rig, stack)

    @contextmanager
    def load(
        self,
        profile: ProfileChoice = None,
        *,
        serial_number: str | None = None,
        spec: "ModuleSpec | None" = None,
        noise_seed: int = 0,
    ) -> Iterator[Bench]:
        """Open the module that is on the bench. On any way out, the stage stops and the lens parks.

        `profile` replaces the one that the rig names. The other arguments are for a simulated
        bench, where the serial number picks the unit unless `spec` gives one.
        """
        rig, profile = self.rig, profile or self.rig.camera.profile
        camera: Camera
        with ExitStack() as stack:
            board = simulation = None
            if self._fixture is not None:
                from aftools.rig.simulated_units import loaded_unit
                from aftools.rig.simulation import Simulation

                unit = loaded_unit(rig.sim, profile, serial_number, noise_seed)
                camera = simulation = Simulation(
                    self._fixture, spec or unit.spec, unit.serial_number, unit.noise_seed, stack
                )
                stack.enter_context(simulation)
                rig, lens_path = simulation.rig, EXTERNAL
                in_use = find_profile(profile, simulation.profile).for_lens_path(lens_path)
                lens = stack.enter_context(open_serial_lens(rig.lens, stack, in_use))
            else:
                board = stack.enter_context(_open_board(rig, profile, self._host, stack))
                camera, lens, in_use = board.camera, board.lens, board.profile
                lens_path = board.lens_path
            if rig.stage and self.stage is None:
                self.stage = self._stack.enter_context(_open_stage(rig.stage))
                if not rig.stage.homing:
                    self._stack.enter_context(_back_at_zero(self.stage))
            stack.callback(self._stop_stage)
            in_use = _with_code_map(in_use, lens)
            bench = Bench(
                rig, camera, lens, in_use, lens_path, self.stage, self.operator, board, simulation
            )
            bench.set_light(1.0)
            yield bench

    def check_stage(self) -> None:
        """Raise `DeviceError` if the stage no longer moves, as after an alarm."""
        if self.stage is not None:
            self.stage.move_to(
                clamp_number("stage", self.stage.position_mm(), self.stage.limits_mm)
            )

    def _stop_stage(self) -> None:
        if self.stage is not None:
            with suppress(DeviceError):  # closing it tries again
                self.stage.stop()


@contextmanager
def open_station(
    rig: Rig, *, operator: Operator = ask_at_terminal, host: "Host | None" = None
) -> Iterator[Station]:
    """Open a bench for one module after another."""
    with ExitStack() as stack:
        yield Station(rig, operator, host, stack)


@contextmanager
def open_bench(
    source: Rig | PathLike,
    profile: ProfileChoice = None,
    *,
    operator: Operator = ask_at_terminal,
    serial_number: str | None = None,
    spec: "ModuleSpec | None" = None,
    host: "Host | None" = None,
) -> Iterator[Bench]:
    """Open a rig, a rig file or `sim`, with one module on it. See `Station.load`."""
    rig = source if isinstance(source, Rig) else read_rig(source)
    with (
        open_station(rig, operator=operator, host=host) as station,
        station.load(profile, serial_number=serial_number, spec=spec) as bench,
    ):
        yield bench


@contextmanager
def _back_at_zero(stage: GrblStage) -> Iterator[None]:
    """The next run will take wherever a stage without homing stands for 0."""
    try:
        yield
        stage.move_to(0.0)
    except BaseException:
        print_notes(["the stage stopped where it was: put its carriage at 0 before the next run"])
        raise


def _open_board(rig: Rig, profile: ProfileChoice, host: "Host | None", stack: ExitStack) -> "Board":
    from afdrivers.board import open_board

    camera, is_serial = rig.camera, rig.lens.driver in SERIAL_LENSES
    return open_board(
        camera.source,
        partial(open_serial_lens, rig.lens, stack) if is_serial else rig.lens.driver,
        profile,
        layout=camera.layout,
        size=camera.size,
        pixel_format=camera.pixel_format,
        measure_latency=False,  # the rig must test the profile's figure, not a fresh one
        host=host,
    )


def _with_code_map(profile: CameraProfile, lens: Lens) -> CameraProfile:
    """The profile with the travel and codes that the driver uses, for calibration to correct."""
    profile, scale = replace(profile, lens_range=lens.limits), getattr(lens, "scale", None)
    if profile.code_map is None and isinstance(scale, CodeScale):
        return replace(profile, code_map=tuple((end, scale.code(end)) for end in lens.limits))
    return profile


def _open_stage(stage: StageSettings) -> GrblStage:
    return GrblStage(
        stage.port,
        stage.travel_mm,
        axis=stage.axis,
        feed_mm_min=stage.feed_mm_min,
        homing=stage.homing,
        backlash_mm=stage.backlash_mm,
        baud=stage.baud,
    )
