"""The classifier that fuses kernels by ℓp-norm multiple kernel learning."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar, check_X_y
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skhsi._mkl import constants
from skhsi._mkl.hinge import fit_hinge
from skhsi._mkl.model import NORMALIZATIONS, RidgeModel
from skhsi._mkl.plan import Settings
from skhsi._mkl.samples import Samples, distinct_samples
from skhsi._mkl.squared import fit_squared
from skhsi._mkl.uncertainty import SetThresholds, class_novelty, rows_to_label, suspect_labels
from skhsi._spectral.noise import noise_bands
from skhsi._spectral.novelty import ClassNovelty
from skhsi._spectral.relevance import VarianceShares
from skhsi._spectral.summary import TrainingSummary
from skhsi._spectral.suspects import SuspectsMixin, screen_scans, suspect_scans
from skhsi._utils.groups import class_strata
from skhsi._utils.log import Progress
from skhsi._utils.memory import check_budget
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Bools, Floats, Ints, Seed
from skhsi._views.covariates import Covariates
from skhsi._views.defaults import classifier_terms
from skhsi._views.terms import KernelsEstimator, Table, Term, parse_terms, resolve_terms
from skhsi.spatial import LocalMeans


class LpMKLClassifier(ClassifierMixin, SuspectsMixin, KernelsEstimator):
    """A kernel classifier that learns how much each of several kernels counts.

    With a function f_m in the feature space of each kernel K_m, and f = b + Σ_m f_m, it solves

        minimise  ½ Σ_m ‖f_m‖² / θ_m + C Σ_i loss(y_i, f(x_i))   subject to  θ ≥ 0, ‖θ‖_p ≤ 1

    so its kernel is Σ θ_m K_m, and every class shares the weights θ.

    - The hinge loss is max(0, 1 − y f), for each pair of classes.
    - The squared loss is ½ ‖e_y − f‖², where e_y is the indicator of class y. The objective then
      also has the prior term Σ_m a_m log((M + 1) / (M θ_m + 1)), for M kernels. The count a_m is
      large if kernel m helps to predict held-out samples, and this term outweighs the others.

    A transformer that learns from labels is judged only on samples that it has not seen. The
    defaults need no tuning and no preprocessing.

    Like ``SVC``, a fitted model holds the spectra of its support vectors, ``support_``. Under the
    squared loss those are all the samples, unless the model is sparse.

    Parameters
    ----------
    kernels : list, optional
        Each item is a kernel on all columns, or a ``(name, transformer, kernel)`` triple whose
        middle is a transformer, "passthrough" or a selection of columns. By default, kernels on
        band groups, on windows of the spectrum and its slope, and on a data frame's covariates;
        ``(name, columns, "default")`` puts those beside your own.
    spatial : LocalMeans, optional
        Says that ``X`` holds its features, as ``cube_to_samples`` gives them. The default kernels
        then include one for each window, and image mapping computes the same features.
    loss : {"auto", "squared", "hinge"}, default="auto"
        "squared" regresses the classes' indicators, and "hinge" is the paper's SVM. "auto" is
        "squared" with the default kernels, and "hinge" with your own, with ``width_grid`` or with
        another ``normalization``.
    p : float, default=1.3
        From 1, which gives weak kernels exactly no weight and so predicts sooner, to ``np.inf``,
        which gives equal weights.
    C : float or "auto", default="auto"
        The cost of an error, which "auto" learns on held-out rows.
    outliers : {"robust", "keep"}, default="robust"
        "robust" keeps strange scans out of the views' statistics and the held-out scores, and
        gives no weight to bands of noise that tell nothing of the classes. The strange scans are
        still learned from. "keep" uses every value as it is.
    probability : bool, default=True
        Offer ``predict_proba`` and ``predict_set``. Under the hinge loss that takes up to five more
        SVM fits, without which ``suspects`` lists no label.
    normalization : {"multiplicative", "spherical", None}, default="multiplicative"
        Scale each kernel to unit variance in its feature space, or to a unit diagonal.
    width_grid : array-like of float, optional
        Try each kernel with its length scale times each of these factors, and keep the best of
        each view by three-fold SVM accuracy on the training data. By default widths stay as given.
    n_best : int, default=1
        How many kernels ``width_grid`` keeps for each view. Kernels with equal transformers, or
        the same columns, compete as one view.
    class_weight : dict or "balanced", optional
        A factor on ``C`` for each class.
    tol : float, default=1e-4
        The ``duality_gap_`` at which to stop.
    max_iter : int, default=100
        The most fits in the search for weights. Stopping here gives a ``ConvergenceWarning``.
    n_inducing : int, optional
        Use the sparse model, in which every sample trains but at most this many serve as support
        vectors. By default the model is exact if that fits into ``memory_gb``, and sparse if not.
    memory_gb : float, default=2.0
        The working memory that a fit may plan to use, besides copies of X.
    verbose : bool, default=False
        Print every step of a fit. Without it, a slow fit shows its latest step on a terminal.
    random_state : int or RandomState, optional
        Seeds the inner folds and the sparse model's draws, which are otherwise fixed, and any
        transformer without a seed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have positive weight.
    C_ : float
        The value of ``C`` that was given or learned.
    weights_ : ndarray of shape (n_kernels,)
        θ, of unit p-norm, for the normalised kernels.
    kernel_names_ : list of str
        In the order of ``weights_``. A selected width appends its factor, as in "coarse*0.5".
    kernels_ : list of (name, transformer, kernel)
        In the same order, with the fitted transformers (or column indices) and the final widths.
    width_scores_ : dict of str to float
        The held-out accuracy of every candidate of ``width_grid``.
    support_ : ndarray of shape (n_support,)
        The rows of the training data that are support vectors.
    noise_bands_ : ndarray of int
        The columns of ``X`` that the default terms give no weight.
    n_inducing_ : int or None
        The number of inducing samples of a sparse model, or None for the exact model.
    objective_, duality_gap_ : float
        The objective of the convex problem that gave the weights, and the most by which it can
        exceed the optimum, as a share of itself.
    n_iter_ : int
        The number of SVM or ridge fits that this problem took.
    training_summary_ : TrainingSummary
        Statistics of the training spectra, by which maps check the scale.

    References
    ----------
    Kloft, Brefeld, Sonnenburg and Zien 2011, for ℓp-norm multiple kernel learning; Hastie,
    Tibshirani and Buja 1994, for discriminant analysis of regression scores.

    Islam, Anderson, Ball and Younan, Fusion of diverse features and kernels using ℓp-norm based
    multiple kernel learning in hyperspectral image processing.

    Examples
    --------
    >>> from skhsi.kernels import SquaredExponential
    >>> X = np.random.default_rng(0).normal(size=(80, 4))
    >>> y = np.hypot(X[:, 0], X[:, 1]) > 1.2
    >>> kernel = SquaredExponential(2.0)
    >>> views = [("signal", [0, 1], kernel), ("noise", [2, 3], kernel)]
    >>> LpMKLClassifier(views, p=1).fit(X, y).weights_.round()
    array([1., 0.])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    # Older model files hold neither.
    _set_thresholds: SetThresholds | None = None
    _class_novelty: ClassNovelty | None = None

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        spatial: LocalMeans | None = None,
        loss: str = "auto",
        p: float = 1.3,
        C: float | str = "auto",
        outliers: str = "robust",
        probability: bool = True,
        normalization: str | None = "multiplicative",
        width_grid: ArrayLike | None = None,
        n_best: int = 1,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        n_inducing: int | None = None,
        memory_gb: float = 2.0,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.kernels = kernels
        self.spatial = spatial
        self.loss = loss
        self.p = p
        self.C = C
        self.outliers = outliers
        self.probability = probability
        self.normalization = normalization
        self.width_grid = width_grid
        self.n_best = n_best
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_inducing = n_inducing
        self.memory_gb = memory_gb
        self.verbose = verbose
        self.random_state = random_state

    @own_threads()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from ``X``, of shape (n_samples, n_bands), and its classes ``y``.

        A weight of k equals k repeats of a sample. Transformers see each distinct sample once.
        Rows that share a value in ``groups``, such as the pixels of a field, stay together
        whenever the fit holds rows out.
        """
        settings = self._settings(progress := Progress(self.verbose))
        self._covariates = Covariates.of(X) if self.spatial is None else Covariates()
        rows = self._covariates.encoded(self, X, reset=True)
        _, labels = check_X_y(rows, y, estimator=self)
        check_classification_targets(labels)
        n_bands, seed = self._n_bands(self.n_features_in_), self.random_state
        scans = screen_scans(self._covariates.spectra(rows[:, :n_bands]), labels)
        samples = distinct_samples(rows, labels, sample_weight, self.class_weight, groups)
        robust = self.outliers == "robust"
        if robust:
            samples = samples.with_strange_scans(scans.strange)
        self.noise_bands_ = np.empty(0, dtype=np.intp)
        table = Table(samples.X[samples.regular], self._covariates, X)
        terms = resolve_terms(self.kernels, partial(self._default_terms, samples), table, seed)
        solve = fit_hinge if self._loss() == "hinge" else fit_squared
        with progress:
            fit = solve(terms, samples, settings, self._rng())
        solution = fit.solution
        if solution.gap > self.tol:
            warnings.warn(
                f"The kernel weights did not converge in max_iter={self.max_iter} iterations: the "
                f"duality gap is {solution.gap:.2g}, and tol is {self.tol:g}. Raise either.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.__dict__.pop("feature_importances_", None)
        self._model, self.classes_ = fit.model, np.sort(samples.classes)
        self.support_, self.n_inducing_ = samples.rows[fit.support], fit.n_inducing
        self.kernels_, self.kernel_names_ = fit.kernels, [name for name, _, _ in fit.kernels]
        self.C_, self.weights_, self.width_scores_ = fit.C, solution.weights, fit.width_scores
        self.objective_, self.duality_gap_ = solution.objective, solution.gap
        self.n_iter_ = solution.n_iter
        suspects, self._set_thresholds = suspect_scans(scans), None
        if fit.held_out is not None:
            suspects += suspect_labels(fit.held_out, samples)
            self._set_thresholds = SetThresholds.of(fit.held_out, samples.y)
        self._keep_suspects(suspects, X, robust)
        spectra = self._covariates.spectra(samples.X[:, :n_bands])
        self.training_summary_ = TrainingSummary.of(spectra)
        self._class_novelty = class_novelty(samples._replace(X=spectra), self._rng())
        return self

    @property
    def loss_(self) -> str:
        """The loss that ran: "squared" or "hinge"."""
        check_is_fitted(self, "_model")
        return "squared" if isinstance(self._model, RidgeModel) else "hinge"

    @own_threads()
    def decision_function(self, X: ArrayLike) -> Floats:
        """Scores of shape (n_samples, n_classes): logits, or the SVMs' votes and margins.

        With two classes, the log odds or the margin of ``classes_[1]``, of shape (n_samples,).
        """
        check_is_fitted(self, "_model")
        return self._model.decide(self._spectra(X))

    @available_if(lambda self: self.probability)
    @own_threads()
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Probabilities of shape (n_samples, n_classes), highest for the class of ``predict``."""
        check_is_fitted(self, "_model")
        return self._model.probabilities(self._spectra(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of highest score for each row."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(lambda self: self.probability)
    def predict_set(self, X: ArrayLike, coverage: float = 0.9) -> Bools:
        """The smallest sets of classes that hold the true class at the rate ``coverage``.

        The rate is an average over samples like the training ones, from new groups if ``groups``
        were given. It is estimated on held-out rows. Every set holds the class of ``predict``, so
        a model that is more accurate than ``coverage`` exceeds it.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            The columns follow ``classes_``.
        """
        check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        if np.isnan(coverage):
            raise ValueError("coverage must lie between 0 and 1; got nan.")
        probabilities = self.predict_proba(X)
        if self._set_thresholds is None:
            raise ValueError("This model's file holds no thresholds for sets. Fit it again.")
        return self._set_thresholds.sets(probabilities, coverage)

    @own_threads()
    def suggest_samples(self, X: ArrayLike, n_samples: int = 1) -> Ints:
        """Choose the samples whose labels should improve the model most.

        Each pick is the row that tells most about the rows whose class is in doubt, given the
        earlier picks. So ``X`` also stands for the samples that matter. Of more than 2,000 rows, a
        random sample is considered. A repeat of a support vector or of an earlier row is chosen
        only if nothing else is left.

        Returns
        -------
        ndarray of shape (n_samples,)
            Positions in ``X``, the most useful first.
        """
        check_is_fitted(self, "_model")
        rows = self._spectra(X)
        check_scalar(n_samples, "n_samples", Integral, min_val=1, max_val=len(rows))
        return rows_to_label(self._model, rows, n_samples)

    def band_relevance(self) -> Floats:
        """How much each band matters, of shape (n_classes, n_bands), or (n_bands,) for two classes.

        Its square is the band's share in the variance of a class's score over the support vectors.
        Its mean square is 1: above 1 is more than average. A band's spatial features count with it.
        """
        relevance = self._variance_shares().band_relevance()
        return relevance[1] if len(relevance) == 2 else relevance

    @cached_property
    def feature_importances_(self) -> Floats:
        """Each column's share in the variance of the scores, computed on first use.

        The shares are those of :meth:`band_relevance`, with any covariates beside the bands. They
        are averaged over the classes, and add up to 1.
        """
        return self._variance_shares().feature_importances()

    @own_threads()
    def novelty_score(self, X: ArrayLike) -> Floats:
        """How far each spectrum lies outside the known classes. Above 1 means unlike them all.

        Of new spectra of the known classes, 2% to 3% score above 1. Spatial features and covariates
        are ignored. A model of under ten samples measures from the training set as a whole.
        """
        check_is_fitted(self, "_model")
        spectra = self._covariates.spectra(self._spectra(X))
        if self._class_novelty is None:
            return self.training_summary_.novelty_score(spectra)
        return self._class_novelty.surprise(spectra) / -np.log(constants.NOVELTY_RATE)

    def _rng(self) -> np.random.RandomState:
        """A generator from ``random_state``. None counts as the seed 0, so that a fit repeats."""
        return check_random_state(0 if self.random_state is None else self.random_state)

    @own_threads()
    def _variance_shares(self) -> VarianceShares:
        check_is_fitted(self, "_model")
        if (support := self._model.support.spectra) is None:
            raise ValueError("This model's file holds no spectra to weigh bands on. Fit it again.")
        columns = self._covariates.bands(self.n_features_in_)
        blocks = columns.reshape(-1, self._n_bands(len(columns)))
        return VarianceShares.of(self._model.mean_contrasts, support, blocks)

    def _spectra(self, X: ArrayLike) -> Floats:
        """The checked rows in their own dtype. The model converts them a block at a time."""
        return self._covariates.encoded(self, X, reset=False, dtype="numeric")

    def _default_terms(self, samples: Samples, table: Table, columns: Ints) -> list[Term]:
        """The default terms on these columns, without the bands that hold only noise."""
        further = [] if self.spatial is None else self.spatial.block_names[1:]
        self._n_bands(len(columns))  # Refuses columns that are not whole blocks.
        if self.outliers == "robust":
            blocks = table.split(columns)[0].reshape(len(further) + 1, -1)
            indicators = class_strata(samples.y[samples.regular]).astype(float)
            noise = noise_bands(table.X, indicators, blocks[0])
            self.noise_bands_ = np.union1d(self.noise_bands_, blocks[:, np.isin(blocks[0], noise)])
        columns = columns[~np.isin(columns, self.noise_bands_)]
        return classifier_terms(table, columns, further, self._loss() == "squared")

    def _loss(self) -> str:
        """The loss that runs: "squared" or "hinge"."""
        if self.loss not in ("auto", "squared", "hinge"):
            raise ValueError(f"loss must be 'auto', 'squared' or 'hinge'; got {self.loss!r}.")
        needs_hinge = self.width_grid is not None or self.normalization == "spherical"
        if self.loss == "squared" and needs_hinge:
            raise ValueError("width_grid and spherical normalization need loss='hinge'.")
        if self.loss != "auto":
            return self.loss
        given = (
            ["default"] if self.kernels is None else [t.kernel for t in parse_terms(self.kernels)]
        )
        has_defaults = any(isinstance(kernel, str) for kernel in given)
        return "squared" if has_defaults and self.normalization and not needs_hinge else "hinge"

    def _n_bands(self, n_columns: int) -> int:
        """The number of bands in each block of spatial features."""
        n_blocks = 1 if self.spatial is None else self.spatial.n_blocks
        if n_columns % n_blocks:
            raise ValueError(
                f"X has {n_columns} columns, which are not the {n_blocks} blocks of bands that "
                f"{self.spatial!r} gives. Build X with cube_to_samples(..., spatial)."
            )
        return n_columns // n_blocks

    def _settings(self, progress: Progress) -> Settings:
        """Check the parameters, and collect those that the fit needs."""
        check_budget(self.memory_gb)
        if not (isinstance(self.p, Real) and self.p >= 1):
            raise ValueError(f"p must be at least 1 (np.inf is allowed); got {self.p!r}.")
        if not (_positive(self.C) or (isinstance(self.C, str) and self.C == "auto")):
            raise ValueError(f"C must be a positive, finite number or 'auto'; got {self.C!r}.")
        if not _positive(self.tol):
            raise ValueError(f"tol must be a positive, finite number; got {self.tol!r}.")
        if self.outliers not in ("robust", "keep"):
            raise ValueError(f"outliers must be 'robust' or 'keep'; got {self.outliers!r}.")
        if not isinstance(self.probability, bool | np.bool_):
            raise ValueError(f"probability must be True or False; got {self.probability!r}.")
        if not (self.spatial is None or isinstance(self.spatial, LocalMeans)):
            raise ValueError(f"spatial must be a LocalMeans or None; got {self.spatial!r}.")
        for name in ("n_best", "max_iter", "n_inducing"):
            value = getattr(self, name)
            if name == "n_inducing" and value is None:
                continue
            if not (isinstance(value, Integral) and value >= 1):
                raise ValueError(f"{name} must be a positive integer; got {value!r}.")
        if self.normalization not in NORMALIZATIONS:
            raise ValueError(
                f"normalization must be one of {NORMALIZATIONS}; got {self.normalization!r}."
            )
        grid = np.asarray([1] if self.width_grid is None else self.width_grid)
        numbers = grid.ndim == 1 and grid.size and grid.dtype.kind in "iuf"
        if not (numbers and (np.isfinite(grid) & (grid > 0)).all()):
            raise ValueError(f"width_grid must list positive factors; got {self.width_grid!r}.")
        return Settings(
            p=self.p,
            C=None if isinstance(self.C, str) else float(self.C),
            probability=self.probability,
            normalization=self.normalization,
            width_grid=self.width_grid,
            n_best=self.n_best,
            tol=self.tol,
            max_iter=self.max_iter,
            n_inducing=self.n_inducing,
            memory_gb=self.memory_gb,
            report=progress,
        )


def _positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf
