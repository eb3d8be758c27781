"""Fitting the blur model to contrast samples.

A disc of blur passes power that falls as the cube of its diameter, so a band's contrast at lens
position x is `floor + height * (1 + ((x - subject) / width)**2)**-1.5`. Stripes fall faster than
that and an ISP's figure slower, so other powers are tried too. Floor and height have a closed form;
subject and width are tried on grids.
"""

import math

import numpy as np

from afcore.frame import Floats
from afcore.jit import exact_kernel


@exact_kernel
def fit_peaks(
    positions: Floats,
    values: Floats,
    errors: Floats,
    floor_sigmas: Floats,
    trial_widths: Floats,
    powers: Floats,
    penalties: Floats,
    subjects: Floats,
) -> tuple[Floats, Floats]:
    """Chi-squared and the best width, as [series, subject], for `values[series, sample]`.

    Each series' floor is expected within `floor_sigmas` of zero, and each trial has a width, a
    power of 1, 3 or 9, and a penalty.
    """
    series_count, samples = values.shape
    count = subjects.size
    misfits, widths = np.full((series_count, count), np.inf), np.empty((series_count, count))
    shapes, sums = np.empty((samples, count)), np.empty((3, count))
    shape_sum, shape_squares, products = sums[0], sums[1], sums[2]
    for rung, trial in enumerate(trial_widths):
        for sample in range(samples):
            shape, position, power = shapes[sample], positions[sample], powers[rung]
            curvature = 3 / (power * trial * trial)
            for i in range(count):
                root = 1 / math.sqrt(1 + curvature * (position - subjects[i]) ** 2)
                cube = root * root * root
                shape[i] = root if power == 1 else cube if power == 3 else cube * cube * cube
        for series in range(series_count):
            weights, total, squares = 1 / floor_sigmas[series] ** 2, 0.0, 0.0
            sums[:] = 0
            for sample in range(samples):
                value, weight = values[series, sample], 1 / errors[series, sample] ** 2
                weights += weight
                total += weight * value
                squares += weight * value * value
                shape = shapes[sample]
                for i in range(count):
                    weighted = weight * shape[i]
                    shape_sum[i] += weighted
                    shape_squares[i] += weighted * shape[i]
                    products[i] += weighted * value
            share = 1 / weights
            flat = squares - total * total * share + penalties[rung]
            best, best_width = misfits[series], widths[series]
            for i in range(count):
                covariance = max(products[i] - shape_sum[i] * total * share, 0.0)
                variance = shape_squares[i] * (1 + 1e-12) - shape_sum[i] ** 2 * share + 1e-300
                misfit = max(flat - covariance * covariance / variance, 0.0)
                best_width[i] = trial if misfit < best[i] else best_width[i]
                best[i] = min(best[i], misfit)
    return misfits, widths
