"""A table of spectra with the columns beside them, whichever kind of file it came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._spectral.junk import screen_scans
from skhsi._utils.log import listed, note
from skhsi._utils.sampling import thinned
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._bands import Bands
from skhsi.io._tables.sheet import Sheet, samples_of
from skhsi.io._values import without_blank_bands

#: The column of the scans' names, for files that give these no heading.
NAMES = "name"
_APART = 0.25  # As a share of the distance from a sample to the mean of the table.


@dataclass(frozen=True)
class SpectralTable(Sheet):
    """Spectra, and the columns beside them. Get one from :func:`read_table`.

    Attributes
    ----------
    spectra : ndarray of shape (n, n_bands)
        In the file's order; NaN for an empty cell or fill.
    bands : Bands
        A band without any value is bad.
    columns : DataFrame
        All else, as text. Its index says where each spectrum is in the file.
    files : list of Path
    quantity : str or None
        What instrument files say that they hold, such as "reflectance", "absorbance" or "counts".
    """

    spectra: Floats
    bands: Bands
    files: list[Path]
    quantity: str | None = None

    @property
    def scanned(self) -> Bools:
        """The rows that hold anything but zeros and gaps."""
        return (np.nan_to_num(self.spectra[:, self.bands.good]) != 0).any(axis=1)

    @property
    def sample(self) -> Floats:
        """Up to some thousands of those rows."""
        return thinned(self.spectra[self.scanned], 6400)

    @property
    def usable(self) -> Bands:
        """:attr:`bands`, less those that are constant throughout :attr:`sample`."""
        return without_blank_bands(self.bands, self.sample)

    @cached_property
    def junk(self) -> Bools:
        """The rows that are scans of no sample, such as the white panel."""
        values = self.spectra[:, self.bands.good]
        judged, junk = self.scanned & ~np.isnan(values).any(axis=1), np.zeros(len(values), bool)
        junk[judged] = screen_scans(values[judged]).junk
        return junk

    @property
    def digests(self) -> NDArray[np.uint64]:
        """A number for each spectrum, by which the same one is known in any other file."""
        rows = np.nan_to_num(self.spectra).astype("<f4")
        return np.frombuffer(
            b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in rows), "<u8"
        )

    @property
    def is_unheaded(self) -> bool:
        """Whether the scans have names without a heading, as files and columns do."""
        return self.columns.index.name not in ("line", "row")

    def identifiers(self, name: str, pattern: str | None = None) -> NDArray[Any]:
        """As for a sheet. Where the file gives the scans' names no heading, any name finds them."""
        unheaded = self.is_unheaded and not self.has(name)
        return super().identifiers(NAMES if unheaded else name, pattern)

    def _without(self, rows: list[int]) -> str:
        kind = self.columns.index.name
        option = "skip_columns" if kind == "column" else "skip_rows"
        advice = super()._without(rows)
        if kind != "row" and len(rows) <= 30:
            advice = f"Leave out all such with `{option}={self.columns.index[rows].tolist()}`."
        return f"{advice} If it is a sample after all, give `{option}=[]`."

    def averaged(self, id: str, pattern: str | None = None) -> "SpectralTable":
        """A row for each identifier, with the mean of its scans and the cells that they agree on.

        A row without an identifier stays on its own. A scan such as the white panel is left out of
        a mean, if the sample has other scans that contradict it.
        """
        ids = self.identifiers(id, pattern)
        codes = samples_of(ids, len(ids))
        first, scanned = np.unique(codes, return_index=True)[1], self.scanned
        if len(first) < len(codes):
            spoiling = self._contradicted(codes)
            scanned &= ~spoiling
            if spoiling.any():
                places = listed(
                    f"{self.place(row)} ({ids[row]})" for row in np.flatnonzero(spoiling)
                )
                note(f"Left out of the means, as like no other scan of {self.path}: {places}.")
        sums = np.zeros((len(first), self.spectra.shape[1]))
        np.add.at(sums, codes[scanned], self.spectra[scanned])
        counts = np.bincount(codes[scanned], minlength=len(first))
        filled = self.columns.mask(self.columns == "").groupby(codes)
        columns = filled.first().where(filled.nunique() == 1, "").astype(object)
        columns.index = self.columns.index[first]
        heading = self.column(id if self.has(id) else NAMES).name
        columns[heading] = [name or "" for name in ids[first]]
        columns = columns.rename(columns={heading: heading if self.has(id) else id})
        spectra = sums / np.where(counts, counts, np.nan)[:, None]
        return replace(self, columns=columns, spectra=spectra)

    def _contradicted(self, samples: Ints) -> Bools:
        """The junk scans that lie far from the sound scans of their sample.

        The scans of a blank or of a rare surface all lie far from the usual, but near each other.
        """
        values, sound = self.spectra[:, self.bands.good], self.scanned & ~self.junk
        contradicted = self.junk & np.isin(samples, samples[sound])
        usual = pd.DataFrame(values[sound]).mean().to_numpy()
        for row in np.flatnonzero(contradicted):
            others = values[sound & (samples == samples[row])].mean(axis=0)
            apart, unusual = (np.nansum((own - others) ** 2) for own in (values[row], usual))
            contradicted[row] = apart > _APART**2 * unusual
        return contradicted
