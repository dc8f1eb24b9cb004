"""Which samples to measure first, and folds that do not test a pixel on its neighbours."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.model_selection import BaseCrossValidator
from sklearn.preprocessing import KernelCenterer
from sklearn.utils import check_array, check_consistent_length, check_scalar

from skhsi._gp.constants import MEAN_VARIANCE
from skhsi._gp.interpretation import most_informative
from skhsi._spectral.noise import low_noise_bands
from skhsi._spectral.suspects import screen_scans
from skhsi._utils.groups import class_strata, distinct_rows, outer_folds
from skhsi._utils.sampling import own_random_state
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Floats, Ints, Seed
from skhsi._views.covariates import Covariates
from skhsi._views.defaults import spectral_terms
from skhsi._views.terms import Table
from skhsi._views.views import fit_views

__all__ = ["SpatialBlockKFold", "select_samples"]

_MOST_CANDIDATES = 1000  # Set: time and memory grow with its square.
# The noise's variance over the signal's, and the most prior variance of a sample over the median
# one's. Both are tuned on the tables of the benchmarks, where they matter little.
_NOISE_VARIANCE, _MOST_VARIANCE = 0.4, 2.0


@own_threads()
def select_samples(X: ArrayLike, n_samples: int) -> Ints:
    """Choose a first calibration set from the spectra alone.

    Each pick is the sample whose measurement would remove the most variance from the others, under
    the prior of the default :class:`~skhsi.MultitaskGPRegressor`. That is a greedy I-optimal
    design. It covers the spectra where they are many, and does not seek out the extremes as the
    Kennard-Stone method does. The choice does not depend on the order or the unit of the spectra.

    A repeat of a spectrum, or a scan that looks like a white panel or a failure, is chosen only if
    nothing else is left. Beyond 1,000 spectra, the candidates are that many of them, evenly spaced
    in brightness, or twice ``n_samples`` if that is more.

    Parameters
    ----------
    X : array-like of shape (n, n_bands)
        A row for each sample, so average replicate scans first. A data frame's covariates do not
        count.
    n_samples : int

    Returns
    -------
    ndarray of shape (n_samples,)
        Positions in ``X``, the most useful first.

    Examples
    --------
    >>> X = np.repeat([[0.0, 0], [5, 0], [0, 5]], 10, axis=0)
    >>> X += np.random.default_rng(0).normal(0, 0.1, X.shape)
    >>> sorted((select_samples(X, 3) // 10).tolist())  # One of each cluster.
    [0, 1, 2]
    """
    if covariates := Covariates.of(X).positions:
        X = np.delete(np.asarray(X), covariates, axis=1)
    spectra = check_array(X, dtype=np.float64, input_name="X")
    check_scalar(n_samples, "n_samples", Integral, min_val=1, max_val=len(spectra))
    distinct = distinct_rows(spectra)[0]
    distinct = distinct[np.argsort(spectra[distinct].sum(axis=1), kind="stable")]
    count = min(len(distinct), max(_MOST_CANDIDATES, 2 * n_samples))
    candidates = distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]
    chosen = candidates = candidates[~screen_scans(spectra[candidates]).strange]
    if len(candidates) > 2:
        covariance = _prior_covariance(spectra[candidates])
        weights = np.ones(len(candidates))
        chosen = candidates[most_informative(covariance, weights, min(n_samples, len(candidates)))]
    return np.r_[chosen, np.setdiff1d(np.arange(len(spectra)), chosen)][:n_samples]


def _prior_covariance(X: Floats) -> Floats:
    """The covariance of a trait's measurements on these spectra, before any is seen."""
    terms = spectral_terms(Table(X), low_noise_bands(X))
    views, _ = fit_views(terms, X, np.zeros(len(X)))
    grams = views.grams([term.kernel for term in terms], views.transform(X))
    signal = np.zeros((len(X), len(X)))
    for term, K in zip(terms, grams, strict=True):
        K = KernelCenterer().fit_transform(K)
        if (spread := K.diagonal().mean()) > 1e-12:
            signal += np.exp(term.log_variance or 0.0) / spread * K
    signal /= signal.diagonal().mean() or 1.0
    # A few extreme spectra would hold most of the variance, and draw the picks to their kind.
    limit = _MOST_VARIANCE * np.median(signal.diagonal()) + 1e-12
    scale = np.sqrt(limit / np.maximum(signal.diagonal(), limit))
    return scale[:, None] * signal * scale + MEAN_VARIANCE + _NOISE_VARIANCE * np.eye(len(X))


class SpatialBlockKFold(BaseCrossValidator):
    """Hold out square blocks of an image, and drop the training pixels near them.

    Pass the coordinates, of shape (n_samples, 2), as ``groups``. Every sample is tested once.
    If ``y`` holds classes, the blocks are assigned so that each class is spread over the folds.

    Parameters
    ----------
    n_splits : int, default=5
    block_size : float, default=32
        The side of a block, in the unit of the coordinates.
    buffer : float, default=10
        A sample is used for training only if it is further than this from every test sample, along
        the rows or along the columns. If the buffer is twice the ``halo`` of the spatial features,
        no training window shares a pixel with a test window. The default is that value for
        ``LocalMeans()``.
    random_state : int or RandomState, default=0
        Seeds the order in which blocks are assigned to folds.

    Examples
    --------
    >>> coordinates = np.argwhere(np.ones((1, 8)))
    >>> splitter = SpatialBlockKFold(2, block_size=4, buffer=1)
    >>> sorted((a.tolist(), b.tolist()) for a, b in splitter.split(coordinates, None, coordinates))
    [([0, 1, 2], [4, 5, 6, 7]), ([5, 6, 7], [0, 1, 2, 3])]
    """

    # Asks scikit-learn's metadata routing for the coordinates.
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        block_size: float = 32,
        buffer: float = 10,
        random_state: Seed = 0,
    ) -> None:
        self.n_splits = n_splits
        self.block_size = block_size
        self.buffer = buffer
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def blocks(self, coordinates: ArrayLike) -> Ints:
        """The number of each sample's block, to give an estimator's ``fit`` as its ``groups``."""
        if not (isinstance(self.block_size, Real) and 0 < float(self.block_size) < np.inf):
            raise ValueError(f"block_size must be a positive number; got {self.block_size!r}.")
        places = _checked_coordinates(coordinates)
        cells = (places - places.min(axis=0)) // self.block_size
        return np.unique(cells, axis=0, return_inverse=True)[1].ravel()

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[Ints, Ints]]:
        """Yield the training rows and the test rows of each fold."""
        if not (isinstance(self.n_splits, Integral) and self.n_splits >= 2):
            raise ValueError(f"n_splits must be an integer of at least 2; got {self.n_splits!r}.")
        if not (isinstance(self.buffer, Real) and self.buffer >= 0):
            raise ValueError(f"buffer must be zero or a positive number; got {self.buffer!r}.")
        places = _checked_coordinates(groups)
        check_consistent_length(X, y, places)
        block = self.blocks(places)
        if block.max() + 1 < self.n_splits:
            raise ValueError(
                f"The samples lie in {block.max() + 1} block(s) of size {self.block_size}, too few "
                f"for n_splits={self.n_splits}. Lower block_size or n_splits."
            )
        rng = own_random_state(self.random_state)
        folds = outer_folds(class_strata(_strata(y, len(block))), block, self.n_splits, rng)
        for number, (_, test) in enumerate(folds):
            distance = KDTree(places[test]).query(places, p=np.inf)[0]
            train = np.flatnonzero(distance > self.buffer)
            if not len(train):
                raise ValueError(
                    f"buffer={self.buffer} leaves fold {number} no training sample. Lower buffer, "
                    "or raise block_size or n_splits."
                )
            yield train, test


def _checked_coordinates(coordinates: ArrayLike | None) -> Floats:
    if coordinates is None or np.shape(coordinates)[1:] != (2,):
        found = "None" if coordinates is None else f"shape {np.shape(coordinates)}"
        raise ValueError(f"groups must be coordinates of shape (n_samples, 2); got {found}.")
    return check_array(coordinates, dtype=np.float64, input_name="coordinates")


def _strata(y: ArrayLike | None, n_samples: int) -> Ints:
    """The class of each sample, or one stratum for all if ``y`` is absent or holds traits."""
    labels = np.asarray(y)
    if labels.ndim == 1 and (labels.dtype.kind != "f" or (labels == labels.round()).all()):
        classes, codes = np.unique(labels, return_inverse=True)
        if 2 * len(classes) <= n_samples:
            return codes
    return np.zeros(n_samples, dtype=np.intp)
