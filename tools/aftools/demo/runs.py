"""Running each contender on the same camera and scene, and saying how it went."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afcore.control.decision import Mode, State
from afcore.control.loop import FocusLoop, Step
from afcore.frame import Floats, Pixels
from aftools.episodes import Contender, Episode, Scenario, Score
from aftools.episodes.runner import play


@dataclass(frozen=True, eq=False)
class Run:
    """One contender's episode, with what the camera saw."""

    name: str
    scenario: Scenario
    episode: Episode
    pictures: list[Pixels]
    """Each frame, from 0 (black) to 1 (white)."""
    depths: Floats | None
    """The dioptres inside the window, if the scene has a depth map and so no single subject."""

    @property
    def shown_frame(self) -> int:
        """The frame with the verdict, or else the last."""
        last = len(self.pictures) - 1
        return min(self.episode.verdict_frame, last) if self.scenario.mode is Mode.AUTO else last

    def summary(self) -> dict[str, Any]:
        """Its metrics, ready for JSON."""
        episode, index = self.episode, self.shown_frame
        metrics: dict[str, Any] = {
            "state": str(episode.states[index]),
            "lens_position": round(float(episode.commands[index]), 3),
        }
        if self.scenario.mode is Mode.AUTO:
            metrics |= {"frames": index, "milliseconds": round(1000 * index / episode.frame_rate)}
        if self.depths is not None:
            sharp = np.abs(self.depths - episode.focus[index]) <= episode.sharp_dioptres
            metrics["sharp_share_of_window"] = round(float(sharp.mean()), 3)
        elif self.scenario.mode is Mode.CONTINUOUS:
            metrics["sharp_share_of_frames"] = round(Score.of_tracks([episode]).success, 3)
        elif self.scenario.wanted is State.FOCUSED:
            metrics["error_dioptres"] = round(float(episode.errors[index]), 3)
            metrics["sharp"] = bool(episode.errors[index] <= episode.sharp_dioptres)
        return metrics

    def describe(self) -> str:
        """Its metrics in a line."""
        metrics = self.summary()
        parts = [metrics["state"]]
        if "frames" in metrics:
            parts[0] += f" at frame {metrics['frames']} ({metrics['milliseconds']} ms)"
        if "sharp" in metrics:
            verdict = "sharp" if metrics["sharp"] else "not sharp"
            parts.append(f"{metrics['error_dioptres']:.2f} dioptre off: {verdict}")
        for whole in ("window", "frames"):
            if (share := metrics.get(f"sharp_share_of_{whole}")) is not None:
                parts.append(f"{share:.0%} of the {whole} sharp")
        return ", ".join(parts)


def run(
    name: str,
    contender: Contender,
    scenario: Scenario,
    seed: int,
    around: Callable[[FocusLoop], AbstractContextManager[object]] = nullcontext,
) -> Run:
    """Play one episode inside `around`, which may attach a recorder."""
    module = scenario.module(seed)
    pictures: list[Pixels] = []

    def keep(step: Step) -> None:
        pictures.append(module.true_picture.astype(np.float16))

    loop = FocusLoop(module.camera, module.lens, contender(module, scenario), observers=[keep])
    with around(loop):
        episode = play(loop, module, scenario.mode, seed)
    if scenario.profile:
        episode = replace(episode, sharp_dioptres=scenario.profile.focus_tolerance)
    layer, depths = module.scene.layers[module.scene.subject], None
    if layer.relief is not None:
        depths = module.true_subject + layer.relief[scenario.window.slices(layer.relief.shape)]
    return Run(name, scenario, episode, pictures, depths)
