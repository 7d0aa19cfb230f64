"""Connected components of rows: union-find, and the rounds of Borůvka's algorithm.

`components` (n,) is a union-find forest whose roots are the lowest row of each component. Between
kernel calls every row points directly at its root, or holds `EXCLUDED_LABEL`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel
from coterie.kernels.neighbors.kdtree import EXCLUDED_LABEL


class Edges(NamedTuple):
    """Pairs of rows, and the cost of each pair."""

    sources: IntArray
    targets: IntArray
    costs: FloatArray


def allocate_edges(row_count: int, dtype: DTypeLike = np.float64) -> Edges:
    """Return a self-loop of infinite cost for each of `row_count` rows."""
    rows = np.arange(row_count, dtype=np.int32)
    return Edges(rows, rows.copy(), np.full(row_count, np.inf, dtype))


@inline_kernel
def find_root(parents: IntArray, row: int) -> int:
    """Return the root of `row`. Writes `parents`, by path halving."""
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@inline_kernel
def _union_rows(parents: IntArray, first: int, second: int) -> bool:
    """Merge two rows' components in `parents` under the lower root; return if they differed."""
    first, second = find_root(parents, first), find_root(parents, second)
    parents[max(first, second)] = min(first, second)
    return first != second


@inline_kernel
def _compress_paths(parents: IntArray) -> None:
    """Point each row of `parents` at its root. One pass suffices: parents precede children."""
    for row in range(len(parents)):
        if parents[row] != EXCLUDED_LABEL:
            parents[row] = parents[parents[row]]


@kernel
def union_pairs(components: IntArray, sources: IntArray, targets: IntArray) -> None:
    """Merge in `components` each of `sources` with its target, unless the target is negative."""
    for pair in range(len(sources)):
        if targets[pair] >= 0:
            _union_rows(components, sources[pair], targets[pair])
    _compress_paths(components)


@kernel
def number_components(components: IntArray, component_labels: IntArray, labels: IntArray) -> None:
    """Write to `labels` (n,) each row's component, numbered from 0 in order of first appearance.

    `EXCLUDED_LABEL` becomes -1. `component_labels`, indexed by component, must be filled with -1,
    and receives the label of each component.
    """
    label_count = 0
    for row in range(len(components)):
        component = components[row]
        if component != EXCLUDED_LABEL and component_labels[component] < 0:
            component_labels[component], label_count = label_count, label_count + 1
        labels[row] = -1 if component == EXCLUDED_LABEL else component_labels[component]


@kernel
def find_lexicographic_minima(
    rows: FloatArray, members: IntArray, labels: IntArray, min_rows: IntArray
) -> None:
    """Write to `min_rows` the index of the lexicographically smallest member of each label.

    `members` indexes `rows`, and `labels` has one entry per member. `min_rows` must start with any
    member of each label.
    """
    for index in range(len(members)):
        row, min_row, column = members[index], min_rows[labels[index]], 0
        while column < rows.shape[1] - 1 and rows[row, column] == rows[min_row, column]:
            column += 1
        if rows[row, column] < rows[min_row, column]:
            min_rows[labels[index]] = row


@kernel
def select_cheapest_edges(
    components: IntArray, candidates: Edges, start: int, stop: int, cheapest: Edges
) -> int:
    """Update `cheapest`, at each component's root, with the cheapest candidate that leaves it.

    Only the `candidates` from `start` to `stop` are read. They are compacted in place to those
    that join two components, and the new `stop` is returned.
    """
    new_stop = start
    for edge in range(start, stop):
        source, target = candidates.sources[edge], candidates.targets[edge]
        cost = candidates.costs[edge]
        candidates.sources[new_stop], candidates.targets[new_stop] = source, target
        candidates.costs[new_stop] = cost
        new_stop += (target >= 0) & (components[target] != components[source])
    for edge in range(start, new_stop):
        root = components[candidates.sources[edge]]
        if candidates.costs[edge] < cheapest.costs[root]:
            cheapest.sources[root] = candidates.sources[edge]
            cheapest.targets[root] = candidates.targets[edge]
            cheapest.costs[root] = candidates.costs[edge]
    return new_stop


@kernel
def add_edges_to_tree(
    components: IntArray, cheapest: Edges, pairs: IntArray, costs: FloatArray, edge_count: int
) -> int:
    """Append `cheapest` to the `edge_count` edges in `pairs` and `costs`; return the new count.

    Also merges the `components` that the edges join, and resets `cheapest.costs` to infinity. Edges
    of equal cost can form a cycle, of which any one edge may be dropped.
    """
    for root in range(len(components)):
        source, target, cost = cheapest.sources[root], cheapest.targets[root], cheapest.costs[root]
        cheapest.costs[root] = np.inf
        if 0 <= cost < np.inf and _union_rows(components, source, target):
            pairs[edge_count, 0], pairs[edge_count, 1], costs[edge_count] = source, target, cost
            edge_count += 1
    _compress_paths(components)
    return edge_count
