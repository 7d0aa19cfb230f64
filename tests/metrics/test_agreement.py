"""The adjusted Rand index, contingency tables and label encoding."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from coterie.errors import InputError
from coterie.metrics import adjusted_rand_score
from coterie.metrics.agreement import build_contingency_table, compute_adjusted_rand
from coterie.validation.labels import encode_labels


@given(st.lists(st.tuples(st.integers(-2, 3), st.integers(-1, 30)), max_size=60))
def test_adjusted_rand_matches_scikit_learn(pairs):
    first, second = np.array(pairs, int).reshape(-1, 2).T
    expected = metrics.adjusted_rand_score(first, second)
    assert adjusted_rand_score(first, second) == pytest.approx(expected)


@pytest.mark.parametrize(
    "labels",
    [
        list("bbaac"),
        pd.Series(list("bbaac"), dtype="category"),
        pl.Series(list("bbaac")),
        [0.5, 0.5, -1, -1, 9],
        np.array([255, 255, 0, 0, 1], np.uint8),
        [10**15, 10**15, 0, 0, -5],
    ],
)
def test_labels_may_be_of_any_type(labels):
    assert adjusted_rand_score(labels, [0, 0, 1, 1, 2]) == 1


def test_many_rows_and_labels_neither_overflow_nor_exhaust_memory():
    indices = np.arange(200_000)
    for first, second in (indices // 2, indices // 3), (indices % 2, indices % 4):
        expected = metrics.adjusted_rand_score(first, second)
        assert adjusted_rand_score(first, second) == pytest.approx(expected)


def test_contingency_table_sums_weights_and_excludes_noise():
    table = build_contingency_table(
        np.array([0, 0, 1, -1]), np.array([1, 1, 0, 0]), np.array([1.0, 2, 4, 8])
    )
    assert table.tolist() == [[0, 3], [4, 0]]
    assert compute_adjusted_rand(table) == 1


def test_unequal_lengths_raise_input_error():
    with pytest.raises(InputError, match="2 and 3"):
        adjusted_rand_score([0, 1], [0, 1, 1])


@pytest.mark.parametrize("labels", [[7e9, -1, 7e9, 0.5], [2**60, -1, 2**60, 2**60 - 1]])
def test_numeric_labels_are_encoded_in_sorted_order(labels):
    assert encode_labels(labels).tolist() == [2, 0, 2, 1]
    assert encode_labels(labels, keep_noise=True).tolist() == [1, -1, 1, 0]
