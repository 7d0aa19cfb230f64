import numpy as np
import pytest
from numpy.testing import assert_allclose

from coterie.algorithms.linalg import Whitening, compute_whitening_matrix, find_principal_axes
from coterie.blocks.block import Block


@pytest.fixture
def centered_rows():
    """Correlated columns of mean 0, with well separated principal variances."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(4, 4))).Q
    numbers = rng.normal(size=(500, 4)) * [8, 4, 2, 1] @ rotation
    return numbers - numbers.mean(0)


def test_whitening_gives_identity_covariance_and_is_invertible(centered_rows):
    block = Block.from_arrays(centered_rows + 100)
    whitening = Whitening.from_block(block)
    whitened = whitening.transform(block).numbers
    assert_allclose(np.cov(whitened.T, ddof=0), np.eye(4), atol=1e-10)
    assert_allclose(whitening.inverse_transform(whitened), block.numbers)


@pytest.mark.parametrize(("ridge", "relative_ridge"), [(0, 0), (2, 0), (0, 0.1)])
def test_whitening_matrix_shrinks_each_variance_by_ridge(centered_rows, ridge, relative_ridge):
    variances = np.linalg.eigvalsh(np.cov(centered_rows.T, ddof=0))
    expected = variances / (variances + ridge + relative_ridge * variances.max())
    whitened = centered_rows @ compute_whitening_matrix(centered_rows, ridge, relative_ridge)
    assert_allclose(np.cov(whitened.T, ddof=0), np.diag(expected), atol=1e-10)


@pytest.mark.parametrize("axis_count", [1, 3])
def test_principal_axes_match_svd_up_to_sign(centered_rows, axis_count):
    initial_axes = np.random.default_rng(1).normal(size=(4, axis_count))
    axes = find_principal_axes(centered_rows, initial_axes, 30)
    expected = np.linalg.svd(centered_rows, full_matrices=False).Vh[:axis_count]
    assert_allclose(np.abs(expected @ axes), np.eye(axis_count), atol=1e-8)
