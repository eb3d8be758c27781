"""A whole camera module, behind the same `Camera` and `Lens` as real hardware."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from afcore.checks import check_number, clamp_number
from afcore.frame import Floats, Frame, PhaseMap, Pixels
from afsim.clock import VirtualClock
from afsim.coil import Coil, Exposed
from afsim.devices import SimulatedCamera, SimulatedLens
from afsim.hand import Hand, Shake
from afsim.imager import Imager
from afsim.isp import Isp
from afsim.mixture import focus_mixture
from afsim.scene import Scene
from afsim.sensor import Sensor
from afsim.spec import CAMERA_MODULE_3, ModuleSpec, Output
from afsim.statistics import isp_contrast, masked_pixel_phase
from afsim.timing import arrival

_SAME_FOCUS_DIGITS = 4


class SimulatedModule:
    """One unit looking at a scene. The same seed and commands give the same frames.

    `scene`, `light`, `exposure_us`, `gain`, `frame_rate`, `latency_frames`, `timeline`,
    `readout_us`, `outputs` and `coil.spec` may be assigned between frames.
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
        self.profile = profile = replace(spec.profile, picture_size=None)  # it sets no frame size
        """What the maker would say of it, which is not quite the truth."""
        if Output.LUMA in spec.outputs:
            self.profile = replace(
                profile, black_level=0, white_level=255, shot_noise=None, read_noise=None
            )
        self.scene = scene
        self.light = light
        """Electrons per half pixel from a picture value of 1, at the spec's exposure."""
        self.exposure_us = spec.exposure_us
        self.gain: float | None = None
        """Analogue gain. None follows the light, as an auto-exposure would."""
        self.frame_rate = spec.frame_rate
        self._latency_frames = profile.latency_frames + spec.extra_latency_frames
        self.timeline = spec.timeline
        self.latency_is_assigned = False
        self.readout_us = spec.readout_us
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
        self.isp = Isp(spec.isp, *levels)
        # Each trouble has its own random numbers, so that adding one changes no other.
        self.hand = Hand(spec.hand, np.random.default_rng([seed, 1])) if spec.hand else None
        self._lateness = np.random.default_rng([seed, 2])
        self.camera = SimulatedCamera(self)
        self.lens = SimulatedLens(self, start)

        self.true_focus = self.coil.focus_for(start)
        """The distance that was sharp in the middle of the last frame, in dioptres."""
        self._focus = Exposed(self.true_focus, 0)
        self._frame_ns, self._first_frame_ns = 0, self.period_ns
        self._raw: Pixels = np.zeros((2, *spec.shape), np.uint16)
        self._lit: tuple[Hashable, Floats] | None = None

    @property
    def period_ns(self) -> int:
        """The time between frames."""
        return round(1e9 / self.frame_rate)

    @property
    def latency_frames(self) -> float:
        """The true latency. Assigning one replaces the `timeline`."""
        if self.timeline:
            delay_ns = self.timeline.delay_ns(self._exposure_at(self._frame_ns)[0], self.period_ns)
            return max(delay_ns / self.period_ns + self.spec.extra_latency_frames, 1)
        return self._latency_frames

    @latency_frames.setter
    def latency_frames(self, frames: float) -> None:
        check_number("latency_frames", frames, 1)
        self._latency_frames, self.timeline, self.latency_is_assigned = frames, None, True

    @property
    def true_gain(self) -> float:
        """Disparity per dioptre between the views' centroids, in the middle of the field."""
        return self.imager.disparity_per_dioptre

    @property
    def true_subject(self) -> float:
        """The subject's distance during the last frame, in dioptres."""
        return self.scene.subject_dioptres(self._frame_ns / 1e9)

    @property
    def true_picture(self) -> Floats:
        """The last frame from 0 (black) to 1 (white), whichever outputs it had."""
        black, white = self.sensor.black_level, self.sensor.white_level
        return np.asarray((self._raw.mean(axis=0, dtype=np.float32) - black) / (white - black))

    def defocus(self) -> float:
        """Subject minus focus during the last frame, in true dioptres."""
        return self.true_subject - self.true_focus

    def mean_focus_error(self) -> float:
        """The size of the defocus, averaged over the last exposure if the lens travelled in it."""
        positions = np.array(self._focus.path or [self.true_focus])
        return float(np.abs(self.true_subject - positions).mean())

    def send(self, dioptres: float) -> None:
        """Start a command on its way to the coil."""
        late = self._lateness.random() < self.spec.late_share
        sent_ns, period_ns = self.clock.now_ns + late * self.period_ns, self.period_ns
        if self.timeline:
            arrives_ns, mid_exposure = sent_ns + round(self.latency_frames * period_ns), True
        else:
            exposure_us = self._exposure_at(self._frame_ns)[0]
            arrives_ns, mid_exposure = arrival(
                self._latency_frames, sent_ns, self._frame_ns, period_ns, exposure_us
            )
        self.coil.command(dioptres, arrives_ns, mid_exposure=mid_exposure)

    def expose(self, index: int, timestamp_ns: int, frames_on: int = 1) -> Frame:
        """The frame whose middle row starts then, `frames_on` frames after the last one."""
        exposure_us, gain = self._exposure_at(timestamp_ns)
        self._focus = self.coil.expose(timestamp_ns, exposure_us, frames_on)
        self.true_focus, self._frame_ns = self._focus.mean, timestamp_ns
        return self._render(index, exposure_us, gain)

    def _exposure_at(self, timestamp_ns: int) -> tuple[float, float]:
        """Exposure time and gain. An auto-exposure's error goes into the time, as far as it can."""
        settled_e = check_number("light", self.light, 0) * self.exposure_us / self.spec.exposure_us
        gain = self.sensor.gain_for(settled_e) if self.gain is None else self.gain
        error = self.spec.lighting.exposure_error(max(timestamp_ns - self._first_frame_ns, 0) / 1e9)
        longer = min(error, max(self.period_ns / 1000 / self.exposure_us, 1))
        return self.exposure_us * longer, gain * (error / longer)

    def _render(self, index: int, exposure_us: float, gain: float) -> Frame:
        spec, outputs = self.spec, self.outputs
        shutter = (self._frame_ns / 1e9, exposure_us / 1e6, self.readout_us / 1e6, spec.shape[0])
        mean_e = self.light * exposure_us / spec.exposure_us * spec.lighting.on_rows(*shutter)
        views = self._views(self.hand.shake(*shutter) if self.hand else None)
        left, right = self._raw = self.sensor.read(views * mean_e, exposure_us, gain)

        image = contrast = None
        if outputs & (Output.IMAGE | Output.LUMA | Output.CONTRAST):
            # Rounding halves to even keeps the black level unbiased.
            plain = np.rint((left + right.astype(np.float32)) / 2).astype(np.uint16)
            if Output.CONTRAST in outputs:
                contrast = isp_contrast(plain, spec.sensor.contrast_grid)
            if Output.LUMA in outputs:
                image = self.isp.luma(plain)
            elif Output.IMAGE in outputs:
                image = plain
        return Frame(
            index=index,
            timestamp_ns=self._frame_ns,
            left=left if Output.PAIR in outputs else None,
            right=right if Output.PAIR in outputs else None,
            image=image,
            phase=self._sensor_phase(left, right) if Output.PHASE in outputs else None,
            contrast=contrast,
            exposure_us=exposure_us,
            gain=gain,
            readout_us=self.readout_us or None,
        )

    def _views(self, shake: Shake | None) -> Floats:
        """The noiseless views, kept for as long as nothing moves."""
        scene, time_s = self.scene, self._frame_ns / 1e9
        distances = [layer.dioptres_at(time_s) for layer in scene.layers]
        mixture = focus_mixture(self._focus, distances, self.profile.blur_px_per_dioptre)
        mixture = [(round(focus, _SAME_FOCUS_DIGITS), share) for focus, share in mixture]
        shifts = [tuple(layer.shift_at(time_s)) for layer in scene.layers]
        key = (scene, shake, *mixture, *distances, *shifts)
        if self._lit is None or self._lit[0] != key:
            first, *rest = (
                share * self.imager.views(scene, focus, time_s, shake) for focus, share in mixture
            )
            self._lit = (key, sum(rest, first))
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
        found = PhaseMap(found.disparity + self.spec.sensor.masked_offset_px, found.confidence)
        return PhaseMap(found.disparity.T, found.confidence.T) if vertical else found
