"""Predict on an xarray cube, lazily and block by block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from skhsi._apply.legend import UNLIKE, Legend
from skhsi._apply.matching import Match, match_bands, match_scale
from skhsi._apply.models import predictor_for
from skhsi._apply.pixels import Patch
from skhsi._apply.predictor import Predictor
from skhsi._utils.typing import Floats
from skhsi.io import Bands
from skhsi.io._bands import positive_scale

_NAME = "the cube"
_SAMPLED_BLOCKS = 8  # Along each of the two middle lines.
_SAMPLED_PIXELS = 512  # In each block.


@dataclass(frozen=True)
class _Matcher:
    """Completes a match with what only the cube's values tell."""

    predictor: Predictor
    bands: Bands
    by_metadata: Match
    finds_blanks: bool
    max_gap: float | None

    def settle(self, samples: list[Floats]) -> Match | None:
        sample, bands, match = np.concatenate(samples), self.bands, self.by_metadata
        if not len(sample):
            return None
        good = bands.good & np.nan_to_num(sample).any(axis=0)
        if self.finds_blanks and (good != bands.good).any():
            match = match_bands(
                self.predictor, bands, replace(bands, good=good), _NAME, self.max_gap
            )
        return match_scale(match, self.predictor, sample, bands.reflectance_scale, None, _NAME)


def predict_cube(
    model: Any,
    cube: xr.DataArray,
    *,
    band_dim: str | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    spatial: Any = None,
    target_names: Sequence[str] | None = None,
    model_scale: float | None = None,
    max_gap: float | None = None,
) -> xr.Dataset:
    """Map an xarray cube. With a Dask-backed cube nothing is read until the result is computed.

    Bands and scale are matched as in :func:`predict_image`. Scale and blank bands are judged on a
    few blocks, so a refusal for those comes at the start of the computation.

    Parameters
    ----------
    model : estimator or path
    cube : DataArray of three dimensions
        Its coordinates ``wavelength`` and ``fwhm`` describe the bands, if it has them. NaN and
        all-zero pixels are no data. Undecoded ``_FillValue``, ``scale_factor`` and ``add_offset``
        attributes are applied.
    band_dim : str, optional
        By default the dimension of ``wavelength``, or else the one named "band".
    bad_bands : sequence of int, optional
        Band numbers, from 1. By default those that a ``good_wavelengths`` coordinate marks as
        false, and those that are blank.
    scale : float, optional
        The value of a perfect reflector in the decoded cube, such as 1 or 10000.
    spatial, target_names, model_scale, max_gap : optional
        As in :func:`predict_image`.

    Returns
    -------
    Dataset
        A float32 variable for each band of the map and for ``unlike_training``, on the cube's
        other two dimensions, with NaN for no data. ``class`` lists its names in its attributes.
    """
    predictor, _ = predictor_for(model, spatial, target_names, model_scale)
    scale = None if scale is None else positive_scale(scale, "scale")
    cube = _bands_last(cube, band_dim)
    wavelengths, fwhm = (cube.coords.get(name) for name in ("wavelength", "fwhm"))
    good = np.asarray(cube.coords.get("good_wavelengths", np.ones(cube.shape[2])), dtype=bool)
    bands = Bands(good, reflectance_scale=scale).corrected(wavelengths, fwhm, bad_bands)
    predictor = predictor.for_bands(bands)
    match = match_bands(predictor, bands, bands, _NAME, max_gap)
    trial = match.observed(np.ones((1, len(match.bands))))
    legend = Legend(predictor, predictor(np.tile(trial, predictor.n_blocks), trial).values.shape[1])
    names = legend.layout.names + UNLIKE.names * predictor.marks_unlike

    spectra = da.asarray(cube.data).astype(np.float64).rechunk({2: -1})
    matcher = _Matcher(predictor, bands, match, bad_bands is None, max_gap)
    shared = dask.delayed(matcher, traverse=False)
    settled = dask.delayed(_Matcher.settle)(shared, _samples(spectra))
    halo = predictor.halo
    padded = da.overlap.overlap(spectra, {0: halo, 1: halo}, {0: np.nan, 1: np.nan, 2: "none"})
    inner = [tuple(size - 2 * halo for size in sizes) for sizes in padded.chunks[:2]]
    layers = padded.map_blocks(
        _predict_block,
        shared,
        settled,
        legend,
        halo,
        chunks=(*inner, (len(names),)),
        meta=np.empty((0, 0, 0), np.float32),
    )
    grid = cube.isel({cube.dims[2]: 0}, drop=True)
    result = xr.Dataset(
        {name: (grid.dims, layers[:, :, i]) for i, name in enumerate(names)}, grid.coords
    )
    classes = legend.layout.class_names
    result[names[0]].attrs = {f"CLASS_{code}": name for code, name in classes.items()}
    return result if cube.chunks else result.compute()


def _bands_last(cube: Any, band_dim: Any) -> xr.DataArray:
    if not isinstance(cube, xr.DataArray) or cube.ndim != 3:
        raise ValueError("cube must be an xarray DataArray with three dimensions.")
    if band_dim is None:
        band_dim = cube["wavelength"].dims[0] if "wavelength" in cube.coords else "band"
    if band_dim not in cube.dims:
        raise ValueError(f"Say with band_dim which of {cube.dims} holds the bands.")
    return xr.decode_cf(cube.to_dataset(name="spectra"))["spectra"].transpose(..., band_dim)


def _samples(spectra: da.Array) -> list[Any]:
    """Spectra from blocks along both middle lines, of which any flight line crosses one."""
    blocks = spectra.to_delayed()[:, :, 0]
    lines = blocks[len(blocks) // 2], blocks[:, blocks.shape[1] // 2]
    chosen = [block for line in lines for block in line[:: -(-len(line) // _SAMPLED_BLOCKS)]]
    return [dask.delayed(_some_spectra, pure=True)(block) for block in chosen]


def _some_spectra(block: Floats) -> Floats:
    found = block[np.nan_to_num(block).any(axis=2)]
    return found[:: len(found) // _SAMPLED_PIXELS + 1]


def _predict_block(
    block: Floats, matcher: _Matcher, settled: Match | None, legend: Legend, halo: int
) -> NDArray[np.float32]:
    # If the sampled blocks were empty, each block with data is judged by itself.
    match = settled or matcher.settle([_some_spectra(block)]) or matcher.by_metadata
    predictor = matcher.predictor
    spectra = block[:, :, match.bands]
    has_data: Any = np.isfinite(spectra).all(axis=2) & spectra.any(axis=2)
    inner = np.s_[halo : len(block) - halo, halo : block.shape[1] - halo]
    wanted, n_values = has_data[inner], len(legend.layout.names)
    layers = np.full((*wanted.shape, n_values + predictor.marks_unlike), np.nan, np.float32)
    if wanted.any():
        patch = Patch(spectra, has_data, inner)
        values, unlike = predictor(*patch.features(wanted, match, predictor.spatial))
        layers[wanted, :n_values] = legend.encode(values)
        if unlike is not None:
            layers[wanted, n_values] = unlike
    return layers
