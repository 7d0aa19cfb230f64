"""The Hopkins statistic and k-distances."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors
from support.shapes import SHAPES, compute_distances, make_table

from coterie.algorithms.distances.neighbors import to_float_rows
from coterie.blocks.block import Block
from coterie.errors import InputError
from coterie.metrics import hopkins, k_distances, tendency
from coterie.metrics.tendency import compute_block_hopkins


@pytest.mark.parametrize("seed", range(5))
def test_hopkins_is_about_a_half_on_uniform_rows(seed):
    assert hopkins(np.random.default_rng(seed).random((500, 5))) == pytest.approx(0.5, abs=0.08)


def test_hopkins_is_high_on_one_gaussian():
    assert hopkins(np.random.default_rng(0).normal(size=(500, 5))) == pytest.approx(0.97, abs=0.02)


def test_hopkins_is_low_on_a_lattice():
    # Probes lie a quarter of a step from a row on average, and rows a whole step from each other.
    assert hopkins(np.arange(70_000.0)[:, None]) == pytest.approx(0.2, abs=0.02)


def test_hopkins_is_invariant_to_scale_and_constant_columns():
    rows = np.random.default_rng(0).random((500, 300))
    assert hopkins(rows * 1e6) == pytest.approx(hopkins(rows))
    assert hopkins(rows[:, :5] * [1, 1, 0, 0, 0]) == pytest.approx(0.5, abs=0.08)
    assert hopkins(np.ones((9, 2))) == 0.5


def test_hopkins_detects_dependent_categorical_columns():
    codes = np.random.default_rng(0).integers(4, size=(500, 10))
    independent, dependent = (
        Block.from_arrays(np.empty((500, 0)), values) for values in (codes, codes[:, [0, 1] * 5])
    )
    assert compute_block_hopkins(independent, np.ones(10)) == pytest.approx(0.5, abs=0.08)
    assert compute_block_hopkins(dependent, np.ones(10)) > 0.95


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_k_distances_match_scikit_learn(metric):
    rows = np.random.default_rng(0).uniform(-1.5, 1.5, size=(300, 2))
    expected, _ = NearestNeighbors(n_neighbors=4, metric=metric).fit(rows).kneighbors(rows)
    np.testing.assert_allclose(k_distances(rows, 4, metric=metric), np.sort(expected[:, -1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hopkins([[1.0]]), "two rows"),
        (lambda: hopkins([[1.0], [np.nan]]), "NaN"),
        (lambda: hopkins(np.eye(3), n_probes=4), "n_probes"),
        (lambda: k_distances(np.eye(3), 4), "k must be"),
        (lambda: k_distances(np.eye(3), 2, metric="gower"), "metric must be"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("shape", SHAPES)
def test_sorted_scan_matches_brute_force(shape, monkeypatch):
    monkeypatch.setattr(tendency, "_CELLS_PER_SCAN", 0)
    block, mismatch_costs = make_table(shape, 700)
    rows, excluded_indices = to_float_rows(block[:600]), np.r_[550:600, [-1] * 100]
    distances = compute_distances(block[550:], block[:600], mismatch_costs)
    distances[np.arange(50), excluded_indices[:50]] = np.inf
    costs = tendency._find_nearest_costs(
        rows, to_float_rows(block[550:]), excluded_indices, 0, mismatch_costs
    )
    np.testing.assert_allclose(np.sqrt(costs), distances.min(1))
