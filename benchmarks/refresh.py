"""How often `refresh` is right, on generated tables: `python -m benchmarks.refresh [RUNS]`."""

import sys

import numpy as np
import polars as pl

import coterie
from coterie.datasets import make_customers


def make_continuum(row_count, seed):
    """Return skewed, correlated columns with no groups, and a category with many rare levels."""
    rng = np.random.default_rng(seed)
    wealth = rng.normal(size=row_count)
    return pl.DataFrame(
        {
            "customer_id": pl.int_range(row_count, eager=True),
            "age": rng.normal(45 + 4 * wealth, 12).round(),
            "orders": 1 + rng.poisson(np.exp(1.5 + 0.5 * wealth)),
            "basket_value": rng.lognormal(3.5 + 0.4 * wealth, 0.5).round(2),
            "town": "Town " + pl.Series(rng.zipf(1.8, row_count) % 40).cast(pl.String),
        }
    )


def add_new_group(table):
    """Move one row in twenty to a new group: old customers with one very large order."""
    is_new = pl.int_range(pl.len()) % 20 == 0
    kind = {
        "age": 85 + pl.col("age") % 7,
        "orders": 1,
        "basket_value": 600 + pl.col("basket_value"),
    }
    return table.with_columns(
        pl.when(is_new).then(value).otherwise(name).alias(name) for name, value in kind.items()
    )


CHANGES = {
    "new group": add_new_group,
    "shift of 0.5 SD": lambda table: table.with_columns(pl.col("age") + pl.std("age") / 2),
    "units": lambda table: table.with_columns(pl.col("basket_value") * 100),
}


def measure_table_row(make_table, row_count, run_count):
    """Measure one row of the results table. A new model is fitted every tenth run."""
    keep_results, detections, retention = [], {name: [] for name in CHANGES}, []
    for run in range(run_count):
        fresh = make_table(row_count, 2000 + run)
        if run % 10 == 0:
            table = make_table(row_count, 1000 + run)
            old = coterie.segment(table, id="customer_id")
            subsample = table.sample(fraction=0.9, seed=run)
            moves = coterie.refresh(old.model, subsample, old.segments, refit=True).moves["move"]
            retention.append((moves == "stayed").sum() / len(subsample))
            for name, change in CHANGES.items():
                advice = coterie.refresh(old.model, change(fresh)).summary["advice"]
                detections[name].append(advice != "keep")
        keep_results.append(coterie.refresh(old.model, fresh).summary["advice"] == "keep")
    counts = [
        f"{sum(results)} of {len(results)}" for results in (keep_results, *detections.values())
    ]
    name = make_table.__name__.removeprefix("make_")
    return f"| {name} | {row_count:,} | {' | '.join(counts)} | {min(retention):.1%} |"


if __name__ == "__main__":
    change_headers = " | ".join(f"{name}: noticed" for name in CHANGES)
    print(f"| table | rows | fresh sample: keep | {change_headers} | refit on 90%: least stayed |")
    print("|---" * (4 + len(CHANGES)) + "|")
    for make_table in (make_customers, make_continuum):
        for row_count in (300, 3000):
            print(
                measure_table_row(make_table, row_count, int(sys.argv[1]) if sys.argv[1:] else 100),
                flush=True,
            )
