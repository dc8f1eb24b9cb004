"""Read several instrument files as one table, with a row for each scan."""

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
from skhsi.io._instruments.formats import INSTRUMENT_KINDS, TEXT, format_of, read_scan, scan_name
from skhsi.io._instruments.scan import COUNTS, INTENSITY, Scan
from skhsi.io._tables.cells import check_table_size
from skhsi.io._tables.spectral_table import NAMES, SpectralTable

# Each file must cover this fraction of the usual bands, as instruments of one kind do.
_MIN_COVERED = 0.9


def read_instruments(
    source: Path | Sequence[Path], encoding: str, decimal: str | None
) -> SpectralTable:
    """Read a folder, a file or several files. Each spectrum is named after its file."""
    if not source:
        raise ValueError("The list of instrument files is empty.")
    if isinstance(source, Path):
        files = _files_in(source, encoding) if source.is_dir() else [source]
    else:
        files = list(source)
    folder = Path(os.path.commonpath([file.parent.resolve() for file in files]))
    path = source if isinstance(source, Path) else folder
    scans = _read_scans(path, files, encoding, decimal)
    quantity, scale = _common_quantity(scans)
    if quantity == COUNTS:
        note(f"{path} holds only counts. Reflectance or absorbance would need a reference scan.")
    exposures = {scan.exposure for scan in scans.values() if scan.exposure}
    if len(exposures) > 1 and quantity in (COUNTS, INTENSITY, None):
        note(f"If {path} holds raw counts, they are not comparable: {listed(sorted(exposures))}.")
    bands, spectra = _on_usual_bands(scans)
    names: list[str] = []
    places: list[str] = []
    for file, scan in scans.items():
        name, place = scan_name(file), os.path.relpath(file.parent.resolve() / file.name, folder)
        numbers = range(1, len(scan.values) + 1)
        names += [f"{name}_{n}" for n in numbers] if len(numbers) > 1 else [name]
        places += [f"{place} ({n})" for n in numbers] if len(numbers) > 1 else [place]
    columns = pd.DataFrame({NAMES: names}, pd.Index(places, name="file"), dtype=object)
    bands = replace(bands, reflectance_scale=scale)
    return SpectralTable(path, columns, ".", None, spectra, bands, files, quantity)


def _files_in(folder: Path, encoding: str) -> list[Path]:
    """The instrument files in a folder, sorted by name with leaf2 before leaf10.

    Any file whose ending is a number is included, because OPUS and ASD name their files so. Text
    files are left out if they are no more than the others, of which they may be exports.
    """

    def order(path: Path) -> list[str]:
        return [
            part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)
        ]

    visible = sorted((path for path in folder.iterdir() if path.name[0] != "."), key=order)
    kinds = {path: format_of(path, encoding) for path in visible if path.is_file()}
    files = [path for path, kind in kinds.items() if kind or path.suffix[1:].isdecimal()]
    if 2 * len(native := [path for path in files if kinds[path] is not TEXT]) >= len(files):
        files = native
    others = listed(path.name for path in sorted(set(visible) - set(files), key=order))
    if not files:
        raise ValueError(
            f"{folder} holds no instrument file ({INSTRUMENT_KINDS}), only: {others or 'nothing'}. "
            f"To read tables or images, name the files, as in {folder / '*.tif'}."
        )
    if others:
        note(f"Ignored these entries in {folder}: {others}.")
    return files


def _read_scans(
    path: Path, files: list[Path], encoding: str, decimal: str | None
) -> dict[Path, Scan]:
    """Read every file, so that one error can name all those that are damaged."""
    scans, faults, size = {}, [], 0
    for file in files:
        check_table_size(file, file.stat().st_size)
        try:
            scans[file] = read_scan(file, encoding, decimal)
        except ValueError as error:
            faults.append(str(error))
        else:
            size += scans[file].values.nbytes
            check_table_size(path, size)
    if faults:
        advice = f" Replace or remove {'it' if len(faults) < 2 else 'them'}."
        raise ValueError(f"{listed(faults)}.{advice if len(files) > 1 else ''}")
    return scans


def _common_quantity(scans: dict[Path, Scan]) -> tuple[str | None, float | None]:
    """What all files hold, and its scale. A text file that does not say leaves both unknown."""
    kinds = {file: (scan.quantity, scan.scale) for file, scan in scans.items() if scan.quantity}
    if not kinds:
        return None, None
    usual = Counter(kinds.values()).most_common(1)[0][0]

    def described(quantity: str | None, scale: float | None) -> str:
        return f"{quantity}{'' if scale is None else ' as a fraction' if scale == 1 else ' in %'}"

    if odd := [f"{file} ({described(*kind)})" for file, kind in kinds.items() if kind != usual]:
        raise ValueError(
            f"The other files hold {described(*usual)}, unlike {listed(odd)}. Keep each kind in a "
            "folder of its own."
        )
    if silent := [str(file) for file in scans if file not in kinds]:
        note(f"The other files hold {described(*usual)}. Do {listed(silent)} too?")
        return None, None
    return usual


def _on_usual_bands(scans: dict[Path, Scan]) -> tuple[Bands, Floats]:
    """All spectra in the files' order, interpolated to the bands that most files have."""
    by_axis = defaultdict(list)
    for file, scan in scans.items():
        by_axis[scan.axis.wavelengths.tobytes(), scan.axis.unit].append(file)
    # The axis of the most files comes first and, in a tie, the one with the most bands.
    groups = sorted(
        by_axis.values(), key=lambda files: (-len(files), -len(scans[files[0]].axis.wavelengths))
    )
    usual = scans[groups[0][0]].axis.wavelengths
    parts: list[Spectra] = []
    for files in groups:
        name = listed(map(str, files), 5) if parts else str(files[0])
        axis = scans[files[0]].axis
        n_bands = len(axis.wavelengths)
        if n_bands < len(usual) and np.array_equal(axis.wavelengths, usual[:n_bands]):
            raise ValueError(f"{name} ends before the other files do. Is it cut off?")
        values = np.vstack([scans[file].values for file in files])
        parts.append(Spectra(name, Bands.on(axis, n_bands), values))
    bands, matched = on_common_bands(
        parts, _MIN_COVERED, "Keep such files in a folder of their own."
    )
    position = {file: number for number, file in enumerate(scans)}
    file_of_row = [position[file] for files in groups for file in files for _ in scans[file].values]
    return bands, np.vstack(matched)[np.argsort(file_of_row, kind="stable")]
