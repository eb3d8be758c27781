"""Opening the devices that a rig names, and leaving them safe."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from afcore.devices import Camera, Lens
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


@contextmanager
def open_bench(
    source: Rig | PathLike,
    profile: ProfileChoice = None,
    *,
    operator: Operator = ask_at_terminal,
    spec: "ModuleSpec | None" = None,
    host: "Host | None" = None,
) -> Iterator[Bench]:
    """Open a rig, a rig file or `sim`. On any way out, the stage stops and the lens parks.

    `profile` replaces the one that the rig names. `spec` replaces a simulated unit.
    """
    rig = source if isinstance(source, Rig) else read_rig(source)
    profile = profile or rig.camera.profile
    camera: Camera
    with ExitStack() as stack:
        board = simulation = None
        if rig.camera.source == "sim":
            from aftools.rig.simulation import designed_unit, simulate

            spec = spec or designed_unit(rig, profile)
            camera = simulation = stack.enter_context(simulate(rig, spec))
            rig, lens_path = simulation.rig, EXTERNAL
            in_use = find_profile(profile, simulation.profile).for_lens_path(lens_path)
            lens = stack.enter_context(open_serial_lens(rig.lens, stack, in_use))
        else:
            board = stack.enter_context(_open_board(rig, profile, host, stack))
            camera, lens, in_use, lens_path = (
                board.camera,
                board.lens,
                board.profile,
                board.lens_path,
            )
        stage = stack.enter_context(_open_stage(rig.stage)) if rig.stage else None
        in_use = _with_code_map(in_use, lens)
        bench = Bench(rig, camera, lens, in_use, lens_path, stage, operator, board, simulation)
        bench.set_light(1.0)
        with (
            _back_at_zero(stage) if stage and rig.stage and not rig.stage.homing else nullcontext()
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
