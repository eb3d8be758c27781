"""The controller: frames in, lens positions out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from afcore.checks import check_count, check_number, clamp_number
from afcore.control.camera import LearnedCamera
from afcore.control.decision import Decision, Mode, State, Strategy, Tracking
from afcore.control.depths import pick_subject, rivals
from afcore.control.hold import Hold
from afcore.control.kernels import load_kernels
from afcore.control.memory import Memory
from afcore.control.moment import Moment
from afcore.control.posterior import Posterior
from afcore.control.search import Search
from afcore.control.settings import Prefer, Settings
from afcore.control.statistics import ContrastMeasure, Meter, Statistics
from afcore.control.timing import timing_prior
from afcore.control.video.pull import LONGEST_PULL_S, Pull, breathing_crop
from afcore.control.video.tracker import Tracker
from afcore.errors import InputError
from afcore.frame import Floats, Frame
from afcore.measure.estimators import Estimator
from afcore.profile import CameraProfile
from afcore.window import WHOLE_FRAME, Window

_BUDGET_FRAMES, _BUDGET_ROUND_TRIPS = 30, 6
_SAME_SUBJECT_OVERLAP = 0.5
_FRESH_RANGE_S = 0.25  # rangers often run slower than the camera


class Autofocus:
    """Decides where the lens goes. It does no I/O and reads no clock, and is not thread-safe.

    `window` is x, y, width and height as shares of the frame; None is the centre. `limits` narrows
    the lens's travel, in dioptres. `prefer` picks among several depths in the window.
    `contrast_measure` replaces the built-in bands by one focus value for the window's pixels.
    `learned` is what `Autofocus.learned` gave in an earlier run on the same camera and profile.
    For `windows`, `pull_s` and `track`, see `set_windows`, `set_pull` and `set_track`.
    """

    def __init__(
        self,
        profile: CameraProfile,
        strategy: Strategy | str = Strategy.HYBRID,
        mode: Mode | str = Mode.AUTO,
        window: Sequence[float] | None = None,
        estimator: Estimator | None = None,
        *,
        limits: Sequence[float] | None = None,
        prefer: Prefer | str = Prefer.NEAR,
        contrast_measure: ContrastMeasure | None = None,
        learned: Mapping[str, Any] | None = None,
        windows: Iterable[Sequence[float]] = (),
        pull_s: float = 0.0,
        track: bool = False,
    ) -> None:
        if not isinstance(profile, CameraProfile):
            raise InputError(f"profile must be a CameraProfile, not {type(profile).__name__}")
        if estimator is not None and not hasattr(estimator, "estimate"):
            raise InputError(f"estimator must be an object such as AnccDefocus, not {estimator!r}")
        self.profile, self.estimator, self.contrast_measure = profile, estimator, contrast_measure
        self.settings = Settings()
        self.memory = Memory(
            LearnedCamera.from_profile(profile)
            if learned is None
            else LearnedCamera.from_table(learned, profile)
        )
        self._meter, self._posterior = (
            Meter(profile, estimator, contrast_measure),
            Posterior(profile, estimator),
        )
        self._change(strategy=strategy, limits=limits, prefer=prefer, pull_s=pull_s, track=track)
        self._change(window=window, windows=windows)
        self.set_mode(mode)

    @property
    def limits(self) -> tuple[float, float]:
        """The far and near positions that no command passes."""
        return self._limits_for(self.settings)

    @property
    def state(self) -> State:
        """How focus stands after the last frame or control."""
        if isinstance(self.memory.stage, Search) and not self._frozen:
            return State.SCANNING
        return self.memory.decision.state if self.memory.decision else State.IDLE

    @property
    def learned(self) -> dict[str, Any]:
        """What searches have shown of this camera, as JSON data to keep for its next run."""
        return self.memory.camera.to_table()

    def subject_probabilities(self, edges: Floats) -> Floats | None:
        """The posterior that the subject lies between each two rising `edges`, in dioptres.

        After a verdict it is the Gaussian of `subject` and `sigma`. None without an estimate.
        """
        decision = self.memory.decision
        if decision is None or decision.subject is None or not decision.sigma:
            return None
        if self._posterior.shown:
            return np.diff(self._posterior.shown.below(edges))
        scale = math.sqrt(2) * decision.sigma
        return np.diff([math.erf((edge - decision.subject) / scale) / 2 for edge in edges])

    def step(self, frame: Frame) -> Decision:
        """Take in a frame, and say where to send the lens now."""
        if not isinstance(frame, Frame):
            raise InputError(f"step takes a Frame, not {type(frame).__name__}")
        memory, lens, limits = self.memory, self.memory.lens, self.limits
        self._meter.prepare(frame)
        load_kernels()
        lens.note_frame(frame, self.profile)
        memory.unchecked_s += lens.elapsed_s
        memory.range_age_s += lens.elapsed_s
        measured: dict[str, Any] = {}
        self._posterior.shown = None
        running = memory.stage is not None and not (
            self._frozen and isinstance(memory.stage, Search)
        )
        if running or self.settings.track:
            now = self._observe(frame)
            if running and memory.stage is not None:
                memory.decision = self._run(memory.stage, now)
            depths, sharpness = now.statistics.depths, now.statistics.sharpness
            defocus = depths[0].value if depths else None
            measured = {"defocus": defocus, "sharpness": sharpness, "tracking": now.tracking}
        decision = memory.decision or Decision(lens.resting, State.IDLE)
        target = min(max(float(decision.lens_position), limits[0]), limits[1])
        if memory.rack:
            target = memory.rack.advance(lens, target)
            memory.rack = None if memory.rack.done else memory.rack
        window = (
            None if self.settings.windows else self.settings.window or Window.centre(frame.shape)
        )
        return replace(
            decision,
            lens_position=lens.send(target, self.profile, limits),
            window=memory.tracker.window if memory.tracker else window,
            crop=breathing_crop(self.profile, lens.resting),
            **measured,
        )

    def _observe(self, frame: Frame) -> Moment:
        """Measure the frame where the subject is."""
        memory, settings, lens = self.memory, self.settings, self.memory.lens
        if settings.track and memory.tracker is None:
            memory.tracker = Tracker(settings.main_window or Window.centre(frame.shape))
        if memory.window_set_at is None or memory.tracker:
            memory.window_set_at = lens.resting
        if tracker := memory.tracker:
            if isinstance(memory.stage, Search) and tracker.state is Tracking.FOLLOWING:
                tracker.share = 0.0  # the subject's depth is chosen afresh
            tracker.follow_look(frame, lens.elapsed_s)
            settings = replace(settings, window=tracker.core, windows=())
            if settings.strategy is Strategy.HYBRID and tracker.is_too_small_for_contrast(frame):
                settings = replace(settings, strategy=Strategy.PDAF)
        elif settings.weighted:
            settings = replace(settings, prefer=Prefer.LARGEST)
        statistics = self._meter.measure(frame, settings, lens.resting - memory.window_set_at)
        ranged = self._range(statistics, frame.range is not None, settings.prefer)
        now = Moment(statistics, lens, memory.camera, self.profile, settings, self.limits, ranged)
        if tracker is None:
            return now
        cells = None if statistics.phase is None else self._meter.whole_grid(frame)
        tracker.follow_depth(
            frame, now, cells or statistics.phase, WHOLE_FRAME if cells else tracker.core
        )
        return now._replace(tracking=tracker.state, tracked_depth=tracker.depth)

    def _range(
        self, statistics: Statistics, has_range: bool, prefer: Prefer
    ) -> tuple[float, float] | None:
        memory, profile = self.memory, self.profile
        if has_range or memory.range_age_s > _FRESH_RANGE_S:
            depths = rivals(
                statistics.ranges, profile.tuning.least_subject_share, profile.focus_tolerance
            )
            memory.range = pick_subject(depths, prefer)[:2] if depths else None
            memory.range_age_s = 0.0
        return memory.range and (memory.range[0] + memory.camera.range_offset, memory.range[1])

    def _run(self, stage: Search | Hold, now: Moment) -> Decision:
        memory = self.memory
        if isinstance(stage, Hold):
            free = self.settings.mode is Mode.CONTINUOUS and not self._frozen
            if decision := stage.step(now, free=free):
                return decision
            memory.restless = stage.follower.restless
            tiles, stage = stage.follower.lasting_tiles, self._begin(stage.seed)
            stage.tiles = tiles
            now = now._replace(camera=memory.camera)
        decision = stage.step(now, self._posterior)
        memory.camera = stage.camera or memory.camera
        if decision.state is not State.SCANNING:
            memory.stage, restless, memory.restless = stage.hold, memory.restless, False
            if restless and stage.hold and self.settings.mode is Mode.CONTINUOUS:
                stage.hold.follower.restless = True
                return decision if decision.failure else replace(decision, state=State.SCANNING)
        return decision

    def trigger(self, seed: float | None = None, max_frames: int | None = None) -> None:
        """Start a search, ending any pause. Ignored in manual mode and while locked.

        `seed` is where to look first, in dioptres. After `max_frames` the search fails.
        """
        if seed is not None:
            seed = clamp_number("seed", seed, self.limits)
        if max_frames is not None:
            check_count("max_frames", max_frames, 1, 100_000)
        if self.settings.mode is not Mode.MANUAL and not self.memory.locked:
            self.memory.paused = False
            self._begin(seed, max_frames)

    def cancel(self) -> None:
        """Stop where the lens is and go idle. Continuous mode starts again on `trigger`."""
        self.memory.stage = None
        self._stop_lens()

    def pause(self) -> None:
        """Hold the lens until `resume` or `trigger`."""
        self.memory.paused = True
        self._freeze()

    def resume(self) -> None:
        """End a pause. Whatever was running starts afresh."""
        if self.memory.paused:
            self.memory.paused = False
            self._restart()

    def lock(self) -> None:
        """Hold the lens until `unlock`, whatever is triggered."""
        self.memory.locked = True
        self._freeze()

    def unlock(self) -> None:
        """End a lock. Whatever was running starts afresh."""
        if self.memory.locked:
            self.memory.locked = False
            self._restart()

    def move_to(self, dioptres: float, duration_s: float = 0.0) -> None:
        """Unless locked, go to manual mode and send the lens there, or to the nearest limit.

        With a duration it is a rack focus, which starts and ends gently.
        """
        target, memory = check_number("lens position", dioptres), self.memory
        duration_s = check_number("duration_s", duration_s, 0, LONGEST_PULL_S)
        if not memory.locked:
            self.set_mode(Mode.MANUAL)
            memory.decision = Decision(target, State.IDLE)
            memory.rack = Pull(duration_s) if duration_s else None

    def set_mode(self, mode: Mode | str) -> None:
        """Change mode. Continuous starts by itself; the others wait."""
        before = self.settings.mode
        self._change(mode=mode)
        if self.settings.mode is not before:
            self.cancel()
            if self.settings.mode is Mode.CONTINUOUS:
                self._begin()

    def set_strategy(self, strategy: Strategy | str) -> None:
        """Change which evidence is used."""
        if self._change(strategy=strategy):
            self._restart()

    def set_limits(self, limits: Sequence[float] | None) -> None:
        """Keep the lens from far to near, in dioptres; None allows its whole travel."""
        if self._change(limits=limits):
            self._restart()
            target = self.memory.lens.target
            if target is not None and not self.limits[0] <= target <= self.limits[1]:
                self._drop_verdict()

    def set_latency(self, frames: int) -> None:
        """Replace the profile's latency, for example by a measured one."""
        if frames != self.profile.latency_frames:
            self.profile = replace(self.profile, latency_frames=frames)
            timing = tuple(timing_prior(self.profile).tolist())
            self.memory.camera = replace(self.memory.camera, latency_frames=frames, timing=timing)
            self._restart()

    def set_pull(self, seconds: float) -> None:
        """Ease each change of subject in continuous mode over this time. At 0 the lens jumps."""
        self._change(pull_s=seconds)

    def set_track(self, track: bool) -> None:
        """Have the window follow what is in it, or put it back where it was set."""
        if self._change(track=track) and (tracker := self.memory.tracker):
            self.memory.tracker = None
            self._aim(tracker.window.overlap(self.settings.window or Window.centre()))

    def set_window(self, window: Sequence[float] | None, frame_index: int | None = None) -> None:
        """Move the window. A small move follows the same subject; a jump asks for a new one.

        While tracking, it may be a detector's box of an earlier frame, that of `frame_index`.
        """
        if frame_index is not None:
            check_count("frame_index", frame_index, -(10**12), 10**12)
        self._set_windows(frame_index, window=window, windows=())

    def set_windows(self, windows: Iterable[Sequence[float]]) -> None:
        """Measure in several windows: x, y, width, height and an optional weight for each.

        The depth whose windows weigh most is taken. Among equal weights, `prefer` picks.
        """
        self._set_windows(None, window=None, windows=windows)

    def _set_windows(self, frame_index: int | None, **changes: Any) -> None:
        before, changed = self.settings, self._change(**changes)
        after, tracker = self.settings, self.memory.tracker
        if tracker:
            if not (after.main_window and tracker.steer(after.main_window, frame_index)):
                self.memory.tracker = None
                self._aim(0.0)
        elif changed:
            old, new = (
                [w.window for w in s.windows] or [s.window or Window.centre()]
                for s in (before, after)
            )
            alike = [w.weight for w in before.windows] == [w.weight for w in after.windows]
            self._aim(min(map(Window.overlap, old, new)) if alike else 0.0)

    def _aim(self, overlap: float) -> None:
        """The ROI has moved, and has that share in common with the last."""
        memory, jumped = self.memory, overlap < _SAME_SUBJECT_OVERLAP
        memory.window_set_at = None
        if isinstance(memory.stage, Hold):
            memory.stage.watch.restart()  # other pixels have other contrast, in focus or not
            memory.stage.follower.note_new_content()
            memory.stage.window_jumped |= jumped
        elif jumped:
            self._restart()
        if jumped:
            memory.range = None
            self._drop_verdict()

    @property
    def _frozen(self) -> bool:
        return self.memory.paused or self.memory.locked

    def _limits_for(self, settings: Settings) -> tuple[float, float]:
        far, near = travel = self.profile.lens_range
        if settings.limits:
            far, near = max(far, settings.limits[0]), min(near, settings.limits[1])
        if not far < near:
            raise InputError(f"limits {settings.limits} lie outside the lens's travel, {travel}")
        return far, near

    def _change(self, **changes: Any) -> bool:
        """Apply settings if they are all valid. Returns whether any differed."""
        before, after = self.settings, replace(self.settings, **changes)
        self._limits_for(after)
        self.settings = after
        return after != before

    def _begin(self, seed: float | None = None, max_frames: int | None = None) -> Search:
        memory = self.memory
        budget = max_frames or _BUDGET_FRAMES + _BUDGET_ROUND_TRIPS * self.profile.latency_frames
        memory.camera, memory.unchecked_s = (
            memory.camera.aged(memory.unchecked_s, self.profile),
            0.0,
        )
        memory.stage = stage = Search(budget, seed, extensible=max_frames is None)
        return stage

    def _restart(self) -> None:
        """Search again, if a search was under way or continuous mode was following one."""
        stage = self.memory.stage
        if isinstance(stage, Search):
            self._begin(stage.seed, None if stage.extensible else stage.max_frames)
        elif stage is not None and self.settings.mode is Mode.CONTINUOUS:
            self._begin(stage.seed)

    def _drop_verdict(self) -> None:
        """A `focused` that no longer describes the window or the lens must not stand."""
        if self.memory.decision and self.memory.decision.state is State.FOCUSED:
            self._stop_lens()
        if isinstance(self.memory.stage, Hold) and self.settings.mode is not Mode.CONTINUOUS:
            self.memory.stage = None

    def _freeze(self) -> None:
        if isinstance(self.memory.stage, Search) or self.memory.rack:
            self._stop_lens()

    def _stop_lens(self) -> None:
        target, decision = self.memory.lens.target, self.memory.decision
        racking, self.memory.rack = self.memory.rack, None
        if racking or decision is None or decision.state is not State.IDLE:  # keep a manual move
            self.memory.decision = None if target is None else Decision(target, State.IDLE)
