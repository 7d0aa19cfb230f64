"""Free text and ids stay out of the report, the summary, the model and temporary files."""

import gzip
import sys

import polars as pl
import pytest

import coterie
from coterie.datasets import make_customers
from coterie.tables import limits
from coterie.tables.sources.registry import open_source

ROW_INDICES = range(300)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("comment", [f"I left for zq{i} reasons" if i % 10 == 0 else "none" for i in ROW_INDICES]),
        ("note", [f"I left for zq{i} reasons" if i < 2 else "none" for i in ROW_INDICES]),
        ("first_name", [f"zq{i % 5}" for i in ROW_INDICES]),
        ("referrer_id", [f"zq{i % 25}" for i in ROW_INDICES]),
        ("postcode", [f"zq{i}" if i < 8 else f"AB{i % 5}" for i in ROW_INDICES]),
    ],
)
def test_personal_values_are_absent_from_shared_outputs(tmp_path, name, cells):
    table = make_customers(len(ROW_INDICES)).with_columns(pl.Series(name, cells))
    coterie.segment(table, k=3, method="kmeans").save(tmp_path)
    for file_name in ("report.html", "summary.json", "model.json"):
        assert "zq" not in (tmp_path / file_name).read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can reopen an unlinked file")
def test_decompressed_temporary_file_is_unlinked_while_in_use(tmp_path, monkeypatch):
    (spill_directory := tmp_path / "spill").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(spill_directory))
    monkeypatch.setattr(limits, "PARTITION_BYTES", 5000)
    monkeypatch.setattr(limits, "MAX_UNPARTITIONED_BYTES", 5000)
    (tmp_path / "table.gz").write_bytes(gzip.compress(make_customers(500).write_csv().encode()))
    source = open_source(tmp_path / "table.gz")
    assert list(spill_directory.iterdir()) == []
    assert sum(len(loader()) for loader in source.partition_loaders) == 500
    monkeypatch.setattr(limits, "MAX_UNPARTITIONED_BYTES", 1 << 30)
    assert len(coterie.read(tmp_path / "table.gz")) == 500
