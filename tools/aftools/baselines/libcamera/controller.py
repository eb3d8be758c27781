"""libcamera's autofocus: an integrator on phase, with a contrast scan to fall back on."""

from collections.abc import Sequence
from dataclasses import replace

from afcore.checks import check_choice, check_number
from afcore.control.decision import Decision, Mode, State
from afcore.errors import InputError
from afcore.frame import Frame
from afcore.profile import CameraProfile
from afcore.window import Window
from aftools.baselines.libcamera.scan import Scan
from aftools.baselines.libcamera.statistics import Statistics
from aftools.baselines.libcamera.tuning import CONF_EPSILON, SPEEDS, LibcameraTuning

_STREAK_TO_ACT = 3


class LibcameraAf:
    """A `Controller`. Its start-up frames count as spent, and it has no infrared test."""

    def __init__(
        self,
        profile: CameraProfile,
        speed: str | LibcameraTuning = "normal",
        mode: str = "auto",
        window: Sequence[float] | None = None,
        *,
        loop_gain: float | None = None,
    ) -> None:
        if isinstance(speed, str) and speed not in SPEEDS:
            raise InputError(f"speed must be one of {', '.join(SPEEDS)}, not {speed!r}")
        if check_choice("mode", mode, Mode) is Mode.MANUAL:
            raise InputError("the libcamera baseline runs in auto or continuous mode")
        self.profile = profile
        self.tuning = SPEEDS[speed] if isinstance(speed, str) else speed
        if loop_gain is not None:
            self.tuning = replace(self.tuning, loop_gain=check_number("loop_gain", loop_gain, 0, 2))
        self._window = None if window is None else Window.checked(window)
        self._continuous = self._triggered = mode == Mode.CONTINUOUS

        self._started = False
        self._command = self._target = 0.0
        self._reported = State.IDLE
        self._on_phase = False
        self._scan: Scan | None = None
        self._countdown = self._dropouts = self._streak = self._frames_since_change = 0
        self._last_defocus = 0.0
        self._reference = (0.0, 0.0)  # contrast and brightness

    def trigger(self) -> None:
        """Start a cycle, unless one is running."""
        self._triggered |= not (self._continuous or self._on_phase or self._scan)

    def step(self, frame: Frame) -> Decision:
        """Run the algorithm on one frame."""
        if not self._started:
            self._command = self._target = check_number("lens_position", frame.lens_position)
            self._started = True
        if self._triggered:
            self._begin_cycle()
        if self._on_phase or self._scan or self._continuous:
            window = self._window or Window.centre(frame.shape)
            self._act(Statistics(frame, self.profile, window))
            far, near = self.profile.lens_range
            self._target = min(max(self._target, far), near)
        slew = self.tuning.max_slew
        self._command = min(max(self._target, self._command - slew), self._command + slew)
        cycling = not self._continuous and (self._on_phase or self._scan)
        return Decision(self._command, State.SCANNING if cycling else self._reported)

    def _begin_cycle(self) -> None:
        tuning = self.tuning
        self._triggered, self._reported = False, State.SCANNING
        self._countdown = 0 if self._continuous else tuning.pdaf_frames
        self._dropouts = self._frames_since_change = 0
        self._reference = (0.0, self._reference[1])
        if tuning.loop_gain and tuning.dropout_frames and (self._continuous or tuning.pdaf_frames):
            self._on_phase = True
        else:
            self._begin_scan()

    def _begin_scan(self) -> None:
        self._scan = Scan(self.tuning, self.profile.lens_range, self._command, self._continuous)
        self._on_phase, self._target, self._reported = False, self._scan.target, State.SCANNING

    def _act(self, seen: Statistics) -> None:
        self._streak = self._streak + 1 if seen.defocus * self._last_defocus > 0 else 0
        self._last_defocus = seen.defocus
        if self._scan:
            self._follow_scan(self._scan, seen)
        elif self._on_phase and seen.confidence >= CONF_EPSILON:
            self._follow_phase(seen)
        else:
            self._dropouts += 1
            if self._on_phase and self._dropouts < self.tuning.dropout_frames:
                return
            if self._continuous:
                self._watch_scene(seen)
            else:
                self._begin_scan()

    def _follow_phase(self, seen: Statistics) -> None:
        if not self._continuous or self._streak >= _STREAK_TO_ACT:
            self._correct(self._phase_step(seen))
        if self._countdown:
            self._countdown -= 1
        elif not self._continuous:
            self._on_phase = False
        if self._continuous:
            self._reference = (seen.contrast, seen.brightness)
        self._dropouts = self._frames_since_change = 0

    def _phase_step(self, seen: Statistics) -> float:
        tuning = self.tuning
        step = tuning.loop_gain * seen.defocus
        if self._continuous:
            step *= seen.confidence / (seen.confidence + CONF_EPSILON)
            return step * min(1, (step / tuning.pdaf_squelch) ** 2)
        if self._countdown < tuning.step_frames:
            return 0.0
        if abs(step) < tuning.pdaf_squelch:
            self._countdown = tuning.step_frames
        return step

    def _correct(self, step: float) -> None:
        slew = self.tuning.max_slew
        if abs(step) <= slew:
            self._reported = State.FOCUSED
        else:
            at_limit = self._target == self.profile.lens_range[step > 0]
            self._reported = State.FAILED if at_limit else State.SCANNING
        self._target = self._command + min(max(step, -slew), slew)

    def _watch_scene(self, seen: Statistics) -> None:
        """Scan again once the scene has changed and then stayed as it is."""
        present = (seen.contrast, seen.brightness)
        pairs = zip(present, self._reference, strict=True)
        if any(min(pair) + 1 < self.tuning.retrigger_ratio * max(pair) for pair in pairs):
            self._reference, self._frames_since_change = present, 1
        elif self._frames_since_change:
            self._frames_since_change += 1
        if self._frames_since_change >= self.tuning.retrigger_delay:
            self._begin_scan()

    def _follow_scan(self, scan: Scan, seen: Statistics) -> None:
        found = scan.advance(seen, self._command)
        self._target = scan.target
        if found is not None:
            self._scan, self._reported = None, State.FOCUSED if found else State.FAILED
            self._on_phase = self._continuous and self.tuning.dropout_frames > 0
            self._dropouts = self._frames_since_change = 0
            self._reference = (max(scan.best_contrast, seen.contrast), seen.brightness)
