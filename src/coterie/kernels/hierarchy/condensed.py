"""Condensed distance matrices: the upper triangle in row-major order, as in SciPy's `pdist`.

A *padded* matrix has `WIDTH` extra elements at each end, so that a vector load may overrun a row.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from coterie.array_types import FloatArray, IntArray
from coterie.kernels.jit import inline_kernel, kernel_without_allocation
from coterie.kernels.simd.intrinsics import prefetch_element
from coterie.kernels.simd.vector import WIDTH, Vector, load_vector, maximum, pack_mask
from coterie.kernels.union_find import Edges

PREFETCH_ROWS = 128  # The prefetch distance in a scan of a column.
_PREFETCH_ELEMENTS = 256  # The same in a scan of a row, where the hardware's distance is too short.


@inline_kernel
def get_row_offset(row: int, row_count: int) -> int:
    """Return the offset such that a padded matrix has (`row`, j) at offset + j, for j > `row`."""
    return row * (2 * row_count - row - 3) // 2 + WIDTH - 1


@inline_kernel
def get_pair_index(first: int, second: int, row_count: int) -> int:
    """Return the index in a padded matrix of two different rows, given in either order."""
    return get_row_offset(min(first, second), row_count) + max(first, second)


@inline_kernel
def load_with_prefetch(matrix: FloatArray, offset: int) -> Vector:
    """Load the vector at `offset`, and prefetch for a sequential scan of `matrix`."""
    prefetch_element(matrix, offset + _PREFETCH_ELEMENTS)
    prefetch_element(matrix, offset + _PREFETCH_ELEMENTS + WIDTH // 2)
    return load_vector(matrix, offset)


@kernel_without_allocation
def compact_matrix(matrix: FloatArray, row_count: int, kept_rows: IntArray) -> None:
    """Compact the padded `matrix` of `row_count` rows, in place, to the ascending `kept_rows`."""
    for row in range(len(kept_rows)):
        source = get_row_offset(kept_rows[row], row_count)
        target = get_row_offset(row, len(kept_rows))
        for column in range(row + 1, len(kept_rows)):
            source_column = kept_rows[np.uintp(column)]
            matrix[np.uintp(target + column)] = matrix[np.uintp(source + source_column)]


@kernel_without_allocation
def find_outgoing_edges(distances: FloatArray, components: IntArray, edges: Edges) -> None:
    """Update each row's entry of `edges` with its shortest edge to another component, in one pass.

    `distances` is a flattened, unpadded matrix, either condensed or square. Writes `edges.targets`
    and `edges.costs`. Distances are made absolute, as rounding can leave them just below zero.
    """
    row_count, (_, targets, costs) = len(components), edges
    is_square = len(distances) == row_count * row_count
    for row in range(row_count):
        offset = row * row_count if is_square else get_row_offset(row, row_count) - WIDTH
        for start in range(row + 1, row_count, WIDTH):
            if start + WIDTH <= row_count:
                new_costs = load_with_prefetch(distances, offset + start)
                is_shorter = new_costs < maximum(load_vector(costs, start), costs[row])
                lanes = pack_mask(is_shorter & (load_vector(components, start) != components[row]))
            else:
                lanes = (1 << row_count - start) - 1
            while lanes:
                other, lanes = start + trailing_zeros(lanes), lanes & (lanes - 1)
                if components[other] != components[row]:
                    distance = abs(distances[offset + other])
                    if distance < costs[row]:
                        costs[row], targets[row] = distance, other
                    if distance < costs[other]:
                        costs[other], targets[other] = distance, row
