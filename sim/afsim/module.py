"""A whole camera module, behind the same `Camera` and `Lens` as real hardware."""

from collections.abc import Hashable

import numpy as np

from afcore.checks import check_number, clamp_number
from afcore.devices import Camera, Lens
from afcore.errors import DeviceError
from afcore.frame import Floats, Frame, PhaseMap, Pixels
from afsim.clock import VirtualClock
from afsim.coil import Coil, Exposed
from afsim.imager import Imager
from afsim.scene import Scene
from afsim.sensor import Sensor
from afsim.spec import CAMERA_MODULE_3, ModuleSpec, Output
from afsim.statistics import isp_contrast, masked_pixel_phase

_VISIBLE_WOBBLE_PX = 0.5
_SAME_FOCUS_DIGITS = 4


class SimulatedModule:
    """One unit looking at a scene. The same seed and commands give the same frames.

    `scene`, `light`, `exposure_us`, `gain`, `frame_rate`, `latency_frames`, `outputs` and
    `coil.spec` may be assigned between frames.
    """

    def __init__(
        self,
        scene: Scene,
        spec: ModuleSpec | None = None,
        seed: int = 0,
        start: float = 1.0,
        *,
        light: float = 1000.0,
    ) -> None:
        self.spec = spec = spec or ModuleSpec()
        self.profile = profile = spec.profile
        """What the maker would say of it, which is not quite the truth."""
        self.scene = scene
        self.light = light
        """Electrons per half pixel from a picture value of 1, at the spec's exposure."""
        self.exposure_us = spec.exposure_us
        self.gain: float | None = None
        """Analogue gain. None follows the light, as an auto-exposure would."""
        self.frame_rate = spec.frame_rate
        self.latency_frames = profile.latency_frames + spec.extra_latency_frames
        self.outputs = spec.outputs
        self.clock = VirtualClock()

        far, near = profile.lens_range
        start = clamp_number("start", start, profile.lens_range)
        stops = spec.coil.stops_dioptres or (far - (near - far) / 2, near + (near - far) / 2)
        focal_length_mm = profile.focal_length_mm or CAMERA_MODULE_3.focal_length_mm or 0
        self.coil = Coil(spec.coil, focal_length_mm, stops, start)
        self.imager = Imager(spec)
        levels = (profile.black_level, min(profile.white_level or 1023, 65535))
        self.sensor = Sensor(spec.sensor, (2, *spec.shape), levels, np.random.default_rng(seed))
        self.camera = SimulatedCamera(self)
        self.lens = SimulatedLens(self, start)

        self.true_focus = self.coil.focus_for(start)
        """The distance that was sharp in the middle of the last frame, in dioptres."""
        self._frame_time_s = 0.0
        self._raw: Pixels = np.zeros((2, *spec.shape), np.uint16)
        self._lit: tuple[Hashable, Floats] | None = None

    @property
    def period_ns(self) -> int:
        """The time between frames."""
        return round(1e9 / self.frame_rate)

    @property
    def true_gain(self) -> float:
        """Disparity per dioptre between the views' centroids, in the middle of the field."""
        return self.imager.disparity_per_dioptre

    @property
    def true_subject(self) -> float:
        """The subject's distance during the last frame, in dioptres."""
        return self.scene.subject_dioptres(self._frame_time_s)

    @property
    def true_picture(self) -> Floats:
        """The last frame from 0 (black) to 1 (white), whichever outputs it had."""
        black, white = self.sensor.black_level, self.sensor.white_level
        return np.asarray((self._raw.mean(axis=0, dtype=np.float32) - black) / (white - black))

    def defocus(self) -> float:
        """Subject minus focus during the last frame, in true dioptres."""
        return self.true_subject - self.true_focus

    def expose(self, index: int, timestamp_ns: int, frames_on: int = 1) -> Frame:
        """The frame that starts at that time, `frames_on` frames after the last one."""
        focus = self.coil.expose(timestamp_ns, self.exposure_us, frames_on)
        self.true_focus, self._frame_time_s = focus.mean, timestamp_ns / 1e9
        mean_e = check_number("light", self.light, 0) * self.exposure_us / self.spec.exposure_us
        gain = self.sensor.gain_for(mean_e) if self.gain is None else self.gain
        left, right = self._raw = self.sensor.read(
            self._views(focus) * mean_e, self.exposure_us, gain
        )

        pair, plain, phase, contrast = (output in self.outputs for output in Output)
        # Rounding halves to even keeps the black level unbiased.
        image = np.rint((left + right.astype(np.float32)) / 2) if plain or contrast else left
        return Frame(
            index=index,
            timestamp_ns=timestamp_ns,
            left=left if pair else None,
            right=right if pair else None,
            image=image.astype(np.uint16) if plain else None,
            phase=self._sensor_phase(left, right) if phase else None,
            contrast=isp_contrast(image, self.spec.sensor.contrast_grid) if contrast else None,
            exposure_us=self.exposure_us,
            gain=gain,
        )

    def _views(self, focus: Exposed) -> Floats:
        """The noiseless views, kept for as long as nothing moves."""
        scene, time_s = self.scene, self._frame_time_s
        shaken = focus.wobble * self.profile.blur_px_per_dioptre > _VISIBLE_WOBBLE_PX
        offsets = (-focus.wobble, focus.wobble) if shaken else (0,)
        positions = [round(focus.mean + offset, _SAME_FOCUS_DIGITS) for offset in offsets]
        poses = [(layer.dioptres_at(time_s), *layer.shift_at(time_s)) for layer in scene.layers]
        key = (scene, *positions, *poses)
        if self._lit is None or self._lit[0] != key:
            views = [self.imager.views(scene, position, time_s) for position in positions]
            self._lit = (key, (views[0] + views[1]) / 2 if shaken else views[0])
        return self._lit[1]

    def _sensor_phase(self, left: Pixels, right: Pixels) -> PhaseMap:
        (across, along), grid = self.spec.sensor.masked_pitch_px, self.spec.sensor.phase_grid
        vertical = self.profile.split == "vertical"
        if vertical:
            left, right, grid = left.T, right.T, grid[::-1]
        masked = np.s_[across // 2 :: across, along // 2 :: along]
        far, near = self.profile.lens_range
        search_px = abs(self.true_gain / self.spec.optics.gain_factor) * (near - far) * 1.3
        found = masked_pixel_phase(left[masked], right[masked], grid, along, search_px)
        return PhaseMap(found.disparity.T, found.confidence.T) if vertical else found


class SimulatedCamera(Camera):
    """Each read moves the clock to the next frame. Sleeping on the clock drops frames."""

    def __init__(self, module: SimulatedModule) -> None:
        self._module = module
        self._index, self._timestamp_ns = -1, 0
        self.closed = False

    def read(self, timeout_s: float = 1.0) -> Frame:
        """The newest frame not yet read."""
        if self.closed:
            raise DeviceError("the simulated camera is closed")
        clock, period_ns = self._module.clock, self._module.period_ns
        frames_on = max(1, (clock.now_ns - self._timestamp_ns) // period_ns)
        self._index += frames_on
        self._timestamp_ns += frames_on * period_ns
        clock.now_ns = max(clock.now_ns, self._timestamp_ns)
        return self._module.expose(self._index, self._timestamp_ns, frames_on)

    def clock_ns(self) -> int:
        """The virtual time."""
        return self._module.clock.now_ns

    def close(self) -> None:
        """Refuse further reads."""
        self.closed = True


class SimulatedLens(Lens):
    """Positions are nominal dioptres, as a driver's are."""

    def __init__(self, module: SimulatedModule, start: float) -> None:
        self._module = module
        self._position = start

    @property
    def limits(self) -> tuple[float, float]:
        """The profile's lens range."""
        return self._module.profile.lens_range

    @property
    def position(self) -> float:
        """Where it was last told to be."""
        return self._position

    def move(self, dioptres: float) -> None:
        """Start a move, within `limits`."""
        self.drive(clamp_number("lens command", dioptres, self.limits))

    def drive(self, dioptres: float) -> None:
        """Start a move that only the mechanical stops limit, as an emulated driver chip would."""
        module = self._module
        self._position = check_number("lens command", dioptres)
        delay_ns = (module.latency_frames - 1) * module.period_ns
        module.coil.command(dioptres, module.clock.now_ns + delay_ns)

    def drive_code(self, code: float) -> None:
        """`drive` by DAC code."""
        coil = self._module.coil.spec
        self.drive((code - coil.infinity_code) / coil.codes_per_dioptre)

    def close(self) -> None:
        """Park at the far limit."""
        self.move(self.limits[0])
