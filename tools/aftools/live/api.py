"""The page and the HTTP API. docs/live-view.md describes each route."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from afcore.checks import check_number
from afcore.control.decision import State
from afcore.errors import DeviceError, InputError
from aftools.boards.bracket import spaced
from aftools.boards.capturing import Capture
from aftools.live.messages import ERROR_HANDLERS, clock, read_count, read_fields, reply
from aftools.live.pictures import PhaseOverlay
from aftools.live.session import Session
from aftools.live.shutter import take_pictures
from aftools.live.source import UnavailableError
from aftools.live.steering import PLAYBACK, SETTINGS
from aftools.live.viewfinder import Shot

Result = TypeVar("Result")

_PAGE = Path(__file__).with_name("page")
_MOST_VERDICT_FRAMES = 300
_VERDICT_POLL_S = 0.015


def make_app(session: Session) -> Starlette:
    """The routes, without their guard."""
    views, controls = _Views(session), _Controls(session)
    gets = {
        "/": views.page,
        "/api/status": controls.status,
        "/api/history": views.history,
        "/api/posterior": views.posterior,
        "/api/picture.jpg": views.picture,
        "/api/stream.mjpg": views.stream,
        "/api/phase": views.phase,
        "/api/files": views.files,
        "/files/{name:path}": views.download,
    }
    posts = ("settings", "focus", "scene", "capture", "bracket", "record", "playback")
    routes = [
        *(Route(path, handler) for path, handler in gets.items()),
        *(Route(f"/api/{name}", getattr(controls, name), methods=["POST"]) for name in posts),
        Mount("/static", StaticFiles(directory=_PAGE)),
    ]
    return Starlette(routes=routes, exception_handlers=ERROR_HANDLERS)


class _Views:
    """The read-only routes. One thread does all the drawing, however many are watching."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._painter = ThreadPoolExecutor(1)
        self._overlay = PhaseOverlay(session.source.board.profile)

    async def page(self, request: Request) -> Response:
        return FileResponse(_PAGE / "index.html")

    async def history(self, request: Request) -> Response:
        return reply(self._session.history.after(read_count(request, "after")))

    async def posterior(self, request: Request) -> Response:
        arrays = self._session.posterior.items()
        return reply({name: None if a is None else a.round(5).tolist() for name, a in arrays})

    async def picture(self, request: Request) -> Response:
        peaking = bool(read_count(request, "peaking", 1))
        jpeg = await self._paint(lambda shot: shot.jpeg(peaking))
        return Response(jpeg, media_type="image/jpeg")

    async def stream(self, request: Request) -> Response:
        peaking = bool(read_count(request, "peaking", 1))

        async def parts() -> AsyncIterator[bytes]:
            with suppress(DeviceError):
                while request.method == "GET":
                    jpeg = await self._paint(lambda shot: shot.jpeg(peaking))
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    yield head % len(jpeg) + jpeg + b"\r\n"

        return StreamingResponse(parts(), media_type="multipart/x-mixed-replace; boundary=frame")

    async def phase(self, request: Request) -> Response:
        status = self._session.status
        if not status["has_phase"]:
            raise UnavailableError("this camera has no phase")
        measure, window = self._overlay.measure, status["window"]
        return reply(await self._paint(lambda s: measure(s.frame, window, s.earlier_phase)))

    def files(self, request: Request) -> Response:
        unfinished, listing = self._session.recordings.unfinished, self._session.folder.listing()
        return reply({"files": [file for file in listing if file["name"] != unfinished]})

    def download(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name == self._session.recordings.unfinished:
            raise UnavailableError(f"{name} is still being recorded")
        if not (path := self._session.folder.find(name)):
            raise HTTPException(404, f"there is no capture called {name!r}")
        return FileResponse(path, filename=name.replace("/", "-"))

    async def _paint(self, draw: Callable[[Shot], Result]) -> Result:
        shot = await asyncio.wrap_future(self._session.viewfinder.next_shot())
        return await asyncio.wrap_future(self._painter.submit(draw, shot))


class _Controls:
    """The routes that change things, through the loop's thread."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._busy: str | None = None
        self._saved = 0

    async def status(self, request: Request) -> Response:
        saved = self._saved + self._session.recordings.finished
        return reply(self._session.status | {"busy": self._busy, "saved": saved} | clock())

    async def settings(self, request: Request) -> Response:
        given, session = await read_fields(request, *SETTINGS), self._session
        if "estimator" in given:
            await asyncio.to_thread(session.steering.load, given["estimator"])

        def change() -> None:
            in_use = session.status["estimator"]
            if session.recordings.active and given.get("estimator", in_use) != in_use:
                raise UnavailableError("a recording has one estimator: stop recording first")
            session.steering.change(given)

        await self._steer(change)
        return await self.status(request)

    async def focus(self, request: Request) -> Response:
        given, session = await read_fields(request, "point", "window"), self._session
        await self._steer(lambda: session.steering.focus(given))
        player = session.source.player  # whose search starts afresh with each pass
        most_frames = min(_MOST_VERDICT_FRAMES, player.length - 1 if player else math.inf)
        last_frame = session.status["frames"] + most_frames
        while session.status["state"] is State.SCANNING and session.status["frames"] < last_frame:
            await asyncio.sleep(_VERDICT_POLL_S)
        return await self.status(request)

    async def scene(self, request: Request) -> Response:
        given, scene = await read_fields(request, "distance_m", "light"), self._session.source.scene
        if scene is None:
            raise UnavailableError("only the simulator has a scene to change")
        await self._steer(lambda: scene.change(**given))
        return await self.status(request)

    async def playback(self, request: Request) -> Response:
        given = await read_fields(request, *PLAYBACK)
        await self._steer(lambda: self._session.steering.play(given))
        return await self.status(request)

    async def capture(self, request: Request) -> Response:
        await read_fields(request)
        return await self._shoot(".jpg")

    async def bracket(self, request: Request) -> Response:
        given, source = await read_fields(request, "range", "step"), self._session.source
        source.need_lens()
        span = self._session.steering.checked_range(given["range"]) if "range" in given else None
        step = check_number("step", given["step"], 1e-3) if "step" in given else source.bracket_step
        far, near = self._session.status["range"]
        if span and not (far <= span[0] and span[1] <= near):
            raise InputError(f"range must lie within the focus range, {far:g} to {near:g}")
        if span and step:
            spaced(span, step)  # refuses too many pictures before the lens moves
        return await self._shoot("", bracket=True, fuse=True, span=span, step=step)

    async def record(self, request: Request) -> Response:
        recordings, on = self._session.recordings, (await read_fields(request, "on")).get("on")
        if not isinstance(on, bool):
            raise InputError(f"on must be true or false, not {on!r}")
        if on:
            await self._call(recordings.start)
            return reply(self._session.status["recording"])
        finishing = await self._call(recordings.stop)
        return reply(await asyncio.wrap_future(finishing))

    async def _shoot(self, suffix: str, **options: Any) -> Response:
        source, folder = self._session.source, self._session.folder
        with self._occupied():
            job = Capture(folder.new_path(suffix), full_size=source.full_size, **options)
            state, shots = await self._call(lambda: take_pictures(source, job))
            files = [folder.describe(path) | {"lens_position": at} for path, at in shots]
            taken: dict[str, Any] = {"state": state, "files": files}
            if job.fuse:
                self._busy, paths = "fusing", [path for path, _ in shots]
                fused = await asyncio.to_thread(job.fuse_files, paths, lambda line: None)
                taken["fused"] = folder.describe(Path(str(fused)))
        return reply(taken)

    @contextmanager
    def _occupied(self) -> Iterator[None]:
        if self._busy:
            raise UnavailableError(f"still {self._busy}: try again in a moment")
        self._busy = "capturing"
        try:
            yield
        finally:
            self._busy, self._saved = None, self._saved + 1

    async def _steer(self, action: Callable[[], None]) -> None:
        if self._busy == "capturing":
            raise UnavailableError("still capturing: try again in a moment")
        await self._call(action)

    async def _call(self, action: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._session.submit(action))
