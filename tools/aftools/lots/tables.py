"""A lot's summary as tables, for the terminal, the page and spreadsheets."""

from typing import Any

from aftools.lots.summary import Summary

LEAST_CPK = 1.33
MOST_GAUGE_PERCENT = 30.0
_COLUMNS = (
    *("name", "unit", "count", "mean", "sigma", "min", "max", "low", "high", "outside_limits"),
    *("cp", "cpk", "drift", "drift_p_value", "drifts"),
)
_GAUGE_COLUMNS = (
    *("repeatability", "reproducibility", "grr", "percent_of_variation", "percent_of_tolerance"),
    "distinct_categories",
)

Table = tuple[list[str], list[list[str]]]
Plain = dict[str, Any]


def number(value: float | None, style: str = ".3g") -> str:
    """A value, or nothing if there is none."""
    return "" if value is None else format(value, style)


def yield_lines(lot: Plain) -> list[str]:
    """First-pass and final yield, in words."""
    style = f".{max(1, len(str(lot['units'])) - 3)}%"  # so that one failure always shows
    lines = []
    for title, key, count in (
        ("First-pass", "first_pass", "first_passed"),
        ("Final", "final", "passed"),
    ):
        share, low, high = (
            format(x, style) for x in (lot[f"{key}_yield"], *lot[f"{key}_interval"])
        )
        lines.append(
            f"{title} yield {share}: {lot[count]} of {lot['units']} units "
            f"(95% interval {low} to {high})"
        )
    return lines


def cause_table(lot: Plain) -> Table:
    """The Pareto of causes."""
    rows, total, so_far = [], lot["units"] - lot["first_passed"], 0
    for each in lot["causes"]:
        so_far += each["units"]
        shares = [f"{each['units'] / total:.0%}", f"{so_far / total:.0%}"]
        rows.append([each["summary"], str(each["units"]), *shares, str(each["still_failing"])])
    return ["cause", "units", "share", "running share", "still failing"], rows


def ranked(lot: Plain) -> list[Plain]:
    """The measurements: the least capable first, and those without a Cpk last."""
    return sorted(lot["measurements"], key=lambda each: (each["cpk"] is None, each["cpk"] or 0))


def measurement_table(measurements: list[Plain]) -> Table:
    """A row for each measurement."""
    header = ["measurement", "unit", "mean", "sigma", "low", "high", "outside", "Cpk", "drift"]
    return header, [
        [
            each["name"],
            each["unit"],
            number(each["mean"], ".4g"),
            *(number(each[key]) for key in ("sigma", "low", "high")),
            "" if each["low"] is None and each["high"] is None else str(each["outside_limits"]),
            number(each["cpk"], ".2f"),
            number(each["drift"], "+.3g") if each["drifts"] else "",
        ]
        for each in measurements
    ]


def gauged(measurements: list[Plain]) -> list[Plain]:
    """Those that were repeated, and vary at all."""
    return [
        m for m in measurements if m["gauge"] and m["gauge"]["percent_of_variation"] is not None
    ]


def gauge_table(measurements: list[Plain]) -> Table:
    """A row for each measurement's gauge R&R."""
    header = ["measurement", "repeatability", "reproducibility", "R&R", "% of variation"]
    styles = (".2g", ".2g", ".2g", ".0f", ".0f", "d")
    return [*header, "% of tolerance", "categories"], [
        [each["name"], *map(number, map(each["gauge"].get, _GAUGE_COLUMNS), styles)]
        for each in measurements
    ]


def measurement_rows(summary: Summary) -> list[list[object]]:
    """For a spreadsheet, in full precision."""
    header: list[object] = [*_COLUMNS, *_GAUGE_COLUMNS]
    return [header] + [
        [*map(each.get, _COLUMNS), *map((each["gauge"] or {}).get, _GAUGE_COLUMNS)]
        for each in summary.measurements
    ]


def run_rows(summary: Summary) -> list[list[object]]:
    """For a spreadsheet: every run, with every reading."""
    names = list(summary.values)
    header: list[object] = ["serial_number", "started", "operator", "verdict", "cause", *names]
    return [header] + [
        [
            *(run.serial_number, run.started.isoformat(), run.operator, run.verdict),
            run.causes[0][0] if run.causes else "",
            *map(run.values.get, names),
        ]
        for runs in summary.histories
        for run in runs
    ]


def format_summary(lot: Plain) -> str:
    """Plain text."""
    from aftools.evaluation.tables import aligned

    measurements, lines = ranked(lot), yield_lines(lot)
    if lot["incomplete"]:
        lines.append(f"Counted as not passed, for lack of a complete test: {lot['incomplete']}")
    tables = (cause_table(lot), measurement_table(measurements), gauge_table(gauged(measurements)))
    for header, rows in tables:
        lines += ["", *(line.rstrip() for line in aligned([header, *rows]))] if rows else []
    return "\n".join(lines)
