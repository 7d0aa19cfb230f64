"""Centroid estimators for numeric data."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from coterie.algorithms.centroid.family import CentroidFamily, Centroids
from coterie.algorithms.centroid.initialization import select_kmeans_plus_plus
from coterie.algorithms.distances.metrics import make_zero_norm_error
from coterie.algorithms.duplicates import check_unique_row_count, deduplicate_rows
from coterie.algorithms.linalg import Whitening
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block, ColumnarBlock
from coterie.blocks.collection import split_block
from coterie.cluster.base import map_lazily_on_dask
from coterie.cluster.centroid_base import CentroidEstimator
from coterie.errors import InputError
from coterie.validation.arrays import (
    as_numbers,
    check_numbers,
    check_range,
    densify_if_sparse,
    get_column_names,
)
from coterie.validation.parameters import check_choice, check_count, check_weights, make_generator

_EUCLIDEAN_FAMILY = CentroidFamily("euclidean")
_MAX_DEDUPLICATED_WHITENING_ROWS = 1024


class _NumericCentroidEstimator(CentroidEstimator):
    """A centroid estimator whose input and `cluster_centers_` are numeric."""

    _supports_sparse = True

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        breaths: int | str = "auto",
        max_iter: int = 300,
        tol: float = 0.0,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.breaths = breaths
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> IntArray:
        """Fit the centers, and return the cluster of each row.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Finite numbers.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The attribute `labels_`.

        Examples
        --------
        >>> from coterie.cluster import KMeans
        >>> KMeans(2, init=[[0], [10]]).fit_predict([[0], [2], [10], [12]]).tolist()
        [0, 0, 1, 1]
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> FloatArray:
        """Fit the centers, and return the distance from each row to every center.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Finite numbers.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            The result of ``transform(X)``.

        Examples
        --------
        >>> from coterie.cluster import KMeans
        >>> KMeans(2, init=[[0], [10]]).fit_transform([[0], [2], [10]]).tolist()
        [[1.0, 10.0], [1.0, 8.0], [9.0, 0.0]]
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = self._supports_sparse
        return tags

    def _make_numeric_block(self, X: Any, sample_weight: Any) -> Block:
        numbers = check_numbers(densify_if_sparse(X) if self._supports_sparse else X)
        return self._wrap_arrays(numbers, check_weights(sample_weight, len(numbers)))

    def _wrap_arrays(self, numbers: FloatArray, weights: FloatArray | None) -> Block:
        """Return a block of `numbers` (n, p), without copying a large column-major array."""
        block_class = ColumnarBlock if ColumnarBlock.should_wrap(numbers) else Block
        return block_class.from_arrays(numbers, None, weights)

    def _fit_centers(self, family: CentroidFamily, block: Block) -> Self:
        """Fit `family`, and set `cluster_centers_` in the dtype of `block`."""
        centroids = self._fit_family(family, block, self.tol)
        self.cluster_centers_ = centroids.numbers.astype(block.numbers.dtype)
        return self

    def _encode_initial_centers(self, block: Block, k: int) -> Block:
        centers = self.init
        if callable(self.init):
            random_state = np.random.RandomState(make_generator(self.random_state).bit_generator)
            centers = self.init(block.numbers, k, random_state=random_state)
        try:
            return self._encode_input(centers)
        except InputError as error:
            raise InputError(
                f"init must hold centers with the columns of X. {error.template}"
            ) from None

    def _get_centroids(self) -> Centroids:
        """Read `cluster_centers_`, which callers may reorder to renumber the clusters."""
        centers = np.asarray(self.cluster_centers_, np.float64)
        if centers.shape[1:] != (self.n_features_in_,) or not np.isfinite(centers).all():
            raise InputError(
                f"cluster_centers_, of shape {centers.shape}, must be finite and have shape "
                f"(n_clusters, {self.n_features_in_}). Correct it, or refit."
            )
        return Centroids(centers, np.empty((len(centers), 0)))


class KMeans(_NumericCentroidEstimator):
    """K-means clustering, which minimizes the sum of squared distances to the centers.

    It runs Lloyd's (1982) algorithm with Hamerly's (2010) bounds, and Fritzke's (2020) breathing
    k-means as a local search.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, at most the number of distinct rows. By default 8, or the number of
        distinct rows if that is smaller.
    init : str, array-like of shape (n_clusters, n_features) or callable, default="k-means++"
        "k-means++", "random", "farthest", the initial centers, or a function
        ``init(X, n_clusters, random_state)`` that returns them.
    n_init : int or "auto", default="auto"
        The number of initializations; "auto" is 1. Explicit centers are run once.
    breaths : int or "auto", default="auto"
        The number of centers that the local search initially adds and removes. "auto" is
        ``max(5, n_clusters // 5)``, or 0 (no local search) with explicit centers or ``n_init=1``.
    max_iter : int, default=300
        The maximum number of iterations in one run. A fit that reaches it warns.
    tol : float, default=1e-4
        A run has converged when the squared shifts of its centers sum to at most `tol` times the
        mean column variance.
    verbose : int, default=0
        If nonzero, log the result to the "coterie" logger at level INFO.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization and the local search.
    metric : {"euclidean", "mahalanobis"}, default="euclidean"
        The Mahalanobis distance uses the covariance of all the training rows.
    copy_x : bool, default=True
        Accepted for compatibility with scikit-learn. `X` is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility with scikit-learn. Both give the same result.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The cluster means, in the units of `X`.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row. It is a lazy Dask array if `X` is a Dask collection.
    inertia_ : float
        The weighted sum of squared distances from the rows to their nearest centers.
    n_iter_ : int
        The number of iterations in the final run.
    converged_ : bool
        Whether that run converged within `max_iter` iterations.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    See Also
    --------
    KMedians : Less sensitive to outliers.
    KPrototypes : For data with categorical columns.

    Examples
    --------
    >>> from coterie.cluster import KMeans
    >>> X = [[1, 2], [1, 4], [10, 2], [10, 4]]
    >>> model = KMeans(2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.tolist())
    [[1.0, 3.0], [10.0, 3.0]]
    >>> model.inertia_
    4.0
    """

    _whitening: Whitening | None = None  # Set only if `metric` is "mahalanobis".
    _unmodified_centers: FloatArray  # A copy, to detect a caller's edit of `cluster_centers_`.

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        breaths: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        metric: str = "euclidean",
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.breaths = breaths
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.metric = metric
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the cluster means.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            Finite numbers. A sparse matrix is converted to a dense array.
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
        >>> from coterie.cluster import KMeans
        >>> KMeans(1).fit([[0], [4]], sample_weight=[3, 1]).cluster_centers_.tolist()
        [[1.0]]
        """
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_choice("metric", self.metric, ("euclidean", "mahalanobis"))
        block = self._read_training_numbers(X, sample_weight)
        self._whitening = None
        if self.metric == "euclidean":
            return self._fit_centers(_EUCLIDEAN_FAMILY, block)
        # Whitening a small table produces tied distances. Deduplication makes them round
        # identically whether a row is weighted or repeated.
        is_small = len(block) <= _MAX_DEDUPLICATED_WHITENING_ROWS
        self._whitening = Whitening.from_block(deduplicate_rows(block) if is_small else block)
        centroids = self._fit_family(_EUCLIDEAN_FAMILY, self._whitening.transform(block), self.tol)
        centers = self._whitening.inverse_transform(centroids.numbers)
        self.cluster_centers_ = centers.astype(block.numbers.dtype)
        self._unmodified_centers = self.cluster_centers_.copy()
        return self

    @map_lazily_on_dask(np.int32)
    def predict(self, X: Any) -> IntArray:
        """Assign each row to its nearest center.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Indices into `cluster_centers_`. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import KMeans
        >>> model = KMeans(2, init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> model.predict([[9], [3]]).tolist()
        [1, 0]
        """
        if self._whitening:
            return super().predict(X)
        # Validating the values takes as long as the assignment, which labels an invalid row -1.
        X = self._select_fitted_columns(X)
        block = self._wrap_arrays(as_numbers(densify_if_sparse(X)), None)
        self._check_column_count(block)
        labels = self._family.assign_labels(self._get_centroids(), block)
        if labels.min() < 0:
            check_range(block.numbers, get_column_names(X))
            raise InputError(
                f"The distances from row {labels.argmin()} of X to cluster_centers_ overflow. "
                "Rescale the centers, or refit."
            )
        return labels

    def _encode_input(self, X: Any, sample_weight: Any = None) -> Block:
        block = super()._encode_input(X, sample_weight)
        return self._whitening.transform(block) if self._whitening else block

    def _get_centroids(self) -> Centroids:
        centroids = super()._get_centroids()
        if not self._whitening:
            return centroids
        if np.array_equal(centroids.numbers, self._unmodified_centers):
            return self._fitted_centroids  # Whitening them again would add rounding error.
        whitened = self._whitening.transform(Block.from_arrays(centroids.numbers))
        return centroids._replace(numbers=whitened.numbers)

    def _convert_costs_to_distances(self, costs: FloatArray) -> FloatArray:
        return np.sqrt(costs, out=costs)


class KMedians(_NumericCentroidEstimator):
    """K-medians clustering, which minimizes the sum of Manhattan distances to the centers.

    The centers are column medians, so they are robust to outliers (Bradley, Mangasarian and Street,
    1997).

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, at most the number of distinct rows. By default 8, or the number of
        distinct rows if that is smaller.
    init : str, array-like of shape (n_clusters, n_features) or callable, default="k-means++"
        "k-means++", "random", "farthest", the initial centers, or a function
        ``init(X, n_clusters, random_state)`` that returns them.
    n_init : int or "auto", default="auto"
        The number of initializations; "auto" is 1. Explicit centers are run once.
    breaths : int or "auto", default="auto"
        The number of centers that the local search initially adds and removes. "auto" is
        ``max(5, n_clusters // 5)``, or 0 (no local search) with explicit centers or ``n_init=1``.
    max_iter : int, default=300
        The maximum number of iterations in one run. A fit that reaches it warns.
    tol : float, default=0.0
        A run has converged when the squared shifts of its centers sum to at most `tol` times the
        mean column variance.
    verbose : int, default=0
        If nonzero, log the result to the "coterie" logger at level INFO.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization and the local search.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The cluster medians.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row. It is a lazy Dask array if `X` is a Dask collection.
    inertia_ : float
        The weighted sum of Manhattan distances from the rows to their nearest centers.
    n_iter_ : int
        The number of iterations in the final run.
    converged_ : bool
        Whether that run converged within `max_iter` iterations.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    Examples
    --------
    >>> from coterie.cluster import KMedians
    >>> model = KMedians(2, random_state=0).fit([[0], [1], [5], [50], [51], [59]])
    >>> sorted(model.cluster_centers_.tolist())
    [[1.0], [51.0]]
    >>> model.inertia_
    14.0
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the cluster medians.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            Finite numbers. A sparse matrix is converted to a dense array.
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
        >>> from coterie.cluster import KMedians
        >>> KMedians(1).fit([[0], [1], [100]]).cluster_centers_.tolist()
        [[1.0]]
        """
        block = self._read_training_numbers(X, sample_weight)
        return self._fit_centers(CentroidFamily("manhattan"), block)

    def _wrap_arrays(self, numbers: FloatArray, weights: FloatArray | None) -> Block:
        # Always row-major, because the median update reads every row several times per iteration.
        return Block.from_arrays(numbers, None, weights)


class SphericalKMeans(_NumericCentroidEstimator):
    """Spherical k-means clustering, which minimizes the sum of cosine distances to the centers.

    Only the direction of a row matters, not its norm (Dhillon and Modha, 2001).

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, at most the number of distinct rows. By default 8, or the number of
        distinct rows if that is smaller.
    init : str, array-like of shape (n_clusters, n_features) or callable, default="k-means++"
        "k-means++", "random", "farthest", the initial centers, or a function
        ``init(X, n_clusters, random_state)`` that returns them.
    n_init : int or "auto", default="auto"
        The number of initializations; "auto" is 1. Explicit centers are run once.
    breaths : int or "auto", default="auto"
        The number of centers that the local search initially adds and removes. "auto" is
        ``max(5, n_clusters // 5)``, or 0 (no local search) with explicit centers or ``n_init=1``.
    max_iter : int, default=300
        The maximum number of iterations in one run. A fit that reaches it warns.
    tol : float, default=0.0
        A run has converged when the squared shifts of its centers sum to at most `tol` times the
        mean column variance.
    verbose : int, default=0
        If nonzero, log the result to the "coterie" logger at level INFO.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization and the local search.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The mean directions, with unit norm.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row. It is a lazy Dask array if `X` is a Dask collection.
    inertia_ : float
        The weighted sum of ``1 - cosine similarity`` between the rows and their nearest centers.
    n_iter_ : int
        The number of iterations in the final run.
    converged_ : bool
        Whether that run converged within `max_iter` iterations.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    Examples
    --------
    >>> from coterie.cluster import SphericalKMeans
    >>> X = [[3, 4], [30, 40], [1, 0], [9, 0]]
    >>> model = SphericalKMeans(2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.round(2).tolist())
    [[0.6, 0.8], [1.0, 0.0]]
    """

    # scikit-learn's `sparse` tag implies support for all-zero rows, which have no direction.
    _supports_sparse = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mean directions.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Finite numbers, with no row that is all zeros.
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
        >>> from coterie.cluster import SphericalKMeans
        >>> SphericalKMeans(1).fit([[5, 0], [0, 1]]).cluster_centers_.round(3).tolist()
        [[0.707, 0.707]]
        """
        block = self._read_training_numbers(X, sample_weight)
        return self._fit_centers(CentroidFamily("cosine"), block)

    def _wrap_arrays(self, numbers: FloatArray, weights: FloatArray | None) -> Block:
        if len(zero_rows := np.flatnonzero(~numbers.any(1))):
            raise make_zero_norm_error(int(zero_rows[0]), "cosine")
        return super()._wrap_arrays(numbers, weights)

    # The family's cost is the squared distance between unit vectors: twice the cosine distance.
    def _convert_cost_to_inertia(self, total_cost: float) -> float:
        return total_cost / 2

    def _convert_costs_to_distances(self, costs: FloatArray) -> FloatArray:
        return np.divide(costs, 2, out=costs)


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[FloatArray, IntArray]:
    """Select initial centers by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Finite numbers. A sparse matrix is converted to a dense array.
    n_clusters : int
        The number of centers, at most the number of distinct rows.
    sample_weight : array-like of shape (n_samples,), optional
        Non-negative row weights. A weight of 2 is equivalent to repeating the row.
    random_state : int, Generator or RandomState, optional
        Seeds the selection.
    n_local_trials : int, optional
        The number of candidates drawn for each center, of which the best is kept. By default
        ``2 + log(n_clusters)``.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The selected rows.
    indices : ndarray of shape (n_clusters,)
        Their indices in `X`.

    Examples
    --------
    >>> from coterie.cluster import kmeans_plusplus
    >>> centers, indices = kmeans_plusplus([[0], [0], [9], [9]], 2, random_state=0)
    >>> sorted(centers.tolist())
    [[0.0], [9.0]]
    """
    numbers, k = check_numbers(densify_if_sparse(X)), check_count("n_clusters", n_clusters)
    block = Block.from_arrays(numbers, None, check_weights(sample_weight, len(numbers)))
    trial_count = None if n_local_trials is None else check_count("n_local_trials", n_local_trials)
    check_unique_row_count(split_block(block), k)
    rng = make_generator(random_state)
    indices = select_kmeans_plus_plus(_EUCLIDEAN_FAMILY, block, k, rng, trial_count)
    return numbers[indices], indices
