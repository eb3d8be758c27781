"""A simulated module on an emulated bench, which the real drivers reach over pseudo-terminals."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from afcore.devices import Camera
from afcore.frame import Frame
from afcore.profile import CameraProfile
from afdrivers.lenses.chips import find_chip
from afdrivers.profiles import ProfileChoice, find_profile
from afsim import CAMERA_MODULE_3, CoilSpec, Layer, ModuleSpec, OpticsSpec, Scene, SimulatedModule
from afsim.clock import VirtualClock
from afsim.emulators.bus_pirate import BusPirateEmulator
from afsim.emulators.coil_chips import CHIP_EMULATORS
from afsim.emulators.grbl import GrblEmulator
from afsim.emulators.optotune import OptotuneEmulator
from afsim.emulators.scf4 import Scf4Emulator
from afsim.emulators.serial_device import SerialDevice
from afsim.scene import unit_mean
from aftools.boards.serial_lenses import SERIAL_LENSES
from aftools.rig.chart import draw_chart
from aftools.rig.settings import Fault, Rig

_SHAPE = (192, 256)
_STEPS_PER_DIOPTRE, _STEPS_AT_INFINITY = 100.0, -500.0
_HAND_PX, _HAND_SHARE = 2.0, 0.01  # how far a held chart wanders sideways, and in distance
_HAND_HZ = np.array([0.23, 0.61, 1.7])


def production_unit(seed: int, fault: Fault = "none") -> ModuleSpec:
    """A module within its maker's tolerances, but for any fault."""
    uniform = np.random.default_rng(seed).uniform
    sign = 1 if seed % 2 else -1
    optics = OpticsSpec(
        gain_factor=uniform(0.93, 1.07),
        gain_falloff=uniform(0, 0.2),
        disparity_offset_px=uniform(-0.05, 0.05),
    )
    coil = CoilSpec(
        offset_dioptres=uniform(-0.4, 0.4),
        slope=uniform(0.97, 1.03),
        backlash_dioptres=uniform(0.01, 0.08),
        first_frame_shortfall=uniform(0.02, 0.06),
    )
    if fault == "sticky-coil":
        coil = replace(coil, backlash_dioptres=0.4)
    elif fault == "tilted-sensor":
        optics = replace(optics, tilt_dioptres=(0.4 * sign, 0.1))
    elif fault == "swapped-views":
        optics = replace(optics, gain_factor=-optics.gain_factor)
    elif fault == "wrong-gain":
        optics = replace(optics, gain_factor=1 + 0.25 * sign)
    extra_latency = int(fault == "extra-latency")
    return ModuleSpec(shape=_SHAPE, optics=optics, coil=coil, extra_latency_frames=extra_latency)


def designed_unit(rig: Rig, choice: ProfileChoice) -> ModuleSpec | None:
    """The rig's unit with the profile's ray-traced lens in it, if the profile has one."""
    profile, unit = (
        find_profile(choice, CAMERA_MODULE_3),
        production_unit(rig.sim.seed, rig.sim.fault),
    )
    if profile.traced is None:
        return None
    # What calibration may have changed in the profile must not change the unit.
    design = replace(
        profile,
        lens_range=(0.0, profile.traced.nearest_dioptres),
        latency_frames=unit.profile.latency_frames,
        disparity_per_dioptre=abs(profile.disparity_per_dioptre or 0) or None,
    )
    return unit.refitted(design)


class _SkippingClock:
    """Virtual time for the emulators, so that a long move takes no time."""

    def __init__(self, clock: VirtualClock) -> None:
        self._clock = clock

    def now_s(self) -> float:
        return self._clock.monotonic()

    def skip_to(self, time_s: float) -> None:
        if time_s > self.now_s():
            self._clock.sleep(time_s - self.now_s() + 1e-9)


class Simulation(Camera):
    """The bench's camera. `rig` is the same bench with the emulators' ports filled in."""

    def __init__(self, rig: Rig, spec: ModuleSpec, stack: ExitStack) -> None:
        self.rig = rig
        self.stage: GrblEmulator | None = None
        self._held_dioptres = 2.5
        self._phases = np.random.default_rng(rig.sim.seed).uniform(0, 2 * np.pi, (3, _HAND_HZ.size))
        chart = unit_mean(
            draw_chart((spec.shape[0] * 5 // 4, spec.shape[1] * 5 // 4), rig.sim.seed)
        )
        scene = Scene((Layer(chart, self._dioptres_at, shift_px=self._shift_at),))
        self.module = SimulatedModule(scene, spec, rig.sim.seed)
        """The truth, for tests of the rig itself."""
        self._full_light = self.module.light / rig.light.level
        self._clock = _SkippingClock(self.module.clock)
        self.lens, self.profile = self._emulate_lens(spec.profile)
        driver = rig.lens.driver if rig.lens.driver in SERIAL_LENSES else "bus-pirate"
        port = stack.enter_context(self.lens).port
        self.rig = replace(rig, lens=replace(rig.lens, driver=driver, port=port))
        if (stage := rig.stage) is not None:
            self.stage = GrblEmulator(
                axis=stage.axis,
                settings={22: stage.homing},
                clock=self._clock,
                on_light=self.light_by_hand if rig.light.control == "spindle" else lambda _: None,
            )
            port = stack.enter_context(self.stage).port
            self.rig = replace(self.rig, stage=replace(stage, port=port))

    def read(self, timeout_s: float = 1.0) -> Frame:
        with ExitStack() as held:
            for emulator in filter(None, (self.lens, self.stage)):
                held.enter_context(emulator.lock)
                emulator.catch_up()  # or a frame could overtake a command that earns no reply
            return self.module.camera.read(timeout_s)

    def clock_ns(self) -> int:
        return self.module.camera.clock_ns()

    def close(self) -> None:
        self.module.camera.close()

    def place_by_hand(self, dioptres: float) -> None:
        """Hold the chart at that distance, a little unsteadily."""
        self._held_dioptres = dioptres

    def light_by_hand(self, share: float) -> None:
        """Set the lamp."""
        self.module.light = self._full_light * share

    def _dioptres_at(self, time_s: float) -> float:
        if self.stage is None or self.rig.stage is None:
            return self._held_dioptres * (1 + _HAND_SHARE * self._tremor(time_s)[2])
        return self.rig.dioptres(self.rig.stage.distance_mm(self.stage.position_mm(time_s)))

    def _shift_at(self, time_s: float) -> tuple[float, float]:
        x, y, _ = self._tremor(time_s) if self.stage is None else (0.0, 0.0, 0.0)
        return _HAND_PX * x, _HAND_PX * y

    def _tremor(self, time_s: float) -> list[float]:
        waves = np.sin(2 * np.pi * _HAND_HZ * time_s + self._phases)
        return [float(each) for each in waves @ (_HAND_HZ[0] / _HAND_HZ)]

    def _emulate_lens(self, profile: CameraProfile) -> tuple[SerialDevice, CameraProfile]:
        settings, lens = self.rig.lens, self.module.lens
        if settings.driver == "optotune":
            codes = 200.0 if settings.mode == "power" else 4095 / 16
            return OptotuneEmulator(lens.drive), replace(profile, code_map=((0, 0), (1, codes)))
        if settings.driver == "scf4":
            motor = Scf4Emulator(
                lambda steps: lens.drive((steps - _STEPS_AT_INFINITY) / _STEPS_PER_DIOPTRE),
                steps_per_s=50_000,
                clock=self._clock,
            )
            steps = ((0, _STEPS_AT_INFINITY), (1, _STEPS_AT_INFINITY + _STEPS_PER_DIOPTRE))
            latency = profile.latency_frames + 1  # the motor runs for a frame
            return motor, replace(profile, code_map=steps, latency_frames=latency)
        name = find_chip(settings.chip or "dw9817").name
        code_map = profile.code_map or CAMERA_MODULE_3.code_map
        pirate = BusPirateEmulator({settings.address: CHIP_EMULATORS[name](lens.drive_code)})
        return pirate, replace(profile, lens_chip=name, code_map=code_map)


@contextmanager
def simulate(rig: Rig, spec: ModuleSpec | None = None) -> Iterator[Simulation]:
    """Emulate the devices that `rig` names, around `spec` or the unit that its `[sim]` picks."""
    with ExitStack() as stack:
        yield Simulation(rig, spec or production_unit(rig.sim.seed, rig.sim.fault), stack)
