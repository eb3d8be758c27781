"""Checking what a viewer asks of the controller, and passing it on."""

from dataclasses import asdict, replace
from typing import Any

from afcore.checks import (
    check_count,
    check_number,
    check_pair_of_numbers,
    check_range,
    clamp_number,
)
from afcore.control.autofocus import Autofocus
from afcore.control.decision import Decision, Mode, Strategy
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.measure.estimators import Estimator, is_plain
from afcore.window import Window
from aftools.common.estimators import ANCC, CASCADE, MOBILENET, make_estimator, model_file
from aftools.live.source import Source, UnavailableError

SETTINGS = ("mode", "strategy", "estimator", "window", "range", "position", "track")
PLAYBACK = ("frame", "playing", "as_recorded")

_OWN_MODEL = "custom"
_POINT_SHARE = 0.16


class Steering:
    """A request is taken whole or not at all. All but `load` belongs to the loop's thread."""

    def __init__(self, source: Source, estimator: str) -> None:
        self._source = source
        profile, lens = source.board.profile, source.board.lens
        far, near = profile.lens_range if source.kind == "recording" else source.controller.limits
        self.travel = max(far, lens.limits[0]), min(near, lens.limits[1])
        """The widest range that a viewer may ask for."""
        self.has_phase = self._suits_networks = False
        self._shape: tuple[int, ...] | None = None
        self._estimator = _OWN_MODEL if model_file(estimator) else estimator.lower()
        self._estimators = {self._estimator: make_estimator(estimator, profile)}
        self._first_estimator = self._estimator
        self._names = list(dict.fromkeys([ANCC, MOBILENET, CASCADE, self._estimator]))
        self._use(self._estimator)

    def window_of(self, decision: Decision) -> Window:
        """Where that frame was measured: the tracked window, or the heaviest of several."""
        settings = self._source.controller.settings
        return decision.window or settings.main_window or Window.centre(self._shape)

    def note_frame(self, frame: Frame) -> None:
        """Learn what evidence this camera has."""
        plain = is_plain(frame) and self._source.board.profile.has_optics
        self._suits_networks |= plain or frame.left is not None
        self.has_phase |= frame.left is not None or frame.phase is not None
        self._shape = frame.shape or self._shape

    def describe(self) -> dict[str, Any]:
        """The settings, and what they may be."""
        controller = self._source.controller
        return {
            "mode": controller.settings.mode,
            "strategy": controller.settings.strategy,
            "estimator": self._estimator,
            "windows": [each.window for each in controller.settings.windows],
            "track": controller.settings.track,
            "range": controller.limits,
            "travel": self.travel,
            "estimators": self._names if self._suits_networks else [self._estimator],
            "has_phase": self.has_phase,
        }

    def load(self, name: Any) -> Estimator | None:
        """An estimator by name, never by path. The first time is too slow for the loop's thread."""
        if name not in self._names:
            raise InputError(f"estimator must be one of {', '.join(self._names)}, not {name!r}")
        if name not in self._estimators:
            if name != ANCC and not self._suits_networks:
                raise UnavailableError(
                    f"{name} needs dual-pixel views, or plain frames and a profile with optics"
                )
            self._estimators[name] = make_estimator(name, self._source.board.profile)
        return self._estimators[name]

    def change(self, given: dict[str, Any]) -> None:
        """Apply any of `SETTINGS`. A position implies manual mode."""
        changes = {name: value for name, value in given.items() if name in ("strategy", "mode")}
        if "track" in given:
            changes["track"] = _checked_flag("track", given["track"])
        if "window" in given:
            changes["window"] = _checked_window(given["window"])
        if "range" in given:
            changes["limits"] = self.checked_range(given["range"])
        wanted = replace(self._source.controller.settings, windows=(), **changes)
        if changes.get("strategy") == Strategy.PDAF and not self.has_phase:
            raise UnavailableError("pdaf needs phase, and this camera has none")
        controls = [(f"set_{name}", getattr(wanted, name)) for name in changes]
        if "position" in given:
            self._source.need_lens()
            if changes.get("mode", Mode.MANUAL) != Mode.MANUAL:
                raise InputError(f"a position is for manual mode, not {wanted.mode}")
            position = check_number("position", given["position"], *wanted.limits or self.travel)
            controls.append(("move_to", position))
        elif "limits" in changes and wanted.mode is Mode.MANUAL and not self._source.player:
            # Or the lens would go back to a position that narrower limits had kept it from.
            position = clamp_number("position", self._source.board.lens.position, changes["limits"])
            controls.append(("move_to", position))
        if given.get("estimator", self._estimator) != self._estimator:
            self._use(given["estimator"])
        for name, value in controls:
            self._source.loop.send(name, value)

    def focus(self, given: dict[str, Any]) -> None:
        """Search at a `point` or in a `window`, if one is given. Manual mode gives way to auto."""
        changes = dict(given)
        if "point" in changes:
            if "window" in changes:
                raise InputError("give a point or a window, not both")
            changes["window"] = self._around(changes.pop("point"))
        if self._source.controller.settings.mode is Mode.MANUAL:
            changes["mode"] = Mode.AUTO
        self.change(changes)
        self._source.loop.send("trigger")

    def play(self, given: dict[str, Any]) -> None:
        """Apply any of `PLAYBACK` to a recording."""
        if not (player := self._source.player):
            raise UnavailableError("only a recording has a timeline")
        for name in ("playing", "as_recorded"):
            _checked_flag(name, given.get(name, True))
        if "frame" in given:
            check_count("frame", given["frame"], 1, player.length)
        if given.get("as_recorded"):
            player.settings, player.searching = {}, False
            self._use(self._first_estimator)
        player.playing = given.get("playing", player.playing)
        if "frame" in given:
            player.seek(given["frame"])

    def checked_range(self, value: Any) -> tuple[float, float]:
        """Far and near within the travel, or for None all of it."""
        far, near = self.travel if value is None else check_range("range", value)
        return check_number("range", far, *self.travel), check_number("range", near, *self.travel)

    def _around(self, point: Any) -> list[float]:
        """A square window about a point, moved to lie within the frame."""
        x, y = (check_number("point", at, 0, 1) for at in check_pair_of_numbers("point", point))
        rows, columns = self._shape or (1, 1)
        width, height = (_POINT_SHARE * min(rows, columns) / side for side in (columns, rows))
        left, top = (min(max(at - size / 2, 0), 1 - size) for at, size in ((x, width), (y, height)))
        return [left, top, width, height]

    def _use(self, name: str) -> None:
        """Carry on with another estimator, which takes another controller."""
        estimator, before, loop = self.load(name), self._source.controller, self._source.loop
        self._estimator = name
        if player := self._source.player:
            player.estimator = estimator
            player.rewind()
        elif estimator is not before.estimator:
            after = Autofocus(before.profile, estimator=estimator, **asdict(before.settings))
            after.memory, loop.controller = before.memory, after
            if after.settings.mode is Mode.CONTINUOUS:
                loop.send("trigger")


def _checked_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def _checked_window(value: Any) -> Window | None:
    if not isinstance(value, list | None):
        raise InputError(f"window must be [x, y, width, height] or null, not {value!r}")
    return None if value is None else Window.checked([check_number("window", v) for v in value])
