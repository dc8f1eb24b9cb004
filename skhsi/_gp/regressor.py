"""The multitask Gaussian process estimator."""

from dataclasses import fields, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from skhsi._gp.fit import fit_model
from skhsi._gp.inputs import Settings, TrainingData, check_within, stated_bounds, training_data
from skhsi._gp.interpretation import most_informative, task_correlations
from skhsi._gp.model import Model
from skhsi._gp.outliers import fit_without_wrong_values, suspect_values
from skhsi._spectral.noise import noise_bands
from skhsi._spectral.relevance import VarianceShares
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.suspects import UNUSUAL, SuspectsMixin, screen_scans, suspect_scans
from skhsi._utils import validation
from skhsi._utils.log import Progress
from skhsi._utils.memory import check_budget
from skhsi._utils.sampling import own_random_state
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Bools, Floats, Ints, Seed
from skhsi._views.covariates import Covariates
from skhsi._views.defaults import network_inputs, regressor_terms
from skhsi._views.steps import Chain
from skhsi._views.terms import KernelsEstimator, Table, Term, in_windows, resolve_terms
from skhsi.metrics import masked_r2_score


class MultitaskGPRegressor(MultiOutputMixin, RegressorMixin, SuspectsMixin, KernelsEstimator):
    r"""Learn several traits together from spectra, where not every trait was measured everywhere.

    A fit minimises the negative log posterior of the hyperparameters,

    .. math::

        \tfrac12 z^\top \Sigma^{-1} z + \tfrac12 \log|\Sigma|
        - \sum \log \frac{dz}{dy} - \log \text{prior},
        \qquad \Sigma = \sum_q B_q \otimes K_q + D \otimes I.

    Here z holds the measured values y after a warp that removes their skew. K_q is the matrix of
    kernel q between the spectra, B_q is its covariance between the traits, and D is the covariance
    of a sample's noise. Predictions are those of this Gaussian process, with errors that are scaled
    on left-out samples. From 250 samples on, a small network may become its prior mean, as far as
    that helps on held-out rows. The defaults need no tuning and no preprocessing.

    Like ``SVC``, a fitted model holds the spectra of its support: every sample with a value or, in
    a sparse model, the inducing samples. It also holds the training values.

    Parameters
    ----------
    kernels : list, optional
        Each item is a kernel or a ``(name, transformer, kernel)`` triple, and has its own task
        matrix. The middle of a triple is a transformer, ``"passthrough"`` or a column selection.
        The default is linear and Matérn terms on windows of whitened spectra and slopes, and on a
        data frame's covariates; ``(name, columns, "default")`` puts those beside your own.
    bounds : (low, high) or dict of such pairs by trait, optional
        The limits of predictions, intervals and draws; None is no limit. A bounded trait's
        deviation is that of a measurement clipped to its bounds. By default there are none.
    outliers : {"robust", "keep"}, default="robust"
        "robust" leaves out a lab value that the other samples grossly contradict, gives doubtful
        values more noise, keeps strange scans out of the views' statistics, and gives no weight
        to bands of noise that tell nothing of ``y``. "keep" uses every value as it is.
    rank : int, "auto" or None, default=None
        An integer makes each task matrix a² I + W Wᵀ, with that many columns in W. "auto" picks
        the integer that best predicts a held-out fifth of the values. None makes the traits
        mixtures of as many independent processes, each with its own weights on the terms.
    noise : {"correlated", "independent"}, default="correlated"
        Whether the errors of a sample's traits may be correlated.
    inference : {"bayesian", "likelihood"}, default="bayesian"
        "bayesian" puts priors on the hyperparameters and the traits' means, and calibrates
        Student-t errors on leave-one-out residuals. "likelihood" maximises the marginal
        likelihood alone and reports its Gaussian errors, too narrow when labels are few.
    warp : bool, default=True
        Learn a smooth, increasing map that takes the skew out of each trait.
    n_restarts : int, default=0
        Random starts of the optimiser, besides the one taken from the data.
    n_inducing : int, optional
        Use the sparse model, with at most this many inducing samples. By default the model is
        exact if that fits into ``memory_gb``, and sparse if not.
    memory_gb : float, default=2.0
        The working memory that a fit may plan to use, besides copies of X.
    n_jobs : int, optional
        Processes for the restarts, each of which needs that memory.
    verbose : bool, default=False
        Print every step of a fit. Without it, a slow fit shows its latest step on a terminal.
    random_state : int, RandomState or None, default=None
        Seeds the restarts, ``rank="auto"``, the sparse model and any transformer without a seed.
        No other fit depends on it.

    Attributes
    ----------
    kernel_names_, kernels_ : list of length n_terms
        Each term's name and tuned kernel.
    task_covariances_ : ndarray of shape (n_terms, n_tasks, n_tasks)
        B_q, for traits that are warped and standardised.
    noise_covariance_ : ndarray of shape (n_tasks, n_tasks)
        D, on the same scale.
    task_correlations_ : ndarray of shape (n_tasks, n_tasks)
        The correlation between the traits' noise-free values over the training spectra, as the
        model infers it for measured and unmeasured samples alike.
    noise_bands_ : ndarray of int
        The columns of ``X`` that the default terms give no weight.
    network_weights_ : ndarray of shape (n_tasks,)
        From 0 to 1, the weight that the network has earned in each trait's prior mean.
    rank_ : int or None
    n_inducing_ : int or None
        None for the exact model.
    log_marginal_likelihood_value_ : float
        Of the measured values in their own units, under the kernels alone. Censored values
        count by their Gaussian pseudo-values.
    target_names_ : ndarray of str
        Only if ``y`` named its traits.
    target_range_ : ndarray of shape (2, n_tasks)
        The least and the greatest value that the fit learned from.
    training_summary_ : TrainingSummary
        Statistics of the training spectra, by which maps check the scale and mark unlike ones.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if ``X`` named its columns.

    References
    ----------
    Gewali and Monteiro, Multitask learning of vegetation biochemistry from hyperspectral data.

    Bonilla et al. 2008, for the task matrices; Rakitsch et al. 2013, for correlated noise;
    Bruinsma et al. 2020, for mixtures of independent processes; Jones and Pewsey 2009, for the
    warp; Quiñonero-Candela and Rasmussen 2005, for the sparse model.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(40, 3))
    >>> Y = np.column_stack([2 * X[:, 0], 5 + X[:, 0]])
    >>> Y[8:, 0] = np.nan  # The first trait was measured on eight samples only.
    >>> gp = MultitaskGPRegressor().fit(X, Y)
    >>> gp.predict([[1.0, 0.0, 0.0]]).round(1)
    array([[2., 6.]])
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(["groups", "y_std", "censored"], True)
    __metadata_request__score: ClassVar = {"censored": True}
    __metadata_request__predict: ClassVar = dict.fromkeys(
        ["return_std", "return_cov", "y_known"], True
    )

    def __init__(
        self,
        kernels: list | None = None,
        *,
        bounds: Any = None,
        outliers: Literal["robust", "keep"] = "robust",
        rank: int | Literal["auto"] | None = None,
        noise: Literal["correlated", "independent"] = "correlated",
        inference: Literal["bayesian", "likelihood"] = "bayesian",
        warp: bool = True,
        n_restarts: int = 0,
        n_inducing: int | None = None,
        memory_gb: float = 2.0,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.kernels = kernels
        self.bounds = bounds
        self.outliers = outliers
        self.rank = rank
        self.noise = noise
        self.inference = inference
        self.warp = warp
        self.n_restarts = n_restarts
        self.n_inducing = n_inducing
        self.memory_gb = memory_gb
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @own_threads()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        y_std: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Self:
        """Fit to spectra and traits.

        Parameters
        ----------
        X : array-like of shape (n, n_bands)
        y : array-like of shape (n,) or (n, n_tasks)
            NaN means not measured. Rows without any value inform only your own transformers.
        groups : array-like of shape (n,), optional
            Rows with the same value, such as one site's samples, are left out together when the
            errors are calibrated and the rank is chosen. If each group has a single lab result,
            its rows are scans of one sample, and together count as one measurement.
        sample_weight : array-like of shape (n,), optional
            A row's noise variance is divided by its weight. A weight of 0 removes the row and,
            with the default ``inference``, a weight of k equals k copies. Only the ratios matter.
        y_std : array-like shaped like ``y``, optional
            Each value's own standard error, in its units, on top of the noise that the fit learns.
            NaN or 0 means none. Intervals are for a new measurement without such an error.
        censored : array-like shaped like ``y``, optional
            −1 where the true value is only known to lie below the one in ``y``, such as a
            detection limit, +1 where it lies above, and otherwise 0.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        traits, names = validation.as_traits(y, "y"), validation.trait_names(y)
        n_tasks = traits.reshape(len(traits), -1).shape[1]
        labels: list[Any] = names or list(range(n_tasks))
        progress = Progress(self.verbose)
        settings, bounds = self._settings(n_tasks, progress), stated_bounds(self.bounds, labels)
        self._covariates = Covariates.of(X)
        rows = self._covariates.encoded(self, X, reset=True, order="C")
        check_consistent_length(rows, traits)
        data, row_of_given = training_data(
            rows, traits, names, groups, sample_weight, y_std, censored, settings.bayesian
        )

        scans = screen_scans(self._covariates.spectra(data.X))
        others_have_every_trait = data.measured[~scans.strange].any(axis=0).all()
        if settings.robust and others_have_every_trait:
            data = replace(data, regular=~scans.strange)
        terms, inputs = self._terms(data, X, settings)

        with progress:
            if settings.robust:
                unusual = scans.strange | (scans.scores > UNUSUAL)
                model, kept = fit_without_wrong_values(
                    terms, inputs, data, unusual, settings, self.random_state
                )
            else:
                rng = own_random_state(self.random_state)
                model, kept = fit_model(terms, data, settings, rng, inputs), data.Y
        check_within(bounds, kept, labels)

        # From here on, rows are numbered as the caller gave them.
        suspects = suspect_scans(scans) + suspect_values(model, data, kept, labels)
        suspects = [
            suspect._replace(row=row)
            for suspect in suspects
            for row in np.flatnonzero(row_of_given == suspect.row).tolist()
        ]
        self._keep_suspects(suspects, X, warn=settings.robust)
        model = replace(
            model,
            predictive=replace(model.predictive, bounds=bounds),
            row_of_given=np.where(row_of_given < 0, -1, model.row_of_given[row_of_given]),
        )
        self._keep_model(model)
        self._task_shape = traits.shape[1:]
        self.kernel_names_ = [term.name for term in terms]
        self.target_range_ = validation.value_range(kept)
        self.__dict__.pop("target_names_", None)
        self.__dict__.pop("feature_importances_", None)
        if names:
            self.target_names_ = np.array(names, dtype=object)
        return self

    @own_threads()
    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        return_cov: bool = False,
        y_known: ArrayLike | None = None,
    ) -> Floats | tuple[Floats, Floats]:
        """Predict what a new measurement of each trait would give.

        Parameters
        ----------
        X : array-like of shape (n, n_bands)
        return_std, return_cov : bool
            Also return one of these. Both include the noise of a measurement.
        y_known : array-like shaped like ``y``, optional
            Traits already measured on these samples, NaN elsewhere. They inform the other traits
            of their own row, and come back as given, with no error. A data frame may hold just
            some of the traits. ``predict(X, y_known=y)`` fills the gaps of the training table.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, n_tasks), like ``y``
        std : ndarray of the same shape
        cov : ndarray of shape (n, n) or (n, n_tasks, n, n_tasks)
            For up to 10,000 cells. Its correlations are those of the warped traits.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std and return_cov can be requested.")
        spectra, known = self._checked_rows(X, y_known)
        if return_cov:
            mean, cov = self._model.covariance(spectra, known)
            return self._shaped(mean), cov.reshape(2 * self._shaped(mean).shape)
        if not return_std and y_known is None:
            return self._shaped(self._model.mean(spectra))
        mean, std = map(self._shaped, self._model.moments(spectra, known))
        return (mean, std) if return_std else mean

    @own_threads()
    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9, y_known: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends, each shaped like ``y``, of a new measurement's interval.

        ``coverage`` is the probability of falling inside, with equal tails outside. For a skewed
        trait the interval is lopsided. ``y_known`` is as in :meth:`predict`.
        """
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}.")
        spectra, known = self._checked_rows(X, y_known)
        lower, upper = self._model.interval(spectra, known, coverage)
        return self._shaped(lower), self._shaped(upper)

    @own_threads()
    def sample_y(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        random_state: Seed = 0,
        y_known: ArrayLike | None = None,
    ) -> Floats:
        """Joint draws of new measurements, of shape (n, n_samples) or (n, n_tasks, n_samples).

        For up to 10,000 cells. ``y_known`` is as in :meth:`predict`.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        spectra, known = self._checked_rows(X, y_known)
        draws = self._model.draw(spectra, known, n_samples, own_random_state(random_state))
        return self._shaped(np.moveaxis(draws, 0, -1))

    @own_threads()
    def predict_loo(
        self, return_std: bool = False, others_known: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """Leave-one-out predictions of the training values, in closed form.

        An exact model leaves out a sample's replicate scans with it. Views and hyperparameters
        stay as fitted to all samples, so with few labels the errors are somewhat smaller than
        those on new samples. If a view learns from ``y``, these are the predictions of ten refits
        instead, and NaN for a sample that none of them left out.

        Parameters
        ----------
        return_std : bool
        others_known : bool
            Leave out just the one value, and keep the sample's other traits.

        Returns
        -------
        mean, std : ndarray shaped like ``y``
            NaN where ``y`` was.
        """
        check_is_fitted(self)
        mean, std = map(self._shaped, self._model.leave_one_out(others_known))
        return (mean, std) if return_std else mean

    def band_relevance(self) -> Floats:
        """How much each band matters, of shape (n_bands,) or (n_tasks, n_bands).

        Its square is the band's share in the variance of the predictions. As with the VIP of PLS,
        its mean square is 1: above 1 is more than average.
        """
        return self._variance_shares().band_relevance().reshape(*self._task_shape, -1)

    @cached_property
    def feature_importances_(self) -> Floats:
        """Each column's share in the variance of the predictions, computed on first use.

        The shares are those of :meth:`band_relevance`, with any covariates beside the bands. They
        are averaged over the traits, and add up to 1.
        """
        return self._variance_shares().feature_importances()

    @own_threads()
    def novelty_score(self, X: ArrayLike) -> Floats:
        """How far each spectrum lies outside the training set, of shape (n,).

        About 1% of spectra from the training population score above 1. Far above it, distrust
        both the prediction and its interval.
        """
        spectra, _ = self._checked_rows(X, None)
        return self.training_summary_.novelty_score(self._covariates.spectra(spectra))

    @own_threads()
    def suggest_samples(
        self,
        X: ArrayLike,
        n_samples: int = 1,
        task: int | str = 0,
        y_known: ArrayLike | None = None,
    ) -> Ints:
        """Choose the samples whose measurement should most improve a trait over the others.

        Parameters
        ----------
        X : array-like of shape (n, n_bands)
            Up to 10,000 candidates. They also stand for the samples that matter.
        n_samples : int
            The size of the batch. Each pick allows for the earlier ones.
        task : int or str
            The trait of interest, by position or name.
        y_known : array-like, optional
            As in :meth:`predict`. Rows that have the trait already are never chosen.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positions in ``X``, the most useful first.
        """
        spectra, known = self._checked_rows(X, y_known)
        position = validation.position(task, known.shape[1], getattr(self, "target_names_", None))
        rows = np.flatnonzero(np.isnan(known[:, position]))
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        if n_samples > len(rows):
            raise ValueError(f"n_samples is {n_samples}, but {len(rows)} rows lack that trait.")
        covariance, to_trait_units = self._model.task_covariance(
            spectra[rows], known[rows], position
        )
        return rows[most_informative(covariance, to_trait_units**2, n_samples)]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> float:
        """R² over the cells that are measured and not ``censored``, averaged over traits."""
        predicted = self.predict(X)
        truth = self._aligned(y, "y", len(predicted))
        truth[np.abs(self._aligned(censored, "censored", len(predicted))) > 0] = np.nan
        return float(masked_r2_score(truth, predicted, sample_weight=sample_weight))

    def was_trained_on(self, X: ArrayLike, task: int | str = 0) -> Bools:
        """Which spectra the model has learned this trait from, of shape (n,).

        A sparse model does not keep its samples, and cannot tell.
        """
        spectra, known = self._checked_rows(X, None)
        if self.n_inducing_ is not None:
            raise ValueError("A model of inducing samples does not keep its training spectra.")
        position = validation.position(task, known.shape[1], getattr(self, "target_names_", None))
        learned = self._model.spectra[~np.isnan(self._model.Y[:, position])]
        rounding = 1e-9 * np.abs(learned).max()
        return np.isfinite(
            KDTree(learned).query(spectra, p=np.inf, distance_upper_bound=rounding)[0]
        )

    @own_threads()
    def _variance_shares(self) -> VarianceShares:
        check_is_fitted(self)
        bands = self._covariates.bands(self.n_features_in_)
        return VarianceShares.of(self._model.mean, self._model.spectra, bands)

    def _terms(
        self, data: TrainingData, frame: Any, settings: Settings
    ) -> tuple[list[Term], list[Chain]]:
        """The terms that ``kernels`` stands for, and the views that a network may learn from.

        The network belongs to the default terms. Both go without the bands of noise.
        """
        self.noise_bands_ = np.empty(0, dtype=np.intp)
        inputs: list[Chain] = []

        def default_terms(table: Table, columns: Ints) -> list[Term]:
            if settings.robust:
                bands, _ = table.split(columns)
                noise = noise_bands(table.X, data.Y[data.regular], bands)
                self.noise_bands_ = np.union1d(self.noise_bands_, noise)
            columns = columns[~np.isin(columns, self.noise_bands_)]
            inputs.extend(network_inputs(table, columns))
            return regressor_terms(table, columns)

        table = Table(data.X[data.regular], self._covariates, frame)
        terms = resolve_terms(self.kernels, default_terms, table, self.random_state)
        if self.rank is not None:
            return terms, []
        return in_windows(terms), (inputs if settings.bayesian else [])

    def _keep_model(self, model: Model) -> None:
        """Set the attributes that describe the model. Of its spectra, keep only the support."""
        self.rank_, self.kernels_ = model.rank, model.kernels
        self.network_weights_ = np.zeros(model.Y.shape[1])
        if model.network is not None:
            self.network_weights_ = model.network.coefficients.copy()
        self.n_inducing_ = None if model.is_exact else len(model.posterior.alpha)
        self.task_covariances_ = model.posterior.B[:-1].copy()
        self.noise_covariance_ = model.posterior.B[-1].copy()
        self.task_correlations_ = task_correlations(model)
        self.log_marginal_likelihood_value_ = model.log_marginal_likelihood()
        self.training_summary_ = TrainingSummary.of(self._covariates.spectra(model.spectra))
        assert model.support.spectra is not None
        self._model = replace(model, spectra=model.support.spectra)

    def _settings(self, n_tasks: int, progress: Progress) -> Settings:
        """Check the parameters, and gather those that the numerics need."""
        choices = {
            "rank": (None, "auto", *range(1, n_tasks + 1)),
            "noise": ("correlated", "independent"),
            "inference": ("bayesian", "likelihood"),
            "outliers": ("robust", "keep"),
            "warp": (True, False),
        }
        for name, allowed in choices.items():
            value = getattr(self, name)
            if isinstance(value, float) or value not in allowed:
                raise ValueError(f"{name} must be one of {allowed}; got {value!r}.")
        check_scalar(self.n_restarts, "n_restarts", Integral, min_val=0)
        if self.n_inducing is not None:
            check_scalar(self.n_inducing, "n_inducing", Integral, min_val=1)
        check_budget(self.memory_gb)
        names = [field.name for field in fields(Settings) if field.name != "report"]
        return Settings(**{name: getattr(self, name) for name in names}, report=progress)

    def _checked_rows(self, X: ArrayLike, y_known: Any) -> tuple[Floats, Floats]:
        """The checked rows in numbers, and their known traits as a table of shape (n, n_tasks)."""
        check_is_fitted(self)
        spectra = self._covariates.encoded(self, X, reset=False, dtype="numeric", order="C")
        return spectra, self._aligned(y_known, "y_known", len(spectra))

    def _aligned(self, y: Any, name: str, n_rows: int) -> Floats:
        shape = n_rows, self._model.Y.shape[1]
        return validation.aligned_traits(y, name, shape, getattr(self, "target_names_", None))

    def _shaped(self, table: Floats) -> Floats:
        """Drop the axis of the tasks if ``y`` had none."""
        return table if self._task_shape else table[:, 0]
