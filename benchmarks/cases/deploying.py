"""Using a saved model, beside a pickled scikit-learn pipeline with pandas around it."""

import pickle
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import coterie
from benchmarks.data import make_mixed_table
from benchmarks.harness import Case, Comparison

PEER = "pickled pipeline"
SIZES = {"2,000": 2000, "1M": 1_000_000}


@cache
def fit_both_models(row_count, numbers=4, categories=5, k=5):
    """Return a table, and each implementation's model of its first rows."""
    from benchmarks import deployed

    table = make_mixed_table(row_count, numbers, categories).to_pandas()
    first = table.head(10_000)
    return table, coterie.segment(first, k, "kmeans").model, deployed.fit_pipeline(first, k)


def have_equal_length(model, peer_model):
    return len(model) == len(peer_model)


def compare_assign(*shape):
    from benchmarks import deployed

    table, model, peer_model = fit_both_models(*shape)
    peers = {PEER: partial(deployed.assign_segments, peer_model, table)}
    return Comparison(partial(model.assign, table), peers, have_equal_length)


def compare_refresh(row_count, refit):
    """Compare refreshes. For a refit one column is doubled, and only ours estimates stability."""
    from benchmarks import deployed

    table, model, peer_model = fit_both_models(row_count)
    our_earlier, peer_earlier = model.assign(table), deployed.assign_segments(peer_model, table)
    later = table.assign(amount_0=table["amount_0"] * (1 + refit))
    return Comparison(
        lambda: coterie.refresh(model, later, our_earlier, refit).segments,
        {PEER: lambda: deployed.refresh_model(peer_model, later, peer_earlier, refit)[0]},
        have_equal_length,
    )


def compare_query(row_count):
    import duckdb

    from benchmarks import deployed

    table, model, peer_model = fit_both_models(row_count)
    database = duckdb.connect()
    database.from_df(table).create("people")

    def run_once(sql):
        return database.sql(f"SELECT segment FROM ({sql})").fetchnumpy()["segment"]

    peers = {"its query": partial(run_once, deployed.build_query(peer_model, "people"))}
    return Comparison(
        partial(run_once, model.sql("people")), peers, have_equal_length, database.close
    )


def compare_processes(command, script, *shape):
    table, model, peer_model = fit_both_models(*shape)
    temporary_directory = tempfile.TemporaryDirectory()
    directory = Path(temporary_directory.name)
    table.to_csv(directory / "table.csv", index=False)
    model.save(directory / "model.json")
    (directory / "model.pickle").write_bytes(pickle.dumps(peer_model))

    def run_once(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], cwd=directory, capture_output=True
        ).returncode

    return Comparison(
        partial(run_once, "-m", "coterie", *command.split()),
        {PEER: partial(run_once, Path(__file__).parents[1] / "deployed.py", *script.split())},
        lambda *statuses: not any(statuses),
        temporary_directory.cleanup,
    )


ASSIGN = "assign model.json table.csv -o a.csv --force", "assign model.pickle table.csv b.csv"
INSPECT = "inspect table.csv", "inspect table.csv"
EDIT = "edit model.json --rename 2=Loyal -o a.json --force", "edit model.pickle b.pickle"
SQL = "sql model.json --table people", "sql model.pickle people"
WIDE = 2000, 500, 0, 20

CASES = [
    *(
        Case(f"{job}, {size} × (4+5)", 2, partial(make_comparison, row_count))
        for job, make_comparison in {
            "`assign()`": compare_assign,
            "`refresh()` with previous": partial(compare_refresh, refit=False),
            "`refresh()` with refit": partial(compare_refresh, refit=True),
            "the query of `sql` on DuckDB": compare_query,
            "`coterie assign`, whole process": partial(compare_processes, *ASSIGN),
            "`coterie inspect`, whole process": partial(compare_processes, *INSPECT),
        }.items()
        for size, row_count in SIZES.items()
    ),
    Case("`assign()`, 2,000 × 500, k=20", 2, partial(compare_assign, *WIDE)),
    Case("`coterie edit`, whole process", 2, partial(compare_processes, *EDIT, 2000)),
    Case("`coterie sql`, whole process, 4+5 columns", 2, partial(compare_processes, *SQL, 2000)),
    Case(
        "`coterie sql`, whole process, 500 columns, k=20",
        2,
        partial(compare_processes, *SQL, *WIDE),
    ),
]
