"""The base class of the mixture estimators: Gaussian mixtures and latent class models."""

from functools import partial
from typing import Any, get_args

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from coterie.algorithms.mixture.em import (
    Mixture,
    MixtureFamily,
    MixtureFit,
    evaluate_mixture,
    fit_mixture,
)
from coterie.algorithms.mixture.initialization import (
    MixtureInit,
    MixtureSearchOptions,
    refit_point_masses,
    search_mixture,
)
from coterie.algorithms.mixture.variance_floors import MIN_VARIANCE_FLOOR
from coterie.array_types import FloatArray, IntArray
from coterie.blocks.block import Block
from coterie.blocks.collection import split_block
from coterie.cluster.base import Estimator, map_lazily_on_dask
from coterie.errors import InputError
from coterie.validation.encoding import TableEncoding
from coterie.validation.parameters import check_choice, check_count, make_generator


class MixtureEstimator(DensityMixin, Estimator):
    """Fits a `MixtureFamily`, and evaluates rows under the fitted mixture."""

    n_components: int
    n_init: int
    init_params: str
    max_iter: int
    random_state: Any

    _supports_dask = True

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> IntArray:
        """Fit the mixture, and return the most probable component of each row.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The attribute `labels_`.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> GaussianMixture(2, means_init=[[1], [11]]).fit_predict(X).tolist()
        [0, 0, 0, 1, 1, 1]
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    @map_lazily_on_dask(np.int32)
    def predict(self, X: Any) -> IntArray:
        """Assign each row to its most probable component.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Component indices. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> model.predict([[9], [3]]).tolist()
        [1, 0]
        """
        block, (family, mixture) = self._encode_input(X), self._read_fitted_mixture()
        return _assign_components(family, mixture, block)

    @map_lazily_on_dask(np.float64, per_cluster=True)
    def predict_proba(self, X: Any) -> FloatArray:
        """Compute the posterior probability of each component for each row.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_components)
            Each row sums to 1. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> model.predict_proba([[9], [3]]).round(2).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
        """
        block, (family, mixture) = self._encode_input(X), self._read_fitted_mixture()
        probabilities, _ = family.compute_posterior(mixture, block)
        return probabilities

    @map_lazily_on_dask(np.float64)
    def score_samples(self, X: Any) -> FloatArray:
        """Compute the log-likelihood of each row.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.

        Returns
        -------
        log_likelihoods : ndarray of shape (n_samples,)
            Natural logarithms. It is a lazy Dask array if `X` is a Dask collection.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> model.score_samples([[1], [3]]).round(1).tolist()
        [-1.4, -4.3]
        """
        block, (family, mixture) = self._encode_input(X), self._read_fitted_mixture()
        _, log_likelihoods = family.classify_rows(mixture, block)
        return log_likelihoods

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Compute the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.
        y : None
            Ignored. It is accepted for compatibility with scikit-learn.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        float
            The weighted mean of `score_samples`; higher is better.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> round(model.score(X), 2)
        -1.86
        """
        fit = self._evaluate_input(X, sample_weight)
        return fit.log_likelihood / fit.total_weight

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Compute the Akaike information criterion.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        float
            ``-2 * log_likelihood + 2 * n_parameters_``; lower is better.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> round(model.aic(X), 1)
        32.3
        """
        return self._evaluate_input(X, sample_weight).aic

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        float
            ``-2 * log_likelihood + n_parameters_ * log(total_weight)``; lower is better.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> round(model.bic(X), 1)
        31.3
        """
        return self._evaluate_input(X, sample_weight).bic

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """Compute the integrated completed likelihood, which penalizes overlapping components.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Rows with the fitted columns. The columns of a frame are matched by name.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights. A weight of 2 is equivalent to repeating the row.

        Returns
        -------
        float
            `bic` plus twice the entropy of the posterior probabilities; lower is better.

        Examples
        --------
        >>> from coterie.cluster import GaussianMixture
        >>> X = [[0.1], [1.2], [2.0], [10.3], [11.1], [12.2]]
        >>> model = GaussianMixture(2, means_init=[[1], [11]]).fit(X)
        >>> round(model.icl(X), 1)
        31.3
        """
        return self._evaluate_input(X, sample_weight).icl

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    @property
    def _n_features_out(self) -> int:
        return len(self.means_)

    def _record_columns(
        self, names: tuple[str, ...] | None, column_count: int, encoding: TableEncoding | None
    ) -> None:
        # If this fit fails, the previous parameters must not be used with the new encoding.
        self._pop_attribute("means_")
        super()._record_columns(names, column_count, encoding)

    def _read_fitted_mixture(self) -> tuple[MixtureFamily, Mixture]:
        """Return the family and the mixture that the public attributes describe."""
        raise NotImplementedError

    def _evaluate_input(self, X: Any, sample_weight: Any) -> MixtureFit:
        """Return the log-likelihood and the information criteria of `X`, in one pass."""
        check_is_fitted(self)
        family, mixture = self._read_fitted_mixture()
        max_rows = family.choose_block_size(len(mixture.mixing_weights))
        return evaluate_mixture(family, self._encode_as_blocks(X, sample_weight, max_rows), mixture)

    def _make_search_options(self) -> MixtureSearchOptions:
        return MixtureSearchOptions(
            check_choice("init_params", self.init_params, get_args(MixtureInit)),
            check_count("n_init", self.n_init),
            check_count("max_iter", self.max_iter, minimum=0),
        )

    def _fit_family(
        self, family: MixtureFamily, block: Block, initial: Mixture | None = None
    ) -> Mixture:
        """Fit `family` to the training rows, set the shared attributes, and return the mixture.

        `block` holds the training rows, or a sample of them if they are a Dask collection. EM
        starts from `initial`, or else from `n_init` initializations.
        """
        k = check_count("n_components", self.n_components)
        options = self._make_search_options()
        if len(block) < k:
            raise InputError(  # scikit-learn's estimator checks match "n_samples=1".
                f"n_components={k} is more than the rows of X, n_samples={len(block)}. "
                "Reduce n_components."
            )
        data = self._get_training_data(block)
        blocks = split_block(data, family.choose_block_size(k)) if isinstance(data, Block) else data
        if initial is None:
            fit = search_mixture(family, data, k, make_generator(self.random_state), options, block)
        else:
            fit = fit_mixture(family, blocks, [initial], options.max_iterations)
        fit = refit_point_masses(family, blocks, block, fit)
        has_collapsed = (fit.mixture.variances < 2 * MIN_VARIANCE_FLOOR).any()
        if has_collapsed or not np.isfinite(fit.log_likelihood):
            raise InputError(
                "Fitting failed because a component has zero variance, or the log-likelihood "
                "overflows. Leave reg_covar at its default, or rescale X."
            )

        self.weights_, self.means_ = fit.mixture.mixing_weights, fit.mixture.means
        assign_labels = partial(_assign_components, family, fit.mixture)
        self.labels_ = (
            self._make_lazy_labels(assign_labels) if self._dask_input else assign_labels(block)
        )
        self.converged_, self.n_iter_ = fit.converged, fit.iteration_count
        self.lower_bound_ = fit.log_likelihood / fit.total_weight
        self.lower_bounds_ = list(fit.log_likelihood_history)
        self.n_parameters_ = fit.free_parameter_count
        if options.max_iterations and not fit.converged:
            self._warn_not_converged(fit.iteration_count)
        return fit.mixture


def _assign_components(family: MixtureFamily, mixture: Mixture, block: Block) -> IntArray:
    labels, _ = family.classify_rows(mixture, block)
    return labels
