"""Construction and traversal of linkage matrices, without recursion.

As in SciPy, the n leaves are the nodes 0 to n - 1, and merge i creates the node n + i.
"""

import numpy as np

from coterie.array_types import BoolArray, FloatArray, IntArray
from coterie.kernels.jit import kernel
from coterie.kernels.union_find import find_root


@kernel
def fill_linkage_matrix(pairs: IntArray, heights: FloatArray, linkage: FloatArray) -> None:
    """Write `linkage` (n - 1, 4) from each merge's height and one row of each side in `pairs`."""
    leaf_count = len(pairs) + 1
    # At a union-find root, `clusters` holds the cluster's node and size.
    parents, clusters = np.empty(leaf_count, np.int32), np.empty((leaf_count, 2), np.uint32)
    for row in range(leaf_count):
        parents[row], clusters[row, 0], clusters[row, 1] = row, row, 1
    for merge in range(len(pairs)):
        first, second = find_root(parents, pairs[merge, 0]), find_root(parents, pairs[merge, 1])
        left, right = clusters[first, 0], clusters[second, 0]
        size = clusters[first, 1] + clusters[second, 1]
        linkage[merge, 0], linkage[merge, 1] = min(left, right), max(left, right)
        linkage[merge, 2], linkage[merge, 3] = heights[merge], size
        root = first if clusters[first, 1] > clusters[second, 1] else second
        parents[first] = parents[second] = root
        clusters[root, 0], clusters[root, 1] = leaf_count + merge, size


@kernel
def make_heights_monotonic(children: IntArray, heights: FloatArray) -> None:
    """Raise each of `heights` in place to the maximum height in its subtree."""
    leaf_count = len(children) + 1
    for merge in range(len(children)):
        for side in range(2):
            if children[merge, side] >= leaf_count:
                heights[merge] = max(heights[merge], heights[children[merge, side] - leaf_count])


@kernel
def propagate_subtree_roots(children: IntArray, is_applied: BoolArray, roots: IntArray) -> None:
    """Write to `roots` (2n - 1,) each node's highest ancestor through the merges `is_applied`.

    `roots` must start as the identity.
    """
    leaf_count = len(children) + 1
    for merge in range(len(children) - 1, -1, -1):
        if is_applied[merge]:
            roots[children[merge, 0]] = roots[children[merge, 1]] = roots[leaf_count + merge]


@kernel
def resolve_merge_roots(
    pairs: IntArray, merge_fractions: FloatArray, roots: IntArray, fractions: FloatArray
) -> None:
    """Write each cluster's final cluster to `roots`, and its fraction of that one to `fractions`.

    Each of `pairs` merges its second cluster into its first, and `merge_fractions` holds the second
    cluster's fraction of the result. `roots` must start as the identity and `fractions` as ones.
    """
    for merge in range(len(pairs) - 1, -1, -1):
        first, second = pairs[merge, 0], pairs[merge, 1]
        roots[second] = roots[first]
        fractions[second] = fractions[first] * merge_fractions[merge]
        fractions[first] *= 1 - merge_fractions[merge]


@kernel
def find_duplicate_rows(words: IntArray, hash_table: IntArray, first_rows: IntArray) -> int:
    """Write to `first_rows` the first row that equals each row of `words` (n, columns) bitwise.

    Returns the number of duplicates. `hash_table` is overwritten, with linear probing. It must be
    filled with -1, and its length must be a power of two greater than n.
    """
    duplicate_count = 0
    for row in range(len(words)):
        key = 0
        for column in range(words.shape[1]):
            key ^= words[row, column]
            key = (key ^ key >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
            key ^= key >> 29 & 0x7FFFFFFFF
        while True:
            key &= len(hash_table) - 1
            if hash_table[key] < 0:
                hash_table[key] = row
            first_row, matched = hash_table[key], 0
            while matched < words.shape[1] and words[first_row, matched] == words[row, matched]:
                matched += 1
            if matched == words.shape[1]:
                break
            key += 1
        first_rows[row] = first_row
        duplicate_count += first_row != row
    return duplicate_count
