"""The training set in a canonical form: distinct samples, sorted, with weights and groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.class_weight import compute_class_weight

from skhsi._utils.groups import Fold, class_strata, distinct_rows, inner_folds, linked
from skhsi._utils.sampling import stratified_counts
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._utils.validation import checked_weights, group_codes
from skhsi._views.terms import Term
from skhsi._views.views import Views, fit_views, fold_features


class Samples(NamedTuple):
    """Distinct labelled spectra of positive weight, sorted by class and then by value.

    Attributes
    ----------
    X : ndarray of shape (n, n_columns)
    y : ndarray of shape (n,)
        Each sample's position in ``classes``.
    classes : ndarray of shape (n_classes,)
        In an order that depends on the spectra, and not on the names.
    rows : ndarray of shape (n,)
        Where each sample first stands in the caller's ``X``.
    weight : ndarray of shape (n,)
        The sum of the sample weights of its repeats.
    cost : ndarray of shape (n,)
        That weight times its class's weight.
    groups : ndarray of shape (n,)
        Numbered from zero. If the caller gave none, each sample is a group.
    n_in_group : ndarray of shape (n,)
        How many samples of its class its group holds. A subset keeps the counts of the whole.
    regular : ndarray of bool, of shape (n,)
        False for a strange scan, which trains but enters no statistic and is never validated on.
    """

    X: Floats
    y: Ints
    classes: NDArray[Any]
    rows: Ints
    weight: Floats
    cost: Floats
    groups: Ints
    n_in_group: Ints
    regular: Bools

    @property
    def labels(self) -> NDArray[Any]:
        """Each sample's class, under the caller's name for it."""
        return self.classes[self.y]

    def folds(
        self, n_folds: int, rng: np.random.RandomState, most: int | None = None
    ) -> list[Fold]:
        """Stratified inner folds that split no group, and test no strange scan."""
        folds = inner_folds(class_strata(self.y), self.groups, n_folds, rng, most)
        tested = (Fold(train, test[self.regular[test]]) for train, test in folds)
        return [fold for fold in tested if len(fold.test)]

    def splitting_lone_groups(self) -> "Samples":
        """The samples, with a group for each row of a class that lies in one group."""
        n_groups = np.bincount(self.y[distinct_rows(self.y, self.groups)[0]])
        is_lone = n_groups[self.y] == 1
        groups = np.where(is_lone, -1 - np.arange(len(self.y)), self.groups)
        return self._replace(groups=np.unique(groups, return_inverse=True)[1])

    def fit_views(self, terms: Sequence[Term]) -> tuple[Views, set[int]]:
        """Fit the views to the regular scans. Also returns the positions of those that used y."""
        return fit_views(terms, self.X[self.regular], self.labels[self.regular])

    def fold_features(self, view: Any, folds: Sequence[Fold]) -> list[Floats]:
        """For each fold, every row's features from the view refitted on its regular scans."""
        regular = [Fold(train[self.regular[train]], test) for train, test in folds]
        return fold_features(view, self.X, self.labels, regular)

    @property
    def regular_weight(self) -> Floats:
        """The weight of each row when a kernel is normalised: zero for a strange scan."""
        return self.weight * self.regular

    def with_strange_scans(self, strange: Bools) -> "Samples":
        """The samples with the caller's ``strange`` rows marked, unless a class has no others."""
        regular = ~strange[self.rows]
        class_has_none = np.bincount(self.y, regular) == 0
        return self._replace(regular=regular | class_has_none[self.y])

    def without_strange_scans(self) -> "Samples":
        """The regular samples, ordered and numbered as if there had never been any others."""
        kept, result = np.flatnonzero(self.regular), self
        if len(kept) < len(self.y):
            weight, groups = self.weight[kept], self.groups[kept]
            result = distinct_samples(self.X[kept], self.labels[kept], weight, None, groups)
            rows = kept[result.rows]
            result = result._replace(rows=self.rows[rows], cost=self.cost[rows])
        return result._replace(groups=linked(result.groups))

    def subset(self, rows: Ints) -> "Samples":
        """Some ascending rows, weighted so that each class keeps its share of the whole."""
        if len(rows) == len(self.y):
            return self
        y = self.y[rows]
        factor = (np.bincount(self.y) / np.bincount(y))[y] * len(rows) / len(self.y)
        weight, cost = factor * self.weight[rows], factor * self.cost[rows]
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return self._replace(
            X=self.X[rows],
            y=y,
            rows=self.rows[rows],
            weight=weight,
            cost=cost,
            groups=groups,
            n_in_group=self.n_in_group[rows],
            regular=self.regular[rows],
        )


def stratified_rows(y: Ints, size: int, rng: np.random.RandomState) -> Ints:
    """About ``size`` random rows of sorted ``y``, ascending, in which every class appears."""
    counts = np.bincount(y)
    rank_in_class = np.concatenate([rng.permutation(count) for count in counts])
    return np.flatnonzero(rank_in_class < stratified_counts(counts, size)[y])


def distinct_samples(
    X: Floats,
    y: NDArray[Any],
    sample_weight: ArrayLike | None,
    class_weight: Any,
    groups: ArrayLike | None = None,
) -> Samples:
    """Drop rows of zero weight, merge repeats and sort.

    The model then depends on neither the order of the rows, the names of the classes, nor whether
    a row is repeated or weighted, and no spectrum falls on both sides of a cross-validation split.
    """
    weight = checked_weights(sample_weight, len(X))
    classes, codes = np.unique(y, return_inverse=True)
    factor = _class_factors(class_weight, classes, y, np.bincount(codes, weight))
    kept = np.flatnonzero(weight * factor[codes])
    present, dense_codes = np.unique(codes[kept], return_inverse=True)
    if len(present) < 2:
        found = "one class" if len(present) else "no class"
        raise ValueError(f"y must hold at least two classes of positive weight; it has {found}.")
    # Order the classes by their first spectrum in sorted order, so that renaming a class changes
    # no random draw.
    spectrum_rank = distinct_rows(X[kept])[1]
    order = np.argsort(
        [spectrum_rank[dense_codes == c].min() for c in range(len(present))], kind="stable"
    )
    present, dense_codes = present[order], np.argsort(order)[dense_codes]
    first, repeat_of = distinct_rows(dense_codes, spectrum_rank)
    rows, merged = kept[first], np.bincount(repeat_of, weight[kept]).astype(np.float64)
    cost = merged * factor[codes[rows]]
    group_of = np.arange(len(rows))
    if groups is not None:
        # A spectrum that recurs in several groups is one row, and goes with the first by name.
        group_of = np.full(len(rows), len(X))
        np.minimum.at(group_of, repeat_of, group_codes(groups, len(X))[kept])
        group_of = np.unique(group_of, return_inverse=True)[1]
    y, regular = dense_codes[first], np.ones(len(rows), dtype=bool)
    cell = distinct_rows(group_of, y)[1]
    n_in_group = np.bincount(cell)[cell]
    return Samples(X[rows], y, classes[present], rows, merged, cost, group_of, n_in_group, regular)


def _class_factors(class_weight: Any, classes: Any, y: Any, totals: Any) -> Floats:
    """Each class's factor on the cost. ``totals`` holds the summed sample weight of each class."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
    factor = compute_class_weight(class_weight, classes=classes, y=y)
    if not (np.isfinite(factor) & (factor >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight!r}.")
    return factor
