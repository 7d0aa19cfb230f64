"""Estimators on Dask collections agree with the same estimators in memory."""

import os
import pickle
import signal
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest

from coterie import InputError, cluster
from coterie.algorithms.centroid.family import CentroidFamily
from coterie.algorithms.centroid.lloyd import StoppingCriteria, run_lloyd
from coterie.algorithms.mixture.em import MixtureFamily, fit_mixture
from coterie.blocks.block import Block
from coterie.blocks.collection import split_block
from coterie.blocks.disk import DiskBlocks

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
dask_blocks = pytest.importorskip("coterie.blocks.dask")

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(3000, 3)) + 2.5 * rng.integers(3, size=(3000, 1))
UNEVEN_CHUNKS = (1000, 0, 7, 1993)


def make_frame():
    table = pd.DataFrame({"spend": ROWS[:, 0], "plan": np.where(ROWS[:, 1] > 2, "gold", "basic")})
    table.loc[2999, "plan"] = "only here"
    return table.assign(shop=np.where(ROWS[:, 2] > 3, "web", None))


def test_empty_chunk_is_ignored(client):
    X = da.from_array(np.array([[0.0], [1], [8], [9]]), chunks=((2, 0, 2), 1))
    assert sorted(cluster.KMeans(2).fit(X).cluster_centers_.ravel()) == [0.5, 8.5]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator_class", [cluster.KMeans, cluster.KMedians, cluster.SphericalKMeans]
)
def test_centers_match_in_memory_fit_and_results_are_lazy(client, estimator_class, weighted):
    X = da.from_array(ROWS, chunks=(UNEVEN_CHUNKS, 2))
    weights = np.where(np.arange(3000) // 10 == 100, 0, 1 + ROWS[:, 0] ** 2) if weighted else None
    local, distributed = (
        estimator_class(3, init=ROWS[:3]).fit(data, sample_weight=weights) for data in (ROWS, X)
    )
    np.testing.assert_allclose(distributed.cluster_centers_, local.cluster_centers_)
    assert distributed.score(X, sample_weight=weights) == pytest.approx(-local.inertia_)
    np.testing.assert_array_equal(distributed.labels_.compute(), local.labels_)
    np.testing.assert_array_equal(distributed.predict(X).compute(), local.labels_)
    np.testing.assert_allclose(distributed.transform(X).compute(), local.transform(ROWS))


def test_mixture_matches_in_memory_fit(client):
    X = da.from_array(ROWS, chunks=(UNEVEN_CHUNKS, 3))
    make_estimator = partial(
        cluster.GaussianMixture, 3, means_init=[[0] * 3, [2] * 3, [5] * 3], tol=1e-5
    )
    local, distributed = make_estimator().fit(ROWS), make_estimator().fit(X)
    np.testing.assert_allclose(distributed.means_, local.means_, atol=1e-8)
    np.testing.assert_allclose(
        distributed.predict_proba(X).compute(), local.predict_proba(ROWS), atol=1e-7
    )
    assert distributed.bic(X) == pytest.approx(local.bic(ROWS))


@pytest.mark.parametrize(
    "estimator_class", [cluster.KPrototypes, partial(cluster.LatentClass, tol=1e-4)]
)
def test_level_absent_from_the_sample_is_encoded(client, estimator_class, monkeypatch):
    monkeypatch.setattr(dask_blocks, "SAMPLE_ROWS", 200)
    X = dd.from_pandas(make_frame(), npartitions=3)
    fitted = estimator_class(3, random_state=0).fit(X)
    assert "only here" in fitted._encoding.categories[0]
    np.testing.assert_array_equal(fitted.labels_.compute(), fitted.predict(make_frame()))


def test_fitted_estimator_can_be_pickled(client):
    fitted = cluster.KMeans(3).fit(da.from_array(ROWS, chunks=(UNEVEN_CHUNKS, 3)))
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(restored.predict(ROWS), fitted.predict(ROWS))


def test_single_machine_estimators_reject_dask_input(client):
    for estimator in cluster.AgglomerativeClustering(), cluster.DBSCAN():
        with pytest.raises(InputError, match="one machine"):
            estimator.fit(da.from_array(ROWS))


def fit_centers(blocks):
    family = CentroidFamily()
    initial = family.make_centroids(Block.from_arrays(ROWS[:4]))
    return run_lloyd(family, blocks, initial, StoppingCriteria(30, 0)).centroids.numbers


def fit_mixture_means(blocks):
    family = MixtureFamily("full", np.empty(0, int), np.full(3, 1e-6), tolerance=0)
    initial = family.initialize_from_labels(Block.from_arrays(ROWS), np.arange(3000) % 2, 2)
    return fit_mixture(family, blocks, [initial], 8).mixture.means


def fit_both_families(blocks):
    return np.vstack([fit_centers(blocks), fit_mixture_means(blocks)])


def make_loaders():
    partitions = np.split(ROWS, np.cumsum(UNEVEN_CHUNKS)[:-1])
    return [partial(Block.from_arrays, partition) for partition in partitions]


def test_memory_disk_and_dask_blocks_give_the_same_fit(client):
    expected = fit_both_families(split_block(Block.from_arrays(ROWS)))
    for blocks in DiskBlocks(make_loaders()), dask_blocks.load_on_workers(client, make_loaders()):
        np.testing.assert_allclose(fit_both_families(blocks.persist()), expected, atol=1e-10)


def test_fit_is_unchanged_when_a_worker_is_killed(client):
    passes, worker_pid = [], min(client.run(os.getpid).values())

    @dataclass(frozen=True)
    class FaultInjectingBlocks(dask_blocks.DaskBlocks):
        def reduce(self, function, merge):
            passes.append(function)
            if len(passes) == 4:
                os.kill(worker_pid, signal.SIGKILL)
            return super().reduce(function, merge)

        def map(self, function):
            return FaultInjectingBlocks(super().map(function).partitions, client)

    blocks = FaultInjectingBlocks(
        dask_blocks.load_on_workers(client, make_loaders()).partitions, client
    )
    expected = fit_both_families(split_block(Block.from_arrays(ROWS)))
    np.testing.assert_allclose(fit_both_families(blocks), expected, atol=1e-10)
    assert len(passes) > 8
    assert worker_pid not in client.run(os.getpid).values()
