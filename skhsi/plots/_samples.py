"""A report's figures along the spectrum."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from skhsi._compose.folds import class_strata
from skhsi._estimators.gp.regressor import MultitaskGPRegressor
from skhsi._estimators.wrappers import unwrap
from skhsi._spectral.scaling import standardised
from skhsi._utils.typing import Floats
from skhsi.plots._bands import BandRelevanceDisplay, draw_curves

_SIZE = (9.5, 3.4)


def spectra_figure(samples: Any) -> Figure:
    """The spread of a training set's spectra."""
    spectra, wavelengths = _spectra(samples)
    least, low, median, high, most = np.quantile(spectra, [0, 0.05, 0.5, 0.95, 1], axis=0)
    curves = {"greatest": most, "95%": high, "median": median, "5%": low, "least": least}
    figure = Figure(_SIZE, layout="constrained")
    ax = figure.add_subplot(ylabel="Value")
    ax.set_prop_cycle(color=["0.7", "#7fb1d6", "#12496e", "#7fb1d6", "0.7"])
    draw_curves(ax, curves, wavelengths, samples.bands.unit)
    return figure


def relevance_figure(model: Any, samples: Any) -> tuple[Figure, str]:
    """The regressor's own relevance, or else what each band tells alone; and which of the two."""
    figure = Figure(_SIZE, layout="constrained")
    ax, (steps, final, _) = figure.add_subplot(), unwrap(model)
    average = "Above the dashes is more than average."
    if isinstance(final, MultitaskGPRegressor) and not steps:
        BandRelevanceDisplay.from_estimator(model, ax=ax)
        return (
            figure,
            f"The root of each band's share in the variance of the predictions. {average}",
        )
    spectra, wavelengths = _spectra(samples)
    if samples.has_traits:
        curves = {
            name: _explained(spectra[y.notna()], y.dropna().to_numpy()[:, None])
            for name, y in samples.y.items()
        }
    else:
        classes = class_strata(np.unique(samples.y, return_inverse=True)[1])
        curves = {"classes": _explained(spectra, classes.astype(float))}
    BandRelevanceDisplay(curves, wavelengths, samples.bands.unit).plot(ax)
    return figure, f"How closely each band alone follows the target, whatever the model. {average}"


def _spectra(samples: Any) -> tuple[Floats, Floats | None]:
    """Without any spatial features."""
    good, wavelengths = samples.bands.good, samples.bands.wavelengths
    return samples.X[:, : good.sum()], None if wavelengths is None else wavelengths[good]


def _explained(spectra: Floats, targets: Floats) -> Floats:
    """Each band's multiple correlation with the targets, scaled to a mean square of 1."""
    if not len(spectra):
        return np.zeros(spectra.shape[1])
    centred = targets - targets.mean(axis=0)
    squares = np.sum((centred @ np.linalg.lstsq(centred, standardised(spectra))[0]) ** 2, axis=0)
    return np.sqrt(squares / (squares.mean() or 1.0))
