"""A mixture's parameter vector, and its updates: the M-step, constraints and extrapolation.

The vector concatenates the mixing weights (k,), the means (k, p), the covariances and the level
probabilities (k, levels). Covariances are (k, p, p) if full, (1, p, p) if tied, and else (k, p, 1).
The sufficient statistics start with the corresponding sums, in the same layout. `i` and `j` index
numeric columns.
"""

import numpy as np

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.simd.vector import WIDTH, broadcast_scalar, load_vector, reduce_sum

FULL, TIED, DIAG, SPHERICAL = range(4)  # Covariance types. Those up to TIED are matrices.
MIN_PROBABILITY = 1e-12  # EM can never increase a mixing weight or probability that has reached 0.
# The minimum fraction of a column's variance that the other columns leave unexplained.
MIN_RESIDUAL_VARIANCE_RATIO = 1e-9

ParameterLayout = tuple[int, int, int, int]  # Covariance type, k, p, total level count.


@inline_kernel
def split_parameters(
    parameters: FloatArray, layout: ParameterLayout
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return views of the mixing weights, means, covariances and level probabilities."""
    covariance_type, k, p, level_count = layout
    matrix_count = 1 if covariance_type == TIED else k
    matrix_width = p if covariance_type <= TIED else 1
    means_stop = k + k * p
    covariances_stop = means_stop + matrix_count * p * matrix_width
    return (
        parameters[:k],
        parameters[k:means_stop].reshape((k, p)),
        parameters[means_stop:covariances_stop].reshape((matrix_count, p, matrix_width)),
        parameters[covariances_stop : covariances_stop + k * level_count].reshape((k, level_count)),
    )


@inline_kernel
def compute_mixture_mean(mixing_weights: FloatArray, means: FloatArray, column: int) -> float:
    """Return the mean of `column` over the whole mixture: the center of a tied scatter matrix."""
    mean = 0.0
    for component in range(len(mixing_weights)):
        mean += mixing_weights[component] * means[component, column]
    return mean


@inline_kernel
def has_distant_means(parameters: FloatArray, layout: ParameterLayout) -> bool:
    """Return whether a tied mixture has a mean over 1,000 standard deviations from the first.

    The scatter must then be summed about each component's mean. Summing it about the mixture's
    mean is k times faster, but would suffer catastrophic cancellation.
    """
    _, k, p, _ = layout
    _, means, covariances, _ = split_parameters(parameters, layout)
    for component in range(k):
        for i in range(p):
            difference = means[component, i] - means[0, i]
            if difference * difference > 1e6 * covariances[0, i, i]:
                return True
    return False


@inline_kernel
def factorize_cholesky(
    matrices: FloatArray, index: int, diagonal: FloatArray, factors: FloatArray
) -> bool:
    """Write the Cholesky factor of `matrices[index] - np.diag(diagonal)` to `factors[index]`.

    The factor is lower triangular, with the reciprocal of each pivot on its diagonal. Returns
    whether the matrix is positive definite.
    """
    is_definite, p = True, len(diagonal)
    for i in range(p):
        for j in range(i + 1):
            residual, vectorized_count = matrices[index, i, j], j - j % WIDTH
            if vectorized_count:
                sums = broadcast_scalar(0, factors)
                row_i, row_j = (index * p + i) * p, (index * p + j) * p
                for start in range(0, vectorized_count, WIDTH):
                    values = load_vector(factors, row_i + start)
                    sums += values * load_vector(factors, row_j + start)
                residual -= reduce_sum(sums)
            for column in range(vectorized_count, j):
                residual -= factors[index, i, column] * factors[index, j, column]
            if j < i:
                factors[index, i, j] = residual * factors[index, j, j]
            else:
                residual -= diagonal[i]
                is_definite &= residual > 0
                factors[index, i, i] = 1 / np.sqrt(residual)
    return is_definite


@kernel
def run_m_step(
    statistics: FloatArray,
    old_parameters: FloatArray,
    layout: ParameterLayout,
    ridge: float,
    new_parameters: FloatArray,
) -> None:
    """Write the unconstrained M-step to `new_parameters`, a copy of `old_parameters`.

    `statistics` is the result of `run_e_step` under `old_parameters`. `ridge` is added to each
    variance. A mean or variance with negligible weight keeps its old value.
    """
    covariance_type, k, p, level_count = layout
    component_weights, sums, scatter, level_sums = split_parameters(statistics, layout)
    old_mixing_weights, old_means, _, _ = split_parameters(old_parameters, layout)
    mixing_weights, means, covariances, probabilities = split_parameters(new_parameters, layout)
    observed_weights = statistics[len(old_parameters) :]
    total_weight = 0.0
    for component in range(k):
        total_weight += component_weights[component]
    for component in range(k):
        mixing_weights[component] = component_weights[component] / total_weight
        for level in range(level_count):
            probabilities[component, level] = level_sums[component, level] / total_weight
        pooled_squares = pooled_weight = 0.0
        for i in range(p):
            weight = (
                component_weights[component]
                if covariance_type <= TIED
                else observed_weights[component * p + i]
            )
            if weight <= MIN_PROBABILITY * total_weight:
                continue
            shift = sums[component, i] / weight
            means[component, i] += shift
            if covariance_type == FULL:
                for j in range(i + 1):
                    products = scatter[component, i, j] - shift * sums[component, j]
                    covariance = products / weight + ridge * (i == j)
                    covariances[component, i, j] = covariances[component, j, i] = covariance
            elif covariance_type != TIED:
                squares = scatter[component, i, 0] - shift * sums[component, i]
                covariances[component, i, 0] = squares / weight + ridge
                pooled_squares += squares
                pooled_weight += weight
        if covariance_type == SPHERICAL and pooled_weight:
            for i in range(p):
                covariances[component, i, 0] = pooled_squares / pooled_weight + ridge
    if covariance_type == TIED:
        # The shift of each new mean from the center about which its scatter was summed.
        shifts, is_distant = np.empty((k, p)), has_distant_means(old_parameters, layout)
        for i in range(p):
            mixture_mean = compute_mixture_mean(old_mixing_weights, old_means, i)
            for component in range(k):
                center = old_means[component, i] if is_distant else mixture_mean
                shifts[component, i] = means[component, i] - center
            for j in range(i + 1):
                covariance = scatter[0, i, j] / total_weight + ridge * (i == j)
                for component in range(k):
                    covariance -= (
                        mixing_weights[component] * shifts[component, i] * shifts[component, j]
                    )
                covariances[0, i, j] = covariances[0, j, i] = covariance


@kernel
def constrain_parameters(
    parameters: FloatArray,
    layout: ParameterLayout,
    level_offsets: IntArray,
    variance_floors: FloatArray,
) -> bool:
    """Normalize the probabilities in `parameters`, and raise its variances to `variance_floors`.

    Covariance matrices are only checked: the result is False if one is below the floors in some
    direction, and the caller must correct it. `level_offsets` (q + 1,) holds the index of each
    categorical column's first level.
    """
    covariance_type, k, p, level_count = layout
    _, _, covariances, _ = split_parameters(parameters, layout)
    _normalize_probabilities(parameters, 0, k)
    factors, min_variances = np.empty(covariances.shape), np.empty(p)
    is_above_floors = True
    for component in range(k):
        start = len(parameters) - (k - component) * level_count
        for column in range(len(level_offsets) - 1):
            _normalize_probabilities(
                parameters, start + level_offsets[column], start + level_offsets[column + 1]
            )
        if covariance_type > TIED:
            for i in range(p):
                covariances[component, i, 0] = max(covariances[component, i, 0], variance_floors[i])
        elif is_above_floors and (covariance_type == FULL or component == 0):
            for i in range(p):
                min_variances[i] = max(
                    variance_floors[i],
                    MIN_RESIDUAL_VARIANCE_RATIO * abs(covariances[component, i, i]),
                )
            is_above_floors = factorize_cholesky(covariances, component, min_variances, factors)
    return is_above_floors


@inline_kernel
def _normalize_probabilities(values: FloatArray, start: int, stop: int) -> None:
    """Scale `values[start:stop]` in place to sum to 1, then raise each to `MIN_PROBABILITY`."""
    total = 0.0
    for index in range(start, stop):
        total += values[index]
    for index in range(start, stop):
        values[index] = (
            max(values[index] / total, MIN_PROBABILITY) if total > 0 else 1 / (stop - start)
        )


@kernel
def extrapolate_parameters(
    previous: FloatArray,
    origin: FloatArray,
    current: FloatArray,
    layout: ParameterLayout,
    momentum: float,
    out: FloatArray,
) -> None:
    """Write `current + (current - origin) / 2 + momentum * (current - previous)` to `out`.

    `current` is the result of an EM step from `origin`, and `previous` is the result of the step
    before. No mixing weight or probability falls below a tenth of its value in `current`.
    """
    _, k, _, level_count = layout
    for index in range(len(out)):
        overrelaxed = current[index] + (current[index] - origin[index]) / 2
        out[index] = overrelaxed + momentum * (current[index] - previous[index])
        if index < k or index >= len(out) - k * level_count:
            out[index] = max(out[index], 0.1 * current[index])
