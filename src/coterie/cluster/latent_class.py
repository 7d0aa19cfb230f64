"""The latent class estimator."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from coterie.algorithms.mixture.em import (
    DEFAULT_MAX_ITERATIONS,
    DEFAULT_TOLERANCE,
    Mixture,
    MixtureFamily,
)
from coterie.algorithms.mixture.variance_floors import compute_variance_floors
from coterie.blocks.block import Block
from coterie.cluster.mixture_base import MixtureEstimator
from coterie.validation.encoding import Categorical, TableEncoding
from coterie.validation.parameters import check_non_negative

_CODE_RANGE_LIMIT = 32  # An integer column with a smaller range is assumed to hold category codes.


class LatentClass(MixtureEstimator):
    """A latent class model: a mixture in which the columns are independent within each class.

    From Lazarsfeld and Henry (1968) and Goodman (1974). Within a class, a categorical column has a
    probability for each level and a numeric column is Gaussian. A missing value, or a level that
    was not seen in `fit`, is omitted from its row's likelihood.

    Parameters
    ----------
    n_components : int, default=2
        The number of classes.
    categorical : "all", or column names, indices or a boolean mask, optional
        The categorical columns. By default, those that are not numeric or, if there are none, the
        integer-valued columns whose range is less than 32.
    tol : float, default=1e-8
        Stop when three iterations gain less than this in mean log-likelihood. With 0, run exactly
        `max_iter` iterations of unaccelerated EM.
    max_iter : int, default=3000
        The maximum number of passes over the rows in one run.
    n_init : int, default=5
        The number of initializations. The fit with the highest likelihood is kept.
    init_params : {"auto", "kmeans", "k-means++", "random_from_data", "random"}, default="auto"
        "auto" is "random" for categorical data and "kmeans" for numeric data, and alternates
        between them for mixed data.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The class proportions.
    categorical_ : ndarray of shape (n_categorical,)
        The indices of the categorical columns.
    numeric_ : ndarray of shape (n_numeric,)
        The indices of the numeric columns.
    categories_ : list of n_categorical lists
        The levels of each categorical column.
    probabilities_ : list of n_categorical ndarrays of shape (n_components, n_levels)
        The probability of each level in each class.
    means_, variances_ : ndarray of shape (n_components, n_numeric)
        The mean and the variance of each numeric column in each class.
    labels_ : ndarray of shape (n_samples,)
        The most probable component of each training row. It is a lazy Dask array if `X` is a Dask
        collection.
    converged_ : bool
        Whether EM converged within `max_iter` iterations.
    n_iter_ : int
        The number of EM iterations.
    n_parameters_ : int
        The number of free parameters, as `aic`, `bic` and `icl` count them.
    lower_bound_ : float
        The mean log-likelihood of the training rows.
    lower_bounds_ : list of float
        The mean log-likelihood before each iteration.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. It is set only if they are all strings.

    See Also
    --------
    GaussianMixture : For numeric columns that are correlated within a component.

    Examples
    --------
    >>> from coterie.cluster import LatentClass
    >>> X = [["web", "gold", "yes"]] * 30 + [["shop", "basic", "no"]] * 10
    >>> model = LatentClass(2, random_state=0).fit(X)
    >>> sorted(model.weights_.round(2).tolist())
    [0.25, 0.75]
    >>> model.categories_
    [['shop', 'web'], ['basic', 'gold'], ['no', 'yes']]
    """

    _encoding: TableEncoding

    def __init__(
        self,
        n_components: int = 2,
        *,
        categorical: Categorical = None,
        tol: float = DEFAULT_TOLERANCE,
        max_iter: int = DEFAULT_MAX_ITERATIONS,
        n_init: int = 5,
        init_params: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Estimate the parameters of the classes by EM.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Numbers, text and missing values.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from coterie.cluster import LatentClass
        >>> model = LatentClass(1).fit([["a"], ["a"], [None], ["a"], ["b"]])
        >>> model.probabilities_[0].round(2).tolist()
        [[0.75, 0.25]]
        """
        block = self._read_training_table(X, self.categorical, sample_weight, keep_missing=True)
        should_infer_codes = self.categorical is None and not block.codes.size
        if should_infer_codes and (code_indices := _find_integer_coded_columns(block)):
            block = self._read_training_table(X, code_indices, sample_weight, keep_missing=True)
        level_counts, tolerance = self._encoding.level_counts, check_non_negative("tol", self.tol)
        family = MixtureFamily("diag", level_counts, compute_variance_floors(block), tolerance)
        mixture = self._fit_family(family, block)
        self.categorical_ = np.array(self._encoding.categorical_indices, np.intp)
        self.numeric_ = np.array(self._encoding.numeric_indices, np.intp)
        self.categories_ = [list(levels) for levels in self._encoding.categories]
        self.probabilities_ = np.split(mixture.probabilities, level_counts.cumsum(), axis=1)[:-1]
        self.variances_ = mixture.covariances
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _read_fitted_mixture(self) -> tuple[MixtureFamily, Mixture]:
        k, p = self.means_.shape
        probabilities = np.hstack([np.empty((k, 0)), *self.probabilities_])
        mixture = Mixture(self.weights_, self.means_, self.variances_, probabilities)
        return MixtureFamily("diag", self._encoding.level_counts, np.zeros(p)), mixture


def _find_integer_coded_columns(block: Block) -> list[int]:
    """Return the indices of the integer-valued columns with a range below `_CODE_RANGE_LIMIT`."""
    return [
        index
        for index, column in enumerate(map(np.array, block.numbers.T))
        if np.fmax.reduce(column) - np.fmin.reduce(column) < _CODE_RANGE_LIMIT
        and not (np.floor(column) < column).any()
    ]
