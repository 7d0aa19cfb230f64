import csv
import zipfile

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.exports import make_customer_table

from coterie import read
from coterie.errors import InputError
from coterie.tables.sinks.files import write_table

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3+cmd|' /C calc'!A0", "@SUM(1)", " =A1", "\t=A1"]
INERT_CELLS = ["-Nx3", "@ann", "-12.5", "+44 (0)20 7946", "a=b", "007", 'say "hi",\nthen go']


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_partitions_are_written_as_one_table(tmp_path, suffix):
    table, path = make_customer_table(), tmp_path / f"out.{suffix}"
    write_table(table.iter_slices(25), path)
    assert_frame_equal(read(path), table)
    assert list(tmp_path.iterdir()) == [path]


def test_csv_escapes_only_executable_formulas(tmp_path):
    write_table([pl.DataFrame({"=id": FORMULAS + INERT_CELLS})], tmp_path / "out.csv")
    expected = [f"'{cell}" for cell in ["=id", *FORMULAS]] + INERT_CELLS
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == expected


def test_excel_stores_formulas_and_long_ids_as_text(tmp_path):
    frame = pl.DataFrame({"a": ["=1+1", "{=A1}"], "id": [2**62 + 1, 2**62 + 2]})
    write_table([frame], tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert f"<t>{2**62 + 1}</t>" in sheet


def test_excel_row_limit_is_enforced(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table([pl.select(a=pl.int_range(2**20))], tmp_path / "out.xlsx")
