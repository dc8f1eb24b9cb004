"""Cubes and searches on a cluster of separate processes on this machine."""

import os

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV

from skhsi import LpMKLClassifier, MultitaskGPRegressor, predict_cube, predict_image
from skhsi.spatial import LocalMeans, cube_to_samples

NM = np.arange(500, 620, 10)
rng = np.random.default_rng(0)
DEPTH = rng.uniform(1, 3, (13, 11, 2))
DIPS = np.exp(-(((NM - np.array([[530], [590]])) / 15) ** 2))
VALUES = 0.4 - 0.05 * DEPTH @ DIPS + rng.normal(0, 0.001, (13, 11, len(NM)))
X, Y = VALUES.reshape(-1, len(NM)).copy(), pd.DataFrame(DEPTH.reshape(-1, 2), columns=["N", "LMA"])
VALUES[:4, :4], VALUES[7, 5] = np.nan, 0
HAS_DATA = VALUES.sum(axis=2) > 0


def cube_of(values, **attributes):
    coordinates = {"y": np.arange(13.0), "x": np.arange(11.0), "wavelength": ("band", NM)}
    return xr.DataArray(values, coordinates, ("y", "x", "band"), attrs=attributes)


@pytest.fixture(scope="module")
def gp():
    return MultitaskGPRegressor().fit(pd.DataFrame(X[:30], columns=NM.astype(str)), Y[:30])


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def test_a_cube_equals_predict_whatever_its_layout(gp):
    mean, std = gp.predict(pd.DataFrame(VALUES[HAS_DATA], columns=NM.astype(str)), return_std=True)
    whole = cube_of(VALUES)
    for cube in (whole, whole.transpose("band", "y", "x")[::-1].chunk(band=5, y=4, x=4)):
        result = predict_cube(gp, cube).compute(scheduler="sync")
        assert list(result) == ["N", "N_std", "LMA", "LMA_std", "unlike_training"]
        assert_array_equal(result.x, whole.x)
        assert_array_equal(result.N.notnull(), HAS_DATA)
        assert_allclose(result.LMA.values[HAS_DATA], mean[:, 1], rtol=1e-6)
        assert_allclose(result.N_std.values[HAS_DATA], std[:, 0], rtol=1e-6)


def test_nothing_is_read_before_computing(gp):
    def unreadable(block):
        raise OSError("read")

    lazy = da.from_array(VALUES, 5).map_blocks(unreadable, meta=VALUES[:0, :0, :0])
    result = predict_cube(gp, cube_of(lazy))
    assert result.N.chunks == ((5, 5, 3), (5, 5, 1))
    with pytest.raises(OSError, match="read"):
        result.compute(scheduler="sync")


def test_counts_are_decoded_converted_or_refused(gp):
    counts = np.nan_to_num(1e4 * VALUES, nan=-9999).round().astype(np.int16)
    expected = predict_cube(gp, cube_of(VALUES)).N
    decoded = predict_cube(gp, cube_of(counts, _FillValue=-9999, scale_factor=1e-4))
    converted = predict_cube(gp, cube_of(counts, _FillValue=-9999), scale=10_000)
    assert_allclose([decoded.N, converted.N], [expected] * 2, atol=0.005)
    with pytest.raises(ValueError, match="scales disagree"):
        predict_cube(gp, cube_of(counts, _FillValue=-9999))
    with pytest.raises(ValueError, match="lacks good bands"):
        predict_cube(gp, cube_of(VALUES)[:, :, :6])


def test_blank_and_bad_bands_are_refused(gp):
    good = np.arange(len(NM)) != 4
    flagged = cube_of(VALUES).assign_coords(good_wavelengths=("band", good))
    for cube, options in [
        (cube_of(VALUES * good), {}),
        (flagged, {}),
        (flagged, {"bad_bands": [5]}),
    ]:
        with pytest.raises(ValueError, match="lacks good bands at 540"):
            predict_cube(gp, cube, **options)


def test_data_in_one_corner_is_found(gp):
    values = np.full_like(VALUES, np.nan)
    values[-2:, -2:] = VALUES[-2:, -2:]
    result = predict_cube(gp, cube_of(values).chunk(y=3, x=3)).compute(scheduler="sync")
    assert_allclose(result.N[-2:, -2:], predict_cube(gp, cube_of(VALUES)).N[-2:, -2:], rtol=1e-6)
    assert result.N.count() == 4


def test_spatial_features_cross_block_borders():
    spatial, labels = LocalMeans([3, 5]), 1 + (DEPTH[:, :, 0] > 2)
    features, y, _ = cube_to_samples(VALUES, labels, spatial, valid=HAS_DATA)
    model = LpMKLClassifier(spatial=spatial, C=10).fit(features[::3], y[::3])
    result = predict_cube(model, cube_of(VALUES).chunk(y=4, x=5)).compute(scheduler="sync")
    assert_array_equal(result["class"].values[HAS_DATA], model.predict(features))
    confidence = 100 * model.predict_proba(features).max(axis=1)
    assert_allclose(result.confidence.values[HAS_DATA], confidence, atol=0.501)


def test_a_search_runs_on_the_cluster(client):
    search = GridSearchCV(MultitaskGPRegressor(), {"noise": ["correlated", "independent"]}, cv=2)
    traits = Y[:24].mask(np.eye(24, 2, dtype=bool))
    expected = search.fit(X[:24], traits).cv_results_["mean_test_score"]
    with parallel_config("dask"):
        search.set_params(n_jobs=2).fit(X[:24], traits)
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_map_survives_a_workers_death(client, gp, tmp_path):
    death = tmp_path / "death"

    def die_once(block, block_id):
        if block_id == (3, 2, 0) and not death.exists():
            death.write_text(str(os.getpid()))
            os._exit(1)
        return block

    lazy = da.from_array(VALUES, (4, 4, -1)).map_blocks(die_once, meta=VALUES[:0, :0, :0])
    result = predict_cube(gp, cube_of(lazy)).compute()
    assert int(death.read_text()) != os.getpid()
    xr.testing.assert_allclose(result, predict_cube(gp, cube_of(VALUES)), rtol=1e-6)


@pytest.fixture(scope="module")
def expected(gp):
    return predict_cube(gp, cube_of(VALUES)).N


@pytest.mark.parametrize("decoded", [True, False])
@pytest.mark.parametrize(
    "declared",
    [
        {"valid_range": np.array([-2000, 9000], "i2")},
        {"valid_max": np.int16(9000)},
        {"valid_range": np.array([0.0, 1.0])},
        {"missing_value": np.int16(12_000)},
    ],
)
def test_what_cf_declares_invalid_is_no_data(gp, expected, declared, decoded):
    counts = np.nan_to_num(1e4 * VALUES - 1000, nan=-9999).round().astype("i2")
    counts[9, 9, 3] = 12_000
    cube = cube_of(counts, scale_factor=1e-4, add_offset=0.1, **declared)
    cube = xr.decode_cf(cube.to_dataset(name="r")).r if decoded else cube
    assert_allclose(
        predict_cube(gp, cube).N[4:], expected.where(counts[:, :, 3] < 12_000)[4:], atol=0.005
    )


@pytest.mark.filterwarnings("ignore:.*differ across bands")
@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}, {"chunks": 5}])
def test_a_cube_from_rioxarray_equals_its_image_and_keeps_its_place(gp, envi, read_map, options):
    gain = np.linspace(1, 2, len(NM) + 1)
    values = np.dstack([VALUES[:, :, :5], rng.random((13, 11)), VALUES[:, :, 5:]])
    counts = np.nan_to_num(1e4 * values / gain, nan=77).round().astype("i2")
    envi(
        counts,
        wavelength=np.insert(NM, 5, 540) / 1000,
        wavelength_units="Micrometers",
        bbl=(np.arange(13) != 5) * 1,
        data_gain_values=gain,
        data_ignore_value=77,
        reflectance_scale_factor=10_000,
        map_info="{UTM, 1, 1, 500000, 4500000, 20, 20, 16, North, WGS-84}",
    )
    mask = envi((np.indices((13, 11, 1))[1] != 6).astype("u1"), "mask")
    part = {"bbox": (500_030, 4_499_800, 500_170, 4_499_950), "mask": mask}
    predict_image(gp, "scene.hdr", "map.tif", **part)
    with rioxarray.open_rasterio("scene.img", **options) as cube:
        result = predict_cube(gp, cube[::-1], **part).compute(scheduler="sync")
    assert_allclose(result.N, read_map()[:, :, 0], rtol=1e-4)
    # In single precision, the order of the rows may move a deviation by the stated 0.2%.
    assert_allclose(result.N_std, read_map()[:, :, 1], rtol=2e-3)
    result.to_netcdf("map.nc", engine="scipy")
    with xr.open_dataset("map.nc", decode_coords="all") as saved, rasterio.open("map.tif") as image:
        assert (saved.N.rio.crs, saved.N.rio.transform()) == (image.crs, image.transform)
        assert saved.spatial_ref.GeoTransform.split()[::3] == ["500020.0", "4499960.0"]


def test_a_valid_range_that_outlived_its_packing_is_not_applied(gp, expected):
    cube = cube_of(VALUES, valid_range=np.array([1, 10_000], "i2"))
    assert_allclose(predict_cube(gp, cube).N, expected)


def test_gains_follow_their_bands_whatever_the_dimension_is_called(gp, expected):
    gain = np.linspace(1, 2, len(NM))
    cube = cube_of(VALUES / gain, scales=tuple(gain)).assign_coords(band=np.arange(len(NM)) + 1)
    cube = cube.swap_dims(band="wavelength").sortby("wavelength", ascending=False)
    assert_allclose(predict_cube(gp, cube).N, expected, rtol=1e-5)


def test_the_map_of_a_cut_cube_keeps_its_place(gp):
    cube = cube_of(VALUES).rio.write_crs(32616).rio.write_transform()
    place = predict_cube(gp, cube[2:, 3::2]).spatial_ref.GeoTransform
    assert_allclose(np.array(place.split(), float), [2, 2, 0, 1.5, 0, 1])


@pytest.mark.parametrize("chunks", [None, 4])
def test_no_data_in_a_mask_is_not_wanted(gp, expected, chunks):
    mask = xr.ones_like(expected, int).assign_attrs(_FillValue=255)
    mask[8], mask[9] = 255, -9999
    found = predict_cube(gp, cube_of(VALUES), mask=mask.chunk(chunks) if chunks else mask)
    assert_allclose(found.N, expected.where(mask == 1))


@pytest.mark.parametrize("name", ["wavelengths", "wl"])
def test_other_names_and_units(gp, expected, name):
    cube = cube_of(100 * VALUES, units="%").drop_vars("wavelength")
    cube = cube.assign_coords({name: ("band", NM / 1000, {"units": "um"})})
    assert_allclose(predict_cube(gp, cube).N, expected, rtol=1e-5)


def test_the_options_of_an_image(leaves, envi, read_map, capsys):
    nm = np.arange(600, 1000, 20)
    X, traits = leaves(13 * 11, nm)
    model = MultitaskGPRegressor().fit(pd.DataFrame(X[:30], columns=nm), traits.N[:30].to_numpy())
    values, mask = 1e4 * X.reshape(13, 11, -1), rng.random((13, 11)) > 0.2
    values[2], values[3, :, 4] = np.linspace(2000, 3000, len(nm)), 7
    options = {"wavelengths": nm, "fwhm": 20, "scale": 1e4, "nodata": 7, "min_ndvi": 0.3}
    options |= {"window_size": 4, "n_jobs": 2, "progress": True, "bbox": (1, 1, 9, 12)}
    predict_image(
        model, envi(values), "map.tif", mask=envi(mask[:, :, None].astype("u1"), "m"), **options
    )
    capsys.readouterr()
    cube = xr.DataArray(values, dims=("y", "x", "band"))
    for form in (mask, xr.DataArray(mask.T, dims=("x", "y"))):
        result = predict_cube(model, cube, mask=form, **options)
        assert_allclose(
            np.dstack([result.predicted_y, result.predicted_y_std]), read_map(), rtol=1e-6
        )
    assert "88.0/88.0" in capsys.readouterr().err
    with pytest.raises(ValueError, match="mask has the shape"):
        predict_cube(model, cube, mask=mask.T, **options)


def test_a_box_of_a_cube_with_x_first(gp, expected):
    part = predict_cube(gp, cube_of(VALUES).transpose("x", "y", "band"), bbox=(4.6, 6.6, 8.4, 9.4))
    assert_allclose(part.N.T, expected[7:10, 5:9], rtol=1e-6)


@pytest.mark.parametrize("kind", ["traits", "classes", "spatial"])
def test_single_precision_gives_one_map_on_threads_and_on_the_cluster(
    client, gp, envi, read_map, monkeypatch, kind
):
    counts = np.nan_to_num(1e4 * VALUES, nan=-9999).round().astype(np.int16)
    scene = envi(counts, wavelength=NM, reflectance_scale_factor=1e4)
    spatial = LocalMeans([3]) if kind == "spatial" else None
    rows, y, _ = cube_to_samples(counts / 1e4, 1 + (DEPTH[:, :, 0] > 2), spatial, valid=HAS_DATA)
    if kind == "traits":
        model, rows = gp, pd.DataFrame(rows, columns=NM.astype(str))
        exact = np.stack(gp.predict(rows, return_std=True), axis=2).reshape(-1, 4)
        tolerance = 0.01 * exact[:, 1::2].min()
    else:
        model = LpMKLClassifier(spatial=spatial, C=10).fit(rows[::3], y[::3])
        exact = np.column_stack([model.predict(rows), 100 * model.predict_proba(rows).max(axis=1)])
        tolerance = 0.51
    cube = cube_of(counts, _FillValue=-9999, scale_factor=1e-4).chunk(y=4, x=4)
    lazy = predict_cube(model, cube).compute(scheduler=client).drop_vars("unlike_training")

    seen, method = set(), "predict" if kind == "traits" else "predict_proba"
    plain = getattr(type(model), method)

    def watched(self, X, return_std=False):
        seen.add(np.asarray(X).dtype.name if len(X) > 1 else "float32")  # One row is a trial.
        return plain(self, X, return_std) if return_std else plain(self, X)

    monkeypatch.setattr(type(model), method, watched)
    for name, jobs in (("one.tif", 1), ("many.tif", 3)):
        predict_image(model, scene, name, window_size=4, n_jobs=jobs)
    assert seen == {"float32"}
    assert_array_equal(read_map("many.tif"), read_map("one.tif"))
    assert_array_equal(lazy.to_array().values[:, HAS_DATA].T, read_map("one.tif")[HAS_DATA])
    assert_allclose(read_map("one.tif")[HAS_DATA], exact, rtol=0, atol=tolerance)


def test_another_librarys_estimator_is_given_double_precision(envi, read_map):
    clusters = KMeans(2, random_state=0).fit(X)  # It refuses rows of another type than these.
    values = X.astype("f4").reshape(VALUES.shape)
    predict_image(clusters, envi(values), "map.tif", model_scale=1)
    assert_array_equal(read_map().ravel(), clusters.labels_)
