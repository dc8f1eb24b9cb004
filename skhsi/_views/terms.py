"""The ``kernels`` parameter that both estimators share, and the terms that it stands for."""

import io
import pickle
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.gaussian_process.kernels import Kernel
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhsi._utils.sampling import own_random_state
from skhsi._utils.typing import Floats, Ints, Seed
from skhsi._utils.validation import label_text
from skhsi._views.covariates import Covariates, as_frame
from skhsi._views.maps import Columns, OneHot
from skhsi._views.prior import TermPrior
from skhsi._views.steps import Chain


class Term(NamedTuple):
    """A kernel on a view of the spectra, or "default" for an estimator's own terms.

    A default term also has the expected logarithm of its variance, and may be cut into windows:
    runs of its view's features, each with a variance of its own. ``window`` says which it is.
    """

    name: str
    transformer: Any
    kernel: Kernel
    log_variance: float | None = None
    n_windows: int = 1
    window: int | None = None

    @property
    def is_users(self) -> bool:
        """Whether the caller wrote this term, so that its kernel has to be checked."""
        return self.log_variance is None


def in_windows(terms: Sequence[Term]) -> list[Term]:
    """The terms, with one for each window of those that have several."""
    return [
        term if term.n_windows == 1 else term._replace(name=f"{term.name}[{i}]", window=i)
        for term in terms
        for i in range(term.n_windows)
    ]


def term_prior(terms: Sequence[Term]) -> TermPrior:
    """The prior on the variances of these terms.

    The user's own terms and the noise expect equal shares. Windows divide their term's variance.
    """
    equal_share = -np.log(sum(term.is_users for term in terms) + 1)
    mean = np.array([equal_share if term.is_users else term.log_variance for term in terms])
    window = np.array([term.window for term in terms], dtype=float)  # NaN if it is no window.
    n_windows = np.array([1 if term.window is None else term.n_windows for term in terms])
    starts_a_family = np.isnan(window) | (window == 0)
    position = (window + 0.5) / n_windows
    return TermPrior.of(mean - np.log(n_windows), np.cumsum(starts_a_family), position)


def parse_terms(kernels: Any) -> list[Term]:
    """Check a ``kernels`` list and give every item as a term.

    A bare kernel sees all columns. It is named as ``make_pipeline`` would name it: by its class
    in lower case, numbered if the class recurs.
    """
    form = "a kernel or a (name, transformer, kernel) triple"
    if not isinstance(kernels, list | tuple) or not kernels:
        raise ValueError(f"kernels must be a non-empty list, each item {form}; got {kernels!r}.")
    total = Counter(type(item) for item in kernels)
    seen: Counter[type] = Counter()
    terms = []
    for item in kernels:
        if isinstance(item, Kernel):
            kind = type(item)
            seen[kind] += 1
            number = f"-{seen[kind]}" if total[kind] > 1 else ""
            terms.append(Term(kind.__name__.lower() + number, "passthrough", item))
        elif (
            isinstance(item, list | tuple)
            and len(item) == 3
            and isinstance(item[0], str)
            and (isinstance(item[2], Kernel) or item[2] == "default")
        ):
            terms.append(Term(*item))
        else:
            raise ValueError(f"Each item of kernels must be {form}; got {item!r}.")
    for name, count in Counter(term.name for term in terms).items():
        if count > 1:
            raise ValueError(f"Names in kernels must be unique; {name!r} is used {count} times.")
        if "__" in name:
            raise ValueError(f"Names in kernels must not contain '__'; got {name!r}.")
    return terms


class KernelsEstimator(BaseEstimator):
    """An estimator whose searches reach inside its ``kernels``.

    Each term offers ``<name>__transformer`` and ``<name>__kernel``, and their own parameters
    below those.
    """

    kernels: Any
    _covariates = Covariates()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with those of each term if ``deep``."""
        params = super().get_params(deep=deep)
        for term in self._nameable_terms() if deep else []:
            for part in ("transformer", "kernel"):
                value = params[f"{term.name}__{part}"] = getattr(term, part)
                if hasattr(value, "get_params"):
                    for key, inner in value.get_params(deep=True).items():
                        params[f"{term.name}__{part}__{key}"] = inner
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Terms are copied first, so the caller's objects never change."""
        self.kernels = params.pop("kernels", self.kernels)
        terms = {term.name: term for term in self._nameable_terms()}
        # Shorter keys first: replace a kernel before setting its length scale.
        nested = sorted((key for key in params if key.partition("__")[0] in terms), key=len)
        for key in nested:
            name, _, path = key.partition("__")
            if not path:
                continue
            part, _, inner = path.partition("__")
            if part not in ("transformer", "kernel"):
                raise ValueError(
                    f"Invalid parameter {key!r}: after {name!r} comes 'transformer' or 'kernel'."
                )
            value = params.pop(key)
            if inner:
                owner = getattr(terms[name], part)
                if not hasattr(owner, "set_params"):
                    raise ValueError(f"Invalid parameter {key!r}: {owner!r} has no parameters.")
                value = clone(owner).set_params(**{inner: value})
            terms[name] = terms[name]._replace(**{part: value})
            self.kernels = [term[:3] for term in terms.values()]
        return super().set_params(**params)

    def _nameable_terms(self) -> list[Term]:
        # Only fit may refuse a parameter; until then a malformed list just has no names.
        try:
            return parse_terms(self.kernels)
        except ValueError:
            return []


@dataclass(frozen=True)
class Table:
    """The training rows in numbers, and the data frame that they came as, if any."""

    X: Floats
    covariates: Covariates = field(default_factory=Covariates)
    frame: Any = None

    @property
    def names(self) -> list[str]:
        return [label_text(label) for label in getattr(self.frame, "columns", [])]

    def split(self, columns: Ints) -> tuple[Ints, Ints]:
        """Divide some columns into the bands and the covariates."""
        is_covariate = np.isin(columns, self.covariates.positions)
        return columns[~is_covariate], columns[is_covariate]

    def steps(self, columns: Ints) -> list[Any]:
        """The steps that select these columns, and turn any categories into indicators."""
        n_levels = self.covariates.n_levels(columns)
        if set(n_levels) == {None}:
            return [Columns(columns)]
        return [Columns(columns), OneHot(n_levels)]


#: Gives an estimator's own terms for some columns of a table.
Defaults = Callable[[Table, Ints], list[Term]]


def resolve_terms(kernels: Any, defaults: Defaults, table: Table, seed: Seed) -> list[Term]:
    """The terms that ``kernels`` stands for.

    Each term's view becomes column positions or a seeded copy of its transformer.
    """
    if kernels is None:
        return _sharing_views(defaults(table, np.arange(table.X.shape[1])), seed)
    terms = []
    for name, view, kernel, *_ in parse_terms(kernels):
        if hasattr(view, "fit") and hasattr(view, "transform"):
            if isinstance(kernel, str):
                raise ValueError(f"View {name!r} must be columns, for its kernel to be 'default'.")
            terms.append(Term(name, _with_its_input(clone(view), table), kernel))
        elif isinstance(kernel, str):
            own = defaults(table, _columns(name, view, table))
            terms += [term._replace(name=f"{name}:{term.name}") for term in own]
        else:
            columns = _columns(name, view, table)
            steps = table.steps(columns)
            terms.append(Term(name, columns if len(steps) == 1 else Chain(steps), kernel))
    return _sharing_views(terms, seed)


def _sharing_views(terms: list[Term], seed: Seed) -> list[Term]:
    """The terms with seeded views, of which equal ones are one object.

    Views are compared by their parameters, because a clone or a grid search copies each apart.
    """
    keys, rng = [_fingerprint(term.transformer) for term in terms], own_random_state(seed)
    shared: dict[bytes, Any] = {}
    for key, term in zip(keys, terms, strict=True):
        if key not in shared:
            shared[key] = _seeded(term.transformer, rng)
    return [term._replace(transformer=shared[key]) for key, term in zip(keys, terms, strict=True)]


def _with_its_input(view: Any, table: Table) -> Any:
    """A transformer sees the spectrum. One that selects columns itself sees the data frame."""
    first = view
    while isinstance(first, Pipeline):
        first = first[0]
    if isinstance(first, ColumnTransformer) and table.names:
        columns = {"covariates": table.covariates, "names": table.names}
        return make_pipeline(FunctionTransformer(as_frame, kw_args=columns), view)
    if table.covariates.positions:
        return make_pipeline(Chain([Columns(table.covariates.bands(table.X.shape[1]))]), view)
    return view


class _Fingerprinter(pickle.Pickler):
    """Writes classes and functions by their identity, so that a lambda is no obstacle."""

    def persistent_id(self, value: Any) -> int | None:
        return id(value) if isinstance(value, type | FunctionType | np.ufunc) else None


def _fingerprint(view: Any) -> bytes:
    """Equal for unfitted views of one class and the same parameters."""
    _Fingerprinter(content := io.BytesIO()).dump(view)
    return content.getvalue()


def _seeded(view: Any, rng: np.random.RandomState) -> Any:
    """The view, with a seed wherever it would use the global generator."""
    if isinstance(view, np.ndarray):
        return view
    unset = [key for key, value in view.get_params().items() if value is None]
    if seeds := {key: rng.randint(2**31 - 1) for key in unset if key.endswith("random_state")}:
        view.set_params(**seeds)
    return view


def _columns(name: str, selection: Any, table: Table) -> Ints:
    """The positions of the columns that a view selects, in any of the ways that it may."""
    n_columns, known = table.X.shape[1], table.names
    if callable(selection) and known:  # Such as scikit-learn's make_column_selector.
        selection = [label_text(label) for label in selection(table.frame)]
    if isinstance(selection, str) and selection == "passthrough":
        selection = slice(None)
    if not isinstance(selection, slice):
        selection = np.atleast_1d(selection)
        if all(isinstance(item, str) for item in selection):
            if missing := [str(item) for item in selection if item not in known]:
                raise ValueError(f"View {name!r} selects columns that X does not name: {missing}.")
            selection = [known.index(item) for item in selection]
    try:
        columns = np.arange(n_columns)[selection]
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"View {name!r} must be a transformer, 'passthrough' or a selection of the "
            f"{n_columns} columns of X: {error}"
        ) from None
    if not columns.size:
        raise ValueError(f"View {name!r} selects no column of X.")
    return columns.copy()
