"""From the ``kernels`` parameter to terms that are ready to be fitted."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skhsi._compose.chain import Chain
from skhsi._compose.covariates import Covariates, as_frame
from skhsi._compose.maps import Columns, OneHot
from skhsi._compose.terms import Term, parse_terms
from skhsi._utils.random import own_random_state
from skhsi._utils.typing import Floats, Ints, Seed
from skhsi._utils.validation import label_text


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
        """Some columns, as those of the spectrum and the covariates."""
        is_covariate = np.isin(columns, self.covariates.positions)
        return columns[~is_covariate], columns[is_covariate]

    def steps(self, columns: Ints) -> list[Any]:
        """What selects these columns, with indicators for their categories."""
        n_levels = self.covariates.n_levels(columns)
        return (
            [Columns(columns)] if set(n_levels) == {None} else [Columns(columns), OneHot(n_levels)]
        )


#: Gives an estimator's own terms for some columns of a table.
Defaults = Callable[[Table, Ints], list[Term]]


def resolve_terms(kernels: Any, defaults: Defaults, table: Table, seed: Seed) -> list[Term]:
    """The terms that ``kernels`` stands for.

    Each term's view becomes column positions or a seeded copy of its transformer. Equal views
    become one object. Identity could not say that, as a clone or a grid search copies each apart.
    """
    terms = defaults(table, np.arange(table.X.shape[1])) if kernels is None else []
    for name, view, kernel, *_ in [] if kernels is None else parse_terms(kernels):
        if hasattr(view, "fit") and hasattr(view, "transform"):
            if isinstance(kernel, str):
                raise ValueError(f"View {name!r} must be columns, for its kernel to be 'default'.")
            terms.append(Term(name, _with_its_input(clone(view), table), kernel))
        elif isinstance(kernel, str):
            own = defaults(table, _columns(name, view, table))
            terms += [term._replace(name=f"{name}:{term.name}") for term in own]
        else:
            steps = table.steps(columns := _columns(name, view, table))
            terms.append(Term(name, columns if len(steps) == 1 else Chain(steps), kernel))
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
