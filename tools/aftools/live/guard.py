"""Who may reach the server: no other web page, and from the network no one without the token."""

import secrets
import socket
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "cache-control": "no-store",
}


class Guard:
    """ASGI middleware. `host` is what the server listens on; only loopback goes without `token`."""

    def __init__(self, app: ASGIApp, host: str, token: str | None) -> None:
        self._app, self._token = app, token
        self._names = {"localhost", host.lower()}
        if token:
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine.partition('.')[0]}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> JSONResponse | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        if not self._is_ours(host):  # or a page could point its own name at this address
            problem = f"this server is not called {host!r}: use the address that it printed"
            return JSONResponse({"error": problem}, 403)
        if _from_another_page(request, host):
            return JSONResponse({"error": "other web pages may not use this camera"}, 403)
        if not (path.startswith("/static/") or self._has_token(request)):
            problem = "give the token that the server printed, as ?token= or Authorization: Bearer"
            return JSONResponse({"error": problem}, 401, {"www-authenticate": "Bearer"})
        return None

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if "@" in host or not name:
                return False
            return name in self._names or ip_address(name).is_loopback or bool(self._token)
        except ValueError:  # some other name
            return False

    def _has_token(self, request: Request) -> bool:
        if self._token is None:
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer if scheme.lower() == "bearer" else request.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self._token.encode())


def _from_another_page(request: Request, host: str) -> bool:
    """Scripts and forms say so by Origin, and pictures and frames by Sec-Fetch-Site."""
    headers = request.headers
    if headers.get("origin", f"//{host}").partition("//")[2].lower() != host.lower():
        return True
    follows_a_link = headers.get("sec-fetch-dest") == "document" and request.scope["path"] == "/"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not follows_a_link
