"""One camera behind the plug-in: its controller, its controls and its lens."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from afcore.control.decision import Decision, Mode, State
from afcore.control.loop import FocusLoop
from afcore.devices import Camera, Lens
from afcore.errors import DeviceError
from afcore.frame import Frame
from afcore.window import Window
from afdrivers.af_controls import AfControls, Ranges
from afdrivers.bridge.frames import FrameAssembler, WrittenTimeline
from afdrivers.bridge.protocol import Message, Reply, Timing
from afdrivers.bridge.units import Unit
from afdrivers.learning import LearnedStore
from afdrivers.lenses.scale import START_DIOPTRES, CodeScale
from afdrivers.profiles import within_travel


class _PluginCamera(Camera):
    """Its frames are handed to the loop."""

    def read(self, timeout_s: float = 1.0) -> Frame:
        raise DeviceError("this camera is read by libcamera")

    def clock_ns(self) -> int:
        return 0  # `WrittenTimeline` needs no clock

    def close(self) -> None:
        pass


class _PluginLens(Lens):
    """Its position goes out with each reply. The kernel parks it when libcamera lets go."""

    def __init__(self, scale: CodeScale, start: float) -> None:
        self.scale, self._position = scale, scale.clamp(start)

    @property
    def limits(self) -> tuple[float, float]:
        return self.scale.limits

    @property
    def position(self) -> float:
        return self._position

    def move(self, dioptres: float) -> None:
        self._position = self.scale.clamp(dioptres)

    def close(self) -> None:
        pass


class BridgedCamera:
    """A camera that libcamera has opened. Its methods may be called from any thread.

    `settings` are those of `Autofocus`, but for `mode`: libcamera starts in manual mode.
    """

    def __init__(self, unit: Unit, state_folder: Path | None = None, **settings: Any) -> None:
        self.unit = unit
        self.decision: Decision | None = None
        """The answer to the last frame."""
        self.error: str | None = None
        """Why focus has stopped, if it has. The lens then holds."""
        self.changed = threading.Condition()
        """Held while a message is answered, and notified after."""
        self.frames = self.late_frames = 0
        """How many frames were answered, and how many of those missed their deadline."""

        scale = CodeScale(unit.profile, 0, unit.highest_code)
        normal = unit.af_block.get("ranges", {}).get("normal", {})
        self._lens = _PluginLens(scale, normal.get("default", START_DIOPTRES))
        self._start = self._lens.position
        profile = within_travel(unit.profile, scale.limits)
        place = unit.sensor.place if unit.sensor else ""
        # A camera that cannot be told from others must not get what was learned of them.
        self.store = LearnedStore(state_folder if unit.sensor else None, place, "bridge")
        """Whoever made the camera closes this."""
        controller = self.store.autofocus(profile, mode=Mode.MANUAL, **settings)
        self.loop = FocusLoop(_PluginCamera(), self._lens, controller)
        """For its `observers`, which run while libcamera waits."""
        self.loop.timeline = self._timeline = WrittenTimeline(self._start, profile.latency_frames)
        self._travel = controller.limits
        ranges = Ranges.within(self._travel, unit.af_block)
        self.controls = AfControls(self.loop.send, self._travel, ranges, controller.settings.pull_s)
        """For its `mode`, `state` and `pause`."""
        self.controls.set_default_window(controller.settings.window)
        if controller.settings.windows:
            self.controls.set_default_windows(controller.settings.windows)
        self._assembler = FrameAssembler()
        self._was_late = False
        self._was_answered = False  # whether the last frame reached the controller
        self._index = -profile.latency_frames - 1  # the lens has arrived by the first frame
        self._place(min(max(self._start, self._travel[0]), self._travel[1]))

    @property
    def lens_position(self) -> float:
        """Where the lens was last told to be, in dioptres."""
        return self._lens.position

    def apply(self, controls: Mapping[str, Any]) -> None:
        """Act on libcamera's focus controls at the next frame, without a wait in its queue."""
        with self.changed:
            if (position := self.controls.apply(controls)) is not None:
                self._place(position)

    def set_window(self, window: Sequence[float] | None) -> None:
        """Where to focus unless `AfMetering` asks for windows, as shares of the sensor's field."""
        with self.changed:
            self.controls.set_default_window(None if window is None else Window.checked(window))

    def answer(self, message: Message, ready: bool = True) -> Reply:
        """Take in a message. Until the kernels are `ready`, only the controls count."""
        with self.changed:
            was_idle = self.controls.state is not State.SCANNING
            for name, value in message.controls:
                self.apply({name: value})
            starts_a_search = was_idle and self.controls.state is State.SCANNING
            if mode := message.mode:
                self._assembler.mode = mode
                self.controls.set_field((mode.x, mode.y, mode.width, mode.height))
            if message.timing and self._was_answered:
                self._note_lateness(bool(message.timing.late))
            frame = self._assembler.assemble(message, starts_a_search) if ready else None
            if frame and message.timing:
                self._step(frame, message.timing)
            if message.timing:
                self._was_answered = frame is not None
            self.changed.notify_all()
            state, pause_state = self.controls.metadata.values()
            code, position = self._lens.scale.code(self.lens_position), self.lens_position
            return Reply(
                self.controls.af_mode,
                state,
                pause_state,
                code,
                position,
                *self._travel,
                self._start,
            )

    def fail(self, error: str) -> None:
        """Note that focus has stopped."""
        with self.changed:
            self.error = error
            self.changed.notify_all()

    def _note_lateness(self, late: bool) -> None:
        """Lateness that keeps up is a longer latency, which the controller finds for itself."""
        if late and not self._was_late:
            self._timeline.note_late(self._index + 1)
        self.late_frames += late
        self._was_late = late

    def _step(self, frame: Frame, timing: Timing) -> None:
        # A change waits for a search to end, unless it is only beginning.
        if self.decision is None or self.decision.state is not State.SCANNING:
            present = self.loop.controller.profile.latency_frames
            usual = self.unit.profile.latency_frames
            if (frames := self._assembler.latency_frames(timing, usual, present)) != present:
                self.loop.send("set_latency", frames)
        self.decision = self.loop.answer(frame).decision
        self.controls.observe(self.decision.state)
        self.frames += 1
        self._index = frame.index
        self._timeline.note_written(frame.index, self._lens.position)

    def _place(self, position: float) -> None:
        """A manual move leaves with this reply, ahead of the controller's next turn."""
        self._lens.move(position)
        self._timeline.note_written(self._index + 1, self._lens.position)
