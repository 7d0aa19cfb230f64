"""One-hot encoding of categorical columns."""

import numpy as np

from coterie.array_types import FloatArray, IntArray


def encode_one_hot(codes: IntArray, level_counts: IntArray) -> FloatArray:
    """Return the float64 indicators of `codes` (n, q), as (n, sum of `level_counts`).

    The unknown level, -1, sets no indicator.

    Examples
    --------
    >>> encode_one_hot(np.array([[1, 0], [-1, 2]]), np.array([2, 3])).tolist()
    [[0.0, 1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 1.0]]
    """
    level_offsets = np.cumsum([0, *level_counts])
    indicators = np.zeros((len(codes), level_offsets[-1]))
    rows, columns = np.nonzero(codes >= 0)
    indicators[rows, level_offsets[columns] + codes[rows, columns]] = 1
    return indicators


def embed_mixed_rows(
    numbers: FloatArray, codes: IntArray, level_counts: IntArray, mismatch_costs: FloatArray
) -> FloatArray:
    """Return float64 points: the columns of `numbers` (n, p), then scaled indicators of `codes`.

    The squared Euclidean distance between two points is that between their `numbers`, plus the
    entry of `mismatch_costs` (q,) for each categorical column in which they differ.
    """
    if not len(level_counts):  # An empty encoding takes a tenth of the time of a small linkage.
        return numbers.astype(np.float64)
    indicators = encode_one_hot(codes, level_counts)
    indicators *= np.repeat(np.sqrt(mismatch_costs / 2), level_counts)
    return np.hstack([numbers, indicators], dtype=np.float64)
