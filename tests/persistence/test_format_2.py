"""Files that skhsi 0.2.0 wrote, of every kind of model that it could save."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skhsi

FOLDER = Path(__file__).parent / "version_2" / "further"
WRITER = runpy.run_path(FOLDER / "write.py")
EXPECTED = json.loads((FOLDER / "answers.json").read_text())


del EXPECTED["table_ridge"]["check PLS"]  # Peers need spectra, and a ridge model now keeps none.


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_gives_its_answers_and_so_does_its_copy(name):
    first = skhsi.load(FOLDER / f"{name}.skhsi")
    skhsi.save(first, "again")
    for model in (first, skhsi.load("again")):
        found = WRITER["answers"](name, model)
        for key, expected in EXPECTED[name].items():
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(found[key], expected, rtol=1e-5, atol=1e-6, err_msg=key)
            else:
                assert found[key] == expected, key
