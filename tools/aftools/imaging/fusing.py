"""One fusion from files to files, for `afcore fuse` and `afcore capture --fuse`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from afcore.checks import check_choice
from afcore.errors import InputError
from afcore.imaging.fusion import Align, Fused, Method, fuse
from afcore.imaging.fusion.frames import Progress, slices_to_fuse
from afcore.imaging.fusion.result import check_saving, depth_type
from afcore.imaging.planes import corner_shift
from afcore.io.names import fold
from afcore.io.outputs import check_outputs
from afcore.io.pictures import check_format
from afcore.io.stack import Stack
from afcore.io.stack_reader import open_stack
from aftools.common.options import Outcome, print_notes
from aftools.common.signals import uninterrupted


@dataclass
class Fusion:
    """What to make. Building one checks the options, so that a bad one fails before the work."""

    output: Path
    depth: Path | None = None
    method: str | None = None
    model: Path | None = None
    align: str = "auto"
    even_exposure: bool = True
    reference: str | None = None
    crop: bool = False
    quiet: bool = False

    def __post_init__(self) -> None:
        usual = Method.NETWORK if self.model else Method.SELECT
        self.method = check_choice("--method", (self.method or usual).lower(), Method)
        self.align = check_choice("--align", self.align.lower(), Align)
        if self.model and self.method is not Method.NETWORK:
            raise InputError("--model is for --method network")
        check_outputs(self.output, self.depth)
        if self.depth:
            check_format(self.depth, depth_type(self.depth) or "float32")

    def run(self, inputs: Sequence[Path], positions: Path | None = None) -> Outcome:
        """Fuse and save."""
        stack = open_stack(inputs, positions)
        print_notes(stack.notes)
        check_outputs(self.output, self.depth, inputs=[*stack.files, self.model])
        check_saving(self.output, stack)
        model = None
        if self.method is Method.NETWORK:
            from afmodels.stacking.inference import FusionNetwork

            model = FusionNetwork(self.model) if self.model else FusionNetwork()
        with _progress_bar(shown=sys.stderr.isatty() and not self.quiet) as progress:
            fused = fuse(
                stack,
                method=self.method,
                model=model,
                align=self.align,
                even_exposure=self.even_exposure,
                reference=self._reference_number(stack),
                crop=self.crop,
                depth=self.depth is not None,
                progress=progress,
                scratch=self.output.absolute().parent,  # a Pi's /tmp may be in memory
            )
        print_notes(fused.notes[len(stack.notes) :])
        with uninterrupted():
            print_notes(fused.save(self.output))
            if self.depth:
                fused.save_depth(self.depth)
        return Outcome(self._summary(fused), self._lines(fused))

    def _reference_number(self, stack: Stack) -> int | None:
        if self.reference is None:
            return None
        names = [fold(Path(one.name).name) for one in slices_to_fuse(stack)]
        if (name := fold(Path(self.reference).name)) in names:
            return names.index(name)
        if not self.reference.isdecimal():
            raise InputError(f"--reference {self.reference} is not one of the frames")
        return int(self.reference)

    def _summary(self, fused: Fused) -> dict[str, Any]:
        frames = [
            {
                "file": name,
                "position": position,
                "matrix": placement.matrix[:2].tolist(),
                "residual_px": placement.residual_px,
                "gain": 1.0 if placement.tone is None else placement.tone[0].mean(),
            }
            for name, position, placement in zip(
                fused.names, fused.positions, fused.placements, strict=True
            )
        ]
        return {
            "output": str(self.output),
            "depth": self.depth and str(self.depth),
            "depth_unit": fused.stack and fused.stack.unit,
            "channels": fused.channels,
            "method": self.method,
            "size": fused.picture.shape[1::-1],
            "origin": fused.origin,
            "reference": fused.names[fused.reference],
            "frames": frames,
            "notes": fused.notes,
        }

    def _lines(self, fused: Fused) -> list[str]:
        rows, columns = shape = fused.picture.shape[:2]
        lines = [f"{self.output}: {columns}x{rows}, from {len(fused.names)} frames"]
        lines[0] += f" in each of {fused.channels} channels" if fused.channels > 1 else ""
        if moved := [p for p in fused.placements if p.is_moved]:
            most = max(corner_shift(p.matrix, shape) for p in moved)
            residual = max((p.residual_px for p in fused.placements if p.is_matched), default=0)
            lines.append(
                f"aligned to {fused.names[fused.reference]}: "
                f"moved by up to {most:.1f} px, with a residual of {residual:.2f} px"
            )
        else:
            lines.append("no frame was moved")
        if gains := [p.tone[0].mean() for p in fused.placements if p.tone is not None]:
            most = max(abs(gain - 1) for gain in gains)
            lines.append(f"evened out the brightness of {len(gains)}, by up to {most:.0%}")
        if self.depth:
            unit = fused.stack.unit if fused.stack and not depth_type(self.depth) else None
            lines.append(f"{self.depth}: depth" + (f" in {unit}" if unit else ""))
        return lines


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Progress | None]:
    if not shown:
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = "{task.description:<16}", progress.BarColumn(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("reading", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
