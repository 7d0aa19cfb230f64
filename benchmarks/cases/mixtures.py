"""Gaussian mixtures and latent classes."""

import warnings
from copy import copy
from functools import partial

import numpy as np

from benchmarks.data import make_blobs, make_category_codes
from benchmarks.harness import Case, Comparison


def call_without_warnings(fit, X):
    """Suppress the convergence warning that a fixed iteration count causes."""
    with warnings.catch_warnings(action="ignore"):
        return fit(X)


def make_both_models(k, **options):
    from sklearn import mixture

    from coterie.cluster import GaussianMixture

    return GaussianMixture(k, **options), mixture.GaussianMixture(k, **options)


def compare_from_same_parameters(row_count, column_count, k, covariance, steps=20):
    X, eye = make_blobs(row_count, column_count, k), np.eye(column_count)
    unit = {"full": np.array([eye] * k), "tied": eye, "diag": np.ones((k, column_count))}
    ours, peer_model = make_both_models(
        k,
        covariance_type=covariance,
        tol=0,
        max_iter=steps,
        reg_covar=1e-6,
        weights_init=np.full(k, 1 / k),
        means_init=X[:k],
        precisions_init=unit.get(covariance, np.ones(k)),
    )
    return Comparison(
        partial(call_without_warnings, ours.fit, X),
        {"scikit-learn": partial(call_without_warnings, peer_model.fit, X)},
        lambda a, b: np.allclose(a.means_, b.means_, atol=1e-5),
    )


def compare_defaults(make_input, k):
    """Compare default fits. The peer stops early, so ours matches if it is no worse."""
    X, (ours, peer_model) = make_input(), make_both_models(k, random_state=0)
    return Comparison(
        partial(call_without_warnings, ours.fit, X),
        {"scikit-learn": partial(peer_model.fit, X)},
        lambda a, b: a.score(X) > b.score(X) - 1e-3,
    )


def compare_scoring(method, row_count, column_count, k):
    X, (ours, peer_model) = (
        make_blobs(row_count, column_count, k),
        make_both_models(k, random_state=0, tol=1e-3),
    )
    peer_model.fit(X[:5000]), ours.fit(X[:5000])
    for name in ("weights_", "means_", "covariances_"):
        setattr(ours, name, getattr(peer_model, name))
    peers = {"scikit-learn": partial(getattr(peer_model, method), X)}
    return Comparison(partial(getattr(ours, method), X), peers, np.allclose)


def compare_latent_classes(row_count, column_count, k, levels=5, missing_fraction=0.0):
    from stepmix.stepmix import StepMix

    from coterie.cluster import LatentClass

    X = make_category_codes(row_count, column_count, k, levels)
    if missing_fraction:
        X = np.where(np.random.default_rng(0).random(X.shape) < missing_fraction, np.nan, X)
    ours = LatentClass(k, categorical="all", tol=0, max_iter=20, n_init=1, random_state=0)
    measurement = "categorical_nan" if missing_fraction else "categorical"
    peer_model = StepMix(
        k, measurement=measurement, max_iter=20, abs_tol=0, progress_bar=0, random_state=0
    )

    def results_match(model, peer):
        """Initializations differ, so compare the likelihood that each gives the peer's fit."""
        model, parameters = copy(model), peer.get_parameters()
        shares = parameters["measurement"]["pis"].reshape(k, column_count, -1)
        model.weights_ = parameters["weights"]
        model.probabilities_ = [
            shares[:, column, np.array(seen, int)] for column, seen in enumerate(model.categories_)
        ]
        return np.isclose(model.score(X), peer.score(X))

    peers = {"StepMix": partial(call_without_warnings, peer_model.fit, X)}
    return Comparison(partial(call_without_warnings, ours.fit, X), peers, results_match)


def make_structureless():
    return np.random.default_rng(0).normal(size=(20_000, 5))


def make_iris():
    from sklearn.datasets import load_iris

    return load_iris().data


CASES = [
    Case(f"Gaussian mixture, {name}", target, partial(*make_input))
    for name, target, *make_input in [
        (
            "full, 200k × 10, k=8, 20 steps",
            12,
            compare_from_same_parameters,
            200_000,
            10,
            8,
            "full",
        ),
        ("tied, 50k × 10, k=8, 20 steps", 2, compare_from_same_parameters, 50_000, 10, 8, "tied"),
        (
            "spherical, 50k × 10, k=8, 20 steps",
            2,
            compare_from_same_parameters,
            50_000,
            10,
            8,
            "spherical",
        ),
        ("diag, 10k × 500, k=8, 20 steps", 2, compare_from_same_parameters, 10_000, 500, 8, "diag"),
        (
            "full, 10k × 500, k=2, 3 steps",
            2,
            compare_from_same_parameters,
            10_000,
            500,
            2,
            "full",
            3,
        ),
        ("full, 10k × 2, k=200, 20 steps", 2, compare_from_same_parameters, 10_000, 2, 200, "full"),
        ("full, 200 × 2, k=2, 20 steps", 2, compare_from_same_parameters, 200, 2, 2, "full"),
        ("defaults, 100k × 10, k=8", 2, compare_defaults, partial(make_blobs, 100_000, 10, 8), 8),
        ("defaults, iris, k=3", 2, compare_defaults, make_iris, 3),
        ("defaults, structureless 20k × 5, k=4", 1, compare_defaults, make_structureless, 4),
        ("predict, 1M × 3, k=5", 2, compare_scoring, "predict", 1_000_000, 3, 5),
        ("predict_proba, 200 × 10, k=4", 2, compare_scoring, "predict_proba", 200, 10, 4),
        ("bic, 200k × 10, k=8", 2, compare_scoring, "bic", 200_000, 10, 8),
    ]
] + [
    Case(f"latent classes, {name}, 20 steps", target, partial(compare_latent_classes, *shape))
    for name, target, *shape in [
        ("50k × 12, k=6", 10, 50_000, 12, 6),
        ("300 × 6, k=2", 2, 300, 6, 2),
        ("10k × 12 of 50 levels, a fifth blank, k=4", 2, 10_000, 12, 4, 50, 0.2),
    ]
]
