"""What a fitted model remembers of its training spectra: statistics, and none of the spectra."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skhsi._spectral.noise import low_noise_bands
from skhsi._spectral.novelty import Novelty, without_repeats
from skhsi._spectral.suspects import screen_scans
from skhsi._utils.sampling import subsampled
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Bools, Floats

# A summary uses as many spectra as hold the first number of values, but between the other two
# numbers. These limits keep it cheap, since a grid search fits a transformer many times.
_MOST_VALUES, _LEAST_ROWS, _MOST_ROWS = 150_000, 300, 2000
_MOST_SCREENED_BANDS = 250
_MOST_AXES = 40
# At most one axis is kept for this many spectra. All axes together would reveal the spectra, and so
# would the mean of fewer than three.
_ROWS_PER_AXIS = 3
_MOST_IN_A_BATCH = 500
# Simulated Gaussian spectra are widened by the first factor, because real ones have heavier tails,
# and by the second for a scene, which holds rare surfaces. Both are tuned on the benchmarks.
_TAIL_FACTOR, _SCENE_TAIL_FACTOR = 1.2, 2.0
#: Values count as equal if they differ by less than this share of the typical level.
EQUAL_WITHIN = 0.01
#: Spectra whose levels differ by less than this factor may be in the same unit. Shade, water and
#: canopies differ from leaves by up to this much, while most units differ tenfold or more.
TOLERANCE = 4.0
#: Spectra whose typical level is above this cannot be reflectance on the scale from 0 to 1.
MOST_REFLECTANCE = 1.5
_HIGHEST_PERCENT = 110.0  # A typical peak above this is unlikely to be in percent.


class Levels(NamedTuple):
    """How large the values of some spectra are, from which their unit is guessed.

    The level of a spectrum is its mean absolute value. ``dark``, ``typical`` and ``bright`` are the
    2%, 50% and 98% quantiles of the levels. ``peak`` is the 98% quantile of the median spectrum.
    """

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
        """Whether the ``new`` spectra, multiplied by ``factor``, could be in the unit of these."""
        not_too_bright = new.typical * factor <= self.bright * tolerance
        return not_too_bright and new.bright * factor >= self.dark / tolerance

    def prefers(self, new: "Levels", rival: float, factor: float) -> bool:
        """Whether the factor ``rival`` suits the ``new`` spectra better than ``factor`` does.

        The better factor brings their typical level nearer to this one, on a logarithmic scale.
        """
        return (new.typical**2 * rival * factor < self.typical**2) == (rival > factor)

    @property
    def could_be_percent(self) -> bool:
        """Whether the values could be reflectance in percent."""
        return MOST_REFLECTANCE < self.typical <= 100

    @property
    def could_be_bytes(self) -> bool:
        """Whether values that could be percent might just as well be on a scale from 0 to 255."""
        return bool(self.are_bytes) or self.peak > _HIGHEST_PERCENT

    def __str__(self) -> str:
        return f"about {self.typical:.3g}"


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """Statistics of the training spectra. They include no spectrum and no principal scores.

    They are used to check the unit of new spectra, to score their novelty, to test a batch of them
    for a shift, and to estimate the model's fine bands from a sensor's coarser ones.

    Attributes
    ----------
    count : int
        The number of distinct spectra that were summarised: up to 2,000, without strange scans.
    measured : ndarray of bool, of shape (n_bands,)
        The bands that held any value. The arrays below have an entry for each of those.
    mean : ndarray
    quiet : ndarray of bool
        The low-noise bands.
    novelty : Novelty
        Those bands' scales, their leading principal axes, and the limit of the score.
    residual_sd, residual_correlation : ndarray
        Of the residuals that those axes leave: the standard deviation in each band, and the
        correlation between each band and the band before it.
    clipped : ndarray of bool
        The bands that were at zero in some spectra.
    constant : ndarray
        For a band that had the same value in at least half of the spectra, that value. Else NaN.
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
    @own_threads()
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
        """Complete a summary whose ``novelty`` model is already fitted.

        ``spectra`` have no gaps, and ``novelty`` was fitted to their low-noise bands, ``quiet``.
        """
        distinct, levels = without_repeats(spectra), Levels.of(spectra)
        residuals = distinct - distinct.mean(axis=0)
        residuals[:, quiet] = novelty.residuals(distinct[:, quiet])
        sd = residuals.std(axis=0)
        unit = residuals / np.where(sd > 0, sd, 1)
        correlation = np.append(0, np.mean(unit[:, 1:] * unit[:, :-1], axis=0)).clip(-1, 1)
        tolerance = EQUAL_WITHIN * levels.typical
        # A band counts as clipped if 2% of its values are near zero or below. It may be clipped in
        # only one tile of many, so a single exact zero also counts. A zero in a shaded pixel does
        # not, because any band may be zero there.
        lit = np.abs(spectra).mean(axis=1) >= levels.typical / 2
        clipped = (np.mean(spectra <= tolerance, axis=0) >= 0.02) | (spectra[lit] == 0).any(axis=0)
        # Store the mean of the values near each band's median, and not the median itself, because
        # the median spectrum can be one of the training spectra.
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
        """Draw ``n`` Gaussian spectra like the training ones, at the measured bands.

        Their standard deviations are ``spread`` times those of the training spectra. The seed is
        fixed.
        """
        rng, loadings = np.random.RandomState(0), self.novelty.loadings
        noise = rng.standard_normal((len(self.mean), n))
        for band, r in enumerate(self.residual_correlation):  # An autoregression along the bands.
            noise[band] = r * noise[band - 1] + np.sqrt(1 - r**2) * noise[band]
        deviations = noise.T * self.residual_sd
        deviations[:, self.quiet] += rng.standard_normal((n, loadings.shape[1])) @ loadings.T
        return self.mean + spread * deviations

    def novelty_score(self, X: Floats) -> Floats:
        """How far each row lies outside the training set. A score above 1 means unlike it.

        Columns after the first ``n_bands``, such as spatial features, are ignored.
        """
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

        ``training`` holds the training spectra if the model keeps them. Otherwise they are
        simulated. ``sources`` holds the mean spectrum of each table in the training set.

        ``scene`` is the summary of the whole scene, if the training set came from one. The rows
        must then differ from the scene too, because a few plots do not show how much one part of a
        scene differs from the next.
        """
        batch = self._scored_bands(subsampled(X, _MOST_IN_A_BATCH))
        if training is None:
            known = self.simulate(self.count, _TAIL_FACTOR)[:, self.quiet]
        else:
            known = self._scored_bands(training)
        means = batch[:0] if sources is None else self._scored_bands(sources)
        shifted = self.novelty.is_shifted(batch, known, means)
        if shifted and scene is not None:
            return scene.is_shifted(X, scene.simulate(scene.count, _SCENE_TAIL_FACTOR))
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
