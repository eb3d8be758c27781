"""What a fit reports: values with their uncertainty, and plots as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from afcore.errors import InputError


class UnsupportedError(InputError):
    """The data cannot support the value that was asked for."""


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    sigma: float


class Series(NamedTuple):
    """Points or a line, in a matplotlib format such as `o`, `-` or `.-`."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: str = "o"


class Plot(NamedTuple):
    """Series on one pair of axes. `limits` are drawn as level lines."""

    x_label: str
    y_label: str
    series: tuple[Series, ...]
    limits: tuple[float, ...] = ()


class FieldPlot(NamedTuple):
    """A value for each tile of the frame."""

    label: str
    values: ArrayLike


@dataclass(frozen=True)
class Fit:
    """`estimates` are by profile key. `also` holds further keys that follow from them."""

    estimates: Mapping[str, Estimate]
    plots: tuple[Plot | FieldPlot, ...]
    also: Mapping[str, Any] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    """Keys of this fit that the data could not support, with the reason."""
