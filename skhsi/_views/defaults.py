"""The kernels and views that ``kernels=None`` stands for.

The choice of terms, and their shrinkages, widths, bins and log variances, was tuned for the error
on the real tables of the benchmarks. None of it follows from theory.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from skhsi._utils.typing import Ints
from skhsi._views.maps import Bins, BoundedSNV, Columns, Shape, Slope
from skhsi._views.steps import (
    BandGroups,
    Chain,
    PrincipalComponents,
    Standardise,
    UnitDistance,
    Whiten,
    WhitenWithinClasses,
)
from skhsi._views.terms import Table, Term
from skhsi.kernels import Linear, Matern32

_LEAST_BANDS = 24  # With fewer, neighbouring columns say little about slopes or windows.
_LEAST_WINDOW = 4  # Bands.
_LEVEL_BINS, _SLOPE_BINS, _NETWORK_BINS = 45, 95, 400
_LEAST_SCALE = 0.05  # Of the median band's deviation: a nearly dead band must not be blown up.
_DARK = 0.01  # Of the usual brightness: keeps the shape of a black pixel finite.
_CLASS_WIDTH = 0.7  # In median distances between training samples.
# More numeric covariates are a second sensor, and get only their joint term.
_MOST_SEPARATE_COVARIATES = 6
_COVARIATE = -3.5  # The log variance of a covariate's term: it must earn its weight.


def regressor_terms(table: Table, columns: Ints) -> list[Term]:
    """The terms of the spectrum and of each covariate."""
    bands, covariates = table.split(columns)
    return (spectral_terms(table, bands) if len(bands) else []) + covariate_terms(table, covariates)


def spectral_terms(table: Table, bands: Ints) -> list[Term]:
    """Linear and Matérn terms. Their views have unit size, so no length scale needs tuning.

    An isotropic kernel on raw spectra sees little but brightness. These views bring up the small
    directions that carry the chemistry, each in its own way, and windows let the labels point to
    the wavelengths that matter.
    """
    whiten_scaled, whiten_raw = (
        partial(Whiten, least_scale=_LEAST_SCALE),
        partial(Whiten, standardise=False),
    )

    def term(name: str, steps: list, whiten: Whiten, width: float | None, prior: float) -> Term:
        """A Matérn term of this ``width``, or a linear one. ``prior`` is its log variance."""
        # `| 1` rounds up to an odd number. That has no cut in the middle, so the order of the bands
        # does not matter.
        n = min(whiten.n_windows, len(bands) // _LEAST_WINDOW | 1)
        view = Chain([Columns(bands), *steps, replace(whiten, n_windows=n)])
        kernel = Linear(1.0, "fixed") if width is None else Matern32(width / n**0.5, "fixed")
        return Term(name, view, kernel, prior, n)

    if len(bands) < _LEAST_BANDS:
        return [
            term("broad_linear", [], Whiten(3e-2), None, -1.5),
            term("fine_linear", [], Whiten(3e-4), None, -1.5),
            term("bands_smooth", [], Whiten(3e-4), 2.0, -1.5),
        ]
    shape = BoundedSNV.around(table.X[:, bands])
    slope, broad_slope = Slope(0.002), Slope(0.006)
    # Narrow features are for the linear terms. In bins, the others predict as well, and sooner.
    coarse = Bins(len(bands), min(len(bands), _LEVEL_BINS))
    coarse_slope = [broad_slope, Bins(len(bands) - 1, min(len(bands) - 1, _SLOPE_BINS))]
    return [  # The name, the steps, the whitening, the width and the prior log variance.
        term("fine_linear", [], whiten_raw(1e-4), None, -4.3),
        term("bands_linear", [], whiten_scaled(3e-3, n_windows=11), None, -2.7),
        term("bands_smooth", [coarse], whiten_scaled(3e-4), 2.0, -1.9),
        term("bands_local", [coarse], whiten_scaled(1e-2), 0.7, -2.1),
        term("slope_linear", [slope], whiten_scaled(None, n_windows=15), None, -2.3),
        term("slope_regions", coarse_slope, whiten_scaled(0.1, n_windows=5), 2.0, -0.6),
        term("shape_linear", [shape], whiten_scaled(1e-2, n_windows=11), None, -2.3),
        term("shape_smooth", [shape, coarse], whiten_raw(0.1), 2.0, -2.3),
        term("shape_slope_fine", [shape, broad_slope], whiten_scaled(3e-2), None, -3.3),
        term(
            "shape_slope_linear",
            [shape, broad_slope],
            whiten_scaled(None, n_windows=15),
            None,
            -2.2,
        ),
        term("shape_slope_local", [shape, *coarse_slope], whiten_scaled(1.0), 0.7, -1.9),
    ]


def network_inputs(table: Table, columns: Ints) -> list[Chain]:
    """The views that the regressor's network learns from.

    They are the principal scores of the spectra, of their SNV and of both derivatives, and the
    standardised covariates.
    """
    bands, covariates = table.split(columns)
    views = [[*table.steps(column), Standardise()] for column in covariates[:, None]]
    scores = PrincipalComponents(n_components=40, shrinkage=1e-3, length=2.0)
    if len(bands) >= _LEAST_BANDS:
        shape = BoundedSNV.around(table.X[:, bands])
        steps = (
            Bins(len(bands), min(len(bands), _NETWORK_BINS)),
            replace(scores, slope=Slope(0.003)),
        )
        views += [[Columns(bands), *steps], [Columns(bands), shape, *steps]]
    elif len(bands):
        views.append([Columns(bands), Standardise(), scores])
    return [Chain(steps) for steps in views]


def covariate_terms(table: Table, covariates: Ints) -> list[Term]:
    """An effect of each category, and a straight and a smooth one of each number."""
    terms = []
    for column in covariates[:, None]:
        name, steps = table.names[column[0]], table.steps(column)
        if len(steps) > 1:
            terms.append(Term(name, Chain(steps), Linear(1.0, "fixed"), _COVARIATE))
        else:
            view = Chain([*steps, Standardise()])
            terms.append(Term(f"{name}_linear", view, Linear(1.0, "fixed"), _COVARIATE))
            terms.append(Term(f"{name}_smooth", view, Matern32(1.5, "fixed"), _COVARIATE))
    return terms


def classifier_terms(
    table: Table, columns: Ints, further_blocks: list[str], with_windows: bool
) -> list[Term]:
    """Band groups for noisy pixels, and the regressor's linear terms for narrow features.

    Each further block of spatial features has a view of its own. Only weights that are judged on
    held-out rows can tell so many windows apart, so the hinge loss goes without them.
    """
    bands, covariates = table.split(columns)
    is_number = np.array([n is None for n in table.covariates.n_levels(covariates)], dtype=bool)
    numbers = covariates[is_number]
    terms = covariate_terms(
        table, covariates[~is_number | (len(numbers) <= _MOST_SEPARATE_COVARIATES)]
    )
    smooth = Matern32(_CLASS_WIDTH, "fixed")
    if len(numbers) > 1:
        view = Chain([Columns(numbers), Standardise(), UnitDistance()])
        terms.append(Term("covariates", view, smooth, -1.0))
    if not len(bands):
        return terms
    blocks = bands.reshape(len(further_blocks) + 1, -1)
    within = [Standardise(), WhitenWithinClasses(), UnitDistance(supervised=True)]
    whitened = [BandGroups(40, "correlation"), Shape(_DARK, True), *within]
    views = [
        ("groups", 0, [BandGroups(20, "sqeuclidean"), Standardise(), UnitDistance()]),
        ("whitened", 0, whitened),
        *((name, block, whitened) for block, name in enumerate(further_blocks, start=1)),
    ]
    grouped = [
        Term(name, Chain([Columns(blocks[block]), *steps]), smooth, -2.0)
        for name, block, steps in views
    ]
    fine = spectral_terms(table, blocks[0]) if with_windows else []
    # Its other Matérn terms would add little here, and take most of a map's time.
    kept = ("bands_smooth", "shape_slope_local") if blocks.shape[1] >= _LEAST_BANDS else ()
    fine = [t for t in fine if isinstance(t.kernel, Linear) or t.name in kept]
    return grouped + fine + terms
