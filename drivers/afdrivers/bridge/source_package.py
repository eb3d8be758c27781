"""Fetching the source package of the installed libcamera, for its IPA's headers.

It needs no root, and changes none of apt's settings: the package lists go in a folder of our own.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from afcore.errors import DeviceError

_OWN_SOURCE = "give the source that it was built from, with --source FOLDER"


def fetch_source(module: Path, folder: Path) -> Path:
    """Unpack, somewhere under `folder`, the very source that an IPA module was built from."""
    package = _source_package(module)
    if not shutil.which("dpkg-source"):
        raise DeviceError("unpacking libcamera's source needs dpkg-dev: sudo apt install dpkg-dev")
    for name in ("sources", "lists/partial", "cache", "download"):
        (folder / name).mkdir(parents=True)
    _list_source_archives(folder / "sources")
    settings = {
        "Dir::Etc::sourcelist": os.devnull,
        "Dir::Etc::sourceparts": folder / "sources",
        "Dir::State::lists": folder / "lists",
        "Dir::Cache": folder / "cache",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    updated = _run([*apt, "update"])  # an archive without sources fails, and does not matter
    fetched = _run([*apt, "source", "--only-source", package], folder / "download")
    trees = [path for path in (folder / "download").iterdir() if path.is_dir()]
    if fetched.returncode or not trees:
        errors = re.findall(
            r"^E: (.*)|^W: (Failed to fetch.*)", updated.stderr + fetched.stderr, re.M
        )
        raise DeviceError(
            f"apt cannot fetch the source of {package} ({'; '.join(map(''.join, errors[-3:]))}). "
            "Check the network. An archive keeps only its newest release, so you may need "
            f"`sudo apt update && sudo apt full-upgrade`; or {_OWN_SOURCE}"
        )
    return trees[0]


def _source_package(module: Path) -> str:
    """As `name=version`."""
    owner = _run(["dpkg-query", "--search", str(module)]) if shutil.which("dpkg-query") else None
    if owner is None or owner.returncode:
        raise DeviceError(f"{module} comes from no Debian package: {_OWN_SOURCE}")
    binary = owner.stdout.partition(": ")[0]
    return _run(["dpkg-query", "-W", "-f${source:Package}=${source:Version}", binary]).stdout


def _list_source_archives(folder: Path) -> None:
    """Copy the system's lists of archives, asking each for sources in place of binaries."""
    asked = ["main", "Dir::Etc::sourcelist/f", "parts", "Dir::Etc::sourceparts/d"]
    paths = dict(a.split("=", 1) for a in shlex.split(_run(["apt-config", "shell", *asked]).stdout))
    files = [Path(paths["main"]), *sorted(Path(paths["parts"]).glob("*"))]
    for number, file in enumerate(files):
        if file.suffix in (".list", ".sources") and os.access(file, os.R_OK):
            (folder / f"{number}{file.suffix}").write_bytes(as_source_list(file.read_bytes()))


def as_source_list(entries: bytes) -> bytes:
    """apt's entries, in either of its formats, with `deb-src` for each type."""
    return re.sub(rb"(?im)^[ \t]*deb(?=[ \t])|^(Types:).*", _source_type, entries)


def _source_type(match: re.Match[bytes]) -> bytes:
    return b"Types: deb-src" if match[1] else b"deb-src"


def _run(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
    )
