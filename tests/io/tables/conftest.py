"""The spectra that the tests of tables share."""

import pytest
from table_files import NM


@pytest.fixture(scope="module")
def X(leaves):
    return leaves(12, NM)[0].round(5)
