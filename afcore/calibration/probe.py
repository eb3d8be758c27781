"""Driving a lens through set patterns, a move for every frame or two, and measuring the frames."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from afcore.calibration.dynamics import fit_dynamics, share_left, step_responses
from afcore.calibration.results import Fit, UnsupportedError
from afcore.calibration.samples import Sample, Sampler
from afcore.calibration.step_response import StepResponse
from afcore.calibration.sweeps import Sweep, find_peak, settled_frames
from afcore.control.decision import Decision, State
from afcore.control.loop import FocusLoop
from afcore.devices import Camera, Lens
from afcore.frame import Frame
from afcore.profile import CameraProfile
from afcore.window import Window

_LONGEST_LATENCY = 18
_WATCHED_FRAMES = 10  # of each step, after its latency
_MOST_LAG = 0.1
_STEPS = 4
_KEPT_SIDE_PX = 512
_LEAST_SYMMETRY = 0.85
_FINE_POINTS = np.arange(-4, 5)
_WIDE_SHARES = np.array([0.5, 0.75, 1.0])
# Sizes in pixels of blur, so that they suit any optics.
_FINE_STEP_PX = 1.1
_COARSE_STEP_PX = 3.0
_WIDE_PX = (12.0, 40.0)
_PHASE_STEP_PX = (-6.5, 6.5)
_CONTRAST_STEP_PX = (2.0, 6.0)


@dataclass
class _Script:
    """A controller that asks for whatever position it was last given."""

    profile: CameraProfile
    position: float = 0.0

    def trigger(self) -> None:
        pass

    def step(self, frame: Frame) -> Decision:
        return Decision(self.position, State.IDLE)


def _middle_copy(frame: Frame) -> Frame:
    """A frame to keep, with large pictures cut down to their middles."""
    middle = Window(0.5, 0.5, 0.0, 0.0).slices(frame.shape or (1, 1), least=_KEPT_SIDE_PX)
    views = (frame.left, frame.right, frame.image)
    left, right, image = (None if view is None else view[middle] for view in views)
    return deepcopy(replace(frame, left=left, right=right, image=image))


class LensProbe:
    """Moves the lens and measures frames. `find_focus` and `adopt_timing` measure its timing."""

    def __init__(self, camera: Camera, lens: Lens, sampler: Sampler) -> None:
        self.camera, self.lens, self.sampler = camera, lens, sampler
        self.latency = sampler.profile.latency_frames
        self.dwell = 2
        """Frames at each position, of which the last is measured."""
        self.has_phase = False
        self.frames_read = 0
        self._lag = 0.0  # the share of a move that is still to go by then
        self._skipped = 0  # frames without statistics between two that have them
        self._px_per_dioptre = sampler.profile.blur_px_per_dioptre
        self._travel = lens.limits[1] - lens.limits[0]
        self._fine_step = min(_FINE_STEP_PX / self._px_per_dioptre, self._travel / 40)

    @property
    def sweepable(self) -> tuple[float, float]:
        """The positions with enough travel on either side for a peak to show."""
        far, near = self.lens.limits
        return far + 3 * self._fine_step, near - 3 * self._fine_step

    def play(self, commands: Iterable[float]) -> Iterator[Frame]:
        """Answer each frame with the next command. A frame is valid until the next is taken."""
        script = _Script(replace(self.sampler.profile, latency_frames=self.latency))
        loop = FocusLoop(self.camera, self.lens, script)
        for command in commands:
            script.position = float(command)
            frame = loop.step().frame
            self.frames_read += 1
            yield frame

    def settle_at(self, position: float) -> None:
        """Move, and wait until frames show it."""
        for _ in self.play([position] * (self.latency + self.dwell)):
            pass

    def find_focus(self) -> float:
        """Roughly where the chart is sharp, from one sweep to the near limit and back.

        The focus values are symmetric about the turn, whose frame also gives the latency roughly.
        """
        count = int(np.clip(self._travel * self._px_per_dioptre / _COARSE_STEP_PX, 20, 48))
        ramp = np.linspace(*self.lens.limits, count + 1)
        longest = max(_LONGEST_LATENCY, self.sampler.profile.latency_frames + 6)
        commands = [*ramp, *ramp[-2::-1], *[ramp[0]] * longest]
        samples = [self.sampler(frame) for frame in self.play(commands)]
        self.has_phase = any(sample.phase is not None for sample in samples)
        turns = np.flatnonzero([math.isfinite(sample.sharpness) for sample in samples])
        if turns.size < len(samples) / 5:
            raise UnsupportedError("the camera's frames hold neither pixels nor focus values")
        self._skipped = int(np.median(np.diff(turns))) - 1
        curve = np.interp(range(len(samples)), turns, [samples[turn].sharpness for turn in turns])
        ways = [
            np.array([curve[lag : lag + count + 1], curve[lag + count : lag + 2 * count + 1][::-1]])
            for lag in range(1, longest + 1)
        ]
        symmetry = [
            1 - np.var(out - back) / (np.var([out, back]) * 2 + 1e-30) for out, back in ways
        ]
        # The focus values are also symmetric about each peak, which would put focus at an end.
        is_inside = np.array([0 < way.mean(axis=0).argmax() < count for way in ways])
        best = int(np.argmax(symmetry + is_inside * np.greater(symmetry, _LEAST_SYMMETRY)))
        both = ways[best].mean(axis=0)
        if not (symmetry[best] > _LEAST_SYMMETRY and both.max() > 1.3 * both.min()):
            raise UnsupportedError(
                "the picture does not sharpen and blur as the lens moves: "
                "check that the lens works and that a lit, detailed chart fills the frame"
            )
        # Dropped frames hide some of the latency from this count, so keep the larger value.
        self.latency = max(best + 1, self.sampler.profile.latency_frames)
        peak = find_peak(ramp, both)
        return float(ramp[both.argmax()]) if peak is None else peak.value

    def record_steps(self, focus: float) -> list[StepResponse]:
        """Step back and forth near `focus`."""
        far, near = self.lens.limits
        ends = np.array(_PHASE_STEP_PX if self.has_phase else _CONTRAST_STEP_PX)
        ends *= self._fine_step / _FINE_STEP_PX * (1 if focus < (far + near) / 2 else -1)
        ends = np.clip(focus + ends, far, near)
        hold = self.latency + _WATCHED_FRAMES
        self.settle_at(ends[0])
        responses = []
        for step in range(1, _STEPS + 1):
            # Measuring takes time and would drop frames, so it waits until the step is over.
            commands = [ends[1 - step % 2]] * 2 + [ends[step % 2]] * hold
            frames = [_middle_copy(frame) for frame in self.play(commands)]
            responses += step_responses([self.sampler(f) for f in frames], self.latency, 0)
        return responses

    def adopt_timing(self, responses: Sequence[StepResponse]) -> Fit:
        """Fit the steps, and pace later sweeps by the result."""
        fit = fit_dynamics(responses)
        self.latency = int(fit.estimates["latency_frames"].value)
        left = share_left(responses, self.latency)[1:]
        waited = int(np.argmax(np.abs(left) < _MOST_LAG))
        self.dwell, self._lag = 2 + waited, float(left[waited])
        return fit

    def sweep_through(
        self,
        focus: float,
        subject: float | None,
        *,
        wide: bool = True,
        sampler: Sampler | None = None,
    ) -> Sweep:
        """Pass finely through focus each way, starting afresh if it was not where expected.

        With `wide`, the turns reach far out on either side, for the phase gain.
        """
        fine = _FINE_POINTS * self._fine_step
        reach = np.clip(self._travel / 3, *(np.array(_WIDE_PX) / self._px_per_dioptre))
        turn = max(reach, 4 * fine[-1]) * (_WIDE_SHARES if wide else _WIDE_SHARES[:1])
        for _ in range(3):
            offsets = np.concatenate([-turn[::-1], fine, turn, fine[::-1]])
            positions = np.clip(focus + offsets, *self.lens.limits).tolist()
            sweep = Sweep(subject, self._sample(positions, sampler or self.sampler))
            if not np.isfinite(sweep.sharpness).any():
                break
            found = sweep.focus or (sweep.positions[np.nanargmax(sweep.sharpness)],)
            if abs(found[0] - focus) <= 0.6 * fine[-1]:
                break
            focus = float(found[0])
        return sweep

    def _sample(self, positions: list[float], sampler: Sampler) -> list[Sample]:
        start, hold = self.lens.position, self.dwell + self._skipped
        commands = [position for position, _ in groupby(positions) for _ in range(hold)]
        frames = self.play(commands + commands[-1:] * self.latency)
        samples: list[Sample] = []
        for frame, direction in settled_frames(frames, self.dwell):
            # Correcting for the unfinished part of each move is far quicker than waiting for it.
            move = frame.lens_position - (samples[-1].position if samples else start)
            reached = replace(frame, lens_position=frame.lens_position - self._lag * move)
            samples.append(sampler(reached, direction))
        return samples
