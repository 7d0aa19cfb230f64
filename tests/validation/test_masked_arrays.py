"""A masked cell is a missing value in every public function."""

import dask.array
import numpy as np
import pytest

import coterie
from coterie import InputError, cluster, hierarchy, metrics

LABELS = np.arange(40) % 2
DATA = (np.random.default_rng(0).normal(size=(40, 2)) * 3 + 30 * LABELS[:, None]).round()


def mask_cell(values, dtype=float):
    masked = np.ma.array(values, dtype, copy=True)
    masked[(3,) + (0,) * (masked.ndim - 1)] = np.ma.masked
    return masked


def run_or_get_error(call, values):
    try:
        return np.asarray(call(values)).tolist()
    except InputError as error:
        return str(error)


def fit_estimator(name, X):
    estimator = getattr(cluster, name)()
    options = {"n_clusters": 2, "n_components": 2, "random_state": 0}
    estimator.set_params(**{key: options[key] for key in options.keys() & estimator.get_params()})
    estimator.fit(X)
    return estimator.score(X) if hasattr(estimator, "score") else estimator.predict(X)


ESTIMATORS = [name for name in cluster.__all__ if hasattr(getattr(cluster, name), "fit")]
CALLS = {name: lambda X, name=name: fit_estimator(name, X) for name in ESTIMATORS} | {
    "predict": lambda X: cluster.KMeans(2).fit(DATA).predict(X),
    "linkage": hierarchy.linkage,
    "gower": lambda X: hierarchy.linkage(X, "average", "gower"),
    "divisive": hierarchy.divisive,
    "silhouette": lambda X: metrics.silhouette_score(X, LABELS),
    "k_distances": metrics.k_distances,
}


@pytest.mark.parametrize("convert", [np.asanyarray, list])
@pytest.mark.parametrize("name", CALLS)
def test_masked_cell_is_missing(name, convert):
    expected = run_or_get_error(CALLS[name], mask_cell(DATA).filled(np.nan))
    assert run_or_get_error(CALLS[name], convert(mask_cell(DATA))) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: cluster.KMeans(2).fit(mask_cell(DATA, int)),
        lambda: cluster.KMeans(2).fit(dask.array.from_array(mask_cell(DATA), (10, 2))),
        lambda: cluster.KMeans(2).fit(DATA, sample_weight=mask_cell(np.ones(40))),
        lambda: metrics.silhouette_score(DATA, mask_cell(LABELS, int)),
        lambda: metrics.adjusted_rand_score(LABELS, mask_cell(LABELS, str)),
        lambda: hierarchy.linkage(mask_cell(np.ones(6))),
        lambda: hierarchy.cut_tree(mask_cell(hierarchy.linkage(DATA)), 2),
    ],
)
def test_masked_value_is_rejected_where_nan_is(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize("dtype", [float, np.float32, int, str, "M8[D]"])
def test_masked_cell_of_a_table_is_null(dtype):
    masked = mask_cell(DATA.astype(int).astype(dtype), dtype)
    structured = np.ma.zeros(40, [("x", masked.dtype)])
    structured["x"] = masked[:, 0]
    for table in (masked, {"x": masked[:, 0]}, structured):
        assert coterie.read(table).to_series().is_null().arg_true().to_list() == [3]


def test_segment_ignores_the_data_under_the_mask():
    masked = mask_cell(DATA)
    assert coterie.segment(masked).summary == coterie.segment(masked.filled(np.nan)).summary
