"""Each plot beside SciPy's, or beside the usual recipe in scikit-learn, pandas and Matplotlib.

Each side starts from an empty figure and, unless the case says otherwise, ends with its pixels.
"""

from functools import partial

import numpy as np
import polars as pl

import coterie
from benchmarks.data import make_blobs, make_mixed_table
from benchmarks.harness import Case, Comparison

RECIPE = "the usual recipe"


def compare_plots(plot_ours, plot_peer, results_match, peer_name=RECIPE, rasterize=True):
    """Compare two functions that draw on `ax`. `results_match` receives what they return."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def render_plot(plot):
        result = plot(ax=(figure := Figure()).subplots())
        if rasterize:
            FigureCanvasAgg(figure).draw()
        return result

    return Comparison(
        partial(render_plot, plot_ours), {peer_name: partial(render_plot, plot_peer)}, results_match
    )


def make_labeled_rows(row_count, column_count, k):
    X = make_blobs(row_count, column_count, k)
    return X, coterie.cluster.KMeans(k, n_init=1, max_iter=20, tol=1, random_state=0).fit(X).labels_


def get_line_points(ax, index=0):
    return ax.collections[index].get_segments()[0]


def compare_dendrogram(row_count, leaves, rasterize=True):
    from scipy.cluster import hierarchy

    tree = coterie.hierarchy.linkage(
        make_blobs(row_count, 2, 5), "single" if leaves < row_count else "ward"
    )
    return compare_plots(
        partial(coterie.plot.dendrogram, tree, k=5, leaves=leaves),
        partial(hierarchy.dendrogram, tree, leaves, "lastp"),
        lambda ax, peer_result: round(np.ptp(ax.get_xlim())) == len(peer_result["leaves"]),
        "SciPy",
        rasterize,
    )


def compare_elbow(max_k):
    errors = {k: 1000 / k for k in range(2, max_k + 1)}

    def plot_recipe(ax):
        ax.set(xlabel="Number of segments", ylabel="Sum of squared errors")
        return ax.plot(list(errors), list(errors.values()), "o-")[0].get_xydata()

    ours = partial(coterie.plot.elbow, errors)
    return compare_plots(
        ours, plot_recipe, lambda ax, peer_result: np.allclose(get_line_points(ax), peer_result)
    )


def compare_silhouette(row_count, k):
    from sklearn.metrics import silhouette_samples

    X, labels = make_labeled_rows(row_count, 8, k)

    def plot_recipe(ax):
        values, top = silhouette_samples(X, labels), 0
        for label in range(k):
            cluster_values = np.sort(values[labels == label])
            ax.fill_betweenx(np.arange(top, top + len(cluster_values)), 0, cluster_values)
            ax.text(-0.05, top + len(cluster_values) / 2, str(label))
            top += len(cluster_values) + 10
        ax.axvline(values.mean())
        return values.mean()

    ours = partial(coterie.plot.silhouette, X, labels)
    return compare_plots(
        ours,
        plot_recipe,
        lambda ax, peer_result: np.isclose(get_line_points(ax, -1)[0, 0], peer_result),
    )


def compare_k_distance(row_count):
    from sklearn.neighbors import NearestNeighbors

    X = make_blobs(row_count, 3, 5)

    def plot_recipe(ax):
        distances = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(X).kneighbors(X)[0][:, -1]
        ax.plot(np.sort(distances))
        ax.set(xlabel="Rows", ylabel="Distance to the k-th neighbour")
        return distances.max()

    ours = partial(coterie.plot.k_distance, X, 5)
    return compare_plots(
        ours,
        plot_recipe,
        lambda ax, peer_result: np.isclose(get_line_points(ax)[-1, 1], peer_result),
    )


def compare_scatter(row_count, column_count, k):
    """Compare our projection of a sample with a plot of all rows on the principal components."""
    from sklearn.decomposition import PCA

    X, labels = make_labeled_rows(row_count, column_count, k)

    def plot_recipe(ax):
        dots = ax.scatter(*PCA(2).fit_transform(X).T, c=labels, s=9)
        ax.legend(*dots.legend_elements(), loc="upper right")
        return k

    ours = partial(coterie.plot.scatter, X, labels)
    return compare_plots(
        ours, plot_recipe, lambda ax, peer_result: len(ax.texts) == min(peer_result, 30)
    )


def compare_profile(column_count, k):
    """Compare with a heat map of the 40 columns whose medians vary most, up to 8 annotated."""
    table = make_mixed_table(2000, column_count, 0)
    table = table.with_columns(group=pl.int_range(len(table)) % k)
    result, medians = coterie.profile(table, "group"), table.to_pandas().groupby("group").median().T

    def plot_recipe(ax):
        shown = medians.loc[medians.std(axis=1).nlargest(40).index]
        ax.figure.colorbar(ax.imshow(shown, aspect="auto"))
        ax.set_xticks(range(k), shown.columns)
        ax.set_yticks(range(len(shown)), shown.index)
        for (y, x), value in np.ndenumerate(shown if k <= 8 else []):
            ax.text(x, y, f"{value:.3g}", ha="center", va="center")
        return len(shown)

    ours = partial(coterie.plot.profile, result)
    return compare_plots(
        ours, plot_recipe, lambda ax, peer_result: len(ax.get_yticks()) == peer_result
    )


def compare_migration(row_count, k):
    """Compare with a contingency table, drawn as one band per cell."""
    import pandas as pd

    rng = np.random.default_rng(0)
    before = rng.integers(k, size=row_count)
    after = np.where(rng.random(row_count) < 0.8, before, rng.integers(k, size=row_count))

    def plot_recipe(ax):
        counts, x = pd.crosstab(before, after).to_numpy(), np.linspace(0, 1, 25)
        starts = counts.cumsum().reshape(k, k) - counts
        ends = counts.T.cumsum().reshape(k, k).T - counts
        for old, new in np.argwhere(counts):
            y = starts[old, new] + (ends[old, new] - starts[old, new]) * x**2 * (3 - 2 * x)
            ax.fill_between(x, y, y + counts[old, new], color=f"C{old % 10}", alpha=0.4)
        for label in range(k):
            ax.text(0, starts[label, 0], f"{label} ({counts[label].sum():,})")
            ax.text(1, ends[0, label], f"{label} ({counts[:, label].sum():,})")
        return {text.get_text() for text in ax.texts}

    ours = partial(coterie.plot.migration, before, after)
    return compare_plots(
        ours, plot_recipe, lambda ax, peer_result: {t.get_text() for t in ax.texts} == peer_result
    )


CASES = [
    Case(
        f"`plot.{make_comparison.__name__.removeprefix('compare_')}`, {name}",
        1,
        partial(make_comparison, *shape),
    )
    for make_comparison, name, shape in (
        (compare_dendrogram, "top 30 of 100k leaves, not yet drawn", (100_000, 30, False)),
        (compare_dendrogram, "top 30 of 100k leaves", (100_000, 30)),
        (compare_dendrogram, "all of 50 leaves", (50, 50)),
        (compare_dendrogram, "all of 2,000 leaves", (2000, 2000)),
        (compare_elbow, "k to 10", (10,)),
        (compare_elbow, "k to 200", (200,)),
        (compare_silhouette, "200 × 8, k=3", (200, 3)),
        (compare_silhouette, "10k × 8, k=50", (10_000, 50)),
        (compare_k_distance, "200 × 3", (200,)),
        (compare_k_distance, "200k × 3", (200_000,)),
        (compare_scatter, "200 × 4, k=3", (200, 4, 3)),
        (compare_scatter, "200k × 16, k=8", (200_000, 16, 8)),
        (compare_scatter, "5k × 500, k=200", (5000, 500, 200)),
        (compare_profile, "10 columns, k=4", (10, 4)),
        (compare_profile, "200 columns, k=30", (200, 30)),
        (compare_migration, "200 rows, k=3", (200, 3)),
        (compare_migration, "1M rows, k=30", (1_000_000, 30)),
    )
]
