"""The accuracy of a classification, in the terms of remote sensing."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import confusion_matrix
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import unique_labels

from skhsi._utils.typing import Floats


@dataclass(frozen=True, eq=False)
class AccuracyReport:
    """A confusion matrix and the accuracies, from 0 to 1, that follow. ``print`` gives a table.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        Every class in the reference or the prediction, sorted.
    names : list of str
    confusion : ndarray of shape (n_classes, n_classes)
        Counts or summed weights, by [reference, predicted].
    """

    classes: NDArray[Any]
    names: list[str]
    confusion: NDArray[Any]

    @property
    def overall(self) -> float:
        """The share of samples that are right."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def average(self) -> float:
        """The mean producer's accuracy of the classes in the reference."""
        return float(np.nanmean(self.producers))

    @property
    def kappa(self) -> float:
        """Cohen's (overall − chance) / (1 − chance); NaN if there is only one class."""
        shares = self.confusion / self.confusion.sum()
        chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        return (self.overall - chance) / (1 - chance) if chance < 1 else np.nan

    @property
    def producers(self) -> Floats:
        """For each class, the share of its samples that were found; NaN if it has none."""
        return self._right_among(self.confusion.sum(axis=1))

    @property
    def users(self) -> Floats:
        """For each class, the share of its predictions that are right; NaN if there is none."""
        return self._right_among(self.confusion.sum(axis=0))

    def __str__(self) -> str:
        width = max(map(len, ["class", *self.names]))
        lines = [f"{'class':<{width}}  reference  producer's  user's"]
        rows = zip(self.names, self.confusion.sum(axis=1), self.producers, self.users, strict=True)
        for name, count, *shares in rows:
            found, right = ("-" if np.isnan(share) else f"{share:.1%}" for share in shares)
            lines.append(f"{name:<{width}}  {count:9.9g}  {found:>10}  {right:>6}")
        lines.append(
            f"overall accuracy {self.overall:.1%}, average accuracy {self.average:.1%}, "
            f"kappa {self.kappa:.3f}"
        )
        return "\n".join(lines)

    def _right_among(self, totals: NDArray[Any]) -> Floats:
        return self.confusion.diagonal() / np.where(totals > 0, totals, np.nan)


def accuracy_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    class_names: Mapping[Any, str] | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
) -> AccuracyReport:
    """Overall and average accuracy, kappa, and each class's producer's and user's accuracy.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n,)
    class_names : mapping or sequence, optional
        ``class_names[label]`` names a class in the table.
    sample_weight : array-like of shape (n,), optional

    Examples
    --------
    >>> print(accuracy_report(["corn", "corn", "corn", "soy"], ["corn", "corn", "soy", "soy"]))
    class  reference  producer's  user's
    corn           3       66.7%  100.0%
    soy            1      100.0%   50.0%
    overall accuracy 75.0%, average accuracy 83.3%, kappa 0.500
    """
    truth, predicted = column_or_1d(y_true), column_or_1d(y_pred)
    weight = None if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
    check_consistent_length(truth, predicted, weight)
    if not len(truth):
        raise ValueError("An accuracy report needs at least one sample.")
    if weight is not None and not ((weight >= 0).all() and 0 < weight.sum() < np.inf):
        raise ValueError("sample_weight must be finite, not negative and not all zero.")
    classes = unique_labels(truth, predicted)
    with warnings.catch_warnings(action="ignore"):  # It warns of a single class.
        confusion = confusion_matrix(truth, predicted, labels=classes, sample_weight=weight)
    try:
        names = [str(c if class_names is None else class_names[c]) for c in classes.tolist()]
    except (LookupError, TypeError):
        raise ValueError(f"class_names must name each of {classes.tolist()}.") from None
    return AccuracyReport(classes, names, confusion)
