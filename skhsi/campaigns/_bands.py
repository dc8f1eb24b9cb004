"""The bands to train on: the good bands of the input, or those of another instrument."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from skhsi._apply.matching import Match
from skhsi._spectral.noise import excess_noise
from skhsi._spectral.resampling import spacing
from skhsi._spectral.units import check_optical
from skhsi._utils.log import note
from skhsi._utils.typing import Floats
from skhsi.campaigns._training_set import TrainingSet
from skhsi.io import Bands, Scene, SpectralTable, is_table, open_scene
from skhsi.io._bands import weights_between
from skhsi.io._reader import as_table
from skhsi.resampling import WATER_BANDS, within

# Below these shares of the signal, noise is the rounding of int16; above, it is no sensor's noise.
# Noise is added only between these fractions of the signal. Less is merely the rounding of int16,
# and more is too much to be a sensor's noise.
_NOISE_SHARES = (2e-4, 0.1)


def usable_bands(data: Scene | SpectralTable, drop_water_bands: bool) -> Bands:
    """The bands to train on. The blank ones, and the water bands if asked, are marked as bad."""
    blank = int((data.bands.good & ~data.usable.good).sum())
    return trained_bands(data.usable, blank, str(data.path), drop_water_bands)


def trained_bands(usable: Bands, n_blank: int, name: str, drop_water_bands: bool) -> Bands:
    """Like :func:`usable_bands`, for bands of which ``n_blank`` are already marked as blank."""
    if n_blank:
        note(f"Left out {n_blank} of the bands of {name} as blank.")
    return _without_water_bands(usable, name) if drop_water_bands else usable


def resampled_like(
    training: TrainingSet, like: Any, drop_water_bands: bool, seed: int
) -> TrainingSet:
    """The samples resampled to the good bands of another scene or table, with its noise added."""
    with ExitStack() as stack:
        if isinstance(like, str | os.PathLike) and not is_table(like):
            like = stack.enter_context(open_scene(like))
        other = like if isinstance(like, Scene) else as_table(like)
        bands, name = usable_bands(other, drop_water_bands), str(other.path)
        training = _with_noise_of(_at_bands_of(training, bands, name), other.sample, name, seed)
    return replace(training, files=training.files + other.files)


def _without_water_bands(bands: Bands, name: str) -> Bands:
    """The bands, with those that water vapour absorbs marked as bad."""
    if bands.wavelengths is None:
        raise ValueError("Dropping water bands needs wavelengths. Give them with `wavelengths`.")
    check_optical(bands.unit, "Dropping water bands", name)
    good = bands.good & ~within(bands.wavelengths, WATER_BANDS)
    if not good.any():
        raise ValueError("Every good band is a water band.")
    return replace(bands, good=good)


def _at_bands_of(training: TrainingSet, like: Bands, name: str) -> TrainingSet:
    """The samples as an instrument with these bands would see them."""
    own = training.bands
    if like.wavelengths is None:
        raise ValueError(f"{name} does not give its wavelengths. Supply them with `wavelengths`.")
    if own.wavelengths is None:
        raise ValueError("`like` needs the wavelengths of the training data, which gives none.")

    fwhm = spacing(like.wavelengths) if like.fwhm is None else like.fwhm
    if like.fwhm is None:
        note(f"{name} gives no FWHM, so bands are taken to be one step wide. `fwhm` sets it.")
    weights, covered = weights_between(
        own, "the training data", like, name, target_fwhm=fwhm, source_fwhm=own.fwhm
    )
    good = like.good & covered
    if good.sum() < 2:
        raise ValueError(
            f"The training spectra ({own.describe(own.good)}) and {name} "
            f"({like.describe(like.good)}) have no bands in common."
        )
    if (outside := like.good & ~covered).any():
        note(f"The training spectra do not cover {like.describe(outside)}: left out.")
    weights = weights[np.flatnonzero(good)][:, np.flatnonzero(own.good)]
    X = (training.X.reshape(-1, own.good.sum()) @ weights.T).reshape(len(training.X), -1)
    bands = Bands(good, like.wavelengths, fwhm, own.reflectance_scale, unit=like.unit)
    resample = Match(np.arange(own.good.sum()), weights).observed
    patches = training.surroundings
    patches = patches and [patch._replace(cube=resample(patch.cube)) for patch in patches]
    return replace(training, X=X, bands=bands, scene_sample=None, surroundings=patches)


def _with_noise_of(training: TrainingSet, sample: Floats, name: str, seed: int) -> TrainingSet:
    """The samples with a scene's noise added, so that the model does not rely on detail below it.

    ``sample`` holds spectra of that scene, at all of ``training.bands``.
    """
    X, spectra = training.X, sample[:, training.bands.good]
    spectra = spectra[np.isfinite(spectra).all(axis=1)]
    if training.spatial is not None or not spectra.any():
        return training
    level = np.abs(X).mean()
    spectra = spectra * (level / np.abs(spectra).mean())  # The two may differ in unit.
    noise = excess_noise(spectra, X)
    share = float(np.median(np.linalg.norm(noise, axis=0)) / level)
    if not _NOISE_SHARES[0] < share < _NOISE_SHARES[1]:
        return training
    note(f"Added the noise of {name}, {share:.2%} of the signal, to the training spectra.")
    return replace(training, X=X + np.random.default_rng(seed).normal(size=X.shape) @ noise)
