"""Write Parquet, with one partition in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from coterie.tables.sinks.destinations import is_stream, open_output
from coterie.tables.sinks.formats.base import FileFormat
from coterie.tables.sinks.staging import PARTIAL_PREFIX


class ParquetFormat(FileFormat):
    """A single Parquet file."""

    def write_frames(self, frames: Iterable[pl.DataFrame], path: Path) -> None:
        """Spill each frame to a file, since Polars can merge Parquet files but cannot append."""
        parent_directory = None if is_stream(path) else path.parent
        with (
            open_output(path) as file,
            TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=parent_directory) as spill_directory,
        ):
            scans = []
            for index, frame in enumerate(frames):
                spill_path = Path(spill_directory, str(index))
                frame.write_parquet(spill_path, compression="lz4")
                scans.append(pl.scan_parquet(spill_path, glob=False))
            pl.concat(scans, how="vertical_relaxed").sink_parquet(file)

    def read_rows(self, path: Path, max_rows: int, column_count: int) -> Iterator[Sequence[str]]:
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        names = scan.collect_schema().names()[-column_count:]
        yield names
        text_columns = pl.selectors.by_name(names).cast(pl.String).fill_null("")
        yield from scan.head(max_rows).select(text_columns).collect().iter_rows()
