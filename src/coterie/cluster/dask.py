"""Dask arrays and frames as the `X` of an estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from operator import add
from typing import Any, Self

import dask.array
import numpy as np
import pandas as pd
from dask.delayed import delayed
from numpy.typing import DTypeLike

from coterie.blocks.block import Block
from coterie.blocks.dask import (
    DaskBlocks,
    concatenate_partitions,
    count_partition_rows,
    persist_partitions,
    sample_partitions,
)
from coterie.blocks.masked import fill_masked
from coterie.errors import InputError


@dataclass(frozen=True)
class DaskInput:
    """A Dask collection `X`, its non-empty `partitions`, and the `weights` of each partition."""

    X: Any
    partitions: DaskBlocks[Any]
    weights: DaskBlocks[Any] | None
    row_count: int

    @classmethod
    def from_collection(cls, X: Any, sample_weight: Any) -> Self:
        """Persist the partitions of `X`, and split `sample_weight` (n,) at the same rows."""
        persisted = persist_partitions(X)
        lengths = count_partition_rows(persisted)
        if not (row_count := sum(lengths)):
            raise InputError("X is empty. Pass a Dask collection with at least one row.")
        partitions: DaskBlocks[Any] = DaskBlocks(list(compress(persisted.partitions, lengths)))
        if sample_weight is None:
            return cls(X, partitions, None, row_count)
        if hasattr(sample_weight, "to_dask_array"):
            sample_weight = sample_weight.to_dask_array(lengths=True)
        weights = dask.array.asarray(fill_masked(sample_weight))
        if weights.shape != (row_count,):
            raise InputError(
                f"sample_weight has shape {weights.shape}, but X has {row_count} rows. "
                "Pass one weight per row."
            )
        bounds = compress(pairwise(accumulate(lengths, initial=0)), lengths)
        weight_partitions = [delayed(weights[start:stop]) for start, stop in bounds]
        return cls(X, partitions, DaskBlocks(weight_partitions).persist(), row_count)

    def draw_sample(self) -> tuple[Any, Any]:
        """Return an in-memory sample of the rows, and the weights of the same rows."""
        weights = None if self.weights is None else sample_partitions(self.weights, self.row_count)
        return sample_partitions(self.partitions, self.row_count), weights

    def append_rows_for_all_levels(self, sample: Any, categorical_indices: Sequence[int]) -> Any:
        """Return `sample` plus rows of `X` that cover every level of the categorical columns."""

        def select_first_occurrences(partition: Any) -> list[Any]:
            is_redundant = np.ones(len(partition), bool)
            for _, column in pd.DataFrame(partition).iloc[:, list(categorical_indices)].items():
                is_redundant &= column.duplicated().to_numpy()
            return [partition[~is_redundant]]

        first_occurrences = self.partitions.reduce(select_first_occurrences, add)
        return concatenate_partitions([sample, *first_occurrences])

    def encode_partitions(self, encode_input: Callable[..., Block]) -> DaskBlocks[Block]:
        """Return `encode_input(rows, weights)` for each partition."""
        if self.weights is None:
            return self.partitions.map(encode_input)

        def encode_weighted_partition(partition: tuple[Any, Any]) -> Block:
            rows, weights = partition
            if np.any(weights):
                return encode_input(rows, weights)
            # All-zero weights are invalid for a table but valid for a partition: drop its rows.
            return encode_input(rows, weights + 1)[:0]

        return self.partitions.zip_blocks(self.weights).map(encode_weighted_partition)


def map_partitions_lazily(
    X: Any, function: Callable[[Any], Any], dtype: DTypeLike, row_shape: tuple[int, ...] = ()
) -> Any:
    """Return a Dask array (n, *row_shape) of `dtype`: `function` applied to each partition of X."""

    def process_partition(partition: Any) -> Any:
        if not len(partition):
            return np.empty((0, *row_shape), dtype)
        return function(partition).astype(dtype)

    if hasattr(X, "chunks"):
        partitions, lengths = X.rechunk({1: -1}).to_delayed().ravel(), X.chunks[0]
    else:  # The partition lengths of a Dask frame are unknown until it is computed.
        partitions, lengths = X.to_delayed(), [np.nan] * X.npartitions
    make_task = delayed(process_partition, pure=False)
    arrays = [
        dask.array.from_delayed(make_task(partition), (length, *row_shape), dtype)
        for partition, length in zip(partitions, lengths, strict=True)
    ]
    return dask.array.concatenate(arrays, allow_unknown_chunksizes=True)
