import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC, SVR

import skhsi
from skhsi import (
    BandGroupTransformer,
    LpMKLClassifier,
    MultitaskGPRegressor,
    SpectralModel,
    predict_image,
)
from skhsi.preprocessing import SNV, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover
from skhsi.spatial import LocalMeans

NM = np.arange(600, 1000, 10)
SHAPE = (13, 11)


def named(X, wavelengths=NM):
    return pd.DataFrame(X, columns=[f"Wave_{value}" for value in wavelengths])


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def training(leaves):
    return leaves(40, NM)


@pytest.fixture(scope="module")
def cube(leaves):
    return leaves(np.prod(SHAPE), NM, seed=1)[0].reshape(*SHAPE, -1)


@pytest.fixture(scope="module")
def gp(training):
    return MultitaskGPRegressor(random_state=0).fit(named(training[0]), training[1])


@pytest.fixture(scope="module")
def pls(training):
    return make_pipeline(SavitzkyGolay(3), PLSRegression(3)).fit(named(training[0]), training[1])


def expected(model, cube):
    return model.predict(named(cube.reshape(-1, len(NM)))).reshape(*SHAPE, -1)


@pytest.mark.parametrize("layout", ["bsq", "bil", "bip", "tiff"])
@pytest.mark.parametrize(("size", "jobs"), [(None, None), (4, 1), (5, 2), (1000, -1)])
def test_a_map_equals_predict(envi, geotiff, read_map, gp, cube, layout, size, jobs):
    holed = cube.copy()
    holed[:5, :5] = holed[7, 7, 3] = -1
    if layout == "tiff":
        path = geotiff(holed, wavelengths=NM, nodata=-1)
    else:
        path = envi(holed, layout=layout, order=">", wavelength=NM, data_ignore_value=-1)
    report = predict_image(gp, path, "map.tif", window_size=size, n_jobs=jobs)
    mean, std = gp.predict(named(cube.reshape(-1, len(NM))), return_std=True)
    truth = np.stack([mean, std], axis=2).reshape(*SHAPE, 4)
    truth[(holed == -1).any(axis=2)] = np.nan
    assert_allclose(read_map(), truth, rtol=1e-6)
    assert report.band_names == ["N", "N_std", "LMA", "LMA_std"]
    assert (report.n_mapped, report.n_no_data) == (143 - 26, 26)


@pytest.mark.parametrize(("size", "jobs"), [(None, 1), (3, 2)])
@pytest.mark.parametrize("declared", [True, False])
def test_spatial_features_cross_window_edges(envi, geotiff, read_map, cube, size, jobs, declared):
    spatial, holed = LocalMeans([3, 7]), cube.copy()
    holed[4, 4] = np.nan
    features = spatial.transform(holed)
    valid, classes = ~np.isnan(holed[:, :, 0]), 3 + 4 * (features[:, :, 46] > 0.09)
    if declared:
        model = make_pipeline(LpMKLClassifier(spatial=spatial, random_state=0))
    else:
        model = SpectralModel(LinearRegression(), spatial=spatial)
    model.fit(features[valid][::2], classes[valid][::2] if declared else features[valid][::2, 90])
    mask = geotiff((np.indices(SHAPE)[1] != 6).astype("u1"), "mask.tif")
    given = None
    if not declared:
        model, given = model.estimator_, spatial
    predict_image(
        model,
        envi(holed),
        "map.tif",
        mask=mask,
        spatial=given,
        model_scale=1,
        window_size=size,
        n_jobs=jobs,
    )
    valid[:, 6] = False
    assert_allclose(read_map()[valid][:, 0], model.predict(features[valid]), rtol=1e-6)


def test_any_estimator_is_matched_by_names_or_by_count(envi, read_map, training, pls, cube):
    X, Y = training
    shuffled = np.random.default_rng(0).permutation(len(NM))
    wider = np.dstack([cube[:, :, shuffled], cube[:, :, :1]])
    envi(wider, wavelength=np.append(NM[shuffled], 2000) / 1000)
    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 2]}, cv=2)
    for model in (pls, search.fit(named(X), Y)):
        assert predict_image(model, "scene.hdr", "map.tif", model_scale=1).band_names == [
            "y1",
            "y2",
        ]
        assert_allclose(read_map(), expected(model, cube), rtol=1e-6)
    bare = Ridge(1e-3).fit(X, Y.N)
    with pytest.raises(ValueError, match=r"takes 40 bands.*has 41"):
        predict_image(bare, "scene.hdr", "map.tif")
    envi(np.dstack([cube[:, :, :1], cube]), bbl=[0] + [1] * 40)
    assert predict_image(
        bare, "scene.hdr", "map.tif", target_names=["N"], model_scale=1
    ).band_names == ["N"]
    assert_allclose(read_map().ravel(), bare.predict(cube.reshape(-1, 40)), rtol=1e-6)


def test_a_model_with_other_features_is_refused(envi, training, cube):
    model = Ridge().fit(named(training[0][:, 1:], NM[1:]).assign(age=1), training[1])
    with pytest.raises(ValueError, match="takes age"):
        predict_image(model, envi(cube, wavelength=NM), "map.tif")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"wavelength": NM + 30}, "lacks good bands at 600–620 nm.*`like='scene.hdr'`"),
        ({"wavelength": NM, "bbl": (NM != 700) * 1}, "lacks good bands at 700 nm"),
        ({"wavelength": NM + 50 * (NM > 800)}, "lacks good bands at 810–850 nm"),
        ({"wavelength": np.arange(40) * 50 + 400}, "too coarse"),
        ({}, "`wavelengths`"),
    ],
)
def test_missing_bands_are_refused(envi, gp, cube, entries, message):
    with pytest.raises(ValueError, match=message):
        predict_image(gp, envi(cube, **entries), "map.tif")
    assert sorted(os.listdir()) == ["scene.hdr", "scene.img"]


def test_a_blank_band_is_refused_unless_a_gap_is_allowed(envi, read_map, pls, cube):
    envi(cube * (NM != 800), wavelength=NM)
    with pytest.raises(ValueError, match=r"at 800 nm.*`bad_bands`"):
        predict_image(pls, "scene.hdr", "map.tif")
    predict_image(pls, "scene.hdr", "map.tif", max_gap=20)
    bridged = cube.copy()
    bridged[:, :, 20] = (cube[:, :, 19] + cube[:, :, 21]) / 2
    assert_allclose(read_map(), expected(pls, bridged), rtol=1e-6)


FOREIGN = [
    Ridge(1e-3),
    PLSRegression(3),
    make_pipeline(StandardScaler(), MultitaskGPRegressor()),
    make_pipeline(Normalizer(), Ridge(1e-3)),
    RandomForestRegressor(5, random_state=0),
    MultiOutputRegressor(VotingRegressor([("ridge", Ridge()), ("svr", SVR(epsilon=0.01))])),
]


@pytest.mark.parametrize("estimator", FOREIGN)
def test_another_model_is_refused_until_its_scale_is_stated(
    envi, read_map, training, cube, estimator
):
    model = clone(estimator).fit(named(training[0] * 100), training[1])
    envi(cube * 1e4, wavelength=NM, reflectance_scale_factor=1e4)
    envi(cube * 100, "percent", wavelength=NM)
    for scene in ("scene.hdr", "percent.hdr"):
        with pytest.raises(ValueError, match=r"no record.*SpectralModel.*`model_scale`"):
            predict_image(model, scene, "map.tif")
        predict_image(model, scene, "map.tif", model_scale=100)
        assert_allclose(read_map()[:, :, :1], expected(model, cube * 100)[:, :, :1], rtol=1e-6)
    with pytest.raises(ValueError, match="scales disagree"):
        predict_image(model, envi(cube, wavelength=NM), "map.tif", model_scale=100)


@pytest.mark.parametrize(
    "estimator",
    [
        *map(SpectralModel, FOREIGN[:2] + FOREIGN[3:]),
        make_pipeline(WaterBandRemover([(700, 720)]), MultiOutputRegressor(PLSRegression(3))),
        make_pipeline(SavitzkyGolay(5, deriv=1), Ridge(1e-6)),
        make_pipeline(BandGroupTransformer(8), KNeighborsRegressor(3)),
        make_pipeline(SpectralResampler(NM[1:-1:2]), Ridge(1e-3)),
    ],
)
@pytest.mark.parametrize("unit", [1, 100, 10_000])
def test_a_declared_scale_is_converted(envi, read_map, training, cube, caplog, estimator, unit):
    model = estimator.fit(named(training[0] * unit), training[1])
    stored = np.rint(cube * 10_000).astype("i2")
    predict_image(model, envi(stored, wavelength=NM, reflectance_scale_factor=1e4), "map.tif")
    assert_allclose(read_map(), expected(model, stored / 1e4 * unit), rtol=1e-5)
    assert ("from a fraction to percent" in caplog.text) == (unit == 100)


@pytest.mark.parametrize("factor", [1, 10, 1000, 10_000])
def test_an_undeclared_scale_is_refused_and_named(envi, read_map, training, cube, factor):
    model = SpectralModel(Ridge()).fit(named(training[0] * 100), training[1])
    envi(cube * factor, wavelength=NM)
    with pytest.raises(ValueError, match=r"fitted on values of about 3\d.*`scale`"):
        predict_image(model, "scene.hdr", "map.tif")
    predict_image(model, "scene.hdr", "map.tif", scale=factor)
    assert_allclose(read_map(), expected(model, cube * 100), rtol=1e-6)


def test_a_band_that_was_blank_in_training_too_is_no_gap(envi, read_map, training, cube):
    model = SpectralModel(Ridge()).fit(named(training[0] * (NM != 800)), training[1])
    predict_image(model, envi(cube * (NM != 800), wavelength=NM), "map.tif")
    assert_allclose(read_map(), expected(model, cube * (NM != 800)), rtol=1e-6)


def test_wide_bands_are_not_blurred_again_when_a_scene_lost_its_widths(
    envi, read_map, training, cube
):
    model = SpectralModel(Ridge(), fwhm=[25] * 40).fit(named(training[0]), training[1])
    predict_image(model, envi(cube[:, :, ::-1], wavelength=NM[::-1]), "map.tif")
    assert_allclose(read_map(), expected(model, cube), rtol=1e-6)


def test_a_scale_applied_twice_is_refused(envi, gp, cube):
    with pytest.raises(ValueError, match="scales disagree"):
        predict_image(gp, envi(cube, wavelength=NM, reflectance_scale_factor=1e4), "map.tif")


@pytest.mark.parametrize("last", [PLSRegression(3), MultitaskGPRegressor(random_state=0)])
@pytest.mark.parametrize("deriv", [1, 2])
def test_a_model_of_derivatives_refuses_another_scale(envi, read_map, training, cube, last, deriv):
    model, (X, Y) = make_pipeline(SavitzkyGolay(5, deriv=deriv), last), training
    envi(cube * 1e4, wavelength=NM, reflectance_scale_factor=1e4)
    envi(cube * 100, "percent", wavelength=NM)
    envi(cube, "bare", wavelength=NM)
    for unit, wrong, options in ((1, "percent.hdr", {}), (100, "bare.hdr", {"model_scale": 100})):
        model.fit(named(X * unit), Y.N)
        with pytest.raises(ValueError, match=r"scales disagree.*`model_scale`"):
            predict_image(model, wrong, "map.tif")
        predict_image(model, "scene.hdr", "map.tif", **options)
        assert_allclose(read_map()[:, :, :1], expected(model, cube * unit), rtol=1e-6)


def test_a_model_that_normalises_spectra_takes_any_scale(envi, read_map, training, cube, caplog):
    model = make_pipeline(SavitzkyGolay(5), SNV(), PLSRegression(3))
    model.fit(named(training[0] * 100), training[1])
    predict_image(model, envi(cube * 1e4, wavelength=NM, reflectance_scale_factor=1e4), "map.tif")
    assert_allclose(read_map(), expected(model, cube * 100), rtol=1e-6)
    assert "scale" not in caplog.text


def test_masks_and_the_mark_for_unlike_pixels(geotiff, read_map, gp, cube, caplog):
    mixed = cube.copy()
    mixed[0] = np.linspace(0.2, 0.3, len(NM))  # Soil.
    mixed[1] += 0.03 * np.sin(NM / 9)
    mask = np.ones(SHAPE, "u1")
    mask[2] = 0
    scene, mask = geotiff(mixed, wavelengths=NM), geotiff(mask, "mask.tif")
    report = predict_image(gp, scene, "map.tif", mask=mask, min_ndvi=0.3)
    assert (report.n_not_green, report.n_masked, report.n_mapped) == (11, 11, 121)
    assert np.isnan(read_map()).all(axis=(1, 2)).nonzero()[0].tolist() == [0, 2]
    marks = read_map("map_unlike.tif")[:, :, 0]
    assert marks[:3, 0].tolist() == [255, 1, 255]
    novel = gp.novelty_score(named(mixed[3:].reshape(-1, 40))) > 1
    assert_array_equal(marks[3:].ravel(), novel)
    assert report.unlike_share == (11 + novel.sum()) / 121
    assert f"{report.unlike_share:.1%} of the mapped pixels are unlike" in caplog.text
    with pytest.raises(ValueError, match="No pixel"):
        predict_image(gp, scene, "map.tif", min_ndvi=0.99)


def test_the_map_is_tiled_compressed_and_placed_as_its_source(envi, gp, cube):
    place = "{UTM, 1, 1, 500000, 4500000, 20, 20, 16, North, WGS-84, rotation=30}"
    predict_image(gp, envi(cube, wavelength=NM, map_info=place), "map.tif")
    with rasterio.open("scene.img") as source, rasterio.open("map.tif") as result:
        assert source.transform.b != 0
        assert (result.transform, result.crs) == (source.transform, source.crs)
        assert (result.profile["tiled"], result.profile["compress"]) == (True, "deflate")
        assert result.descriptions == ("N", "N_std", "LMA", "LMA_std")


@pytest.mark.parametrize(
    ("labels", "codes"), [([0, 7], [0, 7]), (["oak", "<ash> & é"], [2, 1]), ([5, 300], [5, 300])]
)
def test_a_class_map_has_names_colours_and_confidence(envi, training, cube, labels, codes):
    y = np.array(labels)[(training[1].N > 2).astype(int)]
    model = LpMKLClassifier(random_state=0).fit(training[0], y)
    predict_image(model, envi(cube), "map.tif")
    pixels = cube.reshape(-1, 40)
    with rasterio.open("map.tif") as result:
        assert result.descriptions == ("class", "confidence")
        assert_array_equal(
            result.read(1).ravel(), np.take(codes, model.predict(pixels) == labels[1])
        )
        assert_allclose(result.read(2).ravel(), 100 * model.predict_proba(pixels).max(1), atol=0.5)
        assert [result.tags(1)[f"CLASS_{code}"] for code in codes] == list(map(str, labels))
        assert result.colormap(1)[codes[0]] != result.colormap(1)[codes[1]]
    assert predict_image(
        SpectralModel(SVC()).fit(training[0], y), "scene.hdr", "map.tif"
    ).band_names == ["class"]


def test_nothing_of_an_earlier_map_is_inherited(envi, gp, training, cube):
    predict_image(gp, envi(cube, wavelength=NM), "map.tif")
    for name in ("map.tif.aux.xml", "map.tif.ovr"):
        Path(name).write_text("stale")
    predict_image(Ridge().fit(*training), "scene.hdr", "map.tif", model_scale=1)
    assert sorted(os.listdir()) == ["map.tif", "scene.hdr", "scene.img"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    "victim", ["scene.hdr", "scene.img", "scene.img.aux.xml", "mask.tif", "model.skhsi"]
)
def test_an_output_never_replaces_an_input(envi, geotiff, pls, cube, victim, link):
    envi(cube, wavelength=NM)
    geotiff(np.ones(SHAPE, "u1"), "mask.tif")
    Path("scene.img.aux.xml").write_text("<PAMDataset/>")
    skhsi.save(pls, "model.skhsi")
    if link:
        link(victim, "map.tif")
    before = contents()
    with pytest.raises(ValueError, match="would replace the input"):
        predict_image("model.skhsi", "scene.hdr", "map.tif" if link else victim, mask="mask.tif")
    assert contents() == before


def test_the_mark_never_replaces_another_file(geotiff, gp, cube):
    geotiff(cube, "map_unlike.tif", wavelengths=NM)
    with pytest.raises(ValueError, match="would replace the input"):
        predict_image(gp, "map_unlike.tif", "map.tif")
    with pytest.raises(ValueError, match="not an earlier map"):
        predict_image(gp, geotiff(cube, wavelengths=NM), "map.tif")


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_interrupted_run_leaves_the_earlier_map(envi, gp, cube, jobs):
    class Interrupted:
        calls = 0

        def predict(self, X):
            self.calls += 1
            if self.calls > 4:
                raise KeyboardInterrupt
            return X[:, 0]

    predict_image(gp, envi(cube, wavelength=NM), "map.tif")
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        predict_image(
            Interrupted(), "scene.hdr", "map.tif", model_scale=1, window_size=4, n_jobs=jobs
        )
    assert contents() == before


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files, as POSIX can")
def test_a_full_disk_leaves_the_earlier_map(envi, leaves, pls):
    envi(leaves(60 * 60, NM)[0].reshape(60, 60, -1), wavelength=NM)
    skhsi.save(pls, "model.skhsi")
    predict_image(pls, "scene.hdr", "map.tif")
    before = contents()
    program = (
        "import resource, sys; from skhsi.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000));"
        "sys.exit(main('predict model.skhsi scene.hdr -o map.tif'.split()))"
    )
    done = subprocess.run([sys.executable, "-Bc", program], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("Error: map.tif could not be written. Is the disk full?\n")
    assert contents() == before


def test_the_progress_bar_counts_pixels(envi, pls, cube, capsys):
    predict_image(pls, envi(cube, wavelength=NM), "map.tif", progress=True)
    assert "143/143" in capsys.readouterr().err


@pytest.mark.parametrize("resampled", [False, True])
def test_a_pipeline_needs_only_the_bands_that_its_first_steps_leave(
    envi, read_map, leaves, resampled
):
    fine = np.arange(580, 1021, 2) if resampled else NM
    to_imager = [SpectralResampler(NM, fwhm=20)] * resampled + [
        WaterBandRemover([(745, 775)], wavelengths=NM)
    ]
    (X, Y), new = leaves(40, fine), named(leaves(12, fine, seed=1)[0], fine)
    model = make_pipeline(*to_imager, PLSRegression(3)).fit(named(X, fine), Y)
    good = (NM < 745) | (NM > 775)
    seen = np.full((12, len(NM)), 9.0)
    seen[:, good] = model[:-1].transform(new)
    named(seen[:, good], NM[good]).to_csv("t.csv")
    assert_allclose(skhsi.predict_table(model, "t.csv")[["y1", "y2"]], model.predict(new))
    for values, bands in ((seen, {"wavelength": NM, "bbl": good * 1}), (new, {"wavelength": fine})):
        predict_image(model, envi(np.reshape(np.asarray(values), (3, 4, -1)), **bands), "map.tif")
        assert_allclose(read_map().reshape(12, 2), model.predict(new), rtol=1e-6)


def test_a_declared_scale_that_gives_no_reflectance_is_not_trusted(envi, read_map, training, cube):
    """A gain of 0.01 may lead to percent, and a scale factor may lack a zero."""
    X = training[0] * np.linspace(0.05, 1.5, 40)[:, None]
    model = SpectralModel(Ridge(), reflectance_scale=1)
    envi(cube * 1e4, wavelength=NM, reflectance_scale_factor=1e4)
    with pytest.raises(ValueError, match="scales disagree"):
        predict_image(model.fit(named(100 * X), training[1]), "scene.hdr", "map.tif")
    predict_image(model, "scene.hdr", "map.tif", model_scale=100)
    assert_allclose(read_map(), expected(model, cube * 100), rtol=1e-6)
    with pytest.raises(ValueError, match="scales disagree"):
        predict_image(model.fit(named(X), training[1]), "scene.hdr", "map.tif", scale=1000)


@pytest.mark.parametrize("first", [WaterBandRemover([(745, 775)], wavelengths=NM), SimpleImputer()])
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_a_wrapped_pipeline_needs_no_band_that_was_nan(envi, read_map, training, cube, first):
    water = (NM > 745) & (NM < 775)
    X, holed = (np.where(water, np.nan, spectra) for spectra in (training[0], cube))
    model = SpectralModel(make_pipeline(first, PLSRegression(3)), wavelengths=NM).fit(
        X, training[1]
    )
    for scene in envi(holed, wavelength=NM), envi(cube[:, :, ~water], "cut", wavelength=NM[~water]):
        assert predict_image(model, scene, "map.tif").unlike_share < 0.1
        assert_allclose(read_map().reshape(-1, 2), model.predict(holed.reshape(-1, 40)), rtol=1e-6)
