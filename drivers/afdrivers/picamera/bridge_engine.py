"""With the bridge: the controller runs inside libcamera's own call, on the whole phase grid."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from afcore.control.loop import Step
from afcore.devices import Device
from afcore.errors import DeviceError
from afcore.window import WeightedWindow, Window
from afdrivers.af_controls import Rectangle
from afdrivers.bridge.in_process import serve_in_process
from afdrivers.discovery import Survey
from afdrivers.faults import FaultLog
from afdrivers.host import Host
from afdrivers.profiles import ProfileChoice

BRIDGE = "bridge"
_SAME_CROP = 0.85


class BridgeEngine(Device):
    """An `Engine`. `settings` are those of `Autofocus`, but for `mode` and `window`."""

    def __init__(
        self,
        host: Host,
        found: Survey,
        number: int,
        profile: ProfileChoice,
        open_camera: Callable[[], Any],
        observer: Callable[[Step], None],
        **settings: Any,
    ) -> None:
        self.lens_path, self.faults = BRIDGE, FaultLog()
        self._windows: Sequence[WeightedWindow] = ()
        self._field: Rectangle = (0, 0, 0, 0)
        self._crop = self._field
        self._late_frames = 0
        profiles = [profile if each == number else None for each in range(number + 2)]
        with ExitStack() as opened:
            serving = serve_in_process(profiles, host=host, sensors=found.sensors, **settings)
            server = opened.enter_context(serving)
            self.picam2 = open_camera()
            opened.callback(self.picam2.close)
            if (camera := server.camera(number)) is None:
                raise DeviceError("libcamera did not load the bridge")
            server.ready.wait()
            self._resources = opened.pop_all()
        self._camera, self.loop, self.profile = camera, camera.loop, camera.loop.controller.profile
        self.controls, self.changed = camera.controls, camera.changed
        self.loop.observers.append(observer)

    @property
    def error(self) -> str | None:
        return self._camera.error

    def apply(self, controls: Mapping[str, Any]) -> None:
        self._camera.apply(controls)

    def send(self, name: str, *args: Any) -> None:
        self.loop.send(name, *args)

    def aim(self, windows: Sequence[WeightedWindow], frame_index: int | None = None) -> None:
        """The bridge's frames cover the sensor's whole field, whatever the picture is cut to."""
        self._windows = windows
        if self._crop != self._field:
            (left, top, across, down), field = self._crop, self._field
            windows = [
                WeightedWindow(
                    (left + x * across - field[0]) / field[2],
                    (top + y * down - field[1]) / field[3],
                    width * across / field[2],
                    height * down / field[3],
                    weight,
                )
                for x, y, width, height, weight in windows or [WeightedWindow(*Window.centre())]
            ]
        self.controls.set_default_windows(windows, frame_index)

    def before_start(self) -> None:
        _, field, crop = self.picam2.camera_controls["ScalerCrop"]
        self._follow(tuple(field), tuple(crop))

    def after_start(self) -> None:
        pass

    def take(self, request: Any) -> None:
        self._follow(self._field, tuple(request.get_metadata().get("ScalerCrop", self._crop)))
        if self._camera.late_frames > self._late_frames:
            self._late_frames += 1
            self.faults.note("late", "focus answered a frame late, so the lens waited for the next")

    def close(self) -> None:
        self._resources.close()

    def _follow(self, field: Rectangle, crop: Rectangle) -> None:
        # A crop that cancels breathing must not put a tracking window back where it began.
        moved = not self._crop[2] or Window(*crop).overlap(Window(*self._crop)) < _SAME_CROP
        if field != self._field or moved:
            with self.changed:
                self._field, self._crop = field, crop
                self.aim(self._windows)
