"""Detection of duplicate rows.

- `UniqueRows` hashes the rows. It keeps their order and maps the duplicates back, for results that
  must cover every original row: trees and DBSCAN.
- `deduplicate_rows` sorts the rows into a canonical order, for a search whose result must not
  depend on their order.
- `count_unique_rows` reads any `Blocks`, and holds only as many rows as it is asked to count.
"""

import math
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from coterie.algorithms.distances.neighbors import to_float_rows
from coterie.algorithms.sampling import sample_uniformly
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, as_readonly_array
from coterie.blocks.collection import Blocks
from coterie.errors import InputError
from coterie.kernels.hierarchy.linkage_matrix import find_duplicate_rows

_MIN_RELATIVE_WEIGHT = 1e-12  # Of the largest weight. A row of weight 0 must still be a leaf.
_MAX_WEIGHTED_MAGNITUDE = 1e150  # Limit on the largest value times the total weight.
_MIN_DEDUPLICATION_ROWS = 4096


class UniqueRows(NamedTuple):
    """The distinct rows of a block, and the indices of their duplicates.

    Attributes
    ----------
    block : Block
        Each distinct row once, in its original order, with the total weight of its occurrences.
        Every weight is positive.
    first_indices : (len(block),)
        The original index of the first occurrence of each distinct row.
    duplicate_pairs : (duplicate count, 2)
        For each later occurrence, the original index of the first occurrence and its own.
    """

    block: Block
    first_indices: IntArray
    duplicate_pairs: IntArray

    @classmethod
    def from_block(cls, block: Block) -> Self:
        """Deduplicate `block` by hashing. Raises `InputError` if sums of squares would overflow."""
        rows, indices = to_float_rows(block), np.arange(len(block))
        weights = block.get_row_weights()
        max_magnitude, total_weight = float(np.abs(rows).max()), float(weights.sum())
        if max_magnitude * total_weight > _MAX_WEIGHTED_MAGNITUDE:
            raise InputError(
                f"Sums of squares overflow: the largest value, {max_magnitude:.3g}, times the "
                f"total weight, {total_weight:.3g}, exceeds {_MAX_WEIGHTED_MAGNITUDE:g}. "
                "Rescale the values."
            )
        if len(block.weights):
            weights = np.maximum(weights, _MIN_RELATIVE_WEIGHT * weights.max())
        pairs = np.empty((0, 2), np.intp)
        if (originals := _find_first_occurrences(rows)) is not None:
            is_duplicate = originals != indices
            pairs = np.column_stack([originals[is_duplicate], indices[is_duplicate]])
            indices = indices[~is_duplicate]
            block = block[indices]
            weights = np.bincount(originals, weights)[indices].astype(np.float64)
        numbers = as_readonly_array(block.numbers, np.float64)
        return cls(Block(numbers, block.codes, as_readonly_array(weights)), indices, pairs)


def deduplicate_if_repetitive(block: Block) -> UniqueRows | None:
    """Deduplicate `block` if a sample suggests that it has many duplicates; else return None.

    This is only an optimization: callers must give the same result in both cases.
    """
    if len(block) < _MIN_DEDUPLICATION_ROWS:
        return None
    # If each row occurs m times, a sample of 4√n rows holds about 8 (m - 1) equal pairs. So more
    # than 12 repeated rows suggest m > 2.5. The second test detects a few very frequent rows.
    sample = sample_uniformly(block, 4 * math.isqrt(len(block)))
    originals = UniqueRows.from_block(sample).duplicate_pairs[:, 0]
    is_repetitive = len(np.unique(originals)) > 12 or 3 * len(originals) > len(sample)
    return UniqueRows.from_block(block) if is_repetitive else None


def deduplicate_rows(block: Block) -> Block:
    """Return the distinct rows of positive weight in a canonical order, with summed weights.

    A search on the result does not depend on how the rows were ordered, scaled or shifted, nor on
    whether they were repeated or weighted.
    """
    numbers, weights = block.numbers, block.get_row_weights()
    # Irrational coefficients make it unlikely that different rows have the same projection.
    projections = np.einsum("ij,j->i", numbers, np.sqrt(np.arange(numbers.shape[1]) + np.pi))
    codes = block.codes.T.astype(np.min_scalar_type(block.codes.max(initial=0)))  # Sorts faster.
    order = np.lexsort([projections, *codes]) if len(codes) else np.argsort(projections)
    order = order[weights[order] > 0]
    duplicates = np.flatnonzero(np.diff(projections[order]) == 0) + 1
    for values in (block.codes, numbers):
        duplicates = duplicates[(values[order[duplicates]] == values[order[duplicates - 1]]).all(1)]
    run_starts = np.delete(np.arange(len(order)), duplicates)
    weights = np.add.reduceat(weights[order], run_starts)
    return Block.from_arrays(numbers[order[run_starts]], block.codes[order[run_starts]], weights)


def count_unique_rows(blocks: Blocks[Block], max_count: int) -> int:
    """Count the distinct rows of positive weight, stopping at `max_count`."""
    collect_keys = partial(_collect_row_keys, max_count)
    return len(blocks.reduce(collect_keys, partial(_merge_row_keys, max_count)))


def check_unique_row_count(blocks: Blocks[Block], k: int) -> None:
    """Raise `InputError` unless at least `k` distinct rows have positive weight."""
    if (row_count := count_unique_rows(blocks, k)) < k:
        rows = "1 distinct row" if row_count == 1 else f"{row_count} distinct rows"
        raise InputError(f"Cannot form {k} clusters from only {rows}. Request fewer clusters.")


def _collect_row_keys(max_count: int, block: Block) -> set[bytes]:
    """Return the bytes of up to `max_count` distinct rows. A short prefix usually has enough."""
    for rows in (block[: 4 * max_count], block):
        values = np.column_stack([rows.numbers + 0.0, rows.codes])[rows.get_row_weights() > 0]
        keys = set(values.view(f"V{values.shape[1] * values.itemsize}").ravel().tolist())
        if len(keys) >= max_count:
            break
    return set(islice(keys, max_count))


def _merge_row_keys(max_count: int, first: set[bytes], second: set[bytes]) -> set[bytes]:
    return set(islice(first | second, max_count))


def _find_first_occurrences(rows: FloatArray) -> IntArray | None:
    """Return the index of the first row equal to each row, or None if all rows are distinct."""
    bit_patterns = (rows + 0.0).view(np.int64)  # Adding zero converts -0.0 to 0.0.
    first_occurrences = np.empty(len(rows), np.intp)
    hash_table = np.full(2 << len(rows).bit_length(), -1, np.int32)
    duplicate_count = find_duplicate_rows(bit_patterns, hash_table, first_occurrences)
    return first_occurrences if duplicate_count else None
