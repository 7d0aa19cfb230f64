"""Distances between sparse rows, such as word counts, computed from their dot products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coterie.algorithms.distances.metrics import make_zero_norm_error
from coterie.array_types import FloatArray
from coterie.errors import InputError

_MAX_MAGNITUDE = 1e140


def should_stay_sparse(X: Any) -> bool:
    """Return whether `X` is a sparse matrix for which dot products are both faster and accurate.

    Its density must be under 5%. Its values must also be of similar magnitude: next to values as
    large as timestamps, a dot product would lose the others to rounding.
    """
    if not (hasattr(X, "tocsr") and X.ndim == 2 and 20 * X.nnz < X.shape[0] * X.shape[1]):
        return False
    magnitudes = np.abs(X.tocsr().data).astype(float)
    if not magnitudes.any():
        return True
    return not magnitudes.max() > 1e4 * np.quantile(magnitudes[magnitudes != 0], 0.1)


def prepare_sparse_rows(X: Any, metric: str) -> Any:
    """Validate sparse `X`, and return a float64 CSR copy. For "cosine", rows have length 1."""
    if X.dtype.kind not in "biuf":
        raise InputError(f"X has dtype {X.dtype}; expected real numbers.")
    if not (max_magnitude := np.abs(X.tocsr().data).max(initial=0)) < _MAX_MAGNITUDE:
        raise InputError(
            f"X has a value of magnitude {max_magnitude:.3g}; expected finite real numbers below "
            f"{_MAX_MAGNITUDE:g}. Replace or rescale such values."
        )
    rows = X.tocsr().astype(np.float64)
    if metric == "cosine":
        if not (norms := np.sqrt(_compute_squared_norms(rows))).all():
            raise make_zero_norm_error(int(norms.argmin()), metric)
        rows.data /= norms.repeat(np.diff(rows.indptr))
    return rows


def make_sparse_distance_function(rows: Any, metric: str) -> Callable[[slice], FloatArray]:
    """Return a function from a slice of `rows` to their dense distances to all `rows`.

    `rows` comes from `prepare_sparse_rows`. Squared distances are |x|² - 2 x·y + |y|².
    """
    squared_norms, scaled_transpose = _compute_squared_norms(rows), rows.T.tocsr() * -2

    def compute_distances(span: slice) -> FloatArray:
        costs = (rows[span] @ scaled_transpose).toarray()
        costs += squared_norms[span, None] + squared_norms
        np.fill_diagonal(costs[:, span], 0)
        return costs.clip(0) / 2 if metric == "cosine" else np.sqrt(costs.clip(0))

    return compute_distances


def _compute_squared_norms(rows: Any) -> FloatArray:
    return np.ravel(rows.multiply(rows).sum(1))
