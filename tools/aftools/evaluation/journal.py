"""Each stack's results on disk: an evaluation resumes from them, and scoring streams over them."""

import hashlib
import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import afcore
import afmodels
import aftools
from afcore.errors import InputError
from aftools.evaluation.measuring import StackResult
from aftools.evaluation.plan import Plan
from aftools.evaluation.sources import Source

_ABANDONED_AFTER_S = 30 * 24 * 3600


class Journal:
    """Results by stack, each valid for as long as that stack's files stay as they were."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def holds(self, source: Source, fingerprint: str) -> bool:
        """Whether this stack has been measured as it is now."""
        query = "SELECT 1 FROM results WHERE name = ? AND fingerprint = ?"
        return bool(self._database.execute(query, (ascii(source.name), fingerprint)).fetchone())

    def add(self, source: Source, fingerprint: str, result: StackResult) -> None:
        """Keep a result. It survives a kill from here on."""
        row = (ascii(source.name), fingerprint, json.dumps(result, separators=(",", ":")))
        self._database.execute("REPLACE INTO results VALUES (?, ?, ?)", row)

    def result(self, source: Source) -> StackResult:
        """A stack's stored result."""
        query = "SELECT result FROM results WHERE name = ?"
        stored: StackResult = json.loads(
            self._database.execute(query, (ascii(source.name),)).fetchone()[0]
        )
        return stored


def cache_folder() -> Path:
    """Where unfinished work is kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "afcore"


@contextmanager
def open_journal(data: Path, plan: Plan) -> Iterator[Journal]:
    """The journal of this evaluation, in the user's cache. It is deleted if the block succeeds.

    Another plan, or any change to afcore's code or weights, starts another journal.
    """
    code = [
        (str(file), file.stat().st_mtime_ns)
        for package in (afcore, afmodels, aftools)
        for file in sorted(Path(package.__path__[0]).rglob("*"))
        if file.suffix in (".py", ".onnx")
    ]
    name = hashlib.sha256(ascii((str(data.resolve()), plan, code)).encode()).hexdigest()[:24]
    cache = cache_folder()
    with tempfile.TemporaryDirectory() as scratch:
        path = cache / f"eval-{name}.sqlite"
        try:
            try:
                database = _connect(path)
            except (OSError, sqlite3.Error):  # no cache, or the same evaluation is running already
                path = Path(scratch) / path.name
                database = _connect(path)
            with closing(database):
                yield Journal(database)
        except sqlite3.Error as error:
            raise InputError(f"cannot use the journal {path}: {error}") from error
        path.unlink(missing_ok=True)


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    for other in path.parent.glob("eval-*.sqlite"):
        if other != path and time.time() - other.stat().st_mtime > _ABANDONED_AFTER_S:
            other.unlink()
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS results (name PRIMARY KEY, fingerprint, result); COMMIT;"
        )
    except sqlite3.Error:
        database.close()
        raise
    return database
