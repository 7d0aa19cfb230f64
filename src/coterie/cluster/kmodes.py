"""Centroid estimators for categorical and mixed data."""

import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from coterie.algorithms.centroid.family import CentroidFamily
from coterie.algorithms.centroid.moments import compute_default_gamma
from coterie.array_types import IntArray
from coterie.blocks.block import Block
from coterie.blocks.masked import fill_masked
from coterie.blocks.threads import limit_threads
from coterie.cluster.centroid_base import CentroidEstimator
from coterie.errors import InputError
from coterie.validation.encoding import Categorical, TableEncoding
from coterie.validation.parameters import check_non_negative


class _CategoricalCentroidEstimator(CentroidEstimator):
    """A centroid estimator whose centers hold modes in the categorical columns."""

    _encoding: TableEncoding
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def _numeric_first_order(self) -> tuple[int, ...]:
        """The column order of `cluster_centroids_`, which is that of the kmodes package."""
        return self._encoding.numeric_indices + self._encoding.categorical_indices

    def _agrees_with_encoding(self, categorical: Categorical) -> bool:
        """Return whether `categorical` is None or selects the fitted categorical columns."""
        if categorical is None:
            return True
        indices = self._encoding.resolve_column_indices(categorical)
        return indices == self._encoding.categorical_indices

    def _fit_means_and_modes(self, block: Block, mismatch_cost: float) -> Self:
        """Fit the centers to `block`, with `mismatch_cost` for each category that differs."""
        level_counts = self._encoding.level_counts
        mismatch_costs = np.full(len(level_counts), mismatch_cost)
        family = CentroidFamily("euclidean", level_counts, mismatch_costs)
        with limit_threads(self.n_jobs):
            centroids = self._fit_family(family, block)
        centers = self._encoding.inverse_transform(
            centroids.numbers, family.compute_modes(centroids)
        )
        self.cost_ = self.inertia_
        self.cluster_centers_ = _convert_if_numeric(centers)
        self.cluster_centroids_ = self.cluster_centers_[:, self._numeric_first_order]
        return self

    def _encode_initial_centers(self, block: Block, k: int) -> Block:
        """Read `init` in the column order of `X`, or else with the numeric columns first."""
        init = self.init
        if isinstance(init, list | tuple) and all(np.ndim(part) == 2 for part in init):
            init = np.hstack([np.array(fill_masked(part), object) for part in init])
        elif (centers := self._try_encode_centers(init)) is not None:
            return centers
        table_order = np.argsort(self._numeric_first_order)
        if np.shape(init)[1:] == table_order.shape:
            reordered = np.array(fill_masked(init), object)[:, table_order]
            if (centers := self._try_encode_centers(reordered)) is not None:
                return centers
        raise InputError(
            f"init must hold centers with the {len(table_order)} columns of X, and only levels "
            "that occur in X. Correct it, or pass the name of an initialization method."
        )

    def _try_encode_centers(self, centers: Any) -> Block | None:
        """Return `centers` encoded, or None if they have invalid columns or an unseen level."""
        with suppress(InputError):
            if ((block := self._encode_input(centers)).codes >= 0).all():
                return block
        return None


class KModes(_CategoricalCentroidEstimator):
    """K-modes clustering, which minimizes the number of mismatches between rows and centers.

    From Huang (1998). Every column is categorical, and text, numbers and missing values need no
    encoding. A level that was not seen in `fit` mismatches every center.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, at most the number of distinct rows. By default 8, or the number of
        distinct rows if that is smaller.
    max_iter : int, default=100
        The maximum number of iterations in one run. A fit that reaches it warns.
    init : str or array-like of shape (n_clusters, n_features), default="Cao"
        "Cao", "Huang", "k-means++", "random", "farthest", or the initial centers. Cao's method is
        deterministic, so restarts after the first use k-means++.
    n_init : int or "auto", default=10
        The number of initializations; "auto" is 1. Explicit centers are run once.
    breaths : int or "auto", default="auto"
        The number of centers that the local search initially adds and removes. "auto" is
        ``max(5, n_clusters // 5)``, or 0 (no local search) with explicit centers or ``n_init=1``.
    verbose : int, default=0
        If nonzero, log the result to the "coterie" logger at level INFO.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization and the local search.
    n_jobs : int, optional
        The maximum number of threads; by default, one per core. It does not affect the result.

    Attributes
    ----------
    cluster_centers_, cluster_centroids_ : ndarray of shape (n_clusters, n_features)
        The modes, as values of `X`. A missing value is None.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row. It is a lazy Dask array if `X` is a Dask collection.
    inertia_, cost_ : float
        The weighted number of cells that differ from their row's center.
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
    KPrototypes : For data that also has numeric columns.

    Examples
    --------
    >>> from coterie.cluster import KModes
    >>> X = [["web", "gold"], ["web", "gold"], ["shop", "basic"], ["shop", "basic"], ["shop", None]]
    >>> model = KModes(2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.tolist())
    [['shop', 'basic'], ['web', 'gold']]
    >>> model.cost_
    1.0
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        max_iter: int = 100,
        *,
        init: Any = "Cao",
        n_init: int | str = 10,
        breaths: int | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_iter = max_iter
        self.init = init
        self.n_init = n_init
        self.breaths = breaths
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, categorical: Categorical = "all"
    ) -> Self:
        """Fit the cluster modes.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Numbers, text and missing values.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.
        categorical : "all", or column names, indices or a boolean mask, default="all"
            Accepted for compatibility with the kmodes package. If it omits a column, the fit warns
            and still treats that column as categorical.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from coterie.cluster import KModes
        >>> KModes(1).fit([["web"], ["shop"], ["web"]]).cluster_centers_.tolist()
        [['web']]
        """
        block = self._read_training_table(X, "all", sample_weight)
        if not self._agrees_with_encoding(categorical):
            message = "KModes takes every column as a category. For numbers, use KPrototypes."
            warnings.warn(message, stacklevel=2)
        return self._fit_means_and_modes(block, mismatch_cost=1.0)


class KPrototypes(_CategoricalCentroidEstimator):
    """K-prototypes clustering: k-means on the numeric columns and k-modes on the others.

    From Huang (1997). A row's cost, which `transform` returns, is its squared distance in the
    numeric columns plus `gamma` for each categorical mismatch. Numeric columns are not scaled, and
    their missing values are imputed with the column's mean.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, at most the number of distinct rows. By default 8, or the number of
        distinct rows if that is smaller.
    max_iter : int, default=100
        The maximum number of iterations in one run. A fit that reaches it warns.
    init : str, array-like of shape (n_clusters, n_features) or list, default="Cao"
        "Cao", "Huang", "k-means++", "random", "farthest", the initial centers, or the list
        ``[numeric_centers, categorical_centers]``.
    n_init : int or "auto", default=10
        The number of initializations; "auto" is 1. Explicit centers are run once.
    breaths : int or "auto", default="auto"
        The number of centers that the local search initially adds and removes. "auto" is
        ``max(5, n_clusters // 5)``, or 0 (no local search) with explicit centers or ``n_init=1``.
    gamma : float, optional
        The cost of a mismatch. By default, half the mean standard deviation of the numeric columns,
        or 1 if they are all constant.
    categorical : column names, indices or a boolean mask, optional
        The categorical columns. By default, those that are not numeric.
    verbose : int, default=0
        If nonzero, log the result to the "coterie" logger at level INFO.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization and the local search.
    n_jobs : int, optional
        The maximum number of threads; by default, one per core. It does not affect the result.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The means and modes, with the column order and values of `X`.
    cluster_centroids_ : ndarray of shape (n_clusters, n_features)
        The same with the numeric columns first, as in the kmodes package.
    gamma_ : float
        The cost of a mismatch that was used.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row. It is a lazy Dask array if `X` is a Dask collection.
    inertia_, cost_ : float
        The weighted sum of the rows' costs at their nearest centers.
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
    >>> from coterie.cluster import KPrototypes
    >>> X = [["York", 20], ["York", 22], ["Bath", 60], ["Bath", 62]]
    >>> model = KPrototypes(2, random_state=0).fit(X)
    >>> sorted(model.cluster_centers_.tolist())
    [['Bath', 61.0], ['York', 21.0]]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        max_iter: int = 100,
        *,
        init: Any = "Cao",
        n_init: int | str = 10,
        breaths: int | str = "auto",
        gamma: float | None = None,
        categorical: Categorical = None,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_iter = max_iter
        self.init = init
        self.n_init = n_init
        self.breaths = breaths
        self.gamma = gamma
        self.categorical = categorical
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any = None, categorical: Categorical = None, sample_weight: Any = None
    ) -> Self:
        """Fit the cluster means and modes.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Numbers, text and missing values.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        categorical : column names, indices or a boolean mask, optional
            Overrides the estimator's `categorical` parameter.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from coterie.cluster import KPrototypes
        >>> X = [[20, 7], [22, 7], [27, 9]]
        >>> KPrototypes(1).fit(X, categorical=[1]).cluster_centers_.tolist()
        [[23.0, 7.0]]
        """
        categorical = self.categorical if categorical is None else categorical
        block = self._read_training_table(X, categorical, sample_weight)
        if self.gamma is None:
            self.gamma_ = compute_default_gamma(block)
        else:
            self.gamma_ = check_non_negative("gamma", self.gamma)
        return self._fit_means_and_modes(block, self.gamma_)

    def predict(self, X: Any, categorical: Categorical = None) -> IntArray:
        """Assign each row to its nearest center.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.
        categorical : column names, indices or a boolean mask, optional
            Accepted for compatibility with the kmodes package. It must select the columns that were
            categorical in `fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Indices into `cluster_centers_`. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import KPrototypes
        >>> X = [["York", 20], ["York", 22], ["Bath", 60], ["Bath", 62]]
        >>> model = KPrototypes(2, init=[X[0], X[2]]).fit(X)
        >>> model.predict([["Hull", 58], ["York", 30]]).tolist()
        [1, 0]
        """
        labels = super().predict(X)
        if not self._agrees_with_encoding(categorical):
            raise InputError(
                f"categorical is {categorical!r}, but the model was fitted with "
                f"categorical={list(self._encoding.categorical_indices)}. Omit it."
            )
        return labels


def _convert_if_numeric(centers: NDArray[Any]) -> NDArray[Any]:
    """Return `centers` with a numeric dtype if every value is a number, or else unchanged."""
    is_numeric = all(type(value) in (int, float) for value in centers.flat)
    return np.array(centers.tolist()) if is_numeric else centers
