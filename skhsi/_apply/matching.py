"""Convert the spectra of a table or a scene to the bands and the scale of a model, or refuse to.

This is settled on the metadata and a sample of the spectra, before any prediction is made.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhsi._apply.predictor import Prediction, Predictor
from skhsi._apply.scale import Source, conversion_factor, level_ratio
from skhsi._spectral.resampling import SAME, Reconstruction, fit_reconstruction, spacing
from skhsi._spectral.summary import EQUAL_WITHIN, Levels, TrainingSummary
from skhsi._spectral.suspects import screen_scans
from skhsi._spectral.units import Axis, amount, check_comparable, describe, in_unit
from skhsi._utils.log import listed, note
from skhsi._utils.sampling import subsampled
from skhsi._utils.threads import own_threads
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io import Bands
from skhsi.io._bands import Spectra, common_bands, weights_between
from skhsi.io._values import is_flat

# Bands that are further apart than this, in nm, miss absorption features that a finer model uses.
_MAX_STEP = 25.0
# Fine bands are restored from coarse ones with up to this many training spectra.
_MAX_TRAINING_SPECTRA = 2000
# Training files must each cover this fraction of the first file's bands.
_MIN_COVERED = 0.5


@dataclass(frozen=True)
class Match:
    """How to convert a source's spectra. The methods take spectra of ``bands`` alone.

    Attributes
    ----------
    bands : ndarray of int
        The positions of the source's bands that must be read.
    weights : sparse array of shape (n_model_bands, len(bands)), or None
        The resampling matrix. None if those are the model's bands already.
    coarse : pair of ndarray, or None
        The centres and widths of ``bands``, if they are so coarse that detail must be restored.
    factor : float
        It converts the source's reflectance scale to the model's.
    reconstruction : Reconstruction or None
        It restores that detail from the training set.
    added_variance : ndarray of shape (n_traits,), or None
        What the errors of the reconstruction add to the variance of each trait.
    folded : Predictor or None
        The model with the reconstruction folded into it, which is many times quicker.
    """

    bands: Ints
    weights: Any = None
    coarse: tuple[Floats, Floats] | None = None
    factor: float = 1.0
    reconstruction: Reconstruction | None = None
    added_variance: Floats | None = None
    folded: Predictor | None = None

    @classmethod
    def of(cls, matrix: Any, good: Bools) -> "Match":
        """The match that gives the ``good`` rows of a resampling matrix. None is the identity."""
        if matrix is None:
            return cls(np.flatnonzero(good))
        matrix = matrix[np.flatnonzero(good)]
        used = np.unique(matrix.indices).astype(np.intp)
        return cls(used, matrix[:, used])

    def observed(self, spectra: Floats) -> Floats:
        """The spectra resampled to the model's bands and scale, with no detail restored."""
        scaled = self._scaled(spectra)
        if self.weights is None:
            return scaled
        rows = scaled.reshape(-1, scaled.shape[-1]) @ self.weights.T.astype(scaled.dtype)
        return rows.reshape(*scaled.shape[:-1], self.weights.shape[0])

    def for_model(self, spectra: Floats) -> Floats:
        """The best estimate of what the model's instrument would have measured."""
        if self.reconstruction is None:
            return self.observed(spectra)
        return self.reconstruction(self._scaled(spectra))

    def predict(self, model: Predictor, spectra: Floats, covariates: Any = None) -> Prediction:
        """Predict from single spectra, with a model that has no spatial features."""
        if self.folded is not None:
            coarse = self._scaled(spectra)
            return self.folded(coarse, coarse, self.added_variance)
        observed = self.observed(spectra)
        features = observed if self.reconstruction is None else self.for_model(spectra)
        return model(features, observed, self.added_variance, covariates)

    def depth(self, model: Predictor) -> int:
        """The most values that a prediction holds for each spectrum."""
        n_bands = len(self.bands) if self.folded else max(len(self.bands), model.n_bands or 0)
        return n_bands * model.n_blocks

    def _scaled(self, spectra: Floats) -> Floats:
        return spectra if self.factor == 1 else spectra * float(self.factor)


def has_data(spectra: Floats) -> Bools:
    """Which spectra, along the last axis, have a value in every band and are not fill."""
    varied = ~is_flat(spectra) if spectra.shape[-1] > 2 else spectra.any(axis=-1)
    return np.asarray(np.isfinite(spectra).all(axis=-1) & varied)


def match_each_other(sources: Sequence[Source], remedy: str) -> tuple[Bands, list[Any]]:
    """The bands that several training files share, and each file's matrix for :meth:`Match.of`."""
    parts = [Spectra(source.name, source.bands, source.sample) for source in sources]
    return common_bands(parts, _MIN_COVERED, remedy)


def match_source(
    model: Predictor, source: Source, max_gap: float | None, typical: Bools | slice = slice(None)
) -> Match:
    """Match the bands, the scale and the noise of a source to a model.

    The scale and the noise are estimated from the ``typical`` rows of the source's sample.
    """
    match, record = match_bands(model, source, max_gap), model.record
    sample = source.sample[typical]
    spectra = sample[:, match.bands]
    spectra = spectra[has_data(spectra)]
    if not len(spectra):
        empty = np.flatnonzero(~np.isfinite(sample).any(axis=0)) + 1
        named = f" Bands {', '.join(map(str, empty[:8]))} are empty." if len(empty) else ""
        raise ValueError(
            f"No spectrum of {source.name} has data in every band that the model needs.{named} "
            "Name the bad bands with `bad_bands`, and train without them."
        )
    match = replace(match, factor=_scale_factor(model, match, spectra, source))
    if match.coarse is None or record.summary is None:
        return match
    spectra = spectra * match.factor
    reconstruction, errors = fit_reconstruction(
        _training_spectra(model, record.summary), record.wavelengths, *match.coarse, spectra
    )
    # Pair each of the reconstruction's errors with a spectrum, repeating spectra if necessary.
    paired = np.resize(subsampled(spectra, len(errors)), (len(errors), len(match.bands)))
    added_variance = model.added_variance(reconstruction(paired), errors)
    folded = model.folded(reconstruction, match.weights)
    return replace(
        match, reconstruction=reconstruction, added_variance=added_variance, folded=folded
    )


def match_bands(model: Predictor, source: Source, max_gap: float | None) -> Match:
    """Match the bands alone. If the source has an empty sample, this uses only its metadata."""
    record = model.record
    if model.covariates and not source.has_covariates:
        raise ValueError(
            f"Beside the spectrum, the model takes {listed(model.covariates)}, which {source.name} "
            "does not hold. For a scene, give their images with `covariates`."
        )
    if record.wavelengths is None:
        match = Match(_bands_by_count(model, source))
    else:
        match = _match_by_wavelength(model, source, max_gap)
    if record.summary is None and not (record.reflectance_scale or model.ignores_scale):
        raise ValueError(
            f"This model ({model.description}) keeps no record of its training spectra, so a wrong "
            "scale would go unnoticed. Fit it inside skhsi.SpectralModel, or give the value that "
            "meant 100% reflectance in its training data with `model_scale`, such as 1 or 100."
        )
    return match


@own_threads()
def note_if_shifted(
    model: Predictor, match: Match, spectra: Floats, name: str, remedy: str
) -> bool:
    """Whether spectra of ``match.bands`` differ as a whole from the training set. If so, say so."""
    features = np.tile(match.for_model(spectra), model.n_blocks)
    if shifted := model.is_shifted(features, match.observed(spectra)):
        note(
            f"As a batch, the spectra of {name} are shifted from the training set. They differ "
            "from it as a whole, as those of another instrument, site or season do. The "
            f"predictions may share an error that their stated uncertainty leaves out. {remedy}"
        )
    return shifted


def _training_spectra(model: Predictor, summary: TrainingSummary) -> Floats:
    """The model's own training spectra without strange scans, or else simulated ones."""
    if (kept := model.training_spectra) is None:
        return summary.simulate(summary.count)[:, : model.n_bands]
    kept = subsampled(kept, _MAX_TRAINING_SPECTRA)[:, : model.n_bands]
    return kept[~screen_scans(kept).strange]


def _match_by_wavelength(model: Predictor, source: Source, max_gap: float | None) -> Match:
    record, usable, name = model.record, _usable_bands(model, source), source.name
    centres, target = usable.wavelengths, record.wavelengths
    if centres is None:
        raise ValueError(
            f"The model needs {describe(target, record.unit)}, but {name} does not give its "
            "wavelengths. Supply them with `wavelengths`."
        )
    check_comparable(Axis(centres, usable.unit), name, Axis(target, record.unit), "the model")
    for bands in (np.flatnonzero(usable.good), np.arange(len(centres))):
        same = len(bands) == len(target) and np.abs(centres[bands] - target).max() <= SAME
        if same and usable.good[bands].all():
            return Match(bands)

    model_step = float(np.median(spacing(target)))
    # Bands of unknown width at the model's own step most likely have the model's own width, and
    # then must not be blurred any further.
    may_be_narrower = usable.fwhm is not None or np.median(spacing(centres)) < 0.75 * model_step
    # A band of unknown width still measures about half a step to each side.
    widths = spacing(centres) if usable.fwhm is None else usable.fwhm
    matrix, covered = weights_between(
        usable,
        name,
        Bands.on(Axis(target, record.unit), len(target)),
        "the model",
        target_fwhm=record.fwhm if may_be_narrower else None,
        source_fwhm=widths,
        max_gap=max_gap,
    )
    like = f"`like={name!r}`" if os.path.exists(name) else "`like`"
    remedy = f"Train on its good bands with {like}."
    if not covered.all():
        if (source.bands.good & ~usable.good).any():
            remedy = f"If a blank band is real, list the bad ones with `bad_bands`. {remedy}"
        if usable.unit != record.unit:
            remedy += f" It has {usable.describe()}; if that unit is wrong, give `unit`."
        raise ValueError(
            f"{name} lacks good bands at {describe(target, record.unit, ~covered)}, which the "
            f"model needs. {remedy}"
        )

    match = Match.of(matrix, covered)
    used = centres[match.bands]
    distance = np.array([np.abs(used - centre).min() for centre in target])
    if distance.max() <= SAME and matrix.nnz == len(target):  # The matrix only picks bands.
        return match
    step = float(np.median(spacing(centres)[match.bands]))
    step_text, model_step_text = _step_text(used, record.unit), _step_text(target, record.unit)
    if step > max(_MAX_STEP, 2 * model_step, max_gap or 0) + SAME:
        raise ValueError(
            f"The bands of {name} are {step_text} apart, too coarse for a model fitted at "
            f"{model_step_text}. {remedy}"
        )
    note(
        f"Resampled {len(used)} bands of {name} ({step_text} apart) to the model's "
        f"{len(target)} ({model_step_text} apart)."
    )
    if step < 1.5 * model_step:
        return match
    if record.summary is None:
        note(
            "Interpolation cannot restore the detail that this model may rely on, and can bias it. "
            "Fit it inside skhsi.SpectralModel, or on spectra resampled to these bands."
        )
        return match
    return replace(match, coarse=(used, widths[match.bands]))


def _step_text(wavelengths: Floats, unit: str) -> str:
    return amount(float(np.median(spacing(in_unit(wavelengths, unit)))), unit)


def _bands_by_count(model: Predictor, source: Source) -> Ints:
    """The bands to read for a model that does not know its wavelengths."""
    declared, usable, mask = source.bands, source.usable, model.record.band_mask
    every_band = np.ones(len(declared), bool)
    if mask is None:
        candidates = [every_band, declared.good, usable.good]
    else:
        candidates = [mask if len(mask) == len(declared) else every_band]
    chosen = next((own for own in candidates if model.n_bands in (None, own.sum())), None)
    if chosen is None:
        raise ValueError(
            f"The model takes {model.n_bands} bands and does not know their wavelengths, but "
            f"{source.name} has {len(declared)} bands, {declared.good.sum()} of them good. Fit it "
            "on a data frame whose columns are named by wavelength, or inside skhsi.SpectralModel."
        )
    bands = np.flatnonzero(chosen)
    blank = np.flatnonzero((declared.good & ~usable.good)[bands])
    n_bad = (chosen & ~usable.good).sum()
    if len(blank):
        n_bad -= _were_blank_in_training(model, source, bands[blank], blank).sum()
    if n_bad and model.n_bands:
        raise ValueError(
            f"The model takes bands that are blank or marked as bad in {source.name} ({n_bad} in "
            "all). Fit it without them or, if they are real, say so with `bad_bands=[]`."
        )
    return bands


def _usable_bands(model: Predictor, source: Source) -> Bands:
    """The source's bands. A blank one is bad, unless the model saw the same value in training."""
    usable, centres, target = source.usable, source.bands.wavelengths, model.record.wavelengths
    blank = np.flatnonzero(source.bands.good & ~usable.good)
    if centres is None or not len(blank):
        return usable
    distance = np.abs(centres[blank, None] - target)
    nearest = distance.argmin(axis=1)
    has_counterpart = distance.min(axis=1) <= spacing(target)[nearest] / 2 + SAME
    good = usable.good.copy()
    good[blank] = has_counterpart & _were_blank_in_training(model, source, blank, nearest)
    return replace(usable, good=good)


def _were_blank_in_training(
    model: Predictor, source: Source, blank: Ints, model_bands: Ints
) -> Bools:
    """Whether each ``blank`` band of the source has a value that is usual in its model band.

    That holds if the model's band was constant at that value, or if the value is zero and the
    model's band was clipped at zero in some training spectra.
    """
    summary, other_bands = model.record.summary, np.abs(source.sample[:, source.usable.good])
    if summary is None or not np.isfinite(other_bands).any():
        return np.zeros(len(blank), bool)
    factor = level_ratio(summary.levels.typical, float(np.nanmean(other_bands)))
    values = np.fmax.reduce(source.sample[:, blank]) * factor
    tolerance = EQUAL_WITHIN * summary.levels.typical
    clipped = (np.abs(values) <= tolerance) & summary.clipped[model_bands]
    return clipped | (np.abs(summary.constant[model_bands] - values) <= tolerance)


def _scale_factor(model: Predictor, match: Match, spectra: Floats, source: Source) -> float:
    summary = model.record.summary
    trained = None if summary is None else summary.levels
    # Resampling gives fractions, so only the spectra as they were read can show that they are
    # bytes.
    new = Levels.of(match.observed(spectra))._replace(are_bytes=Levels.of(spectra).are_bytes)
    if not model.ignores_scale:
        return conversion_factor(trained, model.record.reflectance_scale, new, source)
    # Any factor gives the same prediction, but the novelty score needs about the right one.
    return 1.0 if trained is None else level_ratio(trained.typical, new.typical)
