"""Learn from the unlabelled pixels around the labels, as far as held-out labels show that it helps.

:func:`learn_from_surroundings` does the work, for arrays and for ``skhsi fit`` alike:

1. It holds out a quarter of the labelled fields at a time, classifies the pixels around them, and
   smooths the result at each of several strengths. Of the strengths that lose no accuracy, it keeps
   the one of least log loss.
2. If the local means are optional, it does the same without them, and drops them if that is better
   in both loss and accuracy.
3. If smoothing helps and the labels are few, it gives each label's class to a few nearby pixels
   (self-training). It repeats the first step with those, and keeps them unless they clearly raise
   the loss.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skhsi._utils.groups import class_strata, inner_folds, linked
from skhsi._utils.sampling import own_random_state
from skhsi._utils.typing import Bools, Floats, Ints, Seed
from skhsi.spatial._local_means import (
    LocalMeans,
    checked_cube,
    cube_to_samples,
    features_at,
    zero_filled,
)
from skhsi.spatial._walker import (
    RandomWalker,
    diffuse,
    laplacian,
    log_probabilities,
    tiles,
    within,
)

# These were tuned on Indian Pines, and checked on the NEON and Potsdam scenes.
_STRENGTHS = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0)
_MAX_GROWN = 640  # Labels and added pixels together. More gain little, and slow every map.
_REACH = 60  # A label may spread to the pixels, this many, that the walker ties most closely to it.
_N_CANDIDATES = 12  # So many of those are drawn at random,
_N_ADDED = 4  # and the first few on which the smoothed map agrees with the label are added.

# These bound the time and the memory.
_N_FOLDS = 4
_MAX_FOLD_SAMPLES = 1000
_MARGIN = 12  # A patch reaches this many pixels past its labels.
_MAX_PIXELS, _MAX_VALUES = 80_000, 2**25  # Of all patches together.


class LabelledPatch(NamedTuple):
    """A part of a scene around some of its training samples.

    Attributes
    ----------
    cube : ndarray of shape (height, width, n_bands)
        NaN where there is no data.
    samples : ndarray of shape (n,)
        The positions in the training set of the samples in it.
    pixels : ndarray of shape (n,)
        The position of each of those among the patch's pixels, in row-major order.
    """

    cube: NDArray[Any]
    samples: Ints
    pixels: Ints


class Learned(NamedTuple):
    """What :func:`learn_from_surroundings` found.

    Attributes
    ----------
    estimator : classifier
        The one to fit. Its ``spatial`` parameter is None if the local means do not help.
    spatial : LocalMeans or None
    X : ndarray of shape (m, n_features)
        The features to fit it on: those of the samples, and then of any unlabelled pixels.
    rows : ndarray of shape (m,)
        For each of those, the sample whose class and group it has.
    walker : RandomWalker or None
        None if smoothing does not help.
    accuracies : pair of float
        On the held-out labels: that of the given estimator alone, and that of this result. They are
        NaN if no label could be held out.
    """

    estimator: Any
    spatial: LocalMeans | None
    X: Floats
    rows: Ints
    walker: RandomWalker | None = None
    accuracies: tuple[float, float] = (np.nan, np.nan)


class SpatialClassifier(BaseEstimator):
    """Classify every pixel of a cube from a few labels, with the help of the unlabelled pixels.

    This is what ``skhsi fit`` and ``predict`` do with spatial features, for arrays. It fits the
    estimator, and smooths its probabilities with a :class:`RandomWalker`. The walker's strength and
    confidence are those of least log loss on held-out fields. The strength is 0 unless it lowers
    that loss and loses no accuracy, and one of the two gains exceeds its standard error.

    If smoothing helps and there are at most 320 labels, each label is also given to up to four
    nearby pixels that the smoothed map puts in its class, unless that raises the held-out loss.
    The labels and those pixels together are at most 640.

    Parameters
    ----------
    estimator : classifier
        It must have ``predict_proba``. If it has a parameter ``spatial``, as
        ``LpMKLClassifier(spatial=LocalMeans())`` has, it is given those features if they help on
        the held-out fields.
    random_state : int or RandomState, default=0

    Attributes
    ----------
    estimator_ : classifier
    walker_ : RandomWalker or None
        None if smoothing does not help.
    classes_ : ndarray of shape (n_classes,)
    n_added_ : int
        The number of unlabelled pixels that the estimator was trained on.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> truth = 1 + (np.indices((20, 20))[1] >= 10)
    >>> cube = np.random.default_rng(0).normal(truth[:, :, None], 1, (20, 20, 4))
    >>> labels = np.zeros_like(truth)
    >>> labels[1::3, 1::3] = truth[1::3, 1::3]
    >>> model = SpatialClassifier(LogisticRegression()).fit(cube, labels)
    >>> bool(np.mean(model.predict(cube) == truth) > 0.9)
    True
    """

    def __init__(self, estimator: Any, *, random_state: Seed = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, cube: ArrayLike, labels: ArrayLike, unlabelled: Any = 0) -> Self:
        """Learn from a cube and an image of its classes, as :func:`cube_to_samples` takes them.

        Labelled pixels of one class that share a side are one field, and are held out together.
        """
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(f"The estimator must have predict_proba; got {self.estimator!r}.")
        cube, spatial = checked_cube(cube), getattr(self.estimator, "spatial", None)
        X, y, coordinates = cube_to_samples(cube, labels, spatial, unlabelled=unlabelled)
        groups, rng = _fields(y, coordinates, cube.shape[:2]), own_random_state(self.random_state)

        def read(tile: int, rows: slice, columns: slice) -> Floats:
            spectra, has_data = zero_filled(cube[rows, columns])
            return np.where(has_data[:, :, None], spectra, np.nan)

        pixels = np.insert(coordinates, 0, 0, axis=1)
        patches = read_patches(read, pixels, [cube.shape[:2]], cube.shape[2], rng)
        learned = learn_from_surroundings(
            self.estimator, spatial, X, y, groups, patches, rng, means_are_optional=True
        )
        self.estimator_ = _fit(learned.estimator, learned.X, y[learned.rows], groups[learned.rows])
        self.walker_, self.n_added_ = learned.walker, len(learned.X) - len(X)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, cube: ArrayLike) -> Floats:
        """Probabilities of shape (height, width, n_classes), with NaN where there is no data."""
        check_is_fitted(self)
        cube, spatial = checked_cube(cube), getattr(self.estimator_, "spatial", None)
        probabilities = np.full((*cube.shape[:2], len(self.classes_)), np.nan)
        for square, features, has_data in _features_by_square(cube, spatial):
            probabilities[square][has_data] = self.estimator_.predict_proba(features)
        if self.walker_ is None:
            return probabilities
        return self.walker_.transform(probabilities, cube)

    def predict(self, cube: ArrayLike) -> NDArray[Any]:
        """The class of each pixel, as an array that is masked where there is no data."""
        probabilities = self.predict_proba(cube)
        classes = self.classes_[np.nan_to_num(probabilities).argmax(axis=2)]
        return np.ma.masked_array(classes, np.isnan(probabilities[:, :, 0]))


def read_patches(
    read: Callable[[int, slice, slice], Floats],
    pixels: Ints,
    shapes: Sequence[Sequence[int]],
    n_bands: int,
    rng: np.random.RandomState,
) -> list[LabelledPatch]:
    """Read the surroundings of the training samples, or of a random part if they are too large.

    ``pixels`` has each sample's tile, row and column. ``shapes`` has each tile's height and width,
    and ``read`` gives the spectra in some rows and columns of a tile.
    """

    def boxes(side: int) -> list[tuple[Ints, Ints, Ints]]:
        """The samples in each square of this side, and the corners of a box around them."""
        square = np.unique(pixels // [1, side, side], axis=0, return_inverse=True)[1].ravel()
        found = []
        for samples in np.split(
            np.argsort(square, kind="stable"), np.bincount(square).cumsum()[:-1]
        ):
            places, shape = pixels[samples, 1:], shapes[pixels[samples[0], 0]]
            start = np.maximum(places.min(axis=0) - _MARGIN, 0)
            found.append((samples, start, np.minimum(places.max(axis=0) + _MARGIN + 1, shape)))
        return found

    # Small squares suit scattered labels, and large ones suit labels whose margins overlap.
    chosen = min(map(boxes, (16, 64, 160)), key=lambda own: sum(np.prod(b - a) for _, a, b in own))
    patches, room = [], min(_MAX_PIXELS, _MAX_VALUES // n_bands)
    for box in rng.permutation(len(chosen)):
        samples, start, stop = chosen[box]
        (top, left), (bottom, right) = start.tolist(), stop.tolist()
        cube = read(int(pixels[samples[0], 0]), slice(top, bottom), slice(left, right))
        in_patch = np.ravel_multi_index(tuple((pixels[samples, 1:] - start).T), cube.shape[:2])
        patches.append(LabelledPatch(cube.astype(np.float32), samples, in_patch))
        if (room := room - cube.shape[0] * cube.shape[1]) <= 0:
            break
    return patches


def learn_from_surroundings(
    estimator: Any,
    spatial: LocalMeans | None,
    X: Floats,
    y: Any,
    groups: Ints,
    patches: Sequence[LabelledPatch],
    rng: np.random.RandomState,
    *,
    weights: Floats | None = None,
    means_are_optional: bool = False,
) -> Learned:
    """Choose the features, the smoothing and any self-training, as the module describes.

    ``X`` holds the samples' features under ``spatial``. Samples that share a value in ``groups``
    are held out together. ``weights`` says how many labelled pixels each stands for in the scores.
    The means can be optional only if the estimator has the parameter ``spatial``.
    """
    given = Learned(estimator, spatial, X, np.arange(len(X)))
    try:
        walker = RandomWalker()._fit_patches([patch.cube for patch in patches])
    except ValueError:  # The labelled pixels have no neighbours with data.
        return given
    search = _Search(y, groups, weights, patches, walker, rng)
    if not search.folds:
        return given

    options = [given]
    if means_are_optional and spatial is not None:
        pixelwise = clone(estimator).set_params(spatial=None)
        spectra = X[:, : X.shape[1] // spatial.n_blocks]
        options.append(given._replace(estimator=pixelwise, spatial=None, X=spectra))
    models = [[search.fit(option, train) for train, _ in search.folds] for option in options]
    trials = [search.trials(option, own) for option, own in zip(options, models, strict=True)]
    bests = [search.best(own[0], own[1:]) for own in trials]
    first, last = bests[0], bests[-1]
    chosen = -1 if last.losses.sum() < first.losses.sum() and last.accuracy >= first.accuracy else 0
    result, best = options[chosen], bests[chosen]

    if best.strength and search.n_added:
        training_rows = [train for train, _ in search.folds] + [given.rows]
        all_models = [*models[chosen], search.fit(result, given.rows)]
        *in_folds, grown = search.self_trained(result, all_models, training_rows, best.strength)
        grown_trials = search.trials(result, [search.fit(own, slice(None)) for own in in_folds])
        best_grown = min(grown_trials[1:], key=lambda trial: trial.losses.sum())
        if not search.is_clear(best_grown.losses - best.losses):
            result, best = grown, best_grown
    inverse_temperature = best.inverse_temperature
    if len(X) > _MAX_FOLD_SAMPLES:
        # The folds' models are much smaller than the final one, and need another correction than
        # it does. So keep the final model's own calibration, and correct only for the smoothing.
        inverse_temperature /= trials[chosen][0].inverse_temperature
    walker.set_params(strength=best.strength, inverse_temperature=inverse_temperature)
    accuracies = (trials[0][0].accuracy, best.accuracy)
    return result._replace(walker=walker if best.strength else None, accuracies=accuracies)


class _Trial(NamedTuple):
    """How one strength did on the held-out labels, at its best inverse temperature.

    ``losses`` has each label's log loss, and ``errors`` whether its class is wrong. Both are
    multiplied by the label's share of the total weight.
    """

    strength: float
    inverse_temperature: float
    losses: Floats
    errors: Floats

    @property
    def accuracy(self) -> float:
        return float(1 - self.errors.sum())

    @classmethod
    def of(cls, strength: float, scores: Floats, y: Ints, shares: Floats) -> "_Trial":
        # Smoothing the labels as Platt does keeps the temperature finite if every one is right.
        smoothing = 1 / (len(y) + 2)

        def losses(log_inverse_temperature: float) -> Floats:
            logs = log_softmax(np.exp(log_inverse_temperature) * scores, axis=1)
            of_truth = logs[np.arange(len(y)), y]
            return -shares * ((1 - smoothing) * of_truth + smoothing * logs.mean(axis=1))

        best = minimize_scalar(lambda value: losses(value).sum(), bounds=(-2, 2)).x
        errors = shares * (scores.argmax(axis=1) != y)
        return cls(strength, float(np.exp(best)), losses(best), errors)


class _Search:
    """The folds, and the patches with their graphs. The patches' features are too large to keep."""

    def __init__(
        self,
        y: Any,
        groups: Ints,
        weights: Floats | None,
        patches: Sequence[LabelledPatch],
        walker: RandomWalker,
        rng: np.random.RandomState,
    ) -> None:
        self._y, self._groups = np.unique(y, return_inverse=True)[1], linked(groups)
        self._weights = np.ones(len(y)) if weights is None else weights
        self.n_added = int(np.clip(_MAX_GROWN // len(y) - 1, 0, _N_ADDED))  # For each label.
        self._n_classes, self._patches, self._rng = self._y.max() + 1, patches, rng
        guides = (walker._guide(patch.cube) for patch in patches)
        self._laplacians = [laplacian(guide, np.isfinite(guide[:, :, 0])) for guide in guides]
        in_patches = np.concatenate([patch.samples for patch in patches])
        self.folds = [
            (_subsample(train, self._y, rng), test)
            for train, held_out in inner_folds(class_strata(self._y), self._groups, _N_FOLDS, rng)
            if len(test := np.intersect1d(held_out, in_patches))
        ]

    @property
    def _tested(self) -> Ints:
        return np.concatenate([test for _, test in self.folds])

    def fit(self, option: Learned, which: Any) -> Any:
        """The option's estimator, fitted on some of its rows."""
        samples = option.rows[which]
        with warnings.catch_warnings(action="ignore"):  # The final fit gives the warnings.
            return _fit(option.estimator, option.X[which], self._y[samples], self._groups[samples])

    def trials(self, option: Learned, models: list[Any]) -> list[_Trial]:
        """Score each strength on the held-out samples. There is a model for each fold."""
        scores = np.zeros((len(_STRENGTHS), len(self._y), self._n_classes))
        for patch, L in zip(self._patches, self._laplacians, strict=True):
            masks = [np.isin(patch.samples, test) for _, test in self.folds]
            needed = [(m, mask) for m, mask in zip(models, masks, strict=True) if mask.any()]
            unsmoothed = self._scores(patch, option.spatial, [model for model, _ in needed])[0]
            for (_, mask), own in zip(needed, unsmoothed, strict=True):
                for row, strength in enumerate(_STRENGTHS):
                    scores[row, patch.samples[mask]] = diffuse(L, own, strength)[patch.pixels[mask]]
        tested = self._tested
        shares = self._weights[tested] / self._weights[tested].sum()
        return [
            _Trial.of(strength, own[tested], self._y[tested], shares)
            for strength, own in zip(_STRENGTHS, scores, strict=True)
        ]

    def best(self, unsmoothed: _Trial, smoothed: list[_Trial]) -> _Trial:
        """The trial of least loss that loses no accuracy, if it beats no smoothing.

        Its loss must be lower, and either its loss or its errors clearly so.
        """
        no_worse = [trial for trial in smoothed if trial.accuracy >= unsmoothed.accuracy - 1e-9]
        best = min(no_worse, key=lambda trial: trial.losses.sum(), default=unsmoothed)
        gains = unsmoothed.losses - best.losses, unsmoothed.errors - best.errors
        return best if gains[0].sum() > 0 and any(map(self.is_clear, gains)) else unsmoothed

    def is_clear(self, gains: Floats) -> bool:
        """Whether the labels' gains sum to over their standard error. Each field is one draw."""
        by_group = np.bincount(linked(self._groups[self._tested]), gains - gains.mean())
        return bool(len(by_group) > 1 and gains.sum() > np.sqrt(np.sum(by_group**2)))

    def self_trained(
        self, option: Learned, models: list[Any], training_rows: list[Ints], strength: float
    ) -> Iterator[Learned]:
        """For each model, its training rows and the nearby pixels on which its map agrees."""
        found = []
        for patch, L in zip(self._patches, self._laplacians, strict=True):
            pixels, samples = _tied_pixels(patch, L, strength, self._rng)
            scores, features = self._scores(patch, option.spatial, models, pixels)
            classes = [diffuse(L, own, strength)[pixels].argmax(axis=1) for own in scores]
            found.append((features, samples, np.transpose(classes)))
        features, samples, mapped_classes = map(np.concatenate, zip(*found, strict=True))
        for rows, mapped in zip(training_rows, mapped_classes.T, strict=True):
            agrees = mapped == self._y[samples]
            picks = [np.flatnonzero(agrees & (samples == row))[: self.n_added] for row in rows]
            added = np.concatenate(picks)
            X = np.vstack([option.X[rows], features[added]])
            yield option._replace(X=X, rows=np.append(rows, samples[added]))

    def _scores(
        self, patch: LabelledPatch, spatial: LocalMeans | None, models: list[Any], pixels: Any = ()
    ) -> tuple[Any, Floats]:
        """The unsmoothed scores by [model, pixel, class], and the features of the given pixels."""
        height, width, n_bands = patch.cube.shape
        scores = np.zeros((len(models), height, width, self._n_classes), np.float32)
        kept = np.empty((len(pixels), n_bands * (1 if spatial is None else spatial.n_blocks)))
        position = np.full((height, width), -1)
        position.flat[np.asarray(pixels, np.intp)] = np.arange(len(pixels))
        for square, features, has_data in _features_by_square(patch.cube, spatial):
            places = position[square][has_data]
            kept[places[places >= 0]] = features[places >= 0]
            for model, own in zip(models, scores, strict=True):
                own[square][has_data] = log_probabilities(model.predict_proba(features))
        return scores.reshape(len(models), height * width, self._n_classes), kept


def _tied_pixels(
    patch: LabelledPatch, L: Any, strength: float, rng: np.random.RandomState
) -> tuple[Ints, Ints]:
    """Random pixels among those that each sample's label would spread to, and their samples."""
    impulses = np.zeros((L.shape[0], len(patch.samples)), np.float32)
    impulses[patch.pixels, np.arange(len(patch.samples))] = 1
    ties = diffuse(L, impulses, strength)
    ties[patch.pixels] = 0
    closest_sample = ties.argmax(axis=1)
    pixels = []
    for column, own in enumerate(ties.T):
        closest = np.argsort(-own, kind="stable")[:_REACH]
        closest = closest[(own[closest] > 0) & (closest_sample[closest] == column)]
        pixels.append(rng.permutation(closest)[:_N_CANDIDATES])
    return np.concatenate(pixels), np.repeat(patch.samples, list(map(len, pixels)))


def _features_by_square(
    cube: NDArray[Any], spatial: LocalMeans | None
) -> Iterator[tuple[tuple[slice, slice], Floats, Bools]]:
    """Each square of a cube, the features of its pixels that have data, and which those are."""
    dtype = np.promote_types(cube.dtype, np.float32)
    for square, outer in tiles(cube.shape[:2], 80, 0 if spatial is None else spatial.halo):
        spectra, has_data = zero_filled(cube[outer], dtype=dtype)
        inner = within(square, outer)
        pixels = np.argwhere(has_data[inner]) + np.array([part.start for part in inner])
        if len(pixels):
            yield square, features_at(spatial, spectra, has_data, pixels), has_data[inner]


def _subsample(rows: Ints, y: Ints, rng: np.random.RandomState) -> Ints:
    """At most about 1,000 of these rows, with the same fraction of every class."""
    sizes = np.ceil(np.bincount(y[rows]) * _MAX_FOLD_SAMPLES / len(rows)).astype(int)
    picks = [rng.permutation(rows[y[rows] == label])[:size] for label, size in enumerate(sizes)]
    return np.sort(np.concatenate(picks))


def _fit(estimator: Any, X: Floats, y: Any, groups: Ints) -> Any:
    takes_groups = has_fit_parameter(estimator, "groups")
    return clone(estimator).fit(X, y, **({"groups": groups} if takes_groups else {}))


def _fields(y: Any, coordinates: Ints, shape: tuple[int, ...]) -> Ints:
    """Number the connected areas of one class."""
    fields = np.zeros(len(y), np.intp)
    for label in np.unique(y):
        pixels, image = tuple(coordinates[y == label].T), np.zeros(shape, bool)
        image[pixels] = True
        fields[y == label] = ndimage.label(image)[0][pixels] + fields.max()
    return linked(fields)
