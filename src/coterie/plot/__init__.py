"""The figures of the report, for Matplotlib. Each function takes `ax` and returns it."""

from coterie.plot.api import (
    dendrogram,
    elbow,
    k_distance,
    migration,
    profile,
    scatter,
    silhouette,
    stability,
)

__all__ = [
    "dendrogram",
    "elbow",
    "k_distance",
    "migration",
    "profile",
    "scatter",
    "silhouette",
    "stability",
]
