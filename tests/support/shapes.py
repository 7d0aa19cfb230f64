"""Generated tables that are hard cases for a neighbor search, and brute-force distances."""

import numpy as np

from coterie.blocks.block import Block

_GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=(n, 3)),
    "float32": lambda rng, n: rng.normal(size=(n, 5)).astype(np.float32),
    "separated": lambda rng, n: rng.normal(size=(n, 2)) + 1e3 * rng.integers(3, size=(n, 2)),
    "grid": lambda rng, n: rng.integers(25, size=(n, 2)) * 1.0,
    "duplicates": lambda rng, n: rng.normal(size=(n, 2)) * (rng.random((n, 1)) < 0.2),
    "chain": lambda rng, n: np.linspace(1, 9, n)[:, None] ** [3, 1],
    "line": lambda rng, n: rng.normal(size=(n, 1)).round(2),
    "wide": lambda rng, n: rng.normal(size=(n, 20)) + 2 * rng.integers(3, size=(n, 1)),
    "wide ties": lambda rng, n: rng.integers(2, size=(n, 14)) + 1.7e9,
    "wide separated": lambda rng, n: rng.normal(size=(n, 13)) + 1e4 ** rng.integers(3, size=(n, 1)),
    "mixed": lambda rng, n: rng.normal(size=(n, 2)),
    "wide mixed": lambda rng, n: rng.normal(size=(n, 12)),
    "categorical": lambda rng, n: np.empty((n, 0)),
    "wide categorical": lambda rng, n: np.empty((n, 0)),
}
SHAPES = list(_GENERATORS)


def make_table(shape, row_count, seed=0):
    """Return a block of one of the `SHAPES`, and its mismatch costs."""
    rng = np.random.default_rng(seed)
    mismatch_costs = np.array([0.5, 2, 0.25, 1] if shape.endswith(("mixed", "categorical")) else [])
    mismatch_costs = np.tile(mismatch_costs, 3 if shape == "wide categorical" else 1)
    codes = rng.integers(-1, 4, size=(row_count, len(mismatch_costs)))
    return Block.from_arrays(_GENERATORS[shape](rng, row_count), codes), mismatch_costs


def compute_distances(first, second, mismatch_costs=(), manhattan=False):
    """Return the distance from each row of the block `first` to each row of `second`."""
    costs = np.zeros((len(first), len(second)))
    for left, right in zip(first.numbers.T, second.numbers.T, strict=True):
        differences = np.abs(np.subtract.outer(left, right, dtype=float))
        costs += differences if manhattan else differences * differences
    for left, right, cost in zip(first.codes.T, second.codes.T, mismatch_costs, strict=True):
        costs += cost * np.not_equal.outer(left, right)
    return costs if manhattan else np.sqrt(costs)
