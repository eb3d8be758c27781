"""A lot as one page: yield, causes, capability, gauge R&R, then each measurement's plots."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from afcore.frame import Floats
from aftools.lots import tables
from aftools.lots.summary import Summary
from aftools.lots.tables import LEAST_CPK, MOST_GAUGE_PERCENT, Plain, number
from aftools.reports.html_report import HtmlReport, Link, Tone, new_figure
from aftools.rig.record_format import Verdict

_MOST_POINTS = 200
_MOST_UNITS_LISTED = 200
_MOST_PLOTTED = 100
_MOST_CAUSES_PLOTTED = 12
_FEW_UNITS = 30
_GOOD_GAUGE_PERCENT = 10.0


def build_report(title: str, summary: Summary) -> HtmlReport:
    """The page."""
    lot = summary.to_plain()
    first, last = (lot[key][:16].replace("T", " ") for key in ("first_tested", "last_tested"))
    hardware = " and ".join(lot["facts"]["hardware"])
    subtitle = f"{lot['units']} {hardware} units in {lot['runs']} runs, from {first} to {last} UTC"
    page, measurements = HtmlReport(f"Yield of {title}", subtitle), tables.ranked(lot)
    for line, key in zip(tables.yield_lines(lot), ("first_passed", "passed"), strict=True):
        page.verdict(line, lot[key] == lot["units"] or "warning")
    for path, why in summary.unreadable.items():
        page.verdict(f"{path} is left out: {why}", False)
    page.items([*_findings(lot, measurements), *(f"Note: {note}." for note in summary.notes)])
    if lot["causes"]:
        page.heading("Why units did not pass first time")
        page.figure(_pareto(lot["causes"]), "Each unit counts once, under its likeliest cause.")
        page.table(*tables.cause_table(lot))

    page.heading("Capability")
    page.text(
        "Each unit's first reading counts, failed units included. Cpk is the distance from the "
        f"mean to the nearer limit over three sigma: amber is under {LEAST_CPK}, and red under 1. "
        "Drift is the change from the first unit to the last, where it is significant."
    )
    plotted = [each["name"] for each in measurements if each["sigma"]][:_MOST_PLOTTED]
    anchors = {name: f"measurement-{at}" for at, name in enumerate(plotted)}
    header, rows = tables.measurement_table(measurements)
    linked = [[Link(name, anchors.get(name, "")), *cells] for name, *cells in rows]
    page.table(header, linked, [_capability_tone(each) for each in measurements])
    _add_gauge(page, tables.gauged(measurements))
    _add_unpassed(page, summary)
    for each in measurements:
        if each["name"] in anchors:
            page.heading(each["name"], anchors[each["name"]])
            page.figure(_plots(each, summary.values[each["name"]]), _caption(each))
    page.heading("Record")
    page.facts({name.replace("_", " "): ", ".join(seen) for name, seen in lot["facts"].items()})
    return page


def _findings(lot: Plain, measurements: list[Plain]) -> Iterator[str]:
    if lot["causes"]:
        top = lot["causes"][0]
        yield f"The commonest cause, in {top['units']} of the units: {top['summary']}."
    if lot["incomplete"]:
        yield f"Counted as not passed, for lack of a complete test: {lot['incomplete']}."
    weak = [each["name"] for each in measurements if each["cpk"] is not None and each["cpk"] < 1]
    drifting = [each["name"] for each in measurements if each["drifts"]]
    noisy = [each["name"] for each in tables.gauged(measurements) if _gauge_tone(each) is False]
    for words, names in (
        ("Cpk is under 1 for", weak),
        ("These drift through the lot:", drifting),
        (
            f"The bench's own scatter takes over {MOST_GAUGE_PERCENT:.0f}% of the tolerance of",
            noisy,
        ),
    ):
        if names:
            yield f"{words} {'; '.join(names)}."
    if lot["units"] < _FEW_UNITS:
        yield f"With under {_FEW_UNITS} units, Cpk is rough: see its interval under each plot."


def _capability_tone(each: Plain) -> Tone:
    if each["cpk"] is None:
        return False if each["outside_limits"] else None
    return each["cpk"] >= LEAST_CPK or (each["cpk"] >= 1 and "warning")


def _gauge_tone(each: Plain) -> Tone:
    if (percent := each["gauge"]["percent_of_tolerance"]) is None:
        return None
    return percent <= _GOOD_GAUGE_PERCENT or (percent <= MOST_GAUGE_PERCENT and "warning")


def _add_gauge(page: HtmlReport, measurements: list[Plain]) -> None:
    page.heading("Gauge R&R")
    if not measurements:
        page.text("This needs two or more units that were each tested more than once.")
        return
    study = max((each["gauge"] for each in measurements), key=lambda gauge: gauge["readings"])
    who = "one operator each" if study["operators"] == 1 else f"{study['operators']} operators"
    page.text(
        f"By ANOVA, from {study['readings']} readings of {study['units']} units by {who}. "
        "The first three columns are standard deviations, in each measurement's unit. Amber is "
        f"over {_GOOD_GAUGE_PERCENT:.0f}% of the tolerance, and red over {MOST_GAUGE_PERCENT:.0f}%."
    )
    page.table(*tables.gauge_table(measurements), [_gauge_tone(each) for each in measurements])


def _add_unpassed(page: HtmlReport, summary: Summary) -> None:
    if runs := [run for run in summary.lasts if run.verdict != Verdict.PASSED]:
        page.heading("Units that have not passed")
        rows = [
            [run.serial_number, run.verdict, ". ".join(words for _, words in run.causes)]
            for run in runs[:_MOST_UNITS_LISTED]
        ]
        page.table(["unit", "last verdict", "cause"], rows)
        if len(runs) > len(rows):
            page.text(f"And {len(runs) - len(rows)} more, which --runs-csv lists.")


def _pareto(causes: list[Plain]) -> Figure:
    causes = causes[:_MOST_CAUSES_PLOTTED]
    figure = new_figure(height_in=0.7 + 0.25 * len(causes))
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(causes)), [each["units"] for each in causes]), padding=3)
    axes.set_yticks(range(len(causes)), [each["cause"][:40] for each in causes], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel("units")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _plots(each: Plain, values: Floats) -> Figure:
    """Readings in the order of testing, beside their histogram on the same scale."""
    figure = new_figure(height_in=2.0)
    figure.set_layout_engine("none")  # it would take most of the report's time
    order, counts = (
        figure.add_axes((0.09, 0.22, 0.66, 0.74)),
        figure.add_axes((0.76, 0.22, 0.23, 0.74)),
    )
    places = np.arange(1, values.size + 1)
    if values.size <= _MOST_POINTS:
        order.plot(places, values, ".")
    else:
        starts = np.linspace(0, values.size, _MOST_POINTS // 2, endpoint=False).astype(int)
        low, high, total = (
            each.reduceat(values, starts) for each in (np.minimum, np.maximum, np.add)
        )
        order.fill_between(places[starts], low, high, alpha=0.25, linewidth=0)
        order.plot(places[starts], total / np.diff(starts, append=values.size))
    if each["drifts"]:
        order.plot(places[[0, -1]], each["mean"] + each["drift"] * np.array([-0.5, 0.5]), "C1")
    histogram = each["histogram"]
    counts.stairs(histogram["counts"], histogram["edges"], orientation="horizontal", fill=True)
    for limit in (each["low"], each["high"]):
        for axes in (order, counts) if limit is not None else ():
            axes.axhline(limit, color="firebrick", linestyle="--", linewidth=1)
    ends = [*order.get_ylim(), *histogram["edges"][:: len(histogram["counts"])]]
    for axes, label in ((order, "unit, in the order of testing"), (counts, "units")):
        axes.set(xlabel=label, ylim=(min(ends), max(ends)))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    counts.set_yticks([])
    order.set_ylabel(each["unit"], parse_math=False)
    order.yaxis.set_major_locator(MaxNLocator(4))
    order.ticklabel_format(useOffset=False)
    return figure


def _caption(each: Plain) -> str:
    parts = [f"Mean {each['mean']:.4g}, sigma {number(each['sigma'])} {each['unit']}".strip()]
    if each["cpk"] is not None:
        low, high = each["cpk_interval"]
        parts.append(f"Cpk {each['cpk']:.2f} (95% interval {low:.2f} to {high:.2f})")
        parts.append("Dashed lines are the limits")
    if each["count"] > _MOST_POINTS:
        parts.append("The line is the mean of each run of units, and the band its range")
    if each["drifts"]:
        parts.append(f"The orange line is a drift of {each['drift']:+.3g}")
    return ". ".join(parts) + "."
