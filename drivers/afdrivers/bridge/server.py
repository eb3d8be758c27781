"""The socket that the plug-in connects to, with a thread for each camera."""

import logging
import shutil
import socket
import struct
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from afcore.checks import check_count
from afcore.control.autofocus import Autofocus
from afcore.devices import Device
from afcore.errors import AfcoreError, DeviceError
from afdrivers.bridge.camera import BridgedCamera
from afdrivers.bridge.protocol import MAX_MESSAGE_BYTES, parse
from afdrivers.bridge.units import describe_unit, opening_sensor
from afdrivers.bridge.warm_up import warm_up
from afdrivers.discovery import SensorModule, survey
from afdrivers.footprint import release_compiler, start_numba
from afdrivers.host import Host
from afdrivers.profiles import ProfileChoice, find_profile
from afdrivers.profiles.libcamera import Table

DEADLINE_MS = 8
"""How long libcamera waits for the answer to a frame: a quarter of the time between two."""

_LONGEST_SOCKET_PATH = 107
_WARM_UP_WAIT_S = 0.5  # well inside the time that the plug-in allows a start
_CREDENTIALS = struct.Struct("3i")

_log = logging.getLogger("afdrivers")


class BridgeServer(Device):
    """Answers the plug-in of every process that has `environment`, until it is closed.

    One profile is for every camera, and several are for camera 0, 1 and so on. `on_start` is called
    as each camera first starts. `settings` are those of `Autofocus`, but for `mode`.
    """

    def __init__(
        self,
        profiles: Sequence[ProfileChoice] = (),
        *,
        deadline_ms: int = DEADLINE_MS,
        on_start: Callable[[BridgedCamera], None] = lambda _: None,
        sensors: Sequence[SensorModule] | None = None,
        host: Host | None = None,
        **settings: Any,
    ) -> None:
        check_count("the deadline in ms", deadline_ms, 1, 60_000)
        for choice in profiles or [None]:  # a bad argument is raised here, not in a thread
            Autofocus(find_profile(choice, find_profile("camera-module-3")), **settings)
        self.cameras: list[BridgedCamera] = []
        """Those that libcamera has open, in the order that it opened them."""
        self.starts = 0
        """How many cameras have ever started."""
        self.frames = self.late_frames = 0
        """The totals of the cameras that have closed."""
        self.ready = threading.Event()
        """Set once the kernels are loaded. Until then a scan waits, and manual focus works."""
        self._profiles, self._settings, self._on_start = profiles, settings, on_start
        self._state_folder = (host or Host()).state_folder()
        self._sensors = survey(host).sensors if sensors is None else sensors
        self._lock, self._starting = threading.Lock(), threading.Lock()
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._pids: dict[BridgedCamera, int] = {}

        self._folder = _private_folder()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(self._folder / "socket"))
        self._listener.listen()
        self.environment = {
            "AFCORE_BRIDGE_SOCKET": self._listener.getsockname(),
            "AFCORE_BRIDGE_DEADLINE_MS": str(deadline_ms),
        }
        self._accepting = _start_thread(self._accept)
        _start_thread(self._warm_up)

    def camera(self, number: int) -> BridgedCamera | None:
        """The open camera that picamera2 and rpicam-apps know by that number, if it is bridged."""
        with self._lock:
            if number < len(self._sensors):
                mine = [c for c in self.cameras if c.unit.sensor == self._sensors[number]]
                if mine or len(self._sensors) > 1:
                    return mine[-1] if mine else None
            return self.cameras[0] if number == 0 and len(self.cameras) == 1 else None

    def close(self) -> None:
        """Hang up once the frames in hand are answered. Each lens then holds."""
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._listener.close()
        for connection, thread in list(self._connections.items()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _warm_up(self) -> None:
        try:
            start_numba()
            warm_up()
        finally:
            self.ready.set()
        release_compiler()

    def _accept(self) -> None:
        with suppress(OSError):  # from `close`
            while True:
                connection, _ = self._listener.accept()
                with self._lock:
                    self._connections[connection] = _start_thread(self._serve, connection)

    def _serve(self, connection: socket.socket) -> None:
        camera, started = None, False
        try:
            while data := connection.recv(MAX_MESSAGE_BYTES):
                message = parse(data)
                camera = camera or self._open(connection, message.tuning)
                if message.mode and not started:
                    with self._starting:
                        started, self.starts = True, self.starts + 1
                        self._on_start(camera)
                    self.ready.wait(_WARM_UP_WAIT_S)
                connection.send(camera.answer(message, self.ready.is_set()).pack())
        except ConnectionError:
            pass  # the program has ended
        except Exception as error:
            text = f"autofocus has stopped, and the lens holds: {error}"
            _log.error("%s", text, exc_info=not isinstance(error, AfcoreError))
            if camera:
                camera.fail(text)
        finally:
            connection.close()
            if camera:
                camera.store.close()
            with self._lock:
                del self._connections[connection]
                if camera:
                    self.cameras.remove(camera)
                    del self._pids[camera]
                    self.frames += camera.frames
                    self.late_frames += camera.late_frames

    def _open(self, connection: socket.socket, af_block: Table | None) -> BridgedCamera:
        if af_block is None:
            raise DeviceError("the plug-in's first message has no tuning")
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid = _CREDENTIALS.unpack(peer)[0]
        with self._lock:
            taken = [camera.unit.sensor for camera in self.cameras if self._pids[camera] == pid]
            sensor = opening_sensor(pid, self._sensors, taken)
            number = self._sensors.index(sensor) if sensor else len(taken)
            if len(self._profiles) == 1:
                number = 0
            choice = self._profiles[number] if number < len(self._profiles) else None
            camera = BridgedCamera(
                describe_unit(sensor, af_block, choice), self._state_folder, **self._settings
            )
            self.cameras.append(camera)
            self._pids[camera] = pid
        return camera


def _private_folder() -> Path:
    """Only this user can reach a socket in it."""
    fits = len(tempfile.gettempdirb() + b"/afcore-12345678/socket") <= _LONGEST_SOCKET_PATH
    return Path(tempfile.mkdtemp(prefix="afcore-", dir=None if fits else "/tmp"))


def _start_thread(target: Callable[..., None], *args: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name="afcore bridge", daemon=True)
    thread.start()
    return thread
