"""The part of the model that is learned from y: a small neural network as the prior mean.

A kernel with a fixed metric stops gaining after some hundreds of samples. A network goes on
learning which directions matter, and one network for all traits lets related traits share that. On
the Gaussian scale the prior mean is P (β ∘ h(x)), and the posterior is conditioned on what it
leaves of z. P is near the identity unless traits are closely related (see ``coupling``). The task
matrices and the noise are learned without the network, and are not learned again.

h is the mean of a few perceptrons, each trained without one fold. So every row has a perceptron
that has not seen it. Those held-out rows choose the coefficients β, from 0 to 1, and scale the
intervals. A network that does not help gets no weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats

from skhsi._gp import constants
from skhsi._gp.inputs import TrainingData
from skhsi._utils.groups import Fold, likely_replicates, linked, outer_folds
from skhsi._utils.sampling import subsampled
from skhsi._utils.threads import for_blocks
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._views.precomputed import blocks, precision_for
from skhsi._views.steps import Chain

_ADAM_DECAYS = 0.9, 0.99  # Of the gradient's running mean, and of its running mean square.
_WARM_UP = 0.05  # The share of the steps over which the learning rate rises.
_ROWS_FOR_INPUTS = 3000


@dataclass(frozen=True)
class Network:
    """Perceptrons of one shape with SiLU units, one for each fold, and their coefficients.

    Attributes
    ----------
    inputs : list of Chain
        Fitted views. Their features side by side are the input.
    weights, biases : list of ndarray
        For each layer, of shapes (n_folds, n_in, n_out) and (n_folds, 1, n_out).
    limits : ndarray of shape (2, M)
        The outputs are clipped to these, so that a strange scan cannot give a wild one.
    coefficients : ndarray of shape (M,)
        β.
    coupling : ndarray of shape (M, M)
        P, from :func:`coupling`.
    """

    inputs: list[Chain]
    weights: list[Floats]
    biases: list[Floats]
    limits: Floats
    coefficients: Floats
    coupling: Floats

    @property
    def is_learned(self) -> Bools:
        """Which tasks had enough values to get an output."""
        return self.limits[0] < self.limits[1]

    def __call__(self, X: Floats) -> Floats:
        """The prior mean of these rows, of shape (n, M)."""
        dtype = precision_for(X)

        def mean(rows: slice) -> Floats:
            features = _input_features(self.inputs, np.asarray(X[rows], dtype))
            return self.outputs(features).mean(axis=0)

        width = max(X.shape[1], self.biases[0].size)
        h = np.vstack(for_blocks(mean, blocks(len(X), width)))
        return (self.coefficients * h) @ self.coupling.T

    def outputs(self, features: Floats) -> Floats:
        """Each perceptron's outputs, of shape (n_folds, n, M)."""
        return np.clip(_forward(self.weights, self.biases, features)[-1], *self.limits)


@dataclass(frozen=True)
class Candidate:
    """A cross-fitted network, before its coefficients β are chosen.

    Attributes
    ----------
    network : Network
    fold_of_row : ndarray of shape (n,)
    units : ndarray of shape (n,)
        Numbers the sets of rows that the folds keep together.
    outputs : ndarray of shape (n_folds, n, M)
        Each perceptron's outputs on all training rows.
    keeps_groups : bool
        Whether no group of the caller's lies in two folds.
    """

    network: Network
    fold_of_row: Ints
    units: Ints
    outputs: Floats
    keeps_groups: bool

    def take(self, rows: Any) -> "Candidate":
        """The same for some of the training rows."""
        by_row = self.fold_of_row[rows], self.units[rows], self.outputs[:, rows]
        return Candidate(self.network, *by_row, self.keeps_groups)

    def design(self, fold: int, Z: Floats, rows: Any = slice(None)) -> Floats:
        """The array T with T @ [1, β] = Z − P (β ∘ h), for one fold's perceptron h.

        It has shape (n_rows, M, 1 + M), and is zero at the gaps. A posterior is linear in its
        table, so conditioning on these columns gives the held-out residuals for every β at once.
        """
        by_coefficient = -self.outputs[fold, rows, None, :] * self.network.coupling
        columns = np.concatenate([Z[rows, :, None], by_coefficient], axis=2)
        return np.where(np.isnan(Z[rows, :, None]), 0, columns)

    def with_coefficients(self, residuals: Floats, counted: Bools) -> Network:
        """The network with the coefficients that the held-out folds support.

        ``residuals`` are standardised, and laid out like :meth:`design`. Only the ``counted`` cells
        have a say. Each coefficient is its posterior mean under a uniform prior from 0 to 1, so
        that a few groups cannot hand all the weight to either side.
        """
        is_learned, units = self.network.is_learned, self.units[np.nonzero(counted)[0]]
        at_zero, slopes = residuals[counted, 0], residuals[counted, 1:][:, is_learned]
        # Reweighted least squares for the Huber loss.
        estimate = np.zeros(slopes.shape[1])
        for _ in range(2):
            size = np.abs(at_zero + slopes @ estimate) / constants.PLAUSIBLE_RESIDUAL
            weighted = slopes / np.maximum(size, 1)[:, None]
            inverse_information = np.linalg.pinv(weighted.T @ slopes)
            estimate = -inverse_information @ (weighted.T @ at_zero)
        # The sandwich estimate of the standard errors, since the rows of a unit err together.
        influence = (weighted * (at_zero + slopes @ estimate)[:, None]) @ inverse_information
        error = np.array([np.linalg.norm(np.bincount(units, own)) for own in influence.T]) + 1e-3
        mean = stats.truncnorm.mean(-estimate / error, (1 - estimate) / error, estimate, error)

        odds_factor, coefficients = constants.ENSEMBLE_ODDS_FACTOR, np.zeros(len(is_learned))
        coefficients[is_learned] = odds_factor * mean / (odds_factor * mean + 1 - mean)
        if coefficients.max() < constants.LEAST_COEFFICIENT:
            coefficients[:] = 0
        return replace(self.network, coefficients=coefficients)


def coupling(between_traits: Floats, is_learned: Bools) -> Floats:
    """The matrix P that makes the network's outputs obey the relations between the traits.

    With S the traits' prior covariance, the outputs count as measurements of the traits with the
    noise ε diag S. So over the learned tasks L,

        P = (1 + ε) S[:, L] (S[L, L] + ε diag S[L, L])⁻¹.

    For unrelated traits this is the identity. Fractions that add up to one keep doing so, which
    ``y_known`` relies on. A trait without an output follows those that it is related to.
    """
    epsilon = constants.NETWORK_NOISE
    among_learned = between_traits[np.ix_(is_learned, is_learned)]
    noisy = among_learned + epsilon * np.diag(among_learned.diagonal())
    P = np.zeros_like(between_traits)
    P[:, is_learned] = (1 + epsilon) * np.linalg.solve(noisy, between_traits[is_learned]).T
    return P


def n_folds(n_rows: int) -> int:
    """How many perceptrons a table of so many rows gets."""
    is_small = n_rows <= constants.MOST_ROWS_FOR_MANY_FOLDS
    return constants.MANY_FOLDS if is_small else constants.FEW_FOLDS


def train_network(
    inputs: Sequence[Chain],
    data: TrainingData,
    Z: Floats,
    cell_weights: Floats,
    samples: Ints,
    between_traits: Floats,
    report: Callable[[str], None],
) -> Candidate | None:
    """Train the perceptrons on the traits Z, or return None if the samples are too few.

    ``cell_weights`` weigh the loss. They count up to 1, so that a few precise values cannot rule a
    batch. ``samples`` numbers the declared sample behind each row. ``between_traits`` is the S of
    :func:`coupling`. Strange scans are not trained on. The generator is fixed, so that a fit
    repeats without a seed.
    """
    targets = np.where(data.regular[:, None], Z, np.nan)
    targets[:, (~np.isnan(targets)).sum(axis=0) < constants.LEAST_VALUES_FOR_NETWORK] = np.nan
    has_value: Any = ~np.isnan(targets).all(axis=1)
    if not inputs or len(np.unique(samples[has_value])) < constants.LEAST_SAMPLES_FOR_NETWORK:
        return None

    shaping = subsampled(np.flatnonzero(data.regular), _ROWS_FOR_INPUTS)
    fitted = [Chain(view.steps).fit(data.X[shaping]) for view in inputs]
    batches = (data.X[rows] for rows in blocks(len(data), data.X.shape[1]))
    features: Any = np.vstack([_input_features(fitted, X) for X in batches], dtype=np.float32)

    rng, measured = np.random.RandomState(0), ~np.isnan(targets)
    replicates = linked(samples, likely_replicates(features, data.Y))
    units = replicates if data.groups is None else linked(data.groups, replicates)
    folds = outer_folds(measured, units, n_folds(len(data)), rng)
    keeps_groups = all(3 * has_value[fold.test].sum() <= has_value.sum() for fold in folds)
    if not keeps_groups:  # Without one of a few large groups, a perceptron would learn too little.
        units = replicates
        folds = outer_folds(measured, units, n_folds(len(data)), rng)

    layers, biases = _train(features, targets, np.minimum(cell_weights, 1), folds, rng, report)
    # The limits lie one range beyond the values. Those of a task that is not learned are zero.
    low, high = np.nan_to_num([np.fmin.reduce(targets), np.fmax.reduce(targets)])
    limits = np.array([2 * low - high, 2 * high - low])
    P = coupling(between_traits, is_learned=low < high)
    network = Network(fitted, layers, biases, limits, np.zeros(Z.shape[1]), P)
    outputs = [network.outputs(features[rows]) for rows in blocks(len(data), biases[0].size)]
    fold_of_row = np.empty(len(data), dtype=np.intp)
    for number, fold in enumerate(folds):
        fold_of_row[fold.test] = number
    return Candidate(network, fold_of_row, units, np.concatenate(outputs, axis=1), keeps_groups)


def _input_features(inputs: Sequence[Chain], X: Floats) -> Floats:
    shared: dict[Any, Floats] = {}
    return np.hstack([view.transform_sharing(X, shared) for view in inputs], dtype=X.dtype)


def _forward(
    weights: Sequence[Floats], biases: Sequence[Floats], x: Floats, slopes: list | None = None
) -> list[Floats]:
    """The input and every layer's output. The SiLU's derivatives are appended to ``slopes``."""
    layers = [x]
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        a = layers[-1] @ W
        a += b
        sigmoid = np.tanh(a / 2)
        sigmoid += 1
        sigmoid /= 2
        a *= sigmoid
        layers.append(a)
        if slopes is not None:
            slopes.append(sigmoid + a * (1 - sigmoid))
    return [*layers, layers[-1] @ weights[-1] + biases[-1]]


def gradients(
    weights: Sequence[Floats], biases: Sequence[Floats], x: Floats, z: Floats, cell_weights: Floats
) -> list[Floats]:
    """The gradient of the weighted Huber loss over the cells of ``z`` that are not NaN.

    The result holds the gradients by each layer's weights, and then by each layer's biases.
    """
    slopes: list[Floats] = []
    layers = _forward(weights, biases, x, slopes)
    error = np.clip(np.nan_to_num(layers[-1] - z), -constants.HUBER_WIDTH, constants.HUBER_WIDTH)
    error *= cell_weights
    by_weights: list[Floats] = []
    by_biases: list[Floats] = []
    for layer in reversed(range(len(weights))):
        by_weights.insert(0, layers[layer].mT @ error)
        by_biases.insert(0, error.sum(axis=1, keepdims=True))
        if layer:
            error = error @ weights[layer].mT
            error *= slopes[layer - 1]
    return by_weights + by_biases


def _train(
    features: Floats,
    Z: Floats,
    cell_weights: Floats,
    folds: Sequence[Fold],
    rng: np.random.RandomState,
    report: Callable[[str], None],
) -> tuple[list[Floats], list[Floats]]:
    """Train all folds' perceptrons side by side, by Adam with decoupled weight decay.

    A group lasso on each input's weights switches off the inputs that hold only noise. The learning
    rate rises, and then falls to zero (Loshchilov and Hutter 2019; Yuan and Lin 2006).
    """
    Z = np.asarray(Z, features.dtype)
    training = [train[~np.isnan(Z[train]).all(axis=1)] for train, _ in folds]
    size = float(np.mean([len(rows) for rows in training])) / 1000
    n_steps = int(constants.NETWORK_STEPS * max(size, 0.5) ** constants.STEP_POWER)
    decay, lasso = constants.WEIGHT_DECAY / size, constants.GROUP_LASSO / size

    widths = [features.shape[1], *constants.HIDDEN_UNITS, Z.shape[1]]
    shapes = [(len(folds), n_in, n_out) for n_in, n_out in pairwise(widths)]
    weights = [(rng.standard_normal(own) / own[1] ** 0.5).astype(Z.dtype) for own in shapes]
    biases = [np.zeros((len(folds), 1, n_out), Z.dtype) for n_out in widths[1:]]
    parameters = weights + biases
    means, squares = ([np.zeros_like(own) for own in parameters] for _ in range(2))
    mean_decay, square_decay = _ADAM_DECAYS

    for step in range(1, n_steps + 1):
        if step % 500 == 1:
            report(f"Training the network, step {step:,} of {n_steps:,}")
        progress = step / n_steps
        rate = constants.LEARNING_RATE * min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        batch = np.array(
            [own[rng.randint(len(own), size=constants.BATCH_ROWS)] for own in training]
        )
        found = gradients(weights, biases, features[batch], Z[batch], cell_weights[batch])
        for value, gradient, mean, square in zip(parameters, found, means, squares, strict=True):
            mean *= mean_decay
            mean += (1 - mean_decay) * gradient
            square *= square_decay
            square += (1 - square_decay) * gradient**2
            value *= 1 - rate * decay
            value -= rate * (1 - square_decay**step) ** 0.5 * mean / (np.sqrt(square) + 1e-8)
        norms = np.linalg.norm(weights[0], axis=2, keepdims=True)
        weights[0] *= np.maximum(1 - rate * lasso / (norms + 1e-12), 0)
    # Model files store the weights in half precision. Rounding them here, before the network is
    # used, makes a loaded model give the answers of the fitted one.
    return [W.astype(np.float16).astype(Z.dtype) for W in weights], biases
