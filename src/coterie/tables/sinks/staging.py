"""Replace a set of files so that none is seen half written, and no two are from different runs."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from coterie.errors import InputError
from coterie.tables.sinks.base import Transaction
from coterie.tables.sinks.destinations import (
    is_stream,
    open_output,
    resolve_links,
    translate_write_errors,
)

PARTIAL_PREFIX = ".coterie-partial-"


class FileTransaction(Transaction):
    """Writes and deletions of files, which take effect together or not at all.

    Each file is staged beside its target, so it inherits that directory's access list and is on
    the same file system. The file that is staged last is the first to be removed and the last to
    appear, so its presence marks a complete set. Streams are written directly, with no rollback.
    """

    def __init__(self) -> None:
        self._requested_paths: list[Path] = []
        self._staged_paths: dict[Path, Path | None] = {}  # By target. None marks a deletion.
        self._cleanup = ExitStack()

    @contextmanager
    def stage_file(self, path: Path) -> Iterator[Path]:
        """Yield where to write `path`: an empty file with the same suffix, or the stream itself."""
        self._requested_paths.append(path)
        with translate_write_errors(path):
            if is_stream(path):
                yield path
                return
            target = resolve_links(path)
            if self._staged_paths.get(target):
                raise InputError(f"Cannot write to {path}: another output links to {target}.")
            self._create_parents(target)
            staged_path = target.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(8)}{path.suffix}")
            self._cleanup.callback(_try_remove, Path.unlink, staged_path)
            is_replacement = target.exists()
            staged_path.touch(0o600 if is_replacement else 0o666, exist_ok=False)
            yield staged_path
            with staged_path.open("r+b") as file:
                os.fsync(file.fileno())  # Or a power failure could lose both versions.
            if is_replacement:
                _copy_permissions(target, staged_path)
            self._staged_paths[target] = staged_path

    def write_bytes(self, path: Path, content: bytes) -> None:
        """Stage `content` for `path`."""
        with self.stage_file(path) as staged_path, open_output(staged_path) as file:
            file.write(content)

    def delete_file(self, path: Path) -> None:
        """Stage the deletion of `path`. A symbolic link is deleted, and its target is kept."""
        self._requested_paths.append(path)
        with translate_write_errors(path):
            self._staged_paths.setdefault(resolve_links(path.parent) / path.name, None)

    def commit(self) -> None:
        if self._staged_paths:
            *other_paths, last_path = self._requested_paths
            with translate_write_errors(last_path.parent if other_paths else last_path):
                _publish_files(self._staged_paths)
        self._cleanup.pop_all()

    def rollback(self) -> None:
        self._cleanup.close()

    def _create_parents(self, target: Path) -> None:
        """Create the missing directories above `target`, which `rollback` removes."""
        for directory in reversed(target.parents):
            if not directory.exists():
                self._cleanup.callback(_try_remove, Path.rmdir, directory)
                directory.mkdir(exist_ok=True)


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write each path in `contents`. On an exception, leave all of them unchanged."""
    with FileTransaction() as transaction:
        for path, content in contents.items():
            transaction.write_bytes(path, content)
        transaction.commit()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and POSIX access list, and the group and owner where that is permitted."""
    if os.name == "posix":
        status = source.stat()
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    shutil.copystat(source, destination)
    os.utime(destination)


def _publish_files(staged_paths: Mapping[Path, Path | None]) -> None:
    """Rename each staged file to its target, which is its key. Delete a target that has none.

    One rename is atomic, but several are not. So every old file is first renamed to a visible
    backup in its own directory, where it survives SIGKILL. Only then are the new files renamed.
    """
    renames = [(source, target) for target, source in staged_paths.items() if source]
    if len(renames) == len(staged_paths) == 1:
        Path.replace(*renames[0])
        return
    label = f"previous-{secrets.token_hex(4)}"
    backups = {
        path: path.with_name(f"{path.stem}.{label}{path.suffix}")
        for path in reversed(list(staged_paths))
        if path.exists()
    }
    _rename_all([*backups.items(), *renames])
    for backup in backups.values():
        _try_remove(Path.unlink, backup)


def _rename_all(renames: Sequence[tuple[Path, Path]]) -> None:
    """Rename each source to its destination. On any exception, undo that in reverse order."""
    started = []
    try:
        for source, destination in renames:
            started.append((source, destination))
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(started):
            if not os.path.lexists(source):
                destination.replace(source)
        raise


def _try_remove(remove: Callable[[Path], None], path: Path) -> None:
    with suppress(OSError):
        remove(path)
