"""A simulated module on an emulated bench, which the real drivers reach over pseudo-terminals."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace

import numpy as np

from afcore.devices import Camera
from afcore.frame import Frame
from afcore.profile import CameraProfile
from afdrivers.lenses.chips import find_chip
from afsim import CAMERA_MODULE_3, Layer, ModuleSpec, Scene, SimulatedModule
from afsim.clock import VirtualClock
from afsim.emulators.bus_pirate import BusPirateEmulator
from afsim.emulators.coil_chips import CHIP_EMULATORS
from afsim.emulators.grbl import GrblEmulator
from afsim.emulators.optotune import OptotuneEmulator
from afsim.emulators.scf4 import Scf4Emulator
from afsim.emulators.serial_device import SerialDevice
from afsim.scene import unit_mean
from aftools.rig.chart import draw_chart
from aftools.rig.settings import Rig

_STEPS_PER_DIOPTRE, _STEPS_AT_INFINITY = 100.0, -500.0
_HAND_PX, _HAND_SHARE = 2.0, 0.01  # how far a held chart wanders sideways, and in distance
_HAND_HZ = np.array([0.23, 0.61, 1.7])


class _SkippingClock:
    """Virtual time for the emulators, so that a long move takes no time."""

    def __init__(self) -> None:
        self._clock = VirtualClock()
        self.origin_s = 0.0
        """When the present module's clock started."""

    def follow(self, clock: VirtualClock) -> None:
        """Go on from now by a new module's clock."""
        self.origin_s, self._clock = self.now_s(), clock

    def now_s(self) -> float:
        return self.origin_s + self._clock.monotonic()

    def skip_to(self, time_s: float) -> None:
        if time_s > self.now_s():
            self._clock.sleep(time_s - self.now_s() + 1e-9)


class SimulatedFixture:
    """The stage and the lamp, which stay as modules come and go. `rig` has the stage's port."""

    def __init__(self, rig: Rig, stack: ExitStack) -> None:
        self.rig, self.clock = rig, _SkippingClock()
        self.stage: GrblEmulator | None = None
        self.light = rig.light.level
        self.on_light: Callable[[float], None] = lambda _: None
        if (stage := rig.stage) is not None:
            self.stage = GrblEmulator(
                axis=stage.axis,
                settings={22: stage.homing},
                clock=self.clock,
                on_light=self._set_light if rig.light.control == "spindle" else lambda _: None,
            )
            self.rig = replace(rig, stage=replace(stage, port=stack.enter_context(self.stage).port))

    def _set_light(self, share: float) -> None:
        self.light = share
        self.on_light(share)


class Simulation(Camera):
    """One module on the fixture, as the bench's camera. `rig` has the emulators' ports."""

    def __init__(
        self,
        fixture: SimulatedFixture,
        spec: ModuleSpec,
        serial_number: str,
        noise_seed: int,
        stack: ExitStack,
    ) -> None:
        rig = self.rig = fixture.rig
        self.stage, self._clock, self.serial_number = fixture.stage, fixture.clock, serial_number
        self._held_dioptres = 2.5
        self._phases = np.random.default_rng(noise_seed).uniform(0, 2 * np.pi, (3, _HAND_HZ.size))
        chart = unit_mean(
            draw_chart((spec.shape[0] * 5 // 4, spec.shape[1] * 5 // 4), rig.sim.seed)
        )
        scene = Scene((Layer(chart, self._dioptres_at, shift_px=self._shift_at),))
        self.module = SimulatedModule(scene, spec, noise_seed)
        """The truth, for tests of the rig itself."""
        self._full_light = self.module.light / rig.light.level
        with self.stage.lock if self.stage else nullcontext():
            self._clock.follow(self.module.clock)
            fixture.on_light = self.light_by_hand
            self.light_by_hand(fixture.light)
        self.lens, self.profile = self._emulate_lens(spec.profile)
        driver = "bus-pirate" if rig.lens.driver == "auto" else rig.lens.driver
        port = stack.enter_context(self.lens).port
        self.rig = replace(rig, lens=replace(rig.lens, driver=driver, port=port))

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
        position_mm = self.stage.position_mm(self._clock.origin_s + time_s)
        return self.rig.dioptres(self.rig.stage.distance_mm(position_mm))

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
