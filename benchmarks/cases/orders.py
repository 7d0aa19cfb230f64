"""`rfm`, against a pandas group-by followed by the usual script."""

from functools import partial

import numpy as np

import coterie
from benchmarks.harness import Case, Comparison
from benchmarks.orders import make_order_lines


def run_usual_rfm(lines):
    import pandas as pd

    from benchmarks.script import run_usual_script

    today = lines["order_date"].max() + pd.Timedelta(days=1)
    purchases = lines[lines["amount"] > 0].groupby("customer_id")
    table = pd.DataFrame(
        {
            "recency": (today - purchases["order_date"].max()).dt.days,
            "frequency": purchases["order_id"].nunique(),
            "monetary": lines.groupby("customer_id")["amount"].sum(),
            "tenure": (today - purchases["order_date"].min()).dt.days,
        }
    ).dropna()
    return table.assign(segment=run_usual_script(np.log1p(table.clip(lower=0))))


def have_same_features(ours, peer_result):
    return all(np.allclose(ours[name], peer_result[name]) for name in peer_result.columns[:4])


def compare_rfm(size):
    lines = make_order_lines(size).to_pandas()
    peers = {"the usual script": partial(run_usual_rfm, lines)}
    return Comparison(lambda: coterie.rfm(lines).segments, peers, have_same_features)


CASES = [
    Case(f"rfm, {size:,} lines", target, partial(compare_rfm, size))
    for size, target in ((20_000, 2), (500_000, 2))
]
