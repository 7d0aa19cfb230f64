"""No report, summary or model gives an individual's values, directly or by subtraction."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from support.generated_orders import make_order_log

import coterie

METHODS = ["auto", "kmeans", "kmedians", "kprototypes", "mixture", "hierarchical", "divisive"]


def make_table_with_outliers(row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "salary": [*rng.normal(50_000, 8000, row_count).round(), 987_654, 976_543],
            "debt": [*rng.normal(9000, 2000, row_count).round(), 876_543, 865_432],
            "bonus": [*rng.normal(500, 50, row_count).round(), 765_432, 754_321],
        }
    )


def read_outputs(result, directory):
    result.save(directory)
    paths = [directory / name for name in ("report.html", "summary.json", "model.json")]
    return "".join(path.read_text("utf-8") for path in paths if path.exists()).replace(",", "")


def get_sizes(result):
    return [segment["size"] for segment in result.summary["segments"]]


@pytest.mark.parametrize("k", [None, 2, 4, "3-5"])
@pytest.mark.parametrize("method", METHODS)
def test_outliers_join_the_nearest_segment(method, k):
    result = coterie.segment(make_table_with_outliers(), k, method, outcome="bonus")
    assert min(get_sizes(result)) >= 5
    assert not isinstance(k, int) or result.summary["k"] == k


@pytest.mark.parametrize("row_count", [60, 200, 30_000])
def test_outliers_are_counted_and_their_values_are_not_saved(row_count, tmp_path):
    table = make_table_with_outliers(row_count)
    result = coterie.segment(table, k=3, outcome="bonus", scale="none")
    assert min(get_sizes(result)) >= 5
    assert result.summary["evidence"]["outlier_rows"] >= 2
    outputs = read_outputs(result, tmp_path)
    assert not [value for value in table[-2:].to_numpy().flat if f"{value:.0f}" in outputs]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("row_count", "k"), [(40, 4), (200, 15), (1000, 8)])
def test_heavy_tails_leave_no_undersized_segment(row_count, k, seed):
    numbers = np.random.default_rng(seed).standard_t(2, (row_count, 2))
    sizes = get_sizes(coterie.segment(numbers, k=k, scale="none"))
    assert len(sizes) == k
    assert min(sizes) >= 5


def test_a_table_too_small_for_k_gets_neutral_segments_without_statistics():
    summary = coterie.segment(make_table_with_outliers(7), k=2, outcome="bonus").summary
    small = summary["segments"][1]
    assert (small["size"], small["name"], small["columns"]) == (2, "Segment 2", {})
    assert summary["population"]["salary"]["mean"] < 70_000
    assert [entry["id"] for entry in summary["outcomes"][0]["segments"]] == [1]
    assert [entry["id"] for entry in summary["map"]["segments"]] == [1]


@pytest.mark.parametrize("small_labels", [["Ann Lee"] * 2, ["Ann Lee", "Bo Yu"], [None, None]])
def test_summary_does_not_depend_on_the_values_of_withheld_rows(small_labels):
    table = make_table_with_outliers().with_columns(team=pl.Series(["a", "b"] * 100 + small_labels))
    other = table.with_columns(
        pl.when(pl.int_range(202) < 200).then(pl.exclude("team")).otherwise(pl.exclude("team") * 3)
    )
    first, second = (
        coterie.profile(frame, "team", outcome="bonus").summary for frame in (table, other)
    )
    assert first["excluded_rows"] == 2
    assert "Ann Lee" not in json.dumps(first)
    for key in ("population", "outcomes"):
        assert first[key] == second[key]
    assert first["population"]["debt"]["mean"] == pytest.approx(table["debt"][:200].mean())


def test_five_withheld_rows_are_part_of_the_population():
    table = make_table_with_outliers().with_columns(team=pl.Series(["a"] * 197 + list("bbccd")))
    summary = coterie.profile(table, "team", outcome="bonus").summary
    assert summary["population"]["debt"]["mean"] == pytest.approx(table["debt"].mean())
    assert [segment["withheld"] for segment in summary["segments"]] == [False, True, True, True]
    assert [entry["id"] for entry in summary["outcomes"][0]["segments"]] == [1]


@pytest.mark.parametrize("seed", range(6))
def test_no_sum_of_an_undersized_rfm_group_follows_from_published_totals(seed):
    result = coterie.rfm(make_order_log(seed=seed).head(150 + 50 * seed), k=3)
    rfm, customers = result.summary["rfm"], result.segments
    masks = {("rfm_group", entry["name"]): entry for entry in rfm["groups"] if entry["size"]}
    masks |= {("segment", entry["id"]): entry for entry in rfm["segments"]}
    published, undersized = [np.ones(len(customers))], []
    for (column, key), entry in masks.items():
        members = (customers[column] == key).to_numpy()
        if entry["size"] < 5:
            undersized.append(members)
        if entry["means"]["monetary"] is not None:
            published.append(members)
    assert undersized
    rank = np.linalg.matrix_rank(np.array(published))
    assert all(np.linalg.matrix_rank(np.array([*published, entry])) > rank for entry in undersized)


def test_order_totals_are_withheld_beside_an_undersized_segment(tmp_path):
    log = pl.DataFrame(
        {
            "customer": range(8),
            "date": ["2026-03-01"] * 7 + ["2026-01-01"],
            "amount": [10.0, 11, 12, 13, 14, 15, 16, 987_654],
        }
    )
    result = coterie.rfm(log, k=2)
    assert get_sizes(result) == [7, 1]
    assert result.summary["rfm"]["ledger"]["total"] == {"lines": 8, "amount": None}
    result.save(tmp_path)
    assert "987" not in (tmp_path / "report.html").read_text("utf-8").split("<h3>A map")[0]


@pytest.mark.parametrize("method", ["hierarchical", "divisive", "dbscan"])
def test_models_of_trees_and_dbscan_hold_no_row(method):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(200, 2)) + 8 * rng.integers(2, size=(200, 2))
    result = coterie.segment(numbers, method=method, scale="none")
    steps, stored = (
        result.model.preprocessor.numeric_transforms,
        result.model.predictor.prototype_numbers,
    )
    rows = numbers[:, [int(step.name[-1]) - 1 for step in steps]] * [
        step.scale_factor for step in steps
    ]
    assert len(stored) <= len(numbers) / 5
    assert cdist(stored, rows).min() > 1e-6
    assert result.model.assign(numbers)["segment"].equals(result.labels)


@pytest.mark.parametrize("name", ["fcps/chainlink", "fcps/atom", "sipu/spiral", "fcps/lsun"])
def test_prototypes_follow_rings_and_chains(data, name):
    numbers, labels = (
        np.loadtxt(data / f"benchmarks/{name}.{end}.gz") for end in ("data", "labels0")
    )
    eps = {"fcps/chainlink": 0.15, "fcps/atom": 20, "sipu/spiral": 2, "fcps/lsun": 0.5}[name]
    result = coterie.segment(numbers, method="dbscan", eps=eps, min_samples=3, scale="none")
    assert adjusted_rand_score(labels, result.labels) > 0.99


def test_the_map_holds_counts_of_at_least_five_rows():
    numbers = np.random.default_rng(0).normal(size=(300, 2))
    for segment in coterie.segment(numbers, k=3).summary["map"]["segments"]:
        assert len(segment["x"]) == len(segment["counts"]) < 20
        assert min(segment["counts"]) >= 5


@pytest.mark.parametrize("method", ["auto", "kmodes", "mixture", "hierarchical"])
@pytest.mark.parametrize("row_count", [60, 600])
def test_a_level_of_one_row_is_not_saved(row_count, method, tmp_path):
    employers = ["Lee Holdings", *np.resize(["Acme", "Globex", "Initech"], row_count + 1)]
    table = make_table_with_outliers(row_count).with_columns(employer=pl.Series(employers))
    result = coterie.segment(table, 3, method)
    assert "employer" in result.model.preprocessor.column_names
    query = "" if method == "hierarchical" else result.model.sql("customers")
    assert "lee hold" not in (read_outputs(result, tmp_path) + query).lower()
    with pytest.warns(UserWarning, match="saw only once"):
        assert result.model.assign(table)["segment"].equals(result.labels)


@pytest.mark.parametrize(
    ("title", "last_row", "quote"),
    [
        ("Prepared for Ann Lee\n\n", "", "Ann Lee"),
        ("", "Compiled by Ann Lee in March,,\n", "Ann Lee"),
        ("", "41,17,Ann Lee\n", "Ann Lee"),
        ("", "41,17,Zoë\n", "Zoë"),
    ],
)
def test_warnings_quote_cells_only_outside_files(title, last_row, quote, tmp_path):
    rows = [f"{20 + i % 17},{i % 7 * 3.5},{['low', 'medium', 'high'][i % 3]}\n" for i in range(90)]
    path = tmp_path / "table.csv"
    path.write_text(f"{title}age,spend,loyalty\n{''.join(rows)}{last_row}", "cp1252")
    result = coterie.segment(path, k=2)
    assert quote in " ".join(result.warnings)
    assert quote not in read_outputs(result, tmp_path / "out")
