"""The source for a table that is already in this process's memory."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import polars as pl

from coterie.options.reading import ReadOptions
from coterie.tables.readers.base import PartitionLoader, RawTable
from coterie.tables.readers.frames import convert_native_table
from coterie.tables.readers.name_normalization import map_source_names
from coterie.tables.sources.base import Source


class DataFrameSource(Source):
    """A pandas, Polars or Arrow frame, a mapping of columns, a list of rows, or an array."""

    @classmethod
    def accepts_table(cls, table: object) -> bool:
        return True  # Any object may be array-like. The conversion rejects those that are not.

    @classmethod
    def get_name(cls, table: Any) -> str:
        return "The table"

    @classmethod
    def partition_table(cls, table: Any, options: ReadOptions) -> list[PartitionLoader]:
        return [partial(_load_native_table, table)]


def _load_native_table(table: Any) -> RawTable:
    raw_table = convert_native_table(table)
    return raw_table._replace(source_names=map_source_names(_get_column_names(table)))


def _get_column_names(table: Any) -> Iterable[object]:
    """Return the column names of `table` before normalization. An array has none."""
    if isinstance(table, pl.LazyFrame):
        return table.collect_schema()
    if isinstance(table, list) and table:
        table = table[0]
    for attribute in ("column_names", "columns"):  # Arrow has both, and its `columns` are arrays.
        if attribute in dir(type(table)):
            return getattr(table, attribute)
    return table if isinstance(table, Mapping) else ()
