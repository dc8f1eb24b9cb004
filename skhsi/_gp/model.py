"""A fitted multitask Gaussian process: from spectra to predictions in trait units.

Every prediction takes the same three steps: the posterior on the Gaussian scale, conditioning on
any traits that are known for the row, and the predictive distribution back in trait units.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._gp import constants
from skhsi._gp.inputs import TrainingData
from skhsi._gp.network import Network
from skhsi._gp.observations import Observations
from skhsi._gp.posterior import Posterior, TrainingFit, conditioning_gain, leave_groups_out
from skhsi._gp.precomputed import PrecomputedPosterior
from skhsi._gp.predictive import PredictiveDistribution
from skhsi._gp.task_matrices import Factors
from skhsi._utils.linalg import correlated
from skhsi._utils.memory import Cache
from skhsi._utils.sampling import subsampled
from skhsi._utils.threads import for_blocks
from skhsi._utils.typing import Floats, Ints
from skhsi._views.precomputed import blocks, precision_for
from skhsi._views.views import Support

MOST_JOINT_CELLS = 10_000  # A joint covariance of this size takes 0.8 GB.
_VALUES_PER_BATCH = 2**19  # Variances are matrix products, which want more rows than means do.
_JOINT_CELLS_PER_BATCH = 256
_VALUES_TO_UNWARP_A_CELL = 64
_MOST_ROUNDING = 2e-3  # What single precision may cost, as a share of a standard deviation.


class Marginals(NamedTuple):
    """The posterior of each cell on the Gaussian scale, given the known cells of its row."""

    mean: Floats
    sd: Floats
    sd_ratio: Floats  # The standard deviation with the known cells, over that without them.


@dataclass(frozen=True)
class Model:
    """The result of a fit.

    In the methods, ``X`` has shape (b, n_columns). ``known`` has shape (b, M), and holds the traits
    that are already measured on those rows, with NaN elsewhere.

    Attributes
    ----------
    network : Network or None
        The prior mean, if it is not zero.
    support : Support
        The rows that new ones are compared with, and the views.
    kernels : list of Kernel
    factors : Factors or None
        Those of the task matrices, if they have any.
    posterior : Posterior
    predictive : PredictiveDistribution
    spectra : ndarray
        The training rows. A sparse model has only some of them.
    Y : ndarray of shape (n, M)
        The traits of the distinct training rows that have a value.
    fit : TrainingFit
        Of those rows.
    row_of_given : ndarray
        For each row that was given to the fit, its row in ``Y``, or −1. The estimator renumbers
        it from the rows of its ``TrainingData`` to those of its caller.
    replicates : ndarray of shape (n,)
        For each row of ``Y``, the sample that it is, or seems to be, a scan of.
    refit_predictions : ndarray of shape (2, 2, n, M) or None
        Only if a view learns from y: :meth:`predict_each_value` by refits without each row.
    is_exact : bool
    is_robust : bool
        Whether an incredible value in ``known`` is ignored.
    rank : int or None
    """

    network: Network | None
    support: Support
    kernels: list[Kernel]
    factors: Factors | None
    posterior: Posterior
    predictive: PredictiveDistribution
    spectra: Floats
    Y: Floats
    fit: TrainingFit
    row_of_given: Ints
    replicates: Ints
    refit_predictions: Floats | None
    is_exact: bool
    is_robust: bool
    rank: int | None
    _by_precision: Cache = field(default_factory=Cache, init=False, repr=False)

    # New samples --------------------------------------------------------------------------------

    def prior_mean(self, X: Floats) -> Floats | float:
        """On the Gaussian scale."""
        return 0.0 if self.network is None else self.network(X)

    def mean(self, X: Floats) -> Floats:
        """The prediction with no trait known. It needs no variances."""
        mean = self._precomputed_for(X).mean(X) + self.prior_mean(X)
        parts = blocks(len(mean), _VALUES_TO_UNWARP_A_CELL * mean.shape[1])
        return np.vstack(for_blocks(lambda rows: self.predictive.expectation(mean[rows]), parts))

    def moments(self, X: Floats, known: Floats) -> Floats:
        """The prediction and its standard deviation, of shape (2, b, M)."""

        def of_batch(rows: slice) -> tuple[Floats, Floats]:
            return self._in_trait_units(self._marginals(X[rows], known[rows]), known[rows])

        return np.concatenate(for_blocks(of_batch, self._batches(X)), axis=1)

    def interval(self, X: Floats, known: Floats, coverage: float) -> list[Floats]:
        """The lower and upper ends of the central interval."""
        mean, sd, _ = self._marginals(X, known)
        probabilities = (1 - coverage) / 2, (1 + coverage) / 2
        ends = (self.predictive.quantile(mean, sd, own) for own in probabilities)
        return [np.where(np.isnan(known), end, known) for end in ends]

    def covariance(self, X: Floats, known: Floats) -> tuple[Floats, Floats]:
        """The prediction and its covariance, of shape (b, M, b, M)."""
        marginals, covariance = self._joint(X, known, list(range(known.shape[1])))
        mean, std = self._in_trait_units(marginals, known)
        to_trait_units = std / marginals.sd
        covariance *= to_trait_units[:, :, None, None]
        covariance *= to_trait_units
        return mean, covariance

    def task_covariance(self, X: Floats, known: Floats, task: int) -> tuple[Floats, Floats]:
        """One task's Gaussian covariance, of shape (b, b), and each row's factor to trait units."""
        marginals, covariance = self._joint(X, known, [task])
        to_trait_units = self._in_trait_units(marginals, known)[1] / marginals.sd
        return covariance[:, 0, :, 0], to_trait_units[:, task]

    def draw(self, X: Floats, known: Floats, count: int, rng: np.random.RandomState) -> Floats:
        """Joint draws, of shape (count, b, M)."""
        marginals, covariance = self._joint(X, known, list(range(known.shape[1])))
        gaussian = correlated(covariance.reshape(known.size, -1), count, rng)
        draws = self.predictive.draw(marginals.mean, gaussian.reshape(-1, *known.shape), rng)
        return np.where(np.isnan(known), draws, known)

    def standardised_errors(self, data: TrainingData) -> Floats:
        """The errors on new samples, on the Gaussian scale, over the posterior's deviations."""
        mean, sd, _ = self._marginals(data.X, np.full_like(data.Y, np.nan))
        observations = Observations.of(data, self.predictive.warp)
        variance = sd**2 + observations.extra_noise(self.posterior.B[-1])
        return observations.standardised(mean, np.abs(variance))

    def predict_each_value(self, X: Floats, Y: Floats) -> Floats:
        """Predict the values of new samples, in an array of shape (2, 2, b, M).

        The first axis is without and with the row's other traits known. The second holds the
        prediction, and its deviation before calibration.
        """
        tables = np.empty((2, 2, *Y.shape))
        tables[0] = self.moments(X, np.full_like(Y, np.nan))
        for task, is_hidden in enumerate(np.eye(Y.shape[1], dtype=bool)):
            moments = self.moments(X, np.where(is_hidden, np.nan, Y))
            tables[1, ..., task] = moments[..., task]
        tables[:, 1] /= self.predictive.sd_factor
        return np.where(np.isnan(Y), np.nan, tables)

    # The training samples -----------------------------------------------------------------------

    def leave_one_out(self, others_known: bool) -> Floats:
        """The prediction and deviation of each value given to the fit, of shape (2, n_given, M)."""
        if self.refit_predictions is not None:
            tables = self.refit_predictions[int(others_known)].copy()
            tables[1] *= self.predictive.sd_factor
            return self.by_given_row(tables)
        mean, variance = self._left_out(others_known)
        sd_ratio = np.sqrt(variance / self._left_out(False)[1]) if others_known else np.ones(1)
        marginals = Marginals(mean, variance**0.5 / sd_ratio**self.predictive.shrinkage, sd_ratio)
        # A constant task has no cells in the posterior, and predicts itself.
        constant = np.where(self.predictive.warp.constant, self.Y, np.nan)
        return self.by_given_row(np.array(self._in_trait_units(marginals, constant)))

    def by_given_row(self, tables: Any) -> Floats:
        """Tables laid out like Y, for the rows given to the fit. NaN for those without a value."""
        return np.where(self.row_of_given[:, None] < 0, np.nan, tables[..., self.row_of_given, :])

    def log_marginal_likelihood(self) -> float:
        """Of the training values in their own units."""
        detected = self.fit.observations.censored == 0
        return self.fit.log_likelihood + self.predictive.warp.log_jacobian(self.Y, detected)

    def _left_out(self, others_known: bool) -> tuple[Floats, Floats]:
        """Each training cell's Gaussian mean and variance, without its sample's replicates."""
        has_replicates = self.replicates.max() + 1 < len(self.replicates)
        if self.is_exact and has_replicates:
            return leave_groups_out(self.posterior, self.fit, self.replicates, others_known)
        return self.fit.leave_one_out(others_known)

    # The three steps ----------------------------------------------------------------------------

    def _marginals(self, X: Floats, known: Floats) -> Marginals:
        """Rows whose deviation is too small for single precision are done again in double."""
        precomputed = self._precomputed_for(X)
        batches = for_blocks(
            lambda rows: self._conditioned(precomputed, X[rows], known[rows])[0], self._batches(X)
        )
        marginals = np.concatenate(batches, axis=1)
        too_rough = ((marginals[1] < precomputed.least_sd) & np.isnan(known)).any(axis=1)
        if too_rough.any():
            again = X[too_rough].astype(np.float64)
            marginals[:, too_rough] = self._marginals(again, known[too_rough])
        return Marginals(*marginals)

    def _conditioned(
        self, precomputed: PrecomputedPosterior, X: Floats, known: Floats
    ) -> tuple[Marginals, Floats, Floats]:
        """Condition each row on its known traits.

        Returns the marginals, the kernels with the support, and for each row the M × M matrix that
        turns its errors without the known traits into those with them.
        """
        mean, cross, diagonals = precomputed.at(X)
        mean, Z = mean.astype(np.float64) + self.prior_mean(X), self.predictive.warp.forward(known)
        if self.is_exact and not np.isnan(Z).all():
            # A row that repeats a training row shares its noise, which is one more kernel term.
            same = self._same_samples(X, known) * np.sqrt(self.fit.observations.noise_scale)
            cross = np.concatenate([cross, same[None]])
            mean += same @ self.posterior.alpha @ self.posterior.B[-1]
            Z[same.any(axis=1)] = np.nan  # The fit has seen these values already.
        covariances = precomputed.row_covariances(cross, diagonals)
        sd = np.sqrt(np.maximum(np.einsum("bii->bi", covariances), 1e-30))
        if self.is_robust:
            # A value like those that a fit leaves out must not drag the other traits along.
            Z[np.abs(Z - mean) > constants.INCREDIBLE_RESIDUAL * np.maximum(sd, 0.5)] = np.nan
        identity = np.broadcast_to(np.eye(Z.shape[1]), covariances.shape)
        if np.isnan(Z).all():
            return Marginals(mean, sd, np.ones_like(sd)), cross, identity

        gain = conditioning_gain(covariances, ~np.isnan(Z))
        mean += np.einsum("bst,bt->bs", gain, np.nan_to_num(Z - mean))
        remaining = identity - gain
        new_sd = np.sqrt(np.maximum(np.einsum("bst,bts->bs", remaining, covariances), 1e-30))
        widening = np.where(np.isnan(Z), (sd / new_sd) ** self.predictive.shrinkage, 1)
        marginals = Marginals(mean, new_sd * widening, new_sd / sd)
        return marginals, cross, remaining * widening[:, :, None]

    def _in_trait_units(self, marginals: Marginals, known: Floats) -> tuple[Floats, Floats]:
        """The prediction and its deviation. A known value comes back as it is, with no error."""
        mean = self.predictive.expectation(marginals.mean, marginals.sd_ratio)
        std = self.predictive.deviation(marginals.mean, marginals.sd, mean)
        return np.where(np.isnan(known), mean, known), np.where(np.isnan(known), std, 0)

    def _joint(self, X: Floats, known: Floats, tasks: list[int]) -> tuple[Marginals, Floats]:
        """All marginals, and the Gaussian covariance of k tasks, of shape (b, k, b, k)."""
        if len(X) * len(tasks) > MOST_JOINT_CELLS:
            raise ValueError(
                f"A joint covariance is limited to {MOST_JOINT_CELLS:,} cells; {len(X):,} samples "
                f"of {len(tasks)} trait(s) would take {8e-9 * (len(X) * len(tasks)) ** 2:.1f} GB. "
                "Pass fewer samples."
            )
        X, (b, M), k = X.astype(np.float64), known.shape, len(tasks)
        precomputed, batches = self._precomputed_for(X), []
        explained, weights = np.empty((b, k, len(self.posterior.cells))), np.empty((b, k, M))
        for rows in self._batches(X):
            marginals, cross, remaining = self._conditioned(precomputed, X[rows], known[rows])
            weights[rows] = remaining[:, tasks]
            explained[rows] = weights[rows] @ precomputed.posterior.explained(cross)
            batches.append(marginals)
        views = self.support.views
        features, covariance = views.transform(X), np.empty((b, k, b, k))
        for rows in gen_batches(b, max(_JOINT_CELLS_PER_BATCH // k, 1)):
            grams = views.grams(self.kernels, [F[rows] for F in features], features)
            covariance[rows] = self.posterior.prior_between(grams, weights, rows)
            covariance[rows] -= np.tensordot(explained[rows], explained, (2, 2))
        return Marginals(*np.concatenate(batches, axis=1)), covariance

    def _same_samples(self, X: Floats, known: Floats) -> Floats:
        """1 where a row repeats a training row in spectrum and traits, of shape (b, n).

        Such a row is that sample with gaps to fill, and not a second measurement of it.
        """

        def keys(X: Floats, Y: Floats) -> list[bytes]:
            return [row.tobytes() for row in np.hstack([X, np.nan_to_num(Y, nan=np.inf)])]

        training = {key: row for row, key in enumerate(keys(self.spectra, self.Y))}
        same = np.zeros((len(X), len(self.spectra)))
        for row, key in enumerate(keys(X, known)):
            if key in training and not np.isnan(known[row]).all():
                same[row, training[key]] = 1
        return same

    def _batches(self, X: Floats) -> Iterator[slice]:
        width = max(self.Y.shape[1] * len(self.posterior.cells), X.shape[1])
        return gen_batches(len(X), max(_VALUES_PER_BATCH // width, 64))

    # Precision ----------------------------------------------------------------------------------

    def _precomputed_for(self, X: Floats) -> PrecomputedPosterior:
        return self._by_precision.get_or(precision_for(X), self._precompute)

    def _precompute(self, dtype: Any) -> PrecomputedPosterior:
        """Use single precision only if its rounding, measured on training spectra, is slight."""
        parts = self.support, self.kernels, self.posterior, self.factors
        if dtype == np.float64:
            return PrecomputedPosterior(*parts, np.float64)
        double = self._by_precision.get_or(np.float64, self._precompute)
        if self.support.spectra is None:
            return double
        single = PrecomputedPosterior(*parts, np.float32)
        X = subsampled(self.support.spectra, 32)
        nothing = np.full((len(X), self.Y.shape[1]), np.nan)
        with np.errstate(all="ignore"):
            rough, true = (self._conditioned(own, X, nothing)[0] for own in (single, double))
        # The least deviation beside which the errors of the mean and of the variance are slight.
        for_mean = np.abs(rough.mean - true.mean) / _MOST_ROUNDING
        for_variance = np.sqrt(np.abs(rough.sd**2 - true.sd**2) / (2 * _MOST_ROUNDING))
        single.least_sd = np.maximum(for_mean, for_variance).max(axis=0)
        typical_sd = np.maximum(self.predictive.typical_sd, true.sd.min(axis=0))
        return single if (single.least_sd < typical_sd).all() else double
