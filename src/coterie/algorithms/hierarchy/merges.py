"""The list of merges that every hierarchical algorithm builds, and its linkage matrix."""

from typing import NamedTuple, Self

import numpy as np

from coterie.algorithms.duplicates import UniqueRows
from coterie.array_types import FloatArray, IntArray
from coterie.kernels.hierarchy.linkage_matrix import fill_linkage_matrix


class Merges(NamedTuple):
    """A sequence of m merges of a cluster tree.

    Attributes
    ----------
    pairs : (m, 2)
        The index of any one row from each of the two merged clusters.
    heights : (m,)
        While a tree is being built, these may be costs, such as squared distances.
    """

    pairs: IntArray
    heights: FloatArray

    @classmethod
    def allocate_empty(cls, merge_count: int) -> Self:
        """Return uninitialized arrays for a kernel to write."""
        return cls(np.empty((merge_count, 2), np.intp), np.empty(merge_count))

    @classmethod
    def concatenate_all(cls, batches: list[Self]) -> Self:
        """Return the merges of all `batches`, in order."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*batches, strict=True)))

    def remap_rows(self, row_indices: IntArray) -> "Merges":
        """Return the same merges with each row i renumbered as `row_indices[i]`."""
        return Merges(row_indices.take(self.pairs), self.heights)

    def restore_duplicates(self, unique: UniqueRows) -> "Merges":
        """Convert merges of `unique.block` to merges of the original rows, duplicates first."""
        if not len(unique.duplicate_pairs):
            return self
        duplicates = Merges(unique.duplicate_pairs, np.zeros(len(unique.duplicate_pairs)))
        return Merges.concatenate_all([duplicates, self.remap_rows(unique.first_indices)])

    def sort_by_height(self, stable: bool = True) -> "Merges":
        """Sort ascending. Ties keep their order if `stable`; a spanning tree's need not."""
        order = self.heights.argsort(stable=stable)
        return Merges(self.pairs.take(order, axis=0), self.heights.take(order))

    def to_linkage_matrix(self) -> FloatArray:
        """Return SciPy's (m, 4) linkage matrix. The merges must form a complete tree."""
        linkage_matrix = np.empty((len(self.pairs), 4))
        fill_linkage_matrix(self.pairs, self.heights, linkage_matrix)
        return linkage_matrix
