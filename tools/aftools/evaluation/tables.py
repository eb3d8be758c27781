"""Scores as tables for people to read."""

from collections.abc import Iterator

from aftools.evaluation.plan import Problem
from aftools.evaluation.ranking import describe_winner, rankings
from aftools.evaluation.scores import WITHIN_SLICES, Scores

_OPEN_LOOP = {
    **{f"within_{slices}": (f"<={slices}", ".1%") for slices in WITHIN_SLICES},
    "mae": ("MAE", ".2f"),
    "rmse": ("RMSE", ".2f"),
}
_CLOSED_LOOP = {
    "success": ("success", ".1%"),
    "false_locks": ("false locks", ".1%"),
    "frames_median": ("frames", "d"),
    "frames_p90": ("p90", "d"),
}


def problem_tables(scores: Scores) -> Iterator[tuple[Problem, list[str], list[list[str]]]]:
    """Each problem that was run, with a header and a row for each method, the best first."""
    for problem, ranked in rankings(scores).items():
        columns = {"cases": ("cases", "d")} | _OPEN_LOOP
        columns |= _CLOSED_LOOP if problem is Problem.CLOSED_LOOP else {}
        metrics = {each.method: scores.tallies[problem, each.method].metrics() for each in ranked}
        rows = [
            [method, *(format(row[key], style) for key, (_, style) in columns.items())]
            for method, row in metrics.items()
        ]
        yield problem, ["method", *(title for title, _ in columns.values())], rows


def format_tables(scores: Scores) -> str:
    """Plain text, with errors in slices."""
    lines = [f"{scores.patches} patches of {scores.stacks} stacks; errors are in slices"]
    for problem, header, rows in problem_tables(scores):
        table = [[str(problem), *header[1:]], *([f"  {row[0]}", *row[1:]] for row in rows)]
        lines += ["", *aligned(table)]
    return "\n".join([*lines, "", *(describe_winner(*each) for each in rankings(scores).items())])


def aligned(table: list[list[str]]) -> Iterator[str]:
    """Lines with the first column to the left and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *cells in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
