"""The files that the manual's code blocks name: small, made up, and written by other libraries."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
import shapely
import xarray as xr
from PIL import Image

from skhsi.cli import main

NM = np.arange(440, 921, 20)
CROPS = np.array(["maize", "soy", "wheat"])
CRS, WEST, NORTH, PIXEL = "EPSG:32616", 500_000, 4_500_000, 10
SIDE, FIELD = 24, 4  # In pixels.


def write_inputs():
    """Fill the working folder."""
    rng = np.random.default_rng(0)
    _write_tables(rng)
    _write_scene(rng)
    _write_captures(rng)
    _write_soils(np.random.default_rng(1))
    library = _samples(np.random.default_rng(2), np.arange(260) % 3, first=200)
    _joined(*library).to_csv("library.csv", index=False)
    for line in (
        "fit leaves.csv --target N --target LMA --output traits.skhsi",
        "fit scene.hdr --labels plots.gpkg --target crop --output crops.skhsi",
    ):
        assert main(line.split()) == 0


def label_points(path):
    """Do the field work: fill in the true class of the points that `skhsi sample` drew."""
    points = geopandas.read_file(path)
    places = points.to_crs(CRS).geometry
    rows, columns = np.array(rasterio.transform.rowcol(_transform(), places.x, places.y), int)
    points["reference"] = CROPS[_crop_of(_field_of_pixel())[rows, columns]]
    points.to_file(path)


def _samples(rng, kinds, first=0):
    """Reflectance with an absorption for N, another for LMA, and a green peak for each kind."""
    n = len(kinds)
    table = pd.DataFrame(
        {
            "sample": [f"leaf{first + i}" for i in range(n)],
            "species": CROPS[kinds],
            "site": [f"site{i * 6 // n}" for i in range(n)],
            "N": rng.uniform(1, 3, n),
            "LMA": rng.uniform(30, 60, n),
        }
    )
    X = 0.15 + 0.3 / (1 + np.exp((715 - NM) / 15)) * rng.uniform(0.9, 1.1, (n, 1))
    X -= np.outer(table["N"] / 30, _peak(660)) + np.outer(table["LMA"] / 600, _peak(860))
    X += np.outer(0.02 * kinds + rng.normal(0, 0.002, n), _peak(540))
    return table, _scanned(rng, X)


def _peak(centre):
    return np.exp(-(((NM - centre) / 40) ** 2))


def _scanned(rng, X):
    return X + rng.normal(0, 1e-3, X.shape)


def _joined(table, X):
    return pd.concat([table.reset_index(drop=True), pd.DataFrame(X, columns=NM)], axis=1)


def _write_tables(rng):
    lab, X = _samples(rng, np.arange(30) % 3)
    new, X_new = _samples(rng, np.arange(24) % 3, first=100)
    _joined(lab, X).to_csv("leaves.csv", index=False)
    _joined(lab, X).to_excel("leaves.xlsx", index=False)
    _joined(new, X_new).to_csv("validation.csv", index=False)
    _joined(new[["sample"]], X_new).to_csv("new_leaves.csv", index=False)

    lab.to_excel("lab.xlsx", index=False)
    twice = pd.concat([lab, new, lab, new])[["sample"]]
    _joined(twice, _scanned(rng, np.vstack([X, X_new, X, X_new]))).to_csv("scans.csv", index=False)
    _write_svc_files(rng, Path("scans"), lab["sample"], X)
    _write_svc_files(rng, Path("new_scans"), new["sample"], X_new)

    old = _joined(lab[["sample"]].assign(assay=lab["N"]), X)
    shifted = _joined(new[["sample"]].assign(assay=new["N"]), X_new + 0.008 * np.sin(NM / 15))
    for name, table in {"old": old, "new": shifted, "five": shifted[:5]}.items():
        table.to_csv(f"{name}.csv", index=False)


def _write_soils(rng):
    """A third of the values are below the limit, and a quarter of the others have a known error."""
    for name, first in ("soils", 0), ("more_soils", 100):
        table, X = _samples(rng, np.arange(24) % 3, first)
        std = np.where(np.arange(24) % 4 == 0, 0.2, np.nan)
        lead = (1.5 * (table["N"] - 1) ** 2 + np.nan_to_num(rng.normal(0, std))).round(2)
        columns = {"Pb": lead.astype(str).mask(lead < 0.5, "<0.5"), "Pb_sd": std}
        _joined(table[["sample"]].assign(**columns), X).to_csv(f"{name}.csv", index=False)


def _write_svc_files(rng, folder, names, X):
    folder.mkdir()
    for scan in 1, 2:
        for name, spectrum in zip(names, _scanned(rng, X), strict=True):
            columns = np.column_stack([NM, np.full(len(NM), 1e4), 1e4 * spectrum, 100 * spectrum])
            header = "/*** Spectra Vista SIG Data ***/\ndata="
            np.savetxt(
                folder / f"{name}_{scan:03}.sig", columns, "%.3f", header=header, comments=""
            )


def _field_of_pixel():
    across = SIDE // FIELD
    return np.arange(across**2).reshape(across, across).repeat(FIELD, 0).repeat(FIELD, 1)


def _crop_of(field):
    return (field + field // (SIDE // FIELD)) % len(CROPS)


def _transform(row=0, column=0):
    return rasterio.Affine(PIXEL, 0, WEST + PIXEL * column, 0, -PIXEL, NORTH - PIXEL * row)


def _write_scene(rng):
    """Square fields of three crops, in each form that a scene or its labels can take."""
    field = _field_of_pixel()
    crop = _crop_of(np.arange(field.max() + 1))
    traits, X = _samples(rng, crop)
    cube = _scanned(rng, X[field]).astype("f4")
    height = (1 + crop[field] + rng.normal(0, 0.3, field.shape)).astype("f4")

    for name in "scene", "line1", "line2":
        _write_envi(name, cube)
    _write_tiff("scene.tif", cube)
    _write_tiff("height.tif", height)
    rasterio.shutil.copy("height.tif", "height.vrt", driver="VRT")
    _write_tiff("truth.tif", (1 + crop[field]).astype("u1"))
    Path("tiles").mkdir()
    for row in 0, SIDE // 2:
        _write_tiff(f"tiles/tile{row}.tif", cube[row : row + SIDE // 2], row)
    bands = xr.DataArray(NM, dims="wavelength", attrs={"units": "nm"})
    data = xr.DataArray(cube, {"wavelength": bands}, ("y", "x", "wavelength"), name="reflectance")
    data.to_netcdf("scene.nc", engine="scipy")

    rows, columns = np.divmod(np.arange(len(crop)), SIDE // FIELD)
    west, north = _transform() @ (FIELD * columns + 1, FIELD * rows + 1)
    outlines = shapely.box(west, north - 2 * PIXEL, west + 2 * PIXEL, north)
    plots = traits.assign(crop=CROPS[crop], taxon=CROPS[crop])
    plots = geopandas.GeoDataFrame(plots, geometry=outlines, crs=CRS)
    plots[:27].to_file("plots.gpkg")
    plots[:27].to_file("crowns.shp")
    plots[27:].to_file("survey.gpkg")


def _write_envi(name, cube):
    cube.astype("<f4").tofile(f"{name}.img")
    Path(f"{name}.hdr").write_text(
        f"ENVI\nsamples = {SIDE}\nlines = {SIDE}\nbands = {len(NM)}\n"
        "data type = 4\nbyte order = 0\ninterleave = bip\n"
        f"map info = {{UTM, 1, 1, {WEST}, {NORTH}, {PIXEL}, {PIXEL}, 16, North, WGS-84}}\n"
        f"wavelength = {{{', '.join(map(str, NM))}}}\n"
    )


def _write_tiff(name, image, row=0):
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    count, height, width = planes.shape
    place = {"crs": CRS, "transform": _transform(row)}
    with rasterio.open(
        name, "w", "GTiff", width, height, count, dtype=image.dtype, **place
    ) as tiff:
        tiff.write(planes)
        if count > 1:
            tiff.descriptions = [f"{nm} nm" for nm in NM]


def _write_captures(rng):
    """Three trays of nine seeds as a line scanner's counts, with references and masks."""
    number = np.kron(np.arange(1, 10).reshape(3, 3), np.pad(np.ones((4, 4), int), 2))
    lamp = rng.uniform(1000, 3000, (1, SIDE, len(NM)))
    captures = {"WHITEREF": (100 + lamp).repeat(3, 0), "DARKREF": np.full_like(lamp, 100)}
    for tray in 1, 2, 3:
        kinds = (np.arange(9) + tray) % 3
        spectra = np.vstack([0.05 + NM / 1e5, _samples(rng, kinds)[1]])
        captures[f"tray{tray}"] = 100 + lamp * _scanned(rng, spectra[number])
        Image.fromarray(np.append(0, 1 + kinds)[number].astype("u1")).save(f"tray{tray}.png")
    Image.fromarray(number.astype("u1")).save("tray3_seeds.png")
    Image.fromarray(number > 0).save("tray3_mask.png")
    for name, counts in captures.items():
        counts.astype("<u2").tofile(f"{name}.raw")
        Path(f"{name}.hdr").write_text(
            f"ENVI\nsamples = {SIDE}\nlines = {len(counts)}\nbands = {len(NM)}\ndata type = 12\n"
            f"byte order = 0\ninterleave = bip\nwavelength = {{{', '.join(map(str, NM))}}}\n"
        )
