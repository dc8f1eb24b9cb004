"""The distribution of a prediction's error, calibrated on leave-one-out residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from skhsi._solvers.gp.posterior import TrainingFit
from skhsi._solvers.gp.warp import Warp
from skhsi._utils.typing import Floats, Ints

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(13)
_WEIGHTS /= _WEIGHTS.sum()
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
        The least and the most that a trait can be. They move a prediction, and not its deviation.
    doubt : ndarray of shape (M,)
        The share, on a log scale, that is not believed of what known traits take off a deviation.
        The traits' relations were fitted to the same few samples.
    """

    warp: Warp
    scale: Floats
    dof: Floats
    usual_sd: Floats
    bounds: Floats
    doubt: Floats

    @classmethod
    def fit(
        cls,
        fit: TrainingFit,
        warp: Warp,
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
        usual_sd = np.nansum(np.sqrt(variance), axis=0) / np.maximum(counts, 1)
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

    @property
    def nodes(self) -> Floats:
        """Quadrature nodes of scale · t, of shape (n_nodes, 1, M)."""
        return _t_nodes(tuple(self.dof.tolist())) * self.scale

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
        """The root mean square distance of a measurement from the prediction, in trait units."""
        errors = self._outcomes(mean, sd)
        errors -= np.asfortranarray(prediction)
        return np.sqrt(_averaged(np.square(errors, out=errors)))

    def quantile(self, mean: Floats, sd: Floats, probability: float) -> Floats:
        """A quantile of a measurement, in trait units."""
        t = stats.t.ppf(probability, self.dof)
        return self._bounded(self.warp.backward(mean + sd * self.scale * t))

    def draw(self, mean: Floats, gaussian: Floats, rng: np.random.RandomState) -> Floats:
        """Measurements in trait units, from zero-mean draws of shape (n_draws, b, M)."""
        tails = stats.chi2.ppf(rng.uniform(size=(len(gaussian), 1, 1)), np.minimum(self.dof, 1e12))
        t = gaussian * np.sqrt(np.minimum(self.dof, 1e12) / tails)
        return self._bounded(self.warp.backward(mean + self.scale * t))

    def _outcomes(self, mean: Floats, sd: Floats) -> Floats:
        """A measurement at each node, of shape (n_nodes, b, M)."""
        # NumPy is quickest with the long axis innermost.
        Z = np.empty((len(_NODES), *mean.T.shape)).transpose(0, 2, 1)
        np.multiply(self.nodes, np.asfortranarray(sd), out=Z)
        Z += np.asfortranarray(mean)
        return self.warp.backward(Z)

    def _bounded(self, values: Floats) -> Floats:
        return np.clip(values, *self.bounds)


def _averaged(outcomes: Floats) -> Floats:
    return np.einsum("k,kbt->bt", _WEIGHTS, outcomes)


@lru_cache(maxsize=16)
def _t_nodes(dof: tuple[float, ...]) -> Floats:
    tail = stats.norm.sf(np.abs(_NODES))[:, None, None]
    return np.sign(_NODES)[:, None, None] * stats.t.isf(tail, dof)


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
