"""What fitting minimises: the negative log likelihood or posterior of all hyperparameters."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple, Protocol, Self

import numpy as np

from skhsi._gp.decoupled import Decoupled
from skhsi._gp.kronecker import Kronecker
from skhsi._gp.likelihood import Dense
from skhsi._gp.posterior import Posterior, TrainingFit, exact_posterior
from skhsi._gp.settings import Settings
from skhsi._gp.task_models import LowRank, Mixing
from skhsi._gp.warp import Warp
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._views.prior import TermPrior

_NOISE_FLOOR = 1e-8  # Variance, as a share of the task's.
_MEAN_VARIANCE = 4.0  # Prior on each task's mean, on the same scale.
_SD_THETA = 1.5  # Prior on a kernel's log hyperparameters, about their typical values.
_SD_SKEW = 0.2
_SKEW_STEP = 0.1
_Solver = Decoupled | Dense | Kronecker


class Grams(Protocol):
    """The Q kernel matrices of each part of the rows, as functions of log hyperparameters."""

    given: Floats
    typical: Floats  # Those that suit the data.
    bounds: Floats
    term: Ints  # The kernel that each belongs to.
    regular: Bools  # The rows of the first part that show the usual size of a kernel.

    def __call__(self, theta: Floats, part: int) -> tuple[list[Floats], list[Floats]]:
        """The matrices, and the derivative of its own matrix by each entry of ``theta``."""

    def private_copy(self) -> Self:
        """One that another thread may call."""


class Hyperparameters(NamedTuple):
    """All that fitting learns, and the vector that stands for it."""

    theta: Floats
    B: Floats
    mean_variance: float
    warp: Warp
    x: Floats

    def posterior(
        self, grams: Iterable[Floats], Y: Floats, added_noise: Floats | None = None
    ) -> tuple[Posterior, TrainingFit]:
        """The exact posterior given these rows."""
        return exact_posterior(grams, self.B, self.mean_variance, self.warp.forward(Y), added_noise)


class Objective:
    """A function of one vector: the task model's parameters, each kernel's theta, the skews.

    Parameters
    ----------
    grams : Grams
    prior : TermPrior
    parts : sequence of ndarray of shape (n, M)
        Each part's traits, NaN where not measured. Their log likelihoods are added up.
    unwarped : Warp
        The map that only standardises the traits.
    settings : Settings
    """

    def __init__(
        self,
        grams: Grams,
        prior: TermPrior,
        parts: Sequence[Floats],
        unwarped: Warp,
        settings: Settings,
    ) -> None:
        self.grams, self.settings, self.Y = grams, settings, np.vstack(parts)
        self.part_cuts = np.cumsum([len(Y) for Y in parts])[:-1]
        M, matrices = self.Y.shape[1], grams(grams.typical, 0)
        self.unwarped = unwarped.with_skew(self.Y, np.zeros(M))
        self.Z = self.unwarped.forward(self.Y)
        self.unwarped_jacobian = self.unwarped.log_jacobian(self.Y)
        self.mean_variance = _MEAN_VARIANCE if settings.bayesian else 0.0
        correlated, Q = settings.noise == "correlated", len(matrices[0])
        usual = np.ix_(grams.regular, grams.regular)
        regular = (K if grams.regular.all() else K[usual] for K in matrices[0])
        units, whiteness = np.transpose([(_unit(K), _whiteness(K)) for K in regular])
        self.tasks = (
            Mixing(prior, self.Y.shape, correlated, whiteness)
            if settings.rank is None
            else LowRank(Q, M, correlated, settings.rank)
        )
        self.cuts = np.cumsum([len(self.tasks.limit), len(grams.term)])
        self.unit = 1 / np.append(units, 1)
        self.solvers = [
            _solver(~np.isnan(Z), Q, settings) for Z in np.split(self.Z, self.part_cuts)
        ]
        self.solvers[0].use(*matrices)
        del matrices
        self._load_kernels(grams.typical, first=1)
        skew_limit = np.full(M, 2 / _SKEW_STEP if settings.warp else 0)
        self.bounds = np.vstack(
            [np.outer(self.tasks.limit, [-1, 1]), grams.bounds, np.outer(skew_limit, [-1, 1])]
        )

    def add_noise(self, variances: Floats) -> None:
        """Give each cell a noise of its own, for the rows of one part after the other."""
        for solver, own in zip(self.solvers, np.split(variances, self.part_cuts), strict=True):
            if not isinstance(solver, Kronecker):  # It would lose its speed, and change little.
                solver.add_noise(own)

    def private_copy(self) -> "Objective":
        """One that another thread may call: a call changes the kernels and the solvers."""
        twin = copy(self)
        twin.grams, twin.solvers = self.grams.private_copy(), list(map(copy, self.solvers))
        return twin

    def starts(self) -> list[Floats]:
        """Starting points: with length scales taken from the data, and as they were given."""
        Z = np.nan_to_num(self.Z)
        norm = np.maximum(np.linalg.norm(Z, axis=0), 1)
        tasks = self.tasks.start(Z.T @ Z / np.outer(norm, norm))
        thetas = [self.grams.typical, self.grams.given] if len(self.grams.term) else [np.empty(0)]
        return [np.concatenate([tasks, theta, np.zeros(Z.shape[1])]) for theta in thetas]

    def hyperparameters(self, x: Floats) -> Hyperparameters:
        """What the vector stands for."""
        tasks, theta, skew = np.split(x, self.cuts)
        B = self._in_kernel_units(self.tasks.matrices(tasks)[0])
        warp = self.unwarped.with_skew(self.Y, skew * _SKEW_STEP)
        return Hyperparameters(theta, B, self.mean_variance, warp, x)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """The value and its gradient."""
        (tasks, theta, skew), Z = np.split(x, self.cuts), self.Z
        if len(theta):
            self._load_kernels(theta)
        if self.settings.warp:
            warp = self.unwarped.with_skew(self.Y, skew * _SKEW_STEP)
            Z = warp.forward(self.Y)
        parts = zip(self.solvers, np.split(Z, self.part_cuts), strict=True)
        values, gradients, alphas = zip(*(self._part(f, tasks, z) for f, z in parts), strict=True)
        value, by_skew = sum(values), np.zeros_like(skew)
        if self.settings.warp:
            # Less the unwarped map's Jacobian, so that the value does not depend on Y's units.
            value += warp.log_jacobian(self.Y) - self.unwarped_jacobian
            by_skew = warp.skew_gradient(self.Y, -np.vstack(alphas)) * _SKEW_STEP
        gradient = np.append(np.sum(gradients, axis=0), by_skew)
        if self.settings.bayesian:
            penalty, by_tasks = self.tasks.penalty(tasks)
            sd = np.repeat([_SD_THETA, _SD_SKEW / _SKEW_STEP], [len(theta), len(skew)])
            scaled = np.append(theta - self.grams.typical, skew) / sd
            value -= penalty + scaled @ scaled / 2
            gradient -= np.append(by_tasks, scaled / sd)
        return -value, -gradient

    def _part(self, solver: _Solver, tasks: Floats, Z: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, its gradient by the task model and theta, and Σ⁻¹ z."""
        k, term = len(self.unit), self.grams.term
        if isinstance(solver, Decoupled):
            assert isinstance(self.tasks, Mixing)
            A, v, inner = self.tasks.factors(tasks)
            v = v * self.unit[:, None]
            v[-1] += _NOISE_FLOOR
            value, sums, alpha, by_A = solver(A, v, self.mean_variance, Z)
            by_tasks = inner(by_A, sums[:k] * self.unit[:, None])
            return value, np.append(by_tasks, np.sum(sums[k:] * v[term], axis=1)), alpha
        unit_B, pullback = self.tasks.matrices(tasks)
        B = self._in_kernel_units(unit_B)
        value, sums, alpha = solver(B, self.mean_variance, Z)
        by_tasks = pullback(sums[:k] * self.unit[:, None, None])
        return value, np.append(by_tasks, np.sum(sums[k:] * B[term], axis=(1, 2))), alpha

    def _in_kernel_units(self, unit_B: Floats) -> Floats:
        B = unit_B * self.unit[:, None, None]
        B[-1] += _NOISE_FLOOR * np.eye(B.shape[1])
        return B

    def _load_kernels(self, theta: Floats, first: int = 0) -> None:
        for part in range(first, len(self.solvers)):
            self.solvers[part].use(*self.grams(theta, part))


def _solver(observed: Bools, n_terms: int, settings: Settings) -> _Solver:
    """The quickest of those that apply."""
    if n_terms == 1 and observed.shape[1] > 2 and observed.all():
        return Kronecker()
    if settings.decouples and observed.mean() >= 0.5:
        return Decoupled(observed)
    return Dense(observed)


def _unit(K: Floats) -> float:
    """The variance across samples of a function drawn from K, or failing that its size."""
    size = np.diag(K).mean()
    spread = size - K.mean()
    return spread if spread > 1e-10 * size else size or 1.0


def _whiteness(K: Floats) -> float:
    """How much a function drawn from K is like noise: its effective rank over the samples."""
    centred = K - K.mean(axis=0)
    return float(np.trace(centred) ** 2 / (len(K) * np.sum(centred * centred.T) or 1))
