"""LatentClass recovers generated classes, and omits missing values from the likelihood."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie.cluster import LatentClass
from coterie.errors import InputError
from coterie.metrics import adjusted_rand_score


def make_responses(row_count=900, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])
    random_codes = rng.integers(3, size=(row_count, 8))
    return np.where(rng.random((row_count, 8)) < 0.7, classes[:, None], random_codes), classes


def make_customers():
    rng = np.random.default_rng(0)
    is_high_spender = rng.random(400) < 0.4
    plan = np.where(is_high_spender ^ (rng.random(400) < 0.1), "gold", "basic")
    frame = pd.DataFrame({"spend": rng.normal(100 + 60 * is_high_spender, 10), "plan": plan})
    return frame.assign(city=rng.choice(["Leeds", "York"], 400)), is_high_spender


@parametrize_with_checks([LatentClass()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_codes_and_text_recover_the_generated_classes():
    codes, classes = make_responses()
    model = LatentClass(3, random_state=0).fit(codes)
    assert adjusted_rand_score(classes, model.labels_) > 0.95
    assert len(model.categorical_) == 8
    assert np.mean(
        [probabilities.max(1) for probabilities in model.probabilities_]
    ) == pytest.approx(0.8, abs=0.02)
    text = np.array(["a", "b", "c"])[codes]
    assert LatentClass(3, random_state=0).fit(text).bic(text) == model.bic(codes)


def test_many_levels_and_missing_values_do_not_merge_classes():
    rng = np.random.default_rng(0)
    classes, probabilities = (
        rng.integers(4, size=2000),
        rng.dirichlet(np.full(50, 0.5), size=(12, 4)),
    )
    codes = (rng.random((12, 2000, 1)) > probabilities.cumsum(2)[:, classes]).sum(2).T
    table = np.where(rng.random(codes.shape) < 0.2, np.nan, codes)
    labels = LatentClass(4, categorical="all", random_state=0).fit_predict(table)
    assert adjusted_rand_score(classes, labels) > 0.95


def test_more_classes_than_distinct_rows_is_rejected():
    with pytest.raises(InputError, match="only 2 distinct rows"):
        LatentClass(3).fit([["a"], ["b"]] * 10)


def test_criteria_select_the_generated_class_count():
    codes, _ = make_responses()
    models = [LatentClass(k, n_init=1, random_state=0).fit(codes) for k in range(1, 6)]
    assert np.argmin([model.bic(codes) for model in models]) == 2
    assert np.argmin([model.icl(codes) for model in models]) == 2


def test_two_classes_over_2_and_5_levels_have_11_parameters():
    codes = np.random.default_rng(0).integers([2, 5], size=(200, 2))
    model = LatentClass(2, random_state=0).fit(codes)
    assert model.bic(codes) + 400 * model.score(codes) == pytest.approx(11 * np.log(200))


def test_missing_values_and_unseen_levels_are_omitted_from_the_likelihood():
    frame, _ = make_customers()
    model = LatentClass(2, random_state=0).fit(frame)
    queries = pd.DataFrame(
        {"spend": np.nan, "plan": [None, np.nan, "", "new", "gold"], "city": None}
    )
    np.testing.assert_allclose(model.predict_proba(queries)[:4], [model.weights_] * 4)
    gold_probability = (
        model.weights_ @ model.probabilities_[0][:, model.categories_[0].index("gold")]
    )
    np.testing.assert_allclose(
        model.score_samples(queries), [0, 0, 0, 0, np.log(gold_probability)], atol=1e-12
    )


def test_missing_values_form_no_class_and_empty_columns_are_ignored():
    frame, is_high_spender = make_customers()
    frame.loc[:199, "city"], frame.loc[:39, "spend"] = None, np.nan
    model = LatentClass(2, random_state=0).fit(frame)
    assert adjusted_rand_score(is_high_spender, model.labels_) > 0.9
    assert model.categories_ == [["basic", "gold"], ["Leeds", "York"]]
    with_empty_columns = frame.assign(
        empty_number=np.nan, empty_text=pd.Series([None] * 400, dtype="string")
    )
    refitted = LatentClass(2, random_state=0).fit(with_empty_columns)
    assert refitted.lower_bound_ == pytest.approx(model.lower_bound_)


def test_single_class_has_the_observed_frequencies_and_moments():
    frame = pl.DataFrame({"x": [1.5, None, 20.25, 9.0, 11.0], "c": ["a", "a", None, "b", "a"]})
    model = LatentClass(1).fit(frame)
    np.testing.assert_allclose(model.probabilities_[0], [[0.75, 0.25]])
    assert model.means_.item() == pytest.approx(frame["x"].mean())
    assert model.variances_.item() == pytest.approx(frame["x"].var(ddof=0))


def test_weights_are_equivalent_to_repeated_rows_and_columns_match_by_name():
    frame, _ = make_customers()
    counts = np.random.default_rng(0).integers(4, size=400)
    weighted = LatentClass(2, random_state=0).fit(frame, sample_weight=counts)
    repeated = frame.loc[frame.index.repeat(counts)]
    unweighted = LatentClass(2, random_state=0).fit(repeated)
    assert weighted.bic(frame, counts) == pytest.approx(unweighted.bic(repeated))
    np.testing.assert_array_equal(weighted.predict(frame.iloc[:, ::-1]), weighted.labels_)


def test_only_integer_columns_of_small_range_are_inferred_categorical():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(18, 80, 99), rng.integers(1, 6, 99), rng.random(99)])
    X[0] = np.nan
    assert LatentClass(1).fit(X).categorical_.tolist() == [1]
    assert LatentClass(1, categorical=[]).fit(X).numeric_.tolist() == [0, 1, 2]


def test_likelihood_matches_stepmix():
    stepmix = pytest.importorskip("stepmix.stepmix")
    codes = make_responses()[0].astype(float)
    codes[np.random.default_rng(1).random(codes.shape) < 0.15] = np.nan
    options = {"measurement": "categorical_nan", "verbose": 0, "progress_bar": 0}
    reference = stepmix.StepMix(3, n_init=5, random_state=0, **options).fit(codes)
    assert LatentClass(3, random_state=0).fit(codes).score(codes) == pytest.approx(
        reference.score(codes)
    )


def test_votes_with_abstentions_recover_the_parties(data):
    votes = pd.read_csv(data / "labelled/house-votes-84.data", header=None, na_values="?")
    labels = LatentClass(2, random_state=0).fit_predict(votes.iloc[:, 1:])
    assert adjusted_rand_score(votes[0], labels) > 0.5


def test_failed_refit_leaves_the_estimator_unfitted():
    model = LatentClass(2).fit([["a"], ["b"], ["b"]])
    with pytest.raises(InputError, match="n_components"):
        model.set_params(n_components=9).fit([["x"], ["y"]])
    with pytest.raises(NotFittedError):
        model.predict([["x"]])
