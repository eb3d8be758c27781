"""Continuous mode as it shows in a film: the scenes, the scores and their targets."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from afcore.control.decision import Mode
from afcore.control.loop import FocusLoop, Step
from afcore.window import Window
from afsim import HandSpec, Layer, ModuleSpec, Scene, SimulatedModule, Timeline, textures
from aftools.episodes import troubles
from aftools.episodes.contenders import Contender
from aftools.episodes.matrix import EVIDENCE
from aftools.episodes.pictures import Pictures
from aftools.episodes.scenarios import Scenario
from aftools.episodes.scores import MOST_FALSE_LOCKS, Episode, Target

LEAD_IN_FRAMES, CLIP_FRAMES = 45, 180
"""The first search is not scored."""

_SHAPE, _WIDE_SHAPE = (160, 224), (192, 384)
_CROSSING_PX = 130


@dataclass(frozen=True)
class Shot:
    """One kind of clip, and what afcore is to reach in it. Positions are in dioptres."""

    title: str
    action: Literal["cut", "pan", "walk", "cross"]
    evidence: str
    sharp: float
    beyond: float = math.inf
    travel: float = math.inf
    step: float = math.inf
    pull_s: float = 0.0
    latency_frames: float = 2
    """The truth. The profile says 2."""
    radius_px: float = 40.0
    """Of a crossing subject."""

    def spoil(self, spec: ModuleSpec, rng: np.random.Generator) -> ModuleSpec:
        """In a hand, whose tremor is 2 px a frame."""
        spec = troubles.latency(spec, rng, self.latency_frames)
        if self.action == "walk":
            return troubles.walking(spec, rng)
        pan = (4 * spec.frame_rate * (self.action == "pan"), 0.0)
        hand = HandSpec(tremor_px_per_s=2 * spec.frame_rate, pan_px_per_s=pan)
        return replace(spec, hand=hand, readout_us=Timeline().readout_us)


_PHASE_CUT = Shot("a cut, with phase", "cut", "pair", 0.92, 0.25, 0.5)
_CROSSING = Shot("a subject crossing, tracked", "cross", "pair", 0.95)
_PLAIN = {
    "plain-cut": Shot("a cut, no phase", "cut", "raw", 0.85, 1, 0.9),
    "pan": Shot("a pan, no phase", "pan", "raw", 0.97, 0.5, 0.3),
    "walk": Shot("walking, no phase", "walk", "raw", 0.8, 1, 0.8),
}
SHOTS = {
    "cut": _PHASE_CUT,
    "cut-latency-3": replace(_PHASE_CUT, title="the same at latency 3", latency_frames=3),
    "cut-pi": replace(_PHASE_CUT, title="the same on a Pi's grids", evidence="pi"),
    "pull": Shot("the same, eased over 0.5 s", "cut", "pair", 0.84, 0.2, step=0.35, pull_s=0.5),
    **_PLAIN,
    **{
        f"{name}-{evidence}": replace(shot, title=f"{shot.title} ({evidence})", evidence=evidence)
        for evidence in ("luma", "isp")
        for name, shot in _PLAIN.items()
    },
    "cross": _CROSSING,
    "cross-pi": replace(
        _CROSSING, title="a larger one, by a phase grid alone", evidence="pi", radius_px=60
    ),
    "cross-plain": replace(
        _CROSSING, title="the small one, by its look alone", evidence="raw", sharp=0
    ),
}


@dataclass(frozen=True)
class ClipScore:
    """Over the scored frames of several clips. Shares run from 0 to 1."""

    sharp: float
    false_locks: float
    beyond: float
    """The mean of each clip's farthest focus outside its subjects' distances."""
    travel: float
    """Commanded dioptres a second."""
    step: float
    """The largest from one frame to the next."""

    @classmethod
    def of(cls, clips: Sequence[Episode]) -> Self:
        """Score clips from `film`."""
        errors, false, focus, subject, commands = (
            np.array([getattr(clip, name)[LEAD_IN_FRAMES:] for clip in clips])
            for name in ("errors", "false_locks", "focus", "subject", "commands")
        )
        beyond = np.maximum(focus.max(1) - subject.max(1), subject.min(1) - focus.min(1))
        steps = np.abs(np.diff(commands))
        return cls(
            float((errors <= clips[0].sharp_dioptres).mean()),
            float(false.mean()),
            float(beyond.clip(0).mean()),
            float(steps.mean() * clips[0].frame_rate),
            float(steps.max()),
        )

    def misses(self, shot: Shot) -> list[str]:
        """The names of the scores that fall short."""
        short = {"sharp": self.sharp < shot.sharp, "false": self.false_locks >= MOST_FALSE_LOCKS}
        short |= {n: getattr(self, n) > getattr(shot, n) for n in ("beyond", "travel", "step")}
        return [name for name, missed in short.items() if missed]


def film(
    shot: Shot,
    contender: Contender,
    seed: int,
    pictures: Pictures | None = None,
    observers: Iterable[Callable[[Step, SimulatedModule], None]] = (),
) -> Episode:
    """One clip. A seed gives every contender the same unit, scenes and hand."""
    rng, pictures = np.random.default_rng([seed, 20]), pictures or Pictures()
    crossing, far = shot.action == "cross", rng.uniform(2, 7)
    scenes = [Scene.flat(pictures.draw(rng), at) for at in (far, far + rng.uniform(1.5, 3))]
    scenes = scenes if rng.random() < 0.5 else scenes[::-1]
    cut_at = LEAD_IN_FRAMES + rng.integers(30, 90) if shot.action == "cut" else math.inf
    if crossing:
        scenes = [_crossing(rng, pictures, far, shot.radius_px)]
    width, height = (2 * shot.radius_px / side for side in _WIDE_SHAPE[::-1])
    scenario = Scenario(
        shot.action,
        shot.title,
        Target(),
        lambda *_: scenes[0],
        light=300.0,
        outputs=EVIDENCE[shot.evidence],
        mode=Mode.CONTINUOUS,
        shape=_WIDE_SHAPE if crossing else _SHAPE,
        trouble=shot.spoil,
    )
    if crossing:
        box = Window((1 - width) / 2, (1 - height) / 2, width, height)
        scenario = replace(scenario, window=box)
    module = scenario.module(seed)
    loop = FocusLoop(module.camera, module.lens, contender(module, scenario))
    if hasattr(loop.controller, "set_track"):  # the baseline neither eases nor tracks
        loop.send("set_pull", shot.pull_s)
        loop.send("set_track", crossing)
    states, rows = [], []
    for index in range(LEAD_IN_FRAMES + CLIP_FRAMES):
        module.scene = scenes[int(index >= cut_at)]
        step = loop.step()
        states.append(step.decision.state)
        truth = (module.true_focus, module.true_subject, module.mean_focus_error())
        rows.append((step.decision.lens_position, *truth))
        for observer in observers:
            observer(step, module)
    commands, focus, subject, errors = np.array(rows).T
    return Episode(
        seed, tuple(states), commands, focus, subject, module.frame_rate, exposed_errors=errors
    )


def _crossing(rng: np.random.Generator, pictures: Pictures, far: float, radius_px: float) -> Scene:
    """A subject that waits in the middle, then goes to and fro, nearer and farther."""
    speed, near = rng.uniform(3, 10) * rng.choice([-30, 30]), far + rng.uniform(2.5, 3.5)

    def place(time_s: float) -> tuple[float, float]:
        moving_s = max(time_s - LEAD_IN_FRAMES / 30, 0)
        across = _CROSSING_PX * math.sin(speed * moving_s / _CROSSING_PX)
        return across, 20 * math.sin(1.3 * moving_s)

    def dioptres(time_s: float) -> float:
        return float(near + 0.7 * math.sin(0.9 * max(time_s - LEAD_IN_FRAMES / 30, 0)))

    outline = textures.blob(rng, radius_px=radius_px)
    background = Layer(textures.dead_leaves(rng), far)
    return Scene((background, Layer(pictures.draw(rng), dioptres, outline, place)))
