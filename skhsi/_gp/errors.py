"""The distribution of a prediction's error, calibrated on leave-one-out residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from skhsi._gp.posterior import TrainingFit
from skhsi._gp.warp import Warp
from skhsi._utils.typing import Bools, Floats, Ints

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(13)
_WEIGHTS /= _WEIGHTS.sum()
# A bound puts a kink into the integrand, which takes many evenly spaced nodes.
_EVEN_NODES = np.linspace(-4.8, 4.8, 49)
_EVEN_WEIGHTS = stats.norm.pdf(_EVEN_NODES) / stats.norm.pdf(_EVEN_NODES).sum()
_TAIL_DOF = 7.0  # Laboratory values have heavy tails, however many of them there are.
_PRIOR_RESIDUALS = 10.0  # The posterior's own variance counts for as much as this many.


class Residuals(NamedTuple):
    """Standardised residuals of shape (n, M), each with its row's group held out."""

    table: Floats
    groups: Ints


@dataclass(frozen=True)
class Errors:
    """On the Gaussian scale, a measurement is mean + scale · sd · Student's t.

    Attributes
    ----------
    warp : Warp
    scale, dof : ndarray of shape (M,)
    usual_sd : ndarray of shape (M,)
        The posterior's typical standard deviation for a new sample.
    bounds : ndarray of shape (2, M)
        The least and the most that a trait can be. Predictions, intervals and draws are clipped.
    doubt : ndarray of shape (M,)
        The share, on a log scale, that is not believed of what known traits take off a deviation.
        The traits' relations were fitted to the same few samples.
    bounded_deviation : bool
        Whether a deviation is that of the clipped measurement. In files of format 2 it is not.
    """

    warp: Warp
    scale: Floats
    dof: Floats
    usual_sd: Floats
    bounds: Floats
    doubt: Floats
    bounded_deviation: bool = True

    @classmethod
    def fit(
        cls,
        fit: TrainingFit,
        warp: Warp,
        regular: Bools,
        residuals: Sequence[Residuals],
        refitted: Residuals | None = None,
    ) -> "Errors":
        """Errors calibrated on tables of standardised residuals; with none, the posterior's own.

        Each table comes from another way of holding samples out. A task follows the one that
        gives it the widest errors. ``refitted`` is such a table for a model whose views have seen
        the labels: the posterior's own variance then counts only as a lower limit.
        """
        mean, variance = fit.leave_one_out(others_known=False)
        counts = (~np.isnan(mean)).sum(axis=0)
        usual = np.sqrt(variance[regular])
        usual_sd = np.nansum(usual, axis=0) / np.maximum((~np.isnan(usual)).sum(axis=0), 1)
        scale, dof = np.ones(len(counts)), np.full(len(counts), np.inf)
        if residuals:
            for task in range(len(counts)):
                scale[task], dof[task] = max(_calibrate(r, task) for r in residuals)
        if refitted is not None:
            for task in range(len(counts)):
                own = _calibrate(refitted, task, prior_weight=1.0)
                scale[task], dof[task] = max(own, (scale[task], dof[task]))
        doubt = np.minimum(2 / np.sqrt(counts + 2), 0.5) if residuals else np.zeros(len(counts))
        unbounded = np.outer([-np.inf, np.inf], np.ones(len(counts)))
        return cls(warp, scale, dof, usual_sd, unbounded, doubt)

    def widened_for(self, residuals: Residuals) -> "Errors":
        """The errors, widened where these residuals are larger. Predictions stay as they are."""
        own = [_calibrate(residuals, task) for task in range(len(self.scale))]
        scale, dof = np.transpose(own)
        # The degrees of freedom stay too, as they shape the smearing of a prediction.
        scale = np.maximum(self.scale, scale * stats.t.ppf(0.95, dof) / stats.t.ppf(0.95, self.dof))
        return replace(self, scale=scale, usual_sd=self.usual_sd * self.scale / scale)

    @property
    def widening(self) -> Floats:
        """The standard deviation of scale · t, of shape (M,)."""
        return self.scale / np.sqrt(1 - 2 / self.dof)

    def expectation(self, mean: Floats, narrowing: Floats | float = 1.0) -> Floats:
        """The prediction in trait units.

        Unwarping a mean needs a spread. The usual one stands in for each row's own (Duan's
        smearing), which spares a map the cost of the variances. ``narrowing`` is the factor by
        which known traits have reduced it.
        """
        if not self.warp.skew.any():
            return self._bounded(self.warp.backward(mean))
        outcomes, centre = self._outcomes(mean, self.usual_sd * narrowing), self.warp.centre
        outcomes -= centre
        return self._bounded(centre + _averaged(outcomes))

    def deviation(self, mean: Floats, sd: Floats, prediction: Floats) -> Floats:
        """The root mean square distance of a measurement from the prediction, in trait units.

        For a trait with a bound, it is the standard deviation of the clipped measurement.
        """
        errors = self._outcomes(mean, sd)
        errors -= np.asfortranarray(prediction)
        deviation = np.sqrt(_averaged(np.square(errors, out=errors)))
        has_bound = np.isfinite(self.bounds).any(axis=0)
        if self.bounded_deviation and has_bound.any():
            outcomes = self._bounded(self._outcomes(mean, sd, _EVEN_NODES))
            outcomes -= _averaged(outcomes, _EVEN_WEIGHTS)
            variance = _averaged(np.square(outcomes, out=outcomes), _EVEN_WEIGHTS)
            deviation[:, has_bound] = np.sqrt(variance[:, has_bound])
        return deviation

    def quantile(self, mean: Floats, sd: Floats, probability: float) -> Floats:
        """A quantile of a measurement, in trait units."""
        t = stats.t.ppf(probability, self.dof)
        return self._bounded(self.warp.backward(mean + sd * self.scale * t))

    def draw(self, mean: Floats, gaussian: Floats, rng: np.random.RandomState) -> Floats:
        """Measurements in trait units, from zero-mean draws of shape (n_draws, b, M)."""
        tails = stats.chi2.ppf(rng.uniform(size=(len(gaussian), 1, 1)), np.minimum(self.dof, 1e12))
        t = gaussian * np.sqrt(np.minimum(self.dof, 1e12) / tails)
        return self._bounded(self.warp.backward(mean + self.scale * t))

    def _outcomes(self, mean: Floats, sd: Floats, nodes: Floats = _NODES) -> Floats:
        """A measurement at each node, of shape (n_nodes, b, M)."""
        # NumPy is quickest with the long axis innermost.
        Z = np.empty((len(nodes), *mean.T.shape)).transpose(0, 2, 1)
        t = _t_nodes(tuple(nodes.tolist()), tuple(self.dof.tolist()))
        np.multiply(t * self.scale, np.asfortranarray(sd), out=Z)
        Z += np.asfortranarray(mean)
        return self.warp.backward(Z)

    def _bounded(self, values: Floats) -> Floats:
        return np.clip(values, *self.bounds)


def _averaged(outcomes: Floats, weights: Floats = _WEIGHTS) -> Floats:
    return np.einsum("k,kbt->bt", weights, outcomes)


@lru_cache(maxsize=16)
def _t_nodes(nodes: tuple[float, ...], dof: tuple[float, ...]) -> Floats:
    """The quantiles of t that match these of the normal distribution, of shape (n_nodes, 1, M)."""
    tail = stats.norm.sf(np.abs(nodes))[:, None, None]
    return np.sign(nodes)[:, None, None] * stats.t.isf(tail, dof)


def _calibrate(
    residuals: Residuals, task: int, prior_weight: float = _PRIOR_RESIDUALS
) -> tuple[float, float]:
    """The scale and degrees of freedom of a t that fits one task's standardised residuals.

    The hyperparameters have seen these residuals, and the more so the more tasks there are to
    couple with and samples to move them. That is charged as lost degrees of freedom, as in a
    regression's variance.
    """
    seen = ~np.isnan(residuals.table[:, task])
    own, n = residuals.table[seen, task], seen.sum()
    squares, alike = own**2, _design_effect(own, residuals.groups[seen])
    dof = max(1 / (1 / _TAIL_DOF + 1 / (n / alike + 2)), 4.0)
    lost = alike * (2 + 2 * np.log2(residuals.table.shape[1])) + min(n / 15, 10)
    free = max(n - lost, n / 3)
    # The posterior's own variance, as that of a t. Alike residuals cannot vouch for so little.
    variance = own_scale = 1 - 2 / dof / alike**2
    for _ in range(50):  # Expectation-maximisation.
        weighted = np.sum(squares * (dof + 1) / (dof + squares / variance))
        variance = (weighted + prior_weight * own_scale) / (free + prior_weight)
    return variance**0.5, dof


def _design_effect(residuals: Floats, groups: Ints) -> float:
    """How many residuals count as one, because those of a group err together (Kish 1965)."""
    total = residuals @ residuals
    return max(float(np.sum(np.bincount(groups, residuals) ** 2) / total), 1.0) if total else 1.0
