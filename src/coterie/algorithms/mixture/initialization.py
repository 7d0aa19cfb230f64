"""The search for a mixture of k components: initialization and restarts."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from coterie.algorithms.centroid.family import CentroidFamily
from coterie.algorithms.centroid.lloyd import StoppingCriteria
from coterie.algorithms.centroid.search import (
    CentroidSearchOptions,
    draw_search_sample,
    fit_centroids,
)
from coterie.algorithms.duplicates import check_unique_row_count, deduplicate_rows
from coterie.algorithms.mixture.em import (
    DEFAULT_MAX_ITERATIONS,
    Mixture,
    MixtureFamily,
    MixtureFit,
    evaluate_mixture,
    fit_mixture,
)
from coterie.algorithms.mixture.variance_floors import MIN_VARIANCE_FLOOR
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.collection import Blocks, split_block

MixtureInit = Literal["auto", "kmeans", "k-means++", "random_from_data", "random"]

_RANKING_TOLERANCE = 1e-5  # A loose tolerance that is sufficient to rank initializations.
# At this fraction of its variance floor, a component has no density at the adjacent value.
_POINT_MASS_FLOOR_FACTOR = 1e-2


class MixtureSearchOptions(NamedTuple):
    """The options of `search_mixture`.

    Attributes
    ----------
    init : {"auto", "kmeans", "k-means++", "random_from_data", "random"}
        "auto" uses k-means for numeric columns. For categorical columns it uses "random", because
        k-means too often leaves two classes in one cluster. With both, each gets half the restarts.
    restart_count : int
        The number of initializations.
    max_iterations : int
        For each run of EM.
    """

    init: MixtureInit = "auto"
    restart_count: int = 1
    max_iterations: int = DEFAULT_MAX_ITERATIONS


def search_mixture(
    family: MixtureFamily,
    rows: Block | Blocks[Block],
    k: int,
    rng: np.random.Generator,
    options: MixtureSearchOptions = MixtureSearchOptions(),  # noqa: B008 (immutable)
    sample: Block | None = None,
) -> MixtureFit:
    """Rank initializations of `k` components on `sample`, then run EM from the best on all `rows`.

    `sample` is required if `rows` is `Blocks`. A `Block` is its own sample.
    """
    sample = rows if isinstance(rows, Block) else sample
    if sample is None:
        raise ValueError("`sample` is None, but it is required when `rows` is `Blocks`.")
    mixtures = initialize_mixtures(family, sample, k, rng, options)
    sample_blocks = split_block(sample, family.choose_block_size(k))
    if family.tolerance and (len(mixtures) > 1 or sample is not rows):
        coarse = replace(family, tolerance=max(family.tolerance, _RANKING_TOLERANCE))
        mixtures = [fit_mixture(coarse, sample_blocks, mixtures, options.max_iterations).mixture]
    blocks = sample_blocks if isinstance(rows, Block) else rows
    return fit_mixture(family, blocks, mixtures, options.max_iterations)


def refit_point_masses(
    family: MixtureFamily, blocks: Blocks[Block], sample: Block, fit: MixtureFit
) -> MixtureFit:
    """Remove the bias of the variance floors in columns that are constant within each component.

    Components as wide as the floors overlap, which biases their means toward each other. So mixing
    weights and means are fitted again with lower floors. The variances stay at the original floors.
    """
    narrow_columns = np.flatnonzero((fit.mixture.variances < 2 * family.variance_floors).all(0))
    if not (len(narrow_columns) and fit.converged):
        return fit
    rows = sample[sample.get_row_weights() > 0]
    labels, k = family.classify_rows(fit.mixture, rows)[0], len(fit.mixture.mixing_weights)
    floors = family.variance_floors.copy()
    for column in narrow_columns:
        values, minima = rows.numbers[:, column], np.full(k, np.inf)
        np.fmin.at(minima, labels, values)
        varies_overall = np.nanmax(values, initial=-np.inf) > minima.min()
        if varies_overall and not (values > minima[labels]).any():
            floors[column] *= _POINT_MASS_FLOOR_FACTOR
    if (floors == family.variance_floors).all():
        return fit
    mixture = fit_mixture(replace(family, variance_floors=floors), blocks, [fit.mixture]).mixture
    refit = evaluate_mixture(family, blocks, family.apply_variance_floors(mixture))
    return replace(refit, log_likelihood_history=fit.log_likelihood_history, converged=True)


def initialize_mixtures(
    family: MixtureFamily,
    sample: Block,
    k: int,
    rng: np.random.Generator,
    options: MixtureSearchOptions,
) -> list[Mixture]:
    """Return `options.restart_count` initial mixtures: first from k-means, then random ones."""
    kmeans_count = 0 if options.init == "random" else options.restart_count
    if options.init == "auto" and sample.codes.size:
        kmeans_count = (options.restart_count + 1) // 2 if sample.numbers.size else 0
    mixtures = []
    if kmeans_count:
        mixtures += _initialize_by_kmeans(family, sample, k, rng, options.init, kmeans_count)
    if random_count := options.restart_count - kmeans_count:
        check_unique_row_count(split_block(sample), k)
        pooled = family.initialize_from_labels(sample, np.zeros(len(sample), np.int32), 1)
        mixtures += [_perturb_component(family, pooled, k, rng) for _ in range(random_count)]
    return mixtures


def _initialize_by_kmeans(
    family: MixtureFamily,
    sample: Block,
    k: int,
    rng: np.random.Generator,
    init: MixtureInit,
    restart_count: int,
) -> list[Mixture]:
    """Return `restart_count` mixtures, each from a k-means partition of the standardized rows."""
    level_counts = np.maximum(family.level_counts, 1)
    mismatch_costs = np.full(len(level_counts), 2.0)
    kmeans = CentroidFamily("euclidean", level_counts, mismatch_costs, uses_frequencies=True)
    numbers = _standardize_numbers(sample, common_scale=family.covariance_type == "spherical")
    rows = Block.from_arrays(numbers, _impute_codes(sample.codes, rng), sample.weights)
    if init in ("auto", "kmeans"):
        # Only the first run has a local search, which would lead every restart to one optimum.
        short_run = CentroidSearchOptions(breathing_depth=0, stopping=StoppingCriteria(10))
        runs = [CentroidSearchOptions()] + [short_run] * (restart_count - 1)
    else:
        centroid_init = "random" if init == "random_from_data" else "k-means++"
        run = CentroidSearchOptions(centroid_init, breathing_depth=0, stopping=StoppingCriteria(1))
        runs = [run] * restart_count
    # EM corrects the approximation error of the coreset.
    coreset = deduplicate_rows(draw_search_sample(kmeans, rows, k, rng, runs[0].breathing_depth))
    search_rows = coreset if len(coreset) >= k else rows
    fits = [fit_centroids(kmeans, search_rows, k, rng, options) for options in runs]
    return [
        family.initialize_from_labels(sample, kmeans.assign_labels(fit.centroids, rows), k)
        for fit in fits
    ]


def _perturb_component(
    family: MixtureFamily, pooled: Mixture, k: int, rng: np.random.Generator
) -> Mixture:
    """Return `k` random perturbations of the single component of `pooled`.

    Random labels would instead give nearly identical components on a large table.
    """
    covariance, stds = pooled.covariances[0], np.sqrt(pooled.variances[0])
    means = pooled.means + stds * rng.normal(scale=0.5, size=(k, len(stds)))
    unnormalized = pooled.probabilities * rng.gamma(4, size=(k, pooled.probabilities.shape[1]))
    columns = np.repeat(np.arange(len(family.level_counts)), family.level_counts)
    probabilities = np.array([row / np.bincount(columns, row)[columns] for row in unnormalized])
    covariances = np.broadcast_to(covariance, (k, *covariance.shape))
    return Mixture(np.full(k, 1 / k), means, covariances, probabilities)


def _standardize_numbers(block: Block, *, common_scale: bool) -> FloatArray:
    """Return `block.numbers` with mean 0 and variance 1, and missing values set to 0.

    With `common_scale`, all columns are divided by one value, so that their mean variance is 1.
    """
    numbers, weights = block.numbers.astype(np.float64), block.get_row_weights()
    is_missing, observed_weights = np.isnan(numbers), weights.sum()
    if has_missing := is_missing.any():
        numbers[is_missing] = 0
        observed_weights = np.einsum("i,ij->j", weights, ~is_missing)
        observed_weights = np.maximum(observed_weights, MIN_VARIANCE_FLOOR)
    numbers -= np.einsum("i,ij->j", weights, numbers) / observed_weights
    if has_missing:
        numbers[is_missing] = 0
    variances = np.einsum("i,ij,ij->j", weights, numbers, numbers) / observed_weights
    stds = np.sqrt(variances.mean() if common_scale and len(variances) else variances)
    numbers /= np.where(stds > 0, stds, 1)
    return numbers


def _impute_codes(codes: IntArray, rng: np.random.Generator) -> IntArray:
    """Replace missing codes by random observed ones, so that missingness forms no cluster."""
    codes = codes.copy()
    for column in codes.T:
        is_missing = column < 0
        if is_missing.all():
            column[:] = 0
        elif is_missing.any():
            column[is_missing] = rng.choice(column[~is_missing], is_missing.sum())
    return codes
