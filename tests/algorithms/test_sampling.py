import numpy as np
import pytest

from coterie.algorithms.centroid.coreset import draw_sensitivity_sample
from coterie.algorithms.centroid.family import CentroidFamily
from coterie.algorithms.sampling import sample_systematically, sample_uniformly
from coterie.blocks.block import Block


@pytest.mark.parametrize("offset", [0.01, 0.5, 0.99])
def test_systematic_draw_counts_are_within_one_of_expected(offset):
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 20], 200)
    counts = np.bincount(sample_systematically(weights, 500, offset), minlength=200)
    assert np.abs(counts - 500 * weights / weights.sum()).max() < 1
    assert not counts[weights == 0].any()


def test_uniform_sample_is_reproducible_and_without_replacement():
    block = Block.from_arrays(np.arange(100.0)[:, None])
    sample = sample_uniformly(block, 60)
    assert len(np.unique(sample.numbers)) == 60
    np.testing.assert_array_equal(sample.numbers, sample_uniformly(block, 60).numbers)


def test_sensitivity_sample_oversamples_small_cluster_and_preserves_its_weight():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(20_000, 2))
    numbers[::1000] += 100
    sample = draw_sensitivity_sample(Block.from_arrays(numbers), CentroidFamily(), 500, rng)
    is_distant = sample.numbers[:, 0] > 50
    assert len(sample) <= 500
    assert is_distant.sum() >= 5  # A uniform sample would have 0.5 such rows.
    assert np.average(is_distant, weights=sample.weights) == pytest.approx(0.001, rel=0.5)
