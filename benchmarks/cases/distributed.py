"""k-means on a real Dask cluster of two processes."""

import os
from unittest.mock import patch

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import Case, Comparison


def compare_on_two_workers():
    import dask.array
    from dask_ml.cluster import KMeans as PeerKMeans
    from distributed import Client, wait

    from coterie.cluster import KMeans

    with patch.dict(os.environ):  # Otherwise its one-thread limit applies to later cases.
        client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    rows = make_blobs(4_000_000, 16, 8)
    partitions = client.scatter(np.array_split(rows, 8))
    X = dask.array.concatenate(
        [dask.array.from_delayed(p, (500_000, 16), float) for p in partitions]
    )
    wait(X := X.persist())
    settings = {"n_clusters": 8, "init": rows[:8].copy(), "max_iter": 20, "tol": 0}
    return Comparison(
        lambda: KMeans(**settings).fit(X).cluster_centers_,
        {"dask-ml": lambda: PeerKMeans(**settings).fit(X).cluster_centers_},
        np.allclose,
        client.close,
    )


CASES = [Case("k-means on two Dask workers, 4M × 16, k=8, 20 steps", 5, compare_on_two_workers)]
