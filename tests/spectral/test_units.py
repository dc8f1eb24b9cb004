"""Wavenumbers and Raman shifts, from the file to the model, its messages and its plots."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import skhsi
from skhsi.campaigns import from_table
from skhsi.io import open_scene, read_table
from skhsi.plots import BandRelevanceDisplay
from skhsi.resampling import SpectralResampler, WaterBandRemover

CM = np.arange(10_000, 3_999, -100)
SHIFTS = np.arange(-20, 3030, 50)


@pytest.fixture(scope="module")
def frame(mixtures):
    X, Y = mixtures(30, n_bands=len(CM))
    return lambda names: pd.DataFrame(X, columns=names).assign(N=Y[:, 0])


@pytest.mark.parametrize(
    "form", ["{} cm-1", "{}cm⁻¹", "X{}.cm.1", "{} (1/cm)", "{} cm^-1", "wn_{}", "Wavenumber {}"]
)
def test_wavenumbers_in_the_names(frame, form):
    frame([form.format(n) for n in CM]).to_csv("t.csv", index=False)
    bands = read_table("t.csv").bands
    assert_allclose(bands.wavelengths, 1e7 / CM)
    assert bands.describe() == "4000–10000 cm-1"


@pytest.mark.parametrize(
    ("heading", "numbers", "held", "unit"),
    [
        *(
            (h, CM, 1e7 / CM, "cm-1")
            for h in ("Wavenumber", "cm-1", "Wellenzahl [1/cm]", "x / cm-1")
        ),
        ("Wavelength (cm⁻¹)", CM, 1e7 / CM, "cm-1"),
        ("Wavenumber (nm)", CM, CM, "nm"),
        ("Wavelength (µm)", CM / 1000, CM, "um"),
        *((h, SHIFTS, SHIFTS, "raman") for h in ("Raman shift (cm-1)", "RamanShift (785 nm)")),
    ],
)
@pytest.mark.parametrize("layout", ["down", "corner", "title", "frame"])
def test_a_heading_gives_the_unit(frame, heading, numbers, held, unit, layout):
    spectra = frame(numbers).drop(columns="N").rename(index="scan {}a".format)
    if layout == "title" and "785" in heading:
        heading = "Raman shift"
    down = spectra.T.rename_axis(heading)
    text = {
        "down": down.to_csv(),
        "corner": spectra.rename_axis(f"Sample / {heading}").to_csv(),
        "title": f",{heading}\n{spectra.to_csv()}",
    }
    Path("t.csv").write_text(text.get(layout, ""), "utf-8")
    table = read_table(down, bands_in="rows") if layout == "frame" else read_table("t.csv")
    assert_allclose(table.bands.wavelengths, held)
    assert_allclose(table.spectra, spectra)
    assert table.bands.unit == unit


@pytest.mark.parametrize("down", [False, True])
def test_a_row_of_units_gives_the_unit(down):
    rows = "x,a,b\ncm-1,%,%\n900,1,2\n1000,3,5\n" if down else "id,900,1000\n,cm-1,cm-1\na,1,3\n"
    Path("t.csv").write_text(rows)
    table = read_table("t.csv")
    assert_allclose(table.bands.wavelengths, [1e7 / 900, 1e4])
    assert table.spectra[0].tolist() == [1, 3]


@pytest.mark.parametrize("numbers", [[1010, 1000, 990, 980], [4000, 3990, 3980, 3970]])
def test_thousands_separators_in_an_axis(numbers):
    def read(mark):
        rows = (f"{n:,};{i};{i * i}".replace(",", mark) for i, n in enumerate(numbers, 2))
        Path("t.csv").write_text("\n".join(["Wavenumber;s1;s2", *rows]), "utf-8")
        return read_table("t.csv").bands.wavelengths

    for mark in " \u202f'":
        assert_allclose(read(mark), 1e7 / np.array(numbers))
    for mark in ".,":
        with pytest.raises(ValueError, match="thousands separator"):
            read(mark)


def test_other_cells_give_no_unit():
    text = "Resolution,4,cm-1\nEC (mS/cm),size (um),raman_id,500,510,520,530\n1,2,3,4,5,6,8\n"
    Path("t.csv").write_text(text)
    assert read_table("t.csv").bands.describe() == "500–530 nm"


def test_water_bands_are_dropped_by_wavelength(run, frame):
    frame(CM).to_csv("t.csv", index=False)
    assert "4000–10000 in a unit not given" in run("info t.csv")
    assert "--unit" in run("fit t.csv -t N --drop-water-bands -o m", fails=True)
    out = run("fit t.csv -t N --drop-water-bands --unit cm-1 -o m")
    nm = 1e7 / CM
    wet = ((nm >= 1340) & (nm <= 1460)) | ((nm >= 1790) & (nm <= 1960))
    assert_allclose(skhsi.load("m").wavelengths_, nm[~wet])
    assert "4000–5100, 5600–6800, 7500–10000 cm-1" in out
    assert "Raman shifts" in run("fit t.csv -t N --drop-water-bands --unit raman -o m", fails=True)


def test_a_model_of_wavenumbers_takes_nanometres(run, frame):
    frame(CM).to_csv("t.csv", index=False)
    frame((1e7 / CM).round(3)).to_csv("nm.csv", index=False)
    run("fit t.csv -t N --unit 1/cm -o m")
    assert "--unit" in run("predict m t.csv -o p.csv", fails=True)
    expected = skhsi.load("m").predict(frame(CM).to_numpy()[:, :-1])
    for data in ("t.csv --unit wavenumber", "nm.csv"):
        run(f"predict m {data} -o p.csv")
        assert_allclose(pd.read_csv("p.csv").N, expected)
    error = run("predict m t.csv --unit cm-1 --bad-bands 2-3 -o p.csv", fails=True)
    assert "at 9800–9900 cm-1" in error


@pytest.mark.parametrize("numbers", [CM, SHIFTS])
def test_bare_numbers_still_match_themselves(frame, numbers):
    data = frame(numbers)
    X = data.drop(columns="N")
    for model in from_table(data, "N").fit(Ridge()), skhsi.SpectralModel(Ridge()).fit(X, data.N):
        found = skhsi.predict_table(model, data.iloc[:, ::-1])
        assert_allclose(found.N, Ridge().fit(X.to_numpy(), data.N).predict(X.to_numpy()))


def test_raman_shifts_are_an_axis_of_their_own(run, frame):
    frame(np.arange(500, 1710, 20)).to_csv("t.csv", index=False)
    assert "500–1700 cm-1 of Raman shift" in run("fit t.csv -t N --unit raman -o raman")
    run("fit t.csv -t N -o optical")
    run("predict raman t.csv --unit raman -o p.csv")
    for line in ("raman t.csv", "raman t.csv --unit cm-1", "optical t.csv --unit raman"):
        assert "cannot be compared" in run(f"predict {line} -o p.csv", fails=True)
    Path("like.csv").write_bytes(Path("t.csv").read_bytes())
    line = "fit t.csv -t N --unit raman --like like.csv -o m"
    assert "--like-unit" in run(line, fails=True)
    assert "Raman shift" in run(f"{line} --like-unit raman")


def test_images_and_cubes_in_wavenumbers(run, frame, envi, read_map):
    data = frame(CM)
    model, values = from_table(read_table(data, unit="cm-1"), "N").fit(), data.to_numpy()[:, :-1]
    cube, expected = values.reshape(5, 6, -1), model.predict(values).reshape(5, 6)
    envi(cube, wavelength=CM, wavelength_units="Wavenumber", fwhm=[8] * len(CM))
    with open_scene("scene.hdr") as scene:
        assert_allclose(scene.bands.fwhm, 1e7 / (CM - 4) - 1e7 / (CM + 4), rtol=1e-5)
    assert "8 to 8 cm-1" in run("info scene.hdr")
    skhsi.predict_image(model, envi(cube, "bare", wavelength=CM), "map.tif", unit="cm-1")
    assert_allclose(read_map()[:, :, 0], expected, rtol=1e-6)
    for name, unit in (("wavenumber", None), ("wavelength", "cm-1")):
        array = xr.DataArray(cube, {name: CM}, ("y", "x", name))
        assert_allclose(skhsi.predict_cube(model, array, unit=unit)["N"], expected, rtol=1e-6)


def test_transformers_take_a_unit(frame):
    X = frame(CM).drop(columns="N")
    with pytest.raises(ValueError, match="nm or cm-1"):
        WaterBandRemover().fit(X)
    kept = WaterBandRemover([(1000, 1250)], unit="cm-1").fit(X).kept_
    assert_array_equal(kept, CM < 8000)
    with pytest.raises(ValueError, match="Raman shifts"):
        WaterBandRemover(unit="raman").fit(X)
    response = np.exp(-4 * np.log(2) * ((CM - 7000) / 300) ** 2)
    wide = SpectralResampler([7000], fwhm=300, wavelengths=(10_000, 4000), unit="cm-1")
    assert_allclose(
        wide.fit_transform(X.to_numpy())[:, 0], X @ response / response.sum(), rtol=2e-3
    )
    raman = SpectralResampler([5, 55]).fit(X.set_axis([f"{n} Raman" for n in SHIFTS], axis=1))
    assert_allclose(raman.weights_.toarray()[:, :3], [[0.5, 0.5, 0], [0, 0.5, 0.5]])
    assert list(raman.get_feature_names_out()) == ["5 raman", "55 raman"]


@pytest.mark.parametrize(
    ("unit", "label"), [("cm-1", "Wavenumber (cm⁻¹)"), ("raman", "Raman shift (cm⁻¹)")]
)
def test_a_saved_model_plots_in_its_unit(frame, unit, label):
    skhsi.save(from_table(read_table(frame(CM), unit=unit), "N").fit(), "m")
    ax = BandRelevanceDisplay.from_estimator(skhsi.load("m")).ax_
    assert ax.get_xlabel() == label
    assert_allclose(ax.lines[0].get_xdata(), CM)
    plt.close(ax.figure)


def test_units_that_cannot_be(frame):
    with pytest.raises(ValueError, match="nm, um, cm-1 or raman; got 'eV'"):
        read_table(frame(CM), unit="eV")
    frame(SHIFTS).T[:-1].rename_axis("Wavenumber").to_csv("t.csv")
    with pytest.raises(ValueError, match="`unit='raman'`"):
        read_table("t.csv")
    assert_array_equal(read_table("t.csv", unit="raman").bands.wavelengths, SHIFTS)
