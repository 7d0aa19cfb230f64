"""GaussianMixture agrees with scikit-learn, and is robust to ties and to extreme scales."""

import inspect
import logging

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from coterie.cluster import GaussianMixture
from coterie.errors import InputError
from coterie.metrics import adjusted_rand_score

parametrize_covariance = pytest.mark.parametrize(
    "covariance", ["full", "tied", "diag", "spherical"]
)


def make_blobs(row_count=600, separation=4.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=row_count)
    return rng.normal(size=(row_count, 3)) + separation * np.eye(3)[labels], labels


@parametrize_with_checks([GaussianMixture()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_parameters_match_scikit_learn():
    actual, expected = map(inspect.signature, (GaussianMixture, mixture.GaussianMixture))
    assert list(actual.parameters) == list(expected.parameters)


@parametrize_covariance
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_same_initialization_matches_scikit_learn(covariance):
    X, _ = make_blobs(separation=2)
    initial = mixture.GaussianMixture(
        3, covariance_type=covariance, max_iter=1, random_state=0
    ).fit(X)
    options = {f"{name}_init": getattr(initial, f"{name}_") for name in ("weights", "precisions")}
    options |= {"means_init": X[:3], "covariance_type": covariance, "reg_covar": 0.05}
    actual = GaussianMixture(3, tol=0, max_iter=15, **options).fit(X)
    expected = mixture.GaussianMixture(3, tol=0, max_iter=15, **options).fit(X)
    for name in vars(expected).keys() - expected.get_params().keys() - {"lower_bound_"}:
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), 0, 1e-9, name)
    for name in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        np.testing.assert_allclose(getattr(actual, name)(X), getattr(expected, name)(X), 0, 1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_default_tolerance_reaches_the_likelihood_maximum(seed):
    rng = np.random.default_rng(seed)
    x = np.concatenate([rng.normal(size=1600), rng.normal(2, size=400)])
    model = GaussianMixture(2, random_state=0).fit(x[:, None])

    def compute_loss(theta):
        return -np.log(
            theta[0] * norm.pdf(x, theta[1], theta[3])
            + (1 - theta[0]) * norm.pdf(x, theta[2], theta[4])
        ).sum()

    fitted_theta = [model.weights_[0], *model.means_.ravel(), *np.sqrt(model.covariances_.ravel())]
    assert model.converged_
    assert (
        compute_loss(fitted_theta) - minimize(compute_loss, fitted_theta, method="Nelder-Mead").fun
        < 0.02
    )
    with pytest.warns(ConvergenceWarning, match="after 5 steps"):
        assert not GaussianMixture(2, max_iter=5).fit(x[:, None]).converged_


def test_two_diagonal_gaussians_in_three_dimensions_have_13_parameters():
    X, _ = make_blobs()
    model = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    assert model.bic(X) + 2 * len(X) * model.score(X) == pytest.approx(13 * np.log(len(X)))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_posterior_is_invariant_to_scale_and_translation(covariance):
    X, _ = make_blobs()
    X[:, 2] = X[:, 2].round()
    scales, model = np.array([1e-9, 1, 1e9]), GaussianMixture(3, covariance_type=covariance)
    expected = model.set_params(random_state=0).fit(X).predict_proba(X)
    transformed = (X + np.array([0, 1e6, 0])) * scales
    np.testing.assert_allclose(
        model.fit(transformed).predict_proba(transformed), expected, atol=1e-4
    )


@parametrize_covariance
@pytest.mark.parametrize("distribution", ["ratings", "counts", "zeros"])
def test_no_component_collapses_onto_ties(covariance, distribution):
    rng = np.random.default_rng(0)
    X = {
        "ratings": rng.integers(1, 6, (800, 2)),
        "counts": rng.poisson(1.0, (800, 2)),
        "zeros": rng.exponential(size=(800, 2)) * (rng.random((800, 2)) < 0.6),
    }[distribution]
    model = GaussianMixture(6, covariance_type=covariance, random_state=0).fit(X)
    has_matrices = covariance in ("full", "tied")
    assert (
        np.linalg.eigvalsh(model.covariances_) if has_matrices else model.covariances_
    ).min() > 0.01


@parametrize_covariance
def test_constant_within_component_column_keeps_exact_means(covariance):
    X = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]
    model = GaussianMixture(2, covariance_type=covariance, means_init=[[2, 2], [9, 2]]).fit(X)
    np.testing.assert_allclose(model.means_, [[1, 2], [10, 2]])
    assert model.covariances_.max() > 1
    assert model.lower_bound_ == pytest.approx(model.score(X))
    X = np.repeat([1, 5, 9], [30, 20, 10])[:, None]
    model = GaussianMixture(3, covariance_type=covariance, random_state=0).fit(X)
    np.testing.assert_allclose(np.sort(model.means_[:, 0]), [1, 5, 9])
    np.testing.assert_allclose(np.sort(model.weights_), [1 / 6, 1 / 3, 1 / 2])


@pytest.mark.parametrize("ridge", [1e-6, 0.5])
def test_regularized_fit_converges(ridge):
    assert GaussianMixture(5, reg_covar=ridge, random_state=0).fit(make_blobs()[0]).converged_


@parametrize_covariance
@pytest.mark.parametrize("separation", [1e5, 1e9])
def test_distant_clusters_keep_their_own_variance(covariance, separation):
    X, true_labels = make_blobs(separation=separation)
    model = GaussianMixture(3, covariance_type=covariance, random_state=0).fit(X)
    assert adjusted_rand_score(true_labels, model.labels_) == 1
    assert 0.7 < model.covariances_.max() < 1.3


@parametrize_covariance
def test_constant_duplicate_and_outlying_columns_give_a_finite_fit(covariance):
    X, _ = make_blobs()
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])
    X[:2, :4] = [[1e9], [3e9]]
    model = GaussianMixture(4, covariance_type=covariance, random_state=0).fit(X)
    assert model.converged_
    assert np.isfinite(model.precisions_).all()
    np.testing.assert_allclose(model.predict_proba(X * 1e100).sum(1), 1)


@parametrize_covariance
def test_weights_are_equivalent_to_repeated_rows(covariance):
    X = make_blobs(200)[0].round()
    counts = np.random.default_rng(0).integers(4, size=200)
    model = GaussianMixture(3, covariance_type=covariance, means_init=4 * np.eye(3))
    means, bic = model.fit(X.repeat(counts, 0)).means_, model.bic(X.repeat(counts, 0))
    np.testing.assert_allclose(model.fit(X, sample_weight=counts).means_, means, atol=1e-3)
    assert model.bic(X, counts) == pytest.approx(bic)


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random_from_data", "random"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_initialization_recovers_separated_clusters(init_params, dtype):
    X, true_labels = make_blobs(separation=8)
    model = GaussianMixture(3, init_params=init_params, n_init=5, random_state=0)
    labels = model.fit_predict(X := X.astype(dtype))
    assert adjusted_rand_score(true_labels, labels) == 1
    np.testing.assert_array_equal(model.predict(X), labels)
    assert model.score(X) == pytest.approx(model.lower_bound_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_start_continues_from_the_previous_fit():
    X, options = make_blobs(separation=2)[0], {"tol": 0, "random_state": 0}
    resumed = GaussianMixture(3, max_iter=4, warm_start=True, **options).fit(X).fit(X)
    uninterrupted = GaussianMixture(3, max_iter=8, **options).fit(X)
    np.testing.assert_allclose(resumed.means_, uninterrupted.means_)


@parametrize_covariance
def test_samples_follow_the_mixture(covariance):
    X = make_blobs()[0] @ np.triu(np.ones((3, 3)))
    model = GaussianMixture(3, covariance_type=covariance, random_state=0).fit(X)
    samples, labels = model.sample(20_000)
    refitted = GaussianMixture(3, covariance_type=covariance, means_init=model.means_).fit(samples)
    np.testing.assert_allclose(refitted.covariances_, model.covariances_, atol=0.25)
    np.testing.assert_allclose(np.bincount(labels) / 20_000, model.weights_, atol=0.02)


def test_frames_grid_search_and_logging(caplog):
    frame = pd.DataFrame(make_blobs(separation=8)[0], columns=list("abc"))
    search = GridSearchCV(GaussianMixture(random_state=0), {"n_components": [1, 2, 3]}, cv=2)
    model = search.fit(frame).best_estimator_
    assert model.n_components == 3
    np.testing.assert_array_equal(model.predict(frame[list("cab")]), model.labels_)
    with caplog.at_level(logging.INFO, "coterie"):
        model.set_params(verbose=1, verbose_interval=2).fit(frame)
    assert "Step 2" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 3}, "2 distinct rows"),
        ({"n_components": 30}, "more than the rows"),
        ({"covariance_type": "round"}, "covariance_type"),
        ({"means_init": [[0, 0, 0]]}, "means_init"),
        ({"weights_init": [0.5]}, "sum to 1"),
        ({"precisions_init": [[[1, 2], [2, 1]]]}, "positive definite"),
        ({"n_components": 2, "reg_covar": 0}, "zero variance"),
    ],
)
def test_invalid_parameters_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(**options).fit(np.tile([[0.0, 1], [5, 7]], (10, 1)))


def test_iris_reaches_the_known_maximum(data):
    X = pd.read_csv(data / "labelled/iris.data", header=None).iloc[:, :4]
    expected = mixture.GaussianMixture(3, tol=1e-9, random_state=0).fit(X).score(X)
    for seed in range(5):
        assert GaussianMixture(3, random_state=seed).fit(X).score(X) == pytest.approx(
            expected, 1e-4
        )


def test_assigned_parameters_can_replace_a_fit():
    model = GaussianMixture(2, covariance_type="spherical")
    model.weights_, model.means_, model.covariances_ = [0.5, 0.5], [[0, 0], [4, 4]], [1, 1]
    assert model.predict([[1, 0], [3, 3]]).tolist() == [0, 1]
    assert model.score([[2, 2]]) == pytest.approx(-4 - np.log(2 * np.pi))
    with pytest.raises(InputError, match="columns"):
        model.predict([[1, 2, 3]])
