"""Predict on an xarray cube, lazily and block by block."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from math import isqrt
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from rasterio.windows import Window

from skhsi._apply.map_files import UNLIKE, Legend
from skhsi._apply.matching import Match, match_bands, match_source
from skhsi._apply.predictor import Predictor
from skhsi._apply.scale import Source
from skhsi._apply.windows import (
    NdviFilter,
    Patch,
    check_window_size,
    in_order,
    is_vector,
    n_workers,
    open_mask,
    progress_bar,
    with_halo,
)
from skhsi._utils.log import note
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Bools, Floats
from skhsi.io import Bands
from skhsi.io._cubes import FILL_KEYS, NAME, Cube
from skhsi.io._rasters.scene import sample_windows
from skhsi.io._values import Encoding, Given, is_nodata

_BLOCK_VALUES = 2**22  # 32 MB as float64.


def predict_cube(
    model: Any,
    cube: xr.DataArray,
    *,
    band_dim: str | None = None,
    bbox: Sequence[float] | None = None,
    mask: Any = None,
    min_ndvi: float | None = None,
    probabilities: bool = False,
    spatial: Any = None,
    target_names: Sequence[str] | None = None,
    model_scale: float | None = None,
    max_gap: float | None = None,
    wavelengths: ArrayLike | None = None,
    unit: str | None = None,
    fwhm: ArrayLike | None = None,
    bad_bands: Sequence[int] | None = None,
    scale: float | None = None,
    nodata: float | None = None,
    window_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Map an xarray cube. With a Dask-backed cube nothing is read until the result is computed.

    Fill, bands and scale are treated as in :func:`predict_image`. That needs a sample of the
    values, so for a lazy cube any such error is raised when the computation starts.

    Parameters
    ----------
    model : estimator or path
    cube : DataArray of three dimensions
        Its coordinates and attributes are read as the CF conventions and rioxarray define them.
    band_dim : str, optional
        By default the dimension of the wavelengths, or else the one named "band".
    bbox : (xmin, ymin, xmax, ymax), optional
        Map only this box, in the unit of the cube's coordinates.
    mask : DataArray, array, path or GeoDataFrame, optional
        On the cube's grid, or as for an image. Pixels where it is 0 or NaN are left out.
    min_ndvi, probabilities, spatial, target_names, model_scale, max_gap : optional
        As in :func:`predict_image`.
    wavelengths, unit, fwhm, bad_bands, scale, nodata : optional
        In place of what the cube declares, as in :func:`skhsi.io.open_scene`.
    window_size : int, optional
        The side of the blocks, in pixels. By default they are the cube's chunks.
    n_jobs, progress : optional
        As in :func:`predict_image`, for a cube without chunks. Dask's scheduler runs the others.

    Returns
    -------
    Dataset
        A float32 variable for each band of the map and for ``unlike_training``, with the cube's
        other coordinates and its CRS, and NaN for no data. ``class`` lists its names in its
        attributes.
    """
    predictor = Predictor(
        model,
        spatial=spatial,
        target_names=target_names,
        model_scale=model_scale,
        probabilities=probabilities,
    )
    workers = n_workers(n_jobs)
    data = Cube(cube, band_dim, Given(wavelengths, fwhm, bad_bands, scale, nodata, unit))
    predictor, (height, width, n_bands) = predictor.for_bands(data.bands), data.stored.shape
    # Raise any error that the metadata alone can show now, before anything is computed.
    match = match_bands(predictor, Source(NAME, data.bands, np.empty((0, n_bands))), max_gap)
    if min_ndvi is not None:
        NdviFilter.of(data.bands, min_ndvi, NAME)
    legend = Legend(predictor, predictor.n_columns(len(match.bands)))
    names = [*legend.names, *(UNLIKE.names if predictor.marks_unlike else [])]
    job = _BlockPredictor(
        predictor, data.bands, data.encoding, legend, len(names), min_ndvi, max_gap
    )

    region = Window(0, 0, width, height) if bbox is None else data.grid().window(bbox, NAME)
    if window_size is not None:
        check_window_size(window_size)
    layers: Any
    if cube.chunks:
        layers = _predict_lazily(job, data.stored.data, _wanted(mask, data), window_size)
        layers = _smooth_lazily(job, layers)[region.toslices()]
    else:
        wanted = np.asarray(_wanted(mask, data))
        area, inner = with_halo(region, job.smoothing_halo, height, width)
        layers = _predict_now(job, data.stored, wanted, area, window_size, workers, progress)
        layers = job.smooth(layers)[inner]
    result = _dataset(layers, names, data, region)
    legend_attributes = {f"CLASS_{code}": name for code, name in legend.layout.class_names.items()}
    next(iter(result.data_vars.values())).attrs |= legend_attributes
    return result


class _Conversion(NamedTuple):
    """How to turn the cube's stored numbers into the model's input. It depends on their values."""

    match: Match
    ndvi_filter: NdviFilter | None
    encoding: Encoding
    signed: bool


@dataclass(frozen=True)
class _BlockPredictor:
    """Everything that a worker needs, apart from its block."""

    predictor: Predictor
    bands: Bands
    encoding: Encoding
    legend: Legend
    n_final_layers: int
    min_ndvi: float | None
    max_gap: float | None

    @property
    def n_layers(self) -> int:
        """The layers that :meth:`predict` gives. Before smoothing they are the walker's inputs."""
        model = self.predictor
        return self.n_final_layers if model.walker is None else model.n_walker_inputs + 1

    @property
    def smoothing_halo(self) -> int:
        return 0 if self.predictor.walker is None else self.predictor.walker.halo

    def smooth(self, layers: NDArray[np.float32]) -> NDArray[np.float32]:
        """The final layers from those of :meth:`predict`. Both end with the unlike pixels."""
        if self.predictor.walker is None:
            return layers
        result = np.full((*layers.shape[:2], self.n_final_layers), np.nan, np.float32)
        mapped = ~np.isnan(layers[:, :, 0])
        if mapped.any():
            values = self.predictor.smoothed(layers[:, :, :-1])[mapped]
            result[mapped] = np.column_stack([self.legend.encode(values), layers[mapped, -1]])
        return result

    def conversion_for(self, patches: list[NDArray[Any]]) -> _Conversion | None:
        """Work out the conversion from some patches of the cube. None if they hold no data."""
        encoding = self.encoding
        stored = [subsampled(patch.reshape(-1, patch.shape[2]), 512) for patch in patches]
        # xarray keeps the attribute valid_range even after arithmetic has rescaled the values.
        if encoding.range_is_stale(np.concatenate(stored)):
            note("Most of the cube's values lie outside its valid_range, so that is not applied.")
            encoding = replace(encoding, valid_range=(-np.inf, np.inf))
        found = [subsampled(encoding.with_data(patch), 4096) for patch in patches]
        sample, signed = encoding.without_fill(np.concatenate(found))
        if not len(sample):
            return None
        source = Source(NAME, self.bands, sample, self.encoding.stored_scale)
        ndvi_filter = (
            None if self.min_ndvi is None else NdviFilter.of(source.usable, self.min_ndvi, NAME)
        )
        typical = ndvi_filter.among(sample) if ndvi_filter else slice(None)
        match = match_source(self.predictor, source, self.max_gap, typical)
        return _Conversion(match, ndvi_filter, encoding, signed)

    def predict(
        self,
        conversion: _Conversion | None,
        block: NDArray[Any],
        wanted: Bools,
        inner: tuple[slice, slice],
    ) -> NDArray[np.float32]:
        layers = np.full((*wanted.shape, self.n_layers), np.nan, np.float32)
        if not wanted.any():
            return layers
        # If the sampled patches were all empty, each block works out its own conversion.
        conversion = conversion or self.conversion_for([block])
        if conversion is None:
            return layers
        match, ndvi_filter, encoding, signed = conversion

        def read(bands: Any, dtype: Any = float) -> Floats:
            return encoding.decode(block.take(bands, axis=2), bands, lambda: signed, dtype)

        patch = Patch.of(read(match.bands, self.predictor.dtype), inner)
        wanted = wanted & patch.has_data[inner]
        if ndvi_filter:
            wanted &= ndvi_filter(read(ndvi_filter.bands)[inner])
        if wanted.any():
            values, unlike = patch.predict(wanted, self.predictor, match)
            is_final = self.predictor.walker is None
            layers[wanted, : values.shape[1]] = self.legend.encode(values) if is_final else values
            if unlike is not None:
                layers[wanted, -1] = unlike
        return layers


def _predict_lazily(
    job: _BlockPredictor, stored: da.Array, wanted: Any, size: int | None
) -> da.Array:
    halo, shared = job.predictor.halo, dask.delayed(job, traverse=False)
    patches = [stored[window.toslices()] for window in sample_windows(*stored.shape)]
    conversion = dask.delayed(_BlockPredictor.conversion_for)(shared, patches)
    stored = stored.rechunk({2: -1} if size is None else (size, size, -1))
    if halo:
        stored = stored.astype(np.promote_types(stored.dtype, np.float32))
        stored = da.overlap.overlap(stored, (halo, halo, 0), (np.nan, np.nan, "none"))
    chunks = tuple(tuple(side - 2 * halo for side in sides) for sides in stored.chunks[:2])
    inner = slice(halo, -halo or None)
    return da.blockwise(
        _BlockPredictor.predict, "yxv", shared, None, conversion, None, stored, "yxb",
        da.asarray(wanted).rechunk(chunks), "yx", inner=(inner, inner),
        new_axes={"v": job.n_layers}, adjust_chunks=dict(zip("yx", chunks, strict=True)),
        concatenate=True, align_arrays=False, meta=np.empty((0, 0, 0), np.float32),
    )  # fmt: skip


def _smooth_lazily(job: _BlockPredictor, layers: da.Array) -> da.Array:
    if job.predictor.walker is None:
        return layers
    side = job.predictor.walker._tile_side(job.n_layers)
    rows, columns = (min(job.smoothing_halo, length) for length in layers.shape[:2])
    depth = {0: rows, 1: columns, 2: 0}
    padded = da.overlap.overlap(layers.rechunk((side, side, -1)), depth, "none")
    smoothed = padded.map_blocks(
        job.smooth,
        chunks=(*padded.chunks[:2], (job.n_final_layers,)),
        meta=np.empty((0, 0, 0), np.float32),
    )
    return da.overlap.trim_internal(smoothed, depth, "none")


def _predict_now(
    job: _BlockPredictor,
    stored: xr.DataArray,
    wanted: Bools,
    region: Window,
    size: int | None,
    workers: int,
    progress: bool | None,
) -> NDArray[np.float32]:
    (height, width, n_bands), model = stored.shape, job.predictor
    conversion = job.conversion_for(
        [stored[w.toslices()].to_numpy() for w in sample_windows(*stored.shape)]
    )
    depth = max(n_bands, 0 if conversion is None else conversion.match.depth(model))
    side = size or isqrt(_BLOCK_VALUES // depth) + 1
    corners = product(*(range(part.start, part.stop, side) for part in region.toslices()))
    windows = [Window(left, top, side, side).intersection(region) for top, left in corners]

    def read(window: Window) -> tuple[NDArray[Any], Bools, tuple[slice, slice]]:
        outer, inner = with_halo(window, model.halo, height, width)
        return stored[outer.toslices()].to_numpy(), wanted[window.toslices()], inner

    layers = np.empty((region.height, region.width, job.n_layers), np.float32)
    blocks = in_order(lambda parts: job.predict(conversion, *parts), map(read, windows), workers)
    with progress_bar(region.height * region.width, progress) as bar, closing(blocks):
        for window, block in zip(windows, blocks, strict=True):
            top, left = window.row_off - region.row_off, window.col_off - region.col_off
            layers[top : top + window.height, left : left + window.width] = block
            bar.update(window.height * window.width)
    return layers


def _wanted(mask: Any, cube: Cube) -> Any:
    """Which pixels a mask keeps, of shape (height, width)."""
    height, width, _ = cube.stored.shape
    if mask is None:
        return (da if cube.stored.chunks else np).ones((height, width), dtype=bool)
    if isinstance(mask, str | os.PathLike) or is_vector(mask):
        with open_mask(mask, cube.grid(), NAME) as kept:
            return kept(Window(0, 0, width, height))
    fills: tuple[float, ...] = ()
    if isinstance(mask, xr.DataArray):
        fills = tuple(float(mask.attrs[key]) for key in FILL_KEYS[:3] if key in mask.attrs)
        dims = cube.stored.dims[:2]
        mask = mask.squeeze([dim for dim in mask.dims if dim not in dims], drop=True)
        try:
            mask = xr.align(mask.transpose(*dims), cube.stored, join="exact")[0].data
        except ValueError as error:
            raise ValueError(f"The mask is not on the cube's grid: {error}") from None
    mask = mask if isinstance(mask, da.Array) else np.asarray(mask)
    if mask.shape != (height, width):
        raise ValueError(f"The mask has the shape {mask.shape}, and the cube {height, width}.")

    def is_set(values: NDArray[Any]) -> Bools:
        return (values != 0) & ~is_nodata(values, fills)

    return mask.map_blocks(is_set, dtype=bool) if isinstance(mask, da.Array) else is_set(mask)


def _dataset(layers: Any, names: list[str], cube: Cube, region: Window) -> xr.Dataset:
    """The layers as variables, with the coordinates and the CRS of the cube's region."""
    dims = cube.stored.dims
    grid = cube.stored[region.toslices()].isel({dims[2]: 0}, drop=True)
    # An unnamed trait is called y, which often is also the name of the rows' dimension.
    taken = [str(name) for name in names if name in (*grid.dims, *grid.coords)]
    for trait in taken:
        names = [f"predicted_{name}" if name in (trait, f"{trait}_std") else name for name in names]
    result = xr.Dataset({n: (dims[:2], layers[:, :, i]) for i, n in enumerate(names)}, grid.coords)
    if crs := cube.grid_mapping():
        for variable in result.data_vars.values():
            variable.encoding["grid_mapping"] = crs
        if "GeoTransform" in result[crs].attrs:
            own = result[crs].copy()
            del own.attrs["GeoTransform"]
            if moved := cube.geo_transform(region):
                own.attrs["GeoTransform"] = " ".join(map(str, moved.to_gdal()))
            result = result.assign_coords({crs: own.variable})
    return result
