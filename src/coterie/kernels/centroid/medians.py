"""Weighted medians by iterative histogram refinement, with one pass over the rows per iteration.

Each cluster and column has a *window*, an interval that contains its median. `fill_bins` builds a
histogram of the window, and `narrow_windows` shrinks the window to one bin.
"""

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import kernel_without_allocation

BIN_COUNT = 32
# The fields of a bin: the total weight, the minimum and the maximum of its values.
BIN_WEIGHT, BIN_MIN, BIN_MAX = range(3)
# The fields of a window: its limits, the center and the bins per unit of its histogram, and the
# weight within it that lies below the median.
WINDOW_LOW, WINDOW_HIGH, WINDOW_CENTER, WINDOW_SCALE, WINDOW_RANK = range(5)


@kernel_without_allocation
def fill_bins(
    numbers: FloatArray,
    weights: FloatArray,
    labels: IntArray,
    windows: FloatArray,
    bins: FloatArray,
) -> None:
    """Add the `numbers` (n, p) within `windows` (k, p, 5) to `bins` (k, p, BIN_COUNT, 3)."""
    for row in range(len(numbers)):
        weight, cluster = weights[row] if len(weights) else 1.0, np.uintp(labels[row])
        for column in range(numbers.shape[1] if weight else 0):
            value, window = np.float64(numbers[row, column]), windows[cluster, column]
            if (window[WINDOW_LOW] <= value) & (value <= window[WINDOW_HIGH]):
                position = (value - window[WINDOW_CENTER]) * window[WINDOW_SCALE] + BIN_COUNT / 2
                bucket = bins[cluster, column, np.uint32(min(max(position, 0.0), BIN_COUNT - 1.0))]
                bucket[BIN_WEIGHT] += weight
                bucket[BIN_MIN] = min(bucket[BIN_MIN], value)
                bucket[BIN_MAX] = max(bucket[BIN_MAX], value)


@kernel_without_allocation
def narrow_windows(bins: FloatArray, windows: FloatArray) -> bool:
    """Shrink each of `windows` in place to its median's bin; return whether all have converged.

    A converged window is empty (its `WINDOW_LOW` is infinite), and its `WINDOW_CENTER` is the
    median. If two values split the weight evenly, the median is their midpoint.
    """
    converged = True
    for cluster in range(bins.shape[0]):
        for column in range(bins.shape[1]):
            window, histogram = windows[cluster, column], bins[cluster, column]
            rank, cumulative_weight, median_bin, next_value = window[WINDOW_RANK], 0.0, -1, np.inf
            for index in range(BIN_COUNT):
                if histogram[index, BIN_WEIGHT] and cumulative_weight >= rank:
                    next_value = min(next_value, histogram[index, BIN_MIN])
                elif histogram[index, BIN_WEIGHT]:
                    median_bin, window[WINDOW_RANK] = index, rank - cumulative_weight
                    cumulative_weight += histogram[index, BIN_WEIGHT]
            if median_bin < 0:
                continue
            low, high = histogram[median_bin, BIN_MIN], histogram[median_bin, BIN_MAX]
            if cumulative_weight == rank and next_value < np.inf:
                window[WINDOW_LOW], window[WINDOW_CENTER] = np.inf, (high + next_value) / 2
            elif low == high:
                window[WINDOW_LOW], window[WINDOW_CENTER] = np.inf, low
            else:
                window[WINDOW_LOW], window[WINDOW_HIGH] = low, high
                window[WINDOW_CENTER] = (low + high) / 2
                window[WINDOW_SCALE], converged = BIN_COUNT / (high - low), False
                if window[WINDOW_SCALE] == np.inf:
                    window[WINDOW_LOW] = np.inf
    return converged
