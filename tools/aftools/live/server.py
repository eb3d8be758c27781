"""Listening, and running uvicorn beside the loop."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from afcore.devices import Device
from afcore.errors import InputError
from aftools.live.guard import Guard

MAX_CONNECTIONS = 100

_TOKEN_BYTES = 16
_FAREWELL_S = 0.5


class Listener(Device):
    """A bound port, and the token that it needs unless it is on loopback."""

    def __init__(self, host: str, port: int) -> None:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self._socket = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise InputError(
                f"cannot listen on {host!r}, port {port}: {cause}; choose another --host or --port"
            ) from error
        # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self._host, self._address = host, ip_address(address[0])
        self.token = None if self._address.is_loopback else secrets.token_urlsafe(_TOKEN_BYTES)

    @property
    def url(self) -> str:
        """What to open in a browser."""
        name = f"[{self._address}]" if self._address.version == 6 else str(self._address)
        if self._address.is_unspecified:
            name = f"{socket.gethostname().partition('.')[0]}.local"
        return f"http://{name}:{self.port}/" + (f"?token={self.token}" if self.token else "")

    @contextmanager
    def serving(self, app: ASGIApp) -> Iterator[None]:
        """Answer requests on another thread, which leaves signals to the loop's."""
        config = uvicorn.Config(
            Guard(app, self._host, self.token),
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # addresses hold the token
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
        )
        config.load()
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(_FAREWELL_S)  # a stalled viewer is not waited for

    def close(self) -> None:
        self._socket.close()
