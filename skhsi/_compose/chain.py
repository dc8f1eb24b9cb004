"""The transformer behind every default view."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from skhsi._compose.maps import BoundedSNV, Columns, Map
from skhsi._compose.steps import Whiten
from skhsi._utils.typing import Floats


class Chain(TransformerMixin, BaseEstimator):
    """Generic steps, one after the other.

    Attributes
    ----------
    maps_ : list of Map
        What each step has learned.
    spectra_ : ndarray or None
        The training rows, if a model file is to hold those in place of the larger maps.
    """

    maps_: list[Map]
    spectra_: Floats | None

    def __init__(self, steps: Sequence[Any]) -> None:
        self.steps = steps

    @classmethod
    def of(cls, maps: Sequence[Map]) -> Self:
        """A chain that has nothing to learn."""
        chain = cls(maps)
        chain.maps_, chain.spectra_ = list(maps), None
        return chain

    def key(self) -> tuple[Any, ...]:
        """Equal for fitted chains that plainly give the same features."""
        return tuple(map(_key, self.maps_))

    @property
    def supervised(self) -> bool:
        """Whether the features depend on the training labels."""
        return any(step.supervised for step in self.steps)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        spectra = np.asarray(X, dtype=np.float64)
        self.maps_ = []
        self._noise: list[Any] = [None]  # Before each step, and after the last.
        self._learn(spectra, y)
        repeatable = all(isinstance(step, Map | Whiten) for step in self.steps)
        whitens = any(isinstance(step, Whiten) for step in self.steps)
        self.spectra_ = spectra if repeatable and whitens else None
        return self

    def refitted(self, X: Floats, y: Any) -> Self:
        """A copy that keeps the first steps, which saw no label, and learns the rest anew."""
        first = next(position for position, step in enumerate(self.steps) if step.supervised)
        twin = copy(self)
        twin.maps_, twin._noise = self.maps_[:first], self._noise[: first + 1]
        twin._learn(twin.transform(X), y)
        return twin

    def transform(self, X: ArrayLike) -> Floats:
        return self.sharing(np.asarray(X, dtype=np.float64), {})

    def sharing(self, F: Floats, done: dict[Any, Floats]) -> Floats:
        """The features. Chains that start alike share their work on these rows in ``done``."""
        start: tuple[Any, ...] = ()
        for fitted in self.maps_:
            start += (_key(fitted),)
            if start not in done:
                done[start] = fitted(F)
            F = done[start]
        return np.ascontiguousarray(F)

    def _learn(self, F: Floats, y: Any) -> None:
        """Fit the steps that have no map yet."""
        for step in self.steps[len(self.maps_) :]:
            fitted, noise = step.fit(F, y, self._noise[-1])
            self.maps_.append(fitted)
            self._noise.append(noise)
            if len(self.maps_) < len(self.steps):
                F = fitted(F)


def _key(fitted: Map) -> Any:
    if isinstance(fitted, BoundedSNV):
        return fitted.centre.tobytes(), fitted.radius
    return fitted.positions.tobytes() if isinstance(fitted, Columns) else fitted
