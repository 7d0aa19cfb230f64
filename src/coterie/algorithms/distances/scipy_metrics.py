"""The metrics that the kernels do not implement, computed pair by pair by SciPy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from coterie.algorithms.distances.metrics import KERNEL_METRICS
from coterie.algorithms.distances.tree_metrics import MetricEmbedding
from coterie.algorithms.memory import check_available_memory
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.threads import split_range
from coterie.errors import InputError

# Maps queries (m, columns) to their distances (m, n) from n fixed rows.
DistanceFunction = Callable[[FloatArray], FloatArray]


def compute_condensed_distances(rows: FloatArray, metric: Any) -> FloatArray:
    """Return the condensed distances between `rows`, for a SciPy `metric` name or a callable."""
    from scipy.spatial.distance import pdist

    check_available_memory(
        8 * len(rows) ** 2,
        f"A tree of {len(rows):,} rows with metric={metric!r}",
        "Use a sample, or a metric that needs no matrix.",
    )
    with _translate_scipy_errors():
        return pdist(rows, metric)


def make_distance_function(rows: FloatArray, metric: Any, **metric_params: Any) -> DistanceFunction:
    """Return a function that computes the distances from any queries to `rows`.

    `metric_params` are passed to SciPy's `cdist`. The scales of "seuclidean" and "mahalanobis"
    default to those of `rows` alone, so that a distance does not depend on the other queries.
    """
    from scipy.spatial.distance import cdist

    if metric == "haversine" and not metric_params:
        return _make_haversine_function(rows)
    if metric == "seuclidean":
        metric_params = {"V": rows.var(0, ddof=1)} | metric_params
    elif metric == "mahalanobis":
        metric_params = {"VI": np.linalg.pinv(np.atleast_2d(np.cov(rows.T)))} | metric_params

    def compute_distances(queries: FloatArray) -> FloatArray:
        with _translate_scipy_errors():
            return cdist(queries, rows, metric, **metric_params)

    return compute_distances


def find_nearest_in_chunks(
    compute_distances: DistanceFunction, queries: FloatArray, chunk_size: int
) -> IntArray:
    """Return the index of each query's nearest row, processing `chunk_size` queries at a time."""
    indices = np.empty(len(queries), np.intp)
    for span in split_range(len(queries), chunk_size):
        distances = compute_distances(queries[span])
        if (is_undefined := np.isnan(distances).any(1)).any():
            raise InputError(
                f"Row {span.start + is_undefined.argmax()} has no distance: `metric` returned NaN. "
                "Drop the row, or use another `metric`."
            )
        indices[span] = distances.argmin(1)
    return indices


def _make_haversine_function(rows: FloatArray) -> DistanceFunction:
    """SciPy has no haversine metric, so it is computed from chords of the unit sphere."""
    from scipy.spatial.distance import cdist

    embedding = MetricEmbedding("haversine")
    points = embedding.embed_rows(Block.from_arrays(rows)).numbers

    def compute_distances(queries: FloatArray) -> FloatArray:
        query_points = embedding.embed_rows(Block.from_arrays(queries)).numbers
        return embedding.to_metric_distances(cdist(query_points, points))

    return compute_distances


@contextmanager
def _translate_scipy_errors() -> Iterator[None]:
    """Re-raise SciPy's errors as an `InputError` that lists the valid metrics."""
    try:
        yield
    except (TypeError, ValueError) as error:
        names = ", ".join(map(repr, [*KERNEL_METRICS, "precomputed"]))
        raise InputError(f"{error}. `metric` may be {names}, or one of SciPy's.") from None
