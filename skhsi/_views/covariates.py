"""The columns of a data frame that are not its spectrum."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skhsi._spectral.wavelengths import families, main_family
from skhsi._utils.typing import Floats, Ints
from skhsi._utils.validation import as_numbers, has_fitted_names, label_text, labelled, validated

# More numeric columns than this, and than the bands, are a spectrum that has other names.
_MOST_NUMERIC = 30
_UNCHANGED = ("remainder", "passthrough")  # A ColumnTransformer's prefixes for what it passes on.
_OUR_STEPS = re.compile("snv|savitzkygolay|continuumremoval|resampler|waterband|bandgroup")
_LIKE_A_FEATURE = re.compile(r"\d|.+-")  # A resampled band, or a group of any columns.


@dataclass(frozen=True)
class Covariates:
    """How a table becomes numbers: each category its position in ``levels``, or −1 if it has none.

    Attributes
    ----------
    positions : list of int
    levels : list
        For each, the categories that occur more than once, or None if it holds numbers.
    means : list of float
        For each, what stands in for a missing number.
    """

    positions: list[int] = field(default_factory=list)
    levels: list[list[str] | None] = field(default_factory=list)
    means: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, frame: Any) -> "Covariates":
        """Those of a data frame. If no columns name wavelengths, all numbers are the spectrum."""
        if not hasattr(frame, "columns"):
            return cls()
        numeric = {j for j, dtype in enumerate(frame.dtypes) if _holds_numbers(frame, j, dtype)}
        bands = spectral_columns(frame.columns)
        if not bands or len(numeric - bands) > max(len(bands), _MOST_NUMERIC):
            bands = numeric
        if not bands:
            raise ValueError("X has no numeric column, and so no spectrum.")
        found = cls([j for j in range(len(frame.columns)) if j not in bands])
        for j in found.positions:
            cells = _cells(frame, j)
            seen = Counter(label_text(cell) for cell in cells if cell is not None)
            found.levels.append(None if j in numeric else sorted(k for k in seen if seen[k] > 1))
            present = [cell for cell in cells if cell is not None and j in numeric]
            found.means.append(float(np.mean(np.array(present or [0], dtype=float))))
        return found

    def bands(self, n_columns: int) -> Ints:
        """The positions of the spectrum."""
        return np.delete(np.arange(n_columns), self.positions)

    def spectra(self, X: Floats) -> Floats:
        """The spectrum of each row."""
        return np.delete(X, self.positions, axis=1) if self.positions else X

    def n_levels(self, columns: Ints) -> list[int | None]:
        """How many categories each of these columns has, or None where it holds numbers."""
        levels = dict(zip(self.positions, self.levels, strict=True))
        return [None if (own := levels.get(j)) is None else len(own) for j in columns.tolist()]

    def encoded(self, estimator: Any, X: Any, reset: bool, **options: Any) -> Floats:
        """``X`` checked and in numbers. The ``options`` are those of ``check_array``."""
        if not self.positions:
            return validated(estimator, X, reset=reset, **options)
        if reset or not has_fitted_names(estimator, X):
            X = labelled(estimator, X, reset)
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        encoded, bands = np.empty(np.shape(X)), self.bands(np.shape(X)[1])
        spectra = as_numbers(_columns(X, bands))
        encoded[:, bands] = check_array(spectra, input_name="X", estimator=estimator, **options)
        for j, levels, mean in zip(self.positions, self.levels, self.means, strict=True):
            if levels is None:
                encoded[:, j] = _numbers(_cells(X, j), mean, estimator.feature_names_in_[j])
            else:
                codes = {level: code for code, level in enumerate(levels)}
                encoded[:, j] = [codes.get(label_text(cell), -1) for cell in _cells(X, j)]
        return encoded


def as_frame(X: Floats, covariates: Covariates, names: list[str]) -> Any:
    """Encoded rows as a data frame again. A rare category comes back as empty text."""
    import pandas as pd

    frame = pd.DataFrame(X, columns=names)
    for j, levels in zip(covariates.positions, covariates.levels, strict=True):
        if levels is not None:
            frame[names[j]] = np.array([*levels, ""], dtype=object)[X[:, j].astype(int)]
    return frame


def covariates_of(estimator: Any) -> Covariates:
    """Those that a fitted estimator takes beside the spectrum."""
    return getattr(estimator, "_covariates", Covariates())


def spectral_columns(labels: Any) -> set[int]:
    """The columns that are named like bands, or like features that a step made of bands.

    Those are band groups, such as "500-520" with any single bands among them, and whatever carries
    the prefix of a step that wrote bands or groups, as in "snv__500". Empty if no names tell.
    """
    names = [label_text(label).rpartition("__") for label in labels]
    ends = [_ends(name) for _, _, name in names]
    owner = np.repeat(np.arange(len(names)), [len(own) for own in ends])
    try:
        found = families(end for own in ends for end in own)
        bands = main_family(found)
    except ValueError:  # Two sets of bands, which are all spectrum.
        return set()
    if bands is None:
        return set()
    numbered = {j for family in found for j in owner[family.positions].tolist()}
    columns, by_step = set(owner[bands.positions].tolist()), defaultdict(list)
    for j, (step, _, _) in enumerate(names):
        by_step[step].append(j)
    for step, own in by_step.items():
        if not step or step.startswith(_UNCHANGED):
            are_features = any(len(ends[j]) == 2 and j in columns for j in own)
        else:
            are_features = bool(_OUR_STEPS.search(step)) or any(
                j in numbered or _LIKE_A_FEATURE.match(names[j][2]) for j in own
            )
        if are_features:
            columns.update(own)
    return columns


def feature_names(transformer: Any, names: NDArray[Any]) -> NDArray[Any]:
    """The names of a transformer's output, with a prefix if some would pass for covariates."""
    if len(spectral_columns(names)) in (0, len(names)):
        return names
    return f"{type(transformer).__name__.lower()}__" + names


def are_derived(names: list[str]) -> bool:
    """Whether these columns hold band groups, or the output of several steps, and so no axis."""
    steps = {name.rpartition("__")[0] for name in names}
    return len(steps) > 1 or any(len(_ends(name.rpartition("__")[2])) == 2 for name in names)


def _ends(name: str) -> list[str]:
    """The first and the last band in the name of a group, or else the name."""
    parts = re.sub(r"_group\d+$", "", name).split("-")
    ends = ["-".join(half) for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :])]
    first, last = (re.sub(r"-?\d[\d.,_]*", "#", end) for end in ends)
    return ends if first == last and "#" in first else ["-".join(parts)]


def _holds_numbers(frame: Any, j: int, dtype: Any) -> bool:
    if getattr(dtype, "kind", None) in ("b", "i", "u", "f"):
        return True
    is_category = str(dtype).lower().startswith("categor")
    cells = (cell for cell in _cells(frame, j) if cell is not None)
    return not is_category and all(isinstance(cell, Real) for cell in cells)


def _columns(X: Any, which: Any) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[:, which]
    return X[:, which] if hasattr(X, "shape") else np.array(X, dtype=object)[:, which]


def _cells(X: Any, j: int) -> list[Any]:
    """One column, with None for what is missing."""
    column = _columns(X, j)
    if hasattr(column, "isna"):
        column = column.astype(object).where(column.notna(), None)
    return [cell if cell == cell else None for cell in column]


def _numbers(cells: list[Any], missing: float, name: str) -> Floats:
    try:
        return np.asarray_chkfinite([missing if c is None else c for c in cells], dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The covariate {name!r} must hold finite numbers: {error}") from None
