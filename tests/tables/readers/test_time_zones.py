import os
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import coterie
from coterie.cluster import KModes

CONVERTERS = {
    "pandas": lambda frame, path: frame,
    "arrow": lambda frame, path: pa.table(frame),
    "arrow stream": lambda frame, path: pa.table(frame).to_reader(),
    "arrow-backed pandas": lambda frame, path: pa.table(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "series by name": lambda frame, path: dict(frame.items()),
    "records": lambda frame, path: pa.table(frame).to_pylist(),
    "parquet": lambda frame, path: frame.to_parquet(path) or path,
    "lazy polars": lambda frame, path: frame.to_parquet(path) or pl.scan_parquet(path),
}


def make_orders(offset):
    """Times are within 15 minutes of local midnight, so any wrong offset changes some days."""
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, 200), "D")
    times = days + pd.to_timedelta(rng.integers(-15, 15, 200), "min")
    naive = pd.DataFrame({"customer": rng.integers(1, 60, 200), "date": times})
    naive["amount"] = rng.gamma(2, 20, 200).round(2)
    zone = datetime.strptime(offset, "%z").tzinfo
    return naive, naive.assign(date=naive["date"].dt.tz_localize(zone))


@pytest.mark.parametrize("offset", ["+05:30", "+09:30", "-03:30", "+05:45", "-00:30", "+02:00"])
@pytest.mark.parametrize("container", CONVERTERS)
def test_fixed_offsets_are_read_as_local_dates(container, offset, tmp_path):
    naive, aware = make_orders(offset)
    environment = dict(os.environ)
    assert coterie.read(CONVERTERS[container](aware, tmp_path / "a.parquet")).equals(
        coterie.read(naive)
    )
    assert os.environ == environment


@pytest.mark.parametrize("container", ["arrow", "parquet", "records"])
def test_nested_fixed_offsets_are_read_as_local_dates(container, tmp_path):
    time = datetime.fromisoformat("2024-01-01T00:10+05:30")
    table = [{"visit": {"at": time + timedelta(day)}, "all": [time]} for day in range(2)]
    table = table if container == "records" else pa.Table.from_pylist(table)
    if container == "parquet":
        pq.write_table(table, table := tmp_path / "a.parquet")
    assert coterie.read(table)["visit.at"].to_list() == [date(2024, 1, 1), date(2024, 1, 2)]


@pytest.mark.parametrize("container", ["pandas", "arrow", "parquet"])
def test_jobs_accept_fixed_offsets(container, tmp_path):
    naive, aware = make_orders("+05:30")
    table = CONVERTERS[container](aware, tmp_path / "a.parquet")
    for job in (coterie.segment, coterie.rfm):
        expected, result = job(naive, k=2), job(table, k=2)
        assert result.summary["segments"] == expected.summary["segments"]
        assert np.array_equal(result.model.assign(table)["segment"], expected.labels)
    result = coterie.segment(table, k=2)
    for output_format in ("csv", "parquet", "xlsx"):
        result.save(tmp_path / output_format, format=output_format, with_input=True)
        written = coterie.read(tmp_path / output_format / f"segments.{output_format}")
        assert written["date"].to_list() == naive["date"].dt.date.tolist()


def test_estimators_accept_fixed_offsets():
    naive, aware = (pa.table(frame) for frame in make_orders("+05:30"))
    labels = [KModes(2, random_state=0).fit(table).labels_ for table in (naive, aware)]
    assert np.array_equal(*labels)
