"""The metrics that a k-d tree can search, by embedding the rows in a space with a simple norm."""

from dataclasses import dataclass

import numpy as np

from coterie.algorithms.distances.metrics import METRICS, normalize_nonzero_rows
from coterie.array_types import FloatArray
from coterie.blocks.block import Block
from coterie.errors import InputError

# The rounding error of a chord of the unit sphere. Rows exactly a radius apart stay within it.
_CHORD_TOLERANCE = 1e-15


@dataclass(frozen=True, slots=True)
class MetricEmbedding:
    """The embedding for `metric`, one of `TREE_METRICS`.

    Cosine and haversine distances are increasing functions of the chord between points on a unit
    sphere. For the other metrics, the embedding is the identity.
    """

    metric: str

    @property
    def norm_options(self) -> dict[str, bool]:
        """The keywords of `NeighborIndex.from_block` that select the norm of the embedded space."""
        norm = METRICS[self.metric].tree_norm
        return {"manhattan": norm == "manhattan", "chebyshev": norm == "chebyshev"}

    def embed_rows(self, block: Block) -> Block:
        """Map the rows of `block` to the embedded space."""
        if self.metric == "cosine":
            return Block.from_arrays(normalize_nonzero_rows(block.numbers), None, block.weights)
        if self.metric == "haversine":
            return Block.from_arrays(_map_to_unit_sphere(block.numbers), None, block.weights)
        return block

    def to_embedded_radius(self, radius: float) -> float:
        """Convert a `radius` in this metric to a distance between embedded rows."""
        if self.metric == "cosine":
            return float(np.sqrt(2 * radius)) + _CHORD_TOLERANCE
        if self.metric == "haversine":
            return float(2 * np.sin(min(radius, np.pi) / 2)) + _CHORD_TOLERANCE
        return radius

    def to_metric_distances(self, embedded_distances: FloatArray) -> FloatArray:
        """Convert distances between embedded rows to distances in this metric."""
        if self.metric == "cosine":
            return embedded_distances**2 / 2
        if self.metric == "haversine":
            return 2 * np.arcsin(np.minimum(embedded_distances / 2, 1))
        return embedded_distances


def _map_to_unit_sphere(angles: FloatArray) -> FloatArray:
    """Convert latitudes and longitudes (n, 2), in radians, to Cartesian coordinates (n, 3)."""
    if angles.shape[1] != 2:
        raise InputError(
            f'X has {angles.shape[1]} columns, but metric="haversine" requires two: latitude and '
            "longitude, in radians."
        )
    if (max_angle := np.abs(angles).max()) > 2 * np.pi + 1e-6:
        raise InputError(
            f'X has an angle of magnitude {max_angle:.4g}, but metric="haversine" requires '
            "radians, at most 2π. Convert degrees with `numpy.radians`."
        )
    latitude, longitude = np.ascontiguousarray(angles.T, np.float64)
    cos_latitude = np.cos(latitude)
    x, y = cos_latitude * np.cos(longitude), cos_latitude * np.sin(longitude)
    return np.column_stack([x, y, np.sin(latitude)])
