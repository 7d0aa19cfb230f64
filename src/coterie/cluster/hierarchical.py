"""Hierarchical estimators, which build the full hierarchy and then cut it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from coterie.algorithms.distances.metrics import (
    CATEGORICAL_METRICS,
    KERNEL_METRICS,
    Dissimilarity,
    resolve_categorical_columns,
)
from coterie.algorithms.distances.neighbors import NeighborIndex
from coterie.algorithms.distances.scipy_metrics import (
    compute_condensed_distances,
    find_nearest_in_chunks,
    make_distance_function,
)
from coterie.algorithms.hierarchy.agglomerative import (
    LINKAGE_RULES,
    LinkageMethod,
    build_linkage,
    build_linkage_precomputed,
    check_linkage_metric,
)
from coterie.algorithms.hierarchy.divisive import (
    DivisiveMethod,
    build_divisive_linkage,
    build_divisive_linkage_precomputed,
)
from coterie.algorithms.hierarchy.linkage_matrix import TreeCutter
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.cluster.base import Estimator
from coterie.errors import InputError
from coterie.validation.arrays import check_numbers
from coterie.validation.encoding import Categorical
from coterie.validation.parameters import (
    check_choice,
    check_count,
    check_non_negative,
    make_generator,
)

_DISTANCES_PER_CHUNK = 1 << 19


class _HierarchicalEstimator(ClusterMixin, Estimator, ABC):
    """Validates the input, cuts the hierarchy and predicts. A subclass builds the hierarchy."""

    n_clusters: int | None
    metric: Any
    distance_threshold: float | None
    categorical: Categorical

    _dissimilarity: Dissimilarity | None  # None unless `metric` is in `KERNEL_METRICS`.

    def fit(self, X: Any, y: None = None) -> Self:
        """Build the hierarchy, and cut it into clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
            The rows, or their distances if `metric` is "precomputed".
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from coterie.cluster import AgglomerativeClustering
        >>> model = AgglomerativeClustering(None, linkage="single", distance_threshold=2)
        >>> model.fit([[0], [2], [7]]).labels_.tolist()
        [0, 0, 1]
        """
        self._check_parameters()
        categorical = resolve_categorical_columns(self.metric, self.categorical)
        if self.metric in CATEGORICAL_METRICS:
            block = self._read_training_table(X, categorical)
        else:
            block = self._read_training_numbers(X)
        if (self.n_clusters or 1) > len(block):
            raise InputError(  # scikit-learn's estimator checks match "n_samples=1".
                f"n_clusters={self.n_clusters} is more than the rows of X, n_samples={len(block)}. "
                "Reduce n_clusters."
            )
        self._index_training_rows(block)
        self._cut_hierarchy(self._build_hierarchy(block))
        return self

    def predict(self, X: Any) -> IntArray:
        """Assign each row to the cluster of its nearest training row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features) or (n_queries, n_samples)
            The rows, or their distances to the training rows if `metric` is "precomputed".

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The cluster of each row.

        Examples
        --------
        >>> from coterie.cluster import AgglomerativeClustering
        >>> model = AgglomerativeClustering(2).fit([[0], [2], [10], [12]])
        >>> model.predict([[9], [3]]).tolist()
        [1, 0]
        """
        nearest_indices = self._find_nearest_training_rows(self._encode_input(X))
        return self.labels_[nearest_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.string = tags.input_tags.allow_nan = self.metric in CATEGORICAL_METRICS
        return tags

    @abstractmethod
    def _build_from_rows(self, block: Block, dissimilarity: Dissimilarity) -> FloatArray:
        """Return the linkage matrix of `block`, which `dissimilarity` has transformed."""

    @abstractmethod
    def _build_from_distances(self, distances: FloatArray) -> FloatArray:
        """Return the linkage matrix of condensed or square `distances`."""

    def _check_parameters(self) -> None:
        if not (isinstance(self.metric, str) or callable(self.metric)):
            raise InputError(f"metric must be a string or a callable, not {self.metric!r}.")
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError(
                "Set one of n_clusters and distance_threshold, and the other to None: got "
                f"n_clusters={self.n_clusters!r}, distance_threshold={self.distance_threshold!r}."
            )
        if self.n_clusters is None:
            check_non_negative("distance_threshold", self.distance_threshold)
        else:
            check_count("n_clusters", self.n_clusters)

    def _index_training_rows(self, block: Block) -> None:
        """Store what `_find_nearest_training_rows` needs to search `block` under `metric`."""
        self._dissimilarity = None
        if self.metric in KERNEL_METRICS:
            self._dissimilarity = dissimilarity = Dissimilarity.fit(self.metric, block)
            self._neighbor_index = NeighborIndex.from_block(
                dissimilarity.transform(block),
                dissimilarity.mismatch_costs,
                manhattan=dissimilarity.kernel_metric == "manhattan",
            )
        elif self.metric != "precomputed":
            self._training_rows = block.numbers.copy()

    def _find_nearest_training_rows(self, block: Block) -> IntArray:
        """Return the index of the training row nearest to each row of `block`."""
        if self.metric == "precomputed":
            return block.numbers.argmin(1)
        if self._dissimilarity:
            return self._neighbor_index.find_nearest(self._dissimilarity.transform(block)).indices
        training_rows, row_count = self._training_rows, self.n_leaves_
        if not _is_matrix_metric(self.metric):
            compute_distances = make_distance_function(training_rows, self.metric)
            chunk_rows = 1 + _DISTANCES_PER_CHUNK // row_count
            return find_nearest_in_chunks(compute_distances, block.numbers, chunk_rows)

        def compute_cross_distances(queries: FloatArray) -> FloatArray:
            matrix = np.asarray(self.metric(np.vstack([training_rows, queries])))
            return matrix[row_count:, :row_count]

        return find_nearest_in_chunks(compute_cross_distances, block.numbers, row_count)

    def _build_hierarchy(self, block: Block) -> FloatArray:
        """Return the linkage matrix of the training rows in `block`."""
        if self._dissimilarity:
            return self._build_from_rows(self._dissimilarity.transform(block), self._dissimilarity)
        if self.metric == "precomputed":
            distances = block.numbers
        elif _is_matrix_metric(self.metric):
            distances = check_numbers(self.metric(block.numbers))
            if len(distances) != len(block):
                raise InputError(
                    f"metric returned shape {distances.shape}, but must return the distances "
                    f"between all {len(block)} rows of X."
                )
        else:
            distances = compute_condensed_distances(block.numbers, self.metric)
        return self._build_from_distances(distances)

    def _cut_hierarchy(self, linkage_matrix: FloatArray) -> None:
        """Cut at `n_clusters` or `distance_threshold`, and set the fitted attributes."""
        cutter = TreeCutter(linkage_matrix)
        # With `n_clusters`, the count at height 0 is the maximum that `predict` can distinguish.
        cluster_count = cutter.count_clusters_at(self.distance_threshold or 0)
        if (self.n_clusters or 1) > cluster_count:
            raise InputError(
                f"n_clusters={self.n_clusters}, but X has only {cluster_count} distinct rows. "
                "Reduce n_clusters."
            )
        self.n_clusters_ = self.n_clusters or cluster_count
        self.labels_ = cutter.cut_into_clusters(self.n_clusters_)
        self.n_leaves_ = cutter.leaf_count
        self.linkage_matrix_ = linkage_matrix
        self.children_ = linkage_matrix[:, :2].astype(np.intp)
        self.distances_ = linkage_matrix[:, 2]


class AgglomerativeClustering(_HierarchicalEstimator):
    """Agglomerative clustering, which repeatedly merges the two closest clusters.

    The linkages are those of Lance and Williams (1967), as Müllner defines them in *Modern
    hierarchical, agglomerative clustering algorithms* (2011).

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is set.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", "matching", "gower" or "precomputed". "matching" and
        "gower" accept text and missing values. Any other SciPy metric, a function of two rows, or a
        function from `X` to its distance matrix needs memory for all pairs of rows.
    connectivity : array-like or sparse matrix of shape (n_samples, n_samples), optional
        An adjacency matrix, or a function from `X` to one. Only clusters with adjacent rows may
        merge. scikit-learn builds such a hierarchy.
    linkage : str, default="ward"
        "ward", "complete", "average", "single", "weighted", "centroid" or "median". "ward",
        "centroid" and "median" require Euclidean distances.
    distance_threshold : float, optional
        Cut the hierarchy at this height: rows that are joined at or below it share a cluster.
    categorical : column names, indices or a boolean mask, optional
        The columns that "gower" compares as categories. By default, those that are not numeric.
    compute_full_tree : "auto" or True, default="auto"
        The full hierarchy is always built, so False is an error.
    compute_distances : bool, default=True
        Whether to set `distances_`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row, numbered from 0 in order of first appearance.
    n_clusters_ : int
        The number of clusters.
    n_leaves_ : int
        The number of leaves in the hierarchy, which is n_samples.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The hierarchy, for `coterie.hierarchy.cut_tree` and `coterie.plot.dendrogram`.
    children_ : ndarray of shape (n_samples - 1, 2)
        The children of each internal node. Row i describes the node ``n_samples + i``.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each internal node.
    n_connected_components_ : int
        The number of connected components in `connectivity`, or 1 without it.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    See Also
    --------
    DivisiveClustering : Builds the hierarchy from the top down.
    coterie.hierarchy.linkage : The same algorithms with SciPy's interface.

    Examples
    --------
    >>> from coterie.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2, linkage="average").fit([[0], [1], [10], [12]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    >>> model.distances_.tolist()
    [1.0, 2.0, 10.5]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., Any] = "euclidean",
        connectivity: Any = None,
        linkage: LinkageMethod = "ward",
        distance_threshold: float | None = None,
        categorical: Categorical = None,
        compute_full_tree: str | bool = "auto",
        compute_distances: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.connectivity = connectivity
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.categorical = categorical
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("linkage", self.linkage, LINKAGE_RULES)
        if self.metric != "precomputed":
            check_linkage_metric(self.linkage, KERNEL_METRICS.get(self.metric))
        if self.compute_full_tree not in ("auto", True):
            raise InputError(
                f"compute_full_tree must be 'auto' or True, not {self.compute_full_tree!r}, "
                "because the full hierarchy is always built. Omit it."
            )

    def _build_hierarchy(self, block: Block) -> FloatArray:
        self.n_connected_components_ = 1
        if self.connectivity is None:
            return super()._build_hierarchy(block)
        return self._build_with_connectivity(block)

    def _build_with_connectivity(self, block: Block) -> FloatArray:
        """Return scikit-learn's hierarchy of `block`, and set `n_connected_components_`."""
        if self.metric in CATEGORICAL_METRICS:
            raise InputError(
                f"connectivity does not support metric={self.metric!r}. Compute those distances, "
                'and pass them with metric="precomputed".'
            )
        import sklearn.cluster  # Deferred, because it is slow to import and rarely needed.

        delegate = sklearn.cluster.AgglomerativeClustering(
            n_clusters=None,
            distance_threshold=0,
            metric=self.metric,
            connectivity=self.connectivity,
            linkage=self.linkage,
        )
        try:
            delegate.fit(block.numbers)
        except ValueError as error:
            raise InputError(f"With connectivity: {error}") from None
        self.n_connected_components_ = delegate.n_connected_components_
        node_sizes = [1] * len(block)
        for left, right in delegate.children_.tolist():
            node_sizes.append(node_sizes[left] + node_sizes[right])
        merge_sizes = node_sizes[len(block) :]
        return np.column_stack([np.sort(delegate.children_), delegate.distances_, merge_sizes])

    def _build_from_rows(self, block: Block, dissimilarity: Dissimilarity) -> FloatArray:
        metric, mismatch_costs = dissimilarity.kernel_metric, dissimilarity.mismatch_costs
        return build_linkage(block, self.linkage, mismatch_costs, metric=metric)

    def _build_from_distances(self, distances: FloatArray) -> FloatArray:
        return build_linkage_precomputed(distances, self.linkage)

    def _cut_hierarchy(self, linkage_matrix: FloatArray) -> None:
        super()._cut_hierarchy(linkage_matrix)
        if not self.compute_distances:
            del self.distances_


class DivisiveClustering(_HierarchicalEstimator):
    """Divisive clustering, which repeatedly splits the most dispersed cluster.

    DIANA is from Kaufman and Rousseeuw, *Finding Groups in Data* (1990), and bisecting k-means
    from Steinbach, Karypis and Kumar, *A comparison of document clustering techniques* (2000). The
    first split is the last row of `linkage_matrix_`.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is set.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine", "matching", "gower" or "precomputed". "matching" and
        "gower" accept text and missing values. Any other SciPy metric, a function of two rows, or a
        function from `X` to its distance matrix needs memory for all pairs of rows.
    method : {"auto", "diana", "bisecting"}, default="auto"
        "auto" selects DIANA for distances and for up to 2,000 distinct rows, and bisecting k-means
        otherwise.
    distance_threshold : float, optional
        Cut the hierarchy at this height: rows that are joined at or below it share a cluster.
    categorical : column names, indices or a boolean mask, optional
        The columns that "gower" compares as categories. By default, those that are not numeric.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the initialization of bisecting k-means.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row, numbered from 0 in order of first appearance.
    n_clusters_ : int
        The number of clusters.
    n_leaves_ : int
        The number of leaves in the hierarchy, which is n_samples.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The hierarchy, for `coterie.hierarchy.cut_tree` and `coterie.plot.dendrogram`.
    children_ : ndarray of shape (n_samples - 1, 2)
        The children of each internal node. Row i describes the node ``n_samples + i``.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each internal node.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    See Also
    --------
    AgglomerativeClustering : Builds the hierarchy from the bottom up.
    coterie.hierarchy.divisive : The same algorithms with SciPy's interface.

    Examples
    --------
    >>> from coterie.cluster import DivisiveClustering
    >>> model = DivisiveClustering(2).fit([[0], [1], [10], [12]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1]
    >>> model.distances_.tolist()
    [1.0, 2.0, 12.0]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., Any] = "euclidean",
        method: DivisiveMethod = "auto",
        distance_threshold: float | None = None,
        categorical: Categorical = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.method = method
        self.distance_threshold = distance_threshold
        self.categorical = categorical
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, get_args(DivisiveMethod))

    def _build_from_rows(self, block: Block, dissimilarity: Dissimilarity) -> FloatArray:
        seed = int(make_generator(self.random_state).integers(1 << 32))
        metric, mismatch_costs = dissimilarity.kernel_metric, dissimilarity.mismatch_costs
        return build_divisive_linkage(block, self.method, mismatch_costs, metric=metric, seed=seed)

    def _build_from_distances(self, distances: FloatArray) -> FloatArray:
        return build_divisive_linkage_precomputed(distances, self.method)


def _is_matrix_metric(metric: Any) -> bool:
    """Return whether `metric` maps `X` to a matrix (scikit-learn), not two rows to a number."""
    try:
        parameters = signature(metric).parameters.values()
    except (TypeError, ValueError):
        return False
    required = [parameter for parameter in parameters if parameter.default is Parameter.empty]
    return sum(parameter.kind is Parameter.POSITIONAL_OR_KEYWORD for parameter in required) == 1
