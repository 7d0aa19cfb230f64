import numba
import numpy as np
import pytest

from coterie.kernels.simd.tiles import compute_tile_costs, gather_tile, make_tiles
from coterie.kernels.simd.vector import (
    WIDTH,
    load_vector,
    maximum,
    minimum,
    pack_mask,
    reduce_sum,
    sqrt,
    store_vector,
)


@numba.njit
def fill_costs_from_first_row(tiles, rows, manhattan, mismatch_costs, out):
    for tile in range(len(tiles)):
        costs = compute_tile_costs(tiles, tile, rows, 0, manhattan, mismatch_costs)
        store_vector(out, tile * WIDTH, costs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("power", [1, 2])
def test_tile_costs_match_numpy_reference(dtype, power):
    rng = np.random.default_rng(0)
    rows = np.hstack([rng.normal(size=(21, 3)), rng.integers(3, size=(21, 2))]).astype(dtype)
    mismatch_costs, out = np.array([0.5, 2.0]), np.empty(2 * WIDTH, dtype)
    fill_costs_from_first_row(make_tiles(rows), rows, power == 1, mismatch_costs, out)
    differences = np.abs(rows - rows[0])
    expected = (differences[:, :3] ** power).sum(1) + (differences[:, 3:] > 0) @ mismatch_costs
    np.testing.assert_allclose(out[:21], expected, rtol=1e-5)
    assert np.isinf(out[21:]).all()


@numba.njit
def gather_into_second_tile(numbers, rows, out):
    gather_tile(numbers, rows, out, WIDTH)


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "C"), ("f8", "F")])
@pytest.mark.parametrize("column_count", [3, 4, 7, 9])
def test_gather_tile_transposes_selected_rows(column_count, dtype, order):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(20, column_count)).astype(dtype, order)
    rows = rng.integers(20, size=WIDTH)
    out = np.zeros((column_count, 2 * WIDTH), dtype)
    gather_into_second_tile(numbers, rows, out)
    expected = np.hstack([np.zeros((column_count, WIDTH)), numbers[rows].T])
    np.testing.assert_array_equal(out, expected)


def test_vector_operations_broadcast_scalars():
    @numba.njit
    def evaluate_expressions(values):
        vector = load_vector(values, 0)
        total = reduce_sum(sqrt(1 + minimum(maximum(vector, 2), 9) / 2))
        return total, pack_mask((vector > 0) & (vector <= 2))

    values = np.arange(WIDTH, dtype=float)
    expected_total = np.sqrt(1 + values.clip(2, 9) / 2).sum()
    assert evaluate_expressions(values) == (pytest.approx(expected_total), 0b110)
