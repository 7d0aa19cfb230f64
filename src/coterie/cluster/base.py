"""The base class of all estimators, which converts a caller's `X` to a `Block`."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import narwhals as nw
import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from coterie.array_types import IntArray
from coterie.blocks.block import Block
from coterie.blocks.collection import Blocks, is_dask_collection, split_block
from coterie.errors import InputError
from coterie.validation.arrays import check_numbers, check_required_columns, get_column_names
from coterie.validation.encoding import Categorical, TableEncoding, encode_table
from coterie.validation.fork_safety import check_polars_input
from coterie.validation.parameters import check_weights

if TYPE_CHECKING:
    from coterie.cluster.dask import DaskInput

MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class Estimator(BaseEstimator):
    """Validates the training input, records its columns, and encodes later input to match.

    A subclass's `fit` calls `_read_training_numbers` or `_read_training_table`, and its other
    methods call `_encode_input`. For a Dask collection, the `_read_training_*` methods return only
    a sample, and `_get_training_data` returns all the rows.
    """

    _encoding: TableEncoding | None = None  # None if the input is numeric.
    _dask_input: "DaskInput | None" = None  # Set only during a fit to a Dask collection.
    _supports_dask = False

    def __getstate__(self) -> dict[str, Any]:
        """Exclude lazy labels, whose task graph would add the training rows to the pickle."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not is_dask_collection(value)}

    def _read_training_numbers(self, X: Any, sample_weight: Any = None) -> Block:
        """Return `X` as finite float32 or float64 numbers, and record its columns."""
        X, sample_weight = self._sample_if_dask(X, sample_weight)
        block = self._make_numeric_block(X, sample_weight)
        self._record_columns(get_column_names(X), block.numbers.shape[1], None)
        return block

    def _read_training_table(
        self,
        X: Any,
        categorical: Categorical,
        sample_weight: Any = None,
        *,
        keep_missing: bool = False,
    ) -> Block:
        """Return `X` as numbers and categorical codes, and record its columns and `_encoding`."""
        X, sample_weight = self._sample_if_dask(X, sample_weight)
        encoding, block = encode_table(X, categorical, sample_weight, keep_missing=keep_missing)
        if self._dask_input:
            indices = encoding.categorical_indices
            extended_sample = self._dask_input.append_rows_for_all_levels(X, indices)
            full_encoding, _ = encode_table(extended_sample, indices, keep_missing=keep_missing)
            encoding = replace(encoding, categories=full_encoding.categories)
            block = encoding.transform(X, sample_weight)
        self._record_columns(encoding.names, encoding.column_count, encoding)
        return block

    def _sample_if_dask(self, X: Any, sample_weight: Any) -> tuple[Any, Any]:
        """Return `X` and `sample_weight`. For a Dask `X`, set `_dask_input` and return a sample."""
        self._pop_attribute("_dask_input")
        if not is_dask_collection(X):
            return X, sample_weight
        if not self._supports_dask:
            raise InputError(
                f"X is a Dask collection, but {type(self).__name__} runs on one machine. "
                "Fit it to a computed sample of X."
            )
        from coterie.cluster.dask import DaskInput

        self._dask_input = DaskInput.from_collection(X, sample_weight)
        return self._dask_input.draw_sample()

    def _record_columns(
        self, names: tuple[str, ...] | None, column_count: int, encoding: TableEncoding | None
    ) -> None:
        """Set `n_features_in_`, `feature_names_in_` and `_encoding`."""
        self.n_features_in_, self._encoding = column_count, encoding
        self._pop_attribute("feature_names_in_")
        if names:
            self.feature_names_in_ = np.array(names, object)

    def _get_training_data(self, block: Block) -> Block | Blocks[Block]:
        """Return all the training rows: the encoded Dask partitions if any, or else `block`."""
        if not self._dask_input:
            return block
        return self._dask_input.encode_partitions(self._copy_for_workers()._encode_input)

    def _make_lazy_labels(self, assign_labels: Callable[[Block], IntArray]) -> Any:
        """Return a Dask array of the training rows' labels, and release `_dask_input`."""
        from coterie.cluster.dask import map_partitions_lazily

        encode_input = self._copy_for_workers()._encode_input
        X = self._pop_attribute("_dask_input").X
        return map_partitions_lazily(X, lambda rows: assign_labels(encode_input(rows)), np.int32)

    def _encode_input(self, X: Any, sample_weight: Any = None) -> Block:
        """Return `X` encoded as the training input was, with a frame's columns matched by name."""
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")
        if self._encoding:
            return self._encoding.transform(X, sample_weight)
        block = self._make_numeric_block(self._select_fitted_columns(X), sample_weight)
        self._check_column_count(block)
        return block

    def _encode_as_blocks(self, X: Any, sample_weight: Any, max_rows: int) -> Blocks[Block]:
        """Return `X` encoded as its Dask partitions, or as blocks of at most `max_rows` rows."""
        if not is_dask_collection(X):
            return split_block(self._encode_input(X, sample_weight), max_rows)
        from coterie.cluster.dask import DaskInput

        dask_input = DaskInput.from_collection(X, sample_weight)
        return dask_input.encode_partitions(self._copy_for_workers()._encode_input)

    def _make_numeric_block(self, X: Any, sample_weight: Any) -> Block:
        """Validate a numeric `X` and its `sample_weight`, during or after `fit`."""
        numbers = check_numbers(X)
        return Block.from_arrays(numbers, None, check_weights(sample_weight, len(numbers)))

    def _select_fitted_columns(self, X: Any) -> Any:
        """Return the columns `feature_names_in_` of `X`, or `X` itself if either has no names."""
        names, fitted_names = get_column_names(X), tuple(getattr(self, "feature_names_in_", ()))
        if not (names and fitted_names) or names == fitted_names:
            return X
        check_required_columns(names, fitted_names)
        check_polars_input(X)
        return nw.from_native(X).select(fitted_names).to_native()

    def _check_column_count(self, block: Block) -> None:
        if (column_count := block.numbers.shape[1]) != self.n_features_in_:
            raise InputError(  # scikit-learn's estimator checks match the first sentence.
                f"X has {column_count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns that it was fitted on."
            )

    def _copy_for_workers(self) -> Self:
        """Return a shallow copy that later fits do not affect, without its per-row attributes."""
        estimator = copy(self)
        estimator._dask_input = estimator.labels_ = None
        return estimator

    def _warn_not_converged(self, iteration_count: int) -> None:
        name = type(self).__name__
        message = f"{name} had not converged after {iteration_count} steps. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _pop_attribute(self, name: str) -> Any:
        """Remove the instance attribute `name` and return its value, or None if it is not set."""
        return self.__dict__.pop(name, None)


def map_lazily_on_dask(
    dtype: DTypeLike, *, per_cluster: bool = False
) -> Callable[[MethodT], MethodT]:
    """Make a row-wise method of a fitted estimator return a Dask array for a Dask collection.

    The array has the given `dtype`, and shape (n,), or (n, k) with `per_cluster`.
    """

    def decorate_method(method: MethodT) -> MethodT:
        @wraps(method)
        def dispatch_call(self: Estimator, X: Any, *args: Any, **kwargs: Any) -> Any:
            check_is_fitted(self)
            if not is_dask_collection(X):
                return method(self, X, *args, **kwargs)
            from coterie.cluster.dask import map_partitions_lazily

            estimator = self._copy_for_workers()
            row_shape = (self._n_features_out,) if per_cluster else ()
            return map_partitions_lazily(
                X, lambda rows: method(estimator, rows, *args, **kwargs), dtype, row_shape
            )

        return cast(MethodT, dispatch_call)

    return decorate_method
