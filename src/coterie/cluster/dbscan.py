"""The DBSCAN estimator, which selects a neighbor search for its input and metric."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import ClusterMixin
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS, pairwise_distances
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from coterie.algorithms.density.dbscan import CoreSamples, DBSCANResult, run_dbscan
from coterie.algorithms.density.dbscan_precomputed import (
    ChunkedDistanceMatrix,
    predict_precomputed,
    run_dbscan_precomputed,
)
from coterie.algorithms.density.eps_selection import choose_min_samples
from coterie.algorithms.distances.metrics import (
    SKLEARN_SPARSE_METRICS,
    SQUARED_METRICS,
    TREE_METRICS,
)
from coterie.algorithms.distances.tree_metrics import MetricEmbedding
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.threads import limit_threads
from coterie.cluster.base import Estimator
from coterie.errors import InputError
from coterie.validation.arrays import check_square_distances, check_underflow
from coterie.validation.parameters import (
    check_choice,
    check_count,
    check_non_negative,
    check_weights,
)

# These satisfy the triangle inequality, which scikit-learn's trees require.
_TRUE_METRICS = ("minkowski", "seuclidean", "mahalanobis", "canberra")
_MAX_SKLEARN_TREE_COLUMNS = 15  # With more columns, those trees prune too few pairs.


class _CoreIndex(NamedTuple):
    """The core samples, and `eps` as a `radius`, in the space of `embedding`."""

    embedding: MetricEmbedding
    core_samples: CoreSamples
    radius: float


class DBSCAN(ClusterMixin, Estimator):
    """Density-based clustering with noise, computed exactly in memory linear in the rows.

    From Ester, Kriegel, Sander and Xu, *A density-based algorithm for discovering clusters in
    large spatial databases with noise* (1996). The core samples and the noise equal scikit-learn's.
    A border row joins its nearest core sample, so the result does not depend on the row order. A
    fit that finds only noise, or only one cluster, warns.

    Parameters
    ----------
    eps : float, optional
        The radius of a neighborhood. By default, a value near the knee of
        `coterie.metrics.k_distances` that separates dense clusters without fragmenting thin ones.
    min_samples : int, optional
        The number of rows, or the total weight, within `eps` that makes a row a core sample,
        including the row itself. By default ``max(5, n_features + 1)``.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "cosine" and "haversine" (latitude and longitude in
        radians) use Coterie's k-d tree. "precomputed" takes a dense or sparse distance matrix.
        scikit-learn computes the distances for any other metric, and for sparse rows.
    metric_params : dict, optional
        Keyword arguments for a metric that scikit-learn computes.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        The neighbor search for a metric that scikit-learn computes. "auto" uses one of its trees
        where that is exact, and otherwise compares all pairs, as "brute" does. "brute" also
        applies to "cosine".
    leaf_size : int, default=30
        The leaf size of scikit-learn's trees.
    p : float, optional
        The power of the "minkowski" metric. By default 2.
    n_jobs : int, optional
        The maximum number of threads. By default, one per core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row, or -1 for noise. Clusters are numbered from 0 in the order
        of their first core samples.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The indices of the core samples.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features), or None
        The rows of `X` that are core samples, or None if `X` is a dense distance matrix.
    eps_ : float
        The radius that was used.
    min_samples_ : int
        The `min_samples` that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    Examples
    --------
    >>> from coterie.cluster import DBSCAN
    >>> X = [[0], [1], [2], [10], [11], [12], [50]]
    >>> model = DBSCAN(eps=1.5, min_samples=3).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    >>> model.core_sample_indices_.tolist()
    [1, 4]
    """

    components_: Any
    _core_index: _CoreIndex | None  # None unless the fit used Coterie's k-d tree.

    def __init__(
        self,
        eps: float | None = None,
        *,
        min_samples: int | None = None,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Find the core samples, the clusters and the noise.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features) or (n_samples, n_samples)
            The rows, or their distances if `metric` is "precomputed".
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from coterie.cluster import DBSCAN
        >>> model = DBSCAN(eps=1, min_samples=3).fit([[0], [5], [9]], sample_weight=[3, 1, 4])
        >>> model.labels_.tolist()
        [0, -1, 1]
        """
        eps = None if self.eps is None else check_non_negative("eps", self.eps)
        check_choice("algorithm", self.algorithm, ("auto", "kd_tree", "ball_tree", "brute"))
        check_count("leaf_size", self.leaf_size)
        self._metric, self._metric_params = self._resolve_metric()
        self._core_index = None
        with limit_threads(self.n_jobs):
            if self._metric == "precomputed":
                result = self._fit_precomputed(X, sample_weight, eps)
            elif issparse(X):
                rows = _check_sparse_matrix(X)
                self._record_columns(None, rows.shape[1], None)
                result = self._fit_pairwise(rows, check_weights(sample_weight, rows.shape[0]), eps)
            else:
                result = self._fit_dense(self._read_training_numbers(X, sample_weight), eps)
        self.labels_, self.core_sample_indices_ = result.labels, result.core_indices
        self.eps_, self.min_samples_ = result.eps, result.min_samples
        if message := result.warning_message:
            warnings.warn(message, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> IntArray:
        """Find the clusters, and return the cluster of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features) or (n_samples, n_samples)
            The rows, or their distances if `metric` is "precomputed".
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The attribute `labels_`, in which noise is -1.

        Examples
        --------
        >>> from coterie.cluster import DBSCAN
        >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [10], [11], [50]]).tolist()
        [0, 0, 1, 1, -1]
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> IntArray:
        """Assign each row to the cluster of its nearest core sample within `eps_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features) or (n_queries, n_samples)
            The rows, or their distances to the training rows if `metric` is "precomputed".

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The cluster of each row, or -1 if no core sample is within `eps_`.

        Examples
        --------
        >>> from coterie.cluster import DBSCAN
        >>> model = DBSCAN(eps=1.5, min_samples=2).fit([[0], [1], [10], [11]])
        >>> model.predict([[9], [5], [2]]).tolist()
        [1, -1, 0]
        """
        with limit_threads(self.n_jobs):
            if getattr(self, "_metric", None) == "precomputed":
                return self._predict_precomputed(X)
            if issparse(X):
                return self._predict_pairwise(_check_sparse_matrix(X))
            block = self._encode_input(X)
            if not self._core_index:
                return self._predict_pairwise(block.numbers)
            embedding, core_samples, radius = self._core_index
            return core_samples.predict(embedding.embed_rows(block), radius)[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_precomputed = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed
        tags.input_tags.sparse = is_precomputed or self.metric in SKLEARN_SPARSE_METRICS
        return tags

    def _resolve_metric(self) -> tuple[Any, dict[str, Any]]:
        """Return the metric and its keyword arguments, from `metric`, `metric_params` and `p`."""
        params = dict(self.metric_params or {})
        if self.metric == "mahalanobis" and "V" in params:  # scikit-learn's ball tree accepts "V".
            params["VI"] = np.linalg.inv(params.pop("V"))
        if self.metric != "minkowski":
            if self.p not in (None, 2):  # scikit-learn's users often pass p=2 with any metric.
                raise InputError(
                    f'p={self.p!r} applies only to metric="minkowski", not {self.metric!r}. '
                    "Omit p, or change metric."
                )
            return self.metric, params
        power = params.pop("p", 2 if self.p is None else self.p)
        if power in (1, 2) and not params:
            return f"l{power:.0f}", {}
        return self.metric, {**params, "p": power}

    def _resolve_min_samples(self, column_count: int) -> int:
        if self.min_samples is None:
            return choose_min_samples(column_count)
        return check_count("min_samples", self.min_samples)

    def _fit_dense(self, block: Block, eps: float | None) -> DBSCANResult:
        """Cluster `block` with Coterie's k-d tree if it supports the metric, or else pairwise."""
        # Unlike the k-d tree, scikit-learn's cosine distance accepts rows that are all zeros.
        is_brute_cosine = (self.algorithm, self._metric) == ("brute", "cosine")
        if self._metric not in TREE_METRICS or self._metric_params or is_brute_cosine:
            weights = block.weights if len(block.weights) else None
            return self._fit_pairwise(block.numbers, weights, eps)
        if self._metric in SQUARED_METRICS:
            check_underflow(block.numbers)
        embedding = MetricEmbedding(self._metric)
        min_samples = self._resolve_min_samples(self.n_features_in_)
        radius = None if eps is None else embedding.to_embedded_radius(eps)
        embedded = embedding.embed_rows(block)
        result = run_dbscan(embedded, **embedding.norm_options, eps=radius, min_samples=min_samples)

        core_indices = result.core_indices
        self.components_ = core_rows = block.numbers.take(core_indices, axis=0)
        if embedded is not block:
            core_rows = embedded.numbers.take(core_indices, axis=0)
        core_samples = CoreSamples(
            Block.from_arrays(core_rows), result.labels[core_indices], **embedding.norm_options
        )
        self._core_index = _CoreIndex(embedding, core_samples, result.eps)
        if eps is None:
            eps = float(embedding.to_metric_distances(np.array(result.eps)))
        return DBSCANResult(result.labels, core_indices, eps, min_samples)

    def _fit_pairwise(
        self, rows: Any, weights: FloatArray | None, eps: float | None
    ) -> DBSCANResult:
        """Cluster dense or sparse `rows` by the distances that scikit-learn computes."""
        min_samples = self._resolve_min_samples(self.n_features_in_)
        matrix = self._make_distance_matrix(rows, rows, eps)
        result = run_dbscan_precomputed(matrix, weights, eps, min_samples)
        self.components_ = rows[result.core_indices]
        return result

    def _predict_pairwise(self, rows: Any) -> IntArray:
        """Label dense or sparse `rows` by the distances that scikit-learn computes."""
        check_is_fitted(self)
        if not len(self.core_sample_indices_):
            return np.full(rows.shape[0], -1)
        matrix = self._make_distance_matrix(rows, self.components_, self.eps_)
        return predict_precomputed(matrix, self.labels_[self.core_sample_indices_], self.eps_)

    def _make_distance_matrix(
        self, queries: Any, references: Any, eps: float | None
    ) -> ChunkedDistanceMatrix:
        """Return the distances from `queries` to `references`. Any above `eps` may be omitted."""
        metric, params = self._metric, self._metric_params
        if (issparse(queries) or issparse(references)) and metric not in SKLEARN_SPARSE_METRICS:
            raise InputError(  # scikit-learn's estimator checks match "Sparse".
                f"Sparse X does not support metric={metric!r}. Convert X with `.toarray()`, or use "
                f"one of {', '.join(map(repr, SKLEARN_SPARSE_METRICS))}."
            )
        if eps is not None and (tree_class := self._select_sklearn_tree()):
            with _translate_sklearn_errors():
                tree = tree_class(references, self.leaf_size, metric, **params)
                return _make_radius_matrix(tree, queries, eps)
        if metric in PAIRWISE_BOOLEAN_FUNCTIONS:  # Otherwise every chunk warns of the conversion.
            queries, references = queries.astype(bool), references.astype(bool)

        def load_chunk(chunk: slice) -> FloatArray:
            with _translate_sklearn_errors():
                return pairwise_distances(queries[chunk], references, metric, **params)

        return ChunkedDistanceMatrix(queries.shape[0], references.shape[0], load_chunk)

    def _select_sklearn_tree(self) -> type | None:
        """Return `KDTree` or `BallTree` as `algorithm` and the metric allow, or None for brute."""
        metric, params = self._metric, self._metric_params
        lacks_variances = metric in ("seuclidean", "mahalanobis") and not params
        is_exact = metric in _TRUE_METRICS and params.get("p", 1) >= 1 and not lacks_variances
        if self.algorithm == "auto":
            uses_tree = is_exact and self.n_features_in_ <= _MAX_SKLEARN_TREE_COLUMNS
        else:
            uses_tree = self.algorithm != "brute" and (is_exact or callable(metric))
        if not uses_tree:
            return None
        supports_kd_tree = metric in KDTree.valid_metrics and "w" not in params
        return KDTree if supports_kd_tree and self.algorithm != "ball_tree" else BallTree

    def _fit_precomputed(self, X: Any, sample_weight: Any, eps: float | None) -> DBSCANResult:
        """Cluster by the dense or sparse distance matrix `X` (n, n)."""
        is_sparse = issparse(X)
        distances = _check_sparse_matrix(X) if is_sparse else self._read_training_numbers(X).numbers
        matrix = _wrap_precomputed_distances(distances)
        check_square_distances(distances.shape)
        if is_sparse:
            if eps is None:
                raise InputError(
                    "eps is None, but a sparse precomputed X holds too few distances to select it. "
                    "Set eps."
                )
            self._record_columns(None, matrix.row_count, None)
        weights = check_weights(sample_weight, matrix.row_count)
        min_samples = self._resolve_min_samples(column_count=0)
        result = run_dbscan_precomputed(matrix, weights, eps, min_samples)
        # Copying the core samples' rows of a dense matrix would take O(n²) memory.
        self.components_ = distances[result.core_indices] if is_sparse else None
        return result

    def _predict_precomputed(self, X: Any) -> IntArray:
        """Label rows by their dense or sparse distances `X` (m, n) to the training rows."""
        distances = _check_sparse_matrix(X) if issparse(X) else self._encode_input(X).numbers
        training_count, core_indices = self.n_features_in_, self.core_sample_indices_
        if distances.shape[1] != training_count:
            raise InputError(
                f"X has {distances.shape[1]} columns, but must hold the distances to all "
                f"{training_count} training rows."
            )
        core_labels = np.full(training_count, -1)
        core_labels[core_indices] = self.labels_[core_indices]
        labels = predict_precomputed(_wrap_precomputed_distances(distances), core_labels, self.eps_)
        # The sparse training matrix may omit the zero distance from each core sample to itself.
        is_training_matrix = (
            issparse(X)
            and issparse(self.components_)
            and len(labels) == training_count
            and not (distances[core_indices] != self.components_).nnz
        )
        if is_training_matrix:
            labels[core_indices] = core_labels[core_indices]
        return labels


@contextmanager
def _translate_sklearn_errors() -> Iterator[None]:
    """Re-raise a `TypeError` or `ValueError` as an `InputError` with the same message."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def _check_sparse_matrix(X: Any) -> Any:
    """Return the sparse `X` as a well-formed CSR matrix of finite float32 or float64 values."""
    with _translate_sklearn_errors():
        matrix = check_array(X.tocsr(), accept_sparse="csr", dtype=[np.float64, np.float32])
        matrix.check_format()
    return matrix


def _make_radius_matrix(tree: Any, queries: FloatArray, eps: float) -> ChunkedDistanceMatrix:
    """Return the sparse distances within `eps` from `queries` to a scikit-learn `tree`'s rows."""

    def load_chunk(chunk: slice) -> Any:
        indices, distances = tree.query_radius(queries[chunk], eps, return_distance=True)
        row_offsets = np.cumsum([0, *map(len, indices)])
        csr_arrays = np.concatenate(distances), np.concatenate(indices), row_offsets
        return csr_array(csr_arrays, (len(indices), len(tree.data)))

    # The largest neighborhood among at most 256 queries determines the chunk size.
    sample = queries[:: len(queries) // 256 + 1]
    max_neighbor_count = int(tree.query_radius(sample, eps, count_only=True).max())
    return ChunkedDistanceMatrix(len(queries), max(max_neighbor_count, 256), load_chunk)


def _wrap_precomputed_distances(distances: Any) -> ChunkedDistanceMatrix:
    """Return chunked access to dense or sparse `distances`, which must be non-negative."""
    if (minimum := (distances.data if issparse(distances) else distances).min(initial=0)) < 0:
        raise InputError(  # scikit-learn's estimator checks match "Negative values in data".
            f"Negative values in data: X contains {minimum:g}, but precomputed distances must be "
            "at least 0."
        )
    row_count = distances.shape[0]
    return ChunkedDistanceMatrix(row_count, distances.size // row_count, distances.__getitem__)
