"""The sensor noise of each band, estimated from the spectra alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg
from scipy.ndimage import grey_closing
from scipy.stats import beta, chi2, rankdata
from sklearn.linear_model import RidgeCV

from skhsi._spectral.transforms import band_scales, standardised
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Bools, Floats, Ints

_COMPONENTS = 4  # The principal components that are removed before noise is estimated.
_ORDER = 4  # Of the differences along the bands in :func:`excess_noise`.
# What the covariance at each lag adds to the variance of a fourth difference.
_GAINS = np.convolve([1, -4, 6, -4, 1], [1, -4, 6, -4, 1])
_CORRELATION_LENGTHS = np.linspace(0.2, 2, 37)  # In bands. The first is white noise.
_MIN_BANDS = 20  # With fewer, noise cannot be told from signal by its roughness.
_MIN_SPECTRA = 20  # With fewer, a variance across the spectra is too uncertain.
_WINDOW = 15  # The bands in a running median.
_APPENDED = 2  # Up to this many rough columns at an end are taken for covariates, and are kept.
# A band is heavy-tailed if its tails, in interquartile ranges, are this many times the median's.
_HEAVY_TAILS = 4.0
_MOST_ROWS = 2000
_SIGNIFICANCE = 0.01  # The chance of keeping any band of pure noise, for each kind of evidence.


def noise_variance(X: Floats) -> Floats:
    """The variance of each band's noise, of shape (n_bands,).

    Once the leading principal components are gone, the signal left is smooth along the bands and
    the noise is not, so half the variance of a difference of neighbours estimates it. A band takes
    the lesser of its two differences, so that a noisy neighbour does not count against it.
    """
    n_samples, n_bands = X.shape
    scale = band_scales(X)
    Z = (X - X.mean(axis=0)) / scale
    variance = Z.var(axis=0) * scale**2
    if n_bands == 1:
        return variance
    if rank := min(_COMPONENTS, n_samples // 4, n_bands // 3):
        tall = Z if n_samples >= n_bands else Z.T
        size = tall.shape[1]
        axes = linalg.eigh(tall.T @ tall, subset_by_index=[size - rank, size - 1])[1]
        tall -= tall @ axes @ axes.T
    return np.minimum(_roughness(Z * scale), variance)


def low_noise_bands(X: Floats) -> Ints:
    """The positions of the bands that are not dominated by noise.

    A band is left out if it is mostly noise and varies more than the median clean band. An example
    is a water band of a field spectrum, where reflectance is a ratio of two noises.

    A band is mostly noise if it is uncorrelated with its neighbours. Where an instrument has
    smoothed the noise, the band must be uncorrelated with those a little further off, and have
    heavy tails on both sides. The peak of a rare substance has a heavy tail on one side only.
    """
    n_bands = X.shape[1]
    if n_bands < _MIN_BANDS:
        return np.arange(n_bands)
    variance, roughness = X.var(axis=0), _roughness(X)
    clean = roughness < 0.25 * variance
    if clean.mean() < 0.1:  # Neighbouring columns are unrelated, so this is no spectrum.
        return np.arange(n_bands)
    low, lower, upper, high = np.quantile(X, [0, 0.25, 0.75, 1], axis=0)
    tails = np.minimum(lower - low, high - upper) / np.where(upper > lower, upper - lower, np.inf)
    heavy_tailed = tails > max(_HEAVY_TAILS * np.median(tails), _HEAVY_TAILS / 2)
    heavy_tailed &= _roughness(X, n_bands // 100 + 1) > 0.4 * variance
    noisy = ((roughness > 0.4 * variance) | heavy_tailed) & (variance > np.median(variance[clean]))
    # Close the small holes in a run of noisy bands.
    noisy = noisy | grey_closing(noisy, n_bands // 100 * 2 + 1, mode="constant")
    for end in (noisy, noisy[::-1]):
        end[:_APPENDED] &= end[_APPENDED]
    return np.flatnonzero(~noisy)


def noise_bands(X: Floats, Y: Floats, bands: Ints) -> Ints:
    """The columns among ``bands`` that look like noise and are unrelated to every column of Y.

    ``Y`` holds traits with NaN in their gaps, or indicators of classes. A column is related to a
    target if it or its square is correlated with the target's ranks, or with their residuals after
    a ridge regression on the low-noise bands. The remaining columns are also tested together.
    """
    quiet = bands[low_noise_bands(subsampled(X, _MOST_ROWS)[:, bands])]
    noisy = np.setdiff1d(bands, quiet)
    if not len(noisy):
        return noisy
    related = np.zeros(len(noisy), dtype=bool)
    # Targets that are measured on the same rows, as classes always are, share one regression.
    patterns, pattern_of = np.unique(~np.isnan(Y.T), axis=0, return_inverse=True)
    for number, measured in enumerate(patterns):
        rows = subsampled(np.flatnonzero(measured), _MOST_ROWS)
        values = Y[np.ix_(rows, pattern_of.ravel() == number)]
        if len(rows) > 3 and (varies := np.ptp(values, axis=0) > 0).any():
            candidates, others = (standardised(X[np.ix_(rows, own)]) for own in (noisy, quiet))
            for targets in _ranks_and_residuals(values[:, varies], others):
                related |= _related_to(targets, candidates, _SIGNIFICANCE / Y.shape[1])
    return noisy[~related]


def _ranks_and_residuals(Y: Floats, X: Floats) -> list[Floats]:
    """For each column of Y, its ranks beside their residuals from X, both standardised."""
    # Rounding keeps ties tied, whatever their last digits.
    ranks = rankdata(np.round((Y - np.median(Y, axis=0)) / (1e-4 * Y.std(axis=0))), axis=0)
    ridge = RidgeCV(X.shape[1] * np.logspace(-4, 2, 7), alpha_per_target=True).fit(X, ranks)
    residuals = ranks - ridge.predict(X).reshape(ranks.shape)
    return [standardised(np.column_stack(pair)) for pair in zip(ranks.T, residuals.T, strict=True)]


def _related_to(targets: Floats, candidates: Floats, significance: float) -> Bools:
    """Which ``candidates`` are related to either of two ``targets``. All are standardised."""
    n, k = candidates.shape
    chance = beta(0.5, (n - 2) / 2)  # The distribution of r² between unrelated columns.
    linear = (candidates.T @ targets / n) ** 2
    quadratic = (standardised(candidates**2).T @ targets / n) ** 2
    alone = np.hstack([linear, quadratic]).max(axis=1) > chance.isf(significance / (4 * k))
    # The others' r² sum to a scaled χ², which has fewer degrees of freedom if they are alike.
    rest = candidates[:, ~alone]
    dof = rest.shape[1] ** 2 / (np.sum((rest.T @ rest / n) ** 2) or 1.0)
    total = (n - 1) * linear[~alone].sum(axis=0).max()
    return alone | (dof > 0 and total * dof / rest.shape[1] > chi2.isf(significance / 2, dof))


def _roughness(X: Floats, lag: int = 1) -> Floats:
    """Half the variance of each band's difference from the more alike of its neighbours."""
    steps = (X[:, lag:] - X[:, :-lag]).var(axis=0) / 2
    return np.minimum(np.append(steps[:lag], steps), np.append(steps, steps[-lag:]))


def excess_noise(spectra: Floats, training: Floats) -> Floats:
    """The noise that ``spectra`` have and ``training`` lacks, as the square root of its covariance.

    Spectra are smooth, so what varies in their fourth differences is mostly noise. Resampling
    correlates the noise of neighbours, and then differences over two bands vary the more.
    """
    n_bands = spectra.shape[1]
    if n_bands < _MIN_BANDS:
        return np.zeros((n_bands, n_bands))
    near, far = (_excess(spectra, training, step) for step in (1, 2))
    lags = np.arange(n_bands)
    correlations = np.exp(-0.5 * (lags / _CORRELATION_LENGTHS[:, None]) ** 2)
    gains = [
        correlations[:, step * np.abs(np.arange(-_ORDER, _ORDER + 1))] @ _GAINS for step in (1, 2)
    ]
    ratio = np.median(far[near > 0] / near[near > 0]) if near.any() else 1.0
    best = np.abs(gains[1] / gains[0] - ratio).argmin()
    sd = np.sqrt(near / gains[0][best])
    variances, axes = linalg.eigh(sd[:, None] * linalg.toeplitz(correlations[best]) * sd)
    return axes * np.sqrt(np.maximum(variances, 0)) @ axes.T


def _excess(spectra: Floats, training: Floats, step: int) -> Floats:
    """How much more the fourth differences between bands ``step`` apart vary, at each band."""
    new, known = spectra, training
    for _ in range(_ORDER):
        new, known = (X[:, step:] - X[:, :-step] for X in (new, known))
    # The median ignores sharp edges and gaps in the spectrum.
    expected = running_median(known.var(axis=0), _WINDOW)
    if len(new) >= _MIN_SPECTRA:
        found = running_median(new.var(axis=0), _WINDOW)
    else:  # Too few to have a spread of their own.
        squares = np.mean((new - known.mean(axis=0)) ** 2, axis=0)
        found = running_median(squares, 3 * _WINDOW) * len(new) / chi2.median(len(new))
    # Only variance above twice the expected counts, since sampling error alone can give that much.
    return np.pad(np.maximum(found - 2 * expected, 0), step * _ORDER // 2, mode="edge")


def beyond_a_gap(sizes: Floats, least: float, ratio: float, most: int) -> Bools:
    """Mark the largest sizes, if a gap sets them apart from the rest.

    Every marked size exceeds ``least``, and exceeds ``ratio`` times the largest unmarked size. As
    many as possible are marked, up to ``most``.
    """
    ranked = np.sort(sizes)[::-1][: most + 1]
    gaps = np.flatnonzero(ranked[:-1] > np.maximum(least, ratio * ranked[1:]))
    return sizes >= (ranked[gaps[-1]] if len(gaps) else np.inf)


def running_median(values: Floats, size: int) -> Floats:
    """The median of an odd number of neighbours, mirrored at the ends.

    SciPy's filter corrupts memory in release 1.15, and errs on short input in later ones.
    """
    return np.median(sliding_window_view(np.pad(values, size // 2, "reflect"), size), axis=1)
