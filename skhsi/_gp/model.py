"""A fitted multitask Gaussian process: from spectra to predictions in trait units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import gen_batches

from skhsi._gp.errors import Errors
from skhsi._gp.folded import FoldedPosterior
from skhsi._gp.plan import batch_rows
from skhsi._gp.posterior import Posterior, TrainingFit, conditioning_gain, leave_groups_out
from skhsi._gp.selection import most_informative
from skhsi._utils.linalg import correlated
from skhsi._utils.memory import Cache
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Floats, Ints
from skhsi._views.precomputed import blocks, precision_for
from skhsi._views.views import Support, Views

_BATCH_VALUES = 2**19  # Variances are matrix products, which want more rows than means do.
_JOINT_ROWS = 256
_NODE_VALUES = 64  # Held for each cell while it is unwarped.
_ROUNDING = 2e-3  # Of a deviation: the most that single precision may cost.
_INCREDIBLE = 10.0  # Standard deviations.
MOST_JOINT_CELLS = 10_000  # A joint covariance of this size takes 0.8 GB.


class Marginals(NamedTuple):
    """The posterior of each cell on the Gaussian scale, given the known cells of its row."""

    mean: Floats
    sd: Floats
    narrowing: Floats  # The share of the standard deviation that the known cells left.


@dataclass(frozen=True)
class Model:
    """The parts of a fit.

    In the methods, ``X`` has shape (b, n_bands), and ``known`` has shape (b, M) and holds the
    traits already measured on those rows, NaN elsewhere.
    """

    X: Floats  # The training spectra, or for a sparse model a sample of them.
    Y: Floats  # The distinct training rows that have a value.
    origin: Ints  # For each row given to fit, its row in Y, or −1.
    samples: Ints  # For each row of Y, the sample that it is, or seems to be, a scan of.
    exact: bool
    support: Support
    kernels: list[Kernel]
    posterior: Posterior
    fit: TrainingFit
    errors: Errors
    # If a view learns from y: what refits without each row of Y predict, by [others known, mean or
    # uncalibrated deviation, row, task].
    held_out: Floats | None = None
    rank: int | None = None
    robust: bool = True  # Whether an incredible known value is ignored.
    _folded: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def views(self) -> Views:
        return self.support.views

    def mean(self, X: Floats) -> Floats:
        """The prediction with nothing known. It needs no variances."""
        mean = self._folded_for(X).mean(X)
        for rows in blocks(len(mean), _NODE_VALUES * mean.shape[1]):
            mean[rows] = self.errors.expectation(mean[rows])
        return mean

    def moments(self, X: Floats, known: Floats) -> tuple[Floats, Floats]:
        """The prediction and its standard deviation."""
        parts = [
            self._in_trait_units(self._marginals(X[rows], known[rows]), known[rows])
            for rows in self._batches(X)
        ]
        means, deviations = zip(*parts, strict=True)
        return np.vstack(means), np.vstack(deviations)

    def interval(self, X: Floats, known: Floats, coverage: float) -> list[Floats]:
        """The lower and upper ends of the central interval."""
        mean, sd, _ = self._marginals(X, known)
        ends = (self.errors.quantile(mean, sd, (1 + side * coverage) / 2) for side in (-1, 1))
        return [np.where(np.isnan(known), end, known) for end in ends]

    def covariance(self, X: Floats, known: Floats) -> tuple[Floats, Floats]:
        """The prediction and its covariance, of shape (b, M, b, M)."""
        marginals, covariance = self._joint(X, known, list(range(known.shape[1])))
        mean, std = self._in_trait_units(marginals, known)
        slope = std / marginals.sd
        covariance *= slope[:, :, None, None]
        covariance *= slope
        return mean, covariance

    def draw(self, X: Floats, known: Floats, count: int, rng: np.random.RandomState) -> Floats:
        """Joint draws, of shape (count, b, M)."""
        marginals, covariance = self._joint(X, known, list(range(known.shape[1])))
        gaussian = correlated(covariance.reshape(known.size, -1), count, rng)
        draws = self.errors.draw(marginals.mean, gaussian.reshape(-1, *known.shape), rng)
        return np.where(np.isnan(known), draws, known)

    def suggest(self, X: Floats, known: Floats, task: int, count: int) -> Ints:
        """The rows on which to measure a task next."""
        marginals, covariance = self._joint(X, known, [task])
        slope = self._in_trait_units(marginals, known)[1] / marginals.sd
        return most_informative(covariance[:, 0, :, 0], slope[:, task] ** 2, count)

    def leave_one_out(self, others_known: bool) -> Floats:
        """The prediction and deviation of each value given to fit, of shape (2, n, M)."""
        if self.held_out is None:
            without: Callable[[bool], tuple[Floats, Floats]] = self.fit.leave_one_out
            if self.exact and self.samples.max() + 1 < len(self.samples):
                without = partial(leave_groups_out, self.posterior, self.fit, self.samples)
            mean, variance = without(others_known)
            narrowing = np.sqrt(variance / without(False)[1]) if others_known else np.ones(1)
            # A constant task has no cells in the posterior, and predicts itself.
            constant = np.where(self.errors.warp.constant, self.Y, np.nan)
            marginals = Marginals(mean, variance**0.5 / narrowing**self.errors.doubt, narrowing)
            tables = np.array(self._in_trait_units(marginals, constant))
        else:
            tables = self.held_out[int(others_known)].copy()
            tables[1] *= self.errors.widening
        return self.by_given_row(tables)

    def by_given_row(self, tables: Any) -> Floats:
        """Tables laid out like Y, for the rows given to fit. NaN for those that had no part."""
        return np.where(self.origin[:, None] < 0, np.nan, tables[..., self.origin, :])

    def without_each_value(self, X: Floats, Y: Floats) -> Floats:
        """``held_out`` for new rows: each value of Y, without and with the rest of its row."""
        tables = np.empty((2, 2, *Y.shape))
        tables[0] = self.moments(X, np.full_like(Y, np.nan))
        for task, own in enumerate(np.eye(Y.shape[1], dtype=bool)):
            tables[1, ..., task] = np.array(self.moments(X, np.where(own, np.nan, Y)))[..., task]
        tables[:, 1] /= self.errors.widening
        return np.where(np.isnan(Y), np.nan, tables)

    def standardised_errors(self, X: Floats, Y: Floats) -> Floats:
        """The errors on new samples, on the Gaussian scale, over the posterior's deviations."""
        mean, sd, _ = self._marginals(X, np.full_like(Y, np.nan))
        return (self.errors.warp.forward(Y) - mean) / sd

    def task_correlations(self) -> Floats:
        """Between the tasks' noise-free values over the training spectra, given the data."""
        if self.Y.shape[1] == 1:
            return np.ones((1, 1))
        X, means, covariances = subsampled(self.X, 200), [], []
        for rows in gen_batches(
            len(X), batch_rows(len(self.posterior.alpha), self.Y.shape[1], len(self.kernels))
        ):
            features = self.views.transform(X[rows])
            cross = list(self.views.grams(self.kernels, features, self.support.features))
            own = zip(self.kernels, self.views.per_term(features), strict=True)
            covariances.append(self.posterior.row_covariances(cross, [k.diag(F) for k, F in own]))
            means.append(self.posterior.mean(cross))
        mean = np.vstack(means)
        mean -= mean.mean(axis=0)
        uncertain = np.vstack(covariances).mean(axis=0) - self.posterior.B[-1]
        signal = mean.T @ mean / len(mean) + uncertain
        sd = np.sqrt(np.maximum(np.diag(signal), 1e-12))
        correlations = np.clip(signal / np.outer(sd, sd), -1, 1)
        np.fill_diagonal(correlations, 1)
        return correlations

    def log_marginal_likelihood(self) -> float:
        """Of the training values in their own units."""
        return self.fit.log_likelihood + self.errors.warp.log_jacobian(self.Y)

    def _folded_for(self, X: Floats) -> FoldedPosterior:
        return self._folded.get_or(precision_for(X), self._fold)

    def _fold(self, dtype: Any) -> FoldedPosterior:
        """In single precision only if its rounding, measured on training spectra, is slight."""
        if dtype == np.float64:
            return FoldedPosterior(self.support, self.kernels, self.posterior, dtype)
        exact = self._folded.get_or(np.float64, self._fold)
        if self.support.spectra is None:
            return exact
        folded = FoldedPosterior(self.support, self.kernels, self.posterior, dtype)
        X = subsampled(self.support.spectra, 32)
        nothing = np.full((len(X), self.Y.shape[1]), np.nan)
        with np.errstate(all="ignore"):
            rough, true = (self._condition(own, X, nothing)[0] for own in (folded, exact))
        by_mean = np.abs(rough.mean - true.mean) / _ROUNDING
        by_variance = np.sqrt(np.abs(rough.sd**2 - true.sd**2) / (2 * _ROUNDING))
        folded.least_sd = np.maximum(by_mean, by_variance).max(axis=0)
        usual = np.maximum(self.errors.usual_sd, true.sd.min(axis=0))
        return folded if (folded.least_sd < usual).all() else exact

    def _marginals(self, X: Floats, known: Floats) -> Marginals:
        folded = self._folded_for(X)
        parts = [self._condition(folded, X[rows], known[rows])[0] for rows in self._batches(X)]
        found = np.concatenate(parts, axis=1)
        rough = ((found[1] < folded.least_sd) & np.isnan(known)).any(axis=1)
        if rough.any():
            found[:, rough] = self._marginals(X[rough].astype(np.float64), known[rough])
        return Marginals(*found)

    def _batches(self, X: Floats) -> Iterator[slice]:
        width = max(self.Y.shape[1] * len(self.posterior.cells), X.shape[1])
        return gen_batches(len(X), max(_BATCH_VALUES // width, 64))

    def _in_trait_units(self, marginals: Marginals, known: Floats) -> tuple[Floats, Floats]:
        mean = self.errors.expectation(marginals.mean, marginals.narrowing)
        std = self.errors.deviation(marginals.mean, marginals.sd, mean)
        return np.where(np.isnan(known), mean, known), np.where(np.isnan(known), std, 0)

    def _joint(self, X: Floats, known: Floats, tasks: list[int]) -> tuple[Marginals, Floats]:
        """All marginals, and the Gaussian-scale covariance of k tasks, of shape (b, k, b, k)."""
        if len(X) * len(tasks) > MOST_JOINT_CELLS:
            raise ValueError(
                f"A joint covariance is limited to {MOST_JOINT_CELLS:,} cells; {len(X):,} samples "
                f"of {len(tasks)} trait(s) would take {8e-9 * (len(X) * len(tasks)) ** 2:.1f} GB. "
                "Pass fewer samples."
            )
        X, (b, M), k = X.astype(np.float64), known.shape, len(tasks)
        folded, parts = self._folded_for(X), []
        V, mixes = np.empty((b, k, len(self.posterior.cells))), np.empty((b, k, M))
        for rows in self._batches(X):
            marginals, cross, mix = self._condition(folded, X[rows], known[rows])
            mixes[rows] = mix[:, tasks]
            V[rows] = mixes[rows] @ folded.posterior.explained(cross)
            parts.append(marginals)
        features, covariance = self.views.transform(X), np.empty((b, k, b, k))
        for rows in gen_batches(b, max(_JOINT_ROWS // k, 1)):
            grams = self.views.grams(self.kernels, [F[rows] for F in features], features)
            covariance[rows] = self.posterior.prior_between(grams, mixes, rows)
            covariance[rows] -= np.tensordot(V[rows], V, (2, 2))
        return Marginals(*map(np.vstack, zip(*parts, strict=True))), covariance

    def _condition(
        self, folded: FoldedPosterior, X: Floats, known: Floats
    ) -> tuple[Marginals, Floats, Floats]:
        """The marginals, the cross kernels, and the map I − G from prior to remaining errors."""
        mean, cross, diagonals = folded.at(X)
        mean, Z = mean.astype(np.float64), self.errors.warp.forward(known)
        if self.exact and not np.isnan(Z).all():
            same = self._same_samples(X, known)
            cross = np.concatenate([cross, same[None]])
            mean += same @ self.posterior.alpha @ self.posterior.B[-1]
            Z[same.any(axis=1)] = np.nan  # The fit has seen these values already.
        before = folded.row_covariances(cross, diagonals)
        sd = np.sqrt(np.maximum(np.einsum("bii->bi", before), 1e-30))
        # A value like those that a fit leaves out must not drag the other traits along.
        if self.robust:
            Z[np.abs(Z - mean) > np.maximum(_INCREDIBLE * sd, _INCREDIBLE / 2)] = np.nan
        mix = np.broadcast_to(np.eye(Z.shape[1]), before.shape)
        if np.isnan(Z).all():
            return Marginals(mean, sd, np.ones_like(sd)), cross, mix
        gain = conditioning_gain(before, ~np.isnan(Z))
        mean += np.einsum("bst,bt->bs", gain, np.nan_to_num(Z - mean))
        mix = mix - gain
        left = np.sqrt(np.maximum(np.einsum("bst,bts->bs", mix, before), 1e-30))
        widening = np.where(np.isnan(Z), (sd / left) ** self.errors.doubt, 1)
        return Marginals(mean, left * widening, left / sd), cross, mix * widening[:, :, None]

    def _same_samples(self, X: Floats, known: Floats) -> Floats:
        """1 where a row repeats a training row in spectrum and traits, of shape (b, n).

        Such a row is that sample with gaps to fill, and not a second measurement of it.
        """

        def keys(X: Floats, Y: Floats) -> list[bytes]:
            return [row.tobytes() for row in np.hstack([X, np.nan_to_num(Y, nan=np.inf)])]

        training = {key: row for row, key in enumerate(keys(self.X, self.Y))}
        same = np.zeros((len(X), len(self.X)))
        for row, key in enumerate(keys(X, known)):
            if key in training and not np.isnan(known[row]).all():
                same[row, training[key]] = 1
        return same
