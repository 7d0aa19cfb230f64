"""Combine partitions whose columns may differ in order, spelling or type."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import polars.selectors as cs

from coterie.errors import InputError
from coterie.tables import limits
from coterie.tables.parsing.column_names import match_column_names
from coterie.tables.readers.base import PartitionLoader, RawTable
from coterie.tables.readers.name_normalization import is_unnamed


def sample_preview(loaders: Sequence[PartitionLoader], table_name: str) -> RawTable:
    """Return at most `PREVIEW_CELLS` cells, in random rows of evenly spaced partitions."""
    positions = np.linspace(0, len(loaders) - 1, limits.PREVIEW_PARTITIONS)
    partition_indices = np.unique(positions.round().astype(int))
    samples = []
    for index in partition_indices:
        partition = loaders[index]()
        frame = partition.frame
        row_count = limits.PREVIEW_CELLS // len(partition_indices) // max(20, frame.width)
        row_indices = np.sort(np.random.default_rng(index).permutation(len(frame))[:row_count])
        # Copy the text, or each sampled cell would keep its partition's entire buffer alive.
        sample = pl.read_ipc(frame[row_indices].write_ipc(None).getvalue())
        samples.append(partition._replace(frame=sample))
    return concatenate_raw_tables(samples, [f"A file of {table_name}"] * len(samples))


def concatenate_raw_tables(tables: Sequence[RawTable], table_names: Sequence[str]) -> RawTable:
    """Concatenate `tables`, with the columns and metadata of the first and the warnings of all.

    A column whose type differs between them becomes text. Errors cite `table_names`.
    """
    column_names = tables[0].frame.columns
    frames = [
        align_columns(table.frame, column_names, table_name)
        for table, table_name in zip(tables, table_names, strict=False)
    ]
    dtypes_by_column = zip(column_names, *(frame.dtypes for frame in frames), strict=True)
    mixed_names = [name for name, *dtypes in dtypes_by_column if len(set(dtypes) - {pl.Null()}) > 1]
    casts = dict.fromkeys(mixed_names, pl.String)
    combined = pl.concat((frame.cast(casts) for frame in frames), how="vertical_relaxed")
    warnings = dict.fromkeys(warning for table in tables for warning in table.warnings)
    return tables[0]._replace(frame=combined, warnings=tuple(warnings))


def align_columns(
    frame: pl.DataFrame, column_names: Sequence[str], table_name: str
) -> pl.DataFrame:
    """Return `frame` with exactly `column_names`. Only unnamed columns may be added or dropped."""
    frame = frame.rename(match_column_names(frame.columns, column_names))
    for name in sorted(set(column_names) ^ set(frame.columns)):
        if not is_unnamed(name):
            difference = "has a" if name in frame else "lacks the"
            raise InputError(
                f"{table_name} {difference} column {name!r}, unlike the first file. "
                "Give every file the same columns."
            )
    missing_names = set(column_names) - set(frame.columns)
    null_columns = [pl.lit(None, pl.String).alias(name) for name in missing_names]
    return frame.with_columns(null_columns).select(cs.by_name(column_names))
