"""Validation of a linkage matrix, and cutting it into flat clusters."""

import numpy as np
from numpy.typing import ArrayLike

from coterie.array_types import BoolArray, FloatArray, IntArray
from coterie.blocks.block import as_readonly_array
from coterie.blocks.masked import fill_masked
from coterie.errors import InputError
from coterie.kernels.hierarchy.linkage_matrix import make_heights_monotonic, propagate_subtree_roots
from coterie.kernels.union_find import number_components


class TreeCutter:
    """A validated linkage matrix that can be cut by height or by cluster count.

    Merges are applied in ascending order of height, with ties in the matrix's order. A merge that
    is lower than one of its descendants (an inversion, as in centroid linkage) is raised to that
    height. Labels start at 0, in the order in which clusters first appear among the rows.
    """

    def __init__(self, linkage_matrix: ArrayLike) -> None:
        self._children, heights = _validate_linkage_matrix(np.asarray(fill_masked(linkage_matrix)))
        make_heights_monotonic(self._children, heights)
        order = np.argsort(heights, kind="stable")
        self._sorted_heights, self._merge_ranks = heights[order], np.empty_like(order)
        self._merge_ranks[order] = np.arange(len(order))
        self.leaf_count = len(order) + 1

    def count_clusters_at(self, height: float) -> int:
        """Return the number of clusters after all merges at or below `height`."""
        return self.leaf_count - int(np.searchsorted(self._sorted_heights, height, side="right"))

    def cut_into_clusters(self, cluster_count: int) -> IntArray:
        """Return each row's label in the partition into exactly `cluster_count` clusters."""
        if not 1 <= cluster_count <= self.leaf_count:
            raise InputError(
                f"Cannot cut {self.leaf_count:,} rows into {cluster_count:,} clusters. "
                f"Ask for 1 to {self.leaf_count:,}."
            )
        is_merged = self._merge_ranks < self.leaf_count - cluster_count
        return label_components(find_subtree_roots(self._children, is_merged), 2 * self.leaf_count)


def find_subtree_roots(children: IntArray, is_merged: BoolArray) -> IntArray:
    """Return the highest node above each of the n leaves, applying only the selected merges.

    `children` (n - 1, 2) holds the nodes that each merge joins, and `is_merged` (n - 1,) selects.
    """
    roots = np.arange(2 * len(children) + 1, dtype=np.int32)
    propagate_subtree_roots(as_readonly_array(children, np.intp), is_merged, roots)
    return roots[: len(children) + 1]


def label_components(components: IntArray, id_limit: int) -> IntArray:
    """Renumber `components`, whose ids are below `id_limit`, from 0 in order of first appearance.

    `EXCLUDED_LABEL` becomes -1.
    """
    labels = np.empty(len(components), np.intp)
    number_components(components, np.full(id_limit, -1, np.int32), labels)
    return labels


def _validate_linkage_matrix(matrix: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the children (n - 1, 2) and a copy of the heights (n - 1,) of a valid `matrix`."""
    if matrix.ndim != 2 or matrix.shape[1] != 4 or matrix.dtype.kind not in "iuf":
        raise InputError(
            f"The linkage matrix has shape {matrix.shape} and dtype {matrix.dtype}; expected "
            "numbers of shape (n - 1, 4). Pass the result of `linkage` or `divisive`."
        )
    with np.errstate(invalid="ignore"):  # A non-integer is detected by differing from its cast.
        children = as_readonly_array(matrix[:, :2], np.intp)
        heights = matrix[:, 2].astype(np.float64)
    left, right = children.T
    is_index = (left == matrix[:, 0]) & (right == matrix[:, 1]) & (np.minimum(left, right) >= 0)
    is_earlier = np.maximum(left, right) <= np.arange(len(matrix), 2 * len(matrix))
    has_valid_rows = (is_index & is_earlier & (heights >= 0)).all()
    if not (has_valid_rows and (np.bincount(children.ravel()) == 1).all()):
        raise InputError(
            "This is not a linkage matrix: each row must join two earlier clusters, each only "
            "once, at a height of at least 0. Pass the result of `linkage` or `divisive`."
        )
    return children, heights
