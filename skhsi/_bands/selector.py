"""The transformer that keeps only the band groups that some classes or traits need."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone, is_regressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_consistent_length, check_random_state, check_X_y
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skhsi._bands.ranking import (
    are_unordered,
    class_ranking,
    likeliest_penalty,
    trait_ranking,
    varying_traits,
)
from skhsi._bands.transformer import BandGroupTransformer, group_names, named_wavelengths
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._mkl.samples import distinct_samples
from skhsi._utils.groups import Fold, distinct_rows, inner_folds, linked
from skhsi._utils.log import note
from skhsi._utils.typing import Bools, Floats, Ints, Seed
from skhsi._utils.validation import (
    as_traits,
    group_codes,
    input_names,
    require_values,
    trait_names,
    validated,
)
from skhsi._views.covariates import feature_names

# Set by hand, to bound the time of a fit: the candidate groups, the folds, and how many numbers of
# groups "auto" tries.
_N_CANDIDATES, _N_FOLDS, _N_COUNTS = 25, 3, 12


class BandGroupSelector(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Group the bands, and keep the groups that a cheaper sensor would need for classes or traits.

    Groups are dropped one at a time, each time the one whose removal least raises a measure of the
    error. A group that only repeats others is dropped early, however well it does alone.

    - For classes it is Bhattacharyya's bound, Σ_{c<d} √(π_c π_d) exp(−B_cd). Here π holds the class
      frequencies, and B_cd is the Bhattacharyya distance between classes c and d.
    - For traits it is Σ_t log S_t, where S_t is the penalised sum of squares of a ridge regression
      of trait t, on the samples that have it.

    Parameters
    ----------
    n_kept : int or "auto", default="auto"
        "auto" keeps the fewest groups whose cross-validated score is within one standard error
        of the best. Each fold groups and ranks anew.
    band_groups : BandGroupTransformer, optional
        Makes the candidates. By default, up to 25 groups by correlation, of a third to one and a
        half times the mean size, or ``n_kept`` groups if that is more.
    classes : bool, optional
        Whether ``y`` holds classes or traits. By default ``estimator`` says so, if it is given.
        Otherwise text and booleans are classes, and numbers are traits. Whole numbers are classes
        only if there are two, or if the spectra show that they have no order.
    wavelengths : array-like of shape (n_bands,), optional
        Passed on to ``band_groups``, and gives ``wavelength_ranges_``. By default, the numbers in
        a data frame's column names.
    estimator : classifier or regressor, optional
        Judges each number of groups for "auto". By default, ``LpMKLClassifier`` with equal weights
        and a fixed C, or a ridge regression for each trait.
    random_state : int or RandomState, optional
        Seeds the folds, which are otherwise fixed.

    Attributes
    ----------
    are_classes_ : bool
        Whether ``y`` was taken as classes.
    band_groups_ : BandGroupTransformer
        The fitted candidates.
    ranking_ : ndarray of shape (n_groups,)
        Their numbers, best first. The first k are the choice for ``n_kept=k``.
    support_ : ndarray of bool, of shape (n_groups,)
    n_kept_ : int
    band_ranges_ : ndarray of shape (n_kept, 2)
        The first and last column of each kept group, in band order.
    wavelength_ranges_ : ndarray of shape (n_kept, 2) or None
        The shortest and longest wavelength of each.
    scores_ : dict of int to float
        The held-out accuracy or R² of each number of groups that "auto" tried.
    training_summary_ : TrainingSummary
        Statistics of the training spectra, by which a pipeline that starts here can make a map.
        They hold none of the spectra.

    References
    ----------
    Islam, Anderson, Ball and Younan, Fusion of diverse features and kernels using ℓp-norm based
    multiple kernel learning in hyperspectral image processing, which proposes selecting groups.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(60, 3)).repeat(4, axis=1)
    >>> y = X[:, 5] > 0
    >>> selector = BandGroupSelector(1, BandGroupTransformer(3), wavelengths=range(500, 620, 10))
    >>> selector.fit(X, y).wavelength_ranges_
    array([[540., 570.]])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_kept: int | str = "auto",
        band_groups: BandGroupTransformer | None = None,
        *,
        classes: bool | None = None,
        wavelengths: ArrayLike | None = None,
        estimator: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_kept = n_kept
        self.band_groups = band_groups
        self.classes = classes
        self.wavelengths = wavelengths
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose from ``X``, of shape (n_samples, n_bands), and its classes or traits ``y``.

        Traits have shape (n_samples,) or (n_samples, n_traits), with NaN where not measured.
        Rows that share a value in ``groups``, such as the pixels of a field, stay in one fold.
        """
        automatic = isinstance(self.n_kept, str) and self.n_kept == "auto"
        if not (automatic or (isinstance(self.n_kept, Integral) and int(self.n_kept) >= 1)):
            raise ValueError(f"n_kept must be a positive integer or 'auto'; got {self.n_kept!r}.")
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        spectra = validated(self, X)
        self.are_classes_ = self._takes_classes(spectra, y)
        rng = check_random_state(0 if self.random_state is None else self.random_state)
        score: _Score
        targets: NDArray[Any]
        if self.are_classes_:
            labels = check_X_y(spectra, y, estimator=self)[1]
            check_classification_targets(labels)
            samples = distinct_samples(spectra, labels, None, None, groups)
            spectra, targets, folds = samples.X, samples.y, samples.folds(_N_FOLDS, rng)
            score = partial(_class_hits, self.estimator, samples.labels)
        else:
            spectra, targets, codes = _measured_traits(spectra, y, groups)
            folds = _trait_folds(targets, codes, rng)
            score = partial(_explained_variance, self.estimator, targets)
        self.band_groups_ = self._candidates(1 if automatic else int(self.n_kept))
        self.ranking_ = self._ranked(self.band_groups_, spectra, targets)
        n_groups = len(self.ranking_)
        if automatic:
            self.n_kept_, self.scores_ = self._count(spectra, targets, folds, score)
        else:
            self.n_kept_, self.scores_ = int(self.n_kept), {}
        if self.n_kept_ > n_groups:
            raise ValueError(
                f"n_kept={self.n_kept} exceeds the {n_groups} candidate groups "
                f"(n_features={self.n_features_in_})."
            )
        kept = np.sort(self.ranking_[: self.n_kept_])
        self.support_ = np.isin(np.arange(n_groups), kept)
        edges = np.searchsorted(self.band_groups_.labels_, np.arange(n_groups + 1))
        self.band_ranges_ = np.column_stack([edges[kept], edges[kept + 1] - 1])
        ranges = self.band_groups_.wavelength_ranges_
        self.wavelength_ranges_ = None if ranges is None else ranges[kept]
        self.training_summary_ = self.band_groups_.training_summary_
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The features of the kept groups, of shape (n_samples, n_kept), in band order."""
        check_is_fitted(self, "support_")
        spectra = validated(self, X, reset=False)
        return np.asarray(self.band_groups_.transform(spectra))[:, self.support_]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Name each kept group by its wavelengths, or else by its first and last column."""
        check_is_fitted(self, "support_")
        columns = input_names(self, input_features)
        given = self.wavelengths, getattr(self.band_groups, "wavelengths", None)
        by_wavelength = any(own is not None for own in given)
        names = group_names(self.band_groups_, columns, by_wavelength)
        return feature_names(self, names[self.support_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _candidates(self, fewest: int) -> BandGroupTransformer:
        """The unfitted transformer that makes the candidate groups, at least ``fewest`` of them."""
        if self.band_groups is None:
            n_bands = self.n_features_in_
            n_groups = min(n_bands, max(_N_CANDIDATES, fewest))
            longest = int(np.ceil(1.5 * n_bands / n_groups))
            candidates = BandGroupTransformer(n_groups, "correlation", max_size=longest)
        elif isinstance(self.band_groups, BandGroupTransformer):
            candidates = clone(self.band_groups)
        else:
            raise ValueError(
                f"band_groups must be a BandGroupTransformer or None; got {self.band_groups!r}."
            )
        if self.wavelengths is not None:
            candidates.set_params(wavelengths=self.wavelengths)
        elif candidates.wavelengths is None:
            candidates.set_params(wavelengths=named_wavelengths(self))
        return candidates

    def _takes_classes(self, spectra: Floats, y: Any) -> bool:
        """Whether ``y`` holds classes: by the caller's word, by its type, or by the spectra."""
        if self.classes not in (None, True, False):
            raise ValueError(f"classes must be True, False or None; got {self.classes!r}.")
        if self.classes is not None:
            return bool(self.classes)
        if self.estimator is not None:
            return not is_regressor(self.estimator)
        cells = np.asarray(y)
        if (
            str(getattr(y, "dtype", "")) == "category"
            or any(isinstance(cell, str | bytes | bool | np.bool_) for cell in cells.flat)
            or getattr(self.band_groups, "feature", None) == "discriminant"
        ):
            return True
        values = as_traits(y, "y").ravel()
        if len(values) != len(spectra) or (values != np.round(values)).any():
            return False
        if unordered := are_unordered(spectra, values):
            note("The whole numbers in y are taken as classes. For a trait, give `classes=False`.")
        else:
            note("The whole numbers in y are taken as a trait. For classes, give `classes=True`.")
        return unordered

    def _ranked(self, candidates: Any, X: Floats, y: Any) -> Ints:
        """Fit the candidate groups, and give their numbers, best first."""
        Z = np.asarray(candidates.fit_transform(X, y))
        return class_ranking(Z, y) if self.are_classes_ else trait_ranking(Z, y)

    def _count(
        self, X: Floats, y: Any, folds: list[Fold], score: "_Score"
    ) -> tuple[int, dict[int, float]]:
        """How many groups to keep (all, if nothing can be held out), and each count's score."""
        n_groups = len(self.ranking_)
        if not folds:
            return n_groups, {}
        counts = np.unique(np.geomspace(1, n_groups, _N_COUNTS).round().astype(int))
        by_fold = []
        for fold in folds:
            candidates = clone(self.band_groups_)
            ranking = self._ranked(candidates, X[fold.train], y[fold.train])
            Z = np.asarray(candidates.transform(X))
            by_fold.append([score(Z[:, np.sort(ranking[:count])], fold) for count in counts])
        by_value = np.hstack(by_fold)  # Of shape (n_counts, n_tested_values).
        scores = by_value.mean(axis=1)
        standard_error = by_value[scores.argmax()].std() / np.sqrt(by_value.shape[1])
        enough = scores >= scores.max() - standard_error
        return int(counts[enough][0]), dict(zip(counts.tolist(), scores.tolist(), strict=True))


#: Given features and a fold, it scores each held-out value.
_Score = Callable[[Floats, Fold], NDArray[Any]]


def _class_hits(classifier: Any, labels: NDArray[Any], Z: Floats, fold: Fold) -> Bools:
    """Which held-out rows are classified rightly."""
    if classifier is None:
        classifier = LpMKLClassifier(loss="hinge", p=np.inf, C=10, probability=False)
    fitted = clone(classifier).fit(Z[fold.train], labels[fold.train])
    return fitted.predict(Z[fold.test]) == labels[fold.test]


def _explained_variance(regressor: Any, Y: Floats, Z: Floats, fold: Fold) -> Floats:
    """1 − error² / variance for each held-out value, whose mean is R². Traits are fitted singly."""
    scores = []
    for y in Y.T:
        train, test = (rows[~np.isnan(y[rows])] for rows in fold)
        if not len(test):
            continue
        own = regressor
        if own is None:
            scaled = StandardScaler().fit_transform(Z[train])
            penalty = likeliest_penalty(scaled, y[train] - y[train].mean())
            own = make_pipeline(StandardScaler(), Ridge(penalty, solver="svd"))
        errors = np.ravel(clone(own).fit(Z[train], y[train]).predict(Z[test])) - y[test]
        scores.append(1 - errors**2 / np.nanvar(y))
    return np.concatenate(scores)


def _measured_traits(spectra: Floats, y: Any, groups: Any) -> tuple[Floats, Floats, Ints]:
    """The rows that have a value of a trait that varies: their spectra, traits and groups.

    Equal spectra share a group.
    """
    Y = as_traits(y, "y")
    check_consistent_length(spectra, Y)
    Y = Y.reshape(len(Y), -1)
    require_values(Y, trait_names(y))
    if not len(varying := varying_traits(Y)):
        raise ValueError(f"No trait of y varies over its n_samples = {len(Y)} rows.")
    rows = ~np.isnan(Y[:, varying]).all(axis=1)
    given = np.arange(len(Y)) if groups is None else group_codes(groups, len(Y))
    X = spectra[rows]
    return X, Y[rows][:, varying], linked(given[rows], distinct_rows(X)[1])


def _trait_folds(Y: Floats, groups: Ints, rng: np.random.RandomState) -> list[Fold]:
    """Folds that split no group, and in whose training rows every trait varies."""
    folds = inner_folds(~np.isnan(Y), groups, _N_FOLDS, rng)
    return [fold for fold in folds if len(varying_traits(Y[fold.train])) == Y.shape[1]]
