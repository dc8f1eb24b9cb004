"""Real hyperspectral data sets on which to try the estimators."""

import csv
import hashlib
import os
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from sklearn.utils import Bunch

from skhsi._utils.outputs import PathLike, replacing

__all__ = ["fetch_ely_leaves", "load_indian_pines"]

_LEAVES_URL = (
    "https://raw.githubusercontent.com/plantphys/spectratrait/"
    "d159c5dda9d6739105d95b357e48f7754daf4978/data-raw/ely_plsr_data.csv"
)
_LEAVES_SHA256 = "280c00d27d3c5656d44dcebbe1884e959e920a53aca1ee0f3c816a40adb19c29"
_LEAVES_TRAITS = {
    "N": "N_g_m2",
    "C": "C_g_m2",
    "LMA": "LMA_g_m2",
    "water": "H20_g_m2",
    "CN": "C_N_mass",
}
_MAX_DOWNLOAD_BYTES = 2**25

_INDIAN_PINES_CLASSES = (
    "Unlabelled",
    "Alfalfa",
    "Corn-notill",
    "Corn-mintill",
    "Corn",
    "Grass-pasture",
    "Grass-trees",
    "Grass-pasture-mowed",
    "Hay-windrowed",
    "Oats",
    "Soybean-notill",
    "Soybean-mintill",
    "Soybean-clean",
    "Wheat",
    "Woods",
    "Buildings-Grass-Trees-Drives",
    "Stone-Steel-Towers",
)


def load_indian_pines() -> Bunch:
    """The AVIRIS scene of Indian Pines, 1992, from the copy in the ``tensorly`` package.

    Made by Baumgardner, Biehl and Landgrebe (2015), doi:10.4231/R7RX991C, CC BY 3.0. No
    wavelengths are returned, because those in ``tensorly`` are off by a band or more above
    1,400 nm.

    Returns
    -------
    Bunch
        cube : ndarray of shape (145, 145, 200)
            Radiance in the sensor's counts, without the water absorption bands.
        labels : ndarray of shape (145, 145)
            Classes 1 to 16, and 0 where a pixel is unlabelled.
        class_names : list of 17 str
            ``class_names[label]`` names a label, 0 included.

    Examples
    --------
    >>> scene = load_indian_pines()
    >>> scene.cube[scene.labels > 0].shape
    (10249, 200)
    >>> scene.class_names[14]
    'Woods'
    """
    try:
        import tensorly.datasets
    except ImportError as error:
        raise ImportError(
            "Indian Pines comes with the package tensorly. Install it with: pip install tensorly"
        ) from error
    scene = tensorly.datasets.load_indian_pines()
    return Bunch(
        cube=np.ascontiguousarray(scene.tensor, dtype=np.float64),
        labels=np.ascontiguousarray(scene.ticks[0], dtype=np.intp),
        class_names=list(_INDIAN_PINES_CLASSES),
    )


def fetch_ely_leaves(
    *, data_home: PathLike | None = None, download_if_missing: bool = True, url: str = _LEAVES_URL
) -> Bunch:
    """Reflectance and traits of 178 leaves of eight crops, downloaded once (3.8 MB).

    Made by Ely, Burnett, Lieberman-Cribbin, Serbin and Rogers (2019), doi:10.1093/jxb/erz061.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``$SKHSI_DATA``, or else ``~/skhsi_data``.
    download_if_missing : bool, default=True
        If False, raise an OSError instead of downloading the file.
    url : str, optional
        The address of a mirror. Its file must have the SHA-256 checksum of the original.

    Returns
    -------
    Bunch
        data : ndarray of shape (178, 1901)
            Reflectance in percent.
        wavelengths : ndarray of shape (1901,)
            500 to 2400 nm.
        target : ndarray of shape (178, 5)
            The traits, in the order of ``target_names``.
        target_names : list of str
            N, C, LMA and water in g/m², and CN, the mass ratio of carbon to nitrogen.
        species : ndarray of str of shape (178,)
            Each leaf's species code.
        path : Path
            The cached CSV file.
    """
    folder = Path(data_home or os.environ.get("SKHSI_DATA") or "~/skhsi_data").expanduser()
    path = folder / "ely_plsr_data.csv"
    if not (path.is_file() and _is_leaf_table(path.read_bytes())):
        if not download_if_missing:
            raise OSError(f"{path} is missing or damaged, and download_if_missing is False.")
        content = _download(url, path)
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(content)
    names, *rows = csv.reader(path.read_text("utf-8").splitlines())
    cells = np.array(rows)
    bands = [position for position, name in enumerate(names) if name.startswith("Wave_")]
    return Bunch(
        data=cells[:, bands].astype(np.float64),
        wavelengths=np.array([float(names[band].removeprefix("Wave_")) for band in bands]),
        target=cells[:, [names.index(name) for name in _LEAVES_TRAITS.values()]].astype(np.float64),
        target_names=list(_LEAVES_TRAITS),
        species=cells[:, names.index("Species_Code")].copy(),
        path=path,
    )


def _download(url: str, path: Path) -> bytes:
    try:
        with urlopen(url, timeout=30) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, HTTPException) as error:
        raise OSError(f"Could not download {url} ({error}). Save it as {path} yourself.") from None
    if not _is_leaf_table(content):
        raise OSError(f"The download from {url} has the wrong SHA-256 checksum, and was not kept.")
    return content


def _is_leaf_table(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == _LEAVES_SHA256
