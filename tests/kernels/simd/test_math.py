import numba
import numpy as np

from coterie.kernels.simd.math import exp, log
from coterie.kernels.simd.vector import WIDTH, load_vector, store_vector


@numba.njit
def compute_exp_and_log(exp_values, log_values):
    exp_values, log_values = exp_values.copy(), log_values.copy()
    for offset in range(0, len(exp_values), WIDTH):
        store_vector(exp_values, offset, exp(load_vector(exp_values, offset)))
        store_vector(log_values, offset, log(load_vector(log_values, offset)))
    return exp_values, log_values


def test_exp_and_log_match_numpy():
    exp_inputs, log_inputs = -np.geomspace(1e-9, 450, 1600), np.geomspace(1, 1e5, 1600)
    exp_inputs[:3] = 0, -1e300, -np.inf
    exponentials, logarithms = compute_exp_and_log(exp_inputs, log_inputs)
    np.testing.assert_allclose(exponentials, np.exp(exp_inputs), rtol=1e-13)
    np.testing.assert_allclose(logarithms, np.log(log_inputs), rtol=1e-13)
