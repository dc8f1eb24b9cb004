"""Peak memory and time of ``skhsi predict`` on a mosaic and on the products, at two sizes.

    python benchmarks/large_products.py [envi vrt neon emit enmap] [--gigabytes 2]

The scenes are made-up leaves. They go to a temporary folder and are deleted afterwards.
"""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np
from large_scene import NM, ROWS, WIDTH, fit, leaves, measure, write_scene
from rasterio.crs import CRS

TILE = 256


def envi(folder: Path, height: int, rows: np.ndarray) -> Path:
    return write_scene(folder, "bil", height, rows)


def vrt(folder: Path, height: int, rows: np.ndarray) -> Path:
    """Tiled GeoTIFFs, each of which overlaps the next by 16 rows."""
    tops = range(0, height, TILE)
    for top in tops:
        write_scene(folder, "tiff", TILE + ROWS, rows).rename(folder / f"{top}.tif")
    size = f'xSize="{WIDTH}" ySize="{TILE + ROWS}"'
    with (folder / "s.vrt").open("w") as file:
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
    return folder / "s.vrt"


def neon(folder: Path, height: int, rows: np.ndarray) -> Path:
    """In compressed chunks."""
    with h5py.File(folder / "s.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        shape, options = (height, *rows.shape[1:]), {"chunks": (64, 32, 25), "compression": 1}
        cube = group.create_dataset("Reflectance_Data", shape, "i2", **options)
        for top in range(0, height, 64):
            cube[top : top + 64] = np.tile(rows, (64 // ROWS, 1, 1))
        cube.attrs["Scale_Factor"] = 1e4
        group["Metadata/Spectral_Data/Wavelength"] = NM
        group["Metadata/Coordinate_System/Map_Info"] = "UTM, 1, 1, 500000, 4000000, 1, 1"
        group["Metadata/Coordinate_System/EPSG Code"] = "32616"
    return folder / "s.h5"


def emit(folder: Path, height: int, rows: np.ndarray) -> Path:
    """Half the pixels, as floats, in a swath that lies at 45° on the map."""
    width = WIDTH // 2
    with h5py.File(folder / "s.nc", "w") as file:
        cube = file.create_dataset("reflectance", (height, width, len(NM)), "f4")
        for top in range(0, height, ROWS):
            cube[top : top + ROWS] = rows[:, :width] / 1e4
        side = int((height + width) / 2**0.5)
        y, x = np.mgrid[:side, :side] - side / 2
        down, across = (y + x) / 2**0.5 + height / 2, (x - y) / 2**0.5 + width / 2
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        file["location/glt_y"], file["location/glt_x"] = (
            np.where(inside, position + 1, 0).astype("i4") for position in (down, across)
        )
        file["sensor_band_parameters/wavelengths"] = NM
        file.attrs["geotransform"] = [10, 5e-4, 0, 30, 0, -5e-4]
        file.attrs["spatial_ref"] = CRS.from_epsg(4326).to_wkt()
    return folder / "s.nc"


def enmap(folder: Path, height: int, rows: np.ndarray) -> Path:
    write_scene(folder, "tiff", height, rows).rename(folder / "s-SPECTRAL_IMAGE.TIF")
    bands = "".join(
        f"<bandID><wavelengthCenterOfBand>{nm}</wavelengthCenterOfBand><FWHMOfBand>10</FWHMOfBand>"
        "<GainOfBand>0.0001</GainOfBand><OffsetOfBand>0</OffsetOfBand></bandID>"
        for nm in NM
    )
    specific = f"<specific><bandCharacterisation>{bands}</bandCharacterisation></specific>"
    (folder / "s-METADATA.XML").write_text(f"<level_X>{specific}</level_X>")
    return folder / "s-METADATA.XML"


def main() -> None:
    writers = {write.__name__: write for write in (envi, vrt, neon, emit, enmap)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("products", nargs="*", default=list(writers))
    parser.add_argument("--gigabytes", type=float, default=2)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    rows = np.rint(1e4 * leaves(ROWS * WIDTH, rng)[0]).astype("<i2").reshape(ROWS, WIDTH, -1)
    tiles = round(options.gigabytes * 1e9 / rows[0].nbytes / TILE)
    print("product      GB  seconds  CPU seconds  peak MB")
    for product in options.products:
        for height in (max(tiles // 5, 1) * TILE, tiles * TILE):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                scene = writers[product](folder, height, rows)
                seconds, cpu, peak = measure(fit(folder, "pls"), scene, 1)
            size = height * rows[0].nbytes / 1e9
            print(f"{product:7} {size:7.2f} {seconds:8.1f} {cpu:12.1f} {peak:8.0f}", flush=True)


if __name__ == "__main__":
    main()
