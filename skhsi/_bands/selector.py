"""The transformer that keeps only the band groups that tell classes apart."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skhsi._bands.transformer import BandGroupTransformer, group_names, named_wavelengths
from skhsi._mkl.classifier import LpMKLClassifier
from skhsi._mkl.samples import Samples, distinct_samples
from skhsi._spectral.transforms import standardised
from skhsi._utils.typing import Floats, Ints, Seed
from skhsi._utils.validation import input_names, validated
from skhsi._views.covariates import feature_names

# Set by hand, to bound the time of a fit: the candidate groups, the folds, and how many numbers of
# groups "auto" tries.
_N_CANDIDATES, _N_FOLDS, _N_COUNTS = 25, 3, 12


class BandGroupSelector(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Group the bands, and keep the groups that a cheaper sensor would need for these classes.

    Groups are dropped one at a time, each time the one whose removal least raises Bhattacharyya's
    bound on the error, Σ_{c<d} √(π_c π_d) exp(−B_cd). Here π holds the class frequencies, and B_cd
    is the Bhattacharyya distance between classes c and d. A group that only repeats others is
    dropped early, however well it does alone.

    Parameters
    ----------
    n_kept : int or "auto", default="auto"
        "auto" keeps the fewest groups whose cross-validated accuracy is within one standard error
        of the best. Each fold groups and ranks anew.
    band_groups : BandGroupTransformer, optional
        Makes the candidates. By default, up to 25 groups by correlation, of a third to one and a
        half times the mean size, or ``n_kept`` groups if that is more.
    wavelengths : array-like of shape (n_bands,), optional
        Passed on to ``band_groups``, and gives ``wavelength_ranges_``. By default, the numbers in
        a data frame's column names.
    estimator : classifier, optional
        Judges each number of groups for "auto". By default, ``LpMKLClassifier`` with equal weights
        and a fixed C.
    random_state : int or RandomState, optional
        Seeds the folds, which are otherwise fixed.

    Attributes
    ----------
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
        The held-out accuracy of each number of groups that "auto" tried.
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
        wavelengths: ArrayLike | None = None,
        estimator: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_kept = n_kept
        self.band_groups = band_groups
        self.wavelengths = wavelengths
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose from ``X``, of shape (n_samples, n_bands), and its classes ``y``.

        Rows that share a value in ``groups``, such as the pixels of a field, stay in one fold.
        """
        automatic = isinstance(self.n_kept, str) and self.n_kept == "auto"
        if not (automatic or (isinstance(self.n_kept, Integral) and int(self.n_kept) >= 1)):
            raise ValueError(f"n_kept must be a positive integer or 'auto'; got {self.n_kept!r}.")
        spectra, labels = validated(self, X, y)
        check_classification_targets(labels)
        samples = distinct_samples(spectra, labels, None, None, groups)
        self.band_groups_ = self._candidates(1 if automatic else int(self.n_kept))
        self.ranking_ = backward_ranking(
            np.asarray(self.band_groups_.fit_transform(samples.X, samples.y)), samples.y
        )
        n_groups = len(self.ranking_)
        self.n_kept_, self.scores_ = self._count(samples) if automatic else (int(self.n_kept), {})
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

    def _count(self, samples: Samples) -> tuple[int, dict[int, float]]:
        """How many groups to keep (all, if nothing can be held out), and the accuracies."""
        n_groups = len(self.ranking_)
        rng = check_random_state(0 if self.random_state is None else self.random_state)
        folds = samples.folds(_N_FOLDS, rng)
        if not folds:
            return n_groups, {}
        classifier = self.estimator
        if classifier is None:
            classifier = LpMKLClassifier(loss="hinge", p=np.inf, C=10, probability=False)
        counts = np.unique(np.geomspace(1, n_groups, _N_COUNTS).round().astype(int))
        right, labels = np.zeros(len(counts)), samples.labels
        for train, test in folds:
            candidates = clone(self.band_groups_).fit(samples.X[train], samples.y[train])
            Z = np.asarray(candidates.transform(samples.X))
            ranking = backward_ranking(Z[train], samples.y[train])
            for position, count in enumerate(counts):
                kept = Z[:, np.sort(ranking[:count])]
                predicted = clone(classifier).fit(kept[train], labels[train]).predict(kept[test])
                right[position] += np.sum(predicted == labels[test])
        tested = sum(len(fold.test) for fold in folds)
        scores = right / tested
        best = scores.max()
        enough = scores >= best - np.sqrt(best * (1 - best) / tested)
        return int(counts[enough][0]), dict(zip(counts.tolist(), scores.tolist(), strict=True))


def class_gaussians(X: Floats, y: Ints) -> tuple[Floats, Floats]:
    """Each class's mean and covariance of the standardised features.

    Each class's covariance is shrunk towards the pooled one, and that towards its diagonal. Both
    shrink more when there are few samples for each feature.
    """
    n_samples, n_features = X.shape
    Z, counts = standardised(X), np.bincount(y)
    means = np.array([Z[y == label].mean(axis=0) for label in range(len(counts))])
    residuals = [Z[y == label] - mean for label, mean in enumerate(means)]
    scatters = np.array([R.T @ R for R in residuals])
    pooled = scatters.sum(axis=0) / n_samples
    pooled += np.diag(pooled.diagonal() * (n_features / n_samples) ** 2 / 10 + 1e-6)
    prior_rows = 2 * n_features
    return means, (scatters + prior_rows * pooled) / (counts + prior_rows)[:, None, None]


def backward_ranking(X: Floats, y: Ints) -> Ints:
    """The columns of ``X``, best first.

    Backward elimination on Bhattacharyya's bound on the error, Σ_{c<d} √(π_c π_d) exp(−B_cd), for
    normal classes of frequencies π. The inverse covariances give the effect of every removal at
    once, and are updated in place of being computed again.
    """
    means, covariances = class_gaussians(X, y)
    c, d = np.triu_indices(len(means), 1)
    log_counts = np.log(np.bincount(y))
    both = (covariances[c] + covariances[d]) / 2
    own, joint = _inverses(covariances), _inverses(both)  # Precisions of classes and of pairs.
    mean_differences = means[c] - means[d]
    log_own, log_joint = np.linalg.slogdet(covariances)[1], np.linalg.slogdet(both)[1]
    left, dropped = list(range(X.shape[1])), []
    while len(left) > 1:
        # Each array below is indexed by [class or pair of classes, column], and holds what the
        # quantity would be without that column.
        solved, diagonal = (
            np.einsum("pij,pj->pi", joint, mean_differences),
            np.einsum("pii->pi", joint),
        )
        mahalanobis = (
            np.sum(solved * mean_differences, axis=1, keepdims=True) - solved**2 / diagonal
        )
        logs_own = log_own[:, None] + np.log(np.einsum("cii->ci", own))
        logs_joint = log_joint[:, None] + np.log(diagonal)
        distance = mahalanobis / 8 + logs_joint / 2 - (logs_own[c] + logs_own[d]) / 4
        bound = logsumexp((log_counts[c] + log_counts[d])[:, None] / 2 - distance, axis=0)
        least_useful = int(bound.argmin())
        log_own, log_joint = logs_own[:, least_useful], logs_joint[:, least_useful]
        own, joint, mean_differences = (
            _without(own, least_useful),
            _without(joint, least_useful),
            np.delete(mean_differences, least_useful, 1),
        )
        dropped.append(left.pop(least_useful))
    return np.array(left + dropped[::-1], dtype=np.intp)


def _inverses(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def _without(precisions: Floats, j: int) -> Floats:
    """The inverse covariances of all features but the j-th, by Schur's complement."""
    column = precisions[:, :, j]
    rest = precisions - column[:, :, None] * (column / column[:, j, None])[:, None]
    return np.delete(np.delete(rest, j, axis=1), j, axis=2)
