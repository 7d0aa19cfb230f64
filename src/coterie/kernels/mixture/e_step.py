"""The E-step of a mixture, fused with the sufficient statistics that the M-step needs.

Rows are processed in chunks of `_CHUNK_ROWS`, in column-major order, so that all intermediate
values stay in the CPU cache and no (n, k) matrix is allocated. Gaussian densities are vectorized
across rows, and categorical ones across components. `i` and `j` index numeric columns.
"""

from typing import NamedTuple

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.mixture.m_step import (
    FULL,
    TIED,
    ParameterLayout,
    compute_mixture_mean,
    factorize_cholesky,
    has_distant_means,
    split_parameters,
)
from coterie.kernels.simd.math import exp, log
from coterie.kernels.simd.tiles import VectorQuad, gather_tile
from coterie.kernels.simd.vector import (
    WIDTH,
    Vector,
    broadcast_scalar,
    get_subvector_width,
    load_vector,
    maximum,
    reduce_sum,
    select_lanes,
    store_vector,
)

# The last three entries of the sufficient statistics.
TOTAL_WEIGHT_INDEX, LOG_LIKELIHOOD_INDEX, ENTROPY_INDEX = -3, -2, -1

# These are NumPy integers because Numba compiles a callee again for each literal `int` argument.
_CHUNK_ROWS = np.intp(8 * WIDTH)
_TWO_VECTORS = np.intp(2 * WIDTH)
_PANEL_COLUMNS = 20  # This many columns of a chunk stay in the L1 cache while the rest are read.
_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)
_MIN_SCORE = -1e300  # Finite, so that the difference of two scores is never NaN.


class LogDensityTerms(NamedTuple):
    """The precomputed terms of a row's *scores*: its log joint density with each component."""

    constants: FloatArray  # (k,): log mixing weights, with the normalizers of covariance matrices
    means: FloatArray  # (k + 1, p): the component means, then the mean of the whole mixture
    # For full or tied covariances, their Cholesky factors. Otherwise (k, p, 2): for each column,
    # 1 / (2 variance) and the log normalizer log(2π variance) / 2.
    factors: FloatArray
    # (1 + levels, k rounded up to WIDTH). Row 0 is all zeros, for missing values.
    log_probabilities: FloatArray


@inline_kernel
def _allocate_aligned(row_count: int, column_count: int) -> FloatArray:
    """Return zeros aligned to a cache line: a load across two lines takes twice as long."""
    buffer = np.zeros(row_count * column_count + 8)
    start = -np.intp(buffer.ctypes.data) // 8 % 8
    return buffer[start : start + row_count * column_count].reshape((row_count, column_count))


@inline_kernel
def _load_quad(array: FloatArray, offset: int, stride: int) -> VectorQuad:
    """Load two consecutive vectors at `offset`, and two at `offset + stride`."""
    first, second = load_vector(array, offset), load_vector(array, offset + WIDTH)
    third, fourth = load_vector(array, offset + stride), load_vector(array, offset + stride + WIDTH)
    return first, second, third, fourth


@inline_kernel
def _precompute_terms(parameters: FloatArray, layout: ParameterLayout) -> LogDensityTerms:
    """Return the terms of the scores that depend on `parameters` but not on the rows."""
    covariance_type, k, p, level_count = layout
    mixing_weights, means, covariances, probabilities = split_parameters(parameters, layout)
    constants, all_means = np.empty(k), np.empty((k + 1, p))
    factors = np.empty((len(covariances), p, p if covariance_type <= TIED else 2))
    log_probabilities = _allocate_aligned(1 + level_count, -(-k // WIDTH) * WIDTH)
    zero_diagonal = np.zeros(p)
    for i in range(p):
        all_means[k, i] = compute_mixture_mean(mixing_weights, means, i)
    for component in range(k):
        matrix = 0 if covariance_type == TIED else component
        if covariance_type <= TIED and matrix == component:
            factorize_cholesky(covariances, component, zero_diagonal, factors)
        constants[component] = np.log(mixing_weights[component])
        for i in range(p):
            all_means[component, i] = means[component, i]
            if covariance_type <= TIED:
                constants[component] += np.log(factors[matrix, i, i]) - _LOG_SQRT_2PI
            else:
                factors[component, i, 0] = 0.5 / covariances[component, i, 0]
                factors[component, i, 1] = (
                    0.5 * np.log(covariances[component, i, 0]) + _LOG_SQRT_2PI
                )
        for level in range(level_count):
            log_probabilities[1 + level, component] = np.log(probabilities[component, level])
    return LogDensityTerms(constants, all_means, factors, log_probabilities)


@inline_kernel
def _add_log_density(
    scores: Vector, deviations: Vector, half_precision: float, normalizer: float
) -> Vector:
    """Return `scores` plus one column's Gaussian log density, where `deviations` is not NaN."""
    is_observed = deviations == deviations
    return select_lanes(
        is_observed, scores - (deviations * deviations * half_precision + normalizer), scores
    )


@inline_kernel
def _score_diagonal(chunk: FloatArray, terms: LogDensityTerms, scores: FloatArray) -> None:
    """Write the Gaussian `scores` (k, _CHUNK_ROWS) for diagonal or spherical covariances."""
    constants, means, factors, _ = terms
    for panel in range(0, max(len(chunk), 1), _PANEL_COLUMNS):
        for component in range(len(scores)):
            for row in range(0, _CHUNK_ROWS, 2 * WIDTH):
                target = component * _CHUNK_ROWS + row
                sum0 = sum1 = broadcast_scalar(constants[component], scores)
                if panel:
                    sum0, sum1 = load_vector(scores, target), load_vector(scores, target + WIDTH)
                for i in range(np.uintp(panel), np.uintp(min(panel + _PANEL_COLUMNS, len(chunk)))):
                    source, mean = np.intp(i) * _CHUNK_ROWS + row, means[component, i]
                    half_precision, normalizer = factors[component, i, 0], factors[component, i, 1]
                    deviations0 = load_vector(chunk, source) - mean
                    sum0 = _add_log_density(sum0, deviations0, half_precision, normalizer)
                    deviations1 = load_vector(chunk, source + WIDTH) - mean
                    sum1 = _add_log_density(sum1, deviations1, half_precision, normalizer)
                store_vector(scores, target, maximum(sum0, _MIN_SCORE))
                store_vector(scores, target + WIDTH, maximum(sum1, _MIN_SCORE))


@inline_kernel
def _score_correlated(
    chunk: FloatArray,
    terms: LogDensityTerms,
    covariance_type: int,
    whitened: FloatArray,
    scores: FloatArray,
) -> None:
    """Write the Gaussian `scores` for full or tied covariances. `whitened` is overwritten."""
    constants, means, factors, _ = terms
    k, p = len(constants), len(chunk)
    whitened_mean = np.empty(p)
    for component in range(k):
        if covariance_type == FULL or component == 0:
            center = means[component if covariance_type == FULL else k]
            _whiten_chunk(chunk, center, factors[component], whitened)
        if covariance_type == TIED:  # The rows are whitened only once, so whiten each mean too.
            for i in range(p):
                residual = means[component, i] - means[k, i]
                for j in range(i):
                    residual -= factors[0, i, j] * whitened_mean[j]
                whitened_mean[i] = residual * factors[0, i, i]
        for row in range(0, _CHUNK_ROWS, WIDTH):
            squared_distances = broadcast_scalar(0, chunk)
            for i in range(p):
                values = load_vector(whitened, i * _CHUNK_ROWS + row)
                deviations = values - (whitened_mean[i] if covariance_type == TIED else 0.0)
                squared_distances += deviations * deviations
            store_vector(
                scores,
                component * _CHUNK_ROWS + row,
                maximum(constants[component] - squared_distances * 0.5, _MIN_SCORE),
            )


@inline_kernel
def _center_chunk(chunk: FloatArray, center: FloatArray, deviations: FloatArray) -> None:
    """Write `chunk` (p, _CHUNK_ROWS) minus `center` (p,) to `deviations`."""
    for i in range(len(chunk)):
        for offset in range(i * _CHUNK_ROWS, (i + 1) * _CHUNK_ROWS, WIDTH):
            store_vector(deviations, offset, load_vector(chunk, offset) - center[i])


@inline_kernel
def _whiten_chunk(
    chunk: FloatArray, center: FloatArray, factor: FloatArray, whitened: FloatArray
) -> None:
    """Write to `whitened` the solution of `factor @ whitened = chunk - center`.

    This is forward substitution, with reciprocal pivots on the diagonal of `factor`. Four
    accumulators hide the latency. With few registers `stride` is 0, which leaves two.
    """
    p, stride = len(chunk), _TWO_VECTORS * (get_subvector_width(whitened) == WIDTH)
    _center_chunk(chunk, center, whitened)
    for panel in range(0, p, _PANEL_COLUMNS):
        for i in range(panel, p):
            inverse_pivot = factor[i, i] if i < panel + _PANEL_COLUMNS else 1.0
            for row in range(0, _CHUNK_ROWS, _TWO_VECTORS + stride):
                offset = i * _CHUNK_ROWS + row
                sum0, sum1, sum2, sum3 = _load_quad(whitened, offset, stride)
                for j in range(panel, min(i, panel + _PANEL_COLUMNS)):
                    z0, z1, z2, z3 = _load_quad(whitened, j * _CHUNK_ROWS + row, stride)
                    coefficient = factor[i, np.uintp(j)]
                    sum0, sum1 = sum0 - z0 * coefficient, sum1 - z1 * coefficient
                    sum2, sum3 = sum2 - z2 * coefficient, sum3 - z3 * coefficient
                store_vector(whitened, offset, sum0 * inverse_pivot)
                store_vector(whitened, offset + WIDTH, sum1 * inverse_pivot)
                if stride:
                    store_vector(whitened, offset + stride, sum2 * inverse_pivot)
                    store_vector(whitened, offset + stride + WIDTH, sum3 * inverse_pivot)


@inline_kernel
def _add_categorical_scores(
    code_offsets: IntArray,
    log_probabilities: FloatArray,
    transposed: FloatArray,
    scores: FloatArray,
) -> None:
    """Add the log probabilities of each row's levels to `scores`. `transposed` is overwritten."""
    padded_k = log_probabilities.shape[1]
    for start in range(0, padded_k, WIDTH):
        for row in range(_CHUNK_ROWS):
            sums = broadcast_scalar(0, log_probabilities)
            for column in range(code_offsets.shape[1]):
                sums += load_vector(log_probabilities, code_offsets[row, column] + start)
            store_vector(transposed, row * padded_k + start, sums)
    for component in range(len(scores)):
        for row in range(_CHUNK_ROWS):
            scores[component, row] += transposed[row, component]


@inline_kernel
def _apply_softmax(scores: FloatArray, weights: FloatArray, log_likelihoods: FloatArray) -> float:
    """Overwrite `scores` with responsibilities times `weights`, and write `log_likelihoods`.

    Returns the weighted sum of the entropies of the rows' responsibilities.
    """
    entropy = broadcast_scalar(0, scores)
    for row in range(0, _CHUNK_ROWS, WIDTH):
        max_score = load_vector(scores, row)
        for component in range(1, len(scores)):
            max_score = maximum(max_score, load_vector(scores, component * _CHUNK_ROWS + row))
        normalizer = log_odds_moment = broadcast_scalar(0, scores)
        for component in range(len(scores)):
            log_odds = load_vector(scores, component * _CHUNK_ROWS + row) - max_score
            odds = exp(log_odds)
            store_vector(scores, component * _CHUNK_ROWS + row, odds)
            normalizer += odds
            log_odds_moment += odds * log_odds
        scale = load_vector(weights, row) / normalizer
        for component in range(len(scores)):
            offset = component * _CHUNK_ROWS + row
            store_vector(scores, offset, load_vector(scores, offset) * scale)
        log_normalizer = log(normalizer)
        store_vector(log_likelihoods, row, max_score + log_normalizer)
        entropy += load_vector(weights, row) * log_normalizer - scale * log_odds_moment
    return reduce_sum(entropy)


@inline_kernel
def _accumulate_scatter(
    chunk: FloatArray,
    center: FloatArray,
    weights: FloatArray,
    deviations: FloatArray,
    scatter: FloatArray,
) -> None:
    """Add the weighted scatter about `center` to the lower triangle of `scatter` (p, p).

    `deviations` is overwritten.
    """
    p = len(chunk)
    _center_chunk(chunk, center, deviations)
    for panel in range(0, p, _PANEL_COLUMNS):
        for i in range(panel, p):
            # The weighted deviations x of column i stay in registers; y are those of column j.
            x0, x1, x2, x3 = _multiply_quads(deviations, i * _CHUNK_ROWS, weights, 0)
            x4, x5, x6, x7 = _multiply_quads(
                deviations, i * _CHUNK_ROWS + 4 * WIDTH, weights, 4 * WIDTH
            )
            for j in range(panel, min(i + 1, panel + _PANEL_COLUMNS)):
                y0, y1, y2, y3 = _load_quad(deviations, j * _CHUNK_ROWS, _TWO_VECTORS)
                y4, y5, y6, y7 = _load_quad(deviations, j * _CHUNK_ROWS + 4 * WIDTH, _TWO_VECTORS)
                first_half = x0 * y0 + x1 * y1 + x2 * y2 + x3 * y3
                second_half = x4 * y4 + x5 * y5 + x6 * y6 + x7 * y7
                sums = first_half + second_half
                scatter[i, np.uintp(j)] += reduce_sum(sums)


@inline_kernel
def _multiply_quads(
    left: FloatArray, left_offset: int, right: FloatArray, right_offset: int
) -> VectorQuad:
    """Return the elementwise products of four consecutive vectors of `left` and of `right`."""
    x0, x1, x2, x3 = _load_quad(left, left_offset, _TWO_VECTORS)
    y0, y1, y2, y3 = _load_quad(right, right_offset, _TWO_VECTORS)
    return x0 * y0, x1 * y1, x2 * y2, x3 * y3


@inline_kernel
def _sum_deviations(chunk: FloatArray, column: int, center: float, weights: FloatArray) -> float:
    """Return the weighted sum of `chunk[column] - center`."""
    sums = broadcast_scalar(0, chunk)
    for row in range(0, _CHUNK_ROWS, WIDTH):
        weight = load_vector(weights, row)
        sums += weight * (load_vector(chunk, column * _CHUNK_ROWS + row) - center)
    return reduce_sum(sums)


@inline_kernel
def _sum_moments(
    chunk: FloatArray, column: int, center: float, weights: FloatArray
) -> tuple[float, float, float]:
    """Return the weighted moments 0, 1 and 2 of `chunk[column]` about `center`, skipping NaN."""
    weight_sum = deviation_sum = square_sum = broadcast_scalar(0, chunk)
    for row in range(0, _CHUNK_ROWS, WIDTH):
        deviations = load_vector(chunk, column * _CHUNK_ROWS + row) - center
        weight = select_lanes(deviations == deviations, load_vector(weights, row), 0.0)
        deviations = select_lanes(deviations == deviations, deviations, 0.0)
        weight_sum += weight
        deviation_sum += weight * deviations
        square_sum += weight * deviations * deviations
    return reduce_sum(weight_sum), reduce_sum(deviation_sum), reduce_sum(square_sum)


@inline_kernel
def _accumulate_level_weights(
    code_offsets: IntArray,
    responsibilities: FloatArray,
    transposed: FloatArray,
    level_weights: FloatArray,
) -> None:
    """Add each row's `responsibilities` to its levels' `level_weights`. Overwrites `transposed`."""
    padded_k = level_weights.shape[1]
    for component in range(len(responsibilities)):
        for row in range(_CHUNK_ROWS):
            transposed[row, component] = responsibilities[component, row]
    for start in range(0, padded_k, WIDTH):
        for row in range(_CHUNK_ROWS):
            responsibility = load_vector(transposed, row * padded_k + start)
            for column in range(code_offsets.shape[1]):
                offset = code_offsets[row, column] + start
                store_vector(
                    level_weights, offset, load_vector(level_weights, offset) + responsibility
                )


@kernel
def run_e_step(
    rows: tuple[FloatArray, IntArray, FloatArray, IntArray],
    parameters: FloatArray,
    layout: ParameterLayout,
    level_offsets: IntArray,
    out: tuple[FloatArray, IntArray, FloatArray],
) -> FloatArray:
    """Return the sufficient statistics of `rows` under a mixture, or write each row's posterior.

    Parameters
    ----------
    rows : numbers (n, p), codes (n, q), weights (n,), labels (n,)
        The last two may be empty. Labels, if present, replace the responsibilities.
    parameters, layout
        The mixture's parameter vector and its dimensions; see `split_parameters`.
    level_offsets : (q + 1,)
        The index of each categorical column's first level.
    out : log-likelihoods (n,), most probable components (n,), responsibilities (n, k)
        Unless these have no rows, they are written and no moments are accumulated. The last may
        have no columns.

    Returns
    -------
    statistics
        The input of `run_m_step`: the weighted sums in the layout of `parameters`, about its means;
        then the weight of the non-missing values (k, p); then the total weight, log-likelihood and
        entropy.
    """
    numbers, codes, weights, labels = rows
    out_log_likelihoods, out_labels, out_responsibilities = out
    covariance_type, k, p, level_count = layout
    terms = _precompute_terms(parameters, layout)
    means, log_probabilities = terms.means, terms.log_probabilities
    is_scatter_per_component = covariance_type == FULL or (
        covariance_type == TIED and has_distant_means(parameters, layout)
    )
    statistics = np.zeros(len(parameters) + k * p + 3)
    component_weights, sums, scatter, level_sums = split_parameters(statistics, layout)
    observed_weights = statistics[len(parameters) :]
    chunk, buffer = _allocate_aligned(p, _CHUNK_ROWS), _allocate_aligned(p, _CHUNK_ROWS)
    scores = _allocate_aligned(k, _CHUNK_ROWS)
    chunk_weights, log_likelihoods = np.empty(_CHUNK_ROWS), np.empty(_CHUNK_ROWS)
    tile_rows = np.empty(WIDTH, np.intp)
    transposed = _allocate_aligned(_CHUNK_ROWS, log_probabilities.shape[1])
    level_weights = _allocate_aligned(1 + level_count, log_probabilities.shape[1])
    # The element offset of each code's level in `log_probabilities` and in `level_weights`.
    code_offsets = np.zeros((_CHUNK_ROWS, codes.shape[1]), np.intp)
    for start in range(0, len(numbers), _CHUNK_ROWS):
        # Load the chunk. Padding rows repeat the last row, with zero weight.
        size = min(_CHUNK_ROWS, len(numbers) - start)
        for row in range(_CHUNK_ROWS):
            chunk_weights[row] = (
                0.0 if row >= size else weights[start + row] if len(weights) else 1.0
            )
        for offset in range(0, _CHUNK_ROWS, WIDTH):
            for lane in range(WIDTH):
                tile_rows[lane] = start + min(offset + lane, size - 1)
            gather_tile(numbers, tile_rows, chunk, offset)
        for row in range(size):
            for column in range(codes.shape[1]):
                code = codes[start + row, column]
                level_row = (1 + level_offsets[column] + code) * (code >= 0)
                code_offsets[row, column] = level_row * log_probabilities.shape[1]

        # Fill `scores` with the weighted responsibilities.
        if len(labels):
            for row in range(_CHUNK_ROWS):
                label = labels[start + row] if row < size else -1
                chunk_weights[row] *= 0 <= label < k
                for component in range(k):
                    scores[component, row] = chunk_weights[row] * (label == component)
        else:
            if covariance_type <= TIED:
                _score_correlated(chunk, terms, covariance_type, buffer, scores)
            else:
                _score_diagonal(chunk, terms, scores)
            if level_count:
                _add_categorical_scores(code_offsets, log_probabilities, transposed, scores)
            statistics[ENTROPY_INDEX] += _apply_softmax(scores, chunk_weights, log_likelihoods)
            for offset in range(0, _CHUNK_ROWS, WIDTH):
                statistics[LOG_LIKELIHOOD_INDEX] += reduce_sum(
                    load_vector(chunk_weights, offset) * load_vector(log_likelihoods, offset)
                )
                statistics[TOTAL_WEIGHT_INDEX] += reduce_sum(load_vector(chunk_weights, offset))
        if len(out_log_likelihoods):
            for row in range(size):
                best_component, max_score = 0, 0.0
                for component in range(k):
                    best_component = (
                        component if scores[component, row] > max_score else best_component
                    )
                    max_score = max(max_score, scores[component, row])
                out_log_likelihoods[start + row] = log_likelihoods[row]
                out_labels[start + row] = best_component
                for component in range(out_responsibilities.shape[1]):
                    out_responsibilities[start + row, component] = scores[component, row]
            continue

        # Accumulate the moments.
        for i in range(p):
            for component in range(k):
                if covariance_type <= TIED:
                    sums[component, i] += _sum_deviations(
                        chunk, i, means[component, i], scores[component]
                    )
                else:
                    weight_sum, deviation_sum, square_sum = _sum_moments(
                        chunk, i, means[component, i], scores[component]
                    )
                    observed_weights[component * p + i] += weight_sum
                    sums[component, i] += deviation_sum
                    scatter[component, i, 0] += square_sum
        for component in range(k):
            row_weights, lane_sums = scores[component], broadcast_scalar(0, chunk)
            for offset in range(0, _CHUNK_ROWS, WIDTH):
                lane_sums += load_vector(row_weights, offset)
            component_weights[component] += reduce_sum(lane_sums)
            if is_scatter_per_component or (covariance_type == TIED and component == 0):
                center, row_weights = (
                    (means[component], row_weights)
                    if is_scatter_per_component
                    else (means[k], chunk_weights)
                )
                matrix = scatter[component if covariance_type == FULL else 0]
                _accumulate_scatter(chunk, center, row_weights, buffer, matrix)
        if level_count:
            _accumulate_level_weights(code_offsets, scores, transposed, level_weights)
    for component in range(k):
        for level in range(level_count):
            level_sums[component, level] = level_weights[1 + level, component]
    return statistics
