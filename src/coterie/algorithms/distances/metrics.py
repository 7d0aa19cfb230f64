"""The table of named metrics, and their reduction to the three that the kernels compute."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from coterie.array_types import FloatArray
from coterie.blocks.block import Block
from coterie.errors import InputError
from coterie.validation.arrays import check_underflow, normalize_rows
from coterie.validation.encoding import Categorical

KernelMetric = Literal["euclidean", "sqeuclidean", "manhattan"]


class MetricTraits(NamedTuple):
    """The ways in which a named metric can be computed.

    Attributes
    ----------
    kernel_metric : str or None
        What the pairwise kernels compute after `Dissimilarity.transform`, if they support it.
    tree_norm : str or None
        The norm that a k-d tree searches after `MetricEmbedding.embed_rows`, if it supports it.
    accepts_categories : bool
        Whether columns may hold text and missing values.
    accepts_sparse : bool
        Whether scikit-learn computes it between sparse rows.
    uses_dot_products : bool
        Whether it follows from the rows' dot products.
    can_underflow : bool
        Whether it squares differences without rescaling them.
    """

    kernel_metric: KernelMetric | None = None
    tree_norm: Literal["euclidean", "manhattan", "chebyshev"] | None = None
    accepts_categories: bool = False
    accepts_sparse: bool = False
    uses_dot_products: bool = False
    can_underflow: bool = False


_EUCLIDEAN = MetricTraits(
    "euclidean", "euclidean", accepts_sparse=True, uses_dot_products=True, can_underflow=True
)
_MANHATTAN = MetricTraits("manhattan", "manhattan", accepts_sparse=True)
# With no numeric columns, the squared Euclidean cost is the sum of the mismatch costs.
_MATCHING = MetricTraits("sqeuclidean", accepts_categories=True)

METRICS = {
    "euclidean": _EUCLIDEAN,
    "l2": _EUCLIDEAN,
    "sqeuclidean": MetricTraits("sqeuclidean", can_underflow=True),
    "manhattan": _MANHATTAN,
    "cityblock": _MANHATTAN,
    "l1": _MANHATTAN,
    "chebyshev": MetricTraits(tree_norm="chebyshev"),
    "cosine": MetricTraits("sqeuclidean", "euclidean", accepts_sparse=True, uses_dot_products=True),
    "correlation": MetricTraits("sqeuclidean"),
    "haversine": MetricTraits(tree_norm="euclidean"),
    "matching": _MATCHING,
    "hamming": _MATCHING,
    "gower": MetricTraits("manhattan", accepts_categories=True),
}
KERNEL_METRICS: dict[str, KernelMetric] = {
    name: traits.kernel_metric for name, traits in METRICS.items() if traits.kernel_metric
}
TREE_METRICS = tuple(name for name, traits in METRICS.items() if traits.tree_norm)
CATEGORICAL_METRICS = tuple(name for name, traits in METRICS.items() if traits.accepts_categories)
SKLEARN_SPARSE_METRICS = tuple(name for name, traits in METRICS.items() if traits.accepts_sparse)
DOT_PRODUCT_METRICS = tuple(name for name, traits in METRICS.items() if traits.uses_dot_products)
SQUARED_METRICS = tuple(name for name, traits in METRICS.items() if traits.can_underflow)


def resolve_categorical_columns(metric: object, categorical: Categorical) -> Categorical:
    """Return the columns that `metric` compares as categories, given the user's `categorical`."""
    if metric != "gower" and categorical is not None:
        raise InputError(
            f'`categorical` applies only to metric="gower", but `metric` is {metric!r}. '
            'Omit `categorical`, or set metric="gower".'
        )
    return "all" if metric in ("matching", "hamming") else categorical


def normalize_nonzero_rows(numbers: FloatArray, metric: str = "cosine") -> FloatArray:
    """Scale each row to length 1, so that half the squared distance is the cosine distance.

    Raises `InputError`, naming `metric`, if a row is all zeros.
    """
    if not (is_nonzero := numbers.any(1)).all():
        raise make_zero_norm_error(int(is_nonzero.argmin()), metric)
    return normalize_rows(numbers.astype(np.float64, copy=False))


def make_zero_norm_error(row_index: int, metric: str) -> InputError:
    """Return the error for a row whose cosine or correlation distance is undefined."""
    return InputError(
        f"Row {row_index} is all {'zeros' if metric == 'cosine' else 'one value'}, so its "
        f"{metric} distance is undefined. Drop such rows, or use another `metric`."
    )


@dataclass(frozen=True, slots=True, eq=False)
class Dissimilarity:
    """A named metric, with the column scaling that it fitted to a table.

    Gower's (1971) distance is the mean, over all columns, of the mismatches and of the absolute
    differences divided by the column's range. "matching" is the same with no numeric columns.

    Attributes
    ----------
    name : str
        A key of `KERNEL_METRICS`.
    mismatch_costs : (q,)
        The cost of differing in each categorical column.
    offsets, scales : (p,) or scalar
        For Gower's distance, numeric columns are transformed to (x - offsets) / scales.
    """

    name: str
    mismatch_costs: FloatArray
    offsets: FloatArray | float = 0.0
    scales: FloatArray | float = 1.0

    @classmethod
    def fit(cls, name: str, block: Block) -> Self:
        """Fit the metric `name` to the columns of `block`."""
        if name in SQUARED_METRICS:
            check_underflow(block.numbers)
        if name not in CATEGORICAL_METRICS:
            return cls(name, np.empty(0))
        column_count = block.numbers.shape[1] + block.codes.shape[1]
        minima, ranges = block.numbers.min(0), np.ptp(block.numbers, axis=0)
        scales = np.where(ranges > 0, ranges * column_count, np.inf)
        return cls(name, np.full(block.codes.shape[1], 1 / column_count), minima, scales)

    @property
    def kernel_metric(self) -> KernelMetric:
        """The metric that equals this one between transformed rows."""
        return KERNEL_METRICS[self.name]

    def transform(self, block: Block) -> Block:
        """Return the rows to which `kernel_metric` and `mismatch_costs` apply."""
        if self.name in CATEGORICAL_METRICS:
            numbers = (block.numbers - self.offsets) / self.scales
            return Block.from_arrays(numbers, block.codes, block.weights)
        if self.name not in ("cosine", "correlation"):
            return block
        numbers = block.numbers
        if self.name == "correlation":  # The cosine distance between mean-centered rows.
            # Subtracting the first column first makes a constant row exactly zero.
            numbers = np.subtract(numbers, numbers[:, :1], dtype=float)
            numbers = numbers - numbers.mean(1, keepdims=True)
        numbers = normalize_nonzero_rows(numbers, self.name) * np.sqrt(0.5)
        return Block.from_arrays(numbers, None, block.weights)
