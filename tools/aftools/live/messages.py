"""Reading requests and writing replies, errors included."""

import json
import re
import time
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from afcore.errors import DeviceError, InputError
from aftools.live.source import UnavailableError

MAX_BODY_BYTES = 4096
PATIENCE_S = 2.5
"""After so long without a status, the page is offline and what it has sent is void."""

_STATUSES = {InputError: 400, ClientDisconnect: 400, UnavailableError: 409, DeviceError: 503}


def clock() -> dict[str, float]:
    """What a sender needs for `seen`."""
    return {"now_ms": round(1e3 * time.time()), "patience_ms": 1e3 * PATIENCE_S}


def reply(content: object, status: int = 200) -> Response:
    """JSON, in which a number that is not finite is null."""
    finite = json.loads(json.dumps(content), parse_constant=lambda _: None)
    return Response(json.dumps(finite), status, media_type="application/json")


async def read_fields(request: Request, *known: str) -> dict[str, Any]:
    """The body's JSON object, which may be left out, and may hold only the known fields.

    A request that waited in a socket while the server was stopped is refused, if it says by `seen`
    when its sender last heard from the server.
    """
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is longer than {MAX_BODY_BYTES} bytes")
    if (seen_ms := read_count(request, "seen")) and time.time() - seen_ms / 1e3 > PATIENCE_S:
        raise UnavailableError("that took too long to arrive, so it was not done: try again")
    try:
        given = json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not JSON: {error}") from None
    if not isinstance(given, dict):
        raise InputError("the body must be a JSON object")
    if unknown := sorted(set(given) - set(known)):
        raise InputError(f"unknown field {unknown[0]!r}; this takes {', '.join(known) or 'none'}")
    return given


def read_count(request: Request, name: str, most: int = 10**15) -> int:
    """A whole number from the query, which is 0 if left out."""
    text = request.query_params.get(name, "0")
    if not (re.fullmatch("[0-9]{1,15}", text) and int(text) <= most):
        raise InputError(f"{name} must be a whole number from 0 to {most}, not {text!r}")
    return int(text)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = reply({"error": error.detail}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
    return reply({"error": str(error)}, status)


ERROR_HANDLERS: dict[Any, Any] = dict.fromkeys((HTTPException, OSError, *_STATUSES), _explain)
