import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from coterie.kernels.bitsets import fill_matthews_correlations


def test_bitset_correlations_match_scikit_learn():
    masks = np.random.default_rng(0).random((9, 640)) < np.linspace(0.9, 0, 9)[:, None]
    masks[:, 600:] = False
    bitsets, scores = np.packbits(masks, axis=1).view(np.uint64), np.empty(7)
    fill_matthews_correlations(bitsets[2:], bitsets[0], bitsets[1], 600, scores)
    subset, members, *conditions = masks[:, :600]
    assert scores == pytest.approx(
        [matthews_corrcoef(members, condition & subset) for condition in conditions]
    )
