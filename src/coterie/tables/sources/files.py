"""Sources for files: those that a path or glob names, and those that are already open."""

import glob
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from coterie.errors import InputError
from coterie.options.reading import ReadOptions
from coterie.tables import limits
from coterie.tables.readers.base import PartitionLoader, RawTable
from coterie.tables.readers.format_detection import partition_file
from coterie.tables.sources.base import Source
from coterie.tables.sources.concatenation import concatenate_raw_tables

_COMPRESSION_MARGIN = 8  # A size on disk is multiplied by this, as the file may be compressed.


class StandardInputSource(Source):
    """Standard input, which the path "-" stands for."""

    @classmethod
    def accepts_table(cls, table: object) -> bool:
        return isinstance(table, str | os.PathLike) and os.fspath(table) == "-"

    @classmethod
    def get_name(cls, table: Any) -> str:
        return "standard input"

    @classmethod
    def partition_table(cls, table: Any, options: ReadOptions) -> list[PartitionLoader]:
        return partition_file(sys.stdin.buffer, options, prefer_single_partition=True)

    @classmethod
    def find_input_paths(cls, table: Any) -> tuple[Path, ...]:
        return (Path("/dev/stdin"),)  # It resolves to the file, if the shell redirected one.


class FileObjectSource(Source):
    """A file object that is open for reading, in text or binary mode."""

    @classmethod
    def accepts_table(cls, table: object) -> bool:
        return isinstance(table, io.IOBase)

    @classmethod
    def get_name(cls, table: Any) -> str:
        return "The table"

    @classmethod
    def partition_table(cls, table: Any, options: ReadOptions) -> list[PartitionLoader]:
        is_decoded = isinstance(table, io.TextIOBase)  # `ByteSource` encodes such text as UTF-8.
        options = replace(options, encoding="utf-8") if is_decoded else options
        return partition_file(table, options, prefer_single_partition=True)

    @classmethod
    def find_input_paths(cls, table: Any) -> tuple[Path, ...]:
        name = getattr(table, "name", None)
        return (Path(name),) if isinstance(name, str) else ()


class PathSource(Source):
    """One file, or the files that a glob matches, concatenated in the order of their paths."""

    @classmethod
    def accepts_table(cls, table: object) -> bool:
        return isinstance(table, str | os.PathLike)

    @classmethod
    def get_name(cls, table: Any) -> str:
        return Path(table).name

    @classmethod
    def partition_table(cls, table: Any, options: ReadOptions) -> list[PartitionLoader]:
        paths = cls.find_input_paths(table)
        if len(paths) == 1:
            return partition_file(paths[0], options, prefer_single_partition=True)
        loaders = [loader for path in paths for loader in _partition_glob_member(path, options)]
        if sum(map(_estimate_decompressed_size, paths)) < limits.MAX_UNPARTITIONED_BYTES:
            return [partial(_load_and_concatenate, loaders, [path.name for path in paths])]
        return loaders

    @classmethod
    def find_input_paths(cls, table: Any) -> tuple[Path, ...]:
        path = Path(table).expanduser()
        if path.is_dir():
            raise InputError(
                f"{path} is a directory. Expected a file, or a glob such as '{path / '*.csv'}'."
            )
        if path.exists():
            return (path,)
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (the glob may be absolute)
        if not (paths := tuple(filter(Path.is_file, sorted(map(Path, matches))))):
            raise InputError(f"There is no file {path}.")
        return paths


def _estimate_decompressed_size(path: Path) -> int:
    return _COMPRESSION_MARGIN * path.stat().st_size


def _partition_glob_member(path: Path, options: ReadOptions) -> list[PartitionLoader]:
    """Partition a large file. A small one is not opened or decompressed until it is loaded."""
    if _estimate_decompressed_size(path) >= limits.PARTITION_BYTES:
        loaders = partition_file(path, options, prefer_single_partition=False)
        if len(loaders) > 1:
            return loaders
    return [partial(_load_file, path.resolve(), options)]


def _load_file(path: Path, options: ReadOptions) -> RawTable:
    loaders = partition_file(path, options, prefer_single_partition=True)
    return _load_and_concatenate(loaders, [path.name] * len(loaders))


def _load_and_concatenate(loaders: Sequence[PartitionLoader], names: Sequence[str]) -> RawTable:
    return concatenate_raw_tables([loader() for loader in loaders], names)
