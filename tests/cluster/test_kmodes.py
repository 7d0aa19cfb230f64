"""KModes and KPrototypes on categorical and mixed data, with the kmodes package as a reference."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.io import arff
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from coterie.cluster import KModes, KPrototypes
from coterie.errors import InputError

PEOPLE = {"city": ["York", "York", "Bath", "Bath"], "age": [20, 22, 60, 62]}


def make_responses(n=600, seed=0):
    rng = np.random.default_rng(seed)
    modes = rng.integers(4, size=(3, 8))[rng.integers(3, size=n)]
    return np.where(rng.random((n, 8)) < 0.3, rng.integers(4, size=(n, 8)), modes)


@pytest.mark.parametrize("init", ["Cao", "Huang", "random", "k-means++", "farthest"])
def test_modes_labels_and_cost_are_consistent(init):
    X = np.array(list("abcd"))[make_responses()]
    model = KModes(3, init=init, n_init=5, verbose=1, n_jobs=-1, random_state=0).fit(X)
    mismatches = (X[:, None] != model.cluster_centroids_).sum(2)
    assert_array_equal(model.transform(X), mismatches)
    assert_array_equal(model.labels_, mismatches.argmin(1))
    assert model.cost_ == mismatches.min(1).sum()
    assert_array_equal(
        model.cluster_centroids_[0], pd.DataFrame(X[model.labels_ == 0]).mode().iloc[0]
    )


def test_cost_is_no_higher_than_in_the_kmodes_package():
    kprototypes = pytest.importorskip("kmodes.kprototypes")
    X = np.column_stack([make_responses(150), np.random.default_rng(0).normal(size=150)])
    expected = kprototypes.KPrototypes(3, n_init=1, random_state=0).fit(
        X, categorical=list(range(8))
    )
    actual = KPrototypes(3, random_state=0).fit(X, categorical=list(range(8)))
    assert actual.gamma_ == pytest.approx(expected.gamma)
    assert actual.cost_ <= expected.cost_ + 1e-9
    reinitialized = KPrototypes(3, init=np.split(expected.cluster_centroids_, [1], axis=1))
    assert_array_equal(reinitialized.fit_predict(X, categorical=range(8)), expected.labels_)
    assert reinitialized.cluster_centroids_ == pytest.approx(expected.cluster_centroids_)


def test_any_k_up_to_the_distinct_row_count_is_supported():
    X = [[spend, "a"] for spend in (1, 2, 3, 4, 5, 6, 7, 1e6)]
    for seed in range(50):
        assert len(set(KPrototypes(6, n_init=1 + seed % 2, random_state=seed).fit(X).labels_)) == 6
    assert KPrototypes(8).fit(X).cost_ == 0
    with pytest.raises(InputError, match="only 2 distinct rows"):
        KModes(3).fit([["a"], ["b"]] * 10)


def test_default_gamma_is_half_the_mean_standard_deviation():
    assert KPrototypes(1).fit([[0, 1000, "a"], [2, 1002, "b"]]).gamma_ == 0.5
    assert KPrototypes(1).fit([[0, 0, "a"], [2, 2, "b"]]).gamma_ == 0.5
    assert KPrototypes(2).fit([[0.1, "a"], [0.1, "b"], [0.1, "b"]]).gamma_ == 1


def test_missing_number_is_imputed_with_the_weighted_mean():
    model = KPrototypes(1).fit([[0, "a"], [4, "a"], [None, "a"]], sample_weight=[3, 1, 9])
    assert model.cluster_centers_.tolist() == [[1, "a"]]


def test_kmodes_warns_if_categorical_omits_a_column():
    labels = KModes(2, random_state=0).fit_predict(pd.DataFrame(PEOPLE), categorical=[0, 1])
    with pytest.warns(UserWarning, match="KPrototypes"):
        model = KModes(2, random_state=0).fit(pd.DataFrame(PEOPLE), categorical=[0])
    assert_array_equal(model.labels_, labels)


def test_missing_values_are_one_level_and_unseen_levels_mismatch():
    model = KModes(3).fit([["web"], [None], ["shop"], [np.nan], ["web"]])
    assert model.cost_ == 0
    assert model.labels_[1] == model.labels_[3] == model.predict([[pd.NA]])[0]
    assert model.transform([["post"]]).tolist() == [[1, 1, 1]]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_centers_keep_their_types_and_are_valid_as_init(order):
    X = [row[order] for row in [(1.5, "x"), (2.5, "x"), (9, "y")]]
    model = KPrototypes(2, random_state=0).fit(X)
    assert sorted(model.cluster_centroids_.tolist()) == [[2.0, "x"], [9.0, "y"]]
    assert_array_equal(model.cluster_centers_[:, order], model.cluster_centroids_)
    for init in (model.cluster_centroids_, model.cluster_centers_):
        refitted = KPrototypes(2, init=init).fit(X)
        assert_array_equal(refitted.cluster_centroids_, model.cluster_centroids_)
        assert_array_equal(refitted.labels_, model.labels_)


@pytest.mark.parametrize("frame_class", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("columns", [["age", "city"], ["age"], ["city"]])
def test_columns_are_matched_by_name(frame_class, columns):
    model = KPrototypes(2).fit(frame_class(PEOPLE)[columns])
    assert_array_equal(model.predict(frame_class(PEOPLE)), model.labels_)
    assert model.labels_[0] == model.labels_[1] != model.labels_[2]


def test_level_count_may_exceed_16_bits():
    X = np.column_stack([np.arange(70_000), np.arange(70_000) % 2, np.arange(70_000) % 2])
    assert KModes(2, n_init=1).fit(X).cost_ == 69_998


def test_grid_search_selects_gamma():
    model = KPrototypes(2, categorical=["city"])
    search = GridSearchCV(model, {"gamma": [0.1, 9.0]}, cv=2).fit(pd.DataFrame(PEOPLE))
    assert search.best_estimator_.gamma_ == 0.1


def test_invalid_parameters_raise_input_error():
    people = pd.DataFrame(PEOPLE)
    with pytest.raises(InputError, match="init"):
        KPrototypes(1, init=[["Hull", 3]]).fit(people)
    with pytest.raises(InputError, match="gamma"):
        KPrototypes(1, gamma=-1).fit(people)
    with pytest.raises(InputError, match=r"categorical=\[0\]"):
        KPrototypes(1).fit(people).predict(people, categorical=[1])


def test_failed_refit_leaves_the_estimator_unfitted():
    model = KPrototypes(2).fit(pd.DataFrame(PEOPLE)).set_params(gamma=0)
    other_table = pd.DataFrame({"city": list("abcdef"), "age": 1})
    with pytest.raises(InputError, match="too close"):
        model.fit(other_table)
    with pytest.raises(NotFittedError):
        model.predict(other_table)


def test_bank_data_costs_no_more_than_in_weka(data):
    table = pd.DataFrame(arff.loadarff(data / "customers/bank-data.arff")[0]).drop(columns="id")
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.min()) / (numbers.max() - numbers.min())
    assert (
        max(KPrototypes(6, gamma=1, random_state=seed).fit(table).cost_ for seed in range(10))
        <= 1293
    )
