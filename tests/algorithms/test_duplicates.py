import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.reference_centroids import make_mixed_rows

from coterie.algorithms.duplicates import UniqueRows, count_unique_rows, deduplicate_rows
from coterie.blocks.block import Block
from coterie.blocks.collection import split_block


def test_unique_rows_keep_order_sum_weights_and_pair_duplicates():
    block = Block.from_arrays(np.array([[5.0], [0.0], [5.0], [-0.0], [1.0]]), None, [1, 2, 3, 4, 5])
    unique = UniqueRows.from_block(block)
    assert unique.first_indices.tolist() == [0, 1, 4]
    assert unique.block.weights.tolist() == [4, 6, 5]
    assert unique.duplicate_pairs.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("seed", range(3))
def test_every_method_finds_same_row_count_as_numpy(seed):
    rng = np.random.default_rng(seed)
    block = Block.from_arrays(rng.integers(4, size=(200, 2)), rng.integers(-1, 3, size=(200, 2)))
    expected = len(np.unique(np.hstack([block.numbers, block.codes]), axis=0))
    assert len(UniqueRows.from_block(block).block) == expected
    assert len(deduplicate_rows(block)) == expected
    assert count_unique_rows(split_block(block, 30), 1000) == expected
    assert count_unique_rows(split_block(block, 30), 10) == 10


def test_deduplication_is_invariant_to_row_order_and_repetition():
    weighted = make_mixed_rows(50, 1, [3, 4, 5], weighted=True)
    indices = np.repeat(range(50), weighted.weights.astype(int))
    indices = np.random.default_rng(0).permutation(indices)
    repeated = Block.from_arrays(weighted.numbers[indices], weighted.codes[indices])
    actual, expected = deduplicate_rows(repeated), deduplicate_rows(weighted)
    for field in ("numbers", "codes", "weights"):
        assert_array_equal(getattr(actual, field), getattr(expected, field))
