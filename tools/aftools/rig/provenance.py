"""What a result records of how it was made."""

import hashlib
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from aftools.rig.bench import Bench
from aftools.rig.settings import Rig


def describe(bench: Bench) -> dict[str, str]:
    """What a report should say of the bench."""
    return {
        "rig": bench.rig.name,
        "camera": bench.profile.name or bench.rig.camera.source,
        "lens": bench.rig.lens.driver,
        "hardware": "real" if bench.simulation is None else "simulated",
        "software": software(),
    }


def software() -> str:
    """This release."""
    try:
        return f"afcore {version('afcore')}"
    except PackageNotFoundError:
        return "afcore, not installed"


def file_facts(name: str, source: str | Path | None, otherwise: str) -> dict[str, str]:
    """A file's path and checksum, or the name of what stands in for it."""
    if not (source and Path(source).is_file()):
        return {name: str(source or otherwise)}
    digest = hashlib.sha256(Path(source).read_bytes()).hexdigest()
    return {name: str(Path(source).absolute()), f"{name}_sha256": digest}


def input_files(rig: Rig, profile: str | None) -> list[Path]:
    """The files that describe a bench."""
    return [
        Path(each) for each in (rig.path, profile, rig.camera.profile, *rig.tests.pytest) if each
    ]
