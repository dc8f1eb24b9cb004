"""The names of features that skhsi's transformers wrote never make covariates of them."""

from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skhsi import (
    BandGroupSelector,
    BandGroupTransformer,
    LpMKLClassifier,
    MultitaskGPRegressor,
    SpectralModel,
)
from skhsi._views.covariates import Covariates
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover

NM = np.arange(600, 1000, 16)
NAMINGS = {
    "numbers": NM,
    "prefixed": [f"Wave_{nm}" for nm in NM],
    "wavenumbers": [f"{1e7 / nm:.1f} cm-1" for nm in NM],
    "counted": [f"band_{number}" for number in range(1, len(NM) + 1)],
    "letters": list(ascii_lowercase[: len(NM)]),
    "mixed": [*map(str, NM[:-2]), "red edge", "NIR"],
}
GROUPS, FEW_BANDS = BandGroupTransformer(16), SpectralResampler(NM[3:6], wavelengths=NM)
STEPS = {
    "snv": SNV(),
    "smoothing": SavitzkyGolay(),
    "continuum": ContinuumRemoval(),
    "remover": WaterBandRemover([(700, 750)], wavelengths=NM),
    "resampler": FEW_BANDS,
    "groups": GROUPS,
    "groups by wavelength": BandGroupTransformer(16, wavelengths=NM),
    "selector": BandGroupSelector(8, GROUPS),
    "then scaled": make_pipeline(GROUPS, SNV(), StandardScaler()),
    "union": make_union(SNV(), GROUPS, FEW_BANDS),
    "named union": FeatureUnion([("fine", SavitzkyGolay()), ("coarse", GROUPS)]),
    "columns": make_column_transformer(
        (SNV(), slice(0, 20)), (BandGroupTransformer(3), slice(20, 25))
    ),
}


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("step", STEPS)
def test_no_feature_is_a_covariate(leaves, step, naming):
    X, traits = leaves(30, NM)
    transformer = clone(STEPS[step]).set_output(transform="pandas")
    features = transformer.fit_transform(pd.DataFrame(X, columns=NAMINGS[naming]), traits.N > 2)
    assert Covariates.of(features).positions == []


@pytest.mark.parametrize("step", ["groups", "union"])
@pytest.mark.parametrize(
    "estimator", [MultitaskGPRegressor(), SpectralModel(MultitaskGPRegressor()), LpMKLClassifier()]
)
def test_frames_between_steps_give_the_model_of_arrays(leaves, step, estimator):
    X, traits = leaves(40, NM)
    frame, found = pd.DataFrame(X, columns=NAMINGS["prefixed"]), []
    is_classifier = isinstance(estimator, LpMKLClassifier)
    for output in ("default", "pandas"):
        model = clone(make_pipeline(STEPS[step], estimator)).set_output(transform=output)
        model.fit(frame[:30], traits.N[:30] > 2 if is_classifier else traits.N[:30])
        found.append((model.predict_proba if is_classifier else model.predict)(frame[30:]))
    assert_allclose(*found, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("step", ["snv", "groups"])
def test_other_columns_stay_covariates(leaves, step):
    frame = pd.DataFrame(leaves(30, NM)[0], columns=NM.astype(str))
    bands = list(frame)
    frame = frame.assign(site=["a", "b"] * 15, height=np.arange(30.0), NO3=1.0, **{"0-30": 2.0})
    assert Covariates.of(frame).positions == list(range(len(NM), len(NM) + 4))
    parts = [
        ("spectrum", STEPS[step], bands),
        ("kinds", OneHotEncoder(sparse_output=False), ["site"]),
        ("numbers", StandardScaler(), ["height"]),
    ]
    selector = ColumnTransformer(parts, remainder="passthrough").set_output(transform="pandas")
    features = selector.fit_transform(frame)
    covariates = features.columns[Covariates.of(features).positions]
    assert list(covariates) == [name for name in features if not name.startswith("spectrum")]
