"""A table of spectra with the columns beside them, whichever kind of file it came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skhsi._spectral.suspects import screen_scans
from skhsi._utils.log import how_many, listed, note
from skhsi._utils.sampling import subsampled
from skhsi._utils.typing import Bools, Floats, Ints
from skhsi.io._bands import Bands
from skhsi.io._tables.sheet import Sheet, samples_of
from skhsi.io._values import without_blank_bands

#: The column for the scans' names, if they come from file names or from the names of columns.
NAMES = "name"
_APART = 0.25  # As a share of the distance from a sample to the mean of the table.


@dataclass(frozen=True)
class SpectralTable(Sheet):
    """Spectra, and the columns beside them. Get one from :func:`read_table`.

    Attributes
    ----------
    spectra : ndarray of shape (n, n_bands)
        In the file's order, with NaN for an empty cell or a fill value.
    bands : Bands
        A band without any value is marked as bad.
    columns : DataFrame
        All other columns, as text. Its index says where each spectrum is in the file.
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
        """Which rows hold a spectrum, and not only zeros and missing values."""
        return (np.nan_to_num(self.spectra[:, self.bands.good]) != 0).any(axis=1)

    @property
    def sample(self) -> Floats:
        """Up to a few thousand of the spectra in :attr:`scanned`, evenly spaced."""
        return subsampled(self.spectra[self.scanned], 6400)

    @property
    def usable(self) -> Bands:
        """Like :attr:`bands`, but a band that is constant throughout :attr:`sample` is bad."""
        return without_blank_bands(self.bands, self.sample)

    @cached_property
    def strange(self) -> Bools:
        """Which rows are invalid scans, such as a white reference, and not scans of a sample."""
        values = self.spectra[:, self.bands.good]
        complete = self.scanned & ~np.isnan(values).any(axis=1)
        invalid = np.zeros(len(values), bool)
        invalid[complete] = screen_scans(values[complete]).strange
        return invalid

    @property
    def digests(self) -> NDArray[np.uint64]:
        """A hash of each spectrum, by which the same spectrum is recognised in another file."""
        rows = np.nan_to_num(self.spectra).astype("<f4")
        return np.frombuffer(
            b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in rows), "<u8"
        )

    @property
    def names_lack_heading(self) -> bool:
        """Whether the scans are named after files, columns or a library's list of names."""
        return self.columns.index.name in ("file", "column", "spectrum")

    def identifiers(self, name: str, pattern: str | None = None) -> NDArray[Any]:
        """As for a sheet. If the scans' names have no heading, any unknown ``name`` means them."""
        if self.names_lack_heading and not self.has(name):
            name = NAMES
        return super().identifiers(name, pattern)

    def averaged(self, id: str, pattern: str | None = None) -> "SpectralTable":
        """Average the scans that share an identifier, to get one row for each sample.

        ``id`` and ``pattern`` are as in :meth:`identifiers`. A row without an identifier stays on
        its own. A strange scan, such as a white reference, is ignored if the other scans of its
        sample contradict it. Another column keeps its cell only where the sample's rows agree.
        """
        ids = self.identifiers(id, pattern)
        sample_of_row = samples_of(ids, len(ids))
        first, scanned = np.unique(sample_of_row, return_index=True)[1], self.scanned
        if len(first) < len(sample_of_row):
            ignored = self._contradicted(sample_of_row)
            scanned &= ~ignored
            if ignored.any():
                places = listed(
                    f"{self.place(row)} ({ids[row]})" for row in np.flatnonzero(ignored)
                )
                note(
                    f"In averaging the replicates of {self.path}, ignored "
                    f"{how_many(ignored.sum(), 'scan')} unlike all the others, as a white "
                    f"reference or a failed scan would be: {places}."
                )
        sums = np.zeros((len(first), self.spectra.shape[1]))
        np.add.at(sums, sample_of_row[scanned], self.spectra[scanned])
        counts = np.bincount(sample_of_row[scanned], minlength=len(first))
        filled = self.columns.mask(self.columns == "").groupby(sample_of_row)
        columns = filled.first().where(filled.nunique() == 1, "").astype(object)
        columns.index = self.columns.index[first]
        heading = self.column(id if self.has(id) else NAMES).name
        columns[heading] = [name or "" for name in ids[first]]
        columns = columns.rename(columns={heading: heading if self.has(id) else id})
        spectra = sums / np.where(counts, counts, np.nan)[:, None]
        return replace(self, columns=columns, spectra=spectra)

    def _contradicted(self, samples: Ints) -> Bools:
        """The strange scans that lie far from the sound scans of their sample.

        The scans of a blank or of a rare surface all lie far from the usual, but near each other.
        """
        values, sound = self.spectra[:, self.bands.good], self.scanned & ~self.strange
        contradicted = self.strange & np.isin(samples, samples[sound])
        usual = pd.DataFrame(values[sound]).mean().to_numpy()
        for row in np.flatnonzero(contradicted):
            others = values[sound & (samples == samples[row])].mean(axis=0)
            apart, unusual = (np.nansum((own - others) ** 2) for own in (values[row], usual))
            contradicted[row] = apart > _APART**2 * unusual
        return contradicted
