"""The main job and `assign`, through the Python calls."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import coterie
from coterie import InputError
from coterie.datasets import make_customers
from coterie.options.columns import ColumnOptions
from coterie.options.reading import ReadOptions
from coterie.preprocessing import sampling
from coterie.tables.table import Table

METHODS = ["auto", "kmeans", "kmedians", "spherical", "kmodes", "kprototypes", "mixture"]
METHODS += ["hierarchical", "divisive", "dbscan"]


@pytest.fixture(scope="module")
def table():
    return make_customers(600, seed=1)


@pytest.fixture(scope="module")
def result(table):
    return coterie.segment(table, k=4, method="kmeans")


@pytest.mark.parametrize("method", METHODS)
def test_saved_model_reproduces_the_fit(table, method, tmp_path):
    result = coterie.segment(table, k=None if method == "dbscan" else 3, method=method)
    result.save(tmp_path)
    assert coterie.load(tmp_path / "model.json").assign(table).equals(result.segments)
    assert result.segments["confidence"].is_between(0, 1).all()
    sizes = [segment["size"] for segment in result.summary["segments"]]
    assert sizes == sorted(sizes, reverse=True) == np.bincount(result.labels)[1:].tolist()


@pytest.mark.parametrize("method", ["kmeans", "kprototypes", "mixture", "hierarchical"])
def test_table_larger_than_its_sample_is_refitted_on_every_row(table, method, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 200)
    result = coterie.segment(table, k=4, method=method)
    assert sum(segment["size"] for segment in result.summary["segments"]) == len(table)
    assert result.model.assign(table).equals(result.segments)


@pytest.mark.parametrize("sample_rows", [200, 10_000])
def test_order_of_rows_and_columns_does_not_matter(table, sample_rows, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", sample_rows)
    shuffled = table.sample(fraction=1, shuffle=True, seed=3).select(table.columns[::-1])
    first, second = (coterie.segment(frame).segments for frame in (table, shuffled))
    assert first.drop("confidence").equals(second.sort("customer_id").drop("confidence"))


def test_sample_of_few_distinct_rows_keeps_their_shares(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 2000)
    levels = pl.DataFrame({"plan": ["a"] * 14_000 + ["b"] * 5000 + ["c"] * 1000})
    sampled = sampling.draw_sample(
        Table.from_inferred_schema(levels, ColumnOptions(), ReadOptions()), seed=0
    )
    counts = [(sampled["plan"] == level).sum() for level in "abc"]
    assert counts == pytest.approx([1400, 500, 100], rel=0.25)


@pytest.mark.parametrize("unit", [1, 100])
def test_categories_can_outweigh_an_amount_in_any_unit(unit):
    table = {"income": np.array([30000, 31000, 60000, 61000]) * unit}
    table |= {f"choice{i}": list("abab") for i in range(5)}
    labels = coterie.segment(pd.DataFrame(table), k=2, method="kprototypes").labels.tolist()
    assert labels[0] == labels[2] != labels[1] == labels[3]


def test_output_frame_matches_the_input_library(table, result):
    frame = table.to_pandas().set_axis(range(1000, 1600))
    assigned = result.model.assign(frame)
    assert isinstance(assigned, pd.DataFrame)
    assert assigned.index.equals(frame.index)
    assert assigned["segment"].tolist() == result.labels.to_list()
    assert result.model.assign(table.to_arrow())["segment"].to_pylist() == result.labels.to_list()


def test_rows_without_an_id_are_numbered_from_one(table, result):
    with pytest.warns(UserWarning, match="customer_id"):
        assigned = result.model.assign(table.drop("customer_id").head(3))
    assert assigned["row"].to_list() == [1, 2, 3]


def test_id_column_called_name_gets_a_prefix(table):
    named = table.rename({"customer_id": "name"})
    segments = coterie.segment(named, k=2, method="kmeans", id="name").segments
    assert segments.columns == ["input_name", "segment", "name", "confidence"]


def test_html_repr_embeds_the_report(result):
    html = result._repr_html_()
    assert html.startswith("<iframe sandbox ")
    assert html.count("<") == 2
    assert all(name in html for name in result.model.names.values())


def test_unseen_levels_are_counted(table, result):
    with pytest.warns(UserWarning, match="channel: 5 of the rows"):
        result.model.assign(table.head(5).with_columns(channel=pl.lit("Fax")))


def test_heavily_weighted_column_determines_the_segments(table):
    result = coterie.segment(table, k=2, method="kmeans", weight={"age": 20})
    ages = (
        table.with_columns(result.labels)
        .group_by("segment")
        .agg(low=pl.min("age"), high=pl.max("age"))
    )
    younger, older = ages.sort("low").rows(named=True)
    assert older["low"] > younger["high"] - 3


def test_assign_follows_edits(table, result):
    edited = result.model.edit(rename={1: "Loyal"}, merge=[(4, 2)]).assign(table)
    assert edited["segment"].equals(result.labels.replace(4, 2))
    assert set(edited.filter(segment=1)["name"]) == {"Loyal"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"rename": {9: "x"}}, "no segment 9"),
        ({"rename": {1: "x", 2: "x"}}, "name of its own"),
        ({"merge": [(1, 1)]}, "at least two"),
        ({"merge": [1, 2]}, "lists"),
        ({"rename": {"1": "x"}}, "no segment '1'"),
        ({"rename": {1: None}}, "name of its own"),
    ],
)
def test_impossible_edits_are_refused(result, edit, message):
    with pytest.raises(InputError, match=message):
        result.model.edit(**edit)


def test_profile_counts_given_segments(table):
    summary = coterie.profile(table, by="region").summary
    counts = dict(table["region"].value_counts().iter_rows())
    assert summary["noise"]["size"] == counts.pop(None)
    assert {segment["name"]: segment["size"] for segment in summary["segments"]} == counts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": "8-3"}, "`k` must"),
        ({"k": 0}, "`k` must"),
        ({"k": 2.5}, "`k` must"),
        ({"k": 9, "use": "channel"}, "distinct"),
        ({"method": "best"}, "`method` must be one of"),
        ({"use": "agee"}, "agee"),
        ({"weight": {"age": -1}}, "above 0"),
        ({"weight": {"customer_id": 2}}, "forms segments"),
        ({"eps": 1}, "dbscan"),
        ({"seed": -1}, "`seed` must"),
        ({"weight": "age"}, "dict by column"),
        ({"kind": ["age"]}, "dict by column"),
        ({"row_weight": np.ones(600)}, "as a column"),
    ],
)
def test_bad_options_are_named(table, options, message):
    with pytest.raises(InputError, match=message):
        coterie.segment(table, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"k": np.arange(2, 4), "seed": np.int64(2), "weight": pd.Series({"age": 2})},
        {"k": 2, "seed": True, "weight": {"age": True}},
        {"method": "dbscan", "eps": np.float32(1.5), "min_samples": 600 / 100},
        {"method": "dbscan", "min_samples": 4.5},
    ],
)
def test_numpy_and_bool_options_survive_saving(table, options, tmp_path):
    result = coterie.segment(table, **options)
    result.save(tmp_path)
    assert coterie.load(tmp_path).fit_options == result.model.fit_options
    assert json.dumps(result.summary)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model.update(format_version=999), "newer"),
        (lambda model: model.pop("assigner"), "damaged"),
        (lambda model: model["assigner"]["numbers"].pop(), "damaged"),
        (lambda model: model["assigner"]["numbers"][0].pop(), "damaged"),
        (lambda model: model["assigner"]["numbers"][0].__setitem__(0, None), "damaged"),
        (lambda model: model["preparation"]["codes"][0]["levels"].append("more"), "damaged"),
        (lambda model: model["segments"].pop(), "damaged"),
        (lambda model: model.update(columns=[]), "damaged"),
    ],
)
def test_damaged_or_newer_model_is_refused(result, tmp_path, damage, message):
    path = tmp_path / "model.json"
    result.model.save(path)
    model = json.loads(path.read_text())
    damage(model)
    path.write_text(json.dumps(model))
    with pytest.raises(InputError, match=message):
        coterie.load(path)


def test_duplicated_rows_are_not_natural_groups():
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(100, 3))).with_row_index("id")
    copies = coterie.segment(pl.concat([noise] * 12), id="id")
    assert copies.summary["verdict"] != "natural"
    assert len(copies.labels) == 1200
