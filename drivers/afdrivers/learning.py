"""Keeping what the controller has learned of a camera from one run to the next."""

import hashlib
import json
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.devices import Device
from afcore.errors import InputError
from afcore.io.atomic import atomic_path
from afcore.io.small_files import read_small_file
from afcore.profile import CameraProfile

_FIRST_SAVE_S, _SAVE_EVERY_S = 30.0, 600.0  # boards are often switched off with no warning
_MOST_FILES = 64
_SET_BY_THE_RUN = ("latency_frames", "lens_range")

_log = logging.getLogger("afdrivers")


class LearnedStore(Device):
    """One file for each camera, lens path, profile and estimator. No folder keeps nothing.

    `unit` says which camera this is and how it is reached. What is stored is only a prior, so a
    module that is swapped for another costs a slower first search.
    """

    def __init__(self, folder: Path | None, *unit: str) -> None:
        self._folder, self._unit = folder and folder / "learned", unit
        self._followed: tuple[Autofocus, Path] | None = None
        self._saved: dict[str, Any] | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._saver: threading.Thread | None = None

    def autofocus(self, profile: CameraProfile, *args: Any, **settings: Any) -> Autofocus:
        """`Autofocus(profile, ...)` with what is stored. What it learns is stored in turn."""
        controller = Autofocus(profile, *args, **settings)
        if self._folder is None or settings.get("learned") is not None:
            return controller
        self._save()
        path = self._folder / f"{self._key(controller)}.json"
        with suppress(InputError, ValueError, RecursionError):  # missing, damaged or too new
            learned = json.loads(read_small_file(path))
            controller = Autofocus(profile, *args, **settings | {"learned": learned})
        with self._lock:
            self._followed, self._saved = (controller, path), controller.learned
        if self._saver is None:
            self._saver = threading.Thread(
                target=self._keep_saving, name="afcore store", daemon=True
            )
            self._saver.start()
        return controller

    def close(self) -> None:
        self._closing.set()
        self._save()

    def _key(self, controller: Autofocus) -> str:
        """Gain and offset are learned relative to the profile, and as the estimator reads them."""
        table, estimator = controller.profile.to_table(), controller.estimator
        table = {name: value for name, value in table.items() if name not in _SET_BY_THE_RUN}
        reader = (type(estimator).__name__, getattr(estimator, "model_sha256", ""))
        identity = json.dumps([self._unit, table, reader], sort_keys=True, default=str)
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    def _keep_saving(self) -> None:
        wait_s = _FIRST_SAVE_S
        while not self._closing.wait(wait_s):
            self._save()
            wait_s = _SAVE_EVERY_S

    def _save(self) -> None:
        with self._lock:
            if self._followed is None:
                return
            controller, path = self._followed
            if (learned := controller.learned) == self._saved:
                return
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_path(path) as temporary:
                    temporary.write_text(json.dumps(learned), encoding="utf-8")
                files = sorted(
                    path.parent.glob("?" * 16 + ".json"), key=lambda f: f.stat().st_mtime
                )
                for oldest in files[:-_MOST_FILES]:
                    oldest.unlink()
            except (OSError, InputError) as error:
                _log.warning("what was learned of the camera is not kept: %s", error)
            self._saved = learned
