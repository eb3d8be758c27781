"""Compiling the plug-in for the installed libcamera."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from afcore.errors import DeviceError, InputError
from afdrivers.bridge import installation
from afdrivers.bridge.installation import LOADER, MANIFEST, NATIVE, BridgeStatus, plugin_name
from afdrivers.bridge.source_package import fetch_source

_CONTROLLER = "src/ipa/rpi/controller"
_FLAGS = ("-std=c++20", "-O2", "-fPIC", "-DLIBCAMERA_BASE_PRIVATE")
# A symbol that this libcamera lacks is then an error here, and not in the user's program.
_LINK_FLAGS = ("-shared", "-Wl,-z,defs,--copy-dt-needed-entries,--allow-shlib-undefined")


def build_bridge(
    source: Path | None = None, say: Callable[[str], None] = lambda _: None
) -> BridgeStatus:
    """Build the bridge unless it is ready. `source` is libcamera's; by default apt fetches it.

    The compiler is `$CXX`, or else g++. A program that has the old files loaded is not disturbed.
    """
    status = installation.bridge_status()
    if not status.modules:
        status.require()
    if status.ready and source is None:
        return status
    compiler = shlex.split(os.environ.get("CXX") or "g++")
    if not shutil.which(compiler[0]):
        raise DeviceError(f"building the bridge needs {compiler[0]}: sudo apt install g++ dpkg-dev")
    status.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".build-", dir=status.folder) as name:
        work, manifest = Path(name), installation.manifest(status.modules)
        if source is None:
            say("fetching libcamera's source package")
            source = fetch_source(status.modules[0], work / "apt")
        _check_source(source, status.modules[0])
        say(f"compiling for {', '.join(module.name for module in status.modules)}")
        built = _compile(compiler, source.absolute(), status.modules, work)
        (work / MANIFEST).write_text(json.dumps(manifest, indent=1))
        for file in (*built, MANIFEST):  # the manifest vouches for the others, so it goes last
            with (work / file).open("rb") as written:
                os.fsync(written.fileno())
            (work / file).replace(status.folder / file)
    for plugin in status.folder.glob("for-*-ipa_rpi_*.so"):
        if plugin.name not in built:
            plugin.unlink()
    return installation.bridge_status()


def _check_source(source: Path, module: Path) -> None:
    """Headers of another release could compile, and then crash the camera."""
    if not (source / _CONTROLLER / "af_algorithm.h").is_file():
        raise InputError(f"{source} is not libcamera's source: it has no {_CONTROLLER}")
    written = re.search(rb"\bversion *: *'(\d+\.\d+)", (source / "meson.build").read_bytes())
    linked = re.search(rb"libcamera\.so\.(\d+\.\d+)", module.read_bytes())
    if written and linked and written[1] != linked[1]:
        raise InputError(
            f"{source} is libcamera {written[1].decode()}, but {module} is {linked[1].decode()}"
        )


def _compile(compiler: list[str], source: Path, modules: list[Path], work: Path) -> list[str]:
    def run(*arguments: object) -> None:
        command = [*compiler, *_FLAGS, *map(str, arguments)]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, errors="replace")
        if done.returncode:
            lines = done.stderr.splitlines()
            errors = [line for line in lines if re.search("error|undefined", line)] or lines
            raise DeviceError(
                "the bridge does not compile for this libcamera:\n" + "\n".join(errors[:8])
            )

    run(NATIVE / "loader.cpp", "-shared", "-Wl,--as-needed", "-ldl", "-o", LOADER)
    headers = [f"-I{source / folder}" for folder in ("include", _CONTROLLER)]
    run("-c", NATIVE / "plugin.cpp", *headers, "-o", "plugin.o")
    for module in modules:
        beside = (f"-L{module.parent}", "-Xlinker", f"-rpath={module.parent}", f"-l:{module.name}")
        run("plugin.o", *_LINK_FLAGS, *beside, "-o", plugin_name(module))
    return [LOADER, *map(plugin_name, modules)]
