"""Silhouettes agree with scikit-learn for every metric and input type."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix, csr_array
from scipy.spatial.distance import cdist
from sklearn import metrics

from coterie.blocks.block import Block
from coterie.blocks.threads import limit_threads
from coterie.errors import InputError
from coterie.metrics import silhouette_samples, silhouette_score
from coterie.metrics.silhouette_blocks import (
    compute_block_silhouettes,
    compute_mean_silhouette,
    draw_stratified_sample,
)


def make_column(*values):
    return np.array(values, float)[:, None]


def compute_reference_silhouettes(distances, labels):
    np.fill_diagonal(distances, 0)
    return metrics.silhouette_samples(distances, labels, metric="precomputed")


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "cosine", "sqeuclidean", "chebyshev", "precomputed"]
)
@given(
    st.integers(0, 999), st.sampled_from([5, 16, 33, 300]), st.integers(2, 9), st.integers(2, 60)
)
def test_silhouettes_match_scikit_learn(metric, seed, row_count, column_count, k):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    labels = rng.integers(min(k, row_count - 1), size=row_count) * 7
    labels[:2] = 0, 7
    distances = cdist(
        X, X, {"manhattan": "cityblock", "precomputed": "euclidean"}.get(metric, metric)
    )
    actual = silhouette_samples(distances if metric == "precomputed" else X, labels, metric=metric)
    np.testing.assert_allclose(actual, compute_reference_silhouettes(distances, labels), atol=1e-9)


def test_categorical_metrics_match_explicit_distances():
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(150, 2)) * [1, 3], rng.integers(3, size=(150, 3))
    text = pd.DataFrame(np.array(["a", "b", None])[codes], columns=list("cde"))
    frame, labels = text.assign(x=numbers[:, 0], y=numbers[:, 1]), rng.integers(4, size=150)
    mismatches, squares = 3 * cdist(codes, codes, "hamming"), cdist(numbers, numbers, "sqeuclidean")
    range_scaled = numbers / np.ptp(numbers, axis=0)
    for table, options, distances in [
        (text, {"metric": "matching"}, mismatches),
        (frame, {"metric": "mixed", "gamma": 2}, np.sqrt(squares + 2 * mismatches)),
        (frame, {"metric": "mixed"}, np.sqrt(squares + numbers.std(0).mean() / 2 * mismatches)),
        (frame, {"metric": "gower"}, cdist(range_scaled, range_scaled, "cityblock") + mismatches),
    ]:
        actual = silhouette_samples(table, labels, **options)
        np.testing.assert_allclose(
            actual, compute_reference_silhouettes(distances, labels), atol=1e-12
        )


def test_noise_is_excluded_and_its_fraction_reported():
    X, labels = make_column(0, 1, 10, 11, -50, 60), [0, 0, 1, 1, -1, -1]
    for score in (
        silhouette_score(X, labels),
        silhouette_score(abs(X - X.T), labels, metric="precomputed"),
    ):
        assert score == pytest.approx(0.8997, abs=5e-5)
        assert score.noise_share == pytest.approx(1 / 3)
    assert np.isnan(silhouette_samples(X, labels)).tolist() == [False] * 4 + [True] * 2


def test_singleton_cluster_scores_zero():
    assert silhouette_samples(make_column(0, 2, 10), ["a", "a", "b"]) == pytest.approx(
        [0.8, 0.75, 0]
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "matching"])
def test_identical_rows_score_zero(metric):
    assert not silhouette_samples(np.full((49, 2), 0.1), np.arange(49) % 3, metric=metric).any()


@pytest.mark.parametrize(("offset", "dtype"), [(1.7e9, np.float64), (30_000, np.float32)])
def test_score_is_invariant_to_a_large_offset(offset, dtype):
    X = make_column(0, 1, 10, 11)
    assert silhouette_score((X + offset).astype(dtype), [0, 0, 1, 1]) == silhouette_score(
        X, [0, 0, 1, 1]
    )


def test_stratified_sample_keeps_small_clusters_at_their_true_weight():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2, -1], [6000, 3000, 3, 50])
    indices, weights = draw_stratified_sample(labels, 300, rng)
    assert np.bincount(labels[indices]).tolist() == [200, 100, 3]
    assert np.bincount(labels[indices], weights) == pytest.approx([6000, 3000, 3])
    X = rng.normal(size=(len(labels), 2)) + make_column(0, 20, 4, 0)[labels]
    sampled = silhouette_score(X, labels, sample_size=1000, random_state=np.random.RandomState(0))
    assert sampled == pytest.approx(silhouette_score(X, labels), abs=0.05)


def test_weighted_silhouettes_are_invariant_to_weight_scale():
    rng = np.random.default_rng(0)
    X, labels, weights = rng.normal(size=(300, 2)), rng.choice([0, 3], 300), rng.random(300)
    is_same_cluster, distances = labels[:, None] == labels, cdist(X, X)
    intra = (distances * is_same_cluster) @ weights / (is_same_cluster @ weights - weights)
    nearest = (distances * ~is_same_cluster) @ weights / (~is_same_cluster @ weights)
    expected, block = (
        (nearest - intra) / np.maximum(intra, nearest),
        Block.from_arrays(X, None, weights * 1e-6),
    )
    np.testing.assert_allclose(compute_block_silhouettes(block, labels), expected, atol=1e-12)
    assert compute_mean_silhouette(block, labels) == pytest.approx(
        np.average(expected, weights=weights)
    )
    assert (
        compute_mean_silhouette(block, 0 * labels)
        == compute_mean_silhouette(block, 0 * labels - 1)
        == 0
    )


def test_memory_is_bounded_and_result_is_independent_of_thread_count():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(12_000, 2)), rng.integers(3, size=12_000)
    with limit_threads(1):
        serial = silhouette_samples(X, labels)
    tracemalloc.start()
    parallel = silhouette_samples(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(parallel, serial)
    assert peak < 40e6


@pytest.mark.parametrize(
    ("X", "labels", "options", "message"),
    [
        (make_column(0, 1, 2), [0, 1], {}, "2 labels for 3 rows"),
        (make_column(0, 1, 2), [0, 0, -1], {}, "Number of labels is 1"),
        (make_column(0, 1, 2), [0, 1, 2], {}, "Number of labels is 3"),
        (make_column(0, 1, 2), [0, np.nan, 1], {}, "labels are missing"),
        (make_column(0, np.nan, 2), [0, 0, 1], {}, "NaN in row 1"),
        (make_column(-1e308, 0, 1e308), [0, 0, 1], {}, "overflow"),
        ([[3, 1], [0, 0], [1, 4]], [0, 0, 1], {"metric": "cosine"}, "Row 1 is all zeros"),
        (make_column(0, 1, 2), [0, 0, 1], {"metric": "precomputed"}, "square"),
        (np.ones((3, 3)), [0, 0, 1], {"metric": "precomputed"}, "diagonal"),
        (make_column(0, 1, 2), [0, 0, 1], {"metric": "crow"}, "`metric` may be"),
        (make_column(0, 1, 2), [0, 0, 1], {"gamma": 1}, "takes no gamma"),
        (make_column(0, 1, 2), [0, 0, 1], {"sample_size": 0}, "sample_size"),
    ],
)
def test_invalid_input_raises_input_error(X, labels, options, message):
    with pytest.raises(InputError, match=message):
        silhouette_score(X, labels, **options)


def test_sparse_input_and_n_jobs_give_the_same_score():
    X, labels = np.maximum(np.random.default_rng(0).normal(size=(50, 4)), 0), np.arange(50) % 3
    assert silhouette_score(csr_array(X), labels, n_jobs=1) == silhouette_score(X, labels)


def test_haversine_matches_scikit_learn():
    coordinates, labels = np.random.default_rng(0).uniform(-1, 1, (90, 2)), np.arange(90) % 3
    expected = metrics.silhouette_samples(coordinates, labels, metric="haversine")
    np.testing.assert_allclose(
        silhouette_samples(coordinates, labels, metric="haversine"), expected
    )


def test_numpy_global_seed_determines_the_sample():
    rows, scores = np.random.default_rng(0).normal(size=(500, 2)), set()
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        scores.add(silhouette_score(rows, np.arange(500) % 2, sample_size=60))
    assert len(scores) == 1


def test_rounding_error_does_not_separate_identical_rows():
    assert silhouette_score(np.full((50, 3), 0.1), np.arange(50) % 3, metric="sqeuclidean") == 0


@pytest.mark.parametrize("array_class", [csr_array, coo_matrix])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_counts_are_not_densified(array_class, metric):
    words = np.random.default_rng(0).geometric(0.02, size=3000)
    counts = array_class((np.ones(3000, int), (np.arange(3000) % 300, words)), (300, 10**6))
    labels = np.arange(300) % 4
    expected = metrics.silhouette_samples(counts.tocsr(), labels, metric=metric)
    np.testing.assert_allclose(
        silhouette_samples(counts, labels, metric=metric), expected, atol=1e-9
    )


@pytest.mark.parametrize("array_class", [np.array, csr_array])
def test_zero_row_error_gives_its_index_in_the_whole_table(array_class):
    rows = np.eye(50)
    rows[40] = 0
    with pytest.raises(InputError, match="Row 40 is all zeros"):
        silhouette_score(array_class(rows), np.arange(50) % 3 - 1, metric="cosine")


def test_sparse_input_with_a_large_offset_loses_no_precision():
    rng = np.random.default_rng(0)
    X, labels = rng.random((200, 100)) * (rng.random((200, 100)) < 0.02), np.arange(200) % 2
    X[:, 0] = 1.7e9 + 3 * labels
    assert silhouette_score(csr_array(X), labels) == pytest.approx(silhouette_score(X, labels))
