"""Gauge repeatability and reproducibility, by the ANOVA method of the AIAG's MSA manual."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from afcore.frame import Floats

Readings = Mapping[str, Mapping[str, Sequence[float]]]
"""By unit, then by operator."""

_POOL_ABOVE = 0.25  # the p-value past which the interaction counts as repeatability
_MOST_TEAMS = 20


class AnovaRow(NamedTuple):
    """One source of variation."""

    source: str
    freedom: int
    sum_of_squares: float

    @property
    def mean_square(self) -> float:
        """0 without any degree of freedom."""
        return self.sum_of_squares / self.freedom if self.freedom else 0.0


class Gauge(NamedTuple):
    """Standard deviations, in the measurement's unit."""

    units: int
    operators: int
    readings: int
    repeatability: float
    reproducibility: float | None
    """Between operators, with any interaction. None with one operator."""
    unit_to_unit: float
    anova: tuple[AnovaRow, ...]

    @property
    def grr(self) -> float:
        """Repeatability and reproducibility together."""
        return math.hypot(self.repeatability, self.reproducibility or 0.0)

    def to_plain(self, low: float | None, high: float | None, mean: float) -> dict[str, Any]:
        """With the shares of the total variation and of the tolerance, in percent.

        With one limit, three deviations are set against its distance from the mean.
        """
        total = math.hypot(self.grr, self.unit_to_unit)
        margins = [side * (at - mean) for side, at in ((-1, low), (1, high)) if at is not None]
        room = sum(margins) / max(len(margins), 1)
        return self._asdict() | {
            "anova": [row._asdict() for row in self.anova],
            "grr": self.grr,
            "percent_of_variation": 100 * self.grr / total if total else None,
            "percent_of_tolerance": 300 * self.grr / room if room > 0 else None,
            "distinct_categories": int(1.41 * self.unit_to_unit / self.grr) if self.grr else None,
        }


def gauge_study(readings: Readings) -> Gauge | None:
    """A crossed study of the largest balanced part, or else each unit's repeats by one operator."""
    table = _largest_crossed(readings)
    groups = [max(by_operator.values(), key=len) for by_operator in readings.values()]
    groups = [group for group in groups if len(group) > 1]
    if table is not None and table.size - len(table) >= sum(len(group) - 1 for group in groups):
        return _crossed(table)
    return _one_way(groups) if len(groups) > 1 else None


def _largest_crossed(readings: Readings) -> Floats | None:
    """Shape (units, operators, trials), with the most repeated readings."""
    teams = Counter(tuple(sorted(cells)) for cells in readings.values() if len(cells) > 1)
    best, most = None, 0
    for team, _ in teams.most_common(_MOST_TEAMS):
        depths = {
            unit: min(len(cells.get(name, ())) for name in team) for unit, cells in readings.items()
        }
        for trials in set(depths.values()) - {0}:
            units = [unit for unit, depth in depths.items() if depth >= trials]
            if len(units) > 1 and (repeats := len(units) * (len(team) * trials - 1)) > most:
                best, most = (units, team, trials), repeats
    if best is None:
        return None
    units, team, trials = best
    return np.array([[readings[unit][name][:trials] for name in team] for unit in units], float)


def _crossed(table: Floats) -> Gauge:
    units, operators, trials = table.shape
    table = table - table.flat[0]  # so that equal readings give exact zeros
    table -= table.mean()
    by_unit, by_operator = table.mean((1, 2), keepdims=True), table.mean((0, 2), keepdims=True)
    cells = table.mean(2, keepdims=True)
    unit, operator, interaction, error = anova = tuple(
        AnovaRow(source, freedom, float(np.sum(np.broadcast_to(effect, table.shape) ** 2)))
        for source, freedom, effect in (
            ("unit", units - 1, by_unit),
            ("operator", operators - 1, by_operator),
            ("interaction", (units - 1) * (operators - 1), cells - by_unit - by_operator),
            ("repeatability", units * operators * (trials - 1), table - cells),
        )
    )
    within, between = error.mean_square, interaction.mean_square
    is_pooled = trials == 1 or (
        within > 0 and fdtrc(interaction.freedom, error.freedom, between / within) > _POOL_ABOVE
    )
    if is_pooled:
        squares = interaction.sum_of_squares + error.sum_of_squares
        within = between = squares / (interaction.freedom + error.freedom)
    reproducibility = max(operator.mean_square - between, 0) / (units * trials)
    reproducibility += max(between - within, 0) / trials
    spread = max(unit.mean_square - between, 0) / (operators * trials)
    sigmas = (math.sqrt(within), math.sqrt(reproducibility), math.sqrt(spread))
    return Gauge(units, operators, table.size, *sigmas, anova)


def _one_way(groups: Sequence[Sequence[float]]) -> Gauge:
    sizes = np.array([len(group) for group in groups])
    values, which = np.concatenate(groups) - groups[0][0], np.repeat(range(len(sizes)), sizes)
    means = np.bincount(which, values) / sizes
    unit = AnovaRow("unit", len(sizes) - 1, float(sizes @ (means - values.mean()) ** 2))
    squares = float(np.sum((values - means[which]) ** 2))
    error = AnovaRow("repeatability", values.size - len(sizes), squares)
    trials = (values.size - sizes @ sizes / values.size) / unit.freedom  # allows for unequal counts
    spread = math.sqrt(max(unit.mean_square - error.mean_square, 0) / trials)
    return Gauge(
        len(sizes), 1, values.size, math.sqrt(error.mean_square), None, spread, (unit, error)
    )
