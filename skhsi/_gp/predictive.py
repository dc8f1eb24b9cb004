"""The distribution of a new measurement, calibrated on the residuals of left-out samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from skhsi._gp import constants
from skhsi._gp.objective import Hyperparameters
from skhsi._gp.posterior import TrainingFit
from skhsi._gp.warp import Warp
from skhsi._utils.typing import Bools, Floats, Ints

# Expectations are sums over nodes of the standard normal distribution: Gauss-Hermite quadrature.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(13)
_WEIGHTS /= _WEIGHTS.sum()
# A bound puts a kink into the integrand, which takes many evenly spaced nodes.
_EVEN_NODES = np.linspace(-4.8, 4.8, 49)
_EVEN_WEIGHTS = stats.norm.pdf(_EVEN_NODES) / stats.norm.pdf(_EVEN_NODES).sum()


class Residuals(NamedTuple):
    """Standardised residuals of shape (n, M), each with its row's group left out."""

    table: Floats
    groups: Ints


@dataclass(frozen=True)
class PredictiveDistribution:
    """From the posterior's mean and sd on the Gaussian scale to a measurement in trait units:

        y = clip(unwarp(mean + scale · sd · t), bounds),    t ~ Student's t with ``dof``.

    Attributes
    ----------
    warp : Warp
    scale, dof : ndarray of shape (M,)
    typical_sd : ndarray of shape (M,)
        The posterior's mean standard deviation for a left-out sample.
    bounds : ndarray of shape (2, M)
        The least and the most that a trait can be.
    shrinkage : ndarray of shape (M,)
        The exponent d in sd = sd_conditional · (sd_marginal / sd_conditional)^d. It discounts the
        variance reduction from known traits, whose correlations come from few samples.
    bounded_deviation : bool
        Whether a deviation is that of the clipped measurement. In files of format 2 it is not.
    """

    warp: Warp
    scale: Floats
    dof: Floats
    typical_sd: Floats
    bounds: Floats
    shrinkage: Floats
    bounded_deviation: bool = True

    @classmethod
    def calibrated(
        cls,
        fit: TrainingFit,
        hyperparameters: Hyperparameters,
        regular: Bools,
        residuals: Sequence[Residuals],
        by_refits: Residuals | None = None,
    ) -> "PredictiveDistribution":
        """Fit the t to tables of residuals. With none, the posterior's own Gaussian stays.

        Each table comes from another way of leaving samples out, and a task follows the one that
        gives it the widest errors. ``by_refits`` is such a table for a model whose views have seen
        the labels. The posterior's own variance counts for little beside it.
        """
        mean, variance = fit.leave_one_out(others_known=False)
        as_new = variance - fit.observations.extra_noise(hyperparameters.B[-1])
        counts, sd = (~np.isnan(mean)).sum(axis=0), np.sqrt(np.abs(as_new[regular]))
        typical_sd = np.nansum(sd, axis=0) / np.maximum((~np.isnan(sd)).sum(axis=0), 1)
        M = len(counts)
        scale, dof, shrinkage = np.ones(M), np.full(M, np.inf), np.zeros(M)
        if residuals:
            for task in range(M):
                scale[task], dof[task] = max(_fit_t(own, task) for own in residuals)
            shrinkage = constants.SHRINKAGE_FACTOR / np.sqrt(counts + 2)
            shrinkage = np.minimum(shrinkage, constants.MOST_SHRINKAGE)
        if by_refits is not None:
            for task in range(M):
                own = _fit_t(by_refits, task, prior_weight=1.0)
                scale[task], dof[task] = max(own, (scale[task], dof[task]))
        unbounded = np.outer([-np.inf, np.inf], np.ones(M))
        return cls(hyperparameters.warp, scale, dof, typical_sd, unbounded, shrinkage)

    def widened_for(self, residuals: Residuals) -> "PredictiveDistribution":
        """Widen the intervals where these residuals are larger. Predictions stay as they are.

        A prediction depends on scale · typical_sd and on the degrees of freedom, so those stay. The
        new scale gives the 90% interval that the residuals ask for.
        """
        scale, dof = np.transpose([_fit_t(residuals, task) for task in range(len(self.scale))])
        scale = np.maximum(self.scale, scale * stats.t.ppf(0.95, dof) / stats.t.ppf(0.95, self.dof))
        return replace(self, scale=scale, typical_sd=self.typical_sd * self.scale / scale)

    @property
    def sd_factor(self) -> Floats:
        """The standard deviation of scale · t, of shape (M,)."""
        return self.scale / np.sqrt(1 - 2 / self.dof)

    def expectation(self, mean: Floats, sd_ratio: Floats | float = 1.0) -> Floats:
        """The prediction in trait units.

        The expectation of an unwarped value depends on its spread. The typical spread stands in for
        each row's own (Duan's smearing), which spares a map the cost of the variances. ``sd_ratio``
        is the share of that spread which known traits have left.
        """
        if not self.warp.skew.any():
            return self._clipped(self.warp.backward(mean))
        outcomes, centre = self._outcomes(mean, self.typical_sd * sd_ratio), self.warp.centre
        outcomes -= centre  # Then a constant trait is predicted without rounding.
        return self._clipped(centre + _averaged(outcomes))

    def deviation(self, mean: Floats, sd: Floats, prediction: Floats) -> Floats:
        """The root mean square distance of a measurement from the prediction, in trait units.

        For a trait with a bound, it is the standard deviation of the clipped measurement.
        """
        errors = self._outcomes(mean, sd)
        errors -= np.asfortranarray(prediction)
        deviation = np.sqrt(_averaged(np.square(errors, out=errors)))
        has_bound = np.isfinite(self.bounds).any(axis=0)
        if self.bounded_deviation and has_bound.any():
            outcomes = self._clipped(self._outcomes(mean, sd, _EVEN_NODES))
            outcomes -= _averaged(outcomes, _EVEN_WEIGHTS)
            variance = _averaged(np.square(outcomes, out=outcomes), _EVEN_WEIGHTS)
            deviation[:, has_bound] = np.sqrt(variance[:, has_bound])
        return deviation

    def quantile(self, mean: Floats, sd: Floats, probability: float) -> Floats:
        """A quantile of a measurement, in trait units."""
        t = stats.t.ppf(probability, self.dof)
        return self._clipped(self.warp.backward(mean + sd * self.scale * t))

    def draw(self, mean: Floats, gaussian: Floats, rng: np.random.RandomState) -> Floats:
        """Measurements in trait units, from zero-mean Gaussian draws of shape (n_draws, b, M).

        A multivariate t is a Gaussian divided by √(χ² / dof), with one χ² for the whole draw.
        """
        dof = np.minimum(self.dof, 1e12)
        chi_squared = stats.chi2.ppf(rng.uniform(size=(len(gaussian), 1, 1)), dof)
        t = gaussian * np.sqrt(dof / chi_squared)
        return self._clipped(self.warp.backward(mean + self.scale * t))

    def _outcomes(self, mean: Floats, sd: Floats, nodes: Floats = _NODES) -> Floats:
        """The unclipped measurement at each node, of shape (n_nodes, b, M)."""
        # NumPy is quickest with the long axis innermost.
        Z = np.empty((len(nodes), *mean.T.shape)).transpose(0, 2, 1)
        t = _t_nodes(tuple(nodes.tolist()), tuple(self.dof.tolist()))
        np.multiply(t * self.scale, np.asfortranarray(sd), out=Z)
        Z += np.asfortranarray(mean)
        return self.warp.backward(Z)

    def _clipped(self, values: Floats) -> Floats:
        return np.clip(values, *self.bounds)


def _averaged(outcomes: Floats, weights: Floats = _WEIGHTS) -> Floats:
    return np.einsum("k,kbt->bt", weights, outcomes)


@lru_cache(maxsize=16)
def _t_nodes(nodes: tuple[float, ...], dof: tuple[float, ...]) -> Floats:
    """The quantiles of t that match these of the normal distribution, of shape (n_nodes, 1, M)."""
    tail = stats.norm.sf(np.abs(nodes))[:, None, None]
    return np.sign(nodes)[:, None, None] * stats.t.isf(tail, dof)


def _fit_t(
    residuals: Residuals, task: int, prior_weight: float = constants.PRIOR_RESIDUALS
) -> tuple[float, float]:
    """The scale and the degrees of freedom of a t that fits one task's standardised residuals.

        scale² = (Σ w_i r_i² + k · prior) / (n − lost + k),    w_i = (ν + 1) / (ν + r_i² / scale²)

    The hyperparameters have seen these residuals, and the more so the more tasks there are to
    couple with and samples to move them. That is charged as lost degrees of freedom, as in a
    regression's variance. The posterior's own variance counts as k = ``prior_weight`` residuals.
    """
    n_tasks, measured = residuals.table.shape[1], ~np.isnan(residuals.table[:, task])
    own, n = residuals.table[measured, task], measured.sum()
    design_effect = _design_effect(own, residuals.groups[measured])
    dof = max(1 / (1 / constants.MOST_DOF + 1 / (n / design_effect + 2)), constants.LEAST_DOF)
    lost = design_effect * constants.LOST_DOF * (1 + np.log2(n_tasks))
    lost += min(n / constants.VALUES_PER_LOST_DOF, constants.MOST_LOST_TO_VALUES)
    free = max(n - lost, n / 3)
    # A t has unit variance at the squared scale 1 − 2 / dof. Residuals that err together cannot
    # vouch for so small a scale.
    squared_scale = prior = 1 - 2 / dof / design_effect**2
    for _ in range(50):  # Expectation-maximisation.
        weighted = np.sum(own**2 * (dof + 1) / (dof + own**2 / squared_scale))
        squared_scale = (weighted + prior_weight * prior) / (free + prior_weight)
    return squared_scale**0.5, dof


def _design_effect(residuals: Floats, groups: Ints) -> float:
    """How many residuals count as one, because those of a group err together (Kish 1965)."""
    total = residuals @ residuals
    return max(float(np.sum(np.bincount(groups, residuals) ** 2) / total), 1.0) if total else 1.0
