"""Blocks that are stored and processed on Dask workers."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, Self, TypeVar
from uuid import uuid4

import numpy as np

from coterie.blocks.collection import Blocks
from coterie.blocks.masked import fill_masked
from coterie.errors import InputError, mention_option

try:
    import dask
    from dask.delayed import Delayed
    from distributed import Client, worker_client
except ImportError as error:
    raise InputError(
        f"Running on Dask requires the module {error.name!r}. Install Coterie's `dask` extra."
    ) from error

B = TypeVar("B")  # A block.
C = TypeVar("C")  # A block of a second collection.
R = TypeVar("R")  # A result.

CONNECT_TIMEOUT_SECONDS = 10  # For the scheduler, and again for its first worker.
SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class DaskBlocks(Blocks[B]):
    """One block per partition. Results of `map` stay on the workers, which recompute lost ones.

    `scheduler` is a `distributed.Client`, or None for Dask's configured default.
    """

    partitions: Sequence[Delayed]
    scheduler: Any = None

    def __iter__(self) -> Iterator[B]:
        return (partition.compute(scheduler=self.scheduler) for partition in self.partitions)

    def map(self, function: Callable[[B], R]) -> "DaskBlocks[R]":
        return DaskBlocks[R](self._build_tasks(function), self.scheduler).persist()

    def zip_blocks(self, other: "DaskBlocks[C]") -> "DaskBlocks[tuple[B, C]]":
        pairs = zip(self.partitions, other.partitions, strict=True)
        return DaskBlocks([dask.delayed(pair) for pair in pairs], self.scheduler)

    def reduce(self, function: Callable[[B], R], merge: Callable[[R, R], R]) -> R:
        tasks = self._build_tasks(function)
        results = dask.compute(*tasks, scheduler=self.scheduler, optimize_graph=False)
        return functools.reduce(merge, results)

    def shuffle_blocks(
        self, split: Callable[[B], Sequence[R]], block_count: int
    ) -> "DaskBlocks[list[R]]":
        parts_by_block = self._build_tasks(split)
        shuffled = [
            dask.delayed([parts[index] for parts in parts_by_block]) for index in range(block_count)
        ]
        return DaskBlocks[list[R]](shuffled, self.scheduler).persist()

    def consume_blocks(self, consumer: Callable[[Iterator[B]], R]) -> R:
        """With a client, run `consumer` on one worker, which fetches one block at a time.

        The blocks are published as a dataset: as task arguments, all would be in memory at once.
        """
        if self.scheduler is None:
            return consumer(iter(self))
        name = f"coterie-{uuid4()}"
        self.scheduler.publish_dataset(**{name: list(self.persist().partitions)})
        try:
            return self.scheduler.submit(_consume_dataset, _OpaqueFunction(consumer), name).result()
        finally:
            self.scheduler.unpublish_dataset(name)

    def persist(self) -> Self:
        return type(self)(dask.persist(*self.partitions, scheduler=self.scheduler), self.scheduler)

    def _build_tasks(self, function: Callable[[B], Any]) -> list[Delayed]:
        delayed_function = dask.delayed(_OpaqueFunction(function), pure=False)
        return [delayed_function(partition) for partition in self.partitions]


class _OpaqueFunction:
    """A wrapper that stops Dask from traversing a function's bound arguments, which is slow."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def _consume_dataset(consumer: Callable[[Iterator[Any]], R], name: str) -> R:
    """Call `consumer`, on a worker, with the blocks of the published dataset `name`."""
    with worker_client() as client:
        return consumer(iter(DaskBlocks(client.get_dataset(name), client)))


def connect_to_scheduler(scheduler: str | Client | None) -> Client | None:
    """Return a client for the address `scheduler`. A client or None is returned unchanged."""
    if not isinstance(scheduler, str):
        return scheduler
    try:
        client = Client(scheduler, set_as_default=False, timeout=CONNECT_TIMEOUT_SECONDS)
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler with a worker responds at {mention_option('scheduler', scheduler)} "
            f"({error}). Check the address, and start the scheduler and at least one worker."
        ) from error
    return client


def load_on_workers(scheduler: Any, loaders: Sequence[Callable[[], B]]) -> DaskBlocks[B]:
    """Return one lazy block for each of `loaders`, which the workers of `scheduler` call."""
    tasks = [dask.delayed(_OpaqueFunction(loader), pure=False)() for loader in loaders]
    return DaskBlocks(tasks, scheduler)


def persist_partitions(collection: Any) -> DaskBlocks[Any]:
    """Persist a Dask frame as pandas frames, or a Dask array as arrays of complete rows."""
    if hasattr(collection, "chunks"):
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return DaskBlocks[Any](collection.to_delayed().ravel().tolist()).persist()
    return DaskBlocks[Any](collection.to_delayed()).persist()


def count_partition_rows(partitions: DaskBlocks[Any]) -> list[int]:
    """Return the row count of each of `partitions`."""
    return partitions.reduce(lambda partition: [len(partition)], add)


def sample_partitions(partitions: DaskBlocks[Any], row_count: int) -> Any:
    """Return a NumPy array or pandas frame of about `SAMPLE_ROWS` of the `row_count` rows."""
    fraction = SAMPLE_ROWS / max(row_count, 1)

    def sample_partition(partition: Any) -> list[Any]:
        is_sampled = np.random.default_rng(0).random(len(partition)) < fraction
        return [fill_masked(partition[is_sampled])]

    return concatenate_partitions(partitions.reduce(sample_partition, add))


def concatenate_partitions(partitions: Sequence[Any]) -> Any:
    """Concatenate the rows of NumPy arrays or of pandas frames."""
    if isinstance(partitions[0], np.ndarray):
        return np.concatenate(partitions)
    import pandas as pd

    return pd.concat([partition for partition in partitions if len(partition)] or partitions)
