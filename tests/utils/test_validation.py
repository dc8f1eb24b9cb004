import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Ridge

import skhsi
from skhsi.preprocessing import SNV, ContinuumRemoval, SavitzkyGolay
from skhsi.resampling import SpectralResampler, WaterBandRemover

X = np.random.default_rng(0).uniform(size=(20, 6))
ESTIMATORS = [
    skhsi.MultitaskGPRegressor(),
    skhsi.LpMKLClassifier(),
    skhsi.BandGroupTransformer(2),
    skhsi.BandGroupSelector(1),
    skhsi.SpectralModel(Ridge()),
    SNV(),
    SavitzkyGolay(),
    ContinuumRemoval(),
    SpectralResampler([520], wavelengths=(500, 550)),
    WaterBandRemover(wavelengths=(500, 550)),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
@pytest.mark.parametrize(
    "labels", [range(500, 560, 10), np.arange(0.5, 0.555, 0.01), range(6)], ids=str
)
def test_numbers_as_column_labels_are_checked(estimator, labels):
    frame = pd.DataFrame(X, columns=labels)
    model = clone(estimator).fit(frame, np.arange(20) % 2)
    method = getattr(model, "predict", None) or model.transform
    assert_allclose(method(frame.rename(columns=float)), method(frame))
    with pytest.raises(ValueError, match="order"):
        method(frame.iloc[:, ::-1])


@pytest.mark.parametrize("labels", [["500", "510", "520"], [500.0, 510.0, 520.0]])
def test_a_frame_with_the_fitted_names_is_still_checked(labels):
    frame = pd.DataFrame(X[:, :3], columns=labels)
    snv = SNV().fit(frame)
    for own in frame, frame.astype("Float64"), frame.astype(object):
        assert_allclose(snv.transform(own), SNV().fit_transform(X[:, :3]))
    for wrong, message in (
        (frame.mask(frame > 0.5), "NaN"),
        (frame.mask(frame > 0.5).astype("Float64"), "NaN"),
        (frame.astype(object).mask(frame > 0.5, "high"), "could not convert"),
        (frame.iloc[:, ::-1], "same order"),
        (frame[:0], "0 sample"),
    ):
        with pytest.raises(ValueError, match=message):
            snv.transform(wrong)
