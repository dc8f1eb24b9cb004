"""Only a kernel model's support may be training spectra, and no model holds an identifier."""

import io
import pickle
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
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
from skhsi._spectral_model import unwrap
from skhsi._training_record import support_spectra
from skhsi.campaigns import from_scene, from_table
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover

NM = np.arange(500.0, 2401, 10)
OLD_FILES = Path(__file__).parent / "persistence" / "version_2" / "further"
TRANSFORMERS = [
    SNV(),
    SavitzkyGolay(),
    ContinuumRemoval(),
    WaterBandRemover(wavelengths=NM),
    SpectralResampler(NM[:-1] + 5, wavelengths=NM),
    BandGroupTransformer(),
    BandGroupSelector(5),
]


def file_of(model):
    """The bytes of everything in the model's file."""
    skhsi.save(model, "m.skhsi")
    with zipfile.ZipFile("m.skhsi") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def held(model, X):
    """The rows of X that the model's pickle or file holds, in either precision or memory order."""
    members = file_of(model)
    arrays = [np.load(io.BytesIO(data)) for name, data in members.items() if name.endswith("npy")]
    stored = pickle.dumps(model) + b"".join(a.tobytes(o) for a in arrays for o in "CF")
    return {
        position
        for position, row in enumerate(X)
        if any(row.astype(kind).tobytes() in stored for kind in ("f4", "f8"))
    }


def support(model, X):
    spectra = support_spectra(unwrap(model)[1])
    rows = set() if spectra is None else {row.tobytes() for row in spectra}
    return {position for position, row in enumerate(X) if row.tobytes() in rows}


def names_anyone(model):
    stored = pickle.dumps(model) + b"".join(file_of(model).values())
    return any("private".encode(code) in stored for code in ("utf-8", "utf-32-le"))


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda step: type(step).__name__)
def test_a_transformer_is_small_and_holds_no_spectrum(leaves, transformer):
    X, traits = leaves(178, NM)
    fitted = clone(transformer).fit(X, traits.N > 2)
    assert not held(fitted, X)
    assert len(pickle.dumps(fitted)) < 0.4 * X.nbytes


@pytest.mark.parametrize("n", [1, 2, 3, 5, 31])
def test_no_statistic_is_a_spectrum_however_few_and_well_ordered_they_are(n):
    """The median of spectra that differ only in brightness is one of them."""
    X = np.outer(1 + np.arange(n) ** 2 / 1000, 2 + np.sin(NM / 100))
    assert not held(SNV().fit(X), X)


def test_the_axes_do_not_span_the_spectra(leaves):
    X = leaves(30, NM)[0]
    novelty = SNV().fit(X).training_summary_.novelty
    assert novelty.residuals(X).std(axis=1).min() > 1e-4  # Their noise is 3e-4.


def test_the_load_check_is_made_of_no_training_spectra(leaves):
    X, traits = leaves(40, NM)
    members = file_of(SpectralModel(Ridge()).fit(X, traits))
    arrays = [np.load(io.BytesIO(data)) for name, data in members.items() if name.endswith("npy")]
    (rows,) = [array for array in arrays if array.shape == (4, len(NM))]
    assert np.linalg.lstsq(X.T, rows.T)[1].min() > 1e-7  # They are no blends.


def test_a_file_of_pls_holds_no_scores(leaves):
    X, traits = leaves(37, NM)
    members = file_of(PLSRegression(5).fit(X, traits))
    arrays = [np.load(io.BytesIO(data)) for name, data in members.items() if name.endswith("npy")]
    assert not any(len(X) in array.shape for array in arrays)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(),
        make_pipeline(SNV(), MultitaskGPRegressor()),
        MultitaskGPRegressor(),
        MultitaskGPRegressor(n_inducing=10, random_state=0),
        LpMKLClassifier(loss="hinge"),
        LpMKLClassifier(n_inducing=10),
    ],
    ids=["ridge", "pipeline", "exact", "sparse", "hinge", "large"],
)
def test_a_model_of_tables_holds_only_its_support(leaves, estimator):
    X, traits = leaves(61, NM[:60])
    table = pd.DataFrame(X, columns=NM[:60]).assign(
        N=traits.N, rich=np.where(traits.N > 2, "yes", "no"), id=[f"private{i}" for i in range(61)]
    )
    target = "rich" if isinstance(estimator, LpMKLClassifier) else "N"
    model = from_table([table[:60], table[60:]], target, id="id").fit(estimator)
    assert held(model, X) == support(model, X)
    assert not names_anyone(model)
    has_labels = model.training_samples_["support"] is not None
    assert has_labels == (len(support(model, X)) == len(X))


def test_rows_without_a_value_are_not_kept(leaves):
    X, traits = leaves(40, NM)
    model = SpectralModel(MultitaskGPRegressor()).fit(X, traits.N.where(traits.index < 25))
    assert held(model, X) == set(range(25))


def test_a_model_of_a_scene_holds_none_of_its_other_pixels(leaves, geotiff):
    X, traits = leaves(400, NM[:60])
    labels = np.where(traits.index < 50, 1 + (traits.N > 2), 0).astype("u1")
    scene = geotiff(X.reshape(20, 20, -1), wavelengths=NM[:60])
    model = from_scene(scene, geotiff(labels.reshape(20, 20), "labels.tif")).fit()
    assert model.scene_summary_.count > 300
    assert held(model, X) == set(range(50))


def test_digests_repeat_with_a_fit_and_differ_between_models(leaves):
    X, traits = leaves(30, NM)
    table = pd.DataFrame(X, columns=NM).assign(N=traits.N, id=[f"s{i}" for i in range(30)])
    first, again, other = (
        set(from_table(rows, "N", id="id").fit(Ridge()).training_samples_["digests"])
        for rows in (table, table, table[:29])
    )
    assert first == again
    assert first.isdisjoint(other)


@pytest.mark.parametrize("path", sorted(OLD_FILES.glob("*.skhsi")), ids=lambda path: path.stem)
def test_a_file_of_format_2_is_saved_again_with_only_its_support(path):
    writer = runpy.run_path(OLD_FILES / "write.py")
    X = writer["samples"]()[writer["BANDS"]].to_numpy()
    X = X.astype("f4").astype(float) if path.stem == "scene" else X
    skhsi.save(skhsi.load(path), "again.skhsi")
    model = skhsi.load("again.skhsi")
    assert held(model, X) == support(model, X)
    assert not names_anyone(model)
