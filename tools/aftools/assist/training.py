"""`afcore assist train`, from files to files."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afcore.assist import Doe
from afcore.assist.doe import LEAST_SIDE, MAX_SIDE
from afcore.checks import check_choice, check_count
from afcore.errors import InputError
from afcore.frame import Pixels
from afcore.io.names import exposure_name, fold, side_of, visible_entries
from afcore.io.outputs import check_outputs
from afcore.io.pictures import PICTURE_SUFFIXES, list_pages, read_pair, read_picture
from afmodels.assist.active_stereo import DOE_KEY, ActiveStereo
from afmodels.assist.training import finetune, run
from afmodels.assist.training.batches import Light
from afmodels.assist.training.design import design_doe, pattern_error, polished
from afmodels.assist.training.network import StereoNetwork
from afmodels.assist.training.saving import save_model
from afmodels.training.export import load_weights
from afmodels.training.loop import Schedule
from aftools.assist.does import Etching, projected, read_pattern
from aftools.common.options import Outcome, print_notes
from aftools.training.files import work_folder

SHIPPED = "shipped"
MAX_TUNING_PIXELS = 200_000_000

_SHORT_STEPS = 400
_GOING_ON_RATE, _TUNING_RATE = 2e-3, 3e-4


def design(target: Path, steps: int | None, seed: int, etching: Etching, output: Path) -> Outcome:
    """A DOE for a picture of the far field, one pixel to an order. Black makes it square."""
    side = max(list_pages(target)[0].shape)
    check_count("the target's longer side", side, LEAST_SIDE, MAX_SIDE)
    picture = read_picture(target, grey=True).astype(np.float32)
    before = [side // 2 - n // 2 for n in picture.shape]
    wanted = np.pad(
        picture, [(b, side - n - b) for b, n in zip(before, picture.shape, strict=True)]
    )
    steps = _SHORT_STEPS if steps is None else steps
    doe = polished(design_doe(wanted, steps, seed), wanted, steps)
    summary, lines = etching.write(doe, output, [target])
    error = pattern_error(doe, wanted)
    return Outcome(summary | {"error": error}, [f"{error:.1%} from the target (RMS)", *lines])


@dataclass(frozen=True)
class TrainingJob:
    """What the command line says."""

    output: Path
    start: str | None = None
    pattern: str | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    work: Path | None = None

    def learn(self, light: str, noise: float, trinocular: bool, new_doe: bool = False) -> Outcome:
        """Train on rendered scenes. `new_doe` takes only the network from `start`."""
        rate = _GOING_ON_RATE if self.start else run.FULL_SCHEDULE.learning_rate
        recipe = run.Recipe(
            schedule=self._schedule(run.FULL_SCHEDULE.steps, rate),
            light=check_choice("--light", light.lower(), Light),
            noise=noise,
            trinocular=trinocular,
        )
        base = self._base() if self.start else None
        network, fixed = self._network(base), self._pattern()
        losses: list[float] = []
        start = (None if new_doe else _doe_of(base)) or run.random_doe(self.seed)
        with self._checkpoint(base, [fixed, start], recipe) as checkpoint:
            report = _reporter(recipe.schedule, losses)
            if fixed is None:
                doe: Doe | None = run.learn_with_doe(network, start, recipe, checkpoint, report)
            else:
                doe = fixed if isinstance(fixed, Doe) else None
                run.learn_under_pattern(network, fixed, recipe, checkpoint, report)
            save_model(network, doe, self.output)
        summary = {"model": str(self.output), "light": light.lower(), "has_doe": doe is not None}
        return Outcome(summary | {"loss": losses[-1] if losses else None}, [self._saved()])

    def tune(self, folder: Path, max_disparity: int | None) -> Outcome:
        """Fine-tune on the pairs in a folder. The DOE is the pattern's, or stays as it is."""
        schedule = self._schedule(_SHORT_STEPS, _TUNING_RATE)
        base, pattern, files = self._base(), self._pattern(), find_pairs(folder)
        network = self._network(base)

        def checked(stereo: ActiveStereo) -> list[finetune.CheckedPair]:
            pairs = (read_pair(*names, grey=True) for names in files)
            return [
                finetune.check_left_right(stereo, p, projected(pattern, p[0].shape), max_disparity)
                for p in pairs
            ]

        pairs = checked(base)
        before = finetune.metrics(pairs)
        views = [pair.views.numpy() for pair in pairs]
        with self._checkpoint(base, views, schedule) as checkpoint:
            finetune.fine_tune(network, pairs, schedule, checkpoint, _reporter(schedule, []))
            save_model(network, pattern if isinstance(pattern, Doe) else _doe_of(base), self.output)
        del pairs, views
        after = finetune.metrics(checked(ActiveStereo(self.output)))
        line = (
            f"on these pairs, {after['agreeing']:.1%} passes the left/right check "
            f"(before: {before['agreeing']:.1%}), and the views differ by {after['mismatch']:.3f} "
            f"({before['mismatch']:.3f})"
        )
        summary = {"model": str(self.output), "pairs": len(files), "before": before, "after": after}
        return Outcome(summary, [line, self._saved()])

    def _schedule(self, usual_steps: int, usual_rate: float) -> Schedule:
        return Schedule(
            steps=usual_steps if self.steps is None else self.steps,
            learning_rate=usual_rate if self.learning_rate is None else self.learning_rate,
            seed=self.seed,
        )

    def _start_path(self) -> Path | None:
        return Path(self.start) if self.start and self.start.lower() != SHIPPED else None

    def _base(self) -> ActiveStereo:
        base = ActiveStereo(self._start_path())
        check_outputs(self.output, inputs=[base.model.path])
        return base

    def _pattern(self) -> Doe | Pixels | None:
        return read_pattern(self.pattern, self._start_path()) if self.pattern else None

    def _network(self, base: ActiveStereo | None) -> StereoNetwork:
        network = run.new_network(self.seed)
        if base:
            load_weights(network, base.model)
        return network

    @contextmanager
    def _checkpoint(
        self, base: ActiveStereo | None, inputs: Iterable[Doe | Pixels | None], settings: object
    ) -> Iterator[Path]:
        """Named after the settings and the inputs' contents, so no other run goes on from it."""
        digest = hashlib.sha256(ascii((base and base.model.sha256, settings)).encode())
        for each in inputs:
            if (array := each.levels if isinstance(each, Doe) else each) is not None:
                digest.update(ascii((type(each), array.shape, array.dtype)).encode())
                digest.update(array.tobytes())
        name = digest.hexdigest()
        with work_folder(self.work, self.output) as folder:
            yield folder / f"assist-{name[:16]}.npz"

    def _saved(self) -> str:
        return f"Saved {self.output}, checked against torch; use it with --model {self.output}"


def find_pairs(folder: Path) -> list[tuple[Path, Path]]:
    """Pictures named left and right, in a folder or just below it."""
    entries = visible_entries(folder)
    entries += [file for entry in entries if entry.is_dir() for file in visible_entries(entry)]
    views: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in entries:
        name = str(file.relative_to(folder))
        if file.suffix.lower() not in PICTURE_SUFFIXES or not (side := side_of(name)):
            continue
        if (other := views[fold(exposure_name(name))].setdefault(side, file)) != file:
            raise InputError(f"cannot tell whether to use {other} or {file}")
    if alone := [path for sides in views.values() if len(sides) == 1 for path in sides.values()]:
        raise InputError(f"{alone[0]} has no partner")
    if not views:
        raise InputError(f"{folder} has no pairs; name them like left1.png and right1.png")
    pairs = [(sides["l"], sides["r"]) for sides in views.values()]
    if sum(np.prod(list_pages(left)[0].shape) for left, _ in pairs) > MAX_TUNING_PIXELS:
        raise InputError(f"the left pictures in {folder} have over {MAX_TUNING_PIXELS:,} pixels")
    return pairs


def _doe_of(stereo: ActiveStereo | None) -> Doe | None:
    return stereo.doe if stereo and DOE_KEY in stereo.model.metadata else None


def _reporter(schedule: Schedule, losses: list[float]) -> run.Report:
    def report(steps: int, loss: float) -> None:
        losses.append(loss)
        print_notes([f"step {steps} of {schedule.steps}: loss {loss:.3f}"])

    return report
