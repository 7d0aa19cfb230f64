"""Reading and typing a table, beside Polars reading it with no checks at all."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import coterie
from benchmarks.harness import Case, Comparison

TARGET = 0.5  # At most twice the peer's time.


def make_clean_table(row_count, numbers, categories):
    rng = np.random.default_rng(0)
    levels = pl.Series(["web", "shop", "phone order", "app"])
    columns = {"id": np.arange(row_count), "age": rng.integers(18, 90, row_count)}
    columns |= {f"spend{i}": rng.lognormal(3, 1, row_count).round(2) for i in range(numbers - 1)}
    columns |= {f"way{i}": levels.gather(rng.integers(0, 4, row_count)) for i in range(categories)}
    return pl.DataFrame(columns)


def make_export(row_count):
    """Return a table with text ids, dates and missing values."""
    is_missing = pl.col("age") % 17 == 0
    return make_clean_table(row_count, 4, 3).with_columns(
        id="C" + pl.col("id").cast(pl.String).str.zfill(7),
        joined=(pl.col("id") % 3000 + 16_000).cast(pl.Date),
        income=pl.when(~is_missing).then(pl.col("spend0") * 100).round(),
    )


def compare_reading(make_table, *arguments):
    directory = tempfile.TemporaryDirectory()  # It exists while the closures reference it.
    make_table(*arguments).write_csv(Path(directory.name) / "table.csv")
    return Comparison(
        lambda: coterie.read(Path(directory.name) / "table.csv"),
        {"polars.read_csv": lambda: pl.read_csv(Path(directory.name) / "table.csv")},
        lambda ours, peer_result: (
            ours.shape == peer_result.shape and ours["spend0"].equals(peer_result["spend0"])
        ),
    )


CASES = [
    Case(
        "read, 1M × (4+5) CSV", TARGET, partial(compare_reading, make_clean_table, 1_000_000, 4, 5)
    ),
    Case(
        "read, 1M × 16 numbers CSV",
        TARGET,
        partial(compare_reading, make_clean_table, 1_000_000, 16, 0),
    ),
    Case(
        "read, 1M rows with text ids, dates and gaps",
        TARGET,
        partial(compare_reading, make_export, 10**6),
    ),
]
