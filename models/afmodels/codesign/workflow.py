"""The stages of a run: the usual workflow, the co-design, and the verdict between them."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from afcore.errors import InputError
from afcore.frame import Floats
from afmodels.codesign.bench import Bench
from afmodels.codesign.checkpoints import Checkpoints
from afmodels.codesign.diffraction import Diffraction
from afmodels.codesign.fidelity import Fidelity, check_proxy, overall
from afmodels.codesign.imaging import PSF_SIDE_PX, Camera, Optics, flawless
from afmodels.codesign.joint import Round
from afmodels.codesign.judge import Judge, shifted
from afmodels.codesign.lens_proxy import LensProxy, Region
from afmodels.codesign.results import CONTENDERS, Contender, Plan, Result
from afmodels.codesign.spot import least_spot
from afmodels.codesign.survey import JUDGING_RAYS, tabulated, traced_optics
from afmodels.codesign.task import Shots, Stage, Task
from afsim.lenses import Prescription

_MOST_SPOT_PX = PSF_SIDE_PX / 5
_SPOT_ITERATIONS = 35
_ISP_STEPS, _ISP_PATCHES = 1000, 8
_ROUNDS, _STEPS = 8, 240
_ALTERNATING_SHARE = 0.65
_FINE_PACE = 0.4
_REGION_SPOTS = 0.4  # how far a round may move the rays, in RMS spot radii
_LEAST_REGION_PX = 0.5


class Workflow:
    """For a task whose processing has settings, and nothing to train."""

    def __init__(
        self, lens: Prescription, task: Task, plan: Plan, folder: Path, tell: Callable[[str], None]
    ) -> None:
        if task.grey_e > plan.sensor.full_well_e / 4:
            raise InputError(
                f"a mid grey of {task.grey_e:g} electrons would overexpose a sensor whose full "
                f"well is {plan.sensor.full_well_e:g}: the most is a quarter of that"
            )
        self.task, self.plan, self.tell = task, plan, tell
        self.bench = Bench(lens, plan.limits, plan.pixel_um)
        self._traced = lru_cache(maxsize=4)(self._trace)  # several contenders share a lens
        self.camera = Camera(lens.f_number, self.bench.pixel_um, plan.sensor)
        self.scenes, tuning, unseen = task.scenes(plan.seed, plan.effort)
        self.judge = Judge(task, self.camera, tuning, unseen, plan.effort, plan.seed)
        self.start, self.middle = np.zeros(self.bench.space.size), np.full(len(task.ranges), 0.5)
        self.kept_for_lens = Checkpoints(folder).depending_on(
            lens, plan.limits, plan.effort, self.bench.rays
        )
        # Identify a user's loss or ISP by its output, off the middle, where some settings do
        # nothing.
        shares = self._rng(2).uniform(0.2, 0.8, len(task.ranges))
        trial = f"{self.judge.tuning_objective(self._optics(self.start), shares):.7g}"
        self.kept = self.kept_for_lens.depending_on(
            plan, task.name, task.grey_e, dict(task.ranges), trial
        )

    def result(self) -> Result:
        """Run every stage that has no checkpoint."""
        least, spots_um = self.kept_for_lens.keep("spot", self._least_spot)
        if spots_um[-1] > _MOST_SPOT_PX * self.camera.pixel_um:
            raise InputError(
                f"the lens's least RMS spot, {spots_um[-1]:.3g} um, is too wide for pixels of "
                f"{self.camera.pixel_um:.3g} um: give --pixel-pitch "
                f"{math.ceil(10 * spots_um[-1] / _MOST_SPOT_PX) / 10} or more"
            )
        diffraction = Diffraction(float(spots_um[-1]), self.camera.f_number)
        if diffraction.is_limit:
            self.tell(diffraction.notice())
        judged, round_errors, fidelity = self._contenders(least, float(spots_um[-1]))
        contenders = dict(zip(CONTENDERS, judged, strict=True))
        if self._objective(contenders["joint"]) > self._objective(contenders["usual"]):
            self.tell("the co-design did no better on the tuning scenes: keeping the usual lens")
            contenders["joint"] = contenders["usual"]
        return Result(self.bench, self.judge, contenders, spots_um, round_errors, fidelity)

    def _contenders(
        self, least: Floats, spot_um: float
    ) -> tuple[list[Contender], Floats, Fidelity]:
        start = self._judged("start", self.start, self.middle)
        usual = self._judged("usual", least, start.shares)
        refocused = self._judged("refocused", least, usual.shares, refocus=True)
        design, shares, round_errors, fidelity = self._codesign(usual, spot_um)
        joint = self._judged("joint", design, shares)
        ideal = self._judged("flawless", least, usual.shares, lambda f: flawless(usual.optics(f)))
        return [start, usual, refocused, joint, ideal], round_errors, fidelity

    def _least_spot(self) -> tuple[Floats, Floats]:
        def report(iteration: int, spot_um: float) -> None:
            self.tell(f"least spot, iteration {iteration}: {spot_um:.4g} um RMS")

        return least_spot(self.bench, self._scaled(_SPOT_ITERATIONS), report)

    def _judged(
        self,
        name: str,
        design: Floats,
        shares: Floats,
        optics: Optics | None = None,
        refocus: bool = False,
    ) -> Contender:
        """Tune the real processing behind a design, and score the two."""
        judge, fixed = self.judge, optics or self._optics(design)

        def tune_and_score() -> tuple[Floats, ...]:
            focus_um = judge.best_focus_um(fixed, shares) if refocus else 0.0
            tuned = judge.tuned(shifted(fixed, focus_um), shares)
            return tuned, np.array(focus_um), judge.errors(shifted(fixed, focus_um), tuned)

        tuned, focus_um, errors = self.kept.keep(name, tune_and_score)
        self.tell(f"{name} lens, tuned: {self._scored(errors.mean())} on unseen scenes")
        lens, optics = self.bench.space.lens(design), shifted(fixed, float(focus_um))
        return Contender(design, lens, optics, tuned, float(focus_um), errors, self.task)

    def _codesign(
        self, usual: Contender, spot_um: float
    ) -> tuple[Floats, Floats, Floats, Fidelity]:
        self._learn_processing(usual.design, usual.shares, _ISP_STEPS, _ISP_PATCHES)
        design, shares, errors, checks = usual.design, usual.shares, [self._objective(usual)], []
        rounds = max(round(_ROUNDS * self.plan.effort**0.5), 2)
        for number in range(rounds):
            together = number >= round(_ALTERNATING_SHARE * rounds)
            steps, pace = self._scaled(_STEPS * _ROUNDS / rounds), _FINE_PACE if together else 1.0
            work = partial(
                self._scored_round, number, steps, pace, together, design, shares, spot_um
            )
            design, shares, error, check = self.kept.keep(f"round{number + 1}", work)
            errors.append(float(error))
            checks.append(check)
            self.tell(
                f"round {number + 1} of {rounds}, {'joint' if together else 'alternating'}: "
                f"{self._scored(errors[-1])} on tuning scenes, from {self._scored(errors[0])}"
            )
        return design, shares, np.array(errors), overall(checks)

    def _learn_processing(self, design: Floats, shares: Floats, steps: int, patches: int) -> None:
        stage = Stage(self.camera, tabulated(self._optics(design, rays=256), 17), self.scenes)

        @torch.no_grad()
        def shoot(rng: np.random.Generator) -> Shots:
            return self.task.shoot(stage, rng, patches)

        self.task.learn(shoot, shares, self._scaled(steps), self.kept.path("isp"))

    def _scored_round(self, *arguments: Any) -> tuple[Floats, ...]:
        design, shares, check = self._round(self.task, *arguments)
        error = self.judge.tuning_error(self._optics(design), shares)
        return design, shares, np.array(error), check

    def _round(
        self,
        task: Task,
        number: int,
        steps: int,
        pace: float,
        together: bool,
        design: Floats,
        shares: Floats,
        spot_um: float,
    ) -> tuple[Floats, ...]:
        rng = self._rng(1, number)
        unit_um = max(_REGION_SPOTS * spot_um, _LEAST_REGION_PX * self.camera.pixel_um)
        region = Region.around(self.bench, design, unit_um, rng)
        proxy = LensProxy(region, rng)
        check = check_proxy(region, proxy, self.camera, rng, designs=4)
        stage = Stage(self.camera, self._optics(design), self.scenes)
        this = Round(self.bench, region, proxy, task.most_spot_growth * spot_um)
        return *this.run(task, stage, shares, steps, pace, together, rng), np.array(check)

    def _optics(self, design: Floats, rays: int = JUDGING_RAYS) -> Optics:
        return self._traced(rays, *design.tolist())

    def _trace(self, rays: int, *design: float) -> Optics:
        return traced_optics(self.bench.space.lens(np.array(design)), self.bench.widest_deg, rays)

    def _objective(self, contender: Contender) -> float:
        return self.judge.tuning_objective(contender.optics, contender.shares)

    def _scored(self, error: float) -> str:
        return f"{self.task.score(error):.4g} {self.task.unit}"

    def _scaled(self, count: float) -> int:
        return math.ceil(count * self.plan.effort)

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, *purpose])
