"""Profiles of given segments."""

from functools import partial

import numpy as np
import polars as pl

import coterie
from benchmarks.data import make_mixed_table
from benchmarks.harness import Case, Comparison
from coterie.datasets import make_customers


def compare_profile(make_input, by, measured):
    """Compare with a script that computes the same parts: distributions, rules and a map."""
    import pandas as pd
    from sklearn.decomposition import PCA
    from sklearn.tree import DecisionTreeClassifier

    table = make_input()
    frame, categories = table.to_pandas(), table.drop(by).select(pl.col(pl.String)).columns

    def run_profile():
        segments = coterie.profile(table, by).summary["segments"]
        return {segment["name"]: segment["columns"][measured]["median"] for segment in segments}

    def run_script():
        groups = frame.groupby(by)
        for name in categories:
            groups[name].value_counts(normalize=True)
        sample = frame.sample(min(len(frame), 30_000), random_state=0)
        X = pd.get_dummies(sample.drop(columns=by), dtype=float).fillna(0)
        for level in groups.groups:
            DecisionTreeClassifier(max_depth=3).fit(X, sample[by] == level)
        PCA(2).fit_transform((X - X.mean()) / X.std())
        return groups.describe()[measured, "50%"].to_dict()

    def results_match(ours, peer_result):
        return all(np.isclose(ours[name], peer_result[name], rtol=1e-3) for name in peer_result)

    return Comparison(run_profile, {"pandas and scikit-learn": run_script}, results_match)


def make_shoppers(row_count):
    return make_customers(row_count).drop("customer_id", "last_order")


def make_banded_table(row_count, numbers, categories, k):
    band = (pl.col("amount_0").rank("ordinal") - 1) * k // row_count
    return make_mixed_table(row_count, numbers, categories).with_columns(
        band=pl.format("band {}", band)
    )


CASES = [
    Case(f"profile by segment, {name}", 1, partial(compare_profile, make_input, *column_count))
    for name, make_input, column_count in (
        ("2,000 rows", partial(make_shoppers, 2000), ("channel", "basket_value")),
        ("1M rows", partial(make_shoppers, 1_000_000), ("channel", "basket_value")),
        ("5k × 500, k=5", partial(make_banded_table, 5000, 500, 0, 5), ("band", "amount_1")),
        ("20k × (4+5), k=200", partial(make_banded_table, 20_000, 4, 5, 200), ("band", "amount_1")),
    )
]
