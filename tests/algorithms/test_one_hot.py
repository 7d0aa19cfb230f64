import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.reference_centroids import make_mixed_rows
from support.shapes import compute_distances

from coterie.algorithms.one_hot import embed_mixed_rows, encode_one_hot


def test_unknown_level_sets_no_indicator():
    indicators = encode_one_hot(np.array([[1, 0], [-1, 2]]), np.array([2, 3]))
    assert indicators.tolist() == [[0, 1, 1, 0, 0], [0, 0, 0, 0, 1]]


@pytest.mark.parametrize(("numeric_count", "levels"), [(2, [3, 5]), (0, [4]), (3, [])])
def test_embedding_preserves_mixed_distances(numeric_count, levels):
    level_counts, mismatch_costs = np.array(levels, int), np.arange(len(levels)) + 0.5
    block = make_mixed_rows(40, numeric_count, level_counts)
    points = embed_mixed_rows(block.numbers, block.codes, level_counts, mismatch_costs)
    expected = compute_distances(block, block, mismatch_costs)
    np.testing.assert_allclose(cdist(points, points), expected)
