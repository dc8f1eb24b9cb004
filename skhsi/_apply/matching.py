"""Turn the bands of a table or a scene into those that a model was fitted on, or refuse to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhsi._apply.predictor import Predictor
from skhsi._apply.scale import Levels, check_derivatives, scale_factor
from skhsi._spectral.band_weights import SAME, band_weights, spacing
from skhsi._spectral.reconstruction import Detail
from skhsi._spectral.wavelengths import describe
from skhsi._utils.log import note
from skhsi._utils.typing import Floats, Ints
from skhsi.io import Bands

# Bands further apart than this, in nm, miss whole absorption features that a finer model uses.
_WIDEST_STEP = 25.0


@dataclass(frozen=True)
class Match:
    """``bands`` are the source bands to read. The methods take spectra of those alone."""

    bands: Ints
    weights: Any = None  # Sparse, (n_model_bands, len(bands)); None if they are the same bands.
    coarse: tuple[Floats, Floats] | None = None  # Centres and widths, if detail is to be restored.
    detail: Detail | None = None
    factor: float = 1.0

    def observed(self, spectra: Floats) -> Floats:
        """The spectra at the model's bands and scale, with nothing of the training set in them."""
        scaled = spectra if self.factor == 1 else spectra * self.factor
        return scaled if self.weights is None else scaled @ self.weights.T

    def for_model(self, spectra: Floats) -> Floats:
        """The best estimate of what the model's instrument would have measured."""
        return self.observed(spectra) if self.detail is None else self.detail(spectra * self.factor)


def match_bands(
    model: Predictor, declared: Bands, usable: Bands, name: str, max_gap: float | None
) -> Match:
    """Relate the bands. ``usable`` also leaves out blank bands that nothing declares bad."""
    if model.wavelengths is None:
        return Match(_by_count(model, declared, usable, name))
    source, target = usable.wavelengths, model.wavelengths
    if source is None:
        raise ValueError(
            f"The model needs {describe(target)}, but {name} does not give its wavelengths. "
            "Supply them with --wavelengths."
        )
    for bands in (np.flatnonzero(usable.good), np.arange(len(source))):
        same = len(bands) == len(target) and np.abs(source[bands] - target).max() <= SAME
        if same and (usable.good[bands] | declared.good[bands] & _blank_in_training(model)).all():
            return Match(bands)
    own_step = float(np.median(spacing(target)))
    # An unknown width at the model's own step is most likely the model's own width.
    finer = usable.fwhm is not None or np.median(spacing(source)) < 0.75 * own_step
    # A band without a stated width still measures about half a step to each side.
    width = spacing(source) if usable.fwhm is None else usable.fwhm
    matrix, covered = band_weights(
        source,
        target,
        target_fwhm=model.fwhm if finer else None,
        source_fwhm=width,
        good=usable.good,
        max_gap=max_gap,
    )
    remedy = f"Train on its good bands with: skhsi fit ... --like {name}"
    if not covered.all():
        blank = " If a blank band is real, list the bad ones with --bad-bands." * bool(
            (declared.good & ~usable.good).any()
        )
        raise ValueError(
            f"{name} lacks good bands at {describe(target, ~covered)}, which the model needs."
            f"{blank} {remedy}"
        )
    bands = np.unique(matrix.indices).astype(np.intp)
    matrix = matrix[:, bands]
    distance = np.array([np.abs(source[bands] - centre).min() for centre in target])
    if distance.max() <= SAME and matrix.nnz == len(target):
        return Match(bands, matrix)
    step = float(np.median(spacing(source)[bands]))
    if step > max(_WIDEST_STEP, 2 * own_step, max_gap or 0) + SAME:
        raise ValueError(
            f"The bands of {name} are {step:.3g} nm apart, too coarse for a model fitted at "
            f"{own_step:.3g} nm. {remedy}"
        )
    note(
        f"Resampled {len(bands)} bands of {name} ({step:.3g} nm apart) to the model's "
        f"{len(target)} ({own_step:.3g} nm apart)."
    )
    if step < 1.5 * own_step:
        return Match(bands, matrix)
    if model.training is None:
        note(
            "Interpolation cannot restore the detail that this model may rely on, and can bias it. "
            "Fit it inside skhsi.SpectralModel, or on spectra resampled to these bands."
        )
        return Match(bands, matrix)
    return Match(bands, matrix, (source[bands], width[bands]))


def match_scale(
    match: Match,
    model: Predictor,
    sample: Floats,
    scale: float | None,
    stored_scale: float | None,
    name: str,
) -> Match:
    """Add what only a sample of the source's spectra can tell: their scale and their noise."""
    spectra = sample[:, match.bands]
    whole = np.isfinite(spectra).all(axis=1)
    if not whole.any():
        empty = np.flatnonzero(~np.isfinite(sample).any(axis=0)) + 1
        named = f" Bands {', '.join(map(str, empty[:8]))} are empty." if len(empty) else ""
        raise ValueError(
            f"No spectrum of {name} has data in every band that the model needs.{named} Name the "
            "bad bands with --bad-bands, and train without them."
        )
    factor = _factor(model, match.observed(spectra[whole]), scale, stored_scale, name)
    if match.coarse is None or model.training is None or model.wavelengths is None:
        return replace(match, factor=factor)
    detail = Detail.fit(model.training, model.wavelengths, *match.coarse, spectra[whole] * factor)
    return replace(match, factor=factor, detail=detail)


def _factor(
    model: Predictor, spectra: Floats, scale: float | None, stored_scale: float | None, name: str
) -> float:
    if model.ignores_scale and model.levels is None:
        return 1.0
    declared = model.reflectance_scale and scale
    if not declared and (ratio := model.derivative_ratio(spectra / (scale or 1))) is not None:
        check_derivatives(ratio, name)
        return 1 / (scale or 1)
    levels = Levels.of(spectra)
    return scale_factor(model.levels, model.reflectance_scale, levels, scale, stored_scale, name)


def _blank_in_training(model: Predictor) -> Any:
    return model.training is not None and model.training.mean == 0


def _by_count(model: Predictor, declared: Bands, usable: Bands, name: str) -> Ints:
    if model.band_mask is not None:
        if len(model.band_mask) == len(declared):
            choices = [model.band_mask]
        else:
            choices = [np.ones(len(declared), bool)]
    else:
        choices = [np.ones(len(declared), bool), declared.good, usable.good]
    for chosen in choices:
        if model.n_bands in (None, chosen.sum()):
            if (bad := int((chosen & ~declared.good).sum())) and model.n_bands:
                raise ValueError(
                    f"The model takes {bad} bands that {name} marks as bad. Fit it without them "
                    "or, if it was fitted on them, override the list with --bad-bands none."
                )
            return np.flatnonzero(chosen)
    raise ValueError(
        f"The model takes {model.n_bands} bands and does not know their wavelengths, but {name} "
        f"has {len(declared)} bands, {declared.good.sum()} of them good. Fit it on a data frame "
        "whose column names are the wavelengths as text, or inside skhsi.SpectralModel."
    )
