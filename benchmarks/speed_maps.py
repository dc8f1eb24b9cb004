"""The time and the memory that maps take.

    python benchmarks/speed_maps.py PART [PART ...] [--data ../shared/data] [--gigabytes 1]

The scenes are noisy blends of real spectra: of Ely's leaves for traits, and of Indian Pines for
classes. They go to a temporary folder and are deleted afterwards. Each worker has one thread.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import rasterio
import xarray as xr
from rasterio.windows import Window
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits

import skhsi
from skhsi.campaigns import from_scene, from_table
from skhsi.datasets import load_indian_pines

NM = np.arange(505, 2396, 10)
PLACE = {"crs": "EPSG:32616", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 4e6)}
WIDTH, TILE = 1024, 256
TRAITS = ["N", "LMA"]


# Scenes and models ------------------------------------------------------------------------------


class Leaves:
    """178 leaves at 1 nm, and a strip of a scene of them at 10 nm, in hundredths of a percent."""

    def __init__(self, data):
        self.table, rng = pd.read_csv(data / "ely_leaves.csv"), np.random.default_rng(0)
        fine = np.arange(500, 2401)
        response = np.exp(-4 * np.log(2) * ((fine[:, None] - NM) / 10) ** 2)
        self.fine = self.table.iloc[:, -len(fine) :]
        self.coarse = self.fine.to_numpy() @ (response / response.sum(axis=0))
        first, second = self.coarse[rng.integers(len(self.coarse), size=(2, 64, WIDTH))]
        blends = first + rng.uniform(size=(64, WIDTH, 1)) * (second - first)
        self.strip = np.rint(100 * blends + rng.normal(0, 3, blends.shape)).astype("<i2")

    def cube(self, height):
        return np.resize(self.strip, (height, WIDTH, len(NM)))

    def model(self, target=TRAITS, fine=False, estimator=None):
        spectra = self.fine.iloc[:, 10:-10] if fine else pd.DataFrame(self.coarse, columns=NM)
        return from_table(spectra.join(self.table[target]), target).fit(estimator)


def write_geotiff(name, strip, height, wavelengths=()):
    """Repeat a strip of shape (n_rows, width, n_bands) down a tiled image."""
    _, width, n_bands = strip.shape
    profile = {"dtype": strip.dtype, "tiled": True, "bigtiff": "yes", **PLACE}
    planes = np.resize(strip, (max(len(strip), TILE), width, n_bands)).transpose(2, 0, 1)
    with rasterio.open(name, "w", "GTiff", width, height, n_bands, **profile) as file:
        if len(wavelengths):
            file.descriptions, file.scales = [f"{nm} nm" for nm in wavelengths], [1e-4] * n_bands
        for top in range(0, height, planes.shape[1]):
            part = planes[:, : height - top]
            file.write(part, window=Window(0, top, width, part.shape[1]))
    return name


def geotiff(strip, height):
    return write_geotiff("scene.tif", strip, height, NM)


def envi(strip, height, interleave="bil"):
    parts = {"bsq": strip.transpose(2, 0, 1), "bil": [strip.transpose(0, 2, 1)], "bip": [strip]}
    with open("scene.img", "wb") as file:
        for part in parts[interleave]:
            file.writelines([part.tobytes()] * (height // len(strip)))
    Path("scene.hdr").write_text(
        f"ENVI\nsamples = {WIDTH}\nlines = {height}\nbands = {len(NM)}\ndata type = 2\n"
        f"byte order = 0\ninterleave = {interleave}\nreflectance scale factor = 10000\n"
        f"wavelength = {{{', '.join(map(str, NM))}}}\n"
    )
    return "scene.hdr"


def envi_bsq(strip, height):
    return envi(strip, height, "bsq")


def envi_bip(strip, height):
    return envi(strip, height, "bip")


def vrt(strip, height):
    """Tiled GeoTIFFs, each of which overlaps the next by 16 rows."""
    tops, size = range(0, height, TILE), f'xSize="{WIDTH}" ySize="{TILE + 16}"'
    for top in tops:
        write_geotiff(f"{top}.tif", strip, TILE + 16, NM)
    with open("scene.vrt", "w") as file:
        file.write(f'<VRTDataset rasterXSize="{WIDTH}" rasterYSize="{height}">')
        for band in range(1, len(NM) + 1):
            file.write(f'<VRTRasterBand dataType="Int16" band="{band}">')
            file.writelines(
                f'<SimpleSource><SourceFilename relativeToVRT="1">{top}.tif</SourceFilename>'
                f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
                f'<DstRect xOff="0" yOff="{top}" {size}/></SimpleSource>'
                for top in tops
            )
            file.write("</VRTRasterBand>")
        file.write("</VRTDataset>")
    return "scene.vrt"


def neon(strip, height):
    """In compressed chunks."""
    with h5py.File("scene.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        shape, options = (height, *strip.shape[1:]), {"chunks": (64, 32, 25), "compression": 1}
        cube = group.create_dataset("Reflectance_Data", shape, "i2", **options)
        for top in range(0, height, len(strip)):
            cube[top : top + len(strip)] = strip
        cube.attrs["Scale_Factor"] = 1e4
        group["Metadata/Spectral_Data/Wavelength"] = NM
        group["Metadata/Coordinate_System/Map_Info"] = "UTM, 1, 1, 500000, 4000000, 1, 1"
        group["Metadata/Coordinate_System/EPSG Code"] = "32616"
    return "scene.h5"


def emit(strip, height):
    """Half the pixels, as floats, in a swath that lies at 45° on the map."""
    width = WIDTH // 2
    with h5py.File("scene.nc", "w") as file:
        cube = file.create_dataset("reflectance", (height, width, len(NM)), "f4")
        for top in range(0, height, len(strip)):
            cube[top : top + len(strip)] = strip[:, :width] / 1e4
        side = int((height + width) / 2**0.5)
        y, x = np.mgrid[:side, :side] - side / 2
        down, across = (y + x) / 2**0.5 + height / 2, (x - y) / 2**0.5 + width / 2
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        file["location/glt_y"], file["location/glt_x"] = (
            np.where(inside, position + 1, 0).astype("i4") for position in (down, across)
        )
        file["sensor_band_parameters/wavelengths"] = NM
        file.attrs["geotransform"] = [10, 5e-4, 0, 30, 0, -5e-4]
        file.attrs["spatial_ref"] = rasterio.crs.CRS.from_epsg(4326).to_wkt()
    return "scene.nc"


def enmap(strip, height):
    write_geotiff("scene-SPECTRAL_IMAGE.TIF", strip, height)
    bands = "".join(
        f"<bandID><wavelengthCenterOfBand>{nm}</wavelengthCenterOfBand><FWHMOfBand>10</FWHMOfBand>"
        "<GainOfBand>0.0001</GainOfBand><OffsetOfBand>0</OffsetOfBand></bandID>"
        for nm in NM
    )
    specific = f"<specific><bandCharacterisation>{bands}</bandCharacterisation></specific>"
    Path("scene-METADATA.XML").write_text(f"<level_X>{specific}</level_X>")
    return "scene-METADATA.XML"


# Measuring --------------------------------------------------------------------------------------


def compared(jobs, n_pixels, repeats):
    """Rows of each job's best time, and of its ratio to the first job's. The jobs take turns."""
    seconds = np.empty((repeats, len(jobs), 2))
    for times in seconds:
        for own, job in zip(times, jobs.values(), strict=True):
            start = time.perf_counter(), sum(os.times()[:4])
            job()
            own[:] = np.subtract((time.perf_counter(), sum(os.times()[:4])), start)
    best = 1e6 * seconds.min(axis=0) / n_pixels
    for name, (clock, cpu), ratios in zip(jobs, best, best / best[0], strict=True):
        yield {
            "case": name,
            "µs a pixel": clock,
            "ratio": ratios[0],
            "µs of CPU": cpu,
            "ratio of CPU": ratios[1],
        }


def mapping(model, scene, **options):
    return lambda: skhsi.predict_image(model, scene, "map.tif", progress=False, **options)


def command(scene):
    """Run ``skhsi predict`` in a new process, and return its peak memory in MB, on Linux."""
    # Linux carries a parent's peak over into a child's rusage, so the child reports its own.
    program = (
        "import logging, sys; from skhsi.cli import main; logging.disable();"
        "assert main(sys.argv[1:]) == 0;"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    words = ["predict", "model.skhsi", scene, "--output", "map.tif", "--no-progress"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program, *words], env=one_thread)
    return int(printed.split()[-1]) / 1024


# The parts --------------------------------------------------------------------------------------


def interfaces(options):
    """Two traits with their deviations, through each interface, beside the estimator alone."""
    leaves, height = Leaves(options.data), 512
    model, scene = leaves.model(), envi(leaves.strip, height)
    skhsi.save(model, "model.skhsi")
    cube = xr.DataArray(leaves.cube(height), {"wavelength": NM}, ("y", "x", "wavelength"))
    rows = cube.to_numpy().reshape(-1, len(NM)).astype("f4") / 100

    def on_cube(cube):
        return skhsi.predict_cube(model, cube, scale=1e4, progress=False).compute(scheduler="sync")

    jobs = {
        "the estimator on an array": lambda: model.predict(rows, return_std=True),
        "predict_image": mapping(model, scene),
        "predict_cube": lambda: on_cube(cube),
        "predict_cube with Dask": lambda: on_cube(cube.chunk(y=TILE, x=TILE)),
        "the command, with its start": lambda: command(scene),
    }
    return compared(jobs, height * WIDTH, options.repeats)


def bands(options):
    """Models of 1,881 bands on a scene of 190, beside models of those 190."""
    leaves, height = Leaves(options.data), 512
    scene = envi(leaves.strip, height)
    for name, target in ("traits", TRAITS), ("species", "species"):
        jobs = {
            f"{name}, 190 bands": mapping(leaves.model(target), scene),
            f"{name}, 1,881 bands": mapping(leaves.model(target, fine=True), scene),
        }
        yield from compared(jobs, height * WIDTH, options.repeats)


def spatial(options):
    """Sixteen classes from 10 labels each, with and without space, on 25 copies of Indian Pines."""
    pines, rng = load_indian_pines(), np.random.default_rng(0)
    cube, labels = pines.cube.astype("u2"), np.zeros(pines.labels.shape, "u1")
    for label in range(1, 17):
        labels.flat[rng.permutation(np.flatnonzero(pines.labels == label))[:10]] = label
    small = write_geotiff("pines.tif", cube, 145)
    labels = write_geotiff("labels.tif", labels[:, :, None], 145)
    scene = write_geotiff("scene.tif", np.tile(cube, (5, 5, 1)), 725)
    jobs = {
        "pixels alone": mapping(from_scene(small, labels).fit(), scene),
        "with space": mapping(from_scene(small, labels, spatial=True).fit(), scene),
    }
    return compared(jobs, 725**2, options.repeats)


def workers(options):
    """Two workers beside one, and the same for bare matrix products. This needs two idle cores."""
    leaves, height = Leaves(options.data), 512
    scene = envi(leaves.strip, height)
    for name, target in ("traits", TRAITS), ("species", "species"):
        model = leaves.model(target)
        jobs = {f"{name}, n_jobs={n}": mapping(model, scene, n_jobs=n) for n in (1, 2)}
        yield from compared(jobs, height * WIDTH, options.repeats)

    pixels, matrix = np.ones((WIDTH, len(NM)), "f4"), np.ones((len(NM), 500), "f4")

    def products(n_threads):
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(lambda _: (pixels @ matrix).size, range(height)))

    jobs = {f"bare products, n_jobs={n}": partial(products, n) for n in (1, 2)}
    yield from compared(jobs, height * WIDTH, options.repeats)


def formats(options):
    """The command with PLS, which leaves mostly the reading, on each format at two sizes."""
    leaves = Leaves(options.data)
    skhsi.save(leaves.model(estimator=PLSRegression(3)), "model.skhsi")
    gigabytes_a_tile = TILE * leaves.strip[0].nbytes / 1e9
    n_tiles = round(options.gigabytes / gigabytes_a_tile)
    for write in envi, envi_bsq, envi_bip, geotiff, vrt, neon, emit, enmap:
        for count in max(n_tiles // 5, 1), n_tiles:
            scene, start = write(leaves.strip, count * TILE), os.times()
            peak = command(scene)
            yield {
                "case": f"{write.__name__}, {count * gigabytes_a_tile:.1f} GB",
                "seconds": os.times().elapsed - start.elapsed,
                "seconds of CPU": sum(os.times()[2:4]) - sum(start[2:4]),
                "peak MB": peak,
            }
        for path in {*Path().iterdir()} - {Path("model.skhsi")}:
            path.unlink()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (interfaces, bands, spatial, workers, formats)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, default=1, help="the larger size in `formats`")
    arguments = parser.parse_args()
    arguments.data = arguments.data.resolve()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        print(f"## {parts[name].__doc__}")
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch), threadpool_limits(1):
            table = pd.DataFrame(parts[name](arguments)).set_index("case")
        print(table.to_string(float_format="{:.3g}".format), flush=True)
