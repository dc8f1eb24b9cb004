"""What fitting minimises: the negative log likelihood or posterior of all hyperparameters."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, Hyperparameter, Kernel, RationalQuadratic

from skhsi._compose.gram import gram, gram_and_gradients
from skhsi._solvers.gp.kronecker import Kronecker
from skhsi._solvers.gp.likelihood import Dense
from skhsi._solvers.gp.posterior import Posterior, TrainingFit, exact_posterior
from skhsi._solvers.gp.settings import Settings
from skhsi._solvers.gp.task_models import FullRank, LowRank
from skhsi._solvers.gp.warp import Warp
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Floats
from skhsi.kernels import IsotropicKernel, SquaredExponential

_NOISE_FLOOR = 1e-8  # Variance, as a share of the task's.
_MEAN_VARIANCE = 4.0  # Prior on each task's mean, on the same scale.
_SD_THETA = 1.5  # Prior on a kernel's log hyperparameters, about their typical values.
_SD_SKEW = 0.2
_SKEW_STEP = 0.1


class Part(NamedTuple):
    """Some rows' traits, NaN where not measured, and for each term those rows in pairs."""

    Y: Floats
    pairs: list[Pairs]


@dataclass(frozen=True)
class Hyperparameters:
    """All that fitting learns."""

    kernels: list[Kernel]
    B: Floats
    mean_variance: float
    warp: Warp

    def posterior(self, part: Part) -> tuple[Posterior, TrainingFit]:
        """The exact posterior given these rows."""
        grams = list(map(gram, self.kernels, part.pairs))
        return exact_posterior(grams, self.B, self.mean_variance, self.warp.forward(part.Y))


class Objective:
    """A function of one vector: the task model's parameters, each kernel's theta, the skews.

    Parameters
    ----------
    kernels : sequence of Q kernels
    parts : sequence of Part
        Their log likelihoods are added up.
    straight : Warp
        The map that standardises the traits.
    settings : Settings
    """

    def __init__(
        self, kernels: Sequence[Kernel], parts: Sequence[Part], straight: Warp, settings: Settings
    ) -> None:
        self.parts, self.settings, self.Y = parts, settings, np.vstack([part.Y for part in parts])
        self.part_cuts = np.cumsum([len(part.Y) for part in parts])[:-1]
        M, pairs = self.Y.shape[1], parts[0].pairs
        self.straight = straight.with_skew(self.Y, np.zeros(M))
        self.Z = self.straight.forward(self.Y)
        self.straight_jacobian = self.straight.log_jacobian(self.Y)
        self.mean_variance = _MEAN_VARIANCE if settings.bayesian else 0.0
        shape = len(kernels), M, settings.noise == "correlated"
        self.tasks = FullRank(*shape) if settings.rank is None else LowRank(*shape, settings.rank)

        self.kernels = [_at_typical_scale(k, p) for k, p in zip(kernels, pairs, strict=True)]
        self.free = [free for kernel in self.kernels for free in _free_parameters(kernel)]
        self.given_theta = np.concatenate([kernel.theta for kernel in kernels])
        self.typical_theta = np.concatenate([kernel.theta for kernel in self.kernels])
        self.theta_term = np.repeat(np.arange(len(kernels)), [kernel.n_dims for kernel in kernels])
        self.cuts = np.cumsum([len(self.tasks.limit), len(self.theta_term)])
        self.unit = 1 / np.array([*map(_unit, map(gram, self.kernels, pairs)), 1])[:, None, None]

        self.solvers = [_solver(Z, len(kernels)) for Z in np.split(self.Z, self.part_cuts)]
        if not self.free:
            self._load_kernels()
        skew_limit = np.full(M, 2 / _SKEW_STEP if settings.warp else 0)
        theta_bounds = [kernel.bounds.reshape(-1, 2) for kernel in kernels]
        self.bounds = np.vstack(
            [np.outer(self.tasks.limit, [-1, 1]), *theta_bounds, np.outer(skew_limit, [-1, 1])]
        )

    def private_copy(self) -> "Objective":
        """One that another thread may call: a call changes the kernels and the solvers."""
        twin = copy(self)
        twin.kernels, twin.solvers = clone(self.kernels), list(map(copy, self.solvers))
        twin.free = [free for kernel in twin.kernels for free in _free_parameters(kernel)]
        return twin

    def starts(self) -> list[Floats]:
        """Starting points: with length scales taken from the data, and as they were given."""
        Z = np.nan_to_num(self.Z)
        norm = np.maximum(np.linalg.norm(Z, axis=0), 1)
        tasks = self.tasks.start(Z.T @ Z / np.outer(norm, norm))
        thetas = [self.typical_theta, self.given_theta][: 1 + bool(self.free)]
        return [np.concatenate([tasks, theta, np.zeros(Z.shape[1])]) for theta in thetas]

    def hyperparameters(self, x: Floats) -> Hyperparameters:
        """What the vector stands for."""
        tasks, theta, skew = np.split(x, self.cuts)
        self._set_theta(theta)
        B = self._in_kernel_units(self.tasks.matrices(tasks)[0])
        warp = self.straight.with_skew(self.Y, skew * _SKEW_STEP)
        return Hyperparameters(clone(self.kernels), B, self.mean_variance, warp)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """The value and its gradient."""
        tasks, theta, skew = np.split(x, self.cuts)
        unit_B, pullback = self.tasks.matrices(tasks)
        B, Z = self._in_kernel_units(unit_B), self.Z
        if self.free:
            self._set_theta(theta)
            self._load_kernels()
        if self.settings.warp:
            warp = self.straight.with_skew(self.Y, skew * _SKEW_STEP)
            Z = warp.forward(self.Y)
        parts = zip(self.solvers, np.split(Z, self.part_cuts), strict=True)
        values, sums, alphas = zip(*(f(B, self.mean_variance, z) for f, z in parts), strict=True)
        value, total, by_skew = sum(values), np.sum(sums, axis=0), np.zeros_like(skew)
        if self.settings.warp:
            # Less the straight map's Jacobian, so that the value does not depend on Y's units.
            value += warp.log_jacobian(self.Y) - self.straight_jacobian
            by_skew = warp.skew_gradient(self.Y, -np.vstack(alphas)) * _SKEW_STEP
        by_theta = (total[len(B) :] * B[self.theta_term]).sum(axis=(1, 2))
        gradient = np.concatenate([pullback(total[: len(B)] * self.unit), by_theta, by_skew])
        if self.settings.bayesian:
            penalty, by_tasks = self.tasks.penalty(tasks)
            sd = np.repeat([_SD_THETA, _SD_SKEW / _SKEW_STEP], [len(theta), len(skew)])
            scaled = np.append(theta - self.typical_theta, skew) / sd
            value -= penalty + scaled @ scaled / 2
            gradient -= np.append(by_tasks, scaled / sd)
        return -value, -gradient

    def _in_kernel_units(self, unit_B: Floats) -> Floats:
        B = unit_B * self.unit
        B[-1] += _NOISE_FLOOR * np.eye(B.shape[1])
        return B

    def _set_theta(self, theta: Floats) -> None:
        # What Kernel.theta's setter does, without inspecting a signature at every step.
        values = iter(np.exp(theta).tolist())
        for owner, name, free in self.free:
            own = [next(values) for _ in range(free.n_elements)]
            setattr(owner, name, np.array(own) if free.n_elements > 1 else own[0])

    def _load_kernels(self) -> None:
        for solver, part in zip(self.solvers, self.parts, strict=True):
            grams, gradients = zip(*map(gram_and_gradients, self.kernels, part.pairs), strict=True)
            solver.use(grams, [G for each in gradients for G in each])


def _solver(Z: Floats, n_terms: int) -> Dense | Kronecker:
    if n_terms == 1 and Z.shape[1] > 2 and not np.isnan(Z).any():
        return Kronecker()
    return Dense(~np.isnan(Z))


def _unit(K: Floats) -> float:
    """The variance across samples of a function drawn from K, or failing that its size."""
    size = np.diag(K).mean()
    spread = size - K.mean()
    return spread if spread > 1e-10 * size else size or 1.0


def _free_parameters(kernel: Kernel) -> Iterator[tuple[Any, str, Hyperparameter]]:
    """In the order of ``theta``: the part of the kernel that owns each, and its name there."""
    parts = {"": kernel, **kernel.get_params()}
    for free in kernel.hyperparameters:
        if not free.fixed:
            path, _, name = free.name.rpartition("__")
            yield parts[path], name, free


def _at_typical_scale(kernel: Kernel, pairs: Pairs) -> Kernel:
    """A copy whose free length scales suit the data."""
    kernel = clone(kernel)
    for owner, name, free in _free_parameters(kernel):
        if name == "length_scale" and isinstance(owner, IsotropicKernel | RBF | RationalQuadratic):
            like = owner if isinstance(owner, IsotropicKernel) else SquaredExponential()
            typical = np.clip(like.typical_length_scale(pairs), *free.bounds.T)
            owner.length_scale = typical if free.n_elements > 1 else float(typical[0])
    return kernel
