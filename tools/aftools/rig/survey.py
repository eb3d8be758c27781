"""Measurements that several rig tests share, each made once, when first needed."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from afcore.calibration.procedure import find_chart
from afcore.calibration.results import Fit, UnsupportedError
from afcore.calibration.step_response import StepResponse
from afcore.calibration.sweeps import Sweep
from afcore.frame import Frame
from aftools.rig.bench import Bench, Focusing
from aftools.rig.outcomes import FaultError, NotApplicableError

_START_SHARES = (0.0, 1.0, 0.1, 0.9, 0.2, 0.8, 0.4, 0.6)  # of the lens's travel


class Survey:
    """Most tests run at one reference distance, the middle one of the bench's."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.probe, self.limits = bench, bench.probe, bench.rig.limits
        self._sweeps: dict[float | None, Sweep] = {}

    def limit(self, given: float | None, tolerances: float) -> float:
        """A limit from the rig file, or else so many times the profile's focus tolerance."""
        return tolerances * self.bench.profile.focus_tolerance if given is None else given

    @cached_property
    def _chart(self) -> tuple[float | None, float] | UnsupportedError:
        try:
            return find_chart(self.probe, self.bench)
        except UnsupportedError as error:  # kept, or every test would search again
            return FaultError("dead-lens", str(error))

    @property
    def chart(self) -> tuple[float | None, float]:
        """The reference distance, and roughly the position that focuses on it."""
        if isinstance(self._chart, UnsupportedError):
            raise self._chart
        return self._chart

    @cached_property
    def _steps(self) -> list[StepResponse]:
        self.bench.place(self.chart[0])
        return self.probe.record_steps(self.chart[1])

    @cached_property
    def timing(self) -> Fit:
        """The lens's measured latency and settling, which pace every sweep."""
        return self.probe.adopt_timing(self._steps)

    @cached_property
    def has_edges(self) -> bool:
        """Whether MTF can be the judge. If not, contrast stands in."""
        return bool(self.bench.rig.target.edges and self.bench.settled_frame().shape)

    def sweep(self, subject: float | None) -> Sweep:
        """A sweep through focus at that distance, judged by MTF50."""
        if subject not in self._sweeps:
            _ = self.timing
            reference, focus = self.chart
            self.bench.place(subject)
            judge = self.bench.judge if self.has_edges else None
            sampler = replace(self.probe.sampler, judge=judge)
            expected = focus + (subject or 0.0) - (reference or 0.0)
            self._sweeps[subject] = self.probe.sweep_through(expected, subject, sampler=sampler)
        return self._sweeps[subject]

    @property
    def reference(self) -> Sweep:
        """The sweep at the reference distance."""
        sweep = self.sweep(self.chart[0])
        if sweep.focus is None:
            if self.has_edges:
                self.bench.judge.curves(self.frame_at(self.chart[1]))  # raises the likelier cause
            raise UnsupportedError("the sweep through focus shows no clear peak")
        return sweep

    def best_position(self, subject: float | None) -> float:
        """Where the judge finds that distance sharpest, which may be an end of the travel."""
        sweep = self.reference if subject == self.chart[0] else self.sweep(subject)
        if sweep.focus is not None:
            return sweep.focus.value
        if not np.isfinite(sweep.sharpness).any():
            raise UnsupportedError(f"the chart is never sharp at {subject or 0:.2f} dioptres")
        return float(sweep.positions[np.nanargmax(sweep.sharpness)])

    def frame_at(self, position: float) -> Frame:
        """A frame at the reference distance, with the lens there."""
        self.bench.place(self.chart[0])
        self.probe.settle_at(position)
        return self.bench.settled_frame()

    def searches_from(self, count: int) -> list[tuple[float, Focusing]]:
        """Autofocus at the reference distance, from starts on alternate sides."""
        _ = self.timing
        self.bench.place(self.chart[0])
        far, near = self.bench.lens.limits
        starts = [far + share * (near - far) for share in _START_SHARES[:count]]
        return [(start, self.bench.focus(start)) for start in starts]

    @cached_property
    def searches(self) -> list[tuple[float, Focusing]]:
        """One set of searches in normal light."""
        return self.searches_from(len(_START_SHARES))

    def need_phase(self) -> None:
        """Skip the test unless the camera gives phase."""
        _ = self.chart
        if not self.probe.has_phase:
            raise NotApplicableError("the camera's frames hold no phase")
