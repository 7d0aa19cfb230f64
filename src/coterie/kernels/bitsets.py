"""Scoring of rule conditions against a segment, with row sets stored as bitsets."""

import numpy as np
from numpy.typing import NDArray

from coterie.array_types import FloatArray
from coterie.kernels.jit import inline_kernel, kernel_without_allocation

Bitset = NDArray[np.uint64]


@inline_kernel
def _count_set_bits(word: np.uint64) -> int:
    """Return the population count of `word`. LLVM compiles this loop to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel_without_allocation
def fill_matthews_correlations(
    conditions: Bitset, subset: Bitset, members: Bitset, row_count: int, scores: FloatArray
) -> None:
    """Write to `scores` the Matthews correlation of `members` with each `condition & subset`.

    `conditions` is (conditions, words), `subset` and `members` are (words,), and `scores` is
    (conditions,). Bits from `row_count` on must be zero.
    """
    member_count = 0
    for word in range(len(members)):
        member_count += _count_set_bits(members[word])
    for condition in range(len(conditions)):
        positives = true_positives = 0
        for word in range(len(members)):
            selected = conditions[condition, word] & subset[word]
            positives += _count_set_bits(selected)
            true_positives += _count_set_bits(selected & members[word])
        member_variance = member_count * (row_count - member_count)
        variance_product = float(positives * (row_count - positives)) * member_variance
        covariance = row_count * true_positives - positives * member_count
        scores[condition] = covariance / np.sqrt(max(variance_product, 1.0))
