"""Weighted column variances in one pass."""

from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray
from coterie.blocks.block import Block
from coterie.blocks.collection import Blocks, split_block
from coterie.kernels.centroid.hamerly import accumulate_moments


class _Moments(NamedTuple):
    """The total weight, column means (p,) and sums of squared deviations (p,) of a set of rows."""

    weight: float
    means: FloatArray
    squared_deviations: FloatArray


def compute_variances(blocks: Blocks[Block]) -> FloatArray:
    """Return the weighted variance of each numeric column, as (p,)."""
    moments = blocks.reduce(_compute_moments, _merge_moments)
    return np.maximum(moments.squared_deviations, 0) / moments.weight


def compute_default_gamma(block: Block) -> float:
    """Return Huang's (1997) mismatch cost: half the mean standard deviation of the numeric columns.

    It is 1 if no numeric column varies.
    """
    stds = np.sqrt(compute_variances(split_block(block)))
    return float(stds.mean() / 2) if stds.any() else 1.0


def _compute_moments(block: Block) -> _Moments:
    """Accumulate about one of the rows, to avoid catastrophic cancellation."""
    sums = np.zeros((2, block.numbers.shape[1]))
    if not (weight := block.weights.sum() if len(block.weights) else len(block)):
        return _Moments(0.0, sums[0], sums[1])
    origin = block.numbers[block.weights.argmax() if len(block.weights) else 0].astype(np.float64)
    accumulate_moments(block.numbers, block.weights, origin, sums)
    return _Moments(weight, origin + sums[0] / weight, sums[1] - sums[0] ** 2 / weight)


def _merge_moments(first: _Moments, second: _Moments) -> _Moments:
    """Apply Chan, Golub and LeVeque's (1979) pairwise update."""
    weight, difference = first.weight + second.weight, second.means - first.means
    fraction = second.weight / weight if weight else 0.0
    within = first.squared_deviations + second.squared_deviations
    between = first.weight * fraction * difference**2
    return _Moments(weight, first.means + fraction * difference, within + between)
