"""Outliers and extreme magnitudes give either correct segments or an `InputError`."""

import duckdb
import numpy as np
import polars as pl
import pytest

import coterie
from coterie import InputError
from coterie.metrics import adjusted_rand_score

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def make_table(row_count=150, seed=2, factor=1.0):
    centers = np.array([[50, 50], [58, 58], [50, 58]])[np.arange(row_count) % 3]
    x, y = factor * (centers + np.random.default_rng(seed).normal(size=(row_count, 2))).T
    return {"x": x, "y": y}


def assert_same_segments(result, expected, rows=slice(None)):
    assert result.summary["verdict"] == expected.summary["verdict"]
    assert adjusted_rand_score(result.labels[rows], expected.labels[rows]) == 1


@pytest.mark.parametrize("value", [1e6, 1e30, -1e30])
@pytest.mark.parametrize("scale", ["standard", "range", "robust", "none"])
@pytest.mark.parametrize(("row_count", "seed"), [(90, 4), (300, 0)])
def test_one_gross_outlier_does_not_change_the_segments(row_count, seed, scale, value):
    table = make_table(row_count, seed)
    expected = coterie.segment(table, scale=scale)
    table["x"][0] = value
    assert_same_segments(coterie.segment(table, scale=scale), expected, slice(1, None))


def test_gross_outlier_is_excluded_from_the_refit_on_all_rows(monkeypatch):
    monkeypatch.setattr("coterie.preprocessing.sampling.MAX_SAMPLE_ROWS", 150)
    table = make_table(300, 0)
    expected = coterie.segment(table)
    table["x"][0] = 1e30
    assert_same_segments(coterie.segment(table), expected, slice(1, None))


def test_gross_outlier_does_not_shrink_the_scale_of_a_mostly_constant_column():
    table = make_table() | {"z": np.where(np.arange(150) % 5, 0.0, np.linspace(1, 2, 150))}
    expected = coterie.segment(table, k=3).model.preprocessor
    table["z"][1] = 1e30
    factors = [
        next(
            transform.scale_factor
            for transform in preprocessor.numeric_transforms
            if transform.name == "z"
        )
        for preprocessor in (coterie.segment(table, k=3).model.preprocessor, expected)
    ]
    assert factors[0] == pytest.approx(factors[1], rel=0.02)


def test_five_distant_rows_still_form_a_segment():
    table = make_table()
    table["x"][:5] += 1e4
    labels = coterie.segment(table, k=4, method="kmeans", scale="none").labels.to_numpy()
    assert np.flatnonzero(labels == labels[0]).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("factor", "message"), [(1e-170, "underflow"), (1e160, "overflow")])
def test_column_of_extreme_magnitude_is_rejected_by_name(factor, message):
    table = make_table()
    with pytest.raises(InputError, match=f"'x'.*{message}.*Rescale"):
        coterie.segment(table | {"x": table["x"] * factor}, use=["x", "y"])


@pytest.mark.parametrize("factor", [1e-130, 1e-30, 1e-5, 1e30, 1e130])
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_segments_do_not_depend_on_the_unit(scale, factor, tmp_path):
    table = make_table(factor=factor)
    result = coterie.segment(table, scale=scale, use=["x", "y"])
    assert_same_segments(result, coterie.segment(make_table(), scale=scale))
    result.save(tmp_path)
    assert coterie.load(tmp_path).assign(table)["segment"].equals(result.labels)
    with duckdb.connect() as database:
        database.register("customers", pl.DataFrame(table))
        scored = database.sql(result.model.sql("customers")).pl()
    assert scored.sort("x")["segment"].to_list() == result.labels[table["x"].argsort()].to_list()


@pytest.mark.parametrize("weight", [1e-40, 1e40])
def test_segments_do_not_depend_on_the_unit_of_weights(weight):
    table = make_table() | {"plan": ["a", "b", "c"] * 50}
    results = [coterie.segment(table, weight=dict.fromkeys(table, value)) for value in (weight, 1)]
    assert_same_segments(*results)
    result = coterie.segment(table | {"w": np.full(150, weight)}, row_weight="w")
    assert_same_segments(result, coterie.segment(table))


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_extreme_weights_are_rejected(weight):
    table = make_table() | {"plan": ["a", "b", "c"] * 50}
    for name in ("x", "plan"):
        with pytest.raises(InputError, match=f"weight of '{name}'.*Rescale"):
            coterie.segment(table, weight={name: weight})
    with pytest.raises(InputError, match=r"row weight.*Rescale"):
        coterie.segment(table | {"w": np.full(150, weight)}, row_weight="w")
    with pytest.raises(InputError, match=r"sample_weight.*Rescale"):
        coterie.cluster.KMeans(2).fit(np.eye(4), sample_weight=weight)


@pytest.mark.parametrize(
    "call",
    [
        coterie.cluster.DBSCAN().fit,
        coterie.cluster.AgglomerativeClustering(3).fit,
        coterie.hierarchy.linkage,
        coterie.metrics.hopkins,
        coterie.metrics.k_distances,
        lambda X: coterie.metrics.silhouette_score(X, np.arange(150) % 3),
        lambda X: coterie.metrics.davies_bouldin_score(X, np.arange(150) % 3),
    ],
)
def test_array_whose_squares_underflow_is_rejected(call):
    with pytest.raises(InputError, match="underflow"):
        call(np.column_stack(list(make_table(factor=1e-170).values())))
