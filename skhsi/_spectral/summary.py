"""What a fitted model remembers of its training spectra."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skhsi._spectral.junk import screen_scans
from skhsi._spectral.noise import quiet_bands
from skhsi._spectral.novelty import Novelty
from skhsi._utils.sampling import thinned
from skhsi._utils.typing import Bools, Floats, Ints

MOST_SPECTRA = 2000  # Enough to place the 1% limit of the novelty score.
_MOST_IN_A_BATCH = 500


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """A sample of the training spectra.

    The scale check, the novelty score and the reconstruction of fine bands all follow from it. Each
    is worked out on first use, so keeping a summary costs a fit next to nothing.

    Attributes
    ----------
    spectra : ndarray of shape (n, n_bands)
        NaN where they were not measured.
    novelty_limit : float, optional
        For made-up spectra, in place of the one that leaving out each spectrum gives.
    """

    spectra: Floats
    novelty_limit: float | None = None

    @classmethod
    def of(cls, X: Any) -> "TrainingSummary":
        spectra = np.array(thinned(X, MOST_SPECTRA), dtype=np.float64, order="C")
        spectra[np.isinf(spectra)] = np.nan
        return cls(spectra)

    @property
    def n_bands(self) -> int:
        return self.spectra.shape[1]

    @property
    def is_made_up(self) -> bool:
        """Whether the spectra only share the mean and covariance of the training ones."""
        return self.novelty_limit is not None

    @cached_property
    def measured(self) -> Bools:
        """The bands that hold any value."""
        return np.isfinite(self.spectra).sum(axis=0) > 0

    @cached_property
    def complete(self) -> Floats:
        """The spectra at those bands, with a band's mean in its gaps, and without junk scans."""
        spectra = self.spectra[:, self.measured]
        spectra = np.where(np.isnan(spectra), np.nanmean(spectra, axis=0), spectra)
        return spectra if self.is_made_up else spectra[~screen_scans(spectra).junk]

    def at(self, bands: Bools | slice) -> "TrainingSummary":
        """The summary of some of the bands."""
        spectra = self.spectra[:, bands]
        return self if spectra.shape == self.spectra.shape else TrainingSummary(spectra)

    def novelty_score(self, X: Floats) -> Floats:
        """How far each row lies outside the training set. Columns past the bands do not count."""
        return self._novelty.score(self._judged(X))

    def is_unlike(self, X: Floats) -> Bools:
        """Which rows have a novelty score above 1, without working out every score."""
        return self._novelty.is_unlike(self._judged(X))

    def is_shifted(
        self, X: Floats, sources: Floats | None = None, scene: "TrainingSummary | None" = None
    ) -> bool:
        """Whether the rows as a whole differ from the training set, though each may be like it.

        ``sources`` holds the mean spectrum of each table that the training set came from. If it
        came from a ``scene``, the rows must differ from that too: a few plots do not show how much
        one part of a scene differs from the next.
        """
        batch, training = (
            self._judged(thinned(X, _MOST_IN_A_BATCH)),
            self.complete[:, self._telling],
        )
        means = batch[:0] if sources is None else self._judged(sources)
        shifted = self._novelty.is_shifted(batch, training, means)
        return shifted and (scene is None or scene.is_shifted(X))

    def _judged(self, X: Floats) -> Floats:
        spectra = X[:, : self.n_bands]
        if len(self._telling) < self.n_bands:
            spectra = spectra[:, np.flatnonzero(self.measured)[self._telling]]
        if (gaps := np.isnan(spectra)).any():
            spectra = np.where(gaps, self._novelty.mean, spectra)
        return spectra

    @cached_property
    def _telling(self) -> Ints:
        """The measured bands that are more than noise."""
        return np.arange(self.n_bands) if self.is_made_up else quiet_bands(self.complete)

    @cached_property
    def _novelty(self) -> Novelty:
        novelty = Novelty.fit(self.complete[:, self._telling])
        return replace(novelty, limit=self.novelty_limit or novelty.limit)
