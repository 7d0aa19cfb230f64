"""The base class of the centroid estimators: k-means, k-modes and their variants."""

from functools import partial
from operator import add
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from coterie.algorithms.centroid.family import CentroidFamily, Centroids
from coterie.algorithms.centroid.initialization import INITIALIZERS
from coterie.algorithms.centroid.lloyd import CentroidFit, StoppingCriteria, run_lloyd
from coterie.algorithms.centroid.search import (
    CentroidSearchOptions,
    draw_search_sample,
    fit_centroids,
)
from coterie.algorithms.duplicates import count_unique_rows, deduplicate_rows
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.collection import BLOCK_ROWS, split_block
from coterie.cluster.base import Estimator, map_lazily_on_dask
from coterie.errors import InputError
from coterie.progress import logger
from coterie.validation.encoding import TableEncoding
from coterie.validation.parameters import (
    check_choice,
    check_count,
    check_non_negative,
    make_generator,
)

_DEFAULT_CLUSTER_COUNT = 8
_MIN_AUTO_BREATHING_DEPTH = 5


class CentroidEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Fits a `CentroidFamily`, and assigns each row to its nearest centroid."""

    n_clusters: int | None
    init: Any
    n_init: int | str
    breaths: int | str
    max_iter: int
    verbose: int
    random_state: Any

    _supports_dask = True

    @map_lazily_on_dask(np.int32)
    def predict(self, X: Any) -> IntArray:
        """Assign each row to its nearest center.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Indices into `cluster_centers_`. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import KMedians
        >>> model = KMedians(2, init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> model.predict([[9], [3]]).tolist()
        [1, 0]
        """
        return self._family.assign_labels(self._get_centroids(), self._encode_input(X))

    @map_lazily_on_dask(np.float64, per_cluster=True)
    def transform(self, X: Any) -> FloatArray:
        """Compute the distance from each row to every center.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            In the estimator's metric. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import KMeans
        >>> model = KMeans(2, init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> model.transform([[4]]).tolist()
        [[3.0, 7.0]]
        """
        costs = self._family.compute_costs(self._get_centroids(), self._encode_input(X))
        return self._convert_costs_to_distances(costs)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the negated inertia of `X` at its nearest centers.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        float
            At most 0; higher is better.

        Examples
        --------
        >>> from coterie.cluster import KMeans
        >>> model = KMeans(2, init=[[0], [10]]).fit([[0], [2], [10], [12]])
        >>> model.score([[4], [12]])
        -10.0
        """
        check_is_fitted(self)
        sum_costs = partial(_sum_nearest_costs, self._family, self._get_centroids())
        total_cost = self._encode_as_blocks(X, sample_weight, BLOCK_ROWS).reduce(sum_costs, add)
        return -self._convert_cost_to_inertia(total_cost)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_family")

    def _record_columns(
        self, names: tuple[str, ...] | None, column_count: int, encoding: TableEncoding | None
    ) -> None:
        # If this fit fails, the previous centroids must not be used with the new encoding.
        self._pop_attribute("_family")
        super()._record_columns(names, column_count, encoding)

    def _fit_family(self, family: CentroidFamily, block: Block, tol: float = 0.0) -> Centroids:
        """Fit `family` to the training rows, set the shared attributes, and return the centroids.

        `block` holds the training rows, or a sample of them if they are a Dask collection.
        """
        if self.n_clusters is None:
            k = count_unique_rows(split_block(block), _DEFAULT_CLUSTER_COUNT)
        else:
            k = check_count("n_clusters", self.n_clusters)
        max_iterations = check_count("max_iter", self.max_iter)
        stopping = StoppingCriteria(max_iterations, check_non_negative("tol", tol))
        fit = self._search_centroids(family, block, k, stopping)
        self._family, self._fitted_centroids, self._n_features_out = family, fit.centroids, k
        assign_labels = partial(family.assign_labels, fit.centroids)
        self.labels_ = self._make_lazy_labels(assign_labels) if self._dask_input else fit.labels
        self.inertia_ = self._convert_cost_to_inertia(fit.total_cost)
        self.n_iter_, self.converged_ = fit.iteration_count, fit.converged
        if self.verbose:
            logger.info("%r: %d steps, cost %g", self, fit.iteration_count, self.inertia_)
        if not fit.converged:
            self._warn_not_converged(fit.iteration_count)
        return fit.centroids

    def _search_centroids(
        self, family: CentroidFamily, block: Block, k: int, stopping: StoppingCriteria
    ) -> CentroidFit:
        """Return the best fit of `k` centroids that `init`, `n_init` and `breaths` find."""
        restart_count = 1 if self.n_init == "auto" else check_count("n_init", self.n_init)
        breathing_depth = self._resolve_breathing_depth(k)
        init: str | Centroids
        if isinstance(self.init, str):
            init = check_choice("init", self.init.lower(), INITIALIZERS)
        else:
            init = family.make_centroids(self._encode_initial_centers(block, k))
            if len(init.numbers) != k:
                raise InputError(
                    f"init holds {len(init.numbers)} centers, but n_clusters is {k}. "
                    "Pass one center per cluster."
                )
            if not breathing_depth:
                return run_lloyd(family, self._get_training_data(block), init, stopping)
        rng = make_generator(self.random_state)
        options = CentroidSearchOptions(init, restart_count, breathing_depth, stopping)
        sample = deduplicate_rows(draw_search_sample(family, block, k, rng, breathing_depth))
        return fit_centroids(family, self._get_training_data(block), k, rng, options, sample)

    def _resolve_breathing_depth(self, k: int) -> int:
        """Return `breaths` as an integer. 0 disables the local search."""
        if self.breaths != "auto":
            return check_count("breaths", self.breaths, minimum=0)
        uses_local_search = isinstance(self.init, str) and self.n_init != 1
        return max(_MIN_AUTO_BREATHING_DEPTH, k // 5) if uses_local_search else 0

    def _encode_initial_centers(self, block: Block, k: int) -> Block:
        """Return the `k` centers in `init`, encoded like the training rows in `block`."""
        raise NotImplementedError

    def _get_centroids(self) -> Centroids:
        """Return the centroids by which new rows are assigned."""
        return self._fitted_centroids

    def _convert_cost_to_inertia(self, total_cost: float) -> float:
        """Return the family's `total_cost` in the units of `inertia_`."""
        return total_cost

    def _convert_costs_to_distances(self, costs: FloatArray) -> FloatArray:
        """Return the family's `costs` in the units of `transform`, possibly overwriting them."""
        return costs


def _sum_nearest_costs(family: CentroidFamily, centroids: Centroids, block: Block) -> float:
    return float((family.find_nearest(centroids, block).costs * block.get_row_weights()).sum())
