"""A `Picamera2` and its lens, opened so that afcore alone moves the lens."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from enum import StrEnum
from typing import Any

from afcore.devices import Device, Lens
from afcore.errors import DeviceError
from afcore.io.atomic import PathLike
from afcore.profile import CameraProfile
from afcore.profile.keys import MAX_LATENCY_FRAMES
from afcore.window import WeightedWindow, Window, check_windows
from afdrivers.cameras.models import SENSOR_MODELS
from afdrivers.discovery import SensorModule, Survey
from afdrivers.faults import FaultLog
from afdrivers.host import Host
from afdrivers.lenses.lens_position import LensPositionLens
from afdrivers.lenses.ports import LENS_POSITION, LensChoice, LensPort
from afdrivers.picamera import planning
from afdrivers.picamera.library import camera_model, load_tuning, open_camera
from afdrivers.picamera.phase_log import process_log
from afdrivers.picamera.pooled_phase import PooledPhase
from afdrivers.picamera.requests import RequestReader, luma_stream
from afdrivers.profiles import ProfileChoice, at_pitch, find_profile, profile_of_model
from afdrivers.profiles.libcamera import Table, af_block, profile_from_tuning

_NOMINAL_QUEUE_FRAMES = 4  # the queue that a profile's lens-position latency includes
_ANSWER_US = 19_000  # from the middle of a short exposure until its answer is on the bus
_SAME_SIZE = 1.5


class Contrast(StrEnum):
    """Where contrast comes from."""

    ISP = "isp"
    LUMA = "luma"


class Session(Device):
    """Call `prepare` before each start of the camera, and `open_lens` after the first."""

    def __init__(
        self,
        host: Host,
        found: Survey,
        number: int,
        lens: LensChoice,
        profile: ProfileChoice,
        *,
        contrast: Contrast,
        phase: bool = True,
        tuning: Table | PathLike | None = None,
        adapt: Callable[[type], type] = lambda camera_class: camera_class,
        **options: Any,
    ) -> None:
        self.faults = FaultLog()
        library = host.import_picamera2()
        self._contrast = contrast
        self._luma_width: int | None = None
        self._prepared = False
        self._queue_frames = self._settle_frames = 0
        sensor = found.sensors[number] if number < len(found.sensors) else None
        log = process_log() if phase else None
        with ExitStack() as opened, log.attached() if log else nullcontext():
            if log:
                opened.enter_context(log.verbose())
            self.model = camera_model(library, number, sensor)
            self.place = sensor.place if sensor else f"{self.model} {number}"
            table = load_tuning(library, self.model, tuning)
            self.af_block = af_block(table) if table else None
            self.profile = find_profile(profile, self._model_profile(sensor, table, bool(tuning)))
            has_phase = phase and planning.can_log_phase(self.model, sensor, table)
            self.plan = planning.plan(host, sensor, lens, has_phase, contrast is Contrast.LUMA)
            self._port = LensPort(host, found, self.plan.lens, sensor.lens if sensor else None)
            opened.enter_context(self._port)
            if table:
                table = planning.retune(table, self.plan, self.profile, self._port.kernel_code)
            self.picam2 = open_camera(adapt(library.Picamera2), number, table, **options)
            opened.callback(self.picam2.close)
            opened.callback(self._port.close)  # park first: a bare chip stops with the camera

            self.reader = RequestReader(library.MappedArray, self.faults)
            if self.plan.lens.path == LENS_POSITION:
                self.reader.lens = opened.enter_context(self._lens_position(retuned=bool(table)))
            if log and self.plan.logs_phase and "AfWindows" in self.picam2.camera_controls:
                self.reader.phase = PooledPhase(log, self.set_controls, self.faults)
            self._resources = opened.pop_all()

    @property
    def evidence(self) -> str:
        """What frames carry, in words."""
        contrast = "the ISP's contrast" if self._contrast is Contrast.ISP else "luma"
        return f"pooled phase and {contrast}" if self.reader.phase else contrast

    @property
    def settle_frames(self) -> int:
        """From a write to the lens to the first frame that shows it, at the present frame rate."""
        stride, period_us = self.reader.stride, self.reader.period_us
        if stride == 1:
            return self._settle_frames
        # In a quicker stream, part of the wait passes in the requests between two frames.
        wait_us = (self._settle_frames - 1) * period_us + _ANSWER_US
        return math.ceil(wait_us / (stride * period_us))

    @property
    def latency_frames(self) -> int:
        """`settle_frames`, after any wait in libcamera's queue."""
        if (queued := self.reader.lens) is None:
            return self.settle_frames
        waiting = queued.queue_frames or math.ceil(self._queue_frames / self.reader.stride)
        return min(self.settle_frames + waiting, MAX_LATENCY_FRAMES)

    def set_controls(self, controls: dict[str, Any]) -> None:
        """Set controls past any subclass that watches for focus controls."""
        getattr(self.picam2, "libcamera_controls", self.picam2.controls).set_controls(controls)

    def aim(self, window: Sequence[float] | None) -> None:
        """Have phase pooled over a window; None is the centre."""
        if self.reader.phase:
            self.reader.phase.window = Window.centre() if window is None else Window.checked(window)

    def follow(self, call: str, *args: Any) -> None:
        """Take in a call on the controller."""
        if call == "set_window":
            self.aim(args[0])
        elif call == "set_windows":
            self.aim_at_heaviest(check_windows(args[0]))

    def aim_at_heaviest(self, windows: Sequence[WeightedWindow]) -> None:
        """One pooled value cannot choose among windows of equal weight, so contrast must."""
        heaviest = [w for w in windows if w.weight == max(each.weight for each in windows)]
        if len(heaviest) <= 1:
            self.aim(heaviest[0].window if heaviest else None)
        elif self.reader.phase:
            self.reader.phase.window = None

    def prepare(self) -> None:
        """Fit to the camera's configuration. The first one fixes the profile."""
        config, reader = self.picam2.camera_config, self.reader
        reader.restart(self.picam2)
        self._queue_frames = config["buffer_count"]
        stream = luma_stream(config)
        width = config[stream]["size"][0] if stream else 0
        if not self._prepared:
            self._fix_profile(width)
            self._prepared = True
        # Luma at another scale, such as a still's, would not compare with what went before.
        same_size = self._luma_width and 1 / _SAME_SIZE < width / self._luma_width < _SAME_SIZE
        reader.stream = stream if same_size else None
        reader.wants_statistics = self._contrast is Contrast.ISP
        if reader.wants_statistics:
            self.set_controls({"StatsOutputEnable": True})
        if reader.phase:
            reader.phase.restart(reader.crop, self._queue_frames)
        if reader.lens:
            reader.lens.restart()

    def open_lens(self) -> Lens:
        """Take control of the lens, which closes with the session."""
        return self.reader.lens or self._port.open(self.profile, self.faults)

    def close(self) -> None:
        self._resources.close()

    def _model_profile(
        self, sensor: SensorModule | None, tuning: Table | None, users_tuning: bool
    ) -> CameraProfile:
        profile = profile_of_model(self.model, sensor.lens.chip if sensor and sensor.lens else None)
        if tuning and af_block(tuning) and (users_tuning or profile.code_map is None):
            return profile_from_tuning(tuning, profile)
        return profile

    def _lens_position(self, retuned: bool) -> LensPositionLens:
        if (offered := self.picam2.camera_controls.get("LensPosition")) is None:
            raise DeviceError(planning.no_lens_driver(self.model))
        far, near = planning.lens_scale(self.profile).limits
        if not retuned:
            far, near = max(far, offered[0]), min(near, offered[1])
        return LensPositionLens(self.set_controls, (far, near), self.faults, self.plan.lens.start)

    def _fix_profile(self, luma_width: int) -> None:
        profile, path, model = self.profile, self.plan.lens.path, SENSOR_MODELS.get(self.model)
        if "StatsOutputEnable" not in self.picam2.camera_controls:
            self._contrast = Contrast.LUMA
        if self._contrast is Contrast.LUMA:
            if not luma_width:
                raise DeviceError("no stream has luma to measure: add a YUV420 lores stream")
            self._luma_width = luma_width
            profile = replace(profile, black_level=0, white_level=255)
            if model:
                profile = at_pitch(profile, model.cell_um * self.reader.crop[2] / luma_width)
        elif model:
            profile = at_pitch(profile, model.cell_um * model.binning)
        if model and self.reader.phase and profile.pixel_pitch_um:
            self.reader.phase.scale = model.cell_um * model.binning / profile.pixel_pitch_um
        self._settle_frames = profile.for_lens_path(path).latency_frames
        if self.reader.lens and path in profile.path_latency_frames:
            self._settle_frames = max(1, self._settle_frames - _NOMINAL_QUEUE_FRAMES)
        self.profile = replace(profile, latency_frames=self.latency_frames)
