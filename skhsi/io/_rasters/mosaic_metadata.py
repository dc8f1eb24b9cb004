"""The metadata of a mosaic. A VRT keeps little of its tiles', so they are asked themselves."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skhsi._utils.typing import Floats, Ints
from skhsi.io._values import PER_BAND_KEYS, SCALING_KEYS, Metadata, list_items

_SAME_WAVELENGTH = 5e-4  # Relative: a quarter of a nanometre at 500 nm.
_GAINS = {"data gain values": "1", "data offset values": "0"}
_NODATA = "data ignore value"


class TileMetadata(NamedTuple):
    """``bands`` has the tile's band for each of the mosaic's, or −1."""

    path: Path
    metadata: Metadata
    bands: Ints
    class_names: dict[int, str]


def merged(own: Metadata, tiles: list[TileMetadata], count: int) -> dict[str, Any]:
    """The entries of the tiles, which must agree, and in their place those that the VRT has."""
    entries: dict[str, Any] = {}
    for tile in reversed(tiles):
        entries |= tile.metadata.entries
    entries = {key: value for key, value in entries.items() if key not in PER_BAND_KEYS}
    entries |= {key: items for key in PER_BAND_KEYS if (items := _per_band(key, tiles, count))}
    if len({str(tile.metadata.nodata) for tile in tiles}) > 1:
        entries.pop(_NODATA)
    _check_agreement(Metadata(entries, count), tiles)
    return _overridden(entries, own, count)


def common_names(tiles: list[TileMetadata]) -> dict[int, str]:
    """The names of the classes, if the tiles do not contradict each other."""
    names: dict[int, str] = {}
    for tile in tiles:
        for value, name in tile.class_names.items():
            if names.setdefault(value, name) != name:
                raise ValueError(
                    f"{value} means {name!r} in {tile.path}, but {names[value]!r} in another tile "
                    "of the mosaic."
                )
    return names


def _overridden(entries: dict[str, Any], own: Metadata, count: int) -> dict[str, Any]:
    """What a VRT has merely copied from a tile must not displace what GDAL did not copy."""
    stated = {key: value for key, value in own.entries.items() if any(value)}
    for key in stated.keys() & PER_BAND_KEYS:
        if len(items := list_items(stated[key])) in (count, own.n_bands):
            stated[key] = items[:count]
        elif key in entries:  # It lists all bands of a tile, and the VRT takes some.
            del stated[key]
    gains = {key: np.array(stated.pop(key), float) for key in _GAINS}
    if any(
        (values != float(_GAINS[key])).any()
        and not np.allclose(values, np.array(entries.get(key, _GAINS[key]), float), atol=0)
        for key, values in gains.items()
    ):
        entries = {key: value for key, value in entries.items() if key not in SCALING_KEYS}
        stated |= {key: values.tolist() for key, values in gains.items()}
    # GDAL rounds its own forms of these two.
    if "fwhm" in entries and stated.get("fwhm") == stated.get("fwhm um"):
        stated.pop("fwhm", None)
    if "wavelength" in entries and stated.get("wavelength") == stated.get("central wavelength um"):
        stated = {key: value for key, value in stated.items() if not key.startswith("wavelength")}
    if stated.get("wavelength") not in (None, entries.get("wavelength")):
        stated.setdefault("wavelength units", "")
    if "bbl" in entries and "bbl" in stated:
        stated["bbl"] = np.array([stated["bbl"], entries["bbl"]], float).min(axis=0).tolist()
    return entries | stated


def _per_band(key: str, tiles: list[TileMetadata], count: int) -> list[Any]:
    """Each band's item from its first tile that has one. A band is bad if it is so in any."""
    items: dict[int, Any] = {}
    for tile in tiles:
        listed = list_items(tile.metadata.entries.get(key, ""))
        if len(listed) == tile.metadata.n_bands:
            for band in np.flatnonzero(tile.bands >= 0).tolist():
                item = listed[tile.bands[band]]
                if band not in items or (key == "bbl" and not float(item)):
                    items[band] = item
        elif listed and key != "band names":
            raise ValueError(f"{tile.path}: '{key}' does not list one value for each band.")
    default = (_GAINS | {"bbl": "1", "band names": ""}).get(key)
    complete = [items.get(band, default) for band in range(count)]
    return complete if items and None not in complete else []


def _check_agreement(mosaic: Metadata, tiles: list[TileMetadata]) -> None:
    scaling, wavelengths = np.array(mosaic.scaling()), _wavelengths(mosaic)
    for tile in tiles:
        held = np.flatnonzero(tile.bands >= 0)
        own = tile.bands[held]
        shifts = np.abs(_wavelengths(tile.metadata)[own] - wavelengths[held])
        if (shifts > _SAME_WAVELENGTH * np.abs(wavelengths[held])).any():
            raise _unlike(tile, "its wavelengths")
        if not np.allclose(np.array(tile.metadata.scaling())[:, own], scaling[:, held], atol=0):
            raise _unlike(tile, "its gains, offsets or reflectance scale")


def _unlike(tile: TileMetadata, what: str) -> ValueError:
    return ValueError(
        f"{tile.path} differs from another tile in {what}, so they make no mosaic. Give the tiles "
        "as separate scenes."
    )


def _wavelengths(metadata: Metadata) -> Floats:
    """NaN where they are not known. An option may yet mend those that are unusable."""
    with suppress(ValueError):
        if axis := metadata.axis():
            return axis.wavelengths
    return np.full(metadata.n_bands, np.nan)
