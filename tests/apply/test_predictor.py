"""A trait that was never negative in training may be predicted so, and a run says that."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import skhsi
from skhsi.campaigns import from_table

NM = np.arange(600, 1000, 20)


@pytest.fixture
def spectra(leaves, run):
    """New spectra. A model of the leaves that have an excess of N is in m.skhsi."""
    X, traits = leaves(100, NM)
    table = pd.DataFrame(X, columns=NM).assign(excess=traits.N - 1.6, anomaly=traits.LMA - 45)
    table[table.excess >= 0].to_csv("old.csv", index=False)
    run("fit old.csv -t excess -t anomaly -o m.skhsi")
    return X


def notes(caplog):
    return [record.getMessage() for record in caplog.records if "negative" in record.getMessage()]


def test_a_table(spectra, run, caplog):
    pd.DataFrame(spectra, columns=NM).to_csv("new.csv", index=False)
    run("predict m.skhsi new.csv -o p.csv")
    predicted, (said,) = pd.read_csv("p.csv"), notes(caplog)
    assert f"excess for {(predicted.excess < 0).sum()} of 100 spectra" in said
    assert "--bounds" in said
    assert (predicted.anomaly < 0).any()
    assert "anomaly" not in said
    caplog.clear()
    run("fit old.csv -t excess --bounds 0: -o m.skhsi")
    run("predict m.skhsi new.csv -o p.csv")
    assert not notes(caplog)


def test_images_get_one_note(spectra, geotiff, read_map, caplog):
    cube = spectra.reshape(10, 10, -1).copy()
    cube[0, 0] = np.nan
    scenes = [geotiff(cube, f"{name}.tif", NM) for name in "ab"]
    report = skhsi.predict_image("m.skhsi", scenes[0], "map.tif", window_size=4)
    count = (read_map()[..., 0] < 0).sum()
    assert report.n_negative == {"excess": count}
    skhsi.predict_images("m.skhsi", scenes, "maps")
    one, both = notes(caplog)
    assert f"excess for {count} of 99 pixels" in one
    assert f"excess for {2 * count} of 198 pixels" in both


def test_a_model_of_another_library(spectra, caplog):
    model = from_table("old.csv", "excess").fit(Ridge(1e-4))
    predicted = skhsi.predict_table(model, pd.DataFrame(spectra, columns=NM)).excess
    assert f"excess for {(predicted < 0).sum()} of" in notes(caplog)[0]
