import json

import numpy as np
import polars as pl
import pytest

import coterie
from coterie.errors import InputError


def make_labeled_table(labels):
    spend = np.random.default_rng(0).normal(100, 10, len(labels)).round(2)
    return pl.DataFrame({"spend": spend, "my_cluster": labels})


def test_by_column_matches_in_any_case_and_spacing():
    summary = coterie.profile(make_labeled_table(["a", "b", "b"] * 10), "My Cluster").summary
    assert summary["by"] == "my_cluster"
    assert [(segment["id"], segment["name"]) for segment in summary["segments"]] == [
        (1, "b"),
        (2, "a"),
    ]


def test_labels_that_count_from_zero_keep_their_numbers():
    result = coterie.profile(make_labeled_table([0, 0, 0, 2, 2, 1] * 10), "my_cluster")
    assert list(result.labels[:6]) == [3, 3, 3, 2, 2, 1]
    assert [segment["name"] for segment in result.summary["segments"]] == ["1", "2", "0"]


def test_identifiers_are_refused_as_segments():
    with pytest.raises(InputError, match="single people"):
        coterie.profile(make_labeled_table([f"C{row}" for row in range(40)]), "my_cluster")


@pytest.mark.parametrize("role", ["describe", "outcome"])
def test_level_of_one_row_is_not_quoted(role):
    remarks = pl.Series(["moved after her divorce"] + ["fine"] * 29)
    table = make_labeled_table(["a", "b"] * 15).with_columns(remark=remarks)
    result = coterie.profile(table, "my_cluster", kind={"remark": "category"}, **{role: "remark"})
    assert "remark" in result.summary["population"]
    assert "divorce" not in json.dumps(result.summary)
