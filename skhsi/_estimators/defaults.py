"""The kernels and views that ``kernels=None`` stands for."""

import numpy as np

from skhsi._compose.chain import Chain
from skhsi._compose.maps import Columns, Shape, Slope, StandardNormalVariate
from skhsi._compose.steps import GroupMeans, Standardise, UnitDistance, Whiten, WhitenWithinClasses
from skhsi._compose.terms import Term
from skhsi.kernels import Linear, Matern32

_LEAST_BANDS = 24  # With fewer, neighbouring columns say little about slopes or windows.
_LEAST_SCALE = 0.05  # Of the median band's deviation: a nearly dead band must not be blown up.
_DARK = 0.01  # Of the usual brightness: keeps the shape of a black pixel finite.
_CLASS_WIDTH = 0.7  # In median distances between training samples.


def regressor_terms(n_bands: int) -> list[Term]:
    """Linear and Matérn terms. Their views have unit size, so no length scale needs tuning.

    An isotropic kernel on raw spectra sees little but brightness. These views bring up the small
    directions that carry the chemistry, each in its own way, and the likelihood weighs them.
    """
    linear, smooth = Linear(1.0, "fixed"), Matern32(2.0, "fixed")
    if n_bands < _LEAST_BANDS:
        return [
            Term("broad_linear", Chain([Whiten(3e-2)]), linear),
            Term("fine_linear", Chain([Whiten(3e-4)]), linear),
            Term("bands_smooth", Chain([Whiten(3e-4)]), smooth),
        ]
    windows = Whiten(3e-3, n_windows=min(12, n_bands // 8), least_scale=_LEAST_SCALE)
    slope = Chain([Slope(0.002), Whiten(1e-2, standardise=False)])
    shape = Chain([StandardNormalVariate(), Slope(0.006), Whiten(3e-2, least_scale=_LEAST_SCALE)])
    return [
        Term("broad_linear", Chain([Whiten(3e-2, standardise=False)]), linear),
        Term("fine_linear", Chain([Whiten(1e-4, standardise=False)]), linear),
        Term("windows_linear", Chain([windows]), linear),
        Term("bands_smooth", Chain([Whiten(3e-4, least_scale=_LEAST_SCALE)]), smooth),
        Term("slope_linear", slope, linear),
        Term("slope_smooth", slope, smooth),
        Term("shape_linear", shape, linear),
    ]


def classifier_terms(n_bands: int, further_blocks: list[str]) -> list[Term]:
    """Four views of band groups, and one of each further block of ``n_bands`` spatial features."""
    shape, shape_and_brightness = Shape(_DARK, False), Shape(_DARK, True)
    within = [Standardise(), WhitenWithinClasses(), UnitDistance(supervised=True)]
    between = [Standardise(), WhitenWithinClasses(discriminant=True), UnitDistance(supervised=True)]
    whitened = [GroupMeans(40, "correlation"), shape_and_brightness, *within]
    spectral = {
        "groups": [GroupMeans(20, "sqeuclidean"), Standardise(), UnitDistance()],
        "shape": [GroupMeans(25, "spectral_angle"), shape, *within],
        "whitened": whitened,
        "discriminant": [GroupMeans(60, "sqeuclidean"), shape_and_brightness, *between],
    }
    if n_bands <= 3:  # So few values have next to no shape.
        del spectral["shape"]
    views = [(name, 0, steps) for name, steps in spectral.items()]
    views += [(name, block, whitened) for block, name in enumerate(further_blocks, start=1)]
    bands = np.arange(n_bands)
    return [
        Term(name, Chain([Columns(bands + block * n_bands), *steps]), Matern32(_CLASS_WIDTH))
        for name, block, steps in views
    ]
