import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skhsi import (
    BandGroupTransformer,
    LpMKLClassifier,
    MultitaskGPRegressor,
    SpectralModel,
    plots,
    predict_image,
)

WAVELENGTHS = np.r_[500:600:10, 800:900:10]
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(40, 20)).cumsum(axis=1), columns=[f"X{w}" for w in WAVELENGTHS])
Y = pd.DataFrame({r"$\nothing$": X.X520, "_N": X.X850 + rng.normal(size=40)})
CLASSES = np.where(X.X520 > 0, "wet", "dry")


@pytest.fixture(autouse=True)
def _figures_render():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def gp():
    return MultitaskGPRegressor().fit(X[:30], Y[:30])


def texts(items):
    return [item.get_text() for item in items]


def test_band_groups_and_proximity():
    groups = BandGroupTransformer(4, "correlation").fit(X)
    ax = plots.BandGroupsDisplay.from_estimator(groups, X, CLASSES).ax_
    x, mean = ax.lines[1].get_data()
    assert_array_equal(x, np.insert(WAVELENGTHS * 1.0, 10, np.nan))
    assert_allclose(np.delete(mean, 10), X[CLASSES == "wet"].mean())
    assert len(ax.patches) == 4
    ax = plots.ProximityDisplay.from_estimator(groups, X).ax_
    assert_allclose(ax.images[0].get_array(), 1 - X.corr(), atol=1e-12)
    assert len(ax.lines) == 4


def test_relevance_and_correlations_show_names_as_text(gp):
    ax = plots.BandRelevanceDisplay.from_estimator(gp).ax_
    assert_allclose(np.delete(ax.lines[1].get_ydata(), 10), gp.band_relevance()[1])
    assert texts(ax.get_legend().texts) == list(Y)
    mine = plt.subplots()[1]
    assert plots.TaskCorrelationDisplay.from_estimator(gp, ax=mine).ax_ is mine
    assert_allclose(mine.images[0].get_array(), gp.task_correlations_)
    assert texts(mine.get_yticklabels()) == list(Y)


def test_kernel_weights_through_wrappers(gp):
    model = SpectralModel(make_pipeline(StandardScaler(), LpMKLClassifier(C=10))).fit(X, CLASSES)
    ax = plots.KernelWeightsDisplay.from_estimator(model).ax_
    assert_allclose([bar.get_width() for bar in ax.patches], model.estimator_[-1].weights_)
    with pytest.raises(TypeError, match="needs a LpMKLClassifier"):
        plots.KernelWeightsDisplay.from_estimator(gp)


def test_the_windows_of_a_term_share_a_bar(leaves):
    spectra, traits = leaves(60, np.arange(600, 1000, 2))
    model = LpMKLClassifier().fit(spectra, traits.N > 2)
    terms = [name.partition("[")[0] for name in model.kernel_names_]
    sums = pd.Series(model.weights_).groupby(terms, sort=False).sum()
    assert len(sums) < len(terms)
    ax = plots.KernelWeightsDisplay.from_estimator(model).ax_
    assert texts(ax.get_yticklabels()) == list(sums.index)
    assert_allclose([bar.get_width() for bar in ax.patches], sums)


def test_predictions_skip_what_was_not_measured(gp):
    held = Y[30:].iloc[:, ::-1].copy()
    held.loc[30, "_N"] = np.nan
    display = plots.PredictionIntervalDisplay.from_estimator(gp, X[30:], held, task="_N")
    bars, points = display.ax_.collections
    assert_allclose(points.get_offsets().T, [Y._N[31:], gp.predict(X[31:])[:, 1]])
    ends = np.array(gp.predict_interval(X[31:]))[:, :, 1]
    assert_allclose(np.array(bars.get_segments())[:, :, 1].T, ends)


def test_one_named_trait_through_nested_wrappers():
    model = SpectralModel(make_pipeline(StandardScaler(), MultitaskGPRegressor())).fit(X, Y)
    for y in (Y._N, Y[["_N"]]):
        display = plots.PredictionIntervalDisplay.from_estimator(model, X, y)
        assert_allclose(display.predicted, model.predict(X)[:, 1])
    with pytest.raises(ValueError, match="y holds"):
        plots.PredictionIntervalDisplay.from_estimator(model, X, Y._N, task=0)
    assert_array_equal(plots.BandRelevanceDisplay.from_estimator(model).wavelengths, WAVELENGTHS)


def test_maps_lie_where_the_scene_does(tmp_path):
    cube = X.to_numpy(copy=True).T.reshape(20, 5, 8)
    cube[:, 0, 0] = np.nan
    grid = rasterio.Affine.translation(5e5, 4e6) @ rasterio.Affine.rotation(30)
    scene, output = tmp_path / "scene.tif", tmp_path / "map.tif"
    with rasterio.open(scene, "w", "GTiff", 8, 5, 20, "EPSG:32616", grid, "float64") as dataset:
        dataset.write(cube)

    traits = MultitaskGPRegressor().fit(X.to_numpy(), Y)
    predict_image(traits, scene, output)
    display = plots.MapDisplay.from_file(output, "_N")
    image = display.ax_.images[0]
    assert image.get_array().mask.sum() == 1
    assert_allclose(image.get_array().compressed(), traits.predict(X.to_numpy())[1:, 1], rtol=1e-5)
    corner = (image.get_transform() - display.ax_.transData).transform((8, 5))
    assert_allclose(corner, grid @ (8, 5))
    with pytest.raises(ValueError, match="no band 'C'"):
        plots.MapDisplay.from_file(output, "C")

    predict_image(LpMKLClassifier(C=10).fit(X.to_numpy(), CLASSES), scene, output)
    ax = plots.MapDisplay.from_file(output).ax_
    assert texts(ax.get_legend().texts) == ["dry", "wet"]
    assert ax.images[0].get_array()[0, :2, 3].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("bounds", "arrows"),
    [((-9, 9), "both"), ((0, 9), "max"), ((-9, 0), "min"), ((0, 1), "neither")],
)
def test_a_colour_bar_has_an_arrow_only_where_values_pass_its_end(bounds, arrows):
    values = np.linspace(-1, 2, 400).reshape(20, 20).clip(*bounds)
    assert plots.MapDisplay(values).plot().ax_.images[0].colorbar.extend == arrows
