"""The script with which skhsi 0.2.0 wrote this folder. Do not run it with a later version.

The models are small and of synthetic spectra. The tests import `answers`, and compare what a later
version says with answers.json.
"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import skhsi
from skhsi import (
    BandGroupSelector,
    BandGroupTransformer,
    LpMKLClassifier,
    MultitaskGPRegressor,
    SpectralModel,
)
from skhsi.campaigns import check_model, from_scene, from_table
from skhsi.kernels import Correlation, Linear, NeuralNetwork, SquaredExponential
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover

NM = np.arange(1200, 1440, 10)
BANDS = [str(nm) for nm in NM]
N_TRAINING = 30


def samples():
    """A table of 42 leaves. The models learn from the first 30."""
    rng, n = np.random.default_rng(0), 42
    depths = rng.uniform(0.5, 1.5, (n, 3))
    dips = np.exp(-(((NM - np.array([[1240], [1300], [1390]])) / 25) ** 2))
    X = 0.5 * rng.uniform(0.95, 1.05, (n, 1)) - 0.1 * depths @ dips
    X += rng.normal(0, 0.001, X.shape)
    return pd.DataFrame(X, columns=BANDS).assign(
        leaf=[f"private{number}" for number in range(n)],
        site=["north", "south", "east"] * (n // 3),
        height=rng.uniform(1, 9, n),
        N=2 * depths[:, 0] + rng.normal(0, 0.03, n),
        LMA=40 * depths[:, 1] + rng.normal(0, 0.5, n),
        kind=np.array(["ash", "elm", "oak"])[np.digitize(depths[:, 0], [0.85, 1.2])],
    )


def new_samples():
    """The other 12. The last has a deeper dip than any, and so a negative excess of N."""
    new = samples()[N_TRAINING:].reset_index(drop=True)
    new.loc[11, BANDS] += 0.08 * np.exp(-(((NM - 1240) / 25) ** 2))
    return new


def regressors(table):
    X, Y, N = table[BANDS], table[["N", "LMA"]], table["N"]
    both = [SquaredExponential(), NeuralNetwork()]
    paper = {"inference": "likelihood", "warp": False, "rank": 1, "random_state": 0}
    rng = np.random.default_rng(1)

    spoiled = pd.concat([table, table[:8]], ignore_index=True)
    spoiled.loc[N_TRAINING:, BANDS] += rng.normal(0, 0.001, (8, len(NM)))
    spoiled.loc[12, "N"] = -999
    spoiled.loc[20, BANDS] = rng.normal(1, 0.001, len(NM))

    noisy = X.copy()
    noisy.iloc[:, 15:19] += rng.normal(0, 0.3, (len(X), 4))

    def fitted(X, y, *terms, **parameters):
        return MultitaskGPRegressor(*terms, **parameters).fit(X, y)

    return {
        "sparse": fitted(X, Y, n_inducing=10, random_state=0),
        "paper_sc": fitted(X, Y, [both[0] + both[1]], noise="independent", **paper),
        "paper_sn": fitted(X, Y, [both[0] + both[1]], noise="correlated", **paper),
        "paper_comp": fitted(X, Y, both, noise="independent", **paper),
        "default_bound": fitted(X, N - N.min()),
        "stated_bounds": fitted(X, Y.assign(N=N.clip(1.3, 2.7)), bounds={"N": (1.3, 2.7)}),
        "bad_samples": fitted(spoiled[BANDS], spoiled[["N", "LMA"]]),
        "noisy_bands": fitted(noisy, N),
        "unlabelled_rows": fitted(X, Y[:18].reindex(Y.index)),
        "constant_trait": fitted(X, Y.assign(LMA=7.0)),
        "covariates": fitted(table[[*BANDS, "site", "height"]], N + table["height"] / 5),
    }


def classifiers(table):
    X, kind = table[BANDS], table["kind"]
    groups = BandGroupTransformer(5, standardize=True)
    terms = [("rbf", groups, SquaredExponential(2.0)), ("shape", groups, Correlation())]

    def fitted(X, y, *terms, **parameters):
        return LpMKLClassifier(*terms, random_state=0, **parameters).fit(X, y)

    return {
        "hinge": fitted(X, kind, loss="hinge"),
        "hinge_inducing": fitted(X, kind, terms, n_inducing=9),
        "hinge_width_grid": fitted(X, kind, terms, width_grid=[0.5, 1, 2]),
        "hinge_spherical": fitted(X, kind, [terms[0], Linear()], normalization="spherical"),
        "hinge_two_classes": fitted(X, kind == "oak", terms),
        "two_classes": fitted(X, kind == "oak"),
        "squared_inducing": fitted(X, kind, n_inducing=9),
        "classes_with_covariates": fitted(table[[*BANDS, "site", "height"]], kind),
    }


def pipelines(table):
    X, N = table[BANDS], table["N"]
    gappy = X.assign(**{BANDS[17]: np.nan})
    resampler = SpectralResampler(NM[1:12:2], fwhm=20)
    starts = {
        "snv": [SNV()],
        "savitzky_golay": [SavitzkyGolay(5)],
        "continuum_removal": [ContinuumRemoval()],
        "band_groups": [BandGroupTransformer(6)],
        "resampler": [resampler],
    }
    found = {name: make_pipeline(*steps, Ridge(1e-5)).fit(X, N) for name, steps in starts.items()}
    both = WaterBandRemover(), SpectralResampler(NM[1:12], wavelengths=NM[:14])
    return found | {
        "snv_then_regressor": make_pipeline(SNV(), MultitaskGPRegressor()).fit(X, N),
        "water_bands": make_pipeline(WaterBandRemover(), MultitaskGPRegressor()).fit(gappy, N),
        "band_group_selector": make_pipeline(BandGroupSelector(3), LpMKLClassifier()).fit(
            X, table["kind"]
        ),
        "wrapped_ridge": SpectralModel(Ridge(1e-4)).fit(X, N),
        "wrapped_pipeline": SpectralModel(make_pipeline(*both, Ridge(1e-5))).fit(X, N),
    }


def campaigns(table):
    rescans = table[:6].copy()
    rescans[BANDS] += np.random.default_rng(2).normal(0, 0.001, (6, len(NM)))
    scans = pd.concat([table, rescans], ignore_index=True)
    scans.loc[12, "N"] *= 10
    scans.loc[13, "N"] = np.nan
    found = {
        "table_ids": from_table(scans, ["N", "LMA"], id="leaf").fit(),
        "table_groups": from_table(table, "N", group="site", covariates="height").fit(),
        "table_classes": from_table(table, "kind", id="leaf").fit(),
        "table_ridge": from_table(table, "N").fit(Ridge(1e-4)),
        "tables": from_table([table[:20], table[20:]], "N").fit(),
    }
    cube = samples()[BANDS].to_numpy().reshape(6, 7, -1)
    labels = np.unique(samples()["kind"], return_inverse=True)[1] + 1
    labels[N_TRAINING:] = 0
    with tempfile.TemporaryDirectory() as folder:
        scene = write_image(Path(folder, "scene.tif"), cube.astype("f4"))
        truth = write_image(Path(folder, "labels.tif"), labels.reshape(6, 7, 1).astype("u1"))
        return found | {"scene": from_scene(scene, truth).fit()}


def write_image(path, cube):
    height, width, count = cube.shape
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(2, 0, 5e5, 0, -2, 4e6)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=cube.dtype, **place) as file:
        file.write(cube.transpose(2, 0, 1))
        for band, nm in enumerate(NM if count > 1 else [], start=1):
            file.update_tags(band, wavelength=nm, wavelength_units="Nanometers")
    return path


def answers(name, model):
    """All that a model says about the new samples and about its own, as plain lists."""
    new = new_samples()
    inputs = new[list(getattr(model, "feature_names_in_", BANDS))]
    inputs = inputs if hasattr(model, "feature_names_in_") else inputs.to_numpy()
    last = getattr(model, "estimator_", model)
    last = last[-1] if hasattr(last, "steps") else last
    methods = "predict", "predict_proba", "decision_function", "predict_interval", "novelty_score"
    found = {each: getattr(model, each)(inputs) for each in methods if hasattr(model, each)}
    if hasattr(last, "predict_loo"):
        found["std"] = model.predict(inputs, return_std=True)[1]
        found["predict_loo"] = last.predict_loo()
    if hasattr(last, "suspects"):
        found["suspects"] = [f"{s.row} {s.kind} {s.left_out} {s.trait}" for s in last.suspects()]
    if hasattr(model, "is_shifted"):
        tilted = inputs * np.linspace(0.9, 1.1, len(NM)) if inputs.shape[1] == len(NM) else inputs
        found["is_shifted"] = [model.is_shifted(inputs), model.is_shifted(tilted)]
    if hasattr(model, "training_places_"):
        found["places"] = model.training_places_["xy"]

    def predicted(key, table):
        for column, values in skhsi.predict_table(model, table).items():
            if column not in table or column in ("N", "LMA"):
                found[f"{key} {column}"] = values.tolist()

    measured = new.drop(columns=["N", "LMA", "kind"])
    predicted("table", measured)
    if name in ("resampler", "water_bands", "wrapped_pipeline"):
        predicted("short table", measured.drop(columns=BANDS[14:]))
    if name in ("table_ids", "table_groups", "default_bound"):
        coarse = pd.DataFrame(new[BANDS].to_numpy()[:, [*range(0, 24, 2), 23]])
        coarse.columns = [*BANDS[::2], BANDS[-1]]
        predicted("coarse table", coarse.assign(height=new["height"]))
    if name.startswith(("table", "wrapped", "snv_then")):
        # Three training samples come again: as they were, rounded, and as a new scan.
        again = samples()[:3].copy()
        again.loc[1, BANDS] = again.loc[1, BANDS].astype(float).round(4)
        again.loc[2, BANDS] += np.random.default_rng(3).normal(0, 0.001, len(NM))
        target = "kind" if hasattr(last, "classes_") else "N"
        tested = check_model(model, pd.concat([again, new]), target, id="leaf").predictions
        for column in ("id", "predicted", "PLS", "PCA-LDA"):
            if column in tested:
                found[f"check {column}"] = tested[column].tolist()
    return {key: np.asarray(values).tolist() for key, values in found.items()}


if __name__ == "__main__":
    assert skhsi._persistence.archive.FORMAT_VERSION == 2
    warnings.simplefilter("ignore", skhsi.SuspectWarning)
    training, expected = samples()[:N_TRAINING], {}
    for kind in (regressors, classifiers, pipelines, campaigns):
        for name, model in kind(training).items():
            path = Path(__file__).with_name(f"{name}.skhsi")
            skhsi.save(model, path)
            expected[name] = answers(name, skhsi.load(path))
    Path(__file__).with_name("answers.json").write_text(json.dumps(expected) + "\n")
