"""Instrument files as one table of scans."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skhsi._utils.log import listed, note
from skhsi._utils.typing import Floats
from skhsi.io._bands import Bands, Spectra, on_common_bands
from skhsi.io._instruments.formats import INSTRUMENT_KINDS, format_of, read_scan, scan_name
from skhsi.io._instruments.scan import COUNTS, Scan
from skhsi.io._tables.limits import check_table_size
from skhsi.io._tables.spectral_table import NAMES, SpectralTable

_LEAST_COVERED = 0.9  # Instruments of one kind differ by less at their ends.


def read_instruments(source: Path | Sequence[Path]) -> SpectralTable:
    """Read a folder, a file or several files. Each spectrum is named after its file."""
    if isinstance(source, Path):
        files = _files_in(source) if source.is_dir() else [source]
    else:
        files = list(source)
    folder = Path(os.path.commonpath([file.parent.resolve() for file in files]))
    path = source if isinstance(source, Path) else folder
    scans = _scans(path, files)
    _check_one_quantity(scans)
    first = next(iter(scans.values()))
    if first.quantity == COUNTS:
        note(f"{path} holds only counts, with no reference, and so no reflectance or absorbance.")
    bands, spectra = _stacked(scans)
    names: list[str] = []
    places: list[str] = []
    for file, scan in scans.items():
        name, place = scan_name(file), os.path.relpath(file.parent.resolve() / file.name, folder)
        numbers = range(1, len(scan.values) + 1)
        names += [f"{name}_{n}" for n in numbers] if len(numbers) > 1 else [name]
        places += [f"{place} ({n})" for n in numbers] if len(numbers) > 1 else [place]
    columns = pd.DataFrame({NAMES: names}, pd.Index(places, name="file"), dtype=object)
    bands = replace(bands, reflectance_scale=first.scale)
    return SpectralTable(path, columns, ".", None, spectra, bands, files, first.quantity)


def _files_in(folder: Path) -> list[Path]:
    """In the order of their names, with leaf2 before leaf10. OPUS and ASD number their endings."""

    def order(path: Path) -> list[str]:
        return [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    shown = sorted((path for path in folder.iterdir() if path.name[0] != "."), key=order)
    files = [p for p in shown if p.is_file() and (p.suffix[1:].isdecimal() or format_of(p))]
    others = listed(path.name for path in sorted(set(shown) - set(files), key=order))
    if not files:
        raise ValueError(
            f"{folder} holds no instrument file ({INSTRUMENT_KINDS}), only: {others or 'nothing'}. "
            f"Name tables or images themselves, as in {folder / '*.tif'}."
        )
    if others:
        note(f"Passed over what is no instrument file in {folder}: {others}.")
    return files


def _scans(path: Path, files: list[Path]) -> dict[Path, Scan]:
    scans, faults, size = {}, [], 0
    for file in files:
        check_table_size(file, file.stat().st_size)
        try:
            scans[file] = read_scan(file)
        except ValueError as error:
            faults.append(str(error))
        else:
            check_table_size(path, size := size + scans[file].values.nbytes)
    if faults:
        raise ValueError(
            f"{listed(faults)}. Replace or remove {'it' if len(faults) < 2 else 'them'}."
        )
    return scans


def _check_one_quantity(scans: dict[Path, Scan]) -> None:
    kinds = {file: (scan.quantity, scan.scale) for file, scan in scans.items()}
    usual = Counter(kinds.values()).most_common(1)[0][0]

    def described(quantity: str, scale: float | None) -> str:
        return quantity if scale is None else f"{quantity} as a fraction"

    if odd := [f"{file} ({described(*kind)})" for file, kind in kinds.items() if kind != usual]:
        raise ValueError(
            f"The other files hold {described(*usual)}, unlike {listed(odd)}. Keep each kind in a "
            "folder of its own."
        )


def _stacked(scans: dict[Path, Scan]) -> tuple[Bands, Floats]:
    """On the bands that most files have."""
    by_axis = defaultdict(list)
    for file, scan in scans.items():
        by_axis[scan.axis.wavelengths.tobytes(), scan.axis.unit].append(file)
    ranked = sorted(by_axis.items(), key=lambda item: (-len(item[1]), -len(item[0][0])))
    parts: list[Spectra] = []
    for (axis, _), files in ranked:
        name, own = listed(map(str, files), 5), scans[files[0]].axis
        if parts and len(axis) < len(usual := ranked[0][0][0]) and usual.startswith(axis):
            raise ValueError(f"{name} ends before the other files do. Is it cut off?")
        values = np.vstack([scans[file].values for file in files])
        parts.append(
            Spectra(name if parts else str(files[0]), Bands.on(own, values.shape[1]), values)
        )
    bands, matched = on_common_bands(
        parts, _LEAST_COVERED, "Keep such files in a folder of their own."
    )
    number = {file: position for position, file in enumerate(scans)}
    origin = [number[file] for _, files in ranked for file in files for _ in scans[file].values]
    return bands, np.vstack(matched)[np.argsort(origin, kind="stable")]
