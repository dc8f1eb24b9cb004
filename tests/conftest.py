"""Small scenes and spectra, made and written without skhsi's help."""

import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from manual_inputs import write_inputs
from threadpoolctl import threadpool_limits

from skhsi.cli import main

CODES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12}


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    """Test problems are too small to gain from BLAS threads."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real tables, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def manual_inputs(tmp_path_factory):
    """A folder of the files that the manual and the README name. Work in a copy of it."""
    with chdir(folder := tmp_path_factory.mktemp("inputs")):
        write_inputs()
    return folder


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


@pytest.fixture(scope="session")
def envi():
    """Write a cube of shape (height, width, n_bands). An entry set to None is left out."""

    def write(cube, name="scene", layout="bsq", order="<", **entries):
        axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[layout]
        cube.transpose(axes).astype(cube.dtype.newbyteorder(order)).tofile(f"{name}.img")
        header = dict(zip(("lines", "samples", "bands"), cube.shape, strict=True))
        header |= {"data_type": CODES[cube.dtype.str[1:]], "interleave": layout}
        header |= {"byte_order": int(order == ">")} | entries
        with open(f"{name}.hdr", "w", encoding="utf-8") as file:
            file.write("ENVI\n")
            for key, value in header.items():
                if np.ndim(value):
                    value = "{" + ", ".join(map(str, value)) + "}"
                if value is not None:
                    file.write(f"{key.replace('_', ' ')} = {value}\n")
        return f"{name}.hdr"

    return write


@pytest.fixture(scope="session")
def geotiff():
    def write(cube, name="scene.tif", wavelengths=(), **profile):
        planes = np.atleast_3d(cube).transpose(2, 0, 1)
        count, height, width = planes.shape
        placed = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)}
        with rasterio.open(
            name, "w", "GTiff", width, height, count, dtype=cube.dtype, **(placed | profile)
        ) as dataset:
            dataset.write(planes)
            for band, wavelength in enumerate(wavelengths, start=1):
                dataset.update_tags(band, wavelength=wavelength, wavelength_units="Nanometers")
        return name

    return write


@pytest.fixture(scope="session")
def read_map():
    def read(path="map.tif"):
        with rasterio.open(path) as dataset:
            return dataset.read().transpose(1, 2, 0)

    return read


@pytest.fixture(scope="session")
def leaves():
    """Made-up reflectance from 0 to 1 with two absorptions, whose depths are the traits."""

    def make(n, wavelengths, seed=0):
        rng = np.random.default_rng(seed)
        w = np.asarray(wavelengths, float)
        traits = pd.DataFrame(rng.uniform([1, 30], [3, 60], (n, 2)), columns=["N", "LMA"])
        X = 0.15 + 0.3 / (1 + np.exp((715 - w) / 15)) * rng.uniform(0.9, 1.1, (n, 1))
        X -= np.outer(traits.N / 30, np.exp(-(((w - 660) / 40) ** 2)))
        X -= np.outer(traits.LMA / 600, np.exp(-(((w - 880) / 30) ** 2)))
        return X + rng.normal(0, 3e-4, X.shape), traits

    return make


@pytest.fixture
def run(capsys):
    """Run the command in this process. With ``fails``, expect one line of error and return it."""

    def call(line, fails=False):
        status = main(line.split())
        out, err = capsys.readouterr()
        if not fails:
            assert status == 0, err
            return out
        assert status != 0
        assert err.startswith("Error: ")
        assert err.count("\n") == 1
        assert "Unexpected" not in err
        return err

    return call


@pytest.fixture(scope="session")
def mixtures():
    """Make noisy spectra of four absorbers, and three traits that follow their amounts."""

    def make(n, seed=0, n_bands=40):
        rng = np.random.default_rng(seed)
        grid = np.linspace(0, 1, n_bands)
        peaks = np.exp(-0.5 * ((grid - np.array([[0.15], [0.4], [0.65], [0.9]])) / 0.04) ** 2)
        amounts = rng.normal(size=(n, 4))
        X = 10 + grid + amounts @ peaks + 0.02 * rng.normal(size=(n, n_bands))
        signal = amounts[:, 0] + 0.5 * np.sin(amounts[:, 1])
        errors = 0.2 * rng.normal(size=(n, 3))
        Y = np.column_stack([signal, -signal + 0.2 * amounts[:, 2], amounts[:, 3]]) + errors
        Y[:, 1] -= errors[:, 0]
        return X, Y * [1, 10, 100] + [5, 0, -40]

    return make


@pytest.fixture(scope="session")
def gappy(mixtures):
    """45 samples with about a third of the cells missing."""
    X, Y = mixtures(45)
    Y[np.random.default_rng(1).uniform(size=Y.shape) < 0.3] = np.nan
    X.flags.writeable = Y.flags.writeable = False
    return X, Y
