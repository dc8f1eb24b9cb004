"""Turn the bands of a table or a scene into those that a model was fitted on, or refuse to."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhsi._apply.predictor import Predictor
from skhsi._apply.scale import scale_factor
from skhsi._apply.source import Source
from skhsi._spectral.resampling import (
    SAME,
    Reconstruction,
    band_weights,
    fit_reconstruction,
    spacing,
)
from skhsi._spectral.summary import EQUAL_WITHIN, Levels, TrainingSummary
from skhsi._spectral.suspects import screen_scans
from skhsi._spectral.units import Axis, amount, check_comparable, describe, in_unit
from skhsi._utils.log import listed, note
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Bands
from skhsi.io._values import is_flat

# Bands further apart than this, in nm, miss whole absorption features that a finer model uses.
_WIDEST_STEP = 25.0
_MOST_SPECTRA = 2000  # To learn the fine bands from.


@dataclass(frozen=True)
class Match:
    """``bands`` are the source bands to read. The methods take spectra of those alone."""

    bands: Ints
    weights: Any = None  # Sparse, (n_model_bands, len(bands)); None if they are the same bands.
    coarse: tuple[Floats, Floats] | None = None  # Centres and widths, if they are to be refined.
    factor: float = 1.0
    reconstruction: Reconstruction | None = None
    added_variance: Floats | None = None  # Of each trait, from the error of that reconstruction.

    def observed(self, spectra: Floats) -> Floats:
        """The spectra at the model's bands and scale, with nothing of the training set in them."""
        scaled = self._scaled(spectra)
        return scaled if self.weights is None else scaled @ self.weights.T.astype(scaled.dtype)

    def for_model(self, spectra: Floats) -> Floats:
        """The best estimate of what the model's instrument would have measured."""
        if self.reconstruction is None:
            return self.observed(spectra)
        return self.reconstruction(self._scaled(spectra))

    def _scaled(self, spectra: Floats) -> Floats:
        return spectra if self.factor == 1 else spectra * float(self.factor)


def match_source(
    model: Predictor, source: Source, max_gap: float | None, judged: Bools | slice = slice(None)
) -> Match:
    """Settle bands, scale and noise. The latter two are ``judged`` on some rows of the sample."""
    match = match_bands(model, source, max_gap)
    sample = source.sample[judged]
    spectra = sample[:, match.bands]
    spectra = spectra[has_data(spectra)]
    if not len(spectra):
        empty = np.flatnonzero(~np.isfinite(sample).any(axis=0)) + 1
        named = f" Bands {', '.join(map(str, empty[:8]))} are empty." if len(empty) else ""
        raise ValueError(
            f"No spectrum of {source.name} has data in every band that the model needs.{named} "
            "Name the bad bands with `bad_bands`, and train without them."
        )
    match = replace(match, factor=_factor(model, match, spectra, source))
    if match.coarse is None or model.summary is None or model.wavelengths is None:
        return match
    spectra = spectra * match.factor
    reconstruction, errors = fit_reconstruction(
        _training_spectra(model, model.summary), model.wavelengths, *match.coarse, spectra
    )
    typical = reconstruction(
        np.resize(subsampled(spectra, len(errors)), (len(errors), len(match.bands)))
    )
    added = model.added_variance(typical, errors)
    return replace(match, reconstruction=reconstruction, added_variance=added)


def _training_spectra(model: Predictor, summary: TrainingSummary) -> Floats:
    """Those that the model keeps, without strange scans, or else simulated ones."""
    if (kept := model.training_spectra) is None:
        return summary.simulate(summary.count)[:, : model.n_bands]
    kept = subsampled(kept, _MOST_SPECTRA)[:, : model.n_bands]
    return kept[~screen_scans(kept).strange]


def has_data(spectra: Floats) -> Bools:
    """Which spectra, along the last axis, have a value in every band and are no fill."""
    varied = ~is_flat(spectra) if spectra.shape[-1] > 2 else spectra.any(axis=-1)
    return np.asarray(np.isfinite(spectra).all(axis=-1) & varied)


def match_bands(model: Predictor, source: Source, max_gap: float | None) -> Match:
    """Relate the bands. Without a sample, this goes by the metadata alone."""
    if model.covariates and not source.has_covariates:
        raise ValueError(
            f"Beside the spectrum, the model takes {listed(model.covariates)}, which {source.name} "
            "does not hold. For a scene, give their images with `covariates`."
        )
    if model.wavelengths is None:
        match = Match(_by_count(model, source))
    else:
        match = _by_wavelength(model, source.bands, _usable(model, source), source.name, max_gap)
    if model.summary is None and not (model.reflectance_scale or model.ignores_scale):
        raise ValueError(
            f"This model ({model.description}) keeps no record of its training spectra, so a wrong "
            "scale would go unnoticed. Fit it inside skhsi.SpectralModel, or give the value that "
            "meant 100% reflectance in its training data with `model_scale`, such as 1 or 100."
        )
    return match


def _by_wavelength(
    model: Predictor, declared: Bands, usable: Bands, name: str, max_gap: float | None
) -> Match:
    source, target = usable.wavelengths, model.wavelengths
    assert target is not None
    if source is None:
        raise ValueError(
            f"The model needs {describe(target, model.unit)}, but {name} does not give its "
            "wavelengths. Supply them with `wavelengths`."
        )
    check_comparable(Axis(source, usable.unit), name, Axis(target, model.unit), "the model")
    for bands in (np.flatnonzero(usable.good), np.arange(len(source))):
        same = len(bands) == len(target) and np.abs(source[bands] - target).max() <= SAME
        if same and usable.good[bands].all():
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
    like = f"`like={name!r}`" if os.path.exists(name) else "`like`"
    remedy = f"Train on its good bands with {like}."
    if not covered.all():
        blank = ""
        if (declared.good & ~usable.good).any():
            blank = " If a blank band is real, list the bad ones with `bad_bands`."
        if usable.unit != model.unit:
            remedy += f" It has {usable.describe()}; if that unit is wrong, give `unit`."
        raise ValueError(
            f"{name} lacks good bands at {describe(target, model.unit, ~covered)}, which the model "
            f"needs.{blank} {remedy}"
        )
    bands = np.unique(matrix.indices).astype(np.intp)
    matrix = matrix[:, bands]
    distance = np.array([np.abs(source[bands] - centre).min() for centre in target])
    if distance.max() <= SAME and matrix.nnz == len(target):
        return Match(bands, matrix)
    step = float(np.median(spacing(source)[bands]))
    apart, own = _step(source[bands], model.unit), _step(target, model.unit)
    if step > max(_WIDEST_STEP, 2 * own_step, max_gap or 0) + SAME:
        raise ValueError(
            f"The bands of {name} are {apart} apart, too coarse for a model fitted at {own}. "
            f"{remedy}"
        )
    note(
        f"Resampled {len(bands)} bands of {name} ({apart} apart) to the model's "
        f"{len(target)} ({own} apart)."
    )
    if step < 1.5 * own_step:
        return Match(bands, matrix)
    if model.summary is None:
        note(
            "Interpolation cannot restore the detail that this model may rely on, and can bias it. "
            "Fit it inside skhsi.SpectralModel, or on spectra resampled to these bands."
        )
        return Match(bands, matrix)
    return Match(bands, matrix, (source[bands], width[bands]))


def _step(wavelengths: Floats, unit: str) -> str:
    return amount(float(np.median(spacing(in_unit(wavelengths, unit)))), unit)


def _factor(model: Predictor, match: Match, spectra: Floats, source: Source) -> float:
    trained = None if model.summary is None else model.summary.levels
    new = Levels.of(match.observed(spectra))._replace(are_bytes=Levels.of(spectra).are_bytes)
    if not model.ignores_scale:
        return scale_factor(trained, model.reflectance_scale, new, source)
    # Any factor gives the same prediction. The novelty score still wants about the right one.
    return 1.0 if trained is None else _unit_ratio(trained.typical, new.typical)


def _unit_ratio(trained: float, new: float) -> float:
    """The ratio of two levels, as the power of ten that it is near, if there is one."""
    exponent = float(np.log10(trained / new)) if trained and new else 0.0
    return 10.0 ** (round(exponent) if abs(exponent - round(exponent)) < 0.3 else exponent)


def _usable(model: Predictor, source: Source) -> Bands:
    """The source's bands, less the blank ones that were not like that in training."""
    usable, own = source.usable, source.bands.wavelengths
    blank = np.flatnonzero(source.bands.good & ~usable.good)
    if own is None or model.wavelengths is None or not len(blank):
        return usable
    distance = np.abs(own[blank, None] - model.wavelengths)
    nearest = distance.argmin(axis=1)
    within = distance.min(axis=1) <= spacing(model.wavelengths)[nearest] / 2 + SAME
    good = usable.good.copy()
    good[blank] = within & _as_in_training(model, source, blank, nearest)
    return replace(usable, good=good)


def _as_in_training(model: Predictor, source: Source, blank: Ints, counterparts: Ints) -> Bools:
    """Whether constant bands hold a value that their counterparts had in training too."""
    others = np.abs(source.sample[:, source.usable.good])
    if model.summary is None or not np.isfinite(others).any():
        return np.zeros(len(blank), bool)
    summary, typical = model.summary, model.summary.levels.typical
    factor = _unit_ratio(typical, float(np.nanmean(others)))
    value, tolerance = np.fmax.reduce(source.sample[:, blank]) * factor, EQUAL_WITHIN * typical
    clipped = (np.abs(value) <= tolerance) & summary.clipped[counterparts]
    return clipped | (np.abs(summary.constant[counterparts] - value) <= tolerance)


def _by_count(model: Predictor, source: Source) -> Ints:
    declared, usable, name = source.bands, source.usable, source.name
    everything = np.ones(len(declared), bool)
    if model.band_mask is None:
        choices = [everything, declared.good, usable.good]
    else:
        choices = [model.band_mask if len(model.band_mask) == len(declared) else everything]
    chosen = next((mask for mask in choices if model.n_bands in (None, mask.sum())), None)
    if chosen is None:
        raise ValueError(
            f"The model takes {model.n_bands} bands and does not know their wavelengths, but "
            f"{name} has {len(declared)} bands, {declared.good.sum()} of them good. Fit it on a "
            "data frame whose columns are named by wavelength, or inside skhsi.SpectralModel."
        )
    bands = np.flatnonzero(chosen)
    blank = np.flatnonzero((declared.good & ~usable.good)[bands])
    real = _as_in_training(model, source, bands[blank], blank).sum() if len(blank) else 0
    if (bad := (chosen & ~usable.good).sum() - real) and model.n_bands:
        raise ValueError(
            f"The model takes bands that are blank or marked as bad in {name} ({bad} in all). Fit "
            "it without them or, if they are real, say so with `bad_bands=[]`."
        )
    return bands
