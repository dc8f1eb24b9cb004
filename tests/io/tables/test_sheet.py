"""How cells become numbers and classes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from table_files import (
    CLEAN,
    assert_clean,
    read,
    table_of,
)


@pytest.mark.parametrize("cell", ["<0.01", "-9999"])
def test_a_lab_value_that_is_no_number_is_named(cell):
    with pytest.raises(ValueError, match=f"line 2, column N: '{cell}'"):
        table_of(CLEAN.replace("1.5", cell)).traits(["N"])


def test_options_settle_ambiguity():
    assert table_of("500;510\n1.234;987\n", decimal=".").spectra[0, 0] == 1.234
    with pytest.raises(ValueError, match="`encoding="):
        table_of(CLEAN, "utf-16")
    assert_clean(table_of(CLEAN, "utf-16", encoding="utf-16"))


def test_names_that_differ_only_by_case():
    table = table_of("n,N,Lma,LMA,500,510\n1,2,3,4,5,6\n")
    assert table.traits(["N", "n"]).to_numpy().tolist() == [[2, 1]]
    with pytest.raises(ValueError, match="2 columns named 'lma'"):
        table.column("lma")
    with pytest.raises(ValueError, match="'Corn' and 'corn' the same class"):
        table_of("crop,500,510\nCorn,1,2\ncorn,3,4\n").classes("crop")


def test_usgs_no_data():
    table = read(["id,N,500,510,520", "a,-1.23e34,1,-1.2300000e+034,3", "b,2,4,5,7"])
    assert_array_equal(table.spectra[0], [1, np.nan, 3])
    assert_array_equal(table.traits(["N"]).N, [np.nan, 2])
