"""Which IPA modules are installed, and whether the plug-in was built for them.

This loads no native code and nothing heavy.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from afcore.errors import DeviceError

NATIVE = Path(__file__).parent / "native"
LOADER = "afcore-loader.so"
MANIFEST = "built-for.json"
BUILD_COMMAND = "afcore bridge build"

_MODULES = "ipa_rpi_*.so"
_PREFIXES = (Path("/usr/local"), Path("/usr"))  # a libcamera built by hand comes first
_FOLDERS = ("lib/*/libcamera/ipa", "lib/*/libcamera", "lib*/libcamera/ipa", "lib*/libcamera")
_MANIFEST_VERSION = 1


class BridgeStatus(NamedTuple):
    """Whether the bridge can be loaded."""

    folder: Path
    modules: list[Path]
    """The installed Raspberry Pi IPA modules."""
    problem: str | None = None
    fix: str | None = None

    @property
    def ready(self) -> bool:
        """Whether it is built, and for this libcamera and this afcore."""
        return self.problem is None

    @property
    def was_built(self) -> bool:
        """Whether it has ever been built, so that its user expects it."""
        return (self.folder / MANIFEST).exists()

    def require(self) -> None:
        """Raise `DeviceError`, with the fix, unless it is ready."""
        if self.problem:
            raise DeviceError(f"{self.problem}: {self.fix}")


def bridge_status() -> BridgeStatus:
    """Compare what was built with what is installed now."""
    folder, modules = bridge_folder(), find_modules()
    if not modules:
        fix = "on a Pi, sudo apt install libcamera-ipa"
        return BridgeStatus(folder, modules, "libcamera's Raspberry Pi IPA is not installed", fix)
    try:
        built = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        built = None
    wanted = manifest(modules)
    if not isinstance(built, dict):
        problem = "the libcamera bridge is not built"
    elif built.get("modules") != wanted["modules"]:
        problem = "libcamera has changed since the bridge was built"
    elif built != wanted:
        problem = "afcore has changed since the bridge was built"
    elif not all((folder / name).is_file() for name in (LOADER, *map(plugin_name, modules))):
        problem = f"files of the bridge are missing from {folder}"
    else:
        return BridgeStatus(folder, modules)
    return BridgeStatus(folder, modules, problem, f"run `{BUILD_COMMAND}`")


def bridge_folder() -> Path:
    """Where the built files are kept."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("AFCORE_BRIDGE_DIR") or Path(cache, "afcore", "bridge")).absolute()


def find_modules() -> list[Path]:
    """The modules in the first place that libcamera would look."""
    listed = os.environ.get("LIBCAMERA_IPA_MODULE_PATH", "").split(":")
    folders = [Path(folder).absolute() for folder in listed if folder]
    folders += [f for prefix in _PREFIXES for each in _FOLDERS for f in sorted(prefix.glob(each))]
    return next(filter(None, (sorted(folder.glob(_MODULES)) for folder in folders)), [])


def plugin_name(module: Path) -> str:
    """The name that `loader.cpp` looks for when a program opens this module."""
    file = module.stat()
    return f"for-{file.st_size}-{file.st_mtime_ns // 10**9}-{module.name}"


def manifest(modules: list[Path]) -> dict[str, object]:
    """All that a build depends on."""
    return {
        "version": _MANIFEST_VERSION,
        "source": _digest(*sorted(NATIVE.glob("*.cpp")), *sorted(NATIVE.glob("*.h"))),
        "modules": {str(module): [plugin_name(module), _digest(module)] for module in modules},
    }


def _digest(*paths: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
