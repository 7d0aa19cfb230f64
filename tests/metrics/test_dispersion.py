"""The SSE ratio, the Calinski-Harabasz and Davies-Bouldin scores, and sums of squares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from coterie.blocks.block import Block
from coterie.metrics import calinski_harabasz_score, davies_bouldin_score, sse_ratio
from coterie.metrics.dispersion import compute_sums_of_squares


def test_sse_ratio_matches_textbook_example():
    X = [[0.55, 0.175], [0.34, 0.25], [1, 1], [0.93, 0.85], [0.39, 0.2], [0.58, 0.25]]
    assert sse_ratio(X, [0, 0, 1, 1, 0, 0]) == pytest.approx(0.05635, abs=5e-6)
    assert sse_ratio(X, [4] * 6) == 1


@pytest.mark.parametrize("score", [calinski_harabasz_score, davies_bouldin_score])
@given(seed=st.integers(0, 999), column_count=st.integers(1, 20), k=st.integers(2, 30))
def test_scores_match_scikit_learn_after_excluding_noise(score, seed, column_count, k):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(200, column_count)), rng.integers(-1, k, size=200)
    expected = getattr(metrics, score.__name__)(X[labels >= 0], labels[labels >= 0])
    assert score(X, labels) == pytest.approx(expected, rel=1e-6)
    assert score(X, labels).noise_share == np.mean(labels < 0)


@pytest.mark.parametrize("score", [sse_ratio, calinski_harabasz_score, davies_bouldin_score])
def test_scores_are_invariant_to_scale_translation_and_dtype(score):
    X, labels = np.array([[0.0], [1], [10], [12]]), list("aabb")
    for transformed in X + 1.7e9, X * 1e-12, (X + 30_000).astype(np.float32):
        assert score(transformed, labels) == pytest.approx(score(X, labels))


def test_categorical_columns_count_as_one_hot_and_weights_as_repeats():
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(90, 2)), rng.integers(3, size=(90, 2))
    labels, counts = rng.choice([-1, 0, 1, 3], 90), rng.integers(4, size=90)
    actual = compute_sums_of_squares(Block.from_arrays(numbers, codes, counts), labels, [2, 0.5])
    one_hot = np.hstack([numbers, np.eye(3)[codes[:, 0]], np.eye(3)[codes[:, 1]] / 2])
    rows = np.repeat(np.arange(90), counts * (labels >= 0))

    def sum_squares(rows):
        return np.add.reduceat(one_hot[rows].var(0) * len(rows), [0, 1, 2, 5])

    np.testing.assert_allclose(actual.total, sum_squares(rows))
    np.testing.assert_allclose(
        actual.within, sum(sum_squares(rows[labels[rows] == label]) for label in (0, 1, 3))
    )


def test_large_offset_loses_no_precision():
    rows, labels = np.random.default_rng(0).integers(9, size=(50, 3)), np.arange(50) % 3
    expected, shifted = (calinski_harabasz_score(rows + offset, labels) for offset in (0, 1e12))
    assert shifted == pytest.approx(expected, rel=1e-6)
