"""The recorder's other half: a thread that writes steps to an MCAP file."""

import os
import threading
import time
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO, NamedTuple, cast

from mcap.writer import CompressionType, IndexType, Writer

from afcore.errors import InputError
from afcore.io import recording_format as layout
from afcore.io.outputs import NewPath, check_unprotected
from afcore.io.snapshots import Arrays
from afcore.profile import CameraProfile

_SYNC_PERIOD_S = 1.0
_STUCK_AFTER_S = 20.0


class Snapshot(NamedTuple):
    """A controller between two frames. `memory` cites `arrays` by number."""

    profile: CameraProfile
    settings: Any
    memory: Any
    arrays: Arrays


@dataclass
class Entry:
    """One step, owning its arrays, on its way to the disk."""

    step: dict[str, Any]
    arrays: Arrays
    before: Snapshot | None
    """Needed if the step before it is not in the file."""
    gap: dict[str, Any] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        """About how much memory it holds."""
        held = self.arrays + (self.before.arrays if self.before else [])
        return 4096 + sum(array.nbytes for array in held)


class RecordingWriter:
    """Takes entries without ever waiting. A failed write ends the file and sets `error`."""

    def __init__(self, path: Path, start: dict[str, str]) -> None:
        self.written = 0
        self.error: str | None = None
        try:
            self.moved_aside = None if isinstance(path, NewPath) else _move_aside(path)
            is_new = isinstance(path, NewPath) or not os.path.lexists(path)
            self._file = _CountingFile(path.open("xb" if is_new else "wb"))
        except OSError as error:
            raise InputError(f"cannot record to {path}: {error.strerror}") from error
        self._queue: SimpleQueue[tuple[Entry, int] | dict[str, str]] = SimpleQueue()
        self._bytes_in = self._bytes_out = 0  # each has one thread that adds to it
        self._thread = threading.Thread(target=self._run, args=(start,), daemon=True)
        self._thread.start()

    @property
    def backlog_bytes(self) -> int:
        """The memory held by entries that are still to be written."""
        return self._bytes_in - self._bytes_out

    def put(self, entry: Entry) -> None:
        """Queue an entry."""
        size = entry.nbytes
        self._bytes_in += size
        self._queue.put((entry, size))

    def close(self, end: dict[str, str]) -> None:
        """Write the backlog and the closing record, unless the disk has stopped responding."""
        self._queue.put(end)
        progress = -1
        while self._thread.is_alive() and progress != self._bytes_out:
            progress = self._bytes_out
            self._thread.join(_STUCK_AFTER_S)
        if self._thread.is_alive():
            self.error = "the disk stopped responding"

    def _run(self, start: dict[str, str]) -> None:
        try:
            with self._file.file:
                self._write_file(start)
        except Exception as error:  # whatever it is, focusing goes on and the summary tells
            self.error = getattr(error, "strerror", None) or repr(error)

    def _write_file(self, start: dict[str, str]) -> None:
        # Each message is a chunk with its own checksum, so a cut file loses only its last one.
        mcap = Writer(
            cast(BinaryIO, self._file),
            chunk_size=0,
            compression=CompressionType.NONE,
            index_types=IndexType.NONE,
        )
        # The library collects an index entry for every chunk, even if it is to write no index.
        unwanted_index = getattr(mcap, "_Writer__chunk_indices", [])
        mcap.start()
        mcap.add_metadata(layout.START_RECORD, start)
        schema = mcap.register_schema("afcore.Step", "jsonschema", b'{"type":"object"}')
        steps = mcap.register_channel(layout.STEP_TOPIC, "json", schema)
        arrays = mcap.register_channel(layout.ARRAYS_TOPIC, "application/octet-stream", 0)
        self._file.flush()
        while isinstance(item := self._queue.get(), tuple):
            entry, size = item
            step, data = _encode(entry)
            time_ns = max(entry.step["frame"]["timestamp_ns"], 0)
            mcap.add_message(arrays, time_ns, data, time_ns, self.written)
            mcap.add_message(steps, time_ns, step, time_ns, self.written)
            unwanted_index.clear()
            self._file.flush()
            self.written += 1
            self._bytes_out += size
        mcap.add_metadata(layout.END_RECORD, item)
        mcap.finish()  # type: ignore[no-untyped-call]
        self._file.flush(sync=True)


def _encode(entry: Entry) -> tuple[bytes, bytes]:
    step, before = entry.step | entry.gap, entry.before
    table, data = layout.pack_arrays(entry.arrays + (before.arrays if before else []))
    step["arrays"] = table[: len(entry.arrays)]
    if before:
        step["before"] = {
            "profile": before.profile.to_table(),
            "settings": before.settings,
            "memory": before.memory,
            "arrays": table[len(entry.arrays) :],
        }
    return layout.to_json(step).encode(), data


def _move_aside(path: Path) -> Path | None:
    """Keep an earlier recording under a numbered name: it may be the only record of a failure."""
    if not path.is_file():
        return None
    check_unprotected(path)
    if path.stat().st_size == 0:
        return None
    with path.open("rb") as file:
        if not layout.MAGIC.startswith(file.read(len(layout.MAGIC))):
            raise InputError(f"will not record over {path}, which is not a recording")
    names = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


class _CountingFile:
    """What the MCAP writer needs of a file, on a pipe too."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._position = 0
        self._synced_at = time.monotonic()

    def write(self, data: bytes) -> None:
        self._position += self.file.write(data)

    def tell(self) -> int:
        return self._position

    def flush(self, sync: bool = False) -> None:
        self.file.flush()
        if sync or time.monotonic() - self._synced_at > _SYNC_PERIOD_S:
            if Path(self.file.name).is_file():
                os.fsync(self.file.fileno())
            self._synced_at = time.monotonic()
