"""`coterie.hierarchy` agrees with SciPy and with the reference implementations."""

import doctest

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.cluster import hierarchy as scipy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import cosine_similarity
from support import reference_trees

from coterie import hierarchy
from coterie.algorithms import memory
from coterie.algorithms.hierarchy.agglomerative import LINKAGE_RULES
from coterie.errors import InputError
from coterie.hierarchy import cut_tree, divisive, linkage

X = np.random.default_rng(0).normal(size=(60, 4))
parametrize_method = pytest.mark.parametrize(
    "method", ["single", "complete", "average", "weighted"]
)
parametrize_builder = pytest.mark.parametrize("build_tree", [linkage, divisive])


def make_column(*values):
    return np.array(values, float)[:, None]


def cut_to_list(tree, **cut_options):
    return cut_tree(tree, **cut_options).ravel().tolist()


@pytest.mark.parametrize("name", ["linkage", "divisive", "cut_tree", *LINKAGE_RULES])
def test_docstring_example_passes(name):
    docstring = getattr(hierarchy, name).__doc__
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0


@parametrize_method
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "sqeuclidean", "canberra"])
def test_metrics_match_scipy(method, metric):
    expected = scipy.linkage(X + 3, method, metric)
    np.testing.assert_allclose(linkage(X + 3, method, metric), expected)


def test_metric_may_be_a_callable():
    tree = linkage(X, "average", lambda u, v: abs(u - v).sum())
    np.testing.assert_allclose(tree, linkage(X, "average", "manhattan"))


@parametrize_method
def test_matching_is_the_fraction_of_columns_that_differ(method):
    codes = np.random.default_rng(1).integers(3, size=(40, 5))
    text = np.array(["web", "shop", None])[codes]
    distances = squareform(pdist(codes, "hamming"))
    reference_trees.assert_merges_closest_pairs(
        linkage(text, method, "matching"), distances, method
    )


@parametrize_method
@pytest.mark.parametrize("library", [pd, pl])
def test_gower_accepts_a_mixed_frame(method, library):
    rng = np.random.default_rng(2)
    numbers, codes = rng.lognormal(size=(30, 2)) * [1, 1000], rng.integers(3, size=(30, 2))
    columns = {"a": numbers[:, 0], "city": [f"c{code}" for code in codes[:, 0]]}
    frame = library.DataFrame(columns | {"b": numbers[:, 1], "branch": codes[:, 1]})
    tree = linkage(frame, method, "gower", categorical=["city", "branch"])
    reference_trees.assert_merges_closest_pairs(
        tree, reference_trees.compute_gower_distances(numbers, codes), method
    )


@parametrize_builder
def test_every_input_type_gives_the_same_tree_and_is_not_modified(build_tree):
    rows = (X * 1000).round()
    expected, distances = build_tree(rows), pdist(rows)
    inputs = rows.astype(int), rows.astype(np.float32), rows.tolist(), np.asfortranarray(rows)
    for y in (*inputs, pd.DataFrame(rows), pl.DataFrame(rows), distances, distances.tolist()):
        np.testing.assert_allclose(build_tree(y), expected)
    np.testing.assert_allclose(build_tree(squareform(distances), metric="precomputed"), expected)
    np.testing.assert_array_equal(distances, pdist(rows))
    np.testing.assert_array_equal(rows, (X * 1000).round())


def test_optimal_ordering_matches_scipy():
    expected = scipy.linkage(X, "average", optimal_ordering=True)
    for y, metric in (X, "euclidean"), (pdist(X), "cosine"), (squareform(pdist(X)), "precomputed"):
        np.testing.assert_allclose(linkage(y, "average", metric, True), expected)


@parametrize_builder
def test_single_row_gives_an_empty_linkage_matrix(build_tree):
    for metric in "euclidean", "canberra":
        assert cut_to_list(build_tree([[1.0, 2.0]], metric=metric), n_clusters=1) == [0]


def test_overflowing_sums_of_squares_are_rejected():
    for build_tree, method in (linkage, "ward"), (divisive, "bisecting"):
        with pytest.raises(InputError, match="overflow"):
            build_tree(X * 1e152, method)


def test_distance_matrix_needs_the_precomputed_metric():
    square = [[0, 2, 7], [2, 0, 5], [7, 5, 0]]
    assert linkage(square, metric="precomputed")[:, 2].tolist() == [2, 5]
    with pytest.warns(UserWarning, match="precomputed"):
        linkage(square)


def test_distances_match_textbook_examples_and_survive_large_offsets():
    rows = [[35, 95, 3], [41, 215, 2]]
    assert linkage(rows, "average")[0, 2] == pytest.approx(120.154, abs=5e-4)
    assert linkage(rows, "average", "manhattan")[0, 2] == 127
    for rows in make_column(1.7e9, 1.7e9 + 1), make_column(30000, 30001).astype(np.float32):
        assert linkage(rows, "ward")[0, 2] == linkage(rows, "complete")[0, 2] == 1


def test_divisive_puts_duplicates_at_height_zero():
    tree = divisive(make_column(4, 4, 4, 4, 9))
    assert scipy.is_valid_linkage(tree)
    assert tree[:, 2].tolist() == [0, 0, 0, 5]


def test_cuts_match_scipy_without_ties():
    tree = linkage(X, "ward")
    for cut_options in {}, {"n_clusters": 4}, {"n_clusters": [7, 2, 59, 1]}, {"height": [0.9, 3.3]}:
        np.testing.assert_array_equal(
            cut_tree(tree, **cut_options), scipy.cut_tree(tree, **cut_options)
        )


def test_cut_handles_inverted_heights():
    tree = linkage([[0, 0], [2, 0], [1, 1.8]], "centroid")
    assert cut_to_list(tree, n_clusters=2) == [0, 0, 1]
    assert cut_to_list(tree, height=1.9) == [0, 1, 2]


def test_cut_handles_tied_heights():
    tree = linkage(make_column(0, 1, 2, 3))
    assert set(cut_to_list(tree, n_clusters=2)) == {0, 1}
    with pytest.raises(InputError, match="Ask for 1 to 4"):
        cut_tree(tree, 0)


def test_rows_merge_at_or_below_the_height():
    assert cut_to_list(linkage(make_column(0, 2, 7)), height=2) == [0, 0, 1]


@pytest.mark.parametrize("method", ["single", "ward", "centroid", "median"])
def test_every_cut_has_exactly_the_requested_number_of_subtrees(method):
    tree = linkage(np.random.default_rng(3).integers(4, size=(70, 4)), method)
    subtrees = {tuple(sorted(rows)) for rows in reference_trees.list_node_members(tree)}
    for count, labels in zip(range(70, 0, -1), cut_tree(tree).T, strict=True):
        assert labels.max() == count - 1
        assert {tuple(np.flatnonzero(labels == label)) for label in range(count)} <= subtrees


def test_deep_tree_does_not_overflow_the_stack():
    tree = linkage(np.arange(20_000.0)[:, None] ** 1.5)
    assert np.bincount(cut_to_list(tree, n_clusters=2)).tolist() == [19_999, 1]


@pytest.mark.parametrize("name", ["fcps/chainlink", "fcps/atom", "sipu/spiral"])
def test_single_linkage_recovers_benchmark_labels(data, name):
    rows, labels = (
        np.loadtxt(next(data.glob(f"benchmarks/{name}.{suffix}*")))
        for suffix in ("data", "labels0")
    )
    actual = cut_to_list(linkage(rows), n_clusters=len(set(labels)))
    assert len(set(zip(actual, labels, strict=True))) == len(set(labels))


@parametrize_builder
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[3, 1], [0, 0], [1, 4]], {"metric": "cosine"}, "Row 1 is all zeros"),
        (make_column(-1e308, 0, 1e308), {}, "overflow"),
        ([1e308, 1, 1], {}, "overflow"),
        ([[0, 1], [2, np.nan]], {}, "row 1, column 1"),
        ([1, np.nan, 2], {}, "NaN or infinity"),
        ([1, np.inf, 2], {}, "NaN or infinity"),
        ([1, -1, 2], {}, "Negative"),
        ([1, 2, 3, 4], {}, "reshape"),
        (X, {"metric": "precomputed"}, "neither square"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, "not symmetric"),
        ([[1, 0.5], [0.5, 1]], {"metric": "precomputed"}, "similarities"),
        ([["a", 1], ["b", 2]], {}, "only numbers"),
        (["a", "b", "c"], {}, "real numbers"),
        (np.empty((0, 2)), {}, "shape"),
        (np.ones((2, 2, 2)), {}, "shape"),
        (X * 1j, {}, "real numbers"),
        (X, {"metric": "nearness"}, "`metric` may be"),
        (X, {"method": "best"}, "method must be"),
        (X, {"categorical": [0]}, "only to"),
    ],
)
def test_invalid_input_raises_input_error(build_tree, y, options, message):
    with pytest.raises(InputError, match=message):
        build_tree(y, **options)


@pytest.mark.parametrize("metric", ["cosine", "gower", "chebyshev"])
def test_ward_requires_euclidean_distance(metric):
    with pytest.raises(InputError, match="only for Euclidean"):
        linkage(X, "ward", metric)


@pytest.mark.parametrize(
    ("tree", "cut_options"),
    [
        ([[0, 1, 1, 2], [2, 4, 2, 3]], {}),
        ([[0, 1, 1, 2], [1, 2, 2, 3]], {}),
        ([[0, -1, 1, 2]], {}),
        ([[0, 1.5, 1, 2]], {}),
        ([[0, np.nan, 1, 2]], {}),
        ([[0, 1, np.nan, 2]], {}),
        ([0, 1, 1, 2], {}),
        ([[0, 1, 1, 2]], {"n_clusters": 3}),
        ([[0, 1, 1, 2]], {"n_clusters": 1.5}),
        ([[0, 1, 1, 2]], {"height": np.nan}),
        ([[0, 1, 1, 2]], {"n_clusters": 1, "height": 1}),
    ],
)
def test_invalid_cuts_raise_input_error(tree, cut_options):
    with pytest.raises(InputError):
        cut_tree(tree, **cut_options)


@pytest.mark.parametrize(
    ("build_tree", "options", "size"),
    [
        (linkage, {"method": "complete"}, "22.5 GB"),
        (linkage, {"method": "average", "metric": "canberra"}, "720.0 GB"),
        (linkage, {"method": "ward", "optimal_ordering": True}, "2,880.0 GB"),
        (divisive, {"method": "diana"}, "360.0 GB"),
    ],
)
def test_memory_error_states_the_required_size(build_tree, options, size, monkeypatch):
    monkeypatch.setattr(memory, "_read_memory_limit", lambda: 8e9)
    with pytest.raises(InputError, match=f"needs {size} of memory"):
        build_tree(np.arange(300_000.0)[:, None], **options)


def test_scipy_functions_can_be_imported_from_the_module():
    from coterie.hierarchy import dendrogram, fcluster, ward

    X = np.random.default_rng(0).normal(size=(50, 3))
    actual, expected = ward(X), scipy.ward(X)
    np.testing.assert_array_equal(
        fcluster(actual, 4, "maxclust"), scipy.fcluster(expected, 4, "maxclust")
    )
    assert dendrogram(actual, no_plot=True)["leaves"] == scipy.leaves_list(expected).tolist()
    with pytest.raises(ImportError):
        from coterie.hierarchy import no_such_name  # noqa: F401


def test_star_import_and_distance_submodule_are_available():
    names = {}
    exec("from coterie.hierarchy import *", names)
    assert (names["linkage"], names["dendrogram"]) == (linkage, scipy.dendrogram)
    assert hierarchy.distance.pdist is pdist


def test_float32_cosine_distances_are_accepted_despite_rounding():
    similar_rows = (1 + np.random.default_rng(0).normal(scale=0.1, size=(60, 300))).astype(
        np.float32
    )
    tree = linkage(1 - cosine_similarity(similar_rows), "average", "precomputed")
    np.testing.assert_allclose(
        tree[:, 2], linkage(similar_rows, "average", "cosine")[:, 2], atol=1e-5
    )


@pytest.mark.parametrize("dtype", [bool, object, np.float16, ">f8"])
def test_distances_may_be_of_any_numeric_type(dtype):
    assert linkage(np.array([0, 1, 1], dtype))[:, 2].tolist() == [0, 1]
