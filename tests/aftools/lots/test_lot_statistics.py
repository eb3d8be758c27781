import csv
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy import stats

from afcore import InputError
from aftools.lots.gauge import gauge_study
from aftools.lots.records import Record, read_results
from aftools.lots.statistics import capability, drift
from aftools.lots.summary import summarise
from aftools.rig.outcomes import Findings, Metric, Outcome, Status
from aftools.rig.results import Run

# The worked example of the AIAG's Measurement Systems Analysis manual, 4th edition:
# a row for each part, with three trials by each of three appraisers.
AIAG = np.reshape(
    [
        [0.29, 0.41, 0.64, 0.08, 0.25, 0.07, 0.04, -0.11, -0.15],
        [-0.56, -0.68, -0.58, -0.47, -1.22, -0.68, -1.38, -1.13, -0.96],
        [1.34, 1.17, 1.27, 1.19, 0.94, 1.34, 0.88, 1.09, 0.67],
        [0.47, 0.50, 0.64, 0.01, 1.03, 0.20, 0.14, 0.20, 0.11],
        [-0.80, -0.92, -0.84, -0.56, -1.20, -1.28, -1.46, -1.07, -1.45],
        [0.02, -0.11, -0.21, -0.20, 0.22, 0.06, -0.29, -0.67, -0.49],
        [0.59, 0.75, 0.66, 0.47, 0.55, 0.83, 0.02, 0.01, 0.21],
        [-0.31, -0.20, -0.17, -0.63, 0.08, -0.34, -0.46, -0.56, -0.49],
        [2.26, 1.99, 2.01, 1.80, 2.12, 2.19, 1.77, 1.45, 1.87],
        [-1.36, -1.25, -1.31, -1.68, -1.62, -1.50, -1.49, -1.77, -2.16],
    ],
    (10, 3, 3),
)


def run_of(serial, minute, value, operator="A"):
    """None is a run without a result."""
    outcome = Outcome("hysteresis", Status.SKIPPED, "")
    if value is not None:
        outcome = Outcome.judged("hysteresis", Findings((Metric("hysteresis", value, "D", -3, 3),)))
    started = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
    return Run(serial, {"operator": operator}, {"hysteresis"}, [outcome], started)


def summary_of(runs):
    return summarise([Record.of(run.to_plain()) for run in runs]).to_plain()


def test_gauge_r_and_r_gives_the_aiag_manuals_results():
    runs = [
        run_of(f"P{part}", minute, float(value), "ABC"[operator])
        for minute, ((part, operator, _), value) in enumerate(np.ndenumerate(AIAG))
    ]
    # Neither a further trial nor a unit outside the study may unbalance it.
    runs += [run_of("P0", 100, 2.0), run_of("other", 101, 1.0), run_of("other", 102, 2.0)]
    gauge = summary_of(runs)["measurements"][0]["gauge"]
    squares = [row["sum_of_squares"] for row in gauge["anova"]]
    assert squares == pytest.approx([88.3619, 3.1673, 0.3590, 2.7589], abs=5e-5)
    variances = [gauge[key] ** 2 for key in ("repeatability", "reproducibility", "unit_to_unit")]
    assert variances == pytest.approx([0.039973, 0.051455, 1.08645], rel=2e-5)
    assert gauge["percent_of_variation"] == pytest.approx(27.86, abs=0.005)
    assert gauge["percent_of_tolerance"] == pytest.approx(100 * 6 * 0.30237 / 6, abs=0.005)
    assert (gauge["distinct_categories"], gauge["readings"]) == (4, 90)


def test_an_interaction_counts_as_reproducibility():
    rng = np.random.default_rng(0)
    table = rng.normal(0, 2, (400, 1, 1)) + rng.normal(0, 0.5, (400, 3, 1))
    table = table + rng.normal(0, 0.2, (400, 3, 2))
    gauge = gauge_study({str(n): dict(zip("ABC", u, strict=True)) for n, u in enumerate(table)})
    found = (gauge.repeatability, gauge.reproducibility, gauge.unit_to_unit)
    assert found == pytest.approx((0.2, 0.5, 2), rel=0.07)


def test_unequal_repeats_by_one_operator_match_scipys_anova():
    rng = np.random.default_rng(1)
    groups = [rng.normal(rng.normal(0, 1), 0.1, rng.integers(2, 6)) for _ in range(300)]
    gauge = gauge_study({str(n): {"A": group} for n, group in enumerate(groups)})
    ratio = gauge.anova[0].mean_square / gauge.anova[1].mean_square
    assert ratio == pytest.approx(stats.f_oneway(*groups).statistic)
    assert (gauge.repeatability, gauge.unit_to_unit) == pytest.approx((0.1, 1), rel=0.1)
    assert gauge.reproducibility is None and gauge_study({"1": {"A": [1, 2]}}) is None


def test_cpk_takes_the_nearer_limit_and_its_interval_covers():
    values = np.array([14.0, 16.0, 18.0])
    assert capability(values, 8, 20)[:4] == pytest.approx((16, 2, 1, 2 / 3))
    assert capability(values, 8, None)[2:4] == (None, pytest.approx(4 / 3))
    assert capability(np.full(3, 0.1), 0, 1).cpk is capability(values[:1], 8, 20).cpk is None
    samples = np.random.default_rng(2).normal(16, 2, (1000, 30))
    low, high = np.array([capability(each, 8, 20).cpk_interval for each in samples]).T
    assert np.mean((low < 2 / 3) & (high > 2 / 3)) == pytest.approx(0.95, abs=0.02)


def test_drift_matches_scipy_and_is_flagged_only_where_there_is_some():
    steady = np.random.default_rng(3).normal(0, 0.3, 60)
    line = stats.linregress(np.linspace(0, 1, 60), steady)
    assert drift(steady) == pytest.approx((line.slope, line.pvalue))
    for change in (0, 1):
        values = (steady + np.linspace(0, change, 60)).tolist()
        lot = summary_of([run_of(str(n), n, value) for n, value in enumerate(values)][::-1])
        assert lot["measurements"][0]["drifts"] == bool(change)


HISTORIES = {"good": [0], "mended": [9, 0], "broke": [0, 9], "=bad": [None, 9], "unknown": [None]}


@pytest.fixture
def results(tmp_path):
    for serial, values in HISTORIES.items():
        for minute, value in enumerate(values):
            run = run_of(serial, minute, value, "<b>$x^")
            run.write_record(run.new_folder(tmp_path / "lot") / "result.json")
    return tmp_path / "lot"


def test_yields_count_units_and_pass_over_incomplete_runs(results):
    found = read_results([results, results / "good"])
    lot = summarise(found.records).to_plain()
    keys = ("units", "runs", "first_passed", "passed", "failed", "incomplete")
    assert [lot[key] for key in keys] == [5, 8, 2, 2, 2, 1]
    assert [(each["cause"], each["units"], each["still_failing"]) for each in lot["causes"]] == [
        ("sticky-coil", 2, 1),
        ("incomplete", 1, 1),
    ]
    assert lot["measurements"][0]["mean"] == 4.5 and "1 copies" in found.notes[0]
    assert lot["final_interval"] == pytest.approx(stats.binomtest(2, 5).proportion_ci())


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"version": 2}', '{"version": 1, "tests": 3}'])
def test_a_damaged_result_is_named(results, text):
    (results / "result.json").write_text(text)
    assert list(read_results([results]).unreadable) == [str(results / "result.json")]


def test_a_folder_without_results_is_refused(tmp_path):
    for folder, message in ((tmp_path, "holds no results"), (tmp_path / "gone", "No such file")):
        with pytest.raises(InputError, match=message):
            read_results([folder])


@pytest.mark.slow
def test_the_command_writes_every_form_and_keeps_text_as_text(results, afcore_command, tmp_path):
    outputs = ("--html", "y.html", "--csv", "y.csv", "--runs-csv", "runs.csv")
    done = afcore_command("yield", results, "--json", *outputs)
    assert done.returncode == 0, done.stderr
    (measurement,) = json.loads(done.stdout)["measurements"]
    (row,) = csv.DictReader((tmp_path / "y.csv").read_text().splitlines())
    assert float(row["cpk"]) == measurement["cpk"] == pytest.approx(-1.5 / (3 * 27**0.5))
    assert "'=bad" in (tmp_path / "runs.csv").read_text()
    page = (tmp_path / "y.html").read_text()
    assert "Final yield 40.0%" in page and "<b>" not in page and page.count("<img") == 2
