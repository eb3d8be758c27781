"""Fixed-point tables."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from afcore.errors import InputError


class FixedPoint(NamedTuple):
    """A value is its integer over 2 to the power `shift`."""

    integers: NDArray[Any]
    shift: int
    error: float
    """The largest difference that rounding made, in the values' unit."""

    @classmethod
    def of(
        cls, name: str, values: ArrayLike, bits: int, most_shift: int, *, inwards: bool = False
    ) -> "FixedPoint":
        """At the finest scale that fits signed `bits`. `inwards` keeps a range from growing."""
        exact = np.asarray(values, float)
        largest = max(float(np.abs(exact).max()), 1e-30)
        shift = min(math.floor(math.log2((2 ** (bits - 1) - 1) / largest)), most_shift)
        if shift < 0:
            raise InputError(f"{name} reaches {largest:g}, which does not fit {bits} bits")
        scaled = exact * 2.0**shift
        rounded = (
            np.array([np.ceil(scaled[0]), np.floor(scaled[1])]) if inwards else np.rint(scaled)
        )
        return cls(rounded.astype(np.int64), shift, float(np.abs(rounded / 2**shift - exact).max()))
