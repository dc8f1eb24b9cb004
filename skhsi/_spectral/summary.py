"""What a fitted model remembers of its training spectra: statistics, and none of the spectra."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skhsi._spectral.noise import low_noise_bands
from skhsi._spectral.novelty import Novelty, without_repeats
from skhsi._spectral.suspects import screen_scans
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Bools, Floats

# These limits keep a summary cheap, since a search fits a transformer many times.
_MOST_VALUES, _LEAST_ROWS, _MOST_ROWS = 150_000, 300, 2000
_MOST_SCREENED_BANDS = 250
_MOST_AXES = 40
# At most one axis is kept for this many spectra. All axes together would reveal the spectra, and so
# would the mean of fewer than three.
_ROWS_PER_AXIS = 3
_MOST_IN_A_BATCH = 500
# Simulated Gaussian spectra are widened by the first factor, because real ones have heavier tails,
# and by the second for a scene, which holds rare surfaces. Both are tuned on the benchmarks.
_TAILS, _SCENE_TAILS = 1.2, 2.0
#: Values are equal if they differ by less than this share of the typical level.
EQUAL_WITHIN = 0.01
#: Levels within this factor may be on one scale. Shade, water and canopies differ from leaves by up
#: to this much, while most units differ by a factor of ten or more.
TOLERANCE = 4.0
#: A typical level above this is no reflectance on the scale from 0 to 1.
MOST_REFLECTANCE = 1.5
_PAST_PERCENT = 110.0  # A typical peak above this is unlikely to be in percent.


class Levels(NamedTuple):
    """The mean absolute value of a dark, a typical and a bright spectrum, and the typical peak."""

    dark: float
    typical: float
    bright: float
    peak: float
    are_bytes: bool | None  # Whole numbers from 0 to 255. None if that is not known.

    @classmethod
    def of(cls, spectra: Floats) -> "Levels":
        means = np.abs(spectra).mean(axis=1)
        dark, typical, bright = np.quantile(means, [0.02, 0.5, 0.98]).tolist()
        peak = np.quantile(np.median(spectra, axis=0), 0.98)
        are_bytes = 0 <= spectra.min() <= spectra.max() <= 255 and not (spectra % 1).any()
        return cls(dark, typical, bright, float(peak), bool(are_bytes))

    def compatible(self, new: "Levels", factor: float, tolerance: float = TOLERANCE) -> bool:
        """Whether new spectra times ``factor`` could be on this scale."""
        not_too_bright = new.typical * factor <= self.bright * tolerance
        return not_too_bright and new.bright * factor >= self.dark / tolerance

    def prefers(self, new: "Levels", rival: float, factor: float) -> bool:
        """Whether ``rival`` brings the new spectra nearer to this level than ``factor`` does."""
        return (new.typical**2 * rival * factor < self.typical**2) == (rival > factor)

    @property
    def could_be_percent(self) -> bool:
        return MOST_REFLECTANCE < self.typical <= 100

    @property
    def could_be_bytes(self) -> bool:
        """Whether values that could be percent are as likely to run from 0 to 255."""
        return bool(self.are_bytes) or self.peak > _PAST_PERCENT

    def __str__(self) -> str:
        return f"about {self.typical:.3g}"


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """Statistics of the training spectra. It holds no spectrum, and no spectrum's scores.

    They serve the scale check, the novelty score, the batch test and the restoring of fine bands.

    Attributes
    ----------
    count : int
        The number of spectra behind them: up to 2,000, without strange scans.
    measured : ndarray of bool, of shape (n_bands,)
        The bands that held any value. The arrays below have an entry for each of those.
    mean : ndarray
    quiet : ndarray of bool
        The low-noise bands.
    novelty : Novelty
        Those bands' scales, their leading principal axes, and the limit of the score.
    residual_sd, residual_correlation : ndarray
        Outside those axes: each band's standard deviation, and its correlation with the one before.
    clipped : ndarray of bool
        The bands that were at zero in some spectra.
    constant : ndarray
        The value of each band that was constant over half of the spectra, and NaN for the others.
    levels : Levels
    """

    count: int
    measured: Bools
    mean: Floats
    quiet: Bools
    novelty: Novelty
    residual_sd: Floats
    residual_correlation: Floats
    clipped: Bools
    constant: Floats
    levels: Levels

    @classmethod
    def of(cls, X: Any) -> "TrainingSummary":
        """The summary of spectra of shape (n, n_bands), with NaN for what was not measured."""
        n_rows = np.clip(_MOST_VALUES // X.shape[1], _LEAST_ROWS, _MOST_ROWS)
        rows = np.sort(np.random.RandomState(0).permutation(len(X))[:n_rows])
        spectra, measured = filled(X[rows])
        spectra = spectra[~screen_scans(subsampled(spectra.T, _MOST_SCREENED_BANDS).T).strange]
        rank = min(len(without_repeats(spectra)) // _ROWS_PER_AXIS, _MOST_AXES)
        if rank == 0:  # Statistics of so few spectra would reveal them. Keep only their level.
            spectra = np.full_like(spectra, np.abs(spectra).mean())
        quiet = np.isin(np.arange(spectra.shape[1]), low_noise_bands(spectra))
        novelty = Novelty.fit(spectra[:, quiet], rank)
        novelty = replace(novelty, axes=novelty.axes.astype(np.float32))
        return cls.around(novelty, spectra, measured, quiet)

    @classmethod
    def around(
        cls, novelty: Novelty, spectra: Floats, measured: Bools, quiet: Bools
    ) -> "TrainingSummary":
        """The summary of spectra without gaps, whose quiet bands ``novelty`` was fitted to."""
        distinct, levels = without_repeats(spectra), Levels.of(spectra)
        residuals = distinct - distinct.mean(axis=0)
        residuals[:, quiet] = novelty.residuals(distinct[:, quiet])
        sd = residuals.std(axis=0)
        unit = residuals / np.where(sd > 0, sd, 1)
        correlation = np.append(0, np.mean(unit[:, 1:] * unit[:, :-1], axis=0)).clip(-1, 1)
        tolerance = EQUAL_WITHIN * levels.typical
        # A band may be clipped in only one tile of many, so a single exact zero counts. It does not
        # count in a shaded pixel, where any band may be zero.
        lit = np.abs(spectra).mean(axis=1) >= levels.typical / 2
        clipped = (np.mean(spectra <= tolerance, axis=0) >= 0.02) | (spectra[lit] == 0).any(axis=0)
        # A median is not stored, because the median spectrum can be one of the training spectra.
        usual = np.abs(spectra - np.median(spectra, axis=0)) <= tolerance
        usual_mean = np.sum(spectra * usual, axis=0) / np.maximum(usual.sum(axis=0), 1)
        return cls(
            len(distinct),
            measured,
            distinct.mean(axis=0),
            quiet,
            novelty,
            sd,
            correlation,
            clipped,
            np.where(usual.mean(axis=0) >= 0.5, usual_mean, np.nan),
            levels,
        )

    @property
    def n_bands(self) -> int:
        return len(self.measured)

    def simulate(self, n: int, spread: float = 1.0) -> Floats:
        """Gaussian spectra at the measured bands, with ``spread`` times the training deviations."""
        rng, loadings = np.random.RandomState(0), self.novelty.loadings
        noise = rng.standard_normal((len(self.mean), n))
        for band, r in enumerate(self.residual_correlation):  # An autoregression along the bands.
            noise[band] = r * noise[band - 1] + np.sqrt(1 - r**2) * noise[band]
        deviations = noise.T * self.residual_sd
        deviations[:, self.quiet] += rng.standard_normal((n, loadings.shape[1])) @ loadings.T
        return self.mean + spread * deviations

    def novelty_score(self, X: Floats) -> Floats:
        """How far each row lies outside the training set. Columns past the bands do not count."""
        return self.novelty.score(self._scored_bands(X))

    def is_unlike(self, X: Floats) -> Bools:
        """Which rows have a novelty score above 1, without working out every score."""
        return self.novelty.is_unlike(self._scored_bands(X))

    def is_shifted(
        self,
        X: Floats,
        training: Floats | None = None,
        sources: Floats | None = None,
        scene: "TrainingSummary | None" = None,
    ) -> bool:
        """Whether the rows as a whole differ from the training set, though each may be like it.

        ``training`` holds its spectra if the model keeps them; otherwise they are simulated.
        ``sources`` holds the mean spectrum of each table that it came from. If it came from a
        ``scene``, the rows must differ from that too: a few plots do not show how much one part of
        a scene differs from the next.
        """
        batch = self._scored_bands(subsampled(X, _MOST_IN_A_BATCH))
        if training is None:
            known = self.simulate(self.count, _TAILS)[:, self.quiet]
        else:
            known = self._scored_bands(training)
        means = batch[:0] if sources is None else self._scored_bands(sources)
        shifted = self.novelty.is_shifted(batch, known, means)
        if shifted and scene is not None:
            return scene.is_shifted(X, scene.simulate(scene.count, _SCENE_TAILS))
        return shifted

    def _scored_bands(self, X: Floats) -> Floats:
        """The low-noise bands of X, with the training mean in any gap."""
        spectra = X[:, : self.n_bands]
        if self.quiet.sum() < self.n_bands:
            spectra = spectra[:, np.flatnonzero(self.measured)[self.quiet]]
        if (gaps := np.isnan(spectra)).any():
            spectra = np.where(gaps, self.novelty.mean, spectra)
        return spectra


def filled(X: Any) -> tuple[Floats, Bools]:
    """Drop the empty bands, and fill the other gaps with each band's mean.

    Returns the spectra, and a mask of the bands that were kept.
    """
    spectra = np.array(X, dtype=np.float64, order="C")
    present = np.isfinite(spectra)
    if present.all():
        return spectra, present[0]
    measured = present.sum(axis=0) > 0
    if not measured.any():
        raise ValueError("X holds no finite value.")
    spectra, present = spectra[:, measured], present[:, measured]
    return np.where(present, spectra, spectra.mean(axis=0, where=present)), measured
