"""The bridge for a Python program that runs libcamera itself."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from afcore.errors import DeviceError
from afdrivers.bridge.installation import BUILD_COMMAND, bridge_status, plugin_name
from afdrivers.bridge.server import BridgeServer
from afdrivers.profiles import ProfileChoice


@contextmanager
def serve_in_process(
    profiles: Sequence[ProfileChoice] = (), **options: Any
) -> Iterator[BridgeServer]:
    """Be the autofocus of every camera, if libcamera's camera manager starts inside the block.

    A manager that is already running keeps the algorithm that it has, and one that starts after
    the block gets libcamera's own. The arguments are those of `BridgeServer`. Raises `DeviceError`
    unless `bridge_status().ready`.
    """
    status = bridge_status()
    status.require()
    for module in status.modules:
        try:
            ctypes.CDLL(str(status.folder / plugin_name(module)))
        except OSError as error:
            raise DeviceError(f"cannot load the bridge ({error}): run `{BUILD_COMMAND}`") from error
    with BridgeServer(profiles, **options) as server:
        before = {name: os.environ.get(name) for name in server.environment}
        os.environ.update(server.environment)
        try:
            yield server
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
