"""A column's resolution: the width of the interval that one recorded value represents."""

import numpy as np

from coterie.array_types import FloatArray
from coterie.kernels.jit import inline_kernel, kernel

# A tolerance on sums of weights, so that weighted rows and repeated rows give the same result.
_ROUND_DOWN = 1 - 1e-9
_MIN_INTERVAL_FRACTION = 1e-3  # Even without ties, an interval holds this fraction of the weight.


@kernel
def estimate_resolutions(sorted_columns: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each column's resolution, and its mode's fraction of the weight, as (2, p).

    The resolution is the larger of the median spacing of the values (the step of a rating or a
    count) and the width that the mode (a point mass at zero, for example) would have at the highest
    density of the other values. Each row of `sorted_columns` (p, n) is one column in ascending
    order, with NaN last. `weights` has the same shape and order, or is empty. The resolution of a
    constant column is a thousandth of its magnitude, or 0.001 if that is 0.
    """
    p, n = sorted_columns.shape
    result, values, masses, spacings = np.empty((2, p)), np.empty(n), np.empty(n), np.empty(n)
    for column in range(p):
        unique_count, total_mass, mode_mass = 0, 0.0, 0.0
        for row in range(n):  # Collect the unique values, and the total weight (mass) of each.
            observation = sorted_columns[column, row]
            weight = weights[column, row] if len(weights) else 1.0
            if weight > 0 and observation == observation:
                if unique_count == 0 or observation != values[unique_count - 1]:
                    values[unique_count], masses[unique_count] = observation, 0.0
                    unique_count = unique_count + 1
                masses[unique_count - 1] += weight
                total_mass = total_mass + weight
                mode_mass = max(mode_mass, masses[unique_count - 1])
        if unique_count < 2:
            magnitude = abs(values[0]) if unique_count else 0.0
            result[0, column], result[1, column] = 1e-3 * (magnitude or 1.0), 1.0
            continue
        # Remove the mode, and record each other value's distance to its nearest neighbor.
        other_count, other_mass, previous_value = 0, 0.0, -np.inf
        for index in range(unique_count):
            value, mass = values[index], masses[index]
            if other_count < index or mass < _ROUND_DOWN * mode_mass:
                next_value = values[index + 1] if index + 1 < unique_count else np.inf
                spacings[other_count] = min(value - previous_value, next_value - value)
                values[other_count], masses[other_count] = value, mass
                other_count, other_mass = other_count + 1, other_mass + mass
            previous_value = value
        interval_mass = max(min(mode_mass, other_mass) / 2, _MIN_INTERVAL_FRACTION * other_mass)
        mode_width = _find_shortest_interval(values, masses, other_count, interval_mass)
        median_spacing = _select_weighted_quantile(spacings, masses, other_count, other_mass / 2)
        result[0, column] = max(mode_width, median_spacing)
        result[1, column] = mode_mass / total_mass
    return result


@inline_kernel
def _find_shortest_interval(
    values: FloatArray, masses: FloatArray, count: int, target_mass: float
) -> float:
    """Return the minimum width of an interval of the sorted `values[:count]` with `target_mass`."""
    min_width, first, interval_mass = np.inf, 0, 0.0
    for last in range(count):
        interval_mass += masses[last]
        while first <= last and interval_mass >= _ROUND_DOWN * target_mass:
            min_width = min(min_width, values[last] - values[first])
            interval_mass, first = interval_mass - masses[first], first + 1
    return min_width


@inline_kernel
def _select_weighted_quantile(
    values: FloatArray, masses: FloatArray, count: int, target_mass: float
) -> float:
    """Return the smallest of `values[:count]` whose cumulative mass reaches `target_mass`.

    This is quickselect, and it overwrites `values` and `masses`.
    """
    pivot, target_mass = 0.0, _ROUND_DOWN * target_mass
    while count:  # Any element is a valid pivot: its index affects only the running time.
        pivot, mass_below, mass_equal, kept_count = values[count * 5 // 13], 0.0, 0.0, np.uintp(0)
        for index in range(count):
            mass_below += masses[index] * (values[index] < pivot)
            mass_equal += masses[index] * (values[index] == pivot)
        if mass_below < target_mass <= mass_below + mass_equal:
            break
        sign, target_mass = (
            (-1.0, target_mass)
            if target_mass <= mass_below
            else (1.0, target_mass - mass_below - mass_equal)
        )
        for index in range(count):
            values[kept_count], masses[kept_count] = values[index], masses[index]
            kept_count += np.uintp(sign * (values[index] - pivot) > 0)
        count = np.intp(kept_count)
    return pivot
