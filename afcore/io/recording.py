"""Reading a recording, one step at a time."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import zstandard
from mcap.records import Channel, Chunk, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk

from afcore.control.decision import Decision, Failure
from afcore.control.loop import Control, Step
from afcore.errors import InputError
from afcore.frame import Frame, PhaseMap
from afcore.io import recording_format as layout
from afcore.io.atomic import PathLike
from afcore.io.recording_writer import Snapshot
from afcore.io.snapshots import Arrays, from_plain
from afcore.profile import CameraProfile
from afcore.tuning import Tuning

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What stored values of the wrong kind raise as they are used."""

_TOPICS = (layout.ARRAYS_TOPIC, layout.STEP_TOPIC)


@dataclass(frozen=True)
class RecordedStep(Step):
    """A turn of the loop as it was recorded."""

    command: float
    """Where the lens was sent: the decision, within the lens's limits."""
    before: Snapshot | None
    """The controller before this turn's controls. The first step has it, and each after a gap."""
    skipped: int
    """Turns just before this one that are not in the file."""
    missed_controls: tuple[Control, ...]
    """What was applied in those turns."""


def is_recording(path: PathLike) -> bool:
    """Whether a file is an MCAP container, whatever its name."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(layout.MAGIC)) == layout.MAGIC


class Recording:
    """A recording on disk. Iterating streams its steps, as far as the file is sound."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.complete = False
        """Whether iteration reached the closing record. A killed or full recorder writes none."""
        self.left_out = 0
        """Frames that the recorder had no room for. Known once `complete`."""
        if not is_recording(path):
            cause = "it is not a recording" if self.path.exists() else "there is no such file"
            raise InputError(f"cannot read {path}: {cause}")
        start = next((r for r in self._records() if isinstance(r, Metadata | Message)), None)
        if not isinstance(start, Metadata) or start.name != layout.START_RECORD:
            raise InputError(f"cannot read {path}: it is cut off at its start, or not afcore's")
        self.origin: Mapping[str, str] = start.metadata
        """The release, machine, controller, estimator and model hash that made it."""
        if (version := self.origin.get("version")) != str(layout.FORMAT_VERSION):
            raise InputError(f"{path} is a version {version} recording; upgrade afcore to read it")
        try:
            self.profile = _profile(json.loads(self.origin["profile"]))
        except MALFORMED as error:
            raise InputError(f"cannot read the profile in {path}: {error}") from error

    def __iter__(self) -> Iterator[RecordedStep]:
        topics: dict[int, str] = {}
        data, steps = None, 0
        for record in self._records():
            try:
                if isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Metadata) and record.name == layout.END_RECORD:
                    self.complete, self.left_out = data is None, int(record.metadata["left_out"])
                elif isinstance(record, Message) and topics.get(record.channel_id) in _TOPICS:
                    due = layout.ARRAYS_TOPIC if data is None else layout.STEP_TOPIC
                    if (topics[record.channel_id], record.sequence) != (due, steps):
                        return  # MCAP passes over a record whose type byte is damaged
                    if data is None:
                        data = record.data
                    else:
                        yield _step(json.loads(record.data), data)
                        data, steps = None, steps + 1
            except (*MALFORMED, SyntaxError) as error:  # numpy parses a type's name as Python
                raise InputError(f"cannot read a step in {self.path}: {error!r}") from error

    def _records(self) -> Iterator[McapRecord]:
        # The sound part ends at the first error, and `complete` stays false.
        with self.path.open("rb") as file, suppress(Exception):
            limit = min(layout.MAX_RECORD_BYTES, self.path.stat().st_size)
            reader = StreamReader(
                file, emit_chunks=True, validate_crcs=True, record_size_limit=limit
            )
            for record in reader.records:
                if not isinstance(record, Chunk):
                    yield record
                elif _unpacked_bytes(record) <= layout.MAX_RECORD_BYTES:
                    yield from breakup_chunk(record, validate_crc=True)
                else:
                    return


def _unpacked_bytes(chunk: Chunk) -> int:
    """We never compress, but MCAP's own tools do. A zstd frame may claim more than its chunk."""
    framed = zstandard.frame_content_size(chunk.data) if chunk.compression == "zstd" else 0
    return max(chunk.uncompressed_size, framed)


def _step(step: dict[str, Any], data: bytes) -> RecordedStep:
    before = step.get("before")
    if before is not None:
        before = Snapshot(
            _profile(before["profile"]),
            before["settings"],
            before["memory"],
            layout.unpack_arrays(before["arrays"], data),
        )
    return RecordedStep(
        controls=_controls(step["controls"]),
        frame=_frame(step["frame"], layout.unpack_arrays(step["arrays"], data)),
        decision=_decision(step["decision"]),
        dropped=int(step["dropped"]),
        decide_ns=int(step["decide_ns"]),
        command=float(step["command"]),
        before=before,
        skipped=int(step.get("skipped", 0)),
        missed_controls=_controls(step.get("missed_controls", ())),
    )


def _profile(table: dict[str, Any]) -> CameraProfile:
    """A recording holds all of its release's tuning, of which today's search may use only some."""
    known = {field.name for field in fields(Tuning)}
    tuning = {name: value for name, value in dict(table["tuning"]).items() if name in known}
    return CameraProfile.from_table({**table, "tuning": tuning})


def _controls(controls: list[dict[str, Any]]) -> tuple[Control, ...]:
    return tuple(Control(str(control["name"]), tuple(control["args"])) for control in controls)


def _members(stored: dict[str, Any], kind: Any, arrays: Arrays) -> dict[str, Any]:
    """The stored fields of a dataclass. Those that a later release added keep their defaults."""
    return {
        field.name: from_plain(stored[field.name], field.type, arrays)
        for field in fields(kind)
        if stored.get(field.name) is not None
    }


def _frame(stored: dict[str, Any], arrays: Arrays) -> Frame:
    phase = stored.pop("phase", None)
    phase = PhaseMap(**_members(phase, PhaseMap, arrays)) if phase else None
    return Frame(**_members(stored, Frame, arrays), phase=phase)


def _decision(stored: dict[str, Any]) -> Decision:
    failure = stored.pop("failure", None)
    return Decision(**_members(stored, Decision, []), failure=Failure[failure] if failure else None)
