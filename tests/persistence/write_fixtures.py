"""Write this format version's fixtures: python tests/persistence/write_fixtures.py

They are small models of synthetic spectra, which together hold every class of skhsi that a file
may hold. The folder of a released version must never be written again.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.gaussian_process.kernels import RBF
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import skhsi
from skhsi import BandGroupTransformer, LpMKLClassifier, MultitaskGPRegressor, kernels
from skhsi._persistence.archive import FORMAT_VERSION
from skhsi.campaigns import from_table
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover
from skhsi.spatial import LocalMeans, RandomWalker

NM = np.arange(1240, 1400, 10)


def data():
    """Training spectra, traits with gaps, classes, and new spectra."""
    rng = np.random.default_rng(0)
    depths = rng.uniform(0.5, 1.5, (22, 2))
    dips = np.exp(-(((NM - np.array([[1270], [1310]])) / 20) ** 2))
    X = 0.5 - 0.1 * depths @ dips + rng.normal(0, 0.002, (22, len(NM)))
    traits = pd.DataFrame(depths[:18], columns=["N", "LMA"])
    classes = np.array(["low", "mid", "high"])[traits.N.rank().astype(int) % 18 // 6]
    return X[:18], traits.mask(np.eye(18, 2, dtype=bool)), classes, X[18:]


def framed(X):
    return pd.DataFrame(X, columns=NM).assign(site=["a", "b"] * (len(X) // 2), height=X[:, 0] * 7)


def with_network():
    """A regressor of enough samples, and a trait that is bent enough, for a network."""
    rng = np.random.default_rng(0)
    X = data()[0].mean(axis=0) + rng.normal(0, 0.02, (260, 6)) @ rng.normal(size=(6, len(NM)))
    y = np.abs(X[:, 3] - X[:, 9] - np.median(X[:, 3] - X[:, 9])) + rng.normal(0, 0.002, len(X))
    gp = MultitaskGPRegressor().fit(X, y)
    assert gp.network_weights_.all()
    return gp


def models():
    """Each fitted model, by the name of its file."""
    X, traits, classes, _ = data()
    groups = BandGroupTransformer(4, standardize=True)
    views = [
        ("coarse", groups, kernels.SquaredExponential(2.0)),
        ("rough", groups, kernels.Matern32(2.0) + 0.5 * RBF(3.0)),
        ("shape", "passthrough", kernels.Correlation(0.5)),
        ("angle", slice(2, 10), kernels.SpectralAngle(0.1)),
        ("pca", make_pipeline(SNV(), PCA(2)), kernels.NeuralNetwork()),
        ("few", [3, 7], kernels.Linear()),
    ]
    prepared = make_pipeline(
        WaterBandRemover(wavelengths=NM),
        SpectralResampler(NM[1:9], fwhm=16, wavelengths=NM[:10]),
        ContinuumRemoval(),
        SavitzkyGolay(5),
        StandardScaler(),
        PLSRegression(2),
    )
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder=StandardScaler())
    table = pd.DataFrame(X, columns=NM).join(traits).assign(leaf=[f"L{i}" for i in range(len(X))])
    remembering = skhsi.SpectralModel(MultitaskGPRegressor(random_state=0), wavelengths=NM)
    smoothing = skhsi.SpectralModel(LpMKLClassifier(), wavelengths=NM).fit(X, classes)
    smoothing.walker_ = RandomWalker(10, inverse_temperature=1.2).fit(X[None])
    return {
        "traits": remembering.fit(X, traits),
        "traits_on_views": MultitaskGPRegressor(views[:3], rank=1, random_state=0).fit(X, traits),
        "classes": LpMKLClassifier(random_state=0).fit(X, classes),
        "classes_on_views": LpMKLClassifier(views, random_state=0).fit(X, classes),
        "classes_fused": LpMKLClassifier([("bands", slice(12), "default"), views[-1]]).fit(
            X, classes
        ),
        "classes_spatial": LpMKLClassifier(spatial=LocalMeans([3]), random_state=0).fit(X, classes),
        "classes_smoothed": smoothing,
        "classes_on_kept_groups": make_pipeline(
            skhsi.BandGroupSelector(band_groups=BandGroupTransformer(2), wavelengths=NM),
            LpMKLClassifier(n_inducing=8, random_state=0),
        ).fit(X, classes),
        "traits_wide": make_pipeline(
            SpectralResampler(np.arange(1240, 1390, 6), wavelengths=NM), MultitaskGPRegressor()
        ).fit(X, traits),
        "traits_sparse": MultitaskGPRegressor(
            [("pls", PLSRegression(2), kernels.Linear())], n_inducing=3, random_state=0
        ).fit(X, traits),
        "traits_with_covariates": MultitaskGPRegressor(bounds={"N": (0, 2)}).fit(framed(X), traits),
        "traits_with_network": with_network(),
        "traits_on_columns": MultitaskGPRegressor([("own", columns, kernels.Linear())]).fit(
            framed(X), traits
        ),
        "traits_of_tables": from_table([table[:9], table[9:]], list(traits), id="leaf").fit(),
        "traits_of_format_1": skhsi.load(Path(__file__).parent / "version_1" / "traits.skhsi"),
        "traits_of_format_2": skhsi.load(Path(__file__).parent / "version_2" / "traits_wide.skhsi"),
        "detector": skhsi.SpectralNoveltyDetector(0.2).fit(X),
        "pls": prepared.fit(X, traits.fillna(1).to_numpy()),
        "svm": make_pipeline(StandardScaler(), PCA(3), SVC()).fit(X, classes),
    }


def answers(model, methods=("predict", "predict_proba", "predict_interval", "novelty_score")):
    """All that a model says about the new spectra, as plain lists."""
    new = data()[3]
    new = framed(new) if model.n_features_in_ > len(NM) else new
    found = {
        name: np.asarray(getattr(model, name)(new)).tolist()
        for name in methods
        if hasattr(model, name)
    }
    if hasattr(model, "predict_interval"):
        found["std"] = model.predict(new, return_std=True)[1].tolist()
    return found


def layouts(paths):
    """The names that these files store for each class of skhsi."""
    found = {}

    def record(node):
        if str(node.get("object")).startswith("skhsi."):
            found.setdefault(node["object"], set()).update(node["state"])
        return node

    for path in paths:
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("model.json"), object_hook=record)
    return found


if __name__ == "__main__":
    folder = Path(__file__).parent / f"version_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    fitted = models()
    for name, model in fitted.items():
        skhsi.save(model, folder / f"{name}.skhsi")
    expected = {name: answers(model) for name, model in fitted.items()}
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
