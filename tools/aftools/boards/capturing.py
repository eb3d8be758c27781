"""One `afcore capture`, from focusing to files."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afcore.control.autofocus import Autofocus
from afcore.control.decision import Failure, State
from afcore.control.loop import FocusLoop
from afcore.errors import InputError
from afcore.io.atomic import atomic_path
from afcore.io.outputs import NewPath, check_outputs
from afcore.io.pictures import write_picture
from aftools.boards import bracket, shooting
from aftools.boards.protocols import AnyBoard
from aftools.boards.status import describe_position

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")


@dataclass
class Capture:
    """What to take. Building one checks the output, so that a bad name fails before the work."""

    output: Path
    bracket: bool = False
    span: tuple[float, float] | None = None
    """A bracket's far and near ends. If left out, they are measured."""
    step: float | None = None
    full_size: bool = True
    fuse: bool = False

    def __post_init__(self) -> None:
        is_picture = self.output.suffix.lower() in _SUFFIXES
        if not self.bracket or (is_picture and self.fuse):
            check_outputs(self.output, suffixes=_SUFFIXES)
        if self.bracket:
            self._check_bracket(is_picture)

    def run(
        self, board: AnyBoard, loop: FocusLoop, controller: Autofocus, report: Callable[[str], None]
    ) -> dict[str, Any]:
        """Take the pictures, and return what happened. Without focus there are none."""
        summary: dict[str, Any] = {
            "camera_path": board.camera_path,
            "lens_path": board.lens_path,
            "state": State.IDLE,
            "failure": None,
            "files": [],
        }
        shooting.let_exposure_settle(loop)
        focus = loop.lens.position
        if self.span is None:
            decision = loop.focus().decision
            summary["state"], focus = decision.state, decision.lens_position
            if decision.state is not State.FOCUSED:
                return summary | {"failure": decision.failure or Failure.OUT_OF_FRAMES}
        return summary | {"files": self.take(board, loop, controller, focus, report)}

    def take(
        self,
        board: AnyBoard,
        loop: FocusLoop,
        controller: Autofocus,
        focus: float,
        report: Callable[[str], None],
    ) -> list[dict[str, Any]]:
        """Without focusing, write the picture or the bracket around `focus`, and list the files."""
        files = []
        positions = self._positions(board, loop, controller, focus) if self.bracket else [None]
        shots = shooting.shoot(board, loop, positions, self.full_size)
        for number, (position, picture) in enumerate(shots):
            path = self._path(number)
            path.parent.mkdir(exist_ok=True)
            write_picture(path, picture, lens_position=position)
            files.append({"path": str(path), "lens_position": position})
            report(f"{path}  {describe_position(position, board.profile)}")
        return files

    def writes(self, path: Path) -> bool:
        """Whether a picture, or its folder, may get that name."""
        return path.resolve() in {one.resolve() for one in (self.output, *self._bracket_paths())}

    def fuse_files(self, files: list[Path], report: Callable[[str], None]) -> str | None:
        """Make one sharp picture of a bracket, and return its name."""
        from aftools.imaging.fusing import Fusion

        if not files:
            return None
        path = self._fused_path()
        if len(files) == 1:
            with atomic_path(path, files) as temporary:
                shutil.copyfile(files[0], temporary)
            report(f"{path}: one frame holds the whole subject")
        else:
            report("\n".join(Fusion(path).run(files).lines))
        return str(path)

    def _bracket_paths(self) -> list[Path]:
        frames = [self._path(number) for number in range(bracket.MOST_PICTURES)]
        return [*frames, self._fused_path()] if self.fuse else frames

    def _fused_path(self) -> Path:
        is_picture = self.output.suffix.lower() in _SUFFIXES
        return self.output if is_picture else NewPath(self.output, "fused.jpg")

    def _positions(
        self, board: AnyBoard, loop: FocusLoop, controller: Autofocus, focus: float
    ) -> list[float]:
        far = max(controller.limits[0], board.lens.limits[0])
        near = min(controller.limits[1], board.lens.limits[1])
        span = self.span
        if span is None:
            depths = bracket.sweep_depths(loop, controller.settings.window, (far, near))
            lens_far, lens_near = board.lens.limits
            span = bracket.subject_span(depths, focus, lens_near - lens_far)
        elif span[0] < far or span[1] > near:
            raise InputError(f"the range must lie within the lens's travel, {far:g} to {near:g}")
        step = self.step or 2 * board.profile.focus_tolerance
        return shooting.distinct(board, bracket.spaced(span, step))

    def _path(self, number: int) -> Path:
        if not self.bracket:
            return self.output
        if self.output.suffix.lower() in _SUFFIXES:
            return NewPath(self.output.with_stem(f"{self.output.stem}_{number:03}"))
        return NewPath(self.output, f"frame_{number:03}.jpg")

    def _check_bracket(self, is_picture: bool) -> None:
        """An earlier bracket's frames would be lost, or mixed in with the new ones."""
        if not is_picture and (self.output.is_file() or not self.output.absolute().parent.is_dir()):
            raise InputError(f"cannot make the folder {self.output}")
        for path in self._bracket_paths():
            if path.exists() and path != self.output:
                raise InputError(f"{path} is from an earlier bracket: choose another --output")
        check_outputs(self._path(0) if is_picture or self.output.is_dir() else self.output)
