"""Histograms of the fitted rows, stored with a model so that drift can be measured later."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from msgspec import Struct, field

from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.methods.base import Predictor
from coterie.preprocessing.preprocessor import Preprocessor
from coterie.privacy import MIN_GROUP_SIZE
from coterie.tables.column_kinds import to_numeric
from coterie.tables.schema import Column

PERCENTILES = (1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
DISTANCE_TOLERANCE = 1e-9  # Distances that differ only by rounding error must share a bin.


class QuantileHistogram(Struct, frozen=True):
    """A histogram whose bin edges are the `PERCENTILES` of the values.

    Attributes
    ----------
    edges : tuple of float
        The inclusive upper edge of each bin.
    counts : tuple of int
        The size of each bin, then the counts of values above the last edge and of missing values.
    """

    edges: tuple[float, ...] = field(name="edges")
    counts: tuple[int, ...] = field(name="counts")

    def __post_init__(self) -> None:
        edge_count = len(PERCENTILES)
        if (len(self.edges), len(self.counts)) != (edge_count, edge_count + 2):
            raise ValueError(
                f"a baseline histogram has {len(self.edges)} `edges` and {len(self.counts)} "
                f"`counts`, but needs {edge_count} and {edge_count + 2}"
            )

    @classmethod
    def from_values(
        cls, values: FloatArray, tolerance: float = 0.0, min_tail_count: int = 1
    ) -> Self:
        """Build the histogram of `values`, in which NaN is a missing value.

        At least `min_tail_count` values lie at or beyond each edge, so that no edge discloses an
        outlier's value. `tolerance` is added to every edge.
        """
        is_missing = np.isnan(values)
        observed = np.zeros(1) if is_missing.all() else np.sort(values[~is_missing])
        tail_count = min(min_tail_count, (len(observed) + 1) // 2)
        edges = np.percentile(observed, PERCENTILES, method="inverted_cdf")
        edges = edges.clip(observed[tail_count - 1], observed[-tail_count]) + tolerance
        return cls(tuple(edges.tolist()), tuple(_count_per_bin(edges, values).tolist()))

    @property
    def median(self) -> float:
        """The edge at the 50th percentile."""
        return self.edges[PERCENTILES.index(50)]

    def count_values(self, values: FloatArray) -> IntArray:
        """Count other `values` in these bins. The result has the layout of `counts`."""
        return _count_per_bin(np.array(self.edges), values)


@dataclass(frozen=True, eq=False)
class PreprocessedSample:
    """A sample of rows, in the forms that a `Baseline` is built from and compared with.

    Attributes
    ----------
    numeric_values : dict of str to array of shape (n,)
        Each numeric feature before it is scaled, with NaN for a missing value.
    code_counts : dict of str to array
        For each categorical feature, the count of unseen levels, then the count of each code.
    block : Block
        The preprocessed rows.
    distances : array of shape (n,)
        Each row's distance to the nearest cluster centroid.
    """

    numeric_values: dict[str, FloatArray]
    code_counts: dict[str, IntArray]
    block: Block
    distances: FloatArray

    @classmethod
    def from_frame(
        cls,
        sample: pl.DataFrame,
        columns: Sequence[Column],
        preprocessor: Preprocessor,
        predictor: Predictor,
    ) -> Self:
        """Preprocess the parsed rows in `sample`, whose schema is `columns`."""
        block = preprocessor.transform(sample, columns)
        columns_by_name = {column.name: column for column in columns}
        numeric_values = {
            transform.name: to_numeric(sample, columns_by_name[transform.name]).to_numpy()
            for transform in preprocessor.numeric_transforms
        }
        encoders, level_counts = preprocessor.categorical_encoders, preprocessor.level_counts
        code_counts = {
            encoder.name: np.bincount(codes + 1, minlength=count + 1)
            for encoder, codes, count in zip(encoders, block.codes.T, level_counts, strict=True)
        }
        distances = predictor.compute_centroid_distances(block, preprocessor)
        return cls(numeric_values, code_counts, block, distances)


class Baseline(Struct, frozen=True):
    """The distribution of each feature, and of the centroid distance, in the fitted rows.

    Attributes
    ----------
    row_count : int
        The number of fitted rows. For a large table, the other fields describe a sample.
    numeric_histograms : dict of str to QuantileHistogram
    code_counts : dict of str to tuple of int
        For each categorical feature, the count of unseen levels, then the count of each code.
    distance_histogram : QuantileHistogram
        Of each row's distance to the nearest cluster centroid.
    """

    row_count: int = field(name="rows")
    numeric_histograms: dict[str, QuantileHistogram] = field(name="numbers")
    code_counts: dict[str, tuple[int, ...]] = field(name="codes")
    distance_histogram: QuantileHistogram = field(name="distance")

    @classmethod
    def from_sample(cls, row_count: int, sample: PreprocessedSample) -> Self:
        """Build the baseline of a table of `row_count` rows from a `sample` of them."""
        return cls(
            row_count,
            {
                name: QuantileHistogram.from_values(values, min_tail_count=MIN_GROUP_SIZE)
                for name, values in sample.numeric_values.items()
            },
            {name: tuple(counts.tolist()) for name, counts in sample.code_counts.items()},
            QuantileHistogram.from_values(sample.distances, DISTANCE_TOLERANCE),
        )

    def compute_missing_fraction(self, name: str, preprocessor: Preprocessor) -> float:
        """Return the fraction of the fitted rows in which the feature `name` was missing."""
        if name in self.numeric_histograms:
            counts = self.numeric_histograms[name].counts
            return counts[-1] / sum(counts)
        encoders = {encoder.name: encoder for encoder in preprocessor.categorical_encoders}
        missing_code = encoders[name].codes_by_level.get(None, -1)
        return self.code_counts[name][1 + missing_code] / sum(self.code_counts[name])

    def matches_preprocessor(self, preprocessor: Preprocessor) -> bool:
        """Return whether this baseline has exactly the features and codes of `preprocessor`."""
        encoders = zip(preprocessor.categorical_encoders, preprocessor.level_counts, strict=True)
        expected_lengths = {encoder.name: level_count + 1 for encoder, level_count in encoders}
        lengths = {name: len(counts) for name, counts in self.code_counts.items()}
        numeric_names = {transform.name for transform in preprocessor.numeric_transforms}
        return lengths == expected_lengths and self.numeric_histograms.keys() == numeric_names


def _count_per_bin(edges: FloatArray, values: FloatArray) -> IntArray:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)
