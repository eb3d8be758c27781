"""The stages of a run that trains a detector behind every lens, each for as long."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from afcore.frame import Floats
from afmodels.codesign.detection.matching import FALSE_ALARMS
from afmodels.codesign.detection.opening import sharpest_core
from afmodels.codesign.detection.task import Detection
from afmodels.codesign.diffraction import Diffraction
from afmodels.codesign.fidelity import Fidelity, overall
from afmodels.codesign.imaging import Optics, flawless
from afmodels.codesign.joint import settings_turns
from afmodels.codesign.judge import Judge, shifted
from afmodels.codesign.results import CONTENDERS, Contender
from afmodels.codesign.survey import tabulated
from afmodels.codesign.task import Stage
from afmodels.codesign.workflow import Workflow

_FIRST_STEPS, _ROUND_STEPS, _LAST_STEPS = 2048, 192, 640  # of the detector
_ROUND_PACE, _LAST_PACE = 0.25, 0.25  # of its learning rate
_ROUNDS, _STEPS = 3, 80  # of the lens and the ISP
_LEAST_STEPS = 40  # one turn of each
_PACE = 0.5
_SPOT_SHARE = 0.95  # of its limit, so that the rounds have room
_ITERATIONS = 45  # of the opening's lens
_CLEARLY_MORE = 1.1  # misses: a sharper core shows most of its gain only after longer training
_CHOOSING_RATES = FALSE_ALARMS * np.geomspace(0.4, 2.5, 9)  # misses at one rate alone are noisy
_ISP_STEPS, _ISP_PATCHES = 400, 3
_TRAINING_FIELDS, _TRAINING_RAYS = 49, 768


@dataclass(frozen=True)
class _State:
    """A lens with its ISP and its detector, part of the way through."""

    design: Floats
    shares: Floats
    focus_um: Floats
    record: Floats
    """What the last stage measured."""
    task: Detection


class DetectionWorkflow(Workflow):
    """Every contender goes through the same rounds, with the same scenes and noise.

    Every detector gets as many steps, and only the joint design's lens moves, so neither longer
    training nor a longer search for ISP settings can pass for a gain of the lens.
    """

    task: Detection

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.kept = self.kept.depending_on(self.task.fingerprint())
        self.rounds = max(round(_ROUNDS * self.plan.effort**0.5), 1)

    def _contenders(
        self, least: Floats, spot_um: float
    ) -> tuple[list[Contender], Floats, Fidelity]:
        first = self._keep("first", partial(self._first, least))
        self.tell(f"first detector: {self._scored(first.record[0])} on tuning scenes")
        self._learn_processing(least, first.shares, _ISP_STEPS, _ISP_PATCHES)
        contenders, records = [], []
        for name in CONTENDERS:
            state = replace(first, design=self.start) if name == "start" else first
            if name == "joint":
                state = self._opening(first, spot_um)
            state = replace(state, task=self.task.with_weights(state.task.weights()))  # its proxy
            for number in range(self.rounds):
                work = partial(self._turns, name, number, state, spot_um)
                state = self._keep(f"{name}{number + 1}", work)
                if name == "joint":
                    records.append(state.record)
                    self.tell(
                        f"round {number + 1} of {self.rounds}, alternating: "
                        f"{self._scored(state.record[0])} on tuning scenes"
                    )
            contenders.append(self._contender(name, state))
        errors = np.array([first.record[0], *(record[0] for record in records)])
        return contenders, errors, overall([record[1:] for record in records])

    def _first(self, design: Floats) -> _State:
        """A detector that copes with many ISP settings, and the settings that suit it best."""
        state = _State(design, self.task.first_shares, np.zeros(()), np.zeros(()), self.task)
        stage, steps = self._stage("usual", state), self._scaled(_FIRST_STEPS)
        task = self.task.trained(stage, state.shares, steps, 1.0, self._seed(0), spread=True)
        optics = self._optics(design)
        shares = self._judge_of(task).tuned(optics, state.shares)
        return replace(state, shares=shares, record=self._misses(task, optics, shares), task=task)

    def _opening(self, first: _State, spot_um: float) -> _State:
        """Where the joint design starts: at the least spot, or at a lens with a sharper core.

        A detector's gradient is noisy and local, so it cannot carry the lens that far. A detector
        also favours the lens that it learned behind, so each of the two gets its own.
        """
        if Diffraction(spot_um, self.camera.f_number).is_limit:
            return first
        most_um = _SPOT_SHARE * self.task.most_spot_growth * spot_um
        arguments = self.bench, self.camera, first.design, most_um, self._scaled(_ITERATIONS)
        kept = self.kept_for_lens.depending_on(self.camera.pixel_um)
        (design,) = kept.keep("core", lambda: (sharpest_core(*arguments),))
        sharp = self._keep("opening", partial(self._first, design))
        self.tell(
            f"first detector behind a sharper core, in a spot of {self.bench.spot_um(design):.3g} "
            f"um: {self._scored(sharp.record[0])} on tuning scenes"
        )
        return sharp if sharp.record[1] < _CLEARLY_MORE * first.record[1] else first

    def _turns(self, name: str, number: int, state: _State, spot_um: float) -> _State:
        """One round: the lens if it may move, and the ISP, and then the detector."""
        share = _ROUNDS / self.rounds
        steps = max(self._scaled(_STEPS * share), _LEAST_STEPS)
        if name == "joint":
            design, shares, check = self._round(
                state.task, number, steps, _PACE, False, state.design, state.shares, spot_um
            )
            state = replace(state, design=design)
        else:
            if name == "refocused" and number == 0:
                judge = self._judge_of(state.task)
                focus_um = judge.best_focus_um(self._optics(state.design), state.shares)
                state = replace(state, focus_um=np.array(focus_um))
            stage, rng = self._stage(name, state), self._rng(1, number)
            shares = settings_turns(state.task, stage, state.shares, steps, _PACE, rng)
        stage, steps = self._stage(name, state), self._scaled(_ROUND_STEPS * share)
        task = state.task.trained(stage, shares, steps, _ROUND_PACE, self._seed(1 + number))
        if name == "joint":
            error = self._misses(task, stage.optics, shares)[0]
            state = replace(state, record=np.append(error, check))
        return replace(state, shares=shares, task=task)

    def _misses(self, task: Detection, optics: Optics, shares: Floats) -> Floats:
        """On the tuning scenes: at the scored rate of false alarms, and the mean around it."""
        matches = task.matches(self.judge.tuning_shots(optics), shares)
        around = np.mean([matches.miss_rate(rate) for rate in _CHOOSING_RATES])
        return np.array([matches.miss_rate(), around])

    def _objective(self, contender: Contender) -> float:
        # Not the loss, which also counts how exactly objects are placed.
        assert isinstance(contender.task, Detection)
        return float(self._misses(contender.task, contender.optics, contender.shares)[1])

    def _contender(self, name: str, state: _State) -> Contender:
        """Finish the settings by a search, then the detector, and score them."""
        optics = _as_contender(name, state, self._optics(state.design))

        def finish() -> _State:
            shares = self._judge_of(state.task).tuned(optics, state.shares)
            stage, steps = self._stage(name, state), self._scaled(_LAST_STEPS)
            task = state.task.trained(stage, shares, steps, _LAST_PACE, self._seed(1 + self.rounds))
            shots = self.judge.unseen_shots(optics)
            errors = task.errors(shots, shares, shots)
            return replace(state, shares=shares, record=errors, task=task)

        last, lens = self._keep(name, finish), self.bench.space.lens(state.design)
        self.tell(f"{name} lens, tuned: {self._scored(last.record.mean())} on unseen scenes")
        focus_um = float(last.focus_um)
        return Contender(last.design, lens, optics, last.shares, focus_um, last.record, last.task)

    def _keep(self, stage: str, compute: Callable[[], _State]) -> _State:
        def arrays() -> tuple[Floats, ...]:
            state = compute()
            return state.design, state.shares, state.focus_um, state.record, *state.task.weights()

        design, shares, focus_um, record, *weights = self.kept.keep(stage, arrays)
        return _State(design, shares, focus_um, record, self.task.with_weights(weights))

    def _stage(self, name: str, state: _State) -> Stage:
        traced = self._optics(state.design, _TRAINING_RAYS)
        optics = tabulated(_as_contender(name, state, traced), _TRAINING_FIELDS)
        return Stage(self.camera, optics, self.scenes)

    def _judge_of(self, task: Detection) -> Judge:
        return replace(self.judge, task=task)

    def _seed(self, turn: int) -> int:
        return int(self._rng(3, turn).integers(2**32))


def _as_contender(name: str, state: _State, traced: Optics) -> Optics:
    if name == "flawless":
        return lambda fields: flawless(traced(fields))
    return shifted(traced, float(state.focus_um))
