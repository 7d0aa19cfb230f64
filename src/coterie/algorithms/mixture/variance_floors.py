"""The minimum variance of a mixture component in each column."""

from functools import partial

import numpy as np

from coterie.algorithms.sampling import sample_uniformly
from coterie.array_types import FloatArray
from coterie.blocks.block import Block
from coterie.blocks.threads import map_parallel, split_range
from coterie.kernels.mixture.resolution import estimate_resolutions

MIN_VARIANCE_FLOOR = 1e-200  # Only keeps the arithmetic finite.
_CELLS_PER_TASK = 1 << 16


def compute_variance_floors(block: Block) -> FloatArray:
    """Return floors (p,) that keep a component from collapsing onto tied values, in any units.

    A recorded value represents an interval as wide as the column's resolution. At a variance of
    resolution² / 2π, the density at the mean times that width is 1, so a smaller variance would
    only inflate the likelihood.
    """
    numeric_count, sample = block.numbers.shape[1], block
    if len(block) > (sample_size := 4096 if numeric_count <= 128 else 1024):
        sample = sample_uniformly(block, sample_size)
    spans = split_range(numeric_count, 1 + _CELLS_PER_TASK // len(sample))
    resolutions, mode_fractions = np.hstack(map_parallel(partial(_measure_columns, sample), spans))
    if sample is not block:
        # In a nearly constant column the rare values set the resolution, so all rows are read.
        for column in np.flatnonzero(mode_fractions > 0.99):
            resolutions[column] = _measure_columns(block, slice(column, column + 1))[0, 0]
    return np.maximum(np.square(resolutions) / (2 * np.pi), MIN_VARIANCE_FLOOR)


def _measure_columns(block: Block, columns: slice) -> FloatArray:
    """Return the resolution of each of `columns` and the frequency of its mode, as (2, columns)."""
    values = block.numbers[:, columns].T.astype(np.float64, "C")
    weights = block.weights[values.argsort()] if len(block.weights) else np.empty((0, 0))
    values.sort()
    return estimate_resolutions(values, weights)
