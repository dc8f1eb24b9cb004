"""The classifier that fuses kernels by ℓp-norm multiple kernel learning."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skhsi._compose.folds import inner_folds
from skhsi._compose.supervision import supervised_views
from skhsi._compose.terms import KernelsEstimator, Term
from skhsi._compose.views import Views, resolve_terms
from skhsi._estimators.mkl.default_views import default_terms
from skhsi._estimators.mkl.expansion import Expansion
from skhsi._estimators.mkl.normalization import METHODS, NormalizedKernel
from skhsi._estimators.mkl.plan import Plan, make_plan
from skhsi._estimators.mkl.training import Training
from skhsi._estimators.mkl.widths import Candidate, at_widths, select
from skhsi._solvers.mkl.calibration import calibrate
from skhsi._solvers.mkl.inducing import InducingMachines
from skhsi._solvers.mkl.samples import Samples, distinct_samples
from skhsi._solvers.mkl.svm import Machines
from skhsi._spectral.novelty import Novelty
from skhsi._utils.memory import check_budget
from skhsi._utils.random import own_random_state
from skhsi._utils.typing import Floats, Ints, Seed
from skhsi.spatial import LocalMeans

_N_FOLDS = 5
_C_FOR_WIDTHS = 100.0
_NOVELTY_ROWS = 2000


class LpMKLClassifier(ClassifierMixin, KernelsEstimator):
    """A support vector classifier that learns how much each of several kernels counts.

    The kernel is K = Σ θ_m K_m, with θ ≥ 0 and ‖θ‖_p ≤ 1. The weights θ minimise the summed
    objectives of the SVMs of all pairs of classes, so that every class shares them. C, θ and
    the probabilities are judged on features from transformers that did not see the row's label.

    Parameters
    ----------
    kernels : list, optional
        Each item is a kernel on all columns, or a ``(name, transformer, kernel)`` triple whose
        middle is a transformer, "passthrough" or a selection of columns. By default, kernels on
        band groups, their shape, and their whitened and discriminant forms, with widths scaled
        from the data; ``(name, columns, "default")`` puts those beside your own.
    spatial : LocalMeans, optional
        Says that ``X`` holds its features, as ``cube_to_samples`` gives them. The default kernels
        then include one for each window, and image mapping computes the same features.
    p : float, default=1.3
        From 1, which drops weak kernels, to ``np.inf``, which is their plain sum.
    C : float or "auto", default="auto"
        The cost of a margin violation. "auto" chooses it by cross-validation on the training data.
    probability : bool, default=True
        Calibrate ``predict_proba``, at the price of up to five more SVM fits.
    normalization : {"multiplicative", "spherical", None}, default="multiplicative"
        Scale each kernel to unit variance in its feature space, or to a unit diagonal.
    width_grid : array-like of float, optional
        Try each kernel with its length scale times each of these factors, and keep the best of
        each view by three-fold SVM accuracy on the training data. By default widths stay as given.
    n_best : int, default=1
        How many kernels ``width_grid`` keeps for each view. Kernels that share a transformer
        object or a selection of columns compete as one view.
    class_weight : dict or "balanced", optional
        A factor on ``C`` for each class.
    tol : float, default=1e-4
        The duality gap at which to stop, relative to the objective.
    max_iter : int, default=100
        The most SVM fits. Stopping here gives a ``ConvergenceWarning``.
    n_inducing : int, optional
        Use the large model, in which every sample trains but at most this many serve as support
        vectors. By default the model is exact if that fits into ``memory_gb``, and large if not.
    memory_gb : float, default=2.0
        The working memory that a fit may plan to use, besides copies of X.
    verbose : bool, default=False
        Print the progress of a fit.
    random_state : int or RandomState, optional
        Seeds the inner folds and the large model's draws, which are otherwise fixed, and any
        transformer without a seed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have positive weight.
    C_ : float
    weights_ : ndarray of shape (n_kernels,)
    kernel_names_ : list of str
        In the order of ``weights_``. A selected width appends its factor, as in "coarse*0.5".
    kernels_ : list of (name, transformer, kernel)
        In the same order, with the fitted transformers (or column indices) and the final widths.
    width_scores_ : dict of str to float
        The held-out accuracy of every candidate of ``width_grid``.
    support_ : ndarray of shape (n_support,)
        The rows of the training data that are support vectors.
    n_inducing_ : int or None
        None for the exact model.
    objective_, duality_gap_ : float
        Of the problem that gave the weights, in which supervised views are cross-fitted. The large
        model poses it on at most 3,000 samples.
    n_iter_ : int
        The number of SVM fits that it took.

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

    def __init__(
        self,
        kernels: Sequence[Any] | None = None,
        *,
        spatial: LocalMeans | None = None,
        p: float = 1.3,
        C: float | str = "auto",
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
        self.p = p
        self.C = C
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
        self._check_parameters()
        spectra, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        samples = distinct_samples(spectra, labels, sample_weight, self.class_weight, groups)
        self._check_blocks(self.n_features_in_)
        names = getattr(self, "feature_names_in_", None)
        terms = resolve_terms(self.kernels, self._default_terms, self.n_features_in_, names)
        terms = _seeded(terms, own_random_state(self.random_state))
        rng = check_random_state(0 if self.random_state is None else self.random_state)
        n_widths = 1 if self.width_grid is None else np.size(self.width_grid)
        n_kernels = len(terms) * min(self.n_best, n_widths)
        plan = make_plan(samples, n_kernels, self.n_inducing, self.memory_gb, rng)
        pilot = samples.part(plan.pilot)
        self._report(f"Fitting {len(terms)} kernel(s) to {len(pilot.y):,} samples")
        views = Views(terms, pilot.X, pilot.classes[pilot.y], names)
        view_of, kernels, machines = self._fit_exactly(terms, views, pilot, plan, rng)
        rows, features, self.n_inducing_ = plan.pilot, views.training, None
        if plan.n_inducing is not None:
            large = InducingMachines(views, view_of, kernels, samples, self._report)
            rows, machines = self._fit_inducing(large, samples, plan, machines, rng)
            features, self.n_inducing_ = views.transform(samples.X[rows]), len(rows)
        order = np.argsort(samples.classes)
        self.classes_ = samples.classes[order]
        self.expansion_ = Expansion(
            views, view_of, kernels, features, samples.y[rows], machines, order
        )
        self.support_ = samples.rows[rows[machines.support]]
        n_bands = self.n_features_in_ // (1 if self.spatial is None else self.spatial.n_blocks)
        self._novelty = Novelty.fit(samples.X[:: -(-len(samples.y) // _NOVELTY_ROWS), :n_bands])
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Scores of shape (n_samples, n_classes): votes, with ties broken by the margins.

        With two classes, the margin of ``classes_[1]``, of shape (n_samples,).
        """
        check_is_fitted(self, "expansion_")
        return self.expansion_.decide(validate_data(self, X, reset=False))

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Probabilities of shape (n_samples, n_classes), highest for the class of ``predict``."""
        check_is_fitted(self, "expansion_")
        if self.calibration_ is None:
            raise NotFittedError("The model was fitted with probability=False; fit it again.")
        spectra = validate_data(self, X, reset=False)
        return self.expansion_.map_margins(spectra, self.calibration_.probabilities)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of highest score for each row."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def novelty_score(self, X: ArrayLike) -> Floats:
        """How far each spectrum lies outside the training set. Above 1 means unlike it.

        About 1% of spectra like the training ones score above 1. Spatial features do not count.
        """
        check_is_fitted(self, "expansion_")
        return self._novelty.score(
            validate_data(self, X, reset=False)[:, : len(self._novelty.mean)]
        )

    def _default_terms(self, n_columns: int) -> list[Term]:
        self._check_blocks(n_columns)
        return default_terms(n_columns, self.spatial)

    def _check_blocks(self, n_columns: int) -> None:
        if self.spatial is not None and n_columns % self.spatial.n_blocks:
            raise ValueError(
                f"X has {n_columns} columns, which are not the {self.spatial.n_blocks} blocks of "
                f"bands that {self.spatial!r} gives. Build X with cube_to_samples(..., spatial)."
            )

    def _fit_exactly(
        self,
        terms: list[Term],
        views: Views,
        pilot: Samples,
        plan: Plan,
        rng: np.random.RandomState,
    ) -> tuple[list[int], list[NormalizedKernel], Machines]:
        """Make every choice. Returns each kernel's view, the weighted kernels and the machines."""
        placed = zip(terms, views.index, strict=True)
        candidates = [Candidate(name, view, clone(kernel)) for (name, _, kernel), view in placed]
        supervised = supervised_views(views, pilot)
        chosen, self.width_scores_ = self._select(candidates, views, supervised, pilot, rng)
        folds = inner_folds(pilot.y, pilot.groups, _N_FOLDS, rng)
        training = Training(chosen, views, supervised, pilot, folds, self.normalization)
        self.C_ = training.cost(self.p) if isinstance(self.C, str) else float(self.C)
        self._report(f"C = {self.C_:.3g}")
        solution = training.weights(self.C_, self.p, self.tol, self.max_iter, self._report)
        self.calibration_ = None
        if self.probability and not len(plan.held):
            self._report("Calibrating the probabilities")
            self.calibration_ = training.calibration(solution.weights, self.C_)
        solution, kernels = training.finish(solution, self.C_, self.tol)
        if solution.gap > self.tol:
            warnings.warn(
                f"The duality gap is still {solution.gap:.2g} after max_iter={self.max_iter} SVM "
                f"fits, above tol={self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.weights_ = solution.weights
        self.kernel_names_ = [name for name, _, _ in chosen]
        self.kernels_ = [(name, views.transformers[view], kernel) for name, view, kernel in chosen]
        self.objective_, self.duality_gap_ = solution.objective, solution.gap
        self.n_iter_ = solution.n_iter
        return [view for _, view, _ in chosen], kernels, solution.machines

    def _fit_inducing(
        self,
        large: InducingMachines,
        samples: Samples,
        plan: Plan,
        pilot_machines: Machines,
        rng: np.random.RandomState,
    ) -> tuple[Ints, Machines]:
        need = np.zeros(len(samples.y))
        need[plan.pilot] = pilot_machines.alpha.sum(axis=1)
        held, cost = plan.held, self.C_ * samples.cost
        held_margins = large.fit(need, cost, held, plan.n_inducing or 0, self.tol, rng)
        if self.probability and len(held):
            self.calibration_ = calibrate(held_margins, samples.y[held], samples.cost[held])[0]
        if not large.converged:
            message = "A machine on the inducing samples did not converge. Lower C or raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return large.result()

    def _select(
        self,
        candidates: list[Candidate],
        views: Views,
        supervised: set[int],
        samples: Samples,
        rng: np.random.RandomState,
    ) -> tuple[list[Candidate], dict[str, float]]:
        if self.width_grid is None:
            return candidates, {}
        rivals = list(at_widths(candidates, np.unique(self.width_grid)))
        C = _C_FOR_WIDTHS / samples.cost.mean() if isinstance(self.C, str) else self.C
        return select(rivals, views, supervised, samples, C, self.normalization, self.n_best, rng)

    def _report(self, progress: str) -> None:
        if self.verbose:
            print(progress, flush=True)

    def _check_parameters(self) -> None:
        check_budget(self.memory_gb)
        if not (isinstance(self.p, Real) and self.p >= 1):
            raise ValueError(f"p must be at least 1 (np.inf is allowed); got {self.p!r}.")
        if not (_positive(self.C) or (isinstance(self.C, str) and self.C == "auto")):
            raise ValueError(f"C must be a positive, finite number or 'auto'; got {self.C!r}.")
        if not _positive(self.tol):
            raise ValueError(f"tol must be a positive, finite number; got {self.tol!r}.")
        if not isinstance(self.probability, bool | np.bool_):
            raise ValueError(f"probability must be True or False; got {self.probability!r}.")
        if not (self.spatial is None or isinstance(self.spatial, LocalMeans)):
            raise ValueError(f"spatial must be a LocalMeans or None; got {self.spatial!r}.")
        for name in ["n_best", "max_iter"] + ["n_inducing"] * (self.n_inducing is not None):
            value = getattr(self, name)
            if not (isinstance(value, Integral) and value >= 1):
                raise ValueError(f"{name} must be a positive integer; got {value!r}.")
        if self.normalization not in METHODS:
            raise ValueError(f"normalization must be one of {METHODS}; got {self.normalization!r}.")
        grid = np.asarray([1] if self.width_grid is None else self.width_grid)
        numbers = grid.ndim == 1 and grid.size and grid.dtype.kind in "iuf"
        if not (numbers and (np.isfinite(grid) & (grid > 0)).all()):
            raise ValueError(f"width_grid must list positive factors; got {self.width_grid!r}.")


def _positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def _seeded(terms: Sequence[Term], rng: np.random.RandomState) -> list[Term]:
    """The terms, with seeded copies of the transformers that would use the global generator."""
    copies = {}
    for _, view, _ in terms:
        if hasattr(view, "get_params") and id(view) not in copies:
            unset = [key for key, value in view.get_params().items() if value is None]
            seeds = {key: rng.randint(2**31 - 1) for key in unset if key.endswith("random_state")}
            copies[id(view)] = clone(view).set_params(**seeds)
    return [t._replace(transformer=copies.get(id(t.transformer), t.transformer)) for t in terms]
