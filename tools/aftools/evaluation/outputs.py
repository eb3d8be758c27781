"""Handing the scores over: on the terminal, and as CSV, JSON or HTML."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from afcore.errors import InputError
from afcore.io.atomic import atomic_path
from afcore.io.tables import format_csv
from aftools.common.options import print_json, print_notes
from aftools.evaluation.plan import Plan
from aftools.evaluation.ranking import rankings
from aftools.evaluation.scores import Scores
from aftools.evaluation.sources import Source
from aftools.evaluation.tables import format_tables


def publish(
    title: str,
    plan: Plan,
    scores: Scores,
    sources: Sequence[Source],
    other_inputs: Sequence[Path],
    *,
    csv: Path | None,
    html: Path | None,
    json: bool,
) -> None:
    """Print and save what was scored, then raise if anything could not be."""

    def inputs() -> Iterator[Path]:
        yield from other_inputs
        yield from (file for source in sources for file in source.files())

    print_notes(scores.notes)
    print_notes(f"{name} was not scored: {why}" for name, why in scores.unreadable.items())
    if not (rows := scores.rows()):
        hint = (
            "" if scores.unreadable or not scores.patches else ": phase needs left and right views"
        )
        raise InputError(f"nothing could be scored{hint}")
    summary = {"stacks": scores.stacks, "patches": scores.patches, "scores": rows}
    summary["ranking"] = {
        str(problem): [each._asdict() for each in ranked]
        for problem, ranked in rankings(scores).items()
    }
    summary |= {"notes": scores.notes, "unreadable": scores.unreadable}
    hand_over(rows, summary if json else format_tables(scores), csv, inputs())
    if html:
        from aftools.evaluation.report import build_report

        build_report(title, plan, scores).write(html, inputs())
    if scores.unreadable:
        raise InputError(
            f"{len(scores.unreadable)} of {len(sources)} stacks could not be read; "
            "mend them and run again, which measures only those"
        )


def hand_over(
    rows: Sequence[Mapping[str, Any]],
    shown: str | Mapping[str, Any],
    csv: Path | None,
    inputs: Iterable[Path],
) -> None:
    """Print a text or a JSON object, and save the rows. A `csv` of `-` prints them instead."""
    table = format_csv([list(rows[0]), *(list(row.values()) for row in rows)])
    if isinstance(shown, str):
        print(table.rstrip() if csv == Path("-") else shown)
    else:
        print_json(shown)
    if csv and csv != Path("-"):
        with atomic_path(csv, inputs) as temporary:
            temporary.write_text(table, encoding="utf-8", errors="backslashreplace")
