"""Coresets: small weighted samples that still represent small clusters, by sensitivity sampling.

`build_coreset` measures sensitivity from the overall mean, in a few passes over any `Blocks`.
`draw_sensitivity_sample` measures it from many centers, and needs the rows in memory.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from coterie.algorithms.centroid.family import CentroidFamily, Centroids
from coterie.algorithms.centroid.lloyd import CentroidFit, StoppingCriteria, run_lloyd
from coterie.algorithms.sampling import sample_systematically
from coterie.blocks.block import Block
from coterie.blocks.collection import Blocks

_ROUND_COUNT = 5
# With more, a wide table would compile the Yinyang search, which is meant for a large k.
_CENTERS_PER_ROUND = 10


def build_coreset(
    family: CentroidFamily,
    blocks: Blocks[Block],
    numeric_count: int,
    sample_size: int,
    rng: np.random.Generator,
) -> Block:
    """Sample about `sample_size` rows, half by weight and half by their cost to the overall mean.

    A small, distant cluster that a uniform sample would miss is thus kept, with its total weight
    (Bachem, Lucic and Krause 2018, "Scalable k-means clustering via lightweight coresets").
    `numeric_count` is the number of numeric columns of `blocks`.
    """
    family = replace(family, uses_frequencies=True, shift_threshold=0.0)
    if family.distance == "manhattan":  # The mean takes one pass, and the median several.
        family = replace(family, distance="euclidean")
    origin = Centroids(np.zeros((1, numeric_count)), np.zeros((1, sum(family.level_counts))))
    mean_fit = run_lloyd(family, blocks, origin, StoppingCriteria(max_iterations=1, tolerance=0))
    sample_block = partial(_sample_block, family, mean_fit, sample_size, int(rng.integers(1 << 62)))
    return Block.concatenate_all(list(blocks.map(sample_block)))


def _sample_block(
    family: CentroidFamily, mean_fit: CentroidFit, sample_size: int, seed: int, block: Block
) -> Block:
    """Include each row independently, and divide its weight by its inclusion probability."""
    costs, weights = family.compute_costs(mean_fit.centroids, block)[:, 0], block.get_row_weights()
    sensitivities = 1 / mean_fit.sizes[0] + costs / np.float64(mean_fit.total_cost or 1)
    probabilities = sample_size / 2 * weights * sensitivities
    # A block does not know its index, so its contents select its random stream. The sum is
    # quantized, away from round values, so that rounding error does not change the stream.
    rng = np.random.default_rng([seed, int(16 * probabilities.sum() + 0.3)])
    indices = np.flatnonzero(rng.random(len(block)) < probabilities)
    weights = weights[indices] / np.minimum(probabilities[indices], 1)
    return Block.from_arrays(block.numbers[indices], block.codes[indices], weights)


def draw_sensitivity_sample(
    block: Block, family: CentroidFamily, size: int, rng: np.random.Generator
) -> Block:
    """Return at most `size` rows of the shuffled `block`, with inverse-probability weights.

    This is sensitivity sampling (Bachem, Lucic and Krause, 2017). Centers are drawn in rounds, in
    proportion to their cost under `family`. A row is more likely to be sampled if it is far from
    its nearest center, or if few rows share that center. The sample's mean weight is 1. A `block`
    of at most `size` rows is returned unchanged.
    """
    if len(block) <= size:
        return block
    weights = block.get_row_weights()
    costs, labels = np.full(len(block), np.inf), np.zeros(len(block), np.intp)
    for round_index in range(_ROUND_COUNT):
        scores = weights * costs if round_index else weights
        centers = block[sample_systematically(scores, _CENTERS_PER_ROUND, rng.random())]
        nearest = family.find_nearest(family.make_centroids(centers), block)
        first_label = round_index * _CENTERS_PER_ROUND
        labels = np.where(nearest.costs < costs, nearest.labels + first_label, labels)
        costs = np.minimum(costs, nearest.costs.clip(1e-12))
    cluster_weights = np.bincount(labels, weights)[labels]
    terms = np.array([weights, weights * costs, weights / cluster_weights])
    sensitivities = (terms / terms.sum(1, keepdims=True)).sum(0)
    draws = sample_systematically(sensitivities, size, rng.random())
    indices, draw_counts = np.unique(draws, return_counts=True)
    sample_weights = draw_counts * weights[indices] / sensitivities[indices]
    return Block.from_arrays(
        block.numbers[indices], block.codes[indices], sample_weights / sample_weights.mean()
    )
