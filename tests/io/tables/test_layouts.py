"""Bands along the header, or down a column."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    NM,
    lines,
    read,
)

from skhsi.io import read_table


def test_a_row_of_text_is_named_and_can_be_skipped(X):
    head, *body = lines(X)
    rows = [head, "-" + ",%" * 40, *body]
    with pytest.raises(ValueError, match=r"line 2, column 600.*`skip_rows`"):
        read(rows)
    assert_array_equal(read(rows, skip_rows=[2]).spectra, X)


def test_remarks_beside_scans_that_run_down(caplog):
    table = read(["nm,a,remarks,b", "500,1,checked,2", "510,3,,5"])
    assert table.spectra.tolist() == [[1, 3], [2, 5]]
    assert "no number: remarks" in caplog.text


def test_text_that_numpy_saves(X):
    for separator in " ,":
        np.savetxt("t.dat", X, delimiter=separator, header=separator.join(map(str, NM)))
        assert_array_equal(read_table("t.dat").spectra, X)
    np.savetxt("t.dat", np.column_stack([NM, X.T]), "%12.5f")
    with pytest.raises(ValueError, match="`header_row=0`"):
        read_table("t.dat")
    assert_array_equal(read_table("t.dat", header_row=0).spectra, X)
