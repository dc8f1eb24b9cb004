"""Learning the hyperparameters on the parts of a plan, with doubtful values given more noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skhsi._gp.objective import Hyperparameters, Objective
from skhsi._gp.outliers import added_noise
from skhsi._gp.plan import Plan
from skhsi._gp.settings import Settings
from skhsi._gp.solver_search import choose_rank, optimise, refine
from skhsi._gp.warp import Warp
from skhsi._utils.pairs import Pairs
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi._views.grams import TunableKernels, checked_gram
from skhsi._views.terms import Term, term_prior
from skhsi._views.views import Views


class Search:
    """``Y`` holds the traits of all rows.

    ``features`` are those of the plan's rows, and ``scans`` numbers the samples behind those.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        views: Views,
        features: Sequence[Floats],
        plan: Plan,
        Y: Floats,
        settings: Settings,
        scans: Ints,
        regular: Bools,
    ) -> None:
        # Replicates share one lab value. Taken for several, they would prove the noise zero.
        self.scans, self.stands_for = scans, _one_of_each(scans)
        if settings.rank != "auto" and len(self.stands_for) < len(scans):
            rows = np.concatenate(plan.parts)
            rows = rows[np.isin(rows, self.stands_for)]
            n_parts = -(-len(rows) // max(map(len, plan.parts)))
            plan = plan._replace(parts=np.array_split(rows, n_parts))
        pairs = [views.pairs([F[rows] for F in features]) for rows in plan.parts]
        for term, own in zip(terms, pairs[0], strict=True):
            if term.log_variance is None:
                checked_gram(term.name, term.kernel, Pairs(own.X))
        self.grams = TunableKernels([term.kernel for term in terms], pairs, regular[plan.parts[0]])
        self.prior, self.unwarped = term_prior(terms), Warp.standardising(Y)
        self.parts = [Y[plan.rows[rows]] for rows in plan.parts]
        self.plan, self.settings = plan, settings

    def with_rank(self, groups: Ints, rng: np.random.RandomState) -> Settings:
        """Choose the rank on the first part, whose rows have these groups."""
        data = self.grams, self.prior, self.parts[0], groups, self.unwarped
        self.settings = replace(self.settings, rank=choose_rank(*data, self.settings, rng))
        return self.settings

    def run(self, rng: np.random.RandomState) -> tuple[Hyperparameters, Floats]:
        """The hyperparameters, and the noise to add to each cell of the plan's rows."""
        objective = Objective(self.grams, self.prior, self.parts, self.unwarped, self.settings)
        found = optimise(objective, rng)
        added = np.zeros((len(self.plan.rows), len(self.unwarped.centre)))
        if self.settings.robust:
            for number, (rows, Y) in enumerate(zip(self.plan.parts, self.parts, strict=True)):
                added[rows] = added_noise(found.posterior(self.grams(found.theta, number)[0], Y)[1])
        if added.any():
            objective.add_noise(added[np.concatenate(self.plan.parts)])
            found = refine(objective, found)
        # Together, a sample's k scans count as one measurement.
        k = np.bincount(self.scans)[self.scans, None]
        return found, k * added[self.stands_for[self.scans]] + (k - 1) * found.B[-1].diagonal()


def _one_of_each(codes: Ints) -> Ints:
    """A row for each code. Rows come sorted by spectrum, so it is not always the first."""
    sizes = np.bincount(codes)
    places = np.cumsum(sizes) - sizes + np.arange(len(sizes)) % sizes
    return np.argsort(codes, kind="stable")[places]
