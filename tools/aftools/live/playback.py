"""A recording as a source: `Replay`, round and round, in the shape of a loop."""

from dataclasses import replace
from itertools import chain
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.loop import FocusLoop, Step
from afcore.devices import Camera
from afcore.frame import Frame
from afcore.io.recording import Recording
from afcore.profile import CameraProfile
from afcore.replay import Replay
from afcore.stack_camera import PERIOD_NS, StackLens
from aftools.common.options import profile_with
from aftools.live.pictures import develop
from aftools.live.source import Developed, Pacer, Source, VirtualBoard

_LONGEST_GAP_NS = 1_000_000_000


class _Player(Camera):
    """Each read replays one step. Its count and clock run on over gaps and fresh starts."""

    def __init__(self, recording: Recording, profile: CameraProfile, settings: dict[str, Any]):
        self.settings = settings
        """What overrules the recording, from the next `rewind`."""
        self._recording = recording
        self._profile = None if profile == recording.profile else profile
        self._index, self._time_ns, self._recorded_ns = -1, 0, 0
        self.rewind()

    def rewind(self) -> None:
        self.replay = Replay(self._recording, profile=self._profile, **self.settings)
        self._steps = chain.from_iterable(iter(lambda: self.replay, None))

    def read(self, timeout_s: float = 1.0) -> Frame:
        recorded, decision = next(self._steps)
        gap_ns = recorded.frame.timestamp_ns - self._recorded_ns
        self._recorded_ns += gap_ns
        self._time_ns += gap_ns if 0 < gap_ns < _LONGEST_GAP_NS else PERIOD_NS
        self._index += 1 + recorded.dropped
        frame = replace(recorded.frame, index=self._index, timestamp_ns=self._time_ns)
        self.step = replace(recorded, frame=frame, decision=decision)
        return frame

    def clock_ns(self) -> int:
        return self._time_ns

    def close(self) -> None:
        """The file closes with the replay."""


class _PlaybackLoop(FocusLoop):
    """A control starts the recording again, with any setting that it makes."""

    def __init__(self, board: VirtualBoard, player: _Player) -> None:
        super().__init__(board.camera, board.lens, Autofocus(board.profile, **player.settings))
        self._player = player

    def send(self, name: str, *args: Any) -> None:
        if name.startswith("set_"):
            self._player.settings[name.removeprefix("set_")] = args[0]
        self._player.settings["estimator"] = getattr(self.controller, "estimator", None)
        self._player.rewind()

    def answer(self, frame: Frame) -> Step:
        step = self._player.step
        self.controller = self._player.replay.controller or self.controller
        self.lens.move(step.command)
        for observer in self.observers:
            observer(step)
        return step


def open_playback(recording: Recording, profile: str | None, settings: dict[str, Any]) -> Source:
    """`settings` overrule the recorded ones."""
    chosen = profile_with(profile, recording.profile)
    player = _Player(recording, chosen, dict(settings))
    lens = StackLens(chosen.lens_range, chosen.lens_range[0])
    board = VirtualBoard(Developed(player, lambda frame: develop(frame, chosen)), lens, chosen)
    name = recording.path.name
    return Source("recording", name, board, _PlaybackLoop(board, player), Pacer())
