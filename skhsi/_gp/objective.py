"""What a fit minimises: the negative log posterior of all hyperparameters.

    objective = − Σ_subsets log N(z | 0, Σ) − Σ_cells log dz/dy − log prior

Here z holds the warped values of a subset, and dz/dy is the slope of the warp. A censored
value enters through its pseudo-value, and has no slope. With
``inference="likelihood"`` there is no prior.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from skhsi._gp import constants
from skhsi._gp.inputs import Settings, TrainingData
from skhsi._gp.likelihood import Decoupled, Dense, Kronecker
from skhsi._gp.observations import Observations
from skhsi._gp.posterior import Posterior, TrainingFit, exact_posterior
from skhsi._gp.task_matrices import Factors, LowRank, Mixing
from skhsi._gp.warp import Warp
from skhsi._utils.threads import side_by_side
from skhsi._utils.typing import Bools, Floats
from skhsi._views.grams import TunableKernels
from skhsi._views.prior import TermPrior

_SKEW_STEP = 0.1  # The skew for a parameter of one, which puts it on the scale of the others.
_MOST_SKEW = 2.0
_Solver = Decoupled | Dense | Kronecker


class Hyperparameters(NamedTuple):
    """All that the search learns.

    Attributes
    ----------
    theta : ndarray
        The logarithms of the kernels' free hyperparameters.
    B : ndarray of shape (Q + 1, M, M)
    factors : Factors or None
        Those of the B_q, unless the model has a ``rank``.
    mean_variance : float
    warp : Warp
    x : ndarray
        The vector of the :class:`Objective` that stands for all these.
    """

    theta: Floats
    B: Floats
    factors: Factors | None
    mean_variance: float
    warp: Warp
    x: Floats

    def posterior(
        self, grams: Iterable[Floats], observations: Observations
    ) -> tuple[Posterior, TrainingFit]:
        """The exact posterior, given the kernel matrices and the observations of some rows."""
        return exact_posterior(grams, self.B, self.mean_variance, observations)


class Objective:
    """A function of one vector: the task matrices' parameters, the kernels' theta, and the skews.

    Parameters
    ----------
    grams : TunableKernels
        The kernel matrices of each subset, as functions of theta.
    prior : TermPrior
    subsets : sequence of TrainingData
    unwarped : Warp
        The map that only standardises the traits.
    settings : Settings
    """

    def __init__(
        self,
        grams: TunableKernels,
        prior: TermPrior,
        subsets: Sequence[TrainingData],
        unwarped: Warp,
        settings: Settings,
    ) -> None:
        self.grams, self.settings = grams, settings
        self.Y = np.vstack([own.Y for own in subsets])
        self.is_detected = np.vstack([own.censored == 0 for own in subsets])
        self.subset_starts = np.cumsum([len(own) for own in subsets])[:-1]
        n_tasks = self.Y.shape[1]
        self.unwarped = unwarped.with_skew(self.Y, np.zeros(n_tasks))
        self.Z = self.unwarped.forward(self.Y)
        self.unwarped_jacobian = self.unwarped.log_jacobian(self.Y, self.is_detected)
        self.mean_variance = constants.MEAN_VARIANCE if settings.bayesian else 0.0

        matrices, derivatives = grams(grams.typical, 0)
        regular = np.ix_(grams.regular, grams.regular)
        usual = (K if grams.regular.all() else K[regular] for K in matrices)
        spreads, noise_shares = np.transpose(
            [(_feature_space_variance(K), _noise_share(K)) for K in usual]
        )
        # The priors are for kernels of unit variance. These factors scale each term to that.
        self.to_unit_variance = 1 / np.append(spreads, 1)
        correlated = settings.noise == "correlated"
        self.task_model = (
            Mixing(prior, self.Y.shape, correlated, noise_shares)
            if settings.rank is None
            else LowRank(len(matrices), n_tasks, correlated, settings.rank)
        )
        self.cuts = np.cumsum([len(self.task_model.limits), len(grams.term)])
        skew_limits = np.full(n_tasks, _MOST_SKEW / _SKEW_STEP if settings.warp else 0)
        self.bounds = np.vstack(
            [
                np.outer(self.task_model.limits, [-1, 1]),
                grams.bounds,
                np.outer(skew_limits, [-1, 1]),
            ]
        )

        self.solvers = [
            _quickest_solver(~np.isnan(Z), own, len(matrices), settings)
            for Z, own in zip(self._by_subset(self.Z), subsets, strict=True)
        ]
        self.observe([Observations.of(own, self.unwarped) for own in subsets])
        self.solvers[0].use(matrices, derivatives)
        del matrices, derivatives  # The solver has its own copy, and memory is planned for one.
        self._load_kernels(grams.typical, first_subset=1)

    def observe(self, subsets: Sequence[Observations]) -> None:
        """Take each subset's noise, and its pseudo-values as distances from their limits."""
        self.shift = np.vstack([own.shift for own in subsets])
        for solver, own in zip(self.solvers, subsets, strict=True):
            # Kronecker goes without the noise of doubtful values, which would cost it its speed.
            if not isinstance(solver, Kronecker):
                solver.set_noise(own.own_noise, own.noise_scale)

    def private_copy(self) -> "Objective":
        """A copy that another thread may call. A call changes the kernels and the solvers."""
        twin = copy(self)
        twin.grams, twin.solvers = self.grams.private_copy(), list(map(copy, self.solvers))
        return twin

    def starts(self) -> list[Floats]:
        """Starting points: with length scales taken from the data, and as they were given."""
        Z = np.nan_to_num(self.Z)
        norm = np.maximum(np.linalg.norm(Z, axis=0), 1)
        tasks = self.task_model.start(correlation=Z.T @ Z / np.outer(norm, norm))
        thetas = [self.grams.typical, self.grams.given] if len(self.grams.term) else [np.empty(0)]
        return [np.concatenate([tasks, theta, np.zeros(Z.shape[1])]) for theta in thetas]

    def hyperparameters(self, x: Floats) -> Hyperparameters:
        """What the vector stands for."""
        tasks, theta, skew = np.split(x, self.cuts)
        B = self._for_the_kernels(self.task_model.matrices(tasks)[0])
        factors = None
        if isinstance(self.task_model, Mixing):
            (A, v), _ = self.task_model.factors(tasks)
            factors = Factors(A, (v * self.to_unit_variance[:, None])[:-1])
        warp = self.unwarped.with_skew(self.Y, skew * _SKEW_STEP)
        return Hyperparameters(theta, B, factors, self.mean_variance, warp, x)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """The value and its gradient."""
        tasks, theta, skew = np.split(x, self.cuts)
        if len(theta):
            self._load_kernels(theta)
        Z = self.Z
        if self.settings.warp:
            warp = self.unwarped.with_skew(self.Y, skew * _SKEW_STEP)
            Z = warp.forward(self.Y)

        subsets = zip(self.solvers, self._by_subset(Z + self.shift), strict=True)
        n_rows = len(Z) // len(self.solvers)
        results = side_by_side(lambda own: self._log_likelihood(tasks, *own), subsets, n_rows)
        values, gradients, alphas = zip(*results, strict=True)
        value, by_skew = sum(values), np.zeros_like(skew)
        if self.settings.warp:
            # Subtracting the unwarped map's Jacobian keeps the value free of the traits' units.
            value += warp.log_jacobian(self.Y, self.is_detected) - self.unwarped_jacobian
            by_skew = (
                warp.skew_gradient(self.Y, self.is_detected, by_Z=-np.vstack(alphas)) * _SKEW_STEP
            )
        gradient = np.append(np.sum(gradients, axis=0), by_skew)

        if self.settings.bayesian:
            penalty, by_tasks = self.task_model.penalty(tasks)
            sds = constants.LOG_LENGTH_SCALE_SD, constants.SKEW_SD / _SKEW_STEP
            sd = np.repeat(sds, [len(theta), len(skew)])
            standardised = np.append(theta - self.grams.typical, skew) / sd
            value -= penalty + standardised @ standardised / 2
            gradient -= np.append(by_tasks, standardised / sd)
        return -value, -gradient

    def _log_likelihood(
        self, tasks: Floats, solver: _Solver, Z: Floats
    ) -> tuple[float, Floats, Floats]:
        """Of one subset: the value, its gradient by the task parameters and theta, and Σ⁻¹ z.

        A solver gives gradients for Q + 1 matrices, the kernels and the noise, and then for each
        kernel's derivative by an entry of theta.
        """
        factor, term_of_theta = self.to_unit_variance, self.grams.term
        if isinstance(solver, Decoupled):
            assert isinstance(self.task_model, Mixing)
            (A, unit_v), pull_back_factors = self.task_model.factors(tasks)
            v = unit_v * factor[:, None]
            v[-1] += constants.NOISE_FLOOR
            value, by_v, alpha, by_A = solver(A, v, self.mean_variance, Z)
            by_tasks = pull_back_factors(by_A, by_v[: len(v)] * factor[:, None])
            by_theta = np.sum(by_v[len(v) :] * v[term_of_theta], axis=1)
        else:
            unit_B, pull_back = self.task_model.matrices(tasks)
            B = self._for_the_kernels(unit_B)
            value, by_B, alpha = solver(B, self.mean_variance, Z)
            by_tasks = pull_back(by_B[: len(B)] * factor[:, None, None])
            by_theta = np.sum(by_B[len(B) :] * B[term_of_theta], axis=(1, 2))
        return value, np.append(by_tasks, by_theta), alpha

    def _for_the_kernels(self, unit_B: Floats) -> Floats:
        """Turn task matrices for kernels of unit variance into those for the actual kernels."""
        B = unit_B * self.to_unit_variance[:, None, None]
        B[-1] += constants.NOISE_FLOOR * np.eye(B.shape[1])
        return B

    def _by_subset(self, table: Floats) -> list[Floats]:
        return np.split(table, self.subset_starts)

    def _load_kernels(self, theta: Floats, first_subset: int = 0) -> None:
        for subset in range(first_subset, len(self.solvers)):
            self.solvers[subset].use(*self.grams(theta, subset))


def _quickest_solver(
    measured: Bools, data: TrainingData, n_terms: int, settings: Settings
) -> _Solver:
    ordinary = measured & data.ordinary
    if n_terms == 1 and measured.shape[1] > 2 and ordinary.all() and (data.weights == 1).all():
        return Kronecker()
    if settings.decouples and ordinary.mean() >= 0.5:
        return Decoupled(measured)
    return Dense(measured)


def _feature_space_variance(K: Floats) -> float:
    """The variance across samples of a function drawn from K: mean(diag K) − mean(K).

    A constant kernel has none, and gets its size instead.
    """
    size = np.diag(K).mean()
    spread = size - K.mean()
    return spread if spread > 1e-10 * size else size or 1.0


def _noise_share(K: Floats) -> float:
    """How much a function drawn from K is like noise: tr(C)² / (n tr(C²)) for the centred K, C."""
    centred = K - K.mean(axis=0)
    return float(np.trace(centred) ** 2 / (len(K) * np.sum(centred * centred.T) or 1))
