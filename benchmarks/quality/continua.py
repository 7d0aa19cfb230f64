"""Generated tables without groups. Each family draws its own width, shape and strength."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import ndtr


def build_table(numbers: np.ndarray | None = None, codes: np.ndarray | None = None) -> pl.DataFrame:
    """Return a table of `numbers` unchanged, and of `codes` as text."""
    columns = {}
    if numbers is not None:
        columns |= {f"x{index}": column for index, column in enumerate(numbers.T)}
    if codes is not None:
        names = np.array([f"level {letter}" for letter in "qwertyuiopasdfghjklz"])
        columns |= {f"c{index}": names[column] for index, column in enumerate(codes.T)}
    return pl.DataFrame(columns)


def draw_latent_traits(rng: Generator, row_count: int, width: int) -> np.ndarray:
    """Return standard normal columns that share one to three factors, weakly or strongly."""
    factors = rng.integers(1, 4)
    loadings = np.clip(rng.uniform(0.5, 0.9) + rng.normal(0, 0.05, width), 0, 0.95)
    shared = rng.normal(size=(row_count, factors))[:, np.arange(width) % factors]
    unique_part = rng.normal(size=(row_count, width))
    return (loadings * shared + np.sqrt(1 - loadings**2) * unique_part) * rng.choice(
        [1, 1, -1], width
    )


def discretize_columns(rng: Generator, latent: np.ndarray, max_levels: int = 5) -> np.ndarray:
    """Cut each normal column into levels of unequal size."""
    edges = [
        np.cumsum(rng.dirichlet(np.full(rng.integers(2, max_levels + 1), 6)))[:-1] for _ in latent.T
    ]
    return np.column_stack(list(map(np.searchsorted, edges, ndtr(latent).T)))


def make_uniform(rng: Generator, row_count: int) -> pl.DataFrame:
    return build_table(rng.uniform(0, 100, (row_count, rng.integers(1, 11))))


def make_correlated(rng: Generator, row_count: int) -> pl.DataFrame:
    width = rng.integers(2, 16)
    return build_table(rng.normal(size=(row_count, width)) @ rng.normal(size=(width, width)))


def make_wide(rng: Generator, row_count: int) -> pl.DataFrame:
    width = rng.integers(25, 80)
    return build_table(
        draw_latent_traits(rng, row_count, width)
        + rng.uniform(0, 4) * rng.normal(size=(row_count, width))
    )


def make_skewed(rng: Generator, row_count: int) -> pl.DataFrame:
    width = rng.integers(2, 10)
    if rng.random() < 0.4:
        return build_table(rng.gamma(rng.uniform(0.4, 3, width), 50, (row_count, width)).round(2))
    return build_table(
        np.exp(4 + rng.uniform(0.5, 1.6, width) * draw_latent_traits(rng, row_count, width)).round(
            2
        )
    )


def make_heavy_tailed(rng: Generator, row_count: int) -> pl.DataFrame:
    width, degrees_of_freedom = rng.integers(2, 10), rng.uniform(1.5, 5)
    spread = (
        rng.chisquare(degrees_of_freedom, (row_count, rng.choice([1, width]))) / degrees_of_freedom
    )
    return build_table(draw_latent_traits(rng, row_count, width) / np.sqrt(spread))


def make_ratings(rng: Generator, row_count: int) -> pl.DataFrame:
    width, top = rng.integers(4, 25), rng.choice([4, 5, 5, 7, 10])
    middle = (top + 1) / 2 + rng.normal(0.3, 0.4, width)
    responses = middle + top * rng.uniform(0.18, 0.35) * draw_latent_traits(rng, row_count, width)
    return build_table(responses.round().clip(1, top).astype(int))


def make_counts(rng: Generator, row_count: int) -> pl.DataFrame:
    width = rng.integers(2, 10)
    rates = rng.uniform(-1, 2.5, width) + rng.uniform(0, 1) * draw_latent_traits(
        rng, row_count, width
    )
    return build_table(rng.poisson(np.exp(rates)))


def make_zeros_and_gaps(rng: Generator, row_count: int) -> pl.DataFrame:
    """Return amounts that are often zero, and sometimes missing."""
    width = rng.integers(2, 8)
    latent = draw_latent_traits(rng, row_count, width)
    buys = ndtr(latent if rng.random() < 0.5 else rng.normal(size=latent.shape))
    spend = np.exp(4 + latent).round(2) * (buys > rng.uniform(0.05, 0.7, width))
    return build_table(np.where(rng.random(spend.shape) < 0.04, np.nan, spend)).fill_nan(None)


def make_independent_categories(rng: Generator, row_count: int) -> pl.DataFrame:
    return build_table(
        codes=discretize_columns(rng, rng.normal(size=(row_count, rng.integers(3, 14))), 7)
    )


def make_correlated_categories(rng: Generator, row_count: int) -> pl.DataFrame:
    return build_table(
        codes=discretize_columns(
            rng, draw_latent_traits(rng, row_count, rng.integers(4, 16)), rng.integers(2, 6)
        )
    )


def make_chained_categories(rng: Generator, row_count: int) -> pl.DataFrame:
    """Return categories in which each column tends to repeat the previous one."""
    codes = rng.integers(rng.integers(2, 5), size=(row_count, rng.integers(4, 10)))
    repeats = rng.random(codes.shape) < rng.uniform(0.3, 0.7)
    for column in range(1, codes.shape[1]):
        codes[:, column] = np.where(repeats[:, column], codes[:, column - 1], codes[:, column])
    return build_table(codes=codes)


def make_mixed(rng: Generator, row_count: int) -> pl.DataFrame:
    width, coded = rng.integers(2, 7, 2)
    latent = draw_latent_traits(rng, row_count, width + coded)
    if rng.random() < 0.3:
        latent = rng.normal(size=latent.shape)
    numbers = latent[:, :width].copy()
    numbers[:, 0] = (45 + 12 * numbers[:, 0]).round().clip(18, 80)
    numbers[:, 1] = np.exp(5 + numbers[:, 1]).round(2)
    return build_table(numbers, discretize_columns(rng, latent[:, width:]))


CONTINUA: list[Callable[[Generator, int], pl.DataFrame]] = [
    make_uniform,
    make_correlated,
    make_wide,
    make_skewed,
    make_heavy_tailed,
    make_ratings,
    make_counts,
    make_zeros_and_gaps,
    make_independent_categories,
    make_correlated_categories,
    make_chained_categories,
    make_mixed,
]
