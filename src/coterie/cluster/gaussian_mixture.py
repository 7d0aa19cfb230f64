"""The Gaussian mixture estimator."""

from contextlib import suppress
from typing import Any, Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from coterie.algorithms.centroid.family import CentroidFamily, Centroids
from coterie.algorithms.memory import check_available_memory
from coterie.algorithms.mixture.em import (
    COVARIANCE_TYPES,
    DEFAULT_MAX_ITERATIONS,
    DEFAULT_TOLERANCE,
    CovarianceType,
    Mixture,
    MixtureFamily,
)
from coterie.algorithms.mixture.initialization import initialize_mixtures
from coterie.algorithms.mixture.variance_floors import MIN_VARIANCE_FLOOR, compute_variance_floors
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.masked import fill_masked
from coterie.cluster.mixture_base import MixtureEstimator
from coterie.errors import InputError
from coterie.progress import logger
from coterie.validation.parameters import (
    check_choice,
    check_count,
    check_non_negative,
    make_generator,
)

_PEAK_COVARIANCE_COPIES = 12  # The number of copies of the covariances that a fit holds at once.
_NO_LEVEL_COUNTS = np.empty(0, np.int64)


class GaussianMixture(MixtureEstimator):
    """A Gaussian mixture model, fitted by accelerated EM (Dempster, Laird and Rubin, 1977).

    Parameters
    ----------
    n_components : int, default=1
        The number of mixture components.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A covariance matrix per component, one shared matrix, a variance per component and column,
        or one variance per component.
    tol : float, default=1e-8
        Stop when three iterations gain less than this in mean log-likelihood. With 0, run exactly
        `max_iter` iterations of unaccelerated EM.
    reg_covar : float, optional
        A constant added to every variance. By default nothing is added, but each column has a
        variance floor, in its own units, that prevents a component from collapsing onto ties.
    max_iter : int, default=3000
        The maximum number of passes over the rows in one run.
    n_init : int, default=1
        The number of initializations. The fit with the highest likelihood is kept.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}, default="kmeans"
        The first three partition the standardized rows. "random" perturbs the overall mean.
    weights_init : array-like of shape (n_components,), optional
        The initial mixing weights, which must sum to 1.
    means_init : array-like of shape (n_components, n_features), optional
        The initial means.
    precisions_init : array-like, optional
        The initial inverse covariances, with the shape of `covariances_`.
    random_state : int, Generator or RandomState, optional
        Seeds the initialization and `sample`.
    warm_start : bool, default=False
        Whether `fit` starts from the previous fit's parameters.
    verbose : int, default=0
        If nonzero, log the mean log-likelihood to the "coterie" logger at level INFO.
    verbose_interval : int, default=10
        The number of iterations between log records.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The mixing weights.
    means_ : ndarray of shape (n_components, n_features)
        The component means.
    covariances_ : ndarray
        The component covariances. The shape depends on `covariance_type`::

            (n_components, n_features, n_features)  if "full"
            (n_features, n_features)                if "tied"
            (n_components, n_features)              if "diag"
            (n_components,)                         if "spherical"
    precisions_, precisions_cholesky_ : ndarray
        The inverse covariances and their Cholesky factors, with the shape of `covariances_`.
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
    LatentClass : For data with categorical columns or missing values.

    Examples
    --------
    >>> from coterie.cluster import GaussianMixture
    >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> sorted(model.means_.round(1).tolist())
    [[1.1], [11.2]]
    >>> model.weights_.round(2).tolist()
    [0.5, 0.5]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = DEFAULT_TOLERANCE,
        reg_covar: float | None = None,
        max_iter: int = DEFAULT_MAX_ITERATIONS,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Estimate the mixture's parameters by EM.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Finite numbers.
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
        >>> from coterie.cluster import GaussianMixture
        >>> GaussianMixture().fit([[0], [4]], sample_weight=[3, 1]).means_.round(2).tolist()
        [[1.0]]
        """
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        interval = check_count("verbose_interval", self.verbose_interval)
        k = check_count("n_components", self.n_components)
        is_warm = self.warm_start and hasattr(self, "means_") and hasattr(self, "n_features_in_")
        if is_warm:
            block = self._encode_input(*self._sample_if_dask(X, sample_weight))
        else:
            block = self._read_training_numbers(X, sample_weight)
        self._check_covariance_memory(k)
        family = self._make_training_family(block)
        initial: Mixture | None
        if is_warm:
            _, initial = self._read_fitted_mixture()
        else:
            initial = self._build_initial_mixture(family, block, k)
        if initial and len(initial.mixing_weights) != k:
            raise InputError(
                f"n_components is {k}, but warm_start needs the {len(initial.mixing_weights)} "
                "components of the previous fit. Restore n_components, or set warm_start=False."
            )
        self._set_covariance_attributes(self._fit_family(family, block, initial).covariances)
        if self.verbose:
            for iteration in range(interval, self.n_iter_ + 1, interval):
                log_likelihood = self.lower_bounds_[iteration - 1]
                logger.info("Step %d: mean log-likelihood %.8f", iteration, log_likelihood)
        return self

    def sample(self, n_samples: int = 1) -> tuple[FloatArray, IntArray]:
        """Draw random rows from the fitted mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, sorted by component.
        labels : ndarray of shape (n_samples,)
            The component that generated each row.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> model = GaussianMixture(random_state=0).fit([[0, 1], [2, 5], [4, 3]])
        >>> X, labels = model.sample(5)
        >>> X.shape, labels.tolist()
        ((5, 2), [0, 0, 0, 0, 0])
        """
        check_is_fitted(self)
        rng = make_generator(self.random_state)
        _, (weights, means, covariances, _) = self._read_fitted_mixture()
        counts = rng.multinomial(check_count("n_samples", n_samples), weights / weights.sum())
        deviations = []
        for count, covariance in zip(counts, covariances, strict=True):
            normals = rng.standard_normal((count, means.shape[1]))
            if covariance.ndim == 2:
                deviations.append(normals @ np.linalg.cholesky(covariance).T)
            else:
                deviations.append(normals * np.sqrt(covariance))
        labels = np.repeat(np.arange(len(counts)), counts)
        return means[labels] + np.vstack(deviations), labels

    def _encode_input(self, X: Any, sample_weight: Any = None) -> Block:
        if hasattr(self, "n_features_in_"):
            return super()._encode_input(X, sample_weight)
        # The caller assigned the fitted attributes directly, so no columns were recorded.
        return self._make_numeric_block(X, sample_weight)

    def _check_covariance_memory(self, k: int) -> None:
        """Raise `InputError` if the covariance matrices of `k` components exceed the memory."""
        matrix_count, p = {"full": k, "tied": 1}.get(self.covariance_type, 0), self.n_features_in_
        check_available_memory(
            _PEAK_COVARIANCE_COPIES * 8 * matrix_count * p * p,
            f"A mixture with {self.covariance_type} covariance over {p:,} columns",
            'Use covariance_type="diag".',
        )

    def _make_training_family(self, block: Block) -> MixtureFamily:
        """Return the family to fit, regularized by `reg_covar` or by floors from `block`."""
        if self.reg_covar is None:
            floors, ridge = compute_variance_floors(block), 0.0
        else:
            floors = np.full(self.n_features_in_, MIN_VARIANCE_FLOOR)
            ridge = check_non_negative("reg_covar", self.reg_covar)
        tolerance = check_non_negative("tol", self.tol)
        covariance_type = cast(CovarianceType, self.covariance_type)
        return MixtureFamily(covariance_type, _NO_LEVEL_COUNTS, floors, tolerance, ridge)

    def _set_covariance_attributes(self, covariances: FloatArray) -> None:
        """Set `covariances_` and the precisions from `covariances`, (k, p, p) or (k, p)."""
        shared = {"tied": covariances[0], "spherical": covariances[:, 0]}
        self.covariances_ = shared.get(self.covariance_type, covariances).copy()
        if covariances.ndim == 3:
            factors = np.triu(np.linalg.inv(np.linalg.cholesky(self.covariances_)).mT)
            self.precisions_cholesky_, self.precisions_ = factors, factors @ factors.mT
        else:
            self.precisions_ = 1 / self.covariances_
            self.precisions_cholesky_ = np.sqrt(self.precisions_)

    def _read_fitted_mixture(self) -> tuple[MixtureFamily, Mixture]:
        k, p = len(self.means_), np.shape(self.means_)[-1]
        covariance_type = check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        covariances = self._expand_covariances("covariances_", self.covariances_, k, p)
        weights = _check_finite_array("weights_", self.weights_, (k,))
        means = _check_finite_array("means_", self.means_, (k, p))
        family = MixtureFamily(covariance_type, _NO_LEVEL_COUNTS, np.zeros(p))
        return family, Mixture(weights, means, covariances, np.empty((k, 0)))

    def _expand_covariances(self, name: str, value: Any, k: int, p: int) -> FloatArray:
        """Validate the covariances or precisions `value`, and expand to (k, p, p) or (k, p)."""
        shapes = {"full": (k, p, p), "tied": (p, p), "diag": (k, p), "spherical": (k,)}
        array = _check_finite_array(name, value, shapes[self.covariance_type])
        if self.covariance_type == "spherical":
            return np.repeat(array[:, None], p, 1)
        return np.broadcast_to(array, (k, p, p)) if self.covariance_type == "tied" else array

    def _build_initial_mixture(self, family: MixtureFamily, block: Block, k: int) -> Mixture | None:
        """Return the mixture that the `*_init` parameters describe, or None if none is set.

        The parameters that are not set are estimated from `block`.
        """
        p, fields = self.n_features_in_, {}
        if self.weights_init is not None:
            weights = _check_finite_array("weights_init", self.weights_init, (k,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise InputError(
                    f"weights_init must be non-negative and sum to 1, not {weights.tolist()}."
                )
            fields["mixing_weights"] = weights
        if self.means_init is not None:
            fields["means"] = _check_finite_array("means_init", self.means_init, (k, p))
        if self.precisions_init is not None:
            precisions = self._expand_covariances("precisions_init", self.precisions_init, k, p)
            fields["covariances"] = _invert_precisions(precisions)

        if not fields:
            return None
        if fields.keys() == {"mixing_weights", "means", "covariances"}:
            return Mixture(**fields, probabilities=np.empty((k, 0)))
        if "means" in fields:
            centroids = Centroids(fields["means"], np.empty((k, 0)))
            labels = CentroidFamily().assign_labels(centroids, block)
            estimate = family.initialize_from_labels(block, labels, k)
        else:
            options = self._make_search_options()._replace(restart_count=1)
            rng = make_generator(self.random_state)
            (estimate,) = initialize_mixtures(family, block, k, rng, options)
        return estimate._replace(**fields)


def _check_finite_array(name: str, value: Any, shape: tuple[int, ...]) -> FloatArray:
    """Return the parameter `name` as float64, or raise unless it is finite and has `shape`."""
    array = np.asarray(fill_masked(value), np.float64)
    if array.shape != shape or not array.size:
        raise InputError(f"{name} must be non-empty and have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but contains NaN or infinity.")
    return array


def _invert_precisions(precisions: FloatArray) -> FloatArray:
    """Return the covariances for diagonal (k, p) or full (k, p, p) `precisions`."""
    if precisions.ndim == 2 and precisions.min() > 0:
        return 1 / precisions
    if precisions.ndim == 3 and np.allclose(precisions, precisions.mT):
        with suppress(np.linalg.LinAlgError):
            inverse_factors = np.linalg.inv(np.linalg.cholesky(precisions))
            return inverse_factors.mT @ inverse_factors
    raise InputError("precisions_init must be symmetric and positive definite.")
