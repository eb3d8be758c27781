"""A recording as a source: `Replay`, round and round, in the shape of a loop."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.decision import Decision, Failure, Mode, State
from afcore.control.loop import Control, FocusLoop, Step
from afcore.devices import Camera
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.io.recording import RecordedStep, Recording
from afcore.measure.estimators import Estimator
from afcore.profile import CameraProfile
from afcore.replay import Replay
from afcore.stack_camera import PERIOD_NS, StackLens
from aftools.boards.status import Status
from aftools.common.options import print_notes, profile_with
from aftools.live.pictures import develop
from aftools.live.source import Developed, Pacer, Source, VirtualBoard

_LONGEST_GAP_NS = 1_000_000_000
_STEERING = {"trigger", "cancel", "pause", "resume", "lock", "unlock", "move_to", "set_mode"}
_NEEDS_THE_LENS = (Failure.OUT_OF_FRAMES, Failure.NO_DETAIL)


class _Searched(Recording):
    """With a search from its first frame, in place of whatever steered the recorded run."""

    def __iter__(self) -> Iterator[RecordedStep]:
        for number, step in enumerate(super().__iter__()):
            controls, missed = (
                tuple(control for control in given if control.name not in _STEERING)
                for given in (step.controls, step.missed_controls)
            )
            if number == 0:
                if step.before and dict(step.before.settings or {}).get("mode") == Mode.MANUAL:
                    controls += (Control("set_mode", (Mode.AUTO,)),)
                controls += (Control("unlock"), Control("trigger"))
            yield replace(step, controls=controls, missed_controls=missed)


class Player(Camera):
    """Each read replays one step. The frames' index and clock run on over gaps and fresh starts."""

    def __init__(self, recording: Recording, profile: CameraProfile, settings: dict[str, Any]):
        self.settings = settings
        """What overrules the recording, from the next `rewind`."""
        self.estimator: Estimator | None = None
        self.searching, self.playing = False, True
        self.length = sum(1 for _ in recording)
        if not self.length:
            raise InputError(f"{recording.path} holds no frames")
        self.warnings = _shortcomings(recording, self.length)
        self._recordings = recording, _Searched(recording.path)
        self._profile = None if profile == recording.profile else profile
        self._index, self._time_ns, self._recorded_ns = -1, 0, 0
        lens = StackLens(profile.lens_range, profile.lens_range[0])  # only its limits are read
        camera = Developed(self, lambda frame: develop(frame, profile))
        self.board = VirtualBoard(camera, lens, profile)
        self.rewind()

    def rewind(self) -> None:
        """Make the next frame the first."""
        self.replay = Replay(
            self._recordings[self.searching],
            profile=self._profile,
            estimator=self.estimator,
            **self.settings,
        )
        self._steps, self._counts = iter(self.replay), Status(self.board, quiet=True)
        self._sought: int | None = 1

    def seek(self, frame: int) -> None:
        """Make that frame, counted from 1, the next. All before it are replayed on the way."""
        if frame < self._counts.frames:
            self.rewind()
        self._sought = frame

    def read(self, timeout_s: float = 1.0) -> Frame:
        if self._sought is None and self.playing:
            self.seek(self._counts.frames % self.length + 1)
        while self._counts.frames < (self._sought or 0):
            self._advance()
        self._sought = None
        gap_ns = self._replayed.frame.timestamp_ns - self._recorded_ns
        self._recorded_ns += gap_ns
        self._time_ns += gap_ns if 0 < gap_ns < _LONGEST_GAP_NS else PERIOD_NS
        self._index += 1
        frame = replace(self._replayed.frame, index=self._index, timestamp_ns=self._time_ns)
        self.step = replace(self._replayed, frame=frame)
        return frame

    def describe(self) -> dict[str, Any]:
        """Its part of the status. The counts are those of this pass."""
        playback = {
            "frame": self._counts.frames,
            "frames": self.length,
            "playing": self.playing,
            "as_recorded": not (self.settings or self.searching),
            "open_loop": self.replay.comparison.first_difference is not None,
        }
        counts = {name: getattr(self._counts, name) for name in ("dropped", "frames_to_focus")}
        lens = {"lens_position": self.step.command}
        return counts | lens | {"playback": playback, "warnings": self.warnings}

    def clock_ns(self) -> int:
        return self._time_ns

    def close(self) -> None:
        """The file closes with the replay."""

    def _advance(self) -> None:
        if (found := next(self._steps, None)) is None:
            raise InputError(f"{self.replay.recording.path} has been cut or removed")
        recorded, decision = found
        self._replayed = replace(recorded, decision=self._judged(recorded, decision))
        self._counts(self._replayed)

    def _judged(self, recorded: RecordedStep, decision: Decision) -> Decision:
        """A search whose moves the recorded lens never made has no estimate, and has not failed."""
        if not self.replay.comparison.first_difference or decision.state is State.FOCUSED:
            return decision
        # It takes the frames' lack of change to mean that the subject is where the lens rests.
        decision = replace(decision, subject=None, sigma=None, evidence=None)
        own_failure = decision.failure is not recorded.decision.failure
        if own_failure and decision.failure in _NEEDS_THE_LENS:
            return replace(decision, state=State.IDLE, failure=None)
        return decision


class _PlaybackLoop(FocusLoop):
    """A control starts the recording again, with any setting or search that it asks for."""

    def __init__(self, player: Player) -> None:
        board = player.board
        super().__init__(board.camera, board.lens, Autofocus(board.profile, **player.settings))
        self._player = player

    def send(self, name: str, *args: Any) -> None:
        if name.startswith("set_"):
            self._player.settings[name.removeprefix("set_")] = args[0]
        self._player.searching |= name == "trigger"
        self._player.playing = True
        self._player.rewind()

    def answer(self, frame: Frame) -> Step:
        step = self._player.step
        self.controller = self._player.replay.controller or self.controller
        for observer in self.observers:
            observer(step)
        return step


def open_playback(recording: Recording, profile: str | None, settings: dict[str, Any]) -> Source:
    """`settings` overrule the recorded ones."""
    player = Player(recording, profile_with(profile, recording.profile), dict(settings))
    print_notes(player.warnings)
    loop, name = _PlaybackLoop(player), recording.path.name
    return Source("recording", name, player.board, loop, Pacer(), player.describe, player=player)


def _shortcomings(recording: Recording, length: int) -> list[str]:
    """Of a recording that has been read to its end."""
    if not recording.complete:
        return [f"{recording.path.name} is cut off: only its first {length} frames can be read"]
    if recording.left_out:
        return [f"the recorder had no room for {recording.left_out} frames"]
    return []
