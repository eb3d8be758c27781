"""The right slice for each patch: from its depth, from the user's labels, or else from contrast."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from afcore.errors import InputError
from afcore.io.learnaf import NEAR_CANDIDATES_M, POSITIONS, depth_to_dioptres
from afcore.io.names import fold, without_suffix
from afcore.io.tables import read_tables
from aftools.evaluation.measuring import PatchResult, StackResult
from aftools.evaluation.patches import Patch
from aftools.evaluation.sources import Source

_AGREE_SLICES = 2


def read_labels(path: Path, sources: Iterable[Source]) -> dict[str, str]:
    """The best file for each stack, from a table whose rows are a stack's name and that file's."""
    names = {fold(source.name): source.name for source in sources}
    readings = [
        {
            names[name]: row[1]
            for row in rows
            if len(row) > 1 and (name := fold(row[0].replace("\\", "/").rstrip("/"))) in names
        }
        for rows in read_tables(path)
    ]
    if not (labels := max(readings, key=len, default={})):
        example = next(iter(names.values()))
        raise InputError(
            f"{path} needs rows of a stack's name, such as {example}, and its best file"
        )
    return labels


class Truth:
    """Labels patches, and says in `notes` how."""

    def __init__(
        self,
        results: Iterable[tuple[Source, StackResult]],
        near_m: float | None,
        labels: Mapping[str, str],
    ) -> None:
        self._labels, self._given_near_m = labels, near_m
        self.notes: list[str] = []
        agreeing: Counter[float] = Counter()
        checked = unlabelled = 0
        for source, result in results:
            stated = near_m or source.near_m
            for measured in result["patches"]:
                if (depth := Patch(*measured["patch"]).depth) is None:
                    unlabelled += source.name not in labels
                    continue
                checked += 1
                for candidate in (stated,) if stated else NEAR_CANDIDATES_M:
                    error = abs(_slice_of(depth, candidate) - measured["peak"])
                    agreeing[candidate] += error <= _AGREE_SLICES
        self._best_near_m = max(NEAR_CANDIDATES_M, key=agreeing.__getitem__)

        if agreeing:
            shares = [
                f"{n / checked:.0%} with near = {near:g} m" for near, n in agreeing.most_common()
            ]
            self.notes.append(
                f"labels from depth lie within {_AGREE_SLICES} slices of the contrast peak for "
                + ", and ".join(shares)
                + ("; the first is used" if len(shares) > 1 else "")
            )
        if unlabelled:
            self.notes.append(
                f"{unlabelled} stacks have no label, so their truth is the contrast peak over all "
                "slices, which favours the contrast measures; --truth takes your own labels"
            )

    def position_for(self, source: Source, result: StackResult, measured: PatchResult) -> float:
        """The lens position that is in focus, which a depth map may put between slices."""
        if (depth := Patch(*measured["patch"]).depth) is not None:
            return depth_to_dioptres(depth, self._near_m(source)) * source.stretch
        return result["positions"][self.slice_for(source, result, measured)]

    def _near_m(self, source: Source) -> float:
        return self._given_near_m or source.near_m or self._best_near_m

    def slice_for(self, source: Source, result: StackResult, measured: PatchResult) -> int:
        """The slice that should be picked."""
        if (depth := Patch(*measured["patch"]).depth) is not None:
            return _slice_of(depth, self._near_m(source))
        if source.name not in self._labels:
            return measured["peak"]
        label = self._labels[source.name]
        for number, name in enumerate(result["names"]):
            if fold(label) in (
                fold(name),
                fold(without_suffix(name)),
                name.partition(", page ")[2],
            ):
                return number
        raise InputError(f"the truth for {source.name} is {label!r}, which is not in that stack")


def _slice_of(depth: float, near_m: float) -> int:
    return int(np.abs(np.subtract(POSITIONS, depth_to_dioptres(depth, near_m))).argmin())
