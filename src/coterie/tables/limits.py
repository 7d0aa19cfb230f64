"""The documented input limits, and the sizes at which a table is partitioned."""

from coterie.errors import InputError

MAX_COLUMNS = 10_000
MAX_LEVELS = 10_000
MAX_CELL_LENGTH = 131_072  # Also the field size limit of the `csv` module.
MAX_COMPRESSION_RATIO = 500  # Tables compress 3- to 30-fold.
MAX_UNCHECKED_DECOMPRESSED_BYTES = 200 << 20  # Up to this size, any compression ratio is accepted.
MAX_IN_MEMORY_BYTES = 2 << 30  # For the formats that cannot be read in partitions.
MAX_IN_MEMORY_CELLS = 100_000_000

MAX_UNPARTITIONED_BYTES = 200 << 20
MAX_UNPARTITIONED_CELLS = 25_000_000
PARTITION_BYTES = 32 << 20
PARTITION_CELLS = 5_000_000
PARTITION_ROWS = 500_000
PREVIEW_PARTITIONS = 16
PREVIEW_CELLS = 2_000_000


def check_limit(count: int, limit: int, description: str, remedy: str) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `description` names what was counted."""
    if count > limit:
        raise InputError(f"{count:,} {description} is past the limit of {limit:,}. {remedy}")


def check_column_count(column_count: int) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    remedy = "Keep one row per customer, and fewer columns."
    check_limit(column_count, MAX_COLUMNS, "columns", remedy)


def check_in_memory_size(byte_count: int = 0, cell_count: int = 0) -> None:
    """Raise `InputError` if a table that cannot be partitioned is too large to load at once."""
    remedy = "Save the table as CSV or Parquet, which are read in partitions."
    check_limit(byte_count, MAX_IN_MEMORY_BYTES, "bytes", remedy)
    check_limit(cell_count, MAX_IN_MEMORY_CELLS, "cells", remedy)
