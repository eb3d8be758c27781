"""The bridge for a Python program that runs libcamera itself."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from afdrivers.bridge.server import BridgeServer
from afdrivers.host import Host
from afdrivers.profiles import ProfileChoice


@contextmanager
def serve_in_process(
    profiles: Sequence[ProfileChoice] = (), *, host: Host | None = None, **options: Any
) -> Iterator[BridgeServer]:
    """Be the autofocus of every camera, if libcamera's camera manager starts inside the block.

    A manager that is already running keeps the algorithm that it has, and one that starts after
    the block gets libcamera's own. The arguments are those of `BridgeServer`. Raises `DeviceError`
    unless `bridge_status().ready`.
    """
    (host or Host()).load_bridge()
    with BridgeServer(profiles, host=host, **options) as server:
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
