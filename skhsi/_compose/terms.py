"""The ``kernels`` parameter that both estimators share: its form and its nested parameters."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.gaussian_process.kernels import Kernel

from skhsi._compose.covariates import Covariates
from skhsi._solvers.term_prior import TermPrior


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


def in_windows(terms: Sequence[Term]) -> list[Term]:
    """The terms, with one for each window of those that have several."""
    return [
        term if term.n_windows == 1 else term._replace(name=f"{term.name}[{i}]", window=i)
        for term in terms
        for i in range(term.n_windows)
    ]


def term_prior(terms: Sequence[Term]) -> TermPrior:
    """The prior on the variances of these terms. The user's own have equal shares."""
    own = -np.log(sum(term.log_variance is None for term in terms) + 1)
    mean = np.array([own if term.log_variance is None else term.log_variance for term in terms])
    window = np.array([term.window for term in terms], dtype=float)
    count = np.array([1 if term.window is None else term.n_windows for term in terms])
    return TermPrior.of(mean - np.log(count), np.cumsum(~(window > 0)), (window + 0.5) / count)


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
